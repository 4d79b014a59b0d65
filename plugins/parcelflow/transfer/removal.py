"""The removal phases. A replica is verified, marked under the lease and deleted, and only then unregistered."""

import posixpath
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import combinations, product

from parcelflow.contracts.request import REMOVE_FILE
from parcelflow.database.connection import Database
from parcelflow.database.tx import Tx
from parcelflow.model import clock, trust
from parcelflow.model.errors import StorageError
from parcelflow.model.files import DAMAGED, Evidence, File, Place, Replica, ReplicaState, Stat
from parcelflow.model.locations import member_at, split_type
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.base import Storage
from parcelflow.replicas import store
from parcelflow.transfer import cleanup
from parcelflow.transfer.access import CheckedStorages
from parcelflow.transfer.attempt import Attempt, PutOff, elements_used, refusal
from parcelflow.transfer.cleanup import Kind, set_aside
from parcelflow.transfer.lease import Lease
from parcelflow.transfer.operations import is_allowed


class Freeing:
    def __init__(self, db: Database, storages: CheckedStorages, lease: Lease, may_go_on: Callable[[], bool]) -> None:
        self._db, self._storages, self._lease, self._may_go_on = db, storages, lease, may_go_on

    def verify(self, attempt: Attempt) -> None:
        if not is_allowed(attempt.operation, attempt.file, self._storages):
            attempt.put_off = True
            return
        check = verify_all if attempt.operation.type == REMOVE_FILE else verify
        attempt.to_remove = check(attempt, self._storages)

    def mark(self, attempts: Sequence[Attempt]) -> None:
        """Mark the replicas that may go, provided that every element that was looked at is still itself."""
        for attempt, error in product(attempts, self._storages.ask_again(elements_used(attempts)).values()):
            attempt.discount(error)
            attempt.errors += [error] if error.se in (attempt.to_remove or ()) else []
        for attempt in self._db.write(self._mark, attempts):
            attempt.marked = True

    def delete(self, attempt: Attempt) -> None:
        attempt.has_stayed = not is_allowed(attempt.operation, attempt.file, self._storages)
        for se, stat in () if attempt.has_stayed else (attempt.to_remove or {}).items():
            try:
                self._remove(attempt, self._storages[se], stat)
            except StorageError as error:
                attempt.has_stayed = error.reason.code == Why.CHANGING.name
                raise
            attempt.gone.append(se)

    def _remove(self, attempt: Attempt, storage: Storage, verified: Stat | None) -> None:
        """Remove one copy. Raises unless all is as it was when it was verified, and nobody has taken over."""
        name = attempt.file.name_at(storage.name)

        def require_safe() -> None:
            for se in _changed_survivors(attempt, self._storages):
                raise self._storages[se].error(Why.CHANGING)
            if not self._lease.is_confirmed(attempt):
                raise storage.error(Why.LEASE_LOST)

        is_kept = attempt.operation.type != REMOVE_FILE and is_rejected(attempt, storage.name, verified)
        is_kept = is_kept and not member_at(name)
        if verified and not is_kept:
            storage.delete_if(name, verified, attempt.request.draft_id, require_safe, attempt.file.checksum)
        elif storage.look(name) != verified:
            raise storage.error(Why.CHANGING)
        elif verified:
            require_safe()
            set_aside(attempt, storage, verified, self._db, self._lease)

    def find_deleted(self, attempt: Attempt) -> None:
        """Note which of the replicas that a dead worker marked it has deleted, and which not. Nothing is removed."""
        for se in [se for se, replica in attempt.file.replicas.items() if replica.state is ReplicaState.REMOVING]:
            with suppress(StorageError):
                if stat := self._storages[se].look(attempt.file.name_at(se)):
                    attempt.see(se, stat)
                else:
                    attempt.gone.append(se)

    def record_found(self, attempts: Sequence[Attempt]) -> None:
        """Unregister what a dead worker deleted, and take its marks off the rest, since nobody will go on with them."""
        self.mark(attempts)  # it records what was seen, and marks nothing for a cancelled request
        self.unregister(attempts)

    def unregister(self, attempts: Sequence[Attempt]) -> None:
        for attempt, error in product(attempts, self._storages.ask_again(elements_used(attempts)).values()):
            if error.se in attempt.gone:  # it may only have seemed to be gone, so it stays marked
                attempt.gone.remove(error.se)
                attempt.errors.append(error)
        self._db.write(self._unregister, [attempt for attempt in attempts if attempt.marked or attempt.gone])

    def _mark(self, tx: Tx, attempts: Sequence[Attempt]) -> list[Attempt]:
        ours = self._lease.guard(tx, attempts)
        store.record(tx, [sighting for attempt in ours for sighting in attempt.sightings], own=True)
        verified = [attempt for attempt in ours if attempt.to_remove is not None and not attempt.errors]
        wanted = {a.operation.lfn: a for a in verified if not a.request.cancelled and self._may_go_on()}
        marked = []

        def mark(file: File) -> File:
            attempt = wanted[file.lfn]
            relies_on = () if attempt.operation.type == REMOVE_FILE else relied_on(attempt)
            if file.conflicting or not set(relies_on) <= set(file.good):
                return file  # that is new since we looked; the next attempt reports it
            marked.append(attempt)
            doomed = {
                se: r._replace(state=ReplicaState.REMOVING)
                for se, r in file.replicas.items()
                if se in (attempt.to_remove or ()) and not r.is_rejected
            }
            return file._replace(replicas={**file.replicas, **doomed})

        store.edit(tx, wanted, mark)
        return marked

    def _unregister(self, tx: Tx, attempts: Sequence[Attempt]) -> None:
        ours, ses = {a.operation.lfn: a for a in self._lease.guard(tx, attempts)}, self._storages.elements
        for se in (se for se in ses if ses[se].prune is not None):
            names = (split_type(a.file.name_at(se))[0] for a in attempts if se in a.gone)
            cleanup.postpone(tx, se, Kind.DIRECTORY, {*map(posixpath.dirname, names)})

        def unregistered(file: File) -> File | None:
            attempt = ours[file.lfn]
            if attempt.has_stayed or (attempt.errors and attempt.permanent):
                # A refusal is certain, so the replica is what it was. After a timeout it stays marked.
                marked = [se for se, replica in file.replicas.items() if replica.state is ReplicaState.REMOVING]
                before = {se: replica for se, replica in attempt.file.replicas.items() if se in marked and se in ses}
                file = file._replace(replicas={**file.replicas, **before})
            file = file.without(attempt.gone)
            return None if attempt.operation.type == REMOVE_FILE and not file.replicas else file

        store.edit(tx, ours, unregistered)


def relied_on(attempt: Attempt) -> list[str]:
    """Return the copies that a removal relies on. A removal that names none still may not take the last copy."""
    others = [se for se in attempt.file.good if se not in attempt.operation.targets]
    return list(attempt.operation.relies_on) or others[:1]


def verify(attempt: Attempt, storages: CheckedStorages) -> dict[str, Stat | None]:
    """Raise unless the survivors, and the copies to be removed, are all the same good file.

    Returns how each copy to be removed looked. None: it is gone already.
    """
    relies_on = relied_on(attempt)
    to_remove = [se for se in attempt.operation.targets if se in attempt.file.replicas]
    if not relies_on or not set(relies_on).isdisjoint(to_remove):
        raise refusal(to_remove[0], Why.LAST_COPY)
    listed, stats = attempt.file.replicas, {}
    for se in relies_on:
        if se not in attempt.file.good:
            raise refusal(se, Why.SURVIVOR_ABSENT)
        stats[se] = attempt.require_intact(storages[se])
        _require_migrated(attempt, storages[se])
    present = {se: stat for se in to_remove if (stat := storages[se].look(attempt.file.name_at(se)))}
    going = [se for se, stat in present.items() if not is_rejected(attempt, se, stat)]
    for se in going:
        stats[se] = attempt.require_intact(storages[se])
        attempt.locate(storages[se])

    stats = present | stats
    # Asking a server is dear, and a copy that we made or took on there was found to be its own at the time.
    unsure = [se for se in relies_on if stats[se].identity or listed[se].found]
    for se, other in (*product(present, relies_on), *combinations(unsure, 2)):
        is_one = storages.are_one_file(attempt.file, {se: stats[se], other: stats[other]})
        # Where the copy that goes is hidden first, that shows it in any case.
        if is_one or (is_one is None and se in present and not (se in going and storages[se].can_rename)):
            raise refusal(se, Why.ONE_FILE if is_one else Why.MAYBE_ONE_FILE, ses=[other, se])

    read = set(stats) if _have_one_digest(attempt, listed, stats, storages) else set()
    while unproven := [
        se for se in trust.unproven(attempt.file, going, relies_on, storages.elements, clock.now()) if se not in read
    ]:
        stats[unproven[0]] = _read(attempt, storages[unproven[0]], listed[unproven[0]])
        read.add(unproven[0])
    attempt.survivors = {se: stats[se] for se in relies_on}
    return {se: stats.get(se) for se in to_remove}


def verify_all(attempt: Attempt, storages: CheckedStorages) -> dict[str, Stat | None]:
    """Raise unless each copy of a file that is to lose them all is the catalogued file, or was ruled corrupt."""
    listed = attempt.file.replicas
    stats = {se: storages[se].look(attempt.file.name_at(se)) for se in listed}
    for se in attempt.file.conflicting:
        if not stats[se]:
            attempt.see(se, None)
    if any(stats[se] for se in listed.keys() - set(attempt.operation.targets)):
        raise PutOff  # a copy has been found since the packer decided
    for se, stat in stats.items():
        if not stat or is_rejected(attempt, se, stat):
            continue
        is_rewritten = stat.size != attempt.file.size or listed[se].is_older_than(stat)
        # Neither refusal is recorded, or a retry would take the new file.
        if is_rewritten and not attempt.file.checksums:
            raise refusal(se, Why.CHANGED)
        if not (attempt.file.checksums or storages[se].element.tape) and _is_touched(listed[se], stat):
            raise refusal(se, Why.TOUCHED_UNREAD)
        is_in_doubt = is_rewritten or listed[se].state in DAMAGED or listed[se].evidence is Evidence.REWRITTEN
        is_uncompared = attempt.file.unconfirmed or (attempt.file.checksums and not listed[se].was_verified)
        if is_in_doubt or is_uncompared or listed[se].stamp != stat.stamp:
            stats[se] = attempt.require_intact(storages[se])
            is_comparable = attempt.file.checksums or attempt.file.unconfirmed
            if is_comparable and (attempt.is_online(storages[se]) or is_in_doubt):
                stats[se] = _read(attempt, storages[se], listed[se])
        attempt.require_as_packed(se)
    return stats


def _is_touched(listed: Replica, stat: Stat) -> bool:
    if listed.stamp:
        return listed.stamp != stat.stamp
    return listed.registered is not None and stat.last_touched > listed.registered


def is_rejected(attempt: Attempt, se: str, stat: Stat | None) -> bool:
    """Say whether this is a corrupt copy that a person has ruled on."""
    replica = attempt.file.replicas[se]
    return replica.is_rejected and stat is not None and replica.stamp == stat.stamp


def _require_migrated(attempt: Attempt, storage: Storage) -> None:
    """Raise unless a removal may rely on the copy. It is an error only if the packer could have known."""
    listed, place = attempt.file.replicas[storage.name].place, attempt.locate(storage)
    if (attempt.file.size or attempt.file.replicas[storage.name].member) and place and not place.is_on_tape:
        raise refusal(storage.name, Why.MIGRATING) if listed is Place.DISK else PutOff


def _have_one_digest(
    attempt: Attempt, listed: Mapping[str, Replica], stats: Mapping[str, Stat], storages: CheckedStorages
) -> bool:
    """Say whether the servers' own digests prove the copies equal, and no checksum is known to compare them with."""
    stamps = {stamp for se, stat in stats.items() for stamp in (stat.stamp, listed[se].stamp)}
    is_unknown = not (attempt.file.checksums or attempt.file.unconfirmed)
    return is_unknown and len(stamps) == 1 and all(storages[se].stamp_is_digest for se in stats)


def _read(attempt: Attempt, storage: Storage, listed: Replica) -> Stat:
    """Read a copy, and raise unless it is the file. One that is offline is left to the packer, to have it recalled."""
    se = storage.name
    if attempt.file.replicas[se].is_offline:
        was_known = listed.is_offline and listed.evidence is attempt.file.replicas[se].evidence
        raise refusal(se, Why.UNPROVEN_ON_TAPE) if was_known else PutOff
    if not (stat := attempt.read(storage)):
        raise refusal(se, Why.MISSING)
    attempt.require_verified(se)
    if not attempt.file.replicas[se].verified:  # it was evicted a moment ago
        raise storage.error(Why.CHANGING)
    return stat


def _changed_survivors(attempt: Attempt, storages: CheckedStorages) -> list[str]:
    """Look at the copies that stay once more, and return those that are not as they were verified."""
    now = {se: storages[se].look(attempt.file.name_at(se)) for se in attempt.survivors}
    return [se for se, stat in now.items() if not _is_unchanged(attempt.survivors[se], stat, storages[se])]


def _is_unchanged(before: Stat, now: Stat | None, storage: Storage) -> bool:
    if now and storage.element.tape:  # a tape system may move the change time by itself
        return (now.size, now.modified) == (before.size, before.modified)
    return now is not None and now.stamp == before.stamp
