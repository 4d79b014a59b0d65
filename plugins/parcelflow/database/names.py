"""LFNs by directory, and by a part of the name.

Directories are ranges of names, so no character in a name is special. No index helps a search, so each call looks at a
bounded number of names.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from parcelflow.database.bulk import IsIn
from parcelflow.database.connection import Database
from parcelflow.database.schema import LFN, Files, Inputs, Replicas
from parcelflow.database.tx import Tx
from parcelflow.model.batching import batched
from parcelflow.model.clock import Id
from parcelflow.model.files import ReplicaState
from parcelflow.model.lfn import TEMPORARY_PREFIX, child_towards, is_under, subdirectory_of
from parcelflow.model.locations import FileType, typed_name
from parcelflow.model.records import Amount, Matches
from parcelflow.model.statuses import InputStatus

_NAMES_AT_ONCE = 200
_SUMMED_AT_ONCE = 10_000
_f, _r = Files.c, Replicas.c

_LOOKED_AT = 50_000


def children(db: Database, directory: str, after: str) -> Iterator[str]:
    """Yield a directory's files, and its subdirectories with a slash. A large subdirectory is jumped over, not read."""
    top = directory.rstrip("/")
    while lfns := db.read(_names_beyond, top, after):
        for lfn in lfns:
            if (name := child_towards(lfn, directory)) != after:
                yield (after := name)


def _names_beyond(tx: Tx, top: str, child: str) -> Sequence[str]:
    # "0" follows "/", so it ends the range of a directory's names.
    start = f"{child[:-1]}0" <= _f.LFN if child.endswith("/") else child < _f.LFN
    query = sa.select(_f.LFN).where(start if child > f"{top}/" else f"{top}/" < _f.LFN, f"{top}0" > _f.LFN)
    query = query.where(is_listed(tx, _f.LFN))
    return tx.execute(query.order_by(_f.LFN).limit(_NAMES_AT_ONCE)).scalars().all()


def usage(tx: Tx, directory: str) -> dict[tuple[str, str], Amount]:
    """Sum the copies by subdirectory and storage element, and under the element "" the files."""
    top, amounts = directory.rstrip("/"), defaultdict[tuple[str, str], Amount](Amount)
    part, sums = (
        _first_part(tx, top).label("part"),
        (sa.func.count().label("files"), sa.func.sum(_f.Size).label("bytes")),
    )
    files = sa.select(sa.literal_column("''", sa.String).label("se"), *sums).select_from(Files)
    copies = sa.select(_r.StorageElement.label("se"), *sums).join_from(Files, Replicas, _f.LFN == _r.LFN)
    copies = copies.where(_r.State != ReplicaState.LOST.value).group_by(_r.StorageElement)
    for first, last in _pages(tx, top):
        # Cutting each name takes most of the time, and a page that lies within one subdirectory does not need it.
        is_mixed = (place := subdirectory_of(first, directory)) == directory or not is_under(last, place)
        for query in (files, copies):
            page = query.where(first <= _f.LFN, last >= _f.LFN)  # PostgreSQL takes no collation within BETWEEN
            for row in tx.execute(page.add_columns(part).group_by("part") if is_mixed else page):
                if is_mixed:
                    place = f"{top}/{row.part[:-1]}" if row.part else directory
                amounts[place, row.se] = amounts[place, row.se].plus(row.files, int(row.bytes or 0))
    return dict(amounts)


def _pages(tx: Tx, top: str) -> Iterator[tuple[str, str]]:
    """Yield the first and the last name of each page of the files below `top`."""
    last = f"{top}/"
    while True:
        names = sa.select(_f.LFN).where(last < _f.LFN, f"{top}0" > _f.LFN).order_by(_f.LFN).limit(_SUMMED_AT_ONCE)
        page = names.subquery().c.LFN
        first, last = tx.execute(sa.select(sa.func.min(page), sa.func.max(page))).one()
        if not first:
            return
        yield first, last


def _first_part(tx: Tx, top: str) -> sa.ColumnElement[Any]:
    """Return the part of an LFN that follows `top`, with its slash. It is empty for a file that lies right there."""
    in_bytes = tx.dialect in ("mysql", "mariadb")
    rest = sa.func.substr(_f.LFN, len(top.encode() if in_bytes else top) + 2)
    return sa.type_coerce(sa.func.substr(rest, 1, position(tx, rest, sa.literal_column("'/'"))), LFN)


def count_without_input(tx: Tx, tids: Collection[Id]) -> int:
    """Count the catalogue's files that none of these transformations has as an input, or that they have skipped."""
    i, every = Inputs.c, sa.select(sa.func.count()).select_from(Files).where(is_listed(tx, _f.LFN))
    covered = sa.select(sa.func.count(i.LFN.distinct())).where(
        IsIn(i.TransformationID, tids),
        ~i.Superseded,
        is_listed(tx, i.LFN),
        i.Status != InputStatus.NOT_PROCESSED.value,
        sa.exists().where(_f.LFN == i.LFN),
    )
    return int(tx.execute(sa.select(every.scalar_subquery() - covered.scalar_subquery())).scalar_one())


def on_storage(tx: Tx, se: str, lfns: Collection[str]) -> dict[str, str]:
    """Return the name under which `se` has each of these files."""
    query = sa.select(_r.LFN, _r.Location, _f.Type).join_from(Replicas, Files, _f.LFN == _r.LFN)
    query = query.where(_r.StorageElement == se, _r.Location.is_not(None) | _f.Type.is_not(None))
    rows = (row for some in batched(lfns) for row in tx.execute(query.where(IsIn(_r.LFN, some))))
    elsewhere = {lfn: location or typed_name(lfn, FileType(type_)) for lfn, location, type_ in rows}
    return {lfn: elsewhere.get(lfn, lfn) for lfn in lfns}


def search_catalogue(tx: Tx, part: str, after: str, limit: int) -> Matches:
    return _matches(tx, Files.c.LFN, is_listed(tx, _f.LFN), part, after, limit)


def search_inputs(tx: Tx, tid: Id, part: str, after: str, limit: int) -> Matches:
    return _matches(tx, Inputs.c.LFN, Inputs.c.TransformationID == tid, part, after, limit)


def is_listed(tx: Tx, name: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    """Leave out intermediates and old versions."""
    return position(tx, name, sa.literal(f"/{TEMPORARY_PREFIX}", LFN)) == 0


def position(tx: Tx, text: sa.ColumnElement[Any], part: sa.ColumnElement[Any]) -> sa.ColumnElement[int]:
    """Return where `part` starts in `text`, counted from 1. It is 0 if it is not there."""
    return (sa.func.strpos if tx.dialect == "postgresql" else sa.func.instr)(text, part)


def _matches(tx: Tx, lfn: sa.Column[str], scope: sa.ColumnElement[bool], part: str, after: str, limit: int) -> Matches:
    names = sa.select(lfn).where(scope, after < lfn).order_by(lfn)
    last = tx.execute(names.offset(_LOOKED_AT).limit(1)).scalar()
    query = names.where(lfn <= last if last else sa.true(), position(tx, lfn, sa.literal(part, LFN)) > 0)
    found = list(tx.execute(query.distinct().limit(limit)).scalars())
    return Matches(found, found[-1] if len(found) == limit else last)
