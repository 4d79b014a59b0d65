"""Poll: ask the backend about live parcels, and settle those that have ended."""

from collections.abc import Mapping

from parcelflow.engine import paging, watch
from parcelflow.engine.dispatch import adopt_stranded
from parcelflow.engine.runtime import STEP_SECONDS, Report, Runtime
from parcelflow.engine.settle import settle
from parcelflow.engine.step_alarms import recording_failure
from parcelflow.engine.withdrawal import withdraw, withdraw_forbidden
from parcelflow.model import clock
from parcelflow.model.backend import Progress
from parcelflow.model.batching import by_weight
from parcelflow.model.clock import Id, Timer
from parcelflow.model.errors import UnavailableError
from parcelflow.model.records import Parcel, Transformation
from parcelflow.model.states import CANCELLED, ParcelStatus
from parcelflow.store import parcels

_SUBMITTED = (ParcelStatus.ASSIGNED, ParcelStatus.COMPLETING)


def poll(runtime: Runtime, name: str, seconds: float = STEP_SECONDS) -> Report:
    with recording_failure(runtime, name, "poll"):
        return _poll(runtime, runtime.transformation(name), Timer(seconds))


def _poll(runtime: Runtime, transformation: Transformation, timer: Timer) -> Report:
    report = Report()
    adopt_stranded(runtime, transformation, report)
    if transformation.status in CANCELLED:
        for page in paging.pages(runtime, transformation.id, ParcelStatus.UNASSIGNED, ParcelStatus.ASSIGNED):
            report.update(withdraw(runtime, page))

    if not runtime.backend.checks_before_removing:  # nor does such a backend know what we have closed
        report.update(withdraw_forbidden(runtime, transformation.id, ParcelStatus.ASSIGNED))
    for page in paging.pages(runtime, transformation.id, *_SUBMITTED):
        try:
            if page[0].status is ParcelStatus.COMPLETING:
                runtime.backend.cancel(page)
            progress = runtime.backend.progress(page)
        except UnavailableError as error:
            runtime.db.write(watch.note_outage, page, str(error))
            raise
        if abandoned := [p.id for p in page if progress[p.id] is Progress.ABANDONED and not _has_stopped(p)]:
            runtime.db.write(parcels.note_stopped, abandoned)
        for run in by_weight([parcel for parcel in page if _has_ended(runtime, parcel, progress)]):
            outcomes = runtime.backend.outcomes(paging.requests(runtime, run))
            report.update(settle(runtime, {parcel: outcomes[parcel.id] for parcel in run if parcel.id in outcomes}))
        report.update(watch.watch(runtime, transformation, [p for p in page if progress[p.id] is Progress.RUNNING]))
        if timer.expired and report:
            break
    runtime.backend.forget(transformation.id)
    runtime.backend.tidy()
    return +report


def anything_ended(runtime: Runtime, transformation: Transformation) -> bool:
    """Whether `poll` would find something to do. Only reads."""
    for page in paging.pages(runtime, transformation.id, *_SUBMITTED):
        progress = runtime.backend.progress(page)
        for parcel in page:
            newly_abandoned = progress[parcel.id] is Progress.ABANDONED and not _has_stopped(parcel)
            if _has_ended(runtime, parcel, progress) or newly_abandoned or watch.is_past_deadline(parcel):
                return True
    return False


def _has_stopped(parcel: Parcel) -> bool:
    return parcel.stopped is not None and parcel.stopped <= clock.now()


def _has_ended(runtime: Runtime, parcel: Parcel, progress: Mapping[Id, Progress]) -> bool:
    if progress[parcel.id] is Progress.ABANDONED:
        return parcel.stopped is not None and clock.now() >= parcel.stopped + runtime.backend.grace
    return progress[parcel.id] is Progress.FINISHED
