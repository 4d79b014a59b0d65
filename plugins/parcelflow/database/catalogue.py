"""The rows of the built-in catalogue."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from parcelflow.database import damage, unmigrated
from parcelflow.database.bulk import IsIn
from parcelflow.database.connection import Database
from parcelflow.database.journal import Counter, Query
from parcelflow.database.schema import NAME, Files, Replicas, metadata
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.batching import BATCH, batched
from parcelflow.model.files import File, Place, Replica, ReplicaState, Sighting
from parcelflow.model.lfn import is_scratch


def _recount(se: str) -> Sequence[Query]:
    query = sa.select(Replicas.c.StorageElement, sa.func.count(), sa.func.sum(Files.c.Size))
    query = query.join_from(Replicas, Files, Replicas.c.LFN == Files.c.LFN).group_by(Replicas.c.StorageElement)
    return [query.where(Replicas.c.StorageElement == se, Replicas.c.State != ReplicaState.LOST.value)]


StorageUsage = Counter(metadata, "StorageUsage", {"StorageElement": NAME}, ["Count", "Size"], _recount)

_f, _r = Files.c, Replicas.c
_STATE = {state.value: state for state in ReplicaState}
_PLACE = {place.value: place for place in Place}


def below(db: Database, directory: str, after: str = "") -> Iterator[list[File]]:
    after = max(after, f"{directory}/")
    while lfns := db.read(_names, after, before=f"{directory}0"):  # "0" follows "/"
        files = db.read(read, lfns)
        yield [files[lfn] for lfn in lfns if lfn in files]
        after = lfns[-1]


def registered_after(tx: Tx, moment: datetime) -> dict[str, datetime]:
    """Return a batch of LFNs, with when a copy of each was registered. Copies of one moment are never split."""
    later = sa.select(_r.Registered).where(_r.Registered > moment).order_by(_r.Registered)
    last = tx.execute(later.offset(BATCH).limit(1)).scalar()
    query = later.with_only_columns(_r.LFN, _r.Registered)
    return dict(tx.execute(query.where(_r.Registered <= last) if last else query).all())


def read(tx: Tx, lfns: Collection[str]) -> dict[str, File]:
    columns = (_r.StorageElement, _r.State, _r.Registered, _r.Modified, _r.Stamp, _r.Verified, _r.Place, _r.Found)
    query = sa.select(Files, *columns).outerjoin_from(Files, Replicas, _f.LFN == _r.LFN)
    files: dict[str, File] = {}
    replicas: dict[str, dict[str, Replica]] = {}
    for some in batched(lfns):
        for lfn, size, checksum, created, se, state, *rest, place, found in tx.execute(
            query.where(IsIn(_f.LFN, some))
        ).all():
            if lfn not in files:
                files[lfn] = File(lfn, size, checksum, created, replicas.setdefault(lfn, {}))
            if se:
                replicas[lfn][se] = Replica._make((_STATE[state], *rest, _PLACE.get(place), bool(found)))
    return files


def record(tx: Tx, sightings: Sequence[Sighting], *, own: bool = False) -> None:
    """Apply sightings. With `own`, the caller holds the files' lease, so a copy that it has verified ends a removal."""
    before, now = _lock(tx, {sighting.lfn for sighting in sightings}), clock.now()
    after: dict[str, File | None] = dict(before)
    for sighting in sightings:
        file = after.get(sighting.lfn)
        if not file and sighting.stat:
            file = File(sighting.lfn, sighting.stat.size, None, sighting.stat.modified, {})
        if file:
            replica = file.replicas.get(sighting.se)
            if own and replica and replica.state is ReplicaState.REMOVING and sighting.checksum is not None:
                file = file.without([sighting.se])
            after[sighting.lfn] = file.after(sighting, now)
    _save(tx, before, after)


def replace(tx: Tx, changes: Sequence[tuple[File, File]], declared: Collection[str]) -> list[str]:
    """Replace entries, each given as it was read and as it is to be. Return the LFNs of those that have changed."""
    stored, after = _lock(tx, [old.lfn for old, _ in changes]), {}
    for old, new in changes:
        if old.lfn in stored and stored[old.lfn].within(declared) == old:
            kept = {se: stored[old.lfn].replicas[se] for se in new.replicas if se not in declared}
            same = (old.size, old.checksum) == (new.size, new.checksum)
            after[old.lfn] = new._replace(replicas={**new.replicas, **kept}) if same else new
    _save(tx, stored, after)
    return [old.lfn for old, _ in changes if old.lfn not in after]


def add_listed(tx: Tx, files: Sequence[File]) -> None:
    before = _lock(tx, {file.lfn for file in files})
    after: dict[str, File | None] = {}
    for file in files:
        after[file.lfn] = (after.get(file.lfn) or before.get(file.lfn, file)).with_listed_copy(file)
    _save(tx, before, after)


def expect(tx: Tx, coming: Sequence[tuple[File, Sequence[str]]]) -> None:
    """Enter intermediates that are about to be written there, marked so that they take space but are no copy.

    A lasting file is not entered before it is safe; but an entry for other contents, with no good copy, makes way.
    """
    marked = Replica(ReplicaState.REMOVING, clock.now(), clock.now(), "")
    after = {f.lfn: f._replace(replicas=dict.fromkeys(ses, marked)) if is_scratch(f.lfn) else None for f, ses in coming}
    _save(tx, _lock(tx, after), after)


def edit(tx: Tx, lfns: Collection[str], change: Callable[[File], File | None]) -> None:
    """Replace each known file's entry with `change` of it. None deletes the entry."""
    before = _lock(tx, lfns)
    _save(tx, before, {lfn: change(file) for lfn, file in before.items()})


def _names(tx: Tx, after: str, before: str) -> list[str]:
    query = sa.select(_f.LFN).where(after < _f.LFN, before > _f.LFN).order_by(_f.LFN).limit(BATCH)
    return list(tx.execute(query).scalars())


def _lock(tx: Tx, lfns: Collection[str]) -> dict[str, File]:
    """Lock and read the files' entries. The lock on a file's row guards its replicas' rows too."""
    query = sa.select(_f.LFN).order_by(_f.LFN).with_for_update()
    return read(
        tx, [lfn for some in batched(sorted(lfns)) for lfn in tx.execute(query.where(IsIn(_f.LFN, some))).scalars()]
    )


def _save(tx: Tx, before: Mapping[str, File], after: Mapping[str, File | None]) -> None:
    changed = {lfn: file for lfn, file in sorted(after.items()) if file != before.get(lfn)}
    new_files, altered, stale_replicas, new_replicas = [], [], [], []
    for lfn, file in changed.items():
        old = before.get(lfn)
        _count(tx, old, -1)
        _count(tx, file, +1)
        had, has = old.replicas if old else {}, file.replicas if file else {}
        stale_replicas += [{"lfn": lfn, "se": se} for se in had if had[se] != has.get(se)]
        new_replicas += [_replica_row(lfn, se, has[se]) for se in has if has[se] != had.get(se)]
        if file and not old:
            new_files.append({"LFN": lfn, "Size": file.size, "Checksum": file.checksum, "Created": file.created})
        elif file and old and (file.size, file.checksum) != (old.size, old.checksum):
            altered.append({"lfn": lfn, "Size": file.size, "Checksum": file.checksum})

    lfn_, se_ = sa.bindparam("lfn", type_=_f.LFN.type), sa.bindparam("se", type_=_r.StorageElement.type)
    for statement, rows in (
        (Replicas.delete().where(lfn_ == _r.LFN, _r.StorageElement == se_), stale_replicas),
        (Files.delete().where(lfn_ == _f.LFN), [{"lfn": lfn} for lfn, file in changed.items() if not file]),
        (Files.update().where(lfn_ == _f.LFN), altered),
    ):
        if rows:
            tx.execute(statement, rows)
    tx.insert(Files, new_files)
    tx.insert(Replicas, new_replicas)
    changes = [(lfn, before.get(lfn), file) for lfn, file in changed.items()]
    damage.note(tx, changes)
    unmigrated.note(tx, changes)


def _replica_row(lfn: str, se: str, replica: Replica) -> dict[str, Any]:
    return {
        "LFN": lfn,
        "StorageElement": se,
        "State": replica.state.value,
        "Registered": replica.registered,
        "Modified": replica.modified,
        "Stamp": replica.stamp,
        "Verified": replica.verified,
        "Place": replica.place and replica.place.value,
        "Found": replica.found,
    }


def _count(tx: Tx, file: File | None, sign: int) -> None:
    if file:
        for se, replica in file.replicas.items():
            if replica.state is not ReplicaState.LOST:
                StorageUsage.add(tx, (se,), (1, file.size), sign)
