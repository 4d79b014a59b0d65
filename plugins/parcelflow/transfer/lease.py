"""A worker's hold on the requests that it is working on.

It ends in one of two ways. The worker also holds a lock named after the lease, so a dead worker's
requests are free at once. A worker that is alive but stalled stops renewing, and loses them later.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta

from parcelflow.database.connection import Database, Session
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.errors import UnavailableError
from parcelflow.protocols import progress
from parcelflow.transfer import queue
from parcelflow.transfer.attempt import Attempt
from parcelflow.transfer.queue import LeasedRequest, Offer

log = logging.getLogger(__name__)

_BEAT = 0.25


class Lease:
    def __init__(self, db: Database, length: timedelta) -> None:
        self.id = clock.new_id()
        self.length = length
        self.requests: dict[Id, LeasedRequest] = {}
        self._db = db
        self._renewed = 0.0
        self._over = threading.Event()
        self._changing = threading.Lock()  # or the heartbeat would take a request that is handed back for a lost one
        self._locks = ExitStack()
        self._session: Session | None = None

    @property
    def certain(self) -> bool:
        """Whether nobody can have taken over yet. Half the lease is left for clocks that differ."""
        return not self._over.is_set() and abs(time.time() - self._renewed) < self.length.total_seconds() / 2

    def is_confirmed(self, attempt: Attempt) -> bool:
        """Ask the database whether the request is still ours, just before a copy is removed or moved.

        The clock cannot tell: others take over at once from a worker whose connection has dropped.
        """
        if not self.certain or progress.current().abandoned:
            return False
        try:
            return self._db.read(queue.is_held, attempt.request.id, self.id)
        except UnavailableError:
            return False

    def guard(self, tx: Tx, attempts: Sequence[Attempt]) -> list[Attempt]:
        """Return the attempts whose requests are still ours, and lock those requests until `tx` ends."""
        held = queue.held(tx, {attempt.request.id for attempt in attempts}, self.id, lock=True)
        ours = [attempt for attempt in attempts if attempt.request.id in held]
        for attempt in ours:
            attempt.request.cancelled |= held[attempt.request.id]
        return ours

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep the lease alive. Requests that have not been handed back by the end are free, as after a crash."""
        with self._locks:
            self._hold_lock()
            self._renewed = time.time()
            heart = threading.Thread(target=self._beat, daemon=True)
            heart.start()
            try:
                yield
            finally:
                self._over.set()
                heart.join()

    def take(self, offers: Sequence[Offer]) -> list[LeasedRequest]:
        with self._changing:
            requests = self._db.write(queue.take, offers, self.id, clock.now() + self.length)
            self.requests |= {request.id: request for request in requests}
        return requests

    def hand_back(self, requests: Sequence[LeasedRequest]) -> None:
        with self._changing:
            self._db.write(queue.hand_back, requests, self.id)
            for request in requests:
                del self.requests[request.id]

    def _hold_lock(self) -> None:
        """Take the lock, again if its connection has been lost. Until then, others take this worker for dead."""
        if not self._session or self._session.lost:
            self._locks.close()
            self._session = self._db.retrying(lambda: self._locks.enter_context(self._db.try_lock(_lock(self.id))))

    def _beat(self) -> None:
        while not self._over.wait(_BEAT):
            try:
                with self._changing:
                    self._renew()
            except UnavailableError as error:
                log.warning("cannot renew the lease: %s", error)

    def _renew(self) -> None:
        """Renew the lease if that is due, and learn which requests have been cancelled or lost."""
        started, renewed = time.time(), self._renewed
        self._hold_lock()
        if abs(started - renewed) > self.length.total_seconds() / 8:
            self._db.write(queue.renew, list(self.requests), self.id, clock.now() + self.length)
            renewed = started
        held = self._db.read(queue.held, list(self.requests), self.id)
        if len(held) < len(self.requests):
            self._over.set()
        self._renewed = renewed
        for id_, cancelled in held.items():
            self.requests[id_].cancelled |= cancelled


def unheld(db: Database, offers: Sequence[Offer]) -> list[Offer]:
    now = clock.now()
    running = {offer.lease for offer in offers if offer.lease and offer.lease_ends and offer.lease_ends > now}
    alive = {lease for lease in running if is_alive(db, lease)}
    return [offer for offer in offers if offer.lease not in alive]


def is_alive(db: Database, lease: Id) -> bool:
    return not db.if_free(_lock(lease), lambda _: True)


def _lock(lease: Id) -> str:
    return f"lease-{lease.hex()}"
