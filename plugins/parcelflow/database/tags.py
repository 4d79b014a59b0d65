"""The tags of the built-in catalogue. A change to these tables needs a migration.

The database only narrows a search. Whether a condition holds is decided by `Condition` alone, so alike everywhere.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import sqlalchemy as sa

from parcelflow.database import names, plugin_state
from parcelflow.database.bulk import IsIn, unindexed
from parcelflow.database.schema import LFN, Files, Replicas, column, key, optional, table
from parcelflow.database.transformations import INSTALLATION
from parcelflow.database.tx import Tx
from parcelflow.database.types import Utc, exact
from parcelflow.model import clock
from parcelflow.model.batching import BATCH, batched
from parcelflow.model.files import ReplicaState
from parcelflow.model.lfn import MAX_LFN_BYTES
from parcelflow.model.records import Amount
from parcelflow.model.tags import MAX_KEY_BYTES, MAX_VALUE_BYTES, Condition, as_number, paths_to

Tags = table(
    "Tags",
    key("Path", exact(MAX_LFN_BYTES + 1)),  # a folder's ends with a slash
    key("Name", exact(MAX_KEY_BYTES)),
    column("OnFolder", sa.Integer),
    optional("Number", sa.Double),  # the nearest to the value, if that is a number
    column("Value", exact(MAX_VALUE_BYTES)),
    sa.Index("TagsByValue", "Name", "OnFolder", "Number", "Value"),
    sqlite_with_rowid=False,
)

# When each file last got a tag. Watching feeders read it.
TaggedFiles = table("TaggedFiles", key("LFN", LFN), column("At", Utc), sa.Index("TaggedFilesByAge", "At"))

_t, _f, _r = Tags.c, Files.c, Replicas.c
_LARGEST = 1e300

MOST_CANDIDATES = 100_000
"""A condition that more tags than these may meet does not narrow a search."""


class Change(NamedTuple):
    path: str
    key: str
    old: str | None
    new: str | None


def own(tx: Tx, paths: Collection[str], keys: Collection[str] | None = None) -> dict[str, dict[str, str]]:
    """Return the tags, or only those with these keys, that are on these very files and folders."""
    query = sa.select(_t.Path, _t.Name, _t.Value).where(*([unindexed(IsIn(_t.Name, keys))] if keys else []))
    found = defaultdict[str, dict[str, str]](dict)
    for some in batched(paths) if tx.may_have(_t.Path, paths) else ():
        for path, name, value in tx.execute(query.where(IsIn(_t.Path, some))).all():
            found[path][name] = value
    return dict(found)


def of(tx: Tx, lfns: Collection[str], keys: Collection[str] | None = None) -> dict[str, dict[str, str]]:
    """Return the tags that hold for each file."""
    paths = {lfn: paths_to(lfn) for lfn in lfns}
    stored = own(tx, {path for some in paths.values() for path in some}, keys)
    return {
        lfn: {k: v for path in some if path in stored for k, v in stored[path].items()} for lfn, some in paths.items()
    }


def differing_below(tx: Tx, folder: str, tags: Mapping[str, str | None]) -> tuple[str, str, str] | None:
    """Return a path, key and value that overrides one of the folder's `tags`. Only the first tags below are read."""
    query = sa.select(_t.Path, _t.Name, _t.Value).where(_t.Path > folder, _t.Path < f"{folder[:-1]}0")
    rows = tx.execute(query.order_by(_t.Path).limit(10 * BATCH)).all()
    return next(((path, name, value) for path, name, value in rows if tags.get(name, value) != value), None)


def change(tx: Tx, wanted: Mapping[str, Mapping[str, str | None]], *, replace: bool) -> list[Change]:
    """Set tags by path, or with None take them off. Without `replace`, a path keeps the values that it has."""
    stored, changes = own(tx, wanted), list[Change]()
    for path, tags in sorted(wanted.items()):
        olds = stored.get(path, {})
        changes += [
            Change(path, k, olds.get(k), v) for k, v in tags.items() if v != olds.get(k) and (replace or k not in olds)
        ]
    if stale := [{"path": one.path, "name": one.key} for one in changes if one.old]:
        path_, name_ = sa.bindparam("path", type_=_t.Path.type), sa.bindparam("name", type_=_t.Name.type)
        tx.execute(Tags.delete().where(_t.Path == path_, _t.Name == name_), stale)
    rows = [(path, k, int(path.endswith("/")), _number(new), new) for path, k, _, new in changes if new]
    if rows:
        tx.insert_columns(Tags, dict(zip(Tags.c.keys(), zip(*rows, strict=True), strict=True)))

    files = sorted({one.path for one in changes if not one.path.endswith("/")})
    _delete(tx, TaggedFiles.c.LFN, files)
    tx.insert_columns(TaggedFiles, {"LFN": files}, At=clock.now())
    stamps = {plugin_state.FOLDER_TAG + one.key: clock.new_id().hex() for one in changes if one.path.endswith("/")}
    plugin_state.remember(tx, INSTALLATION, stamps)
    return changes


def folder_stamp(tx: Tx, keys: Collection[str]) -> str:
    """Return a text that changes whenever a folder's tag with one of these keys does."""
    stamps = plugin_state.recall(tx, INSTALLATION, [plugin_state.FOLDER_TAG + key for key in keys])
    return ",".join(stamp for _, stamp in sorted(stamps.items()))


def forget(tx: Tx, lfns: Collection[str]) -> None:
    """Delete the tags of destroyed files, so that a new file of the same name does not get them."""
    _delete(tx, _t.Path, lfns)
    _delete(tx, TaggedFiles.c.LFN, lfns)


def candidates(tx: Tx, folder: str, where: Sequence[Condition]) -> list[str]:
    """Return files and folders, in order and none within another, that hold all below `folder` which may match."""
    by_folders = [one for one in where if _count(tx, one, on_folder=True, most=1)]
    by_files = [one for one in where if one not in by_folders]
    by_files.sort(key=lambda one: len(where) > 1 and _count(tx, one, on_folder=False, most=10 * MOST_CANDIDATES))
    queries = [_paths(tx, one, on_folder=True).union_all(_paths(tx, one, on_folder=False)) for one in by_folders]
    joined = [_paths(tx, by_files[0], on_folder=False).where(*(_also(tx, c) for c in by_files[1:]))] if by_files else []
    found = {folder}
    every: list[sa.Select[Any] | sa.CompoundSelect[Any]] = [*joined, *queries]
    for query in every:
        if len(paths := tx.execute(query.limit(MOST_CANDIDATES)).scalars().all()) < MOST_CANDIDATES:
            found = _within({*paths}, found) | _within(found, {*paths})
    return sorted(path for path in found if found.isdisjoint(above for above in paths_to(path) if above != path))


def _within(paths: set[str], others: set[str]) -> set[str]:
    return {path for path in paths if not others.isdisjoint(paths_to(path))}


def _paths(tx: Tx, condition: Condition, *, on_folder: bool) -> sa.Select[Any]:
    return sa.select(_t.Path).where(
        _t.Name == condition.key, _t.OnFolder == int(on_folder), _may_hold(tx, condition, _t)
    )


def _count(tx: Tx, condition: Condition, *, on_folder: bool, most: int) -> int:
    some = _paths(tx, condition, on_folder=on_folder).with_only_columns(_t.Name).limit(most).subquery()
    return int(tx.execute(sa.select(sa.func.count()).select_from(some)).scalar_one())


def _also(tx: Tx, condition: Condition) -> sa.ColumnElement[bool]:
    other = Tags.alias().c
    return sa.exists().where(
        other.Path == _t.Path, other.Name == condition.key, unindexed(_may_hold(tx, condition, other))
    )


def _may_hold(tx: Tx, condition: Condition, tag: Any) -> sa.ColumnElement[bool]:
    """Return a test that every tag which meets the condition passes. Rounding may let a few more through."""
    number, value = _number(condition.value), sa.literal(condition.value, _t.Value.type)
    if condition.comparison == "!=":
        return sa.true()
    if condition.pieces:
        pieces = (sa.literal(piece, _t.Value.type) for piece in condition.pieces if piece)
        return sa.and_(sa.true(), *(names.position(tx, tag.Value, piece) > 0 for piece in pieces))
    if condition.comparison == "=":
        return sa.and_(tag.Number.is_(None), tag.Value == value) if number is None else sa.and_(tag.Number == number)
    is_below = condition.comparison.startswith("<")
    as_text: sa.ColumnElement[bool] = tag.Value <= value if is_below else tag.Value >= value
    if number is None:
        return as_text
    return sa.or_(tag.Number <= number if is_below else tag.Number >= number, tag.Number.is_(None) & as_text)


def usage(tx: Tx, folder: str, name: str) -> dict[tuple[str | None, str], Amount]:
    """Sum the copies below `folder` by one tag's value and by SE, and under the element "" the files."""
    sums = sa.func.count(), sa.func.sum(_f.Size)
    tagged = Files.outerjoin(Tags, (_t.Path == _f.LFN) & (_t.Name == name))
    files = sa.select(_t.Value, sa.literal_column("''", sa.String), *sums).select_from(tagged).group_by(_t.Value)
    copies = sa.select(_t.Value, _r.StorageElement, *sums).select_from(tagged.join(Replicas, _f.LFN == _r.LFN))
    copies = copies.where(_r.State != ReplicaState.LOST.value).group_by(_t.Value, _r.StorageElement)
    amounts = defaultdict[tuple[str | None, str], Amount](Amount)
    for start, stop, inherited in _stretches(tx, folder, name):
        for query in (files, copies):
            for value, se, count, size in tx.execute(
                query.where(start <= _f.LFN, stop > _f.LFN, names.is_listed(tx, _f.LFN))
            ):
                amounts[value or inherited, se] = amounts[value or inherited, se].plus(count, int(size))
    return dict(amounts)


def _stretches(tx: Tx, folder: str, name: str) -> Iterator[tuple[str, str, str | None]]:
    """Cut the names below `folder` into ranges, in each of which all files inherit the same value."""
    values = dict(tx.execute(sa.select(_t.Path, _t.Value).where(_t.Name == name, _t.OnFolder == 1)).all())
    below = [folder, *(path for path in values if path.startswith(folder))]
    edges = sorted({*below, *(f"{path[:-1]}0" for path in below)})  # "0" follows "/"
    for start, stop in pairwise(edges):
        yield start, stop, next((values[path] for path in reversed(paths_to(start)) if path in values), None)


def _number(value: str) -> float | None:
    return None if (number := as_number(value)) is None else max(-_LARGEST, min(float(number), _LARGEST))


def _delete(tx: Tx, path: sa.Column[str], paths: Collection[str]) -> None:
    for some in batched(paths) if tx.may_have(path, paths) else ():
        tx.execute(sa.delete(path.table).where(IsIn(path, some)))
