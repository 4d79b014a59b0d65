"""The stored results of actions."""

import sqlalchemy as sa

from parcelflow.model import clock
from parcelflow.model.action import Result
from parcelflow.model.clock import Id
from parcelflow.model.states import ActionStatus, Status
from parcelflow.store.schema import Actions
from parcelflow.store.tx import Tx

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
