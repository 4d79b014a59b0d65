"""The worker's loop: lease some requests, execute them, and decide when to try failed files again."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta

from parcelflow.backends.builtin import queue
from parcelflow.backends.builtin.catalogue import BuiltinCatalogue
from parcelflow.backends.builtin.execution import Execution
from parcelflow.backends.builtin.lease import Lease, unheld
from parcelflow.backends.builtin.queue import Failure, Job, Offer
from parcelflow.config.installation import BackendSettings
from parcelflow.model import clock
from parcelflow.model.clock import Id, Timer
from parcelflow.model.request import lfns_of
from parcelflow.storage.storages import Storages
from parcelflow.store.database import Database

_FILES_PER_LEASE = 100
"""Small requests are taken together, so that the threads are busy and one sync serves many."""

_LONGEST_DELAY = timedelta(minutes=10)


@dataclass
class Worker:
    settings: BackendSettings
    db: Database
    storages: Storages
    catalogue: BuiltinCatalogue

    def available(self, tid: Id, *, cancelled_only: bool = False) -> list[Offer]:
        offers, files = [], 0
        for offer in unheld(self.db, self.db.read(queue.offers, tid, cancelled_only=cancelled_only)):
            if files < _FILES_PER_LEASE:
                offers.append(offer)
                files += offer.files
        return offers

    def work(self, tid: Id, timer: Timer) -> Counter[str]:
        self.storages.require_distinct()
        counts: Counter[str] = Counter()
        while not timer.expired and (offers := self.available(tid)):
            self._execute(offers, timer, counts)
        return counts

    def wind_up_cancelled(self, tid: Id) -> None:
        """End the cancelled requests that no worker has. Nothing is copied or removed."""
        while offers := self.available(tid, cancelled_only=True):
            self._execute(offers, Timer(0), Counter())

    def _execute(self, offers: list[Offer], timer: Timer, counts: Counter[str]) -> None:
        lease = Lease(self.db, self.settings.lease)
        with ThreadPoolExecutor(self.settings.threads) as pool, lease.on(offers):
            execution = Execution(self.db, self.storages, self.catalogue, lease, pool, timer, counts)
            execution.run()
            for job in lease.jobs:
                self._conclude(job, execution)
            counts["attempts failed"] += len(execution.failed)

    def _conclude(self, job: Job, execution: Execution) -> None:
        lfns = lfns_of(job.body)
        for lfn in lfns:
            earlier = job.failures.get(lfn)
            if attempt := execution.failed.get(lfn):
                attempts = earlier.attempts + 1 if earlier else 1
                final = attempt.permanent or attempts >= self.settings.max_attempts
                job.failures[lfn] = Failure(attempt.reason, attempts, final)
            elif earlier and not earlier.final and lfn not in execution.todo:
                del job.failures[lfn]

        interrupted = any(lfn in execution.todo for lfn in lfns)
        retries = [failure.attempts for failure in job.failures.values() if not failure.final]
        job.finished = job.cancelled or not (interrupted or retries)
        if retries and not interrupted:
            job.not_before = clock.now() + min(
                self.settings.retry_delay * 2 ** min(min(retries) - 1, 20), _LONGEST_DELAY
            )
