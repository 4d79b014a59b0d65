"""A worker's traffic on the links between sites. Twice a second it tells the other workers, and takes its share."""

import math
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import partial

from parcelflow.database import link_users, transformations
from parcelflow.database.connection import Database
from parcelflow.database.link_users import LinkUser, Usage, Way
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.elements import Element, Link, link_between, site_or_name
from parcelflow.protocols import progress
from parcelflow.protocols.primitives import BLOCK
from parcelflow.protocols.reading import Throttle
from parcelflow.transfer import shares
from parcelflow.transfer.lease import Lease, is_alive

_INTERVAL, _INTERVAL_WHILE_SHUT_OUT = 0.5, 0.1
_SMOOTHING = 1.5  # seconds
_SILENCE = timedelta(seconds=3)
"""A worker that has been silent for this long may be dead, and its lock is tried."""


class LinkUse:
    """This worker's part of one link. The scheduler keeps `files` within `slots`, and sets `files_wanted`."""

    def __init__(self, way: Way, declared: Link | None) -> None:
        self.way = way
        self.max_transfers = declared.max_transfers if declared else None
        self.max_rate = declared.rate if declared else None
        self.files = self.files_wanted = 0
        self.slots = 0 if self.max_transfers or self.max_rate else math.inf  # until the others have been asked
        self.throttle = Throttle()
        self._yielding = shares.Yielding()
        self._counting = threading.Lock()
        self._bytes, self._rate, self._measured = 0, 0.0, time.monotonic()
        self._is_new = True

    def count(self, size: int) -> None:
        with self._counting:
            self._bytes += size

    def measure(self, priority: int, team: str) -> Usage:
        with self._counting:
            size, self._bytes = self._bytes, 0
        seconds, self._measured = time.monotonic() - self._measured, time.monotonic()
        self._rate += (size / seconds - self._rate) * (1 - math.exp(-seconds / _SMOOTHING))
        wants_more, self.throttle.held_back, self._is_new = self._is_new or self.throttle.held_back, False, False
        slots = max(self.files, int(self.slots)) if self.max_transfers else 0
        return Usage(priority, self.files, self.files_wanted, slots, self._rate, wants_more, team)

    def slots_beside(self, worker: Id, users: Mapping[Id, Usage]) -> float:
        """Return its share of `max_transfers`, as far as the others have let go of it."""
        if not self.max_transfers:
            return math.inf
        free = self.max_transfers - sum(usage.slots for other, usage in users.items() if other != worker)
        return max(min(shares.slots(self.max_transfers, users, time.time())[worker], free), 0)

    def rate_beside(self, worker: Id, users: Mapping[Id, Usage]) -> float:
        others = [usage for other, usage in users.items() if other != worker]
        share = shares.rates(self.max_rate, users)[worker] if self.max_rate else math.inf
        return min(share, self._yielding.rate(users[worker], others))


class Traffic:
    """The links that a copy crosses. A link is listed once for each target beyond it."""

    def __init__(self, links: Sequence[LinkUse]) -> None:
        self._links = links

    def wait(self, size: int) -> None:
        for link in self._links:
            link.throttle.wait(size)

    def count(self, size: int) -> None:
        for link in self._links:
            link.count(size)

    def pace(self, block: bytes) -> Iterator[bytes]:
        step = min((link.throttle.part_size for link in self._links), default=BLOCK)
        for start in range(0, len(block), step):
            self.wait(len(part := block[start : start + step]))
            self.count(len(part))
            yield part


class Links:
    def __init__(
        self, db: Database, declared: Sequence[Link], elements: Mapping[str, Element], lease: Lease, tid: Id
    ) -> None:
        self._db, self._declared, self._elements, self._lease, self._tid = db, declared, elements, lease, tid
        self._uses: dict[Way, LinkUse] = {}
        self._exchanged = time.monotonic()
        self._has_row = False

    def crossed(self, source: str, targets: Iterable[str]) -> list[LinkUse]:
        return [self._use(source, target) for target in targets]

    def traffic(self, source: str, targets: Iterable[str]) -> Traffic:
        return Traffic(self.crossed(source, targets))

    def occupy(self, source: str, target: str) -> None:
        """Wait for a slot on the link, and keep it. This is for a worker with one transfer, and no scheduler."""
        use = self._use(source, target)
        use.files_wanted = 1
        while not use.files and use.slots < 1:
            time.sleep(_INTERVAL_WHILE_SHUT_OUT)
            progress.current().advance(0)
        use.files = 1

    def exchange_if_due(self) -> None:
        uses = list(self._uses.values())
        is_shut_out = any(use.files_wanted and not use.slots for use in uses)
        interval = _INTERVAL if not is_shut_out else _INTERVAL_WHILE_SHUT_OUT if self._has_row else 0
        if not uses or time.monotonic() - self._exchanged < interval:
            return
        self._exchanged, self._has_row = time.monotonic(), True
        self._forget_dead_workers()
        priority = self._db.read(transformations.priority, self._tid)
        exchange = partial(self._exchange, own={use: use.measure(priority, self._tid.hex()) for use in uses})
        if any(use.max_transfers for use in uses):  # or two workers could both take the last slot
            granted = self._db.locked("links", lambda session: session.write(exchange))
        else:
            granted = self._db.write(exchange)
        for use, (slots, users) in granted.items():
            use.throttle.rate = use.rate_beside(self._lease.id, users)
            use.slots = slots

    def close(self) -> None:
        if self._has_row:
            self._db.write(link_users.delete, [self._lease.id])

    def _use(self, source: str, target: str) -> LinkUse:
        way = site_or_name(source, self._elements), site_or_name(target, self._elements)
        if way not in self._uses:
            sites = self._elements[source].site, self._elements[target].site
            self._uses.setdefault(way, LinkUse(way, link_between(self._declared, *sites)))
        return self._uses[way]

    def _exchange(self, tx: Tx, own: Mapping[LinkUse, Usage]) -> dict[LinkUse, tuple[float, dict[Id, Usage]]]:
        """Store this worker's usage. Return its slots on each link, and everybody's usage there."""
        me, everyone, granted, stored = self._lease.id, link_users.every(tx), {}, {}
        for use, usage in own.items():
            users = {user.lease: user.usage[use.way] for user in everyone if use.way in user.usage} | {me: usage}
            granted[use] = (slots := use.slots_beside(me, users)), users
            # Slots that it is to give up still count as its own, until it has stopped using them.
            stored[use.way] = usage._replace(slots=max(usage.slots, int(slots))) if use.max_transfers else usage
        link_users.save(tx, me, self._tid, stored)
        return granted

    def _forget_dead_workers(self) -> None:
        if dead := [user.lease for user in self._db.read(link_users.every) if self._is_dead(user)]:
            self._db.write(link_users.delete, dead)

    def _is_dead(self, user: LinkUser) -> bool:
        silence = abs(clock.now() - user.seen)
        if user.lease == self._lease.id or silence < _SILENCE:
            return False
        return silence > max(self._lease.length, 10 * _SILENCE) or not is_alive(self._db, user.lease)
