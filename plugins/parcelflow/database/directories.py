"""The built-in catalogue, seen as directories. They are ranges of names, so no character in a name is special."""

from typing import Any

import sqlalchemy as sa

from parcelflow.database.schema import LFN, Files, Replicas
from parcelflow.database.tx import Tx
from parcelflow.model.files import ReplicaState
from parcelflow.model.lfn import subdirectory_of
from parcelflow.model.records import Amount

_NAMES_AT_ONCE = 200
_f, _r = Files.c, Replicas.c


def children(tx: Tx, directory: str) -> tuple[list[str], list[str]]:
    """Return a directory's files and its subdirectories. A large subdirectory is jumped over, not read."""
    files, subdirectories, top = [], set(), directory.rstrip("/")
    query = sa.select(_f.LFN).where(*_below(_f.LFN, top)).order_by(_f.LFN).limit(_NAMES_AT_ONCE)
    rest: sa.ColumnElement[bool] = sa.true()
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
    top, sums = directory.rstrip("/"), (sa.func.count(), sa.func.sum(_f.Size))
    name = _first_part(tx, top).label("part")
    files = sa.select(name, sa.literal_column("''", sa.String), *sums).where(*_below(_f.LFN, top)).group_by("part")
    copies = sa.select(name, _r.StorageElement, *sums).join_from(Files, Replicas, _f.LFN == _r.LFN)
    copies = copies.where(*_below(_f.LFN, top), _r.State != ReplicaState.LOST.value).group_by("part", _r.StorageElement)
    return {
        (f"{top}/{part[:-1]}" if part else directory, se): Amount(count, int(size))
        for query in (files, copies)
        for part, se, count, size in tx.execute(query)
    }


def _first_part(tx: Tx, top: str) -> sa.ColumnElement[Any]:
    """Return the part of an LFN that follows `top`, with its slash. It is empty for a file that lies right there."""
    in_bytes = tx.dialect in ("mysql", "mariadb")
    rest = sa.func.substr(_f.LFN, len(top.encode() if in_bytes else top) + 2)
    position = sa.func.strpos if tx.dialect == "postgresql" else sa.func.instr
    return sa.type_coerce(sa.func.substr(rest, 1, position(rest, sa.literal_column("'/'"))), LFN)


def _below(column: sa.Column[str], top: str) -> tuple[sa.ColumnElement[bool], ...]:
    return column > f"{top}/", column < f"{top}0"  # "0" follows "/"
