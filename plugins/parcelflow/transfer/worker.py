"""The worker's loop: lease some requests, execute them, and decide when to try failed files again."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated

from pydantic import Field

from parcelflow.contracts.backend import Worker
from parcelflow.contracts.request import lfns_of
from parcelflow.core.identity import Identities
from parcelflow.model import clock
from parcelflow.model.clock import Id, Timer
from parcelflow.model.elements import Link
from parcelflow.model.records import Amount
from parcelflow.model.results import StepResult
from parcelflow.model.settings import Count, Duration, Settings
from parcelflow.transfer import cleanup, queue, scratch
from parcelflow.transfer.attempt import Attempt
from parcelflow.transfer.crew import Crew
from parcelflow.transfer.execution import Execution, queue_of
from parcelflow.transfer.lease import Lease, unheld
from parcelflow.transfer.queue import Failure, LeasedRequest, Offer

_FILES_PER_LEASE = 100
"""Small requests are taken together, so that the threads are busy and one sync serves many."""

_LIGHT = Amount(500, 64 << 20)
"""A lease grows to this many files while it stays under this size. Heavier work is left for other workers."""

_MOST_DEAD_LEASES = 10

_LEAST_OUTAGE_DELAY = timedelta(milliseconds=10)
"""Attempts in an outage have no limit, so their delay must grow even where `retry_delay` is zero."""


class WorkerSettings(Settings):
    threads: Annotated[Count, Field(le=256)] = 4
    max_attempts: Count = 10
    retry_delay: Duration = timedelta(seconds=2)
    lease: Annotated[Duration, Field(ge=timedelta(seconds=1))] = timedelta(minutes=2)


class TransferWorker(Worker):
    def __init__(self, settings: WorkerSettings, links: Sequence[Link], identities: Identities) -> None:
        self.settings, self.links, self.identities = settings, links, identities
        self.db, self.storages = identities.db, identities.storages

    def has_work(self, transformation: Id) -> bool:
        return bool(self.available(transformation))

    def tidy(self) -> None:
        scratch.sweep(self.identities)
        cleanup.sweep(self.identities, "")

    def is_working(self, tid: Id) -> bool:
        leased = [offer for offer in self.db.read(queue.offers, tid, cancelled_only=False) if offer.lease]
        return len(unheld(self.db, leased)) < len(leased)

    def available(self, tid: Id, on: str | None = None, *, cancelled_only: bool = False) -> list[Offer]:
        offers, files, size = [], 0, 0
        for offer in unheld(self.db, self.db.read(queue.offers, tid, on, cancelled_only=cancelled_only)):
            if files >= _FILES_PER_LEASE and (files >= _LIGHT.files or size + offer.size > _LIGHT.bytes):
                break
            offers.append(offer)
            files, size = files + offer.files, size + offer.size
        return offers

    def work(self, tid: Id, timer: Timer, on: str | None = None) -> StepResult:
        self.storages.require_distinct()
        result = StepResult()
        while not timer.expired and (offers := self.available(tid, on)):
            self._execute(offers, timer, result, on)
        cleanup.sweep(self.identities, on)
        return result

    def wind_up_cancelled(self, tid: Id) -> None:
        """End the cancelled requests that no worker has. Nothing is copied or removed."""
        while offers := self.available(tid, cancelled_only=True):
            self._execute(offers, Timer(0), StepResult(), None)

    def _execute(self, offers: list[Offer], timer: Timer, result: StepResult, on: str | None) -> None:
        lease = Lease(self.db, self.settings.lease)
        with Crew(self.settings.threads) as crew, lease.on(offers):
            execution = Execution(self.db, self.identities, lease, crew, timer, result, self.links, on)
            execution.run()
            for request in lease.requests:
                self._conclude(request, execution)
            result.attempts_failed += len(execution.failed)

    def _conclude(self, request: LeasedRequest, execution: Execution) -> None:
        lfns = lfns_of(request.body)
        for lfn in lfns:
            earlier = request.failures.get(lfn)
            if attempt := execution.failed.get(lfn):
                request.failures[lfn] = self._failure(attempt, earlier)
            elif earlier and not earlier.final and lfn not in execution.todo:
                del request.failures[lfn]

        left = [execution.todo[lfn][0] for lfn in lfns if lfn in execution.todo]
        retries = [failure for failure in request.failures.values() if not failure.final]
        request.finished = request.cancelled or not (left or retries)
        if left:
            request.queue = queue_of(left[0], self.storages.elements)
        elif retries:
            request.not_before = clock.now() + min(map(self._delay_after, retries))
        if not retries:
            execution.postpone_leftovers(request)
        # A server that went down has kept this attempt's drafts. Later attempts, which found it down, left none.
        request.dead_leases = [*request.dead_leases, execution.lease.id][:_MOST_DEAD_LEASES] if retries else []

    def _delay_after(self, failure: Failure) -> timedelta:
        first = max(self.settings.retry_delay, _LEAST_OUTAGE_DELAY) if failure.outage else self.settings.retry_delay
        return min(first * (1 << min(failure.attempts - 1, 20)), queue.LONGEST_DELAY)

    def _failure(self, attempt: Attempt, earlier: Failure | None) -> Failure:
        attempts, strikes = (earlier.attempts, earlier.strikes) if earlier else (0, 0)
        strikes += not attempt.outage
        final = attempt.permanent or strikes >= self.settings.max_attempts
        return Failure(attempt.reason, attempts + 1, final, attempt.stage, attempt.outage, strikes)
