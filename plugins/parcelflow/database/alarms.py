"""Alarms: things that a person should know about a parcel. They change no state."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.contracts.backend import OF_SETTLED_PARCELS, Symptom
from parcelflow.database.bulk import IsIn
from parcelflow.database.schema import Alarms
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Parcel

_CLOCK_SKEW = timedelta(minutes=1)

_a = Alarms.c


class Alarm(NamedTuple):
    parcel: Id
    kind: str
    se: str
    outage: bool
    reason: Reason
    first_seen: datetime
    last_seen: datetime
    times: int


def sound(tx: Tx, parcel: Parcel, symptom: Symptom) -> None:
    """Raise an alarm, or count it again."""
    key = {"TransformationID": parcel.transformation, "ParcelID": parcel.id, "Kind": symptom.kind.value}
    key["StorageElement"] = symptom.se
    latest = {"Message": symptom.reason, "Outage": symptom.outage, "LastSeen": clock.now()}
    if not tx.execute(Alarms.update().filter_by(**key).values(Count=symptom.times or _a.Count + 1, **latest)).rowcount:
        tx.insert(Alarms, [{**key, **latest, "FirstSeen": latest["LastSeen"], "Count": symptom.times or 1}])


def silence(tx: Tx, tid: Id, alarm: Alarm) -> None:
    key = {"TransformationID": tid, "ParcelID": alarm.parcel, "Kind": alarm.kind, "StorageElement": alarm.se}
    tx.execute(Alarms.delete().filter_by(**key))


def clear(tx: Tx, tid: Id, parcel_ids: Collection[Id]) -> None:
    tx.execute(Alarms.delete().where(_a.TransformationID == tid, IsIn(_a.ParcelID, parcel_ids)))


def expire(tx: Tx, before: datetime) -> None:
    """Delete the old alarms of parcels that have settled, which nothing else would clear."""
    tx.execute(Alarms.delete().where(_a.Kind.in_(OF_SETTLED_PARCELS), _a.LastSeen < before))


def parcels_alarmed_before(tx: Tx, tid: Id, moment: datetime) -> int:
    """Count the parcels with an alarm from before `moment`. One dated ahead counts too: the clock has been set back."""
    old = (_a.FirstSeen <= moment) | (_a.FirstSeen > clock.now() + _CLOCK_SKEW)
    live = (_a.TransformationID == tid, _a.Kind.not_in(OF_SETTLED_PARCELS), old)
    return int(tx.execute(sa.select(sa.func.count(_a.ParcelID.distinct())).where(*live)).scalar_one())


def latest(tx: Tx, tid: Id, parcel_ids: Collection[Id] | None = None, limit: int | None = None) -> list[Alarm]:
    query = sa.select(Alarms).where(_a.TransformationID == tid)
    query = query if parcel_ids is None else query.where(IsIn(_a.ParcelID, parcel_ids))
    return [Alarm(*row[1:]) for row in tx.execute(query.order_by(_a.LastSeen.desc()).limit(limit))]
