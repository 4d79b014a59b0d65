"""The bundles at each storage element, and their members. A change to these tables needs a migration.

A member is live from when it becomes a copy until that is freed or replaced. One that a person has only declared lost
stays live, since its bytes may be all that is left of the file.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.database.bulk import IsIn
from parcelflow.database.schema import (
    DIGEST,
    ID,
    KEY_BYTES,
    LFN,
    NAME,
    WORD,
    Files,
    Inputs,
    column,
    key,
    optional,
    table,
)
from parcelflow.database.tx import Tx
from parcelflow.database.types import Utc, exact
from parcelflow.model import clock
from parcelflow.model.batching import BATCH, batched
from parcelflow.model.clock import Id
from parcelflow.model.files import File, Replica, ReplicaState
from parcelflow.model.lfn import split_version, version_name
from parcelflow.model.locations import Member, bundle_id

Bundles = table(
    "Bundles",
    key("StorageElement", NAME),
    key("BundleID", ID),
    column("Name", exact(KEY_BYTES)),
    column("State", WORD),
    column("Size", sa.BigInteger),
    optional("Checksum", sa.BigInteger),
    optional("Modified", Utc),
    optional("Replaces", ID),
    column("LiveFiles", sa.Integer),
    column("LiveSize", sa.BigInteger),
    column("FreedFiles", sa.Integer),
    column("FreedSize", sa.BigInteger),
    optional("Flaw", WORD),
    optional("Due", Utc),
    optional("SetAside", Utc),
    sa.Index("BundlesByDue", "Due"),
    sa.Index("BundlesByFlaw", "Flaw"),
)

BundleMembers = table(
    "BundleMembers",
    key("StorageElement", NAME),
    key("BundleID", ID),
    key("Start", sa.BigInteger),
    column("LFN", LFN),
    column("Version", WORD),  # empty for the newest
    column("Size", sa.BigInteger),
    optional("SHA256", DIGEST),
    column("State", WORD),
    sa.Index("BundleMembersByLFN", "LFN"),
)

_b, _m = Bundles.c, BundleMembers.c


class BundleState(StrEnum):
    WRITING = "Writing"  # not all its members have rows yet
    FILLED = "Filled"  # it may have got its name, and not all its members are copies yet
    STORED = "Stored"
    LISTED = "Listed"  # a dump names some of its members, and nobody has read what else it holds


class MemberState(StrEnum):
    PENDING = "Pending"
    LIVE = "Live"
    FREED = "Freed"
    DESTROYED = "Destroyed"


class Flaw(StrEnum):
    """Why a bundle has to be rewritten, however much of it is live."""

    DESTROYED = "Destroyed"  # it holds the bytes of a file that was destroyed
    RESIZED = "Resized"  # it has not the size that it was written with, so `unzip` may not open it


class Bundle(NamedTuple):
    se: str
    id: Id
    name: str
    state: str
    size: int
    checksum: int | None = None  # the adler32 of all of it
    modified: datetime | None = None
    replaces: Id | None = None  # the bundle whose live members it takes over
    live_files: int = 0
    live_size: int = 0
    freed_files: int = 0
    freed_size: int = 0
    flaw: str | None = None
    due: datetime | None = None  # when it is next looked after
    set_aside: datetime | None = None  # when a corrupt member was last given up, whose bytes are kept for a while


class MemberRow(NamedTuple):
    start: int
    lfn: str  # as the catalogue has it
    size: int
    sha256: str | None
    state: str = MemberState.PENDING


class Stored(NamedTuple):
    """What the bundles at one storage element take besides their live members."""

    bundles: int = 0
    spare_bytes: int = 0
    freed_bytes: int = 0  # among those, of members that were freed


def _the(bundle: Bundle) -> sa.ColumnElement[bool]:
    return (_b.StorageElement == bundle.se) & (_b.BundleID == bundle.id)


def _of(bundle: Bundle) -> sa.ColumnElement[bool]:
    return (_m.StorageElement == bundle.se) & (_m.BundleID == bundle.id)


def _select(tx: Tx, *where: sa.ColumnElement[bool]) -> list[Bundle]:
    return [Bundle(*row) for row in tx.execute(sa.select(Bundles).where(*where).order_by(_b.BundleID))]


def add(tx: Tx, bundle: Bundle) -> None:
    tx.execute(Bundles.insert().values(bundle._replace(state=str(bundle.state))))


def update(tx: Tx, /, bundle: Bundle, **columns: object) -> None:
    tx.execute(Bundles.update().where(_the(bundle)).values(columns))


def rest(tx: Tx, bundle: Bundle, until: datetime | None) -> None:
    """Leave a bundle alone until then, unless something has happened to it since it was read."""
    tx.execute(Bundles.update().where(_the(bundle), _b.Due == bundle.due).values(Due=until))


def find(tx: Tx, se: str, id_: Id) -> Bundle | None:
    return next(iter(_select(tx, _b.StorageElement == se, _b.BundleID == id_)), None)


def due(tx: Tx) -> list[Bundle]:
    return _select(tx, _b.Due <= clock.now())


def is_being_replaced(tx: Tx, bundle: Bundle) -> bool:
    return any(one.replaces == bundle.id for one in _select(tx, _b.Due.is_not(None), _b.StorageElement == bundle.se))


def forget(tx: Tx, bundle: Bundle) -> None:
    tx.execute(BundleMembers.delete().where(_of(bundle)))
    tx.execute(Bundles.delete().where(_the(bundle)))


def forget_all(tx: Tx, se: str) -> None:
    for rows in (BundleMembers, Bundles):
        tx.execute(rows.delete().where(rows.c.StorageElement == se))


def stored(tx: Tx, se: str) -> Stored:
    sums = sa.func.count(), sa.func.sum(_b.Size - _b.LiveSize), sa.func.sum(_b.FreedSize)
    query = sa.select(*sums).where(_b.StorageElement == se, _b.Modified.is_not(None))
    return Stored(*(int(figure or 0) for figure in tx.execute(query).one()))


def with_destroyed_files(tx: Tx, tid: Id | None = None) -> list[Bundle]:
    """Return the bundles that hold the bytes of destroyed files, or only of those that a transformation has had."""
    is_input = sa.exists().where(Inputs.c.TransformationID == tid, Inputs.c.LFN == _m.LFN)
    is_theirs = sa.exists().where(
        _m.StorageElement == _b.StorageElement,
        _m.BundleID == _b.BundleID,
        _m.State == MemberState.DESTROYED.value,
        is_input,
    )
    return _select(tx, _b.Flaw == Flaw.DESTROYED.value, is_theirs if tid else sa.true())


def add_members(tx: Tx, bundle: Bundle, rows: Sequence[MemberRow]) -> None:
    """Enter members that are no copies yet."""
    if rows:
        starts, names, sizes, digests, _ = zip(*rows, strict=True)
        lfns, versions = zip(*map(split_version, names), strict=True)
        own = {"Start": starts, "LFN": lfns, "Version": versions, "Size": sizes, "SHA256": digests}
        shared = {"StorageElement": bundle.se, "BundleID": bundle.id, "State": MemberState.PENDING.value}
        tx.insert_columns(BundleMembers, own, **shared)


def members(tx: Tx, bundle: Bundle, state: MemberState, after: int = -1) -> list[MemberRow]:
    """Return a page of the members that start beyond `after`."""
    return _members(tx, bundle, _m.State == state.value, _m.Start > after, limit=BATCH)


def members_at(tx: Tx, bundle: Bundle, starts: Collection[int]) -> dict[int, MemberRow]:
    return {row.start: row for some in batched(starts) for row in _members(tx, bundle, IsIn(_m.Start, some))}


def _members(tx: Tx, bundle: Bundle, *where: sa.ColumnElement[bool], limit: int | None = None) -> list[MemberRow]:
    query = sa.select(_m.Start, _m.LFN, _m.Version, _m.Size, _m.SHA256, _m.State).where(_of(bundle), *where)
    rows = tx.execute(query.order_by(_m.Start).limit(limit))
    return [MemberRow(start, version_name(lfn, version), *rest) for start, lfn, version, *rest in rows]


def make_live(tx: Tx, bundle: Bundle, rows: Sequence[MemberRow]) -> None:
    """Make these members live, and enter those that have no row yet."""
    known = members_at(tx, bundle, [row.start for row in rows])
    add_members(tx, bundle, [row for row in rows if row.start not in known])
    _move(tx, bundle, [known.get(row.start, row) for row in rows], MemberState.LIVE)


def free(tx: Tx, bundle: Bundle, starts: Collection[int]) -> None:
    rows = members_at(tx, bundle, starts).values()
    _move(tx, bundle, [row for row in rows if row.state != MemberState.DESTROYED], MemberState.FREED)


def _move(tx: Tx, bundle: Bundle, rows: Iterable[MemberRow], state: MemberState) -> None:
    """Make members live or freed, and keep the bundle's counts in step."""
    if not (moved := [row for row in rows if row.state != state]):
        return
    for some in batched(row.start for row in moved):
        tx.execute(BundleMembers.update().where(_of(bundle), IsIn(_m.Start, some)).values(State=state.value))
    changes: dict[str, object] = {"Due": clock.now()} if state is MemberState.FREED else {}
    for word, states in (("Live", [MemberState.LIVE]), ("Freed", [MemberState.FREED, MemberState.DESTROYED])):
        signs = [((state in states) - (row.state in states), row.size) for row in moved]
        changes[f"{word}Files"] = _b[f"{word}Files"] + sum(sign for sign, _ in signs)
        changes[f"{word}Size"] = _b[f"{word}Size"] + sum(sign * size for sign, size in signs)
    update(tx, bundle, **changes)


def note_changes(tx: Tx, changes: Sequence[tuple[str, File | None, File | None]]) -> None:
    """Take account of catalogue entries that change, each given as its LFN and the entry before and after."""
    added, freed = defaultdict[tuple[str, str], list[MemberRow]](list), defaultdict[tuple[str, str], list[int]](list)
    online = set[tuple[str, str]]()
    for lfn, before, after in changes:
        had, has = before.replicas if before else {}, after.replicas if after else {}
        for se, old in had.items():
            if old.location and (member := old.member):
                if _is_given_up(old, has.get(se)):
                    freed[se, member.bundle].append(member.start)
                elif old.is_offline and se in has and not has[se].is_offline:
                    online.add((se, member.bundle))
        for se, new in has.items():
            if (
                after
                and new.location
                and (se not in had or had[se].location != new.location)
                and (member := new.member)
            ):
                added[se, member.bundle].append(MemberRow(member.start, lfn, member.size, after.sha256))
    for (se, name), rows in sorted(added.items()):
        make_live(tx, _entered(tx, se, name), rows)
    for (se, name), starts in sorted(freed.items()):
        free(tx, _entered(tx, se, name), starts)
    for se, name in sorted(online):
        if (bundle := _entered(tx, se, name)).due:  # it may have waited for this, to be rewritten
            update(tx, bundle, Due=clock.now())
    _note_set_aside(tx, changes)
    _note_deleted(tx, [lfn for lfn, before, after in changes if before and not after])


def _note_set_aside(tx: Tx, changes: Sequence[tuple[str, File | None, File | None]]) -> None:
    corrupt = {
        (se, old.member.bundle)
        for _, before, after in changes
        if before and after
        for se, old in before.replicas.items()
        if old.is_faulty and old.member and _is_given_up(old, after.replicas.get(se))
    }
    for se, name in sorted(corrupt):
        update(tx, _entered(tx, se, name), SetAside=clock.now())


def _is_given_up(old: Replica, new: Replica | None) -> bool:
    return new.location != old.location if new else old.state is ReplicaState.REMOVING or old.is_rejected


def _entered(tx: Tx, se: str, name: str) -> Bundle:
    id_ = bundle_id(name)
    assert id_
    if not (bundle := find(tx, se, id_)):
        add(tx, bundle := Bundle(se, id_, name, BundleState.LISTED, 0))
    return bundle


def _note_deleted(tx: Tx, names: Collection[str]) -> None:
    """Free the members of entries that are gone. Once a file's newest version is gone too, it has been destroyed."""
    lfns = {split_version(name)[0] for name in names}
    if not tx.may_have(_m.LFN, lfns):
        return
    for some in batched(lfns):
        query = sa.select(_m.StorageElement, _m.BundleID, _m.Start, _m.LFN, _m.Version).where(IsIn(_m.LFN, some))
        gone, starts = set(names), defaultdict[tuple[str, Id], list[int]](list)
        for se, id_, start, lfn, version in tx.execute(query).all():
            starts[se, id_] += [start] if version_name(lfn, version) in gone else []
        kept = tx.execute(sa.select(Files.c.LFN).where(IsIn(Files.c.LFN, some))).scalars()
        is_destroyed = IsIn(_m.LFN, set(some).difference(kept)), _m.State == MemberState.FREED.value
        for bundle in filter(None, (find(tx, se, id_) for se, id_ in sorted(starts))):
            free(tx, bundle, starts[bundle.se, bundle.id])
            marking = BundleMembers.update().where(_of(bundle), *is_destroyed).values(State=MemberState.DESTROYED.value)
            if tx.execute(marking).rowcount:
                update(tx, bundle, Flaw=Flaw.DESTROYED.value, Due=clock.now())


def note_versions(tx: Tx, names: Collection[str]) -> None:
    """Give the members of files' newest versions to the old versions that those are about to become."""
    versions = dict(map(split_version, names))
    if tx.may_have(_m.LFN, versions):
        own = sa.bindparam("lfn", type_=LFN) == _m.LFN, _m.Version == ""
        rows = [{"lfn": lfn, "version": version} for lfn, version in versions.items()]
        tx.execute(BundleMembers.update().where(*own).values(Version=sa.bindparam("version", type_=WORD)), rows)


def sizes(tx: Tx, se: str, names: Iterable[str]) -> Mapping[str, int]:
    """Return the sizes of these bundles. That of one which only a dump lists is that of its known members."""
    ids = {id_ for name in names if (id_ := bundle_id(name))}
    found = (one for some in batched(ids) for one in _select(tx, _b.StorageElement == se, IsIn(_b.BundleID, some)))
    return {bundle.name: max(bundle.size, bundle.live_size) for bundle in found}


def location_of(bundle: Bundle, row: MemberRow) -> str:
    return Member(bundle.name, row.start, row.size).name
