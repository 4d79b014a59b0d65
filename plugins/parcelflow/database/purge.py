"""Deleting a finished transformation's bookkeeping. Its row, its log, its receipt and its actions' results stay."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from parcelflow.database import damage, inputs, parcels
from parcelflow.database.schema import Alarms, PluginState, Rounds, Samples, StepAlarms
from parcelflow.database.tx import Tx
from parcelflow.model.batching import BATCH
from parcelflow.model.clock import Id


def purge_some(tx: Tx, tid: Id, further: Sequence[sa.Table]) -> bool:
    """Delete one batch, and say whether there was any. `further` are the tables of features outside the core."""
    if parcels.purge(tx, tid):
        return True
    for table in (*further, PluginState, Rounds, Alarms, StepAlarms, Samples):
        if _delete_some(tx, table, tid):
            return True
    damage.forget_unmet(tx, tid)
    return bool(inputs.purge(tx, tid))


def _delete_some(tx: Tx, table: sa.Table, tid: Id) -> int:
    owner, *rest = table.primary_key.columns
    query = sa.select(*rest).where(owner == tid).order_by(*rest)
    edge: Sequence[Any] | None = tx.execute(query.offset(BATCH).limit(1)).first()
    delete = table.delete().where(owner == tid)
    if edge:
        bound = sa.tuple_(*(sa.literal(value, column.type) for column, value in zip(rest, edge, strict=True)))
        delete = delete.where(rest[0] <= edge[0], sa.tuple_(*rest) < bound)
    return tx.execute(delete).rowcount
