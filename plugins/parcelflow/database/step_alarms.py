"""Alarms about a transformation's steps: the error that ended one, and what it could not see or do."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.database import transformations
from parcelflow.database.schema import StepAlarms
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.reasons import Reason

FAILURE = 0
"""The number of the error that ended a step. What the step reported and then went on from is numbered from 1."""

_s = StepAlarms.c


class StepAlarm(NamedTuple):
    step: str
    number: int
    reason: Reason
    first_seen: datetime


def standing(tx: Tx, tid: Id) -> list[StepAlarm]:
    query = sa.select(_s.Step, _s.Number, _s.Reason, _s.FirstSeen).where(_s.TransformationID == tid)
    return [StepAlarm(*row) for row in tx.execute(query.order_by(_s.Number, _s.Step))]


def set_failure(tx: Tx, tid: Id, step: str, reason: Reason | None) -> None:
    _replace(tx, tid, step, _s.Number == FAILURE, {FAILURE: reason} if reason else {})


def set_findings(tx: Tx, tid: Id, step: str, reasons: Sequence[Reason]) -> None:
    _replace(tx, tid, step, _s.Number > FAILURE, dict(enumerate(reasons, start=FAILURE + 1)))


def clear(tx: Tx, tid: Id, steps: Sequence[str]) -> None:
    tx.execute(StepAlarms.delete().where(_s.TransformationID == tid, _s.Step.in_(steps)))


def _replace(tx: Tx, tid: Id, step: str, which: sa.ColumnElement[bool], reasons: dict[int, Reason]) -> None:
    """Replace a step's alarms. One that stood already keeps its date."""
    transformations.lock(tx, tid)
    dates = {alarm.reason.key: alarm.first_seen for alarm in standing(tx, tid) if alarm.step == step}
    tx.execute(StepAlarms.delete().where(_s.TransformationID == tid, _s.Step == step, which))
    rows = [
        {"Number": number, "Reason": r, "FirstSeen": dates.get(r.key, clock.now())} for number, r in reasons.items()
    ]
    tx.insert(StepAlarms, rows, TransformationID=tid, Step=step)
