"""Watching the requests that are still running: their alarms, and their deadlines."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from parcelflow.contracts.backend import AlarmKind, Symptom
from parcelflow.core import live_parcels
from parcelflow.database import elements, parcels, transformations
from parcelflow.database.tx import Tx
from parcelflow.health import alarms
from parcelflow.health.alarms import Alarm
from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.errors import UsageError
from parcelflow.model.reason_codes import Why
from parcelflow.model.records import Parcel, Transformation
from parcelflow.model.results import StepResult
from parcelflow.model.statuses import ParcelStatus
from parcelflow.model.units import counted, show_duration
from parcelflow.runtime import Runtime

log = logging.getLogger(__name__)

_ASK_AGAIN = timedelta(minutes=10)
_MOST_LATE = 50
"""Per page and poll: a backend may need a call for each late parcel."""


def check_running(runtime: Runtime, transformation: Transformation, running: Sequence[Parcel]) -> StepResult:
    if not running:
        return StepResult()
    now, stuck_after = (
        clock.now(),
        runtime.db.read(transformations.allowance, transformation, "stuck_after") or timedelta(0),
    )
    standing = defaultdict[Id | None, list[Alarm]](list)
    for alarm in runtime.db.read(alarms.of_parcels, transformation.id, [parcel.id for parcel in running]):
        standing[alarm.parcel].append(alarm)
    asked_after = now - min(stuck_after, _ASK_AGAIN)
    stuck = {parcel.id for parcel in running if parcel.since + stuck_after <= now}
    resting = {
        id_ for id_ in stuck if any(a.kind == AlarmKind.STUCK and a.last_seen > asked_after for a in standing[id_])
    }
    due = [p.id for p in running if is_past_deadline(p) or (p.id in stuck and p.id not in resting)]
    late = set(due[:_MOST_LATE])

    found = runtime.backend.symptoms(running, late)
    for parcel in running:
        if parcel.id in late and parcel.id in stuck:
            found.setdefault(parcel.id, []).append(
                Symptom(AlarmKind.STUCK, Why.BACKEND_SAYS(message=runtime.backend.explain(parcel)))
            )
    missed = [parcel for parcel in running if parcel.id in late and is_past_deadline(parcel)]
    if not (missed or any(found.values()) or any(standing.values())):
        return StepResult()
    cancelling = runtime.db.write(_record, running, found, standing, missed)
    if cancelling:
        runtime.backend.cancel(cancelling)
    return StepResult(parcels_past_their_deadline=len(cancelling))


def is_past_deadline(parcel: Parcel) -> bool:
    return parcel.status is ParcelStatus.ASSIGNED and parcel.deadline is not None and parcel.deadline <= clock.now()


def note_outage(tx: Tx, some: Sequence[Parcel], message: str) -> None:
    """Raise an alarm on these parcels, because the backend itself cannot be reached."""
    for parcel in _still_as_read(tx, some):
        alarms.sound(tx, parcel, Symptom(AlarmKind.SUBMIT, Why.UNREACHABLE(message=message), outage=True))


def extend(runtime: Runtime, name: str, more: timedelta | None, author: str) -> int:
    """Give the parcels at the backend more time: by default, a whole `deadline`."""
    transformation = runtime.transformation(name)
    more = more or runtime.db.read(transformations.allowance, transformation, "deadline")
    if not more:
        raise UsageError(f"{name} has no `deadline`, so its parcels have all the time there is")
    pages = live_parcels.pages(runtime, transformation.id, ParcelStatus.ASSIGNED)
    count = sum(runtime.db.write(_extend, page, more) for page in pages)
    runtime.db.write(
        transformations.log, transformation.id, f"extended {counted(count, 'parcel')} by {show_duration(more)}", author
    )
    return count


def _extend(tx: Tx, some: Sequence[Parcel], more: timedelta) -> int:
    now, by_deadline = clock.now(), defaultdict[datetime, list[Id]](list)
    for parcel in _still_as_read(tx, some):
        if parcel.deadline:
            by_deadline[max(parcel.deadline, now) + more].append(parcel.id)
    for deadline, ids in by_deadline.items():
        parcels.set_deadline(tx, ids, deadline)
    return sum(map(len, by_deadline.values()))


def _record(
    tx: Tx,
    running: Sequence[Parcel],
    found: Mapping[Id, list[Symptom]],
    standing: Mapping[Id | None, list[Alarm]],
    missed: Sequence[Parcel],
) -> list[Parcel]:
    current, banned = _still_as_read(tx, running), elements.bans(tx)
    for parcel in current:
        # An overdue parcel keeps the alarms that excuse it, until its turn comes.
        if parcel in missed or not is_past_deadline(parcel):
            _update_alarms(tx, parcel, found.get(parcel.id), standing.get(parcel.id, []))
    cancelling = [parcel for parcel in current if parcel in missed]
    deltas = parcels.deltas(tx, [parcel.id for parcel in cancelling])
    for parcel in cancelling:
        outages = [t.outage for t in found.get(parcel.id, ())] + [a.outage for a in standing.get(parcel.id, ())]
        excused = any(outages) or not banned.keys().isdisjoint(deltas[parcel.id])
        parcels.move(tx, [parcel], ParcelStatus.COMPLETING, Overdue=not excused)
    return cancelling


def _update_alarms(tx: Tx, parcel: Parcel, symptoms: list[Symptom] | None, standing: Sequence[Alarm]) -> None:
    """Raise and clear a parcel's alarms. `symptoms` is None if the backend answered, but did not check this parcel."""
    known = {(alarm.kind, alarm.se): alarm for alarm in standing}
    for symptom in symptoms or ():
        alarm = known.pop((symptom.kind, symptom.se), None)
        if not alarm:
            log.warning("%s alarm: %s", symptom.kind, symptom.reason)
        if not alarm or alarm.times != symptom.times:
            alarms.sound(tx, parcel, symptom)
    for alarm in known.values():
        if alarm.kind == AlarmKind.SUBMIT or (symptoms is not None and alarm.kind != AlarmKind.STUCK):
            alarms.silence(tx, parcel.transformation, [alarm])


def _still_as_read(tx: Tx, some: Sequence[Parcel]) -> list[Parcel]:
    if not some:
        return []
    transformations.lock(tx, some[0].transformation)
    return parcels.unchanged(tx, some)
