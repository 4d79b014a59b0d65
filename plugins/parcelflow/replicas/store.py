"""The rows of the built-in catalogue. Every write keeps all that is derived from them in step."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from parcelflow.database import bundles, tags, versions
from parcelflow.database.bulk import IsIn
from parcelflow.database.connection import Database
from parcelflow.database.journal import Counter, Query
from parcelflow.database.schema import NAME, Files, Folders, Replicas, UnmigratedCopies, metadata
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.batching import BATCH, batched
from parcelflow.model.files import Copy, Evidence, File, Permissions, Place, Replica, ReplicaState, Sighting
from parcelflow.model.lfn import is_scratch, split_version
from parcelflow.model.locations import FileType
from parcelflow.model.records import Amount
from parcelflow.replicas import damage

_f, _r, _u = Files.c, Replicas.c, UnmigratedCopies.c
_STATE = {state.value: state for state in ReplicaState}
_EVIDENCE = {evidence.value: evidence for evidence in Evidence}
_FILE_COLUMNS = (
    _f.LFN,
    _f.Size,
    _f.Checksum,
    _f.Created,
    _f.SHA256,
    _f.MD5,
    _f.Modified,
    _f.Mode,
    _f.OwnerID,
    _f.GroupID,
    _f.Type,
    _f.Nanoseconds,
    _f.FirstCreated,
)
_REPLICA_COLUMNS = (
    _r.StorageElement, _r.State, _r.Registered, _r.Modified, _r.Stamp, _r.Evidence, _r.Checked, _r.Place, _r.Found,
    _r.Location, _r.Versioned,
)  # fmt: skip
_TYPE = {None: FileType.FILE} | {type_.value: type_ for type_ in FileType}
_PLACE = {place.value: place for place in Place}


def _recount(se: str) -> Sequence[Query]:
    query = sa.select(Replicas.c.StorageElement, sa.func.count(), sa.func.sum(Files.c.Size))
    query = query.join_from(Replicas, Files, Replicas.c.LFN == Files.c.LFN).group_by(Replicas.c.StorageElement)
    return [query.where(Replicas.c.StorageElement == se, Replicas.c.State != ReplicaState.LOST.value)]


StorageUsage = Counter(metadata, "StorageUsage", {"StorageElement": NAME}, ["Count", "Size"], _recount)


def below(db: Database, directory: str, after: str = "") -> Iterator[list[File]]:
    for lfns in names_below(db, directory, after):
        files = db.read(read, lfns)
        yield [files[lfn] for lfn in lfns if lfn in files]


def names_below(db: Database, directory: str, after: str) -> Iterator[list[str]]:
    after = max(after, f"{directory}/")
    while lfns := db.read(_names, after, before=f"{directory}0"):  # "0" follows "/"
        yield lfns
        after = lfns[-1]


def news_after(tx: Tx, moment: datetime) -> dict[str, datetime]:
    """Return a batch of LFNs, with when each got a copy or a tag. The files of one moment are never split."""
    sources = (_r.LFN, _r.Registered), (tags.TaggedFiles.c.LFN, tags.TaggedFiles.c.At)
    ends = (sa.select(at).where(at > moment).order_by(at).offset(BATCH).limit(1) for _, at in sources)
    last = min(filter(None, (tx.execute(query).scalar() for query in ends)), default=None)
    queries = (sa.select(lfn, at).where(at > moment, at <= last if last else sa.true()) for lfn, at in sources)
    return dict(sorted((tuple(row) for query in queries for row in tx.execute(query)), key=itemgetter(1)))


def read(tx: Tx, lfns: Collection[str]) -> dict[str, File]:
    query = sa.select(*_FILE_COLUMNS, *_REPLICA_COLUMNS).outerjoin_from(Files, Replicas, _f.LFN == _r.LFN)
    files: dict[str, File] = {}
    replicas: dict[str, dict[str, Replica]] = {}
    for some in batched(lfns):
        for row in tx.execute(query.where(IsIn(_f.LFN, some))).all():
            lfn, size, checksum, created, sha256, md5, dated, mode, owner, group, type_, nanos, first, se, *rest = row
            if lfn not in files:
                permissions = None if mode is None else Permissions(mode, owner, group)
                copies = replicas[lfn] = {}
                files[lfn] = File(
                    lfn,
                    size,
                    checksum,
                    created,
                    copies,
                    sha256,
                    md5,
                    dated,
                    permissions,
                    _TYPE[type_],
                    nanos or 0,
                    first,
                )
            if se:
                state, registered, modified, stamp, evidence, checked, place, found, location, versioned = rest
                replicas[lfn][se] = Replica(
                    _STATE[state], registered, modified, stamp, _EVIDENCE[evidence], checked, _PLACE.get(place),
                    bool(found), location, bool(versioned),
                )  # fmt: skip
    return files


def record(tx: Tx, sightings: Sequence[Sighting], *, own: bool = False) -> None:
    """Apply sightings. With `own`, the caller holds the files' lease, so a copy that it has seen ends a removal."""
    before, now = _lock(tx, {sighting.lfn for sighting in sightings}), clock.now()
    after: dict[str, File | None] = dict(before)
    taken = with_own_names(tx, before.values())
    foreign = of_other_files(tx, {sighting.lfn for sighting in sightings if not sighting.location})
    for sighting in sightings:
        if sighting.found and not sighting.location and (sighting.lfn, sighting.se) in taken:
            continue
        if not sighting.location and (sighting.lfn, sighting.se) in foreign:
            continue
        file = after.get(sighting.lfn)
        if not file and sighting.stat and not sighting.listed:
            file = File.first_seen(sighting.lfn, sighting.stat)
        if file:
            after[sighting.lfn] = (file.reclaimed(sighting) if own else file).after(sighting, now)
    _save(tx, before, after)


def with_own_names(tx: Tx, files: Iterable[File]) -> dict[Copy, File]:
    """Return the old versions of these files that still lie under the files' own names, by LFN and SE."""
    if not (lfns := [file.lfn for file in files if file.first_created]):
        return {}
    old = read(tx, [version.name for some in versions.of(tx, lfns).values() for version in some]).values()
    places = ((file, se) for file in old for se, replica in file.replicas.items() if replica.location == file.own_name)
    return {(split_version(file.lfn)[0], se): file for file, se in places}


def of_other_files(tx: Tx, names: Collection[str]) -> dict[Copy, str]:
    """Return the names on storage that hold a copy of a file with another name, by name and SE, each with its LFN.

    Such a name must never become an entry too, or freeing one of the two would take the other's bytes.
    """
    query = sa.select(_r.Location, _r.StorageElement, _r.LFN)
    batches = batched(names) if tx.may_have(_r.Location, names) else ()
    rows = (row for some in batches for row in tx.execute(query.where(IsIn(_r.Location, some))))
    return {(name, se): lfn for name, se, lfn in rows if name not in (lfn, split_version(lfn)[0])}


def supersede(tx: Tx, changes: Sequence[tuple[File, File, File | None]]) -> list[str]:
    """Store new versions, each given as the entry that was read, the new one, and what becomes of the old one.

    Return the LFNs of those that are stored. An entry that has changed since it was read is left alone.
    """
    stored = _lock(tx, [old.lfn for old, *_ in changes])
    changes = [change for change in changes if change[0].lfn in stored and stored[change[0].lfn] == change[0]]
    after = {file.lfn: file for _, *files in changes for file in files if file}
    bundles.note_versions(tx, [version.lfn for *_, version in changes if version])
    _save(tx, stored, after)
    return [old.lfn for old, *_ in changes]


def replace(tx: Tx, changes: Sequence[tuple[File, File]], declared: Collection[str]) -> list[str]:
    """Replace entries, each given as it was read and as it is to be. Return the LFNs of those that have changed."""
    stored, after = _lock(tx, [old.lfn for old, _ in changes]), {}
    for old, new in changes:
        if old.lfn in stored and stored[old.lfn].within(declared) == old:
            kept = {se: stored[old.lfn].replicas[se] for se in new.replicas if se not in declared}
            same = not old.differs_from(new.size, new.checksums)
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
    marked = Replica(ReplicaState.REMOVING, clock.now(), clock.now(), evidence=Evidence.LISTED)
    after = {f.lfn: f._replace(replicas=dict.fromkeys(ses, marked)) if is_scratch(f.lfn) else None for f, ses in coming}
    _save(tx, _lock(tx, after), after)


def edit(tx: Tx, lfns: Collection[str], change: Callable[[File], File | None]) -> None:
    """Replace each known file's entry with `change` of it. None deletes the entry."""
    before = _lock(tx, lfns)
    _save(tx, before, {lfn: change(file) for lfn, file in before.items()})


def folders(tx: Tx, names: Collection[str]) -> dict[str, Permissions]:
    query = sa.select(Folders.c.LFN, Folders.c.Mode, Folders.c.OwnerID, Folders.c.GroupID)
    rows = (row for some in batched(names) for row in tx.execute(query.where(IsIn(Folders.c.LFN, some))))
    return {name: Permissions(*rest) for name, *rest in rows}


def save_folders(tx: Tx, seen: Mapping[str, Permissions]) -> None:
    known = folders(tx, seen)
    changed = sorted(name for name in seen if seen[name] != known.get(name))
    for some in batched(name for name in changed if name in known):
        tx.execute(Folders.delete().where(IsIn(Folders.c.LFN, some)))
    tx.insert(Folders, [{"LFN": name} | _permissions_row(seen[name]) for name in changed])


def _names(tx: Tx, after: str, before: str) -> list[str]:
    query = sa.select(_f.LFN).where(after < _f.LFN, before > _f.LFN).order_by(_f.LFN).limit(BATCH)
    return list(tx.execute(query).scalars())


def _lock(tx: Tx, lfns: Collection[str]) -> dict[str, File]:
    """Lock and read the files' entries. The lock on a file's row guards its replicas' rows too."""
    if tx.dialect == "sqlite":  # where a writer has locked the whole database
        return read(tx, lfns)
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
            new_files.append({"LFN": lfn} | _file_row(file))
        elif file and old and (row := _file_row(file)) != _file_row(old):
            altered.append({"lfn": lfn} | row)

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
    bundles.note_changes(tx, changes)
    versions.note_changes(tx, changes)
    tags.forget(tx, [lfn for lfn, file in changed.items() if not file])
    _note_unmigrated(tx, changes)


def _file_row(file: File) -> dict[str, Any]:
    checksums = {"Checksum": file.checksum, "SHA256": file.sha256, "MD5": file.md5}
    dates = {
        "Created": file.created,
        "Modified": file.modified,
        "Nanoseconds": file.nanoseconds,
        "FirstCreated": file.first_created,
    }
    type_ = None if file.type is FileType.FILE else file.type.value
    return {"Size": file.size, "Type": type_, **dates, **checksums, **_permissions_row(file.permissions)}


def _permissions_row(permissions: Permissions | None) -> dict[str, int | None]:
    return dict(zip(("Mode", "OwnerID", "GroupID"), permissions or (None, None, None), strict=True))


def _replica_row(lfn: str, se: str, replica: Replica) -> dict[str, Any]:
    return {
        "LFN": lfn,
        "StorageElement": se,
        "State": replica.state.value,
        "Registered": replica.registered,
        "Modified": replica.modified,
        "Stamp": replica.stamp,
        "Evidence": replica.evidence and replica.evidence.value,
        "Checked": replica.checked,
        "Place": replica.place and replica.place.value,
        "Found": replica.found,
        "Location": replica.location,
        "Versioned": replica.versioned,
    }


def _count(tx: Tx, file: File | None, sign: int) -> None:
    if file:
        for se, replica in file.replicas.items():
            if replica.state is not ReplicaState.LOST:
                StorageUsage.add(tx, (se,), (1, file.size), sign)


def _note_unmigrated(tx: Tx, changes: Iterable[tuple[str, File | None, File | None]]) -> None:
    """Take account of catalogue entries that change, each given as its LFN and the entry before and after."""
    gone, new = defaultdict(list), []
    for lfn, before, after in changes:
        old_ses, new_ses = _unmigrated_at(before), _unmigrated_at(after)
        for se in old_ses - new_ses:
            gone[se].append(lfn)
        new += [{"StorageElement": se, "LFN": lfn, "Size": after.size} for se in new_ses - old_ses if after]
    for se, lfns in gone.items():
        for some in batched(lfns):
            tx.execute(UnmigratedCopies.delete().where(_u.StorageElement == se, IsIn(_u.LFN, some)))
    tx.insert(UnmigratedCopies, new, Since=clock.now())


def _unmigrated_at(file: File | None) -> set[str]:
    if not file:
        return set()
    on_disk = ((se, one) for se, one in file.replicas.items() if one.place is Place.DISK)
    return {se for se, one in on_disk if one.state is ReplicaState.GOOD and (file.size or one.member)}


def unmigrated(tx: Tx, se: str, after: str) -> list[str]:
    query = sa.select(_u.LFN).where(_u.StorageElement == se, after < _u.LFN)
    return list(tx.execute(query.order_by(_u.LFN).limit(BATCH)).scalars())


def unmigrated_total(tx: Tx, se: str) -> tuple[Amount, datetime | None]:
    """Return how much waits at `se`, and since when the first has."""
    query = sa.select(sa.func.count(), sa.func.sum(_u.Size), sa.func.min(_u.Since)).where(_u.StorageElement == se)
    files, size, since = tx.execute(query).one()
    return Amount(files, int(size or 0)), since
