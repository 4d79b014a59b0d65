"""Poll: ask the backend about live parcels, and settle those that have ended."""

from collections.abc import Mapping, Sequence

from parcelflow.contracts.backend import Outcome, Progress
from parcelflow.core import deadlines, live_parcels
from parcelflow.core.live_parcels import checked
from parcelflow.core.steps.dispatch import adopt_stranded
from parcelflow.core.steps.settle import settle
from parcelflow.core.steps.withdrawal import withdraw, withdraw_forbidden
from parcelflow.database import parcels
from parcelflow.health.alarms import recording_failure
from parcelflow.model import clock
from parcelflow.model.batching import by_weight
from parcelflow.model.clock import Id, Timer
from parcelflow.model.errors import UnavailableError
from parcelflow.model.records import Parcel, Transformation
from parcelflow.model.results import StepResult
from parcelflow.model.statuses import CANCELLED, ParcelStatus
from parcelflow.runtime import STEP_SECONDS, Runtime

_SUBMITTED = (ParcelStatus.ASSIGNED, ParcelStatus.COMPLETING)


def poll(runtime: Runtime, name: str, seconds: float = STEP_SECONDS) -> StepResult:
    with recording_failure(runtime, name, "poll"):
        return _poll(runtime, runtime.transformation(name), Timer(seconds))


def _poll(runtime: Runtime, transformation: Transformation, timer: Timer) -> StepResult:
    result = adopt_stranded(runtime, transformation)
    if transformation.status in CANCELLED:
        for page in live_parcels.pages(runtime, transformation.id, ParcelStatus.UNASSIGNED, ParcelStatus.ASSIGNED):
            result += withdraw(runtime, page)

    if not runtime.installation.backend.checks_before_removing:  # nor does such a backend know what we have closed
        result += withdraw_forbidden(runtime, transformation.id, ParcelStatus.ASSIGNED)
    for page in live_parcels.pages(runtime, transformation.id, *_SUBMITTED):
        try:
            if page[0].status is ParcelStatus.COMPLETING:
                runtime.backend.cancel(page)
            progress = _progress(runtime, page)
        except UnavailableError as error:
            runtime.db.write(deadlines.note_outage, page, str(error))
            raise
        if abandoned := [p.id for p in page if progress[p.id] is Progress.ABANDONED and not _has_stopped(p)]:
            runtime.db.write(parcels.note_stopped, abandoned)
        for run in by_weight([parcel for parcel in page if _has_ended(runtime, parcel, progress)]):
            outcomes = checked("outcomes", runtime.backend.outcomes(live_parcels.requests(runtime, run)), run, Outcome)
            result += settle(runtime, {parcel: outcomes[parcel.id] for parcel in run if parcel.id in outcomes})
        result += deadlines.check_running(
            runtime, transformation, [p for p in page if progress[p.id] is Progress.RUNNING]
        )
        if timer.expired and result.made_progress:
            break
    runtime.backend.forget(transformation.id)
    runtime.backend.worker.tidy()
    return result


def anything_ended(runtime: Runtime, transformation: Transformation) -> bool:
    """Say whether `poll` would find something to do. This changes nothing."""
    for page in live_parcels.pages(runtime, transformation.id, *_SUBMITTED):
        progress = _progress(runtime, page)
        for parcel in page:
            newly_abandoned = progress[parcel.id] is Progress.ABANDONED and not _has_stopped(parcel)
            if _has_ended(runtime, parcel, progress) or newly_abandoned or deadlines.is_past_deadline(parcel):
                return True
    return False


def _progress(runtime: Runtime, page: Sequence[Parcel]) -> Mapping[Id, Progress]:
    return checked("progress", runtime.backend.progress(page), page, Progress, for_all=True)


def _has_stopped(parcel: Parcel) -> bool:
    return parcel.stopped is not None and parcel.stopped <= clock.now()


def _has_ended(runtime: Runtime, parcel: Parcel, progress: Mapping[Id, Progress]) -> bool:
    if progress[parcel.id] is Progress.ABANDONED:
        return parcel.stopped is not None and clock.now() >= parcel.stopped + runtime.backend.grace
    return progress[parcel.id] is Progress.FINISHED
