"""Alarms: things that a person should know about a parcel. They change no state."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.records import Parcel
from parcelflow.store.schema import Alarms
from parcelflow.store.tx import Tx

STUCK, SUBMIT, FATAL = "stuck", "submit", "fatal"

_a = Alarms.c


class Alarm(NamedTuple):
    parcel: Id
    kind: str
    message: str
    first_seen: datetime
    last_seen: datetime
    times: int


def sound(tx: Tx, parcel: Parcel, kind: str, message: str) -> None:
    key = {"TransformationID": parcel.transformation, "ParcelID": parcel.id, "Kind": kind}
    news = {"Message": message, "LastSeen": clock.now()}
    if not tx.execute(Alarms.update().filter_by(**key).values(Count=_a.Count + 1, **news)).rowcount:
        tx.insert(Alarms, [{**key, **news, "FirstSeen": news["LastSeen"], "Count": 1}])


def clear(tx: Tx, tid: Id, parcel_ids: Collection[Id]) -> None:
    tx.execute(Alarms.delete().where(_a.TransformationID == tid, _a.ParcelID.in_(parcel_ids)))


def latest(tx: Tx, tid: Id, parcel_ids: Collection[Id] | None = None, limit: int | None = 100) -> list[Alarm]:
    query = sa.select(_a.ParcelID, _a.Kind, _a.Message, _a.FirstSeen, _a.LastSeen, _a.Count)
    query = query.where(_a.TransformationID == tid, sa.true() if parcel_ids is None else _a.ParcelID.in_(parcel_ids))
    return [Alarm(*row) for row in tx.execute(query.order_by(_a.LastSeen.desc()).limit(limit))]
