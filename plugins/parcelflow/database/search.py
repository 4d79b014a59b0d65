"""Finding LFNs by a part of the name. No index helps with that, so each call looks at a bounded number of names."""

from typing import Any

import sqlalchemy as sa

from parcelflow.database.schema import LFN, Files, Inputs
from parcelflow.database.tx import Tx
from parcelflow.model.clock import Id
from parcelflow.model.records import Matches

_LOOKED_AT = 50_000


def in_catalogue(tx: Tx, part: str, after: str, limit: int) -> Matches:
    return _matches(tx, Files.c.LFN, sa.true(), part, after, limit)


def in_inputs(tx: Tx, tid: Id, part: str, after: str, limit: int) -> Matches:
    return _matches(tx, Inputs.c.LFN, Inputs.c.TransformationID == tid, part, after, limit)


def position(tx: Tx, text: sa.ColumnElement[Any], part: sa.ColumnElement[Any]) -> sa.ColumnElement[int]:
    """Return where `part` starts in `text`, counted from 1. It is 0 if it is not there."""
    return (sa.func.strpos if tx.dialect == "postgresql" else sa.func.instr)(text, part)


def _matches(tx: Tx, lfn: sa.Column[str], scope: sa.ColumnElement[bool], part: str, after: str, limit: int) -> Matches:
    names = sa.select(lfn).where(scope, after < lfn).order_by(lfn)
    last = tx.execute(names.offset(_LOOKED_AT).limit(1)).scalar()
    query = names.where(lfn <= last if last else sa.true(), position(tx, lfn, sa.literal(part, LFN)) > 0)
    found = list(tx.execute(query.distinct().limit(limit)).scalars())
    return Matches(found, found[-1] if len(found) == limit else last)
