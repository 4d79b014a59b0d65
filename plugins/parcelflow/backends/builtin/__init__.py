"""The built-in backend: a catalogue and a queue in parcelflow's own database, and transfers through fsspec."""

from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta

from parcelflow.backends.builtin import cleanup, making, queue, scratch
from parcelflow.backends.builtin.catalogue import BuiltinCatalogue
from parcelflow.backends.builtin.execution import queue_of
from parcelflow.backends.builtin.worker import Worker
from parcelflow.config.installation import Installation
from parcelflow.model import clock
from parcelflow.model.backend import Accepted, Backend, Outcome, Progress, Refused, Trouble
from parcelflow.model.batching import BATCH
from parcelflow.model.clock import Id, Timer, show_time
from parcelflow.model.records import Parcel, Request
from parcelflow.model.request import achieved, lfns_of, products_of, request_problem, steps
from parcelflow.storage.storages import Storages
from parcelflow.store import elements
from parcelflow.store.database import Database


class BuiltinBackend(Backend):
    name = "builtin"
    grace = timedelta(0)  # its queue is transactional, and its workers are fenced by their leases
    submit_batch = BATCH
    checks_before_removing = True

    def __init__(self, installation: Installation, db: Database, storages: Storages) -> None:
        self.catalogue: BuiltinCatalogue = BuiltinCatalogue(db, installation.storage)
        self._db = db
        self._storages = storages
        self._worker = Worker(installation, db, storages, self.catalogue)

    def submit(self, requests: Mapping[Parcel, Request]) -> dict[Id, Accepted | Refused]:
        ses, makers = self._storages.elements, making.operations().names
        ever = {*ses, *self._db.read(elements.every)}  # a worker hands back what needs one that has left since
        problems = {parcel: request_problem(request, ever, makers) for parcel, request in requests.items()}
        good = {parcel: requests[parcel] for parcel, problem in problems.items() if not problem}
        self._db.write(queue.put, good, lambda request: queue_of(next(steps(request)), ses))
        return {p.id: Refused(problem, permanent=True) if problem else Accepted() for p, problem in problems.items()}

    def find(self, parcels: Sequence[Parcel]) -> dict[Id, Accepted]:
        return dict.fromkeys(self._db.read(queue.states, parcels), Accepted())

    def progress(self, parcels: Sequence[Parcel]) -> dict[Id, Progress]:
        states = self._db.read(queue.states, parcels)
        return {
            p.id: Progress.RUNNING if p.id in states and not states[p.id].finished else Progress.FINISHED
            for p in parcels
        }

    def outcomes(self, requests: Mapping[Parcel, Request]) -> dict[Id, Outcome]:
        """The catalogue says what happened: it is right even if a worker died before it could report."""
        states, now, outcomes = self._db.read(queue.states, requests), clock.now(), {}
        files = self.catalogue.files(
            [lfn for request in requests.values() for lfn in lfns_of(request) + products_of(request)]
        )
        for parcel, request in requests.items():
            state = states.get(parcel.id)
            ended = (state and state.ended) or now
            done, effects = achieved(request, files, ended)
            if state:
                failed = {lfn: failure.reason for lfn, failure in state.failures.items() if failure.final}
                outcome = Outcome(done - failed.keys(), failed, effects, state.cancelled)
            else:
                alarm = "the queue no longer has the request; its outcome was worked out from the catalogue"
                outcome = Outcome(done, {}, effects, alarm=alarm)
            outcomes[parcel.id] = outcome._replace(files=files, ended=ended)
        return outcomes

    def explain(self, parcel: Parcel) -> str:
        state = self._db.read(queue.states, [parcel]).get(parcel.id)
        if not state or state.finished:
            return "ended; the next poll settles it"
        for lfn, failure in state.failures.items():
            if not failure.final:
                when = show_time(state.not_before)
                return f"attempt {failure.attempts} at {lfn} failed ({failure.reason}); next at {when}"
        return (
            "a worker has it"
            if state.leased
            else f"queued for a transfer task{state.queue and f' on the queue {state.queue}'}"
        )

    def troubles(self, parcels: Sequence[Parcel], late: Collection[Id]) -> dict[Id, list[Trouble]]:
        found = {}
        for id_, state in self._db.read(queue.states, parcels).items():
            failures = sorted((f for f in state.failures.values() if not f.final), key=lambda f: f.attempts)
            worst = {(failure.kind, failure.reason.ses[0]): failure for failure in failures}
            found[id_] = [Trouble(kind, f.reason.cause, se, f.outage, f.attempts) for (kind, se), f in worst.items()]
        return found

    def cancel(self, parcels: Sequence[Parcel]) -> None:
        self._db.write(queue.cancel, parcels)
        for tid in {parcel.transformation for parcel in parcels}:
            self._worker.wind_up_cancelled(tid)

    def ping(self) -> str:
        return "builtin"

    def forget(self, transformation: Id) -> None:
        if settled := self._db.read(queue.settled, transformation):
            self._db.write(queue.delete, settled)

    def tidy(self) -> None:
        scratch.sweep(self._worker.identities)
        cleanup.sweep(self._worker.identities, "")

    def is_working(self, transformation: Id) -> bool:
        return self._worker.is_working(transformation)

    def has_work(self, transformation: Id) -> bool:
        return bool(self._worker.available(transformation))

    def work(self, transformation: Id, timer: Timer, queue: str | None = None) -> dict[str, int]:
        return self._worker.work(transformation, timer, queue)
