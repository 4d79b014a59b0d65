"""Poll: ask the backend about live parcels, and settle those that have ended."""

from collections.abc import Mapping, Sequence

from parcelflow.engine import paging, watch
from parcelflow.engine.dispatch import adopt_stranded
from parcelflow.engine.runtime import STEP_SECONDS, Report, Runtime
from parcelflow.engine.settle import settle
from parcelflow.model import clock
from parcelflow.model.backend import Outcome, Progress
from parcelflow.model.batching import by_weight
from parcelflow.model.clock import Id, Timer
from parcelflow.model.errors import UnavailableError
from parcelflow.model.records import Parcel, Transformation
from parcelflow.model.states import CANCELLED, ParcelStatus
from parcelflow.store import parcels, transformations
from parcelflow.store.tx import Tx

_SUBMITTED = (ParcelStatus.ASSIGNED, ParcelStatus.COMPLETING)


def poll(runtime: Runtime, name: str, seconds: float = STEP_SECONDS) -> Report:
    transformation, timer, report = runtime.transformation(name), Timer(seconds), Report()
    adopt_stranded(runtime, transformation, report)
    if transformation.status in CANCELLED:
        for page in paging.pages(runtime, transformation.id, ParcelStatus.UNASSIGNED, ParcelStatus.ASSIGNED):
            report.update(withdraw(runtime, page))

    for page in paging.pages(runtime, transformation.id, *_SUBMITTED):
        try:
            if page[0].status is ParcelStatus.COMPLETING:
                runtime.backend.cancel(page)
            progress = runtime.backend.progress(page)
        except UnavailableError as error:
            runtime.db.write(watch.note_outage, page, str(error))
            raise
        if abandoned := [p.id for p in page if progress[p.id] is Progress.ABANDONED and not p.stopped]:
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
            newly_abandoned = progress[parcel.id] is Progress.ABANDONED and not parcel.stopped
            if _has_ended(runtime, parcel, progress) or newly_abandoned or watch.is_past_deadline(parcel):
                return True
    return False


def withdraw(runtime: Runtime, some: Sequence[Parcel]) -> Report:
    """Cancel parcels, with no error charged. Those at the backend keep their claims until it has stopped."""
    if submitted := [parcel for parcel in some if parcel.status is ParcelStatus.ASSIGNED]:
        runtime.db.write(_start_cancelling, submitted)
        runtime.backend.cancel(submitted)
    report = Report({"parcels being cancelled": len(submitted)})
    for run in by_weight([parcel for parcel in some if parcel.status is ParcelStatus.UNASSIGNED]):
        report.update(settle(runtime, dict.fromkeys(run, Outcome(cancelled=True))))
    return report


def _start_cancelling(tx: Tx, some: Sequence[Parcel]) -> None:
    transformations.lock(tx, some[0].transformation)
    parcels.move(tx, parcels.unchanged(tx, some), ParcelStatus.COMPLETING)


def _has_ended(runtime: Runtime, parcel: Parcel, progress: Mapping[Id, Progress]) -> bool:
    if progress[parcel.id] is Progress.ABANDONED:
        return parcel.stopped is not None and clock.now() >= parcel.stopped + runtime.backend.grace
    return progress[parcel.id] is Progress.FINISHED
