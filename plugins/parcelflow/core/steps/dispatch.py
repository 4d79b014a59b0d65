"""Dispatch: hand packed parcels to the backend, once each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from parcelflow.contracts.backend import Accepted, AlarmKind, Outcome, Refused, Symptom
from parcelflow.core import deadlines, live_parcels
from parcelflow.core.live_parcels import checked
from parcelflow.core.steps.settle import settle
from parcelflow.core.steps.withdrawal import withdraw_deselected, withdraw_forbidden, withdraw_outdated
from parcelflow.database import parcels, transformations
from parcelflow.database.connection import Session
from parcelflow.database.tx import Tx
from parcelflow.health import alarms
from parcelflow.health.alarms import recording_failure
from parcelflow.model import clock
from parcelflow.model.batching import by_weight
from parcelflow.model.clock import Id, Timer
from parcelflow.model.errors import UnavailableError
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Parcel, Transformation
from parcelflow.model.results import StepResult
from parcelflow.model.statuses import CANCELLED, ParcelStatus, Status
from parcelflow.runtime import STEP_SECONDS, Runtime

_MAX_SUBMISSIONS = 3


def dispatch(runtime: Runtime, name: str, seconds: float = STEP_SECONDS) -> StepResult:
    transformation, timer, size = runtime.transformation(name), Timer(seconds), runtime.backend.submit_batch

    def work(session: Session) -> StepResult:
        dispatcher = _Dispatcher(runtime, transformation, session, StepResult())
        dispatcher.submit(dispatcher.adopt())
        dispatcher.result += withdraw_outdated(runtime, transformation)
        dispatcher.result += withdraw_deselected(runtime, transformation)
        dispatcher.result += withdraw_forbidden(runtime, transformation.id, ParcelStatus.UNASSIGNED)
        for page in live_parcels.pages(runtime, transformation.id, ParcelStatus.UNASSIGNED, size=size):
            if not dispatcher.submit(page) or timer.expired:
                break
        return dispatcher.result

    with recording_failure(runtime, name, "dispatch"):
        return runtime.db.if_free(_lock(transformation), work) or StepResult()


def adopt_stranded(runtime: Runtime, transformation: Transformation) -> StepResult:
    """Recover from a dead dispatcher, without starting any work."""

    def work(session: Session) -> StepResult:
        dispatcher = _Dispatcher(runtime, transformation, session, StepResult())
        absent = dispatcher.adopt()
        cancelled = absent if transformation.status in CANCELLED else []
        return dispatcher.result + settle(runtime, dict.fromkeys(cancelled, Outcome(cancelled=True)))

    return runtime.db.if_free(_lock(transformation), work) or StepResult()


def _lock(transformation: Transformation) -> str:
    return f"dispatch-{transformation.id.hex()}"


@dataclass
class _Dispatcher:
    """Holds the transformation's dispatch lock, so any parcel that it finds Reserved is stranded."""

    runtime: Runtime
    transformation: Transformation
    session: Session
    result: StepResult

    def adopt(self) -> list[Parcel]:
        """Take up the stranded parcels that did reach the backend, and return those that surely did not."""
        absent = []
        for page in live_parcels.pages(self.runtime, self.transformation.id, ParcelStatus.RESERVED):
            overdue = clock.now() - self.runtime.backend.grace
            found = checked("find", self.runtime.backend.find(page), page, Accepted)
            self.session.write(self._record, page, found)
            self.result.parcels_adopted += len(found)
            absent += [parcel for parcel in page if parcel.id not in found and parcel.since <= overdue]
            if ahead := [parcel for parcel in page if parcel.since > clock.now()]:
                self.session.write(self._wait_from_now, ahead)
        return absent

    def submit(self, some: Sequence[Parcel]) -> bool:
        """Submit these parcels. Return False if the transformation is no longer active."""
        hopeless = Why.REQUEST_LOST(times=_MAX_SUBMISSIONS)
        self._fail({parcel: hopeless for parcel in some if parcel.submissions >= _MAX_SUBMISSIONS})
        for run in by_weight([p for p in some if p.submissions < _MAX_SUBMISSIONS]):
            reserved = self.session.write(self._reserve, run)
            if reserved is None:
                return False
            try:
                answers = self.runtime.backend.submit(live_parcels.requests(self.runtime, reserved))
            except UnavailableError as error:
                self.session.write(deadlines.note_outage, reserved, str(error))
                raise
            checked("submit", answers, reserved, Accepted, Refused, for_all=True)
            self.session.write(self._record, reserved, answers)
            refused = {p: answer for p in reserved if isinstance(answer := answers[p.id], Refused)}
            self.result.parcels_submitted += len(reserved) - len(refused)
            # A parcel that was submitted before may be at the backend still, so one refusal cannot fail it.
            final = {p: answer for p, answer in refused.items() if answer.permanent and p.submissions == 1}
            self._fail({parcel: Why.REFUSED(message=answer.message) for parcel, answer in final.items()})
            if passing := [answer.message for answer in refused.values() if not answer.permanent]:
                raise UnavailableError(passing[0])
        return True

    def _wait_from_now(self, tx: Tx, some: Sequence[Parcel]) -> None:
        """Restart the grace period of parcels dated ahead, so that a clock that was set back does not add to it."""
        transformations.lock(tx, self.transformation.id)
        parcels.move(tx, parcels.unchanged(tx, some), ParcelStatus.RESERVED)

    def _reserve(self, tx: Tx, some: Sequence[Parcel]) -> list[Parcel] | None:
        active = transformations.lock(tx, self.transformation.id).status is Status.ACTIVE
        return parcels.reserve(tx, parcels.unchanged(tx, some)) if active else None

    def _record(self, tx: Tx, some: Sequence[Parcel], answers: Mapping[Id, Accepted | Refused]) -> None:
        allowed = transformations.allowance(tx, transformations.lock(tx, self.transformation.id), "deadline")
        current = parcels.unchanged(tx, some)
        accepted = {p: answer for p in current if isinstance(answer := answers.get(p.id), Accepted)}
        parcels.move(tx, accepted, ParcelStatus.ASSIGNED, Deadline=clock.now() + allowed if allowed else None)
        parcels.save_request_ids(tx, {parcel.id: answer.request_id for parcel, answer in accepted.items()})
        alarms.clear(tx, self.transformation.id, [parcel.id for parcel in accepted])
        for parcel in current:
            if isinstance(answer := answers.get(parcel.id), Refused) and not answer.permanent:
                parcels.unreserve(tx, [parcel])
                alarms.sound(
                    tx, parcel, Symptom(AlarmKind.SUBMIT, Why.UNREACHABLE(message=answer.message), outage=True)
                )

    def _fail(self, reasons: Mapping[Parcel, Reason]) -> None:
        self.result += settle(self.runtime, {p: Outcome(error=reason, alarm=reason) for p, reason in reasons.items()})


def transfer(runtime: Runtime, name: str, queue: str | None = None, seconds: float = STEP_SECONDS) -> StepResult:
    """Execute queued requests. No further file is started after an edit of the installation, which may forbid it."""
    with recording_failure(runtime, name, f"transfer_{queue}" if queue else "transfer"):
        return runtime.backend.worker.work(runtime.transformation(name).id, Timer(seconds, runtime.outdated), queue)
