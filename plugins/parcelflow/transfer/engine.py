"""The transfer engine: it takes on requests while it has room, and hands each back as soon as its files have ended.

One thread runs `Engine.run`. It talks to the database and never to storage, so nothing that hangs can stop it.
"""

import logging
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from functools import partial

from parcelflow.contracts.request import REMOVE_FILE
from parcelflow.model.clock import Id, Timer
from parcelflow.model.elements import Link
from parcelflow.model.errors import UnavailableError
from parcelflow.model.results import StepResult
from parcelflow.protocols.progress import ThreadProgress
from parcelflow.runtime.identity import Identities
from parcelflow.transfer import cleanup, copying
from parcelflow.transfer.access import CheckedStorages
from parcelflow.transfer.attempt import Attempt
from parcelflow.transfer.channels import Channels, Intake
from parcelflow.transfer.journey import Journey, Phase, conclude, journeys_of
from parcelflow.transfer.landing import Landing
from parcelflow.transfer.lease import Lease
from parcelflow.transfer.links import Links
from parcelflow.transfer.operations import is_allowed, lfns_in, queue_of
from parcelflow.transfer.queue import LeasedRequest, Offer, WorkerSettings
from parcelflow.transfer.removal import Freeing
from parcelflow.transfer.scheduler import FileJob, Handler, Scheduler

log = logging.getLogger(__name__)

_TICK = 0.05
_SECONDS_TO_STOP = 3.0

Offers = Callable[[Collection[Id]], Sequence[Offer]]
"""Returns the requests to take next, leaving out those that it is given."""


class Engine:
    def __init__(
        self,
        identities: Identities,
        settings: WorkerSettings,
        declared_links: Sequence[Link],
        tid: Id,
        timer: Timer,
        queue: str | None,
    ) -> None:
        self._db, self._catalogue, self._settings = identities.db, identities.catalogue, settings
        self._timer, self._queue = timer, queue
        self._result = StepResult()
        self._lease = Lease(self._db, settings.lease)
        self._storages = CheckedStorages(identities)
        self._links = Links(self._db, declared_links, self._storages.elements, self._lease, tid)
        self._channels, self._scheduler = Channels(self._storages, self._links), Scheduler(settings.threads)
        landing = Landing(self._db, self._storages, self._lease, self._links)
        freeing = Freeing(self._db, self._storages, self._lease, self._may_go_on)
        self._handlers = {
            Phase.CLEAR: Handler(partial(cleanup.clear_up, self._db, self._storages), lambda _: None, must_run=True),
            Phase.COMPARE: Handler(landing.compare, landing.register),
            Phase.COPY: Handler(landing.copy, landing.register),
            Phase.VERIFY: Handler(freeing.verify, freeing.mark),
            Phase.DELETE: Handler(freeing.delete, freeing.unregister, must_run=True),
            Phase.ADOPT: Handler(landing.adopt, landing.register, must_run=True),
            Phase.FIND_DELETED: Handler(freeing.find_deleted, freeing.record_found, must_run=True),
        }
        self._journeys: dict[Id, list[Journey]] = {}  # by request
        self._unfinished: dict[Id, int] = {}
        self._jobs: dict[FileJob, tuple[Journey, Phase]] = {}
        self._intake = Intake()

    def run(self, offers: Offers) -> StepResult:
        """Work until nothing is in hand or on offer."""
        with self._lease.held(), closing(self._links):
            try:
                self._work(offers)
            except BaseException as error:
                if is_interrupt := not isinstance(error, Exception):  # Ctrl-C, or a signal
                    log.warning("stopping; the copies that are finished are being registered")
                self._scheduler.stop(_SECONDS_TO_STOP, record=is_interrupt or isinstance(error, UnavailableError))
                raise
        return self._result

    def _work(self, offers: Offers) -> None:
        try:
            while (took := self._take(offers)) or self._journeys:
                self._storages.read_bans_if_due()
                self._links.exchange_if_due()
                self._scheduler.wait(0 if took else _TICK)
                self._scheduler.abandon(self._if_hung)
                ended = self._scheduler.collect()
                if not self._may_go_on() or any(request.cancelled for request in self._lease.requests.values()):
                    ended += self._scheduler.withdraw_unwanted()
                self._go_on_after(ended)
        except UnavailableError as error:
            log.warning("%s; the files in flight are being finished", error)
            self._scheduler.closed = True
            while self._scheduler.is_busy:
                time.sleep(_TICK)
                self._scheduler.abandon(self._if_hung)
            raise

    def _take(self, offers: Offers) -> bool:
        """Take on more requests if there is room for them, and say whether there were any."""
        if not (self._lease.certain and self._intake.wants_more(len(self._jobs))):
            return False
        if not (wanted := offers(self._journeys.keys())):
            self._intake.note_empty()
            return False
        requests = self._lease.take(wanted)
        if any(request.old_draft_ids for request in requests):
            self._storages.forget_folders()
        for request in requests:
            self._journeys[request.id] = journeys_of(request)
            self._unfinished[request.id] = len(self._journeys[request.id])
        jobs = self._advance([journey for request in requests for journey in self._journeys[request.id]])
        self._intake.note_taken(job.channel for job in jobs)
        return True

    def _go_on_after(self, jobs: Sequence[FileJob]) -> None:
        deletions, journeys = [], []
        for job in jobs:
            journey, phase = self._jobs.pop(job)
            if phase is Phase.VERIFY and job.attempt.marked:
                deletions.append(self._job(journey, Phase.DELETE, job.attempt))
                continue
            journey.note(phase, job.attempt, ran=job.ran)
            journeys.append(journey)
            self._count(job.attempt)
        if any(journey.failure for journey in journeys):
            self._storages.forget_folders()
        self._scheduler.submit(deletions)
        self._advance(journeys)

    def _advance(self, journeys: Sequence[Journey]) -> list[FileJob]:
        """Start the next phase of each journey, and hand back the requests that have none left."""
        lfns = lfns_in(operation for journey in journeys for operation in journey.todo)
        files, jobs, ended = self._catalogue.files(lfns) if lfns else {}, [], []
        for journey in journeys:
            if (following := journey.next_phase(files, self._storages.elements)) and self._admit(journey, *following):
                jobs.append(self._job(journey, *following))
                continue
            self._unfinished[journey.request.id] -= 1
            if not self._unfinished[journey.request.id]:
                ended.append(journey.request)
        self._scheduler.submit(jobs)
        self._hand_back(ended)
        return jobs

    def _admit(self, journey: Journey, phase: Phase, attempt: Attempt) -> bool:
        """Say whether this worker is to do the phase now. A journey whose next operation is forbidden ends here."""
        if self._handlers[phase].must_run:
            return True
        operation = attempt.operation
        if not self._may_go_on() or self._queue not in (None, queue_of(operation, self._storages.elements)):
            return False
        attempt.put_off = not is_allowed(operation, attempt.file, self._storages)
        if attempt.put_off:
            journey.note(phase, attempt, ran=True)
        return not attempt.put_off

    def _job(self, journey: Journey, phase: Phase, attempt: Attempt) -> FileJob:
        handler, operation, request = self._handlers[phase], attempt.operation, journey.request
        source = next(iter(copying.sources(attempt, self._storages)), None) if phase is Phase.COPY else None
        others = attempt.file.replicas if operation.type == REMOVE_FILE else (*operation.targets, *operation.relies_on)
        if phase is not Phase.DELETE:
            self._storages.expect_reads(attempt.file)
        channel, memory = self._channels.channel_for(
            handler, attempt, source, tuple(filter(self._storages.allows, others))
        )

        def is_wanted() -> bool:
            return not self._scheduler.stopping and (handler.must_run or not request.cancelled)

        def may_start() -> bool:
            return is_wanted() and (handler.must_run or self._may_go_on())

        job = FileJob(attempt, channel, memory, may_start, ThreadProgress(is_wanted))
        self._jobs[job] = journey, phase
        return job

    def _may_go_on(self) -> bool:
        return self._lease.certain and not self._timer.expired and not self._scheduler.closed

    def _if_hung(self, job: FileJob) -> Attempt | None:
        """Return a failed attempt to stand for the job's own, if it has made no progress for too long."""
        old, error = job.attempt, self._storages.why_hung(job.progress)
        return Attempt(old.file, old.request, old.operation, errors=[error]) if error else None

    def _hand_back(self, requests: Sequence[LeasedRequest]) -> None:
        for request in requests:
            journeys = self._journeys.pop(request.id)
            del self._unfinished[request.id]
            conclude(request, journeys, self._settings, self._storages.elements)
            self._result.attempts_failed += sum(journey.failure is not None for journey in journeys)
            if request.finished or not request.old_draft_ids:  # no further attempt will clear up after this one
                failed = [journey.failure for journey in journeys if journey.failure]
                cleanup.postpone_leftovers(self._db, self._storages, request, failed)
        if requests:
            self._lease.hand_back(requests)

    def _count(self, attempt: Attempt) -> None:
        for part in (attempt, *attempt.products):
            self._result.copies_made += len(part.landed)
            self._result.bytes_written += part.bytes_written
            self._result.replicas_removed += len(part.gone)
            self._result.corrupt_copies_set_aside += len(part.set_aside_at)
