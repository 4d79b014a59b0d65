"""The stored results of actions."""

import sqlalchemy as sa

from parcelflow.contracts.action import Result
from parcelflow.database.schema import Actions
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.statuses import ActionStatus, Status

_a = Actions.c


def results(tx: Tx, tid: Id, phase: Status) -> dict[str, Result]:
    query = sa.select(_a.Name, _a.Status, _a.Message, _a.Bookmark).where(
        _a.TransformationID == tid, _a.Phase == phase.value
    )
    return {name: Result(ActionStatus(status), *rest) for name, status, *rest in tx.execute(query.order_by(_a.At))}


def save(tx: Tx, tid: Id, phase: Status, name: str, result: Result) -> None:
    key = {"TransformationID": tid, "Phase": phase.value, "Name": name}
    tx.execute(Actions.delete().filter_by(**key))
    outcome = {"Status": result.status.value, "Message": result.message, "Bookmark": result.bookmark}
    tx.insert(Actions, [{**key, **outcome, "At": clock.now()}])


def clear(tx: Tx, tid: Id, phase: Status) -> None:
    tx.execute(Actions.delete().where(_a.TransformationID == tid, _a.Phase == phase.value))
