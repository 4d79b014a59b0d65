"""Making the members of a verified bundle copies. It is done a batch at a time, and is safe to repeat."""

from collections.abc import Sequence

from parcelflow.database import bundles
from parcelflow.database.bundles import Bundle, BundleState, MemberRow, MemberState
from parcelflow.database.connection import Database
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.files import File, Place, ReplicaState, Sighting, Stat
from parcelflow.model.locations import Member, bundle_id
from parcelflow.protocols import progress
from parcelflow.protocols.base import stat_of_member
from parcelflow.replicas import store


def register(
    db: Database, bundle: Bundle, stat: Stat, place: Place | None, *, is_proven: bool = True
) -> list[MemberRow]:
    """Return the members that have become copies. The others are not wanted any more, and are freed."""
    taken, after = list[MemberRow](), -1
    while rows := db.read(bundles.members, bundle, MemberState.PENDING, after):
        taken += db.write(_register, bundle, rows, stat, place, is_proven)
        after = rows[-1].start
        progress.current().advance(0)
    db.write(bundles.update, bundle, State=BundleState.STORED.value, Modified=stat.modified, Replaces=None)
    return taken


def _register(
    tx: Tx, bundle: Bundle, rows: Sequence[MemberRow], stat: Stat, place: Place | None, is_proven: bool
) -> list[MemberRow]:
    by_lfn, taken, now, se = {row.lfn: row for row in rows}, dict[str, MemberRow](), clock.now(), bundle.se

    def with_member(file: File) -> File:
        row = by_lfn[file.lfn]
        if (file.size, file.sha256) != (row.size, row.sha256) or not _is_wanted(file, bundle):
            return file
        member, checksums = Member(bundle.name, row.start, row.size), file.checksums if is_proven else ()
        sighting = Sighting(file.lfn, se, stat_of_member(member, stat), *checksums)
        taken[file.lfn] = row
        new = file.without([se]).after(sighting._replace(place=place, location=member.name), now)
        if bundle.replaces:  # it has not arrived again
            return new.with_replica(se, new.replicas[se]._replace(registered=file.replicas[se].registered))
        return new

    store.edit(tx, by_lfn, with_member)
    bundles.free(tx, bundle, [row.start for row in rows if row.lfn not in taken])
    return [*taken.values()]


def _is_wanted(file: File, bundle: Bundle) -> bool:
    replica = file.replicas.get(bundle.se)
    member = replica.member if replica else None
    if replica and replica.state is ReplicaState.REMOVING:
        return False
    if bundle.replaces:
        return member is not None and bundle_id(member.bundle) == bundle.replaces
    return not replica or not replica.is_present or (member is not None and bundle.se not in file.good)
