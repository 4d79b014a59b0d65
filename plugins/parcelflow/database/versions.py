"""The old versions of files, and the copies that are to become new ones. A change here needs a migration.

An old version is an entry of the catalogue like any other, under a name of its own. These rows say whose it is.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime

import sqlalchemy as sa

from parcelflow.database.bulk import IsIn
from parcelflow.database.schema import ID, LFN, NAME, Files, Replicas, column, key, optional, table
from parcelflow.database.tx import Tx
from parcelflow.database.types import Utc
from parcelflow.model import clock
from parcelflow.model.batching import BATCH, batched
from parcelflow.model.clock import Id
from parcelflow.model.files import File, OldVersion, ReplicaState
from parcelflow.model.lfn import is_version, split_version
from parcelflow.model.records import Amount

Versions = table(
    "Versions",
    key("Name", LFN),
    column("LFN", LFN),
    column("Until", Utc),
    optional("TransformationID", ID),  # that took the next version on. Without one, it never expires
    optional("StorageElement", NAME),  # where the file changed
    column("Taken", Utc),
    optional("Superseded", Utc),
    sa.Index("VersionsByLFN", "LFN"),
    sa.Index("VersionsToExpire", "TransformationID", "Superseded"),
    sa.Index("VersionsByAge", "StorageElement", "Taken"),
)

ChangedCopies = table("ChangedCopies", key("StorageElement", NAME), key("LFN", LFN), column("Since", Utc))

_v, _c, _r = Versions.c, ChangedCopies.c, Replicas.c
_OLD = sa.select(_v.Name, _v.Until, _v.Superseded)


def note_changes(tx: Tx, changes: Sequence[tuple[str, File | None, File | None]]) -> None:
    """Take account of catalogue entries that change, each given as its LFN and the entry before and after."""
    now, new, gone, changed, settled = clock.now(), [], [], [], defaultdict(list)
    for name, before, after in changes:
        had, has = before.changed if before else [], after.changed if after else []
        if had != has:
            changed += [{"StorageElement": se, "LFN": name} for se in has if se not in had]
            for se in {*had}.difference(has):
                settled[se].append(name)
        if not (before and after) and is_version(name):
            new += [{"Name": name, "LFN": split_version(name)[0]}] if after else []
            gone += [] if after else [name]
    for se, lfns in settled.items():
        for some in batched(lfns):
            tx.execute(ChangedCopies.delete().where(_c.StorageElement == se, IsIn(_c.LFN, some)))
    for some in batched(gone):
        tx.execute(Versions.delete().where(IsIn(_v.Name, some)))
    tx.insert(ChangedCopies, changed, Since=now)
    tx.insert(Versions, new, Until=now, Taken=now)
    _note_found(tx, [after for name, before, after in changes if after and not before and is_version(name)])


def _note_found(tx: Tx, new: Sequence[File]) -> None:
    """Mark the files whose old versions a scan has found as having had several."""
    first = Files.c.FirstCreated
    for file in (file for file in new if not file.first_created):
        both = IsIn(Files.c.LFN, [file.lfn, split_version(file.lfn)[0]])
        tx.execute(Files.update().where(both, first.is_(None) | (first > file.created)).values({first: file.created}))


def note_taken(tx: Tx, tid: Id, se: str, until: dict[str, datetime]) -> None:
    """Say of new rows who took the next versions on, where, and when each of those began."""
    if until:
        update = Versions.update().where(_v.Name == sa.bindparam("name", type_=LFN))
        rows = [{"name": name, "Until": moment} for name, moment in until.items()]
        tx.execute(update.values(TransformationID=tid, StorageElement=se), rows)


def of(tx: Tx, lfns: Collection[str]) -> dict[str, list[OldVersion]]:
    """Return the old versions of those of the files that have any, the oldest first."""
    found = defaultdict(list)
    for some in batched(lfns) if tx.may_have(_v.LFN, lfns) else ():
        for row in tx.execute(_OLD.where(IsIn(_v.LFN, some)).order_by(_v.Name)):
            found[split_version(row.Name)[0]].append(OldVersion(*row))
    return dict(found)


def changed_at(tx: Tx, se: str, after: str) -> dict[str, datetime]:
    """Return a page of the files that have changed at `se`, and since when that is known."""
    query = sa.select(_c.LFN, _c.Since).where(_c.StorageElement == se, after < _c.LFN)
    return dict(tx.execute(query.order_by(_c.LFN).limit(BATCH)).all())


def elements_with_changes(tx: Tx) -> list[str]:
    return list(tx.execute(sa.select(_c.StorageElement).distinct()).scalars())


def count_changed(tx: Tx, se: str, since: datetime) -> int:
    """Count the files that have got a new version at `se` since then."""
    query = sa.select(sa.func.count(_v.LFN.distinct())).where(_v.StorageElement == se, _v.Taken > since)
    return int(tx.execute(query).scalar_one())


def superseded_before(tx: Tx, tid: Id, moment: datetime | None, after: str) -> list[OldVersion]:
    """Return a page of a transformation's versions that were superseded by then or, with no `moment`, not yet."""
    when = _v.Superseded.is_(None) if moment is None else _v.Superseded <= moment
    query = _OLD.where(_v.TransformationID == tid, when, after < _v.Name)
    return [OldVersion(*row) for row in tx.execute(query.order_by(_v.Name).limit(BATCH))]


def note_superseded(tx: Tx, moments: dict[str, datetime]) -> None:
    if moments:
        update = Versions.update().where(_v.Name == sa.bindparam("name", type_=LFN))
        tx.execute(update, [{"name": name, "Superseded": moment} for name, moment in moments.items()])


def below(tx: Tx, directory: str) -> list[tuple[str, int, str | None]]:
    """Return the name and size of each old version below a directory: once with no SE, and once for each copy."""
    top = directory.rstrip("/")
    files = sa.select(_v.Name, Files.c.Size).join_from(Versions, Files, _v.Name == Files.c.LFN)
    files = files.where(f"{top}/" < _v.Name, f"{top}0" > _v.Name)
    copies = files.add_columns(_r.StorageElement).join(Replicas, _v.Name == _r.LFN)
    copies = copies.where(_r.State != ReplicaState.LOST.value)
    return [*((name, size, None) for name, size in tx.execute(files)), *map(tuple, tx.execute(copies))]


def amount_at(tx: Tx, se: str) -> Amount:
    query = sa.select(sa.func.count(), sa.func.sum(Files.c.Size)).join_from(Versions, Files, _v.Name == Files.c.LFN)
    is_there = _v.Name == _r.LFN, _r.StorageElement == se, _r.State != ReplicaState.LOST.value
    files, size = tx.execute(query.where(sa.exists().where(*is_there))).one()
    return Amount(files, int(size or 0))
