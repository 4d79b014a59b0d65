"""The built-in backend: a catalogue and a queue in parcelflow's own database, worked off by its own workers."""

from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar

from parcelflow.bundles.worker import BundlingWorker
from parcelflow.contracts.backend import Accepted, Backend, BackendSettings, Outcome, Progress, Refused, Symptom
from parcelflow.contracts.catalogue import Catalogue
from parcelflow.contracts.request import (
    BASIC_OPERATIONS,
    VERIFY_REPLICA,
    achieved,
    file_operations,
    lfns_of,
    products_of,
    request_problem,
)
from parcelflow.contracts.resources import Resources
from parcelflow.database import elements
from parcelflow.model import clock
from parcelflow.model.batching import BATCH
from parcelflow.model.clock import Id, show_time
from parcelflow.model.reason_codes import Why
from parcelflow.model.records import Parcel, Request
from parcelflow.runtime.identity import Identities
from parcelflow.transfer import deriving, queue
from parcelflow.transfer.operations import first_share, queue_of
from parcelflow.transfer.queue import WorkerSettings
from parcelflow.transfer.worker import TransferWorker


class BuiltinSettings(BackendSettings, WorkerSettings):
    uses_our_workers: ClassVar[bool] = True
    checks_before_removing: ClassVar[bool] = True
    makes_files: ClassVar[bool] = True

    def open(self, resources: Resources, catalogue: Catalogue) -> Backend:
        identities = Identities(resources.internals.db, resources.internals.storages, catalogue)
        return BuiltinBackend(BundlingWorker(self, resources.links, identities), catalogue)


class BuiltinBackend(Backend):
    """It needs no `grace`, because its queue is transactional and its workers are fenced by their leases."""

    worker: TransferWorker
    submit_batch = BATCH

    def __init__(self, worker: TransferWorker, catalogue: Catalogue) -> None:
        self.worker, self._catalogue, self._db = worker, catalogue, worker.db

    def submit(self, requests: Mapping[Parcel, Request]) -> dict[Id, Accepted | Refused]:
        ses, makers = self.worker.storages.elements, deriving.operations().names
        kinds = {*BASIC_OPERATIONS, VERIFY_REPLICA, *makers}
        ever = {*ses, *self._db.read(elements.every)}  # a worker hands back what needs one that has left since
        problems = {parcel: request_problem(request, ever, kinds, makers) for parcel, request in requests.items()}
        good = {parcel: requests[parcel] for parcel, problem in problems.items() if not problem}
        self._db.write(
            queue.put,
            good,
            lambda request: queue_of(next(file_operations(request)), ses),
            lambda request: first_share(request, ses),
        )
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
        """Work out each outcome from the catalogue, which is right even if a worker died before it could report."""
        states, now, outcomes = self._db.read(queue.states, requests), clock.now(), {}
        files = self._catalogue.files(
            [lfn for request in requests.values() for lfn in lfns_of(request) + products_of(request)]
        )
        for parcel, request in requests.items():
            state = states.get(parcel.id)
            ended = (state and state.ended) or now
            done, effects = achieved(request, files, ended)
            if state:
                failed = {lfn: failure.reason for lfn, failure in state.failures.items() if failure.final}
                outcome = Outcome(done - failed.keys(), failed, effects, state.cancelled, notice=state.notice)
            else:
                outcome = Outcome(done, {}, effects, alarm=Why.FORGOTTEN())
            outcomes[parcel.id] = outcome._replace(files=files, ended=ended)
        return outcomes

    def explain(self, parcel: Parcel) -> str:
        state = self._db.read(queue.states, [parcel]).get(parcel.id)
        if not state or state.finished:
            return "ended; the next poll settles it"
        if state.bundle:
            return "its bundle is being written" if state.leased else "queued, with the other parcels of its bundle"
        for lfn, failure in state.failures.items():
            if not failure.final:
                when = show_time(state.not_before)
                return f"attempt {failure.attempts} at {lfn} failed ({failure.reason}); next at {when}"
        return (
            "a worker has it"
            if state.leased
            else f"queued for a transfer task{state.queue and f' on the queue {state.queue}'}"
        )

    def symptoms(self, parcels: Sequence[Parcel], late: Collection[Id]) -> dict[Id, list[Symptom]]:
        found = {}
        for id_, state in self._db.read(queue.states, parcels).items():
            failures = sorted((f for f in state.failures.values() if not f.final), key=lambda f: f.attempts)
            worst = {(failure.kind, failure.reason.ses[0]): failure for failure in failures}
            found[id_] = [Symptom(kind, f.reason, se, f.outage, f.attempts) for (kind, se), f in worst.items()]
        return found

    def cancel(self, parcels: Sequence[Parcel]) -> None:
        self._db.write(queue.cancel, parcels)
        for tid in {parcel.transformation for parcel in parcels}:
            self.worker.wind_up_cancelled(tid)

    def forget(self, transformation: Id) -> None:
        if settled := self._db.read(queue.settled, transformation):
            self._db.write(queue.delete, settled)
