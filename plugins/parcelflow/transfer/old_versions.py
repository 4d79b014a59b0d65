"""Deciding where a copy of a file with versions goes. The newest version gets the file's own name, if it can."""

from functools import partial

from parcelflow.database.connection import Database
from parcelflow.model.files import Evidence, File, ReplicaState, Stat
from parcelflow.model.lfn import is_version, split_version, version_at, version_name
from parcelflow.model.locations import FileType, typed_name
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.base import Storage
from parcelflow.replicas import store
from parcelflow.replicas.inspection import Inspection
from parcelflow.transfer.attempt import Attempt, refusal
from parcelflow.transfer.lease import Lease


def location_for(attempt: Attempt, target: Storage, db: Database, lease: Lease) -> str | None:
    """Return the location of the next copy at `target`. If an old version is in the way, it is moved if it can be."""
    file, se = attempt.file, target.name
    replica = file.replicas.get(se)
    if is_version(file.lfn):
        if replica and replica.is_present and not replica.member:
            return replica.location
        return file.own_name if attempt.operation.own_name and _is_own_name_free(file, se, db) else None
    if replica and replica.location and not replica.member:
        return replica.location
    old = db.read(store.with_own_names, [file]).get((file.lfn, se))
    if not old or _make_way(attempt, old, target, db, lease):
        return None
    return typed_name(version_name(file.lfn, version_at(file.created)), file.type)  # which it will keep when it is old


def _is_own_name_free(version: File, se: str, db: Database) -> bool:
    newest = db.read(store.read, [lfn := split_version(version.lfn)[0]]).get(lfn)
    other = db.read(store.with_own_names, [newest]).get((lfn, se)) if newest else None
    return newest is not None and se not in newest.replicas and (not other or other.lfn == version.lfn)


def _make_way(attempt: Attempt, old: File, target: Storage, db: Database, lease: Lease) -> bool:
    """Move an old version from the file's own name to its own. False if it has to stay where it is.

    The catalogue is told afterwards. After a crash in between, the next attempt finds it under its new name.
    """
    se, name, new_name = target.name, old.own_name, typed_name(old.lfn, old.type)
    if old.replicas[se].state is ReplicaState.REMOVING:
        raise target.error(Why.CHANGING)
    inspection = Inspection(old)
    if stat := inspection.look(target):
        target.expect_reads([name])
        may_move = target.element.remove and target.can_move(name) and old.type is FileType.FILE
        if (
            not may_move
            or target.is_offline(name)
            or (target.element.tape and not target.tape)
            or target.look(new_name)
        ):
            return False
        if inspection.file.replicas[se].evidence is Evidence.REWRITTEN:
            stat = inspection.read(target) or stat
        db.write(store.record, inspection.sightings)
        if se in inspection.file.conflicting:
            raise refusal(se, Why.OLD_VERSION_EDITED, version=old.lfn)
        if not lease.is_confirmed(attempt):
            raise target.error(Why.LEASE_LOST)
        target.move_aside(name, new_name, stat)
        target.sync([new_name])
    db.write(store.edit, [old.lfn], partial(_moved, se, stat, target.look(new_name)))
    return True


def _moved(se: str, before: Stat | None, after: Stat | None, old: File) -> File:
    """Return the entry of a version that has left the file's own name. Our rename alone takes no evidence away."""
    if not (replica := old.replicas.get(se)) or replica.location != old.own_name:
        return old
    is_only_renamed = before and after and replica.stamp == before.stamp and after.modified == before.modified
    replica = replica._replace(location=None, stamp=after.stamp if after and is_only_renamed else replica.stamp)
    (inspection := Inspection(old.with_replica(se, replica))).see(se, after)
    return inspection.file
