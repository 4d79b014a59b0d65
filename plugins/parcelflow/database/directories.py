"""The built-in catalogue, seen as directories. They are ranges of names, so no character in a name is special."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from parcelflow.database.schema import LFN, Files, Replicas
from parcelflow.database.tx import Tx
from parcelflow.model.files import ReplicaState
from parcelflow.model.lfn import is_under, subdirectory_of
from parcelflow.model.records import Amount

_NAMES_AT_ONCE = 200
_SUMMED_AT_ONCE = 10_000
_f, _r = Files.c, Replicas.c


def children(tx: Tx, directory: str) -> tuple[list[str], list[str]]:
    """Return a directory's files and its subdirectories. A large subdirectory is jumped over, not read."""
    files, subdirectories, top = [], set(), directory.rstrip("/")
    query = sa.select(_f.LFN).where(f"{top}0" > _f.LFN).order_by(_f.LFN).limit(_NAMES_AT_ONCE)  # "0" follows "/"
    rest = f"{top}/" < _f.LFN
    while lfns := tx.execute(query.where(rest)).scalars().all():
        for lfn in lfns:
            if (place := subdirectory_of(lfn, directory)) == directory:
                files.append(lfn)
            else:
                subdirectories.add(place)
        rest = lfn < _f.LFN if place == directory else f"{place}0" <= _f.LFN
    return files, sorted(subdirectories)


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
            page = query.where(_f.LFN.between(first, last))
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
    position = sa.func.strpos if tx.dialect == "postgresql" else sa.func.instr
    return sa.type_coerce(sa.func.substr(rest, 1, position(rest, sa.literal_column("'/'"))), LFN)
