"""Alarms: what a person should know about a parcel or a step. They change no state, and stay until their cause goes."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.contracts.backend import OF_SETTLED_PARCELS, Symptom
from parcelflow.contracts.feeder import Left
from parcelflow.database import transformations
from parcelflow.database.bulk import IsIn
from parcelflow.database.schema import StandingAlarms
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.errors import ParcelflowError, UsageError
from parcelflow.model.reason_codes import Why, dump
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Parcel
from parcelflow.runtime import Runtime

ROUNDS = "round"
"""The step under which the alarms of rounds are kept. A round's success says nothing about the ordinary feed."""

VERSIONS = "versions"
PACKER = "packer"
"""The step under which a packer's own troubles are kept."""

FAILURE, FINDING, LEFT = "failure", "finding", "left"
"""The kinds of a step's alarms: the error that ended it, what it could not see or do, and what it left for later."""

_CLOCK_SKEW = timedelta(minutes=1)

_a = StandingAlarms.c


class Alarm(NamedTuple):
    id: Id
    parcel: Id | None
    step: str | None
    kind: str
    se: str
    outage: bool
    reason: Reason
    first_seen: datetime
    last_seen: datetime
    times: int


def of_parcels(tx: Tx, tid: Id, parcel_ids: Collection[Id] | None = None, limit: int | None = None) -> list[Alarm]:
    """Return the alarms of these parcels, or else of all, the latest first."""
    chosen = _a.ParcelID.is_not(None) if parcel_ids is None else IsIn(_a.ParcelID, parcel_ids)
    query = sa.select(StandingAlarms).where(_a.TransformationID == tid, chosen).order_by(_a.LastSeen.desc())
    return [Alarm(*row[1:]) for row in tx.execute(query.limit(limit))]


def of_steps(tx: Tx, tid: Id) -> list[Alarm]:
    """Return the alarms of the transformation's steps, the failures first."""
    query = sa.select(StandingAlarms).where(_a.TransformationID == tid, _a.ParcelID.is_(None))
    return [Alarm(*row[1:]) for row in tx.execute(query.order_by(_a.Kind, _a.Step, _a.AlarmID))]


def sound(tx: Tx, parcel: Parcel, symptom: Symptom) -> None:
    """Raise an alarm on a parcel, or count it again."""
    key = {"TransformationID": parcel.transformation, "ParcelID": parcel.id, "Kind": symptom.kind.value}
    key["StorageElement"] = symptom.se
    latest = {"Reason": symptom.reason, "Outage": symptom.outage, "LastSeen": clock.now()}
    update = StandingAlarms.update().filter_by(**key).values(Count=symptom.times or _a.Count + 1, **latest)
    if not tx.execute(update).rowcount:
        first = {"AlarmID": clock.new_id(), "FirstSeen": latest["LastSeen"], "Count": symptom.times or 1}
        tx.insert(StandingAlarms, [key | latest | first])


def silence(tx: Tx, tid: Id, alarms: Iterable[Alarm]) -> None:
    if ids := [alarm.id for alarm in alarms]:
        tx.execute(StandingAlarms.delete().where(_a.TransformationID == tid, IsIn(_a.AlarmID, ids)))


def clear(tx: Tx, tid: Id, parcel_ids: Collection[Id]) -> None:
    tx.execute(StandingAlarms.delete().where(_a.TransformationID == tid, IsIn(_a.ParcelID, parcel_ids)))


def expire(tx: Tx, before: datetime) -> None:
    """Delete the old alarms of parcels that have settled, which nothing else would clear."""
    tx.execute(StandingAlarms.delete().where(_a.Kind.in_(OF_SETTLED_PARCELS), _a.LastSeen < before))


def parcels_alarmed_before(tx: Tx, tid: Id, moment: datetime) -> int:
    """Count the parcels with an alarm from before `moment`. One dated ahead counts too: the clock has been set back."""
    old = (_a.FirstSeen <= moment) | (_a.FirstSeen > clock.now() + _CLOCK_SKEW)
    live = (_a.TransformationID == tid, _a.Kind.not_in(OF_SETTLED_PARCELS), old)
    return int(tx.execute(sa.select(sa.func.count(_a.ParcelID.distinct())).where(*live)).scalar_one())


def set_for_step(tx: Tx, tid: Id, step: str, kind: str, reasons: Sequence[Reason]) -> None:
    """Replace a step's alarms of one kind. One that stood already keeps its date."""
    transformations.lock(tx, tid)
    old, now = _of_step(tx, tid, step, kind), clock.now()
    dates = {alarm.reason.key: alarm.first_seen for alarm in old}
    silence(tx, tid, old)
    rows = [
        {"AlarmID": id_, "Reason": reason, "FirstSeen": dates.get(reason.key, now)}
        for id_, reason in zip(clock.new_ids(len(reasons)), reasons, strict=True)
    ]
    shared = {"StorageElement": "", "Outage": False, "LastSeen": now, "Count": 1}
    tx.insert(StandingAlarms, rows, TransformationID=tid, Step=step, Kind=kind, **shared)


def _of_step(tx: Tx, tid: Id, step: str, kind: str) -> list[Alarm]:
    return [alarm for alarm in of_steps(tx, tid) if (alarm.step, alarm.kind) == (step, kind)]


@contextmanager
def recording_failure(runtime: Runtime, name: str, step: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise  # the request was wrong, and the transformation is as it was
    except Exception as error:
        words = str(error) if isinstance(error, ParcelflowError) else repr(error)
        with suppress(ParcelflowError):  # the database may be what failed
            if transformation := runtime.db.read(transformations.find, name):
                reason = Why.STEP_FAILED(step=step, error=words)
                runtime.db.write(set_for_step, transformation.id, step, FAILURE, [reason])
        raise
    clear_failure(runtime, name, step)


def clear_failure(runtime: Runtime, name: str, step: str) -> None:
    if tid := runtime.db.read(_if_failed, name, step):
        runtime.db.write(set_for_step, tid, step, FAILURE, [])


def record_findings(runtime: Runtime, tid: Id, step: str, findings: Sequence[Reason], kind: str = FINDING) -> None:
    """Store all that the step could not see or do this time, in place of the last time's findings."""
    if [dump(alarm.reason) for alarm in runtime.db.read(_of_step, tid, step, kind)] != [*map(dump, findings)]:
        runtime.db.write(set_for_step, tid, step, kind, findings)


def record_left(runtime: Runtime, tid: Id, left: Sequence[Left], patience: timedelta) -> list[Reason]:
    """Store what the feeder has left behind, and return what has been quiet for too long."""
    record_findings(runtime, tid, "feed", [one.reason for one in left], LEFT)
    stored = runtime.db.read(_of_step, tid, "feed", LEFT) if left else ()
    first_left, now = {alarm.reason.key: alarm.first_seen for alarm in stored}, clock.now()
    lasting = (one for one in left if not one.goes_by_itself)
    return [one.reason for one in lasting if now - (one.quiet_since or first_left.get(one.reason.key, now)) >= patience]


def _if_failed(tx: Tx, name: str, step: str) -> Id | None:
    transformation = transformations.find(tx, name)
    return transformation.id if transformation and _of_step(tx, transformation.id, step, FAILURE) else None
