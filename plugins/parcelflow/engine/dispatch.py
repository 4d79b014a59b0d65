"""Dispatch: hand packed parcels to the backend, once each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from parcelflow.engine import paging, watch
from parcelflow.engine.runtime import STEP_SECONDS, Report, Runtime
from parcelflow.engine.settle import settle
from parcelflow.engine.step_alarms import recording_failure
from parcelflow.engine.withdrawal import withdraw_forbidden
from parcelflow.model import clock
from parcelflow.model.backend import Accepted, AlarmKind, Outcome, Refused, Trouble
from parcelflow.model.batching import by_weight
from parcelflow.model.clock import Id, Timer
from parcelflow.model.errors import UnavailableError
from parcelflow.model.records import Parcel, Reason, Transformation
from parcelflow.model.states import CANCELLED, ParcelStatus, Status
from parcelflow.store import alarms, parcels, transformations
from parcelflow.store.database import Session
from parcelflow.store.tx import Tx

_MAX_SUBMISSIONS = 3


def dispatch(runtime: Runtime, name: str, seconds: float = STEP_SECONDS) -> Report:
    transformation, timer, report = runtime.transformation(name), Timer(seconds), Report()

    def work(session: Session) -> None:
        dispatcher = _Dispatcher(runtime, transformation, session, report)
        dispatcher.submit(dispatcher.adopt())
        report.update(withdraw_forbidden(runtime, transformation.id, ParcelStatus.UNASSIGNED))
        for page in paging.pages(
            runtime, transformation.id, ParcelStatus.UNASSIGNED, size=runtime.backend.submit_batch
        ):
            if not dispatcher.submit(page) or timer.expired:
                break

    with recording_failure(runtime, name, "dispatch"):
        runtime.db.if_free(_lock(transformation), work)
    return +report


def adopt_stranded(runtime: Runtime, transformation: Transformation, report: Report) -> None:
    """Recover from a dead dispatcher, without starting any work."""

    def work(session: Session) -> None:
        absent = _Dispatcher(runtime, transformation, session, report).adopt()
        if transformation.status in CANCELLED:
            report.update(settle(runtime, dict.fromkeys(absent, Outcome(cancelled=True))))

    runtime.db.if_free(_lock(transformation), work)


def _lock(transformation: Transformation) -> str:
    return f"dispatch-{transformation.id.hex()}"


@dataclass
class _Dispatcher:
    """Holds the transformation's dispatch lock, so any parcel that it finds Reserved is stranded."""

    runtime: Runtime
    transformation: Transformation
    session: Session
    report: Report

    def adopt(self) -> list[Parcel]:
        """Take up the stranded parcels that did reach the backend, and return those that surely did not."""
        absent = []
        for page in paging.pages(self.runtime, self.transformation.id, ParcelStatus.RESERVED):
            overdue = clock.now() - self.runtime.backend.grace
            found = self.runtime.backend.find(page)
            self.session.write(self._record, page, found)
            self.report["parcels adopted"] += len(found)
            absent += [parcel for parcel in page if parcel.id not in found and parcel.since <= overdue]
            if ahead := [parcel for parcel in page if parcel.since > clock.now()]:
                self.session.write(self._wait_from_now, ahead)
        return absent

    def submit(self, some: Sequence[Parcel]) -> bool:
        """Whether the transformation still wants parcels submitted."""
        hopeless = Reason(f"the backend lost the request {_MAX_SUBMISSIONS} times", remedy="see the backend's log")
        self._fail({parcel: hopeless for parcel in some if parcel.submissions >= _MAX_SUBMISSIONS})
        for run in by_weight([p for p in some if p.submissions < _MAX_SUBMISSIONS]):
            reserved = self.session.write(self._reserve, run)
            if reserved is None:
                return False
            try:
                answers = self.runtime.backend.submit(paging.requests(self.runtime, reserved))
            except UnavailableError as error:
                self.session.write(watch.note_outage, reserved, str(error))
                raise
            self.session.write(self._record, reserved, answers)
            refused = {p: answer for p in reserved if isinstance(answer := answers[p.id], Refused)}
            self.report["parcels submitted"] += len(reserved) - len(refused)
            # A parcel that was submitted before may be at the backend still, so one refusal cannot fail it.
            self._fail(
                {p: _refusal(answer) for p, answer in refused.items() if answer.permanent and p.submissions == 1}
            )
            if passing := [answer.message for answer in refused.values() if not answer.permanent]:
                raise UnavailableError(passing[0])
        return True

    def _wait_from_now(self, tx: Tx, some: Sequence[Parcel]) -> None:
        """The clock has been set back, which must not add to their grace period."""
        transformations.lock(tx, self.transformation.id)
        parcels.move(tx, parcels.unchanged(tx, some), ParcelStatus.RESERVED)

    def _reserve(self, tx: Tx, some: Sequence[Parcel]) -> list[Parcel] | None:
        active = transformations.lock(tx, self.transformation.id).status is Status.ACTIVE
        return parcels.reserve(tx, parcels.unchanged(tx, some)) if active else None

    def _record(self, tx: Tx, some: Sequence[Parcel], answers: Mapping[Id, Accepted | Refused]) -> None:
        allowed = watch.allowance(tx, transformations.lock(tx, self.transformation.id), "deadline")
        current = parcels.unchanged(tx, some)
        accepted = {p: answer for p in current if isinstance(answer := answers.get(p.id), Accepted)}
        parcels.move(tx, accepted, ParcelStatus.ASSIGNED, Deadline=clock.now() + allowed if allowed else None)
        parcels.save_request_ids(tx, {parcel.id: answer.request_id for parcel, answer in accepted.items()})
        alarms.clear(tx, self.transformation.id, [parcel.id for parcel in accepted])
        for parcel in current:
            if isinstance(answer := answers.get(parcel.id), Refused) and not answer.permanent:
                parcels.unreserve(tx, [parcel])
                alarms.sound(tx, parcel, Trouble(AlarmKind.SUBMIT, answer.message, outage=True))

    def _fail(self, reasons: Mapping[Parcel, Reason]) -> None:
        self.report.update(
            settle(
                self.runtime, {parcel: Outcome(error=reason, alarm=str(reason)) for parcel, reason in reasons.items()}
            )
        )


def _refusal(answer: Refused) -> Reason:
    return Reason("the backend refused the request", answer.message, "correct the packer or the backend, then retry")
