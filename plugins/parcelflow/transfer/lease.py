"""A worker's hold on some requests.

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
from parcelflow.transfer import queue
from parcelflow.transfer.queue import LeasedRequest, Offer

log = logging.getLogger(__name__)

_BEAT = 0.25


class Lease:
    def __init__(self, db: Database, length: timedelta) -> None:
        self.id = clock.new_id()
        self.requests: list[LeasedRequest] = []
        self._db = db
        self._length = length
        self._renewed = 0.0
        self._over = threading.Event()
        self._locks = ExitStack()
        self._session: Session | None = None

    @property
    def certain(self) -> bool:
        """Whether nobody can have taken over yet. Half the lease is left for clocks that differ."""
        return not self._over.is_set() and abs(time.time() - self._renewed) < self._length.total_seconds() / 2

    def guard(self, tx: Tx) -> dict[Id, bool]:
        """Lock the requests that are still ours until `tx` ends, and say whether each is cancelled."""
        return queue.held(tx, [request.id for request in self.requests], self.id, lock=True)

    @contextmanager
    def on(self, offers: Sequence[Offer]) -> Iterator[None]:
        with self._locks:
            self._hold_lock()
            self._renewed = time.time()
            self.requests = self._db.write(queue.take, offers, self.id, clock.now() + self._length)
            heart = threading.Thread(target=self._beat, daemon=True)
            heart.start()
            try:
                yield
            finally:
                self._over.set()
                heart.join()
            if self.requests:
                self._db.write(queue.hand_back, self.requests, self.id)

    def _hold_lock(self) -> None:
        """Take the lock, again if its connection has been lost. Until then, others take this worker for dead."""
        if not self._session or self._session.lost:
            self._locks.close()
            self._session = self._db.retrying(lambda: self._locks.enter_context(self._db.try_lock(_lock(self.id))))

    def _beat(self) -> None:
        ids = [request.id for request in self.requests]
        while not self._over.wait(_BEAT):
            try:
                started = time.time()
                self._hold_lock()
                if abs(started - self._renewed) > self._length.total_seconds() / 8:
                    self._db.write(queue.renew, ids, self.id, clock.now() + self._length)
                    renewed = started
                else:
                    renewed = self._renewed
                held = self._db.read(queue.held, ids, self.id)
            except UnavailableError as error:
                log.warning("cannot renew the lease: %s", error)
                continue
            if len(held) < len(ids):
                self._over.set()
            self._renewed = renewed
            for request in self.requests:
                request.cancelled = held.get(request.id, False)


def unheld(db: Database, offers: Sequence[Offer]) -> list[Offer]:
    now = clock.now()
    running = {offer.lease for offer in offers if offer.lease and offer.lease_ends and offer.lease_ends > now}
    alive = {lease for lease in running if not db.if_free(_lock(lease), lambda _: True)}
    return [offer for offer in offers if offer.lease not in alive]


def _lock(lease: Id) -> str:
    return f"lease-{lease.hex()}"
