"""The built-in backend's worker, which also decides when the requests that wait for a bundle get one."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from parcelflow.bundles import upkeep
from parcelflow.bundles.bundler import Bundler, bundles_for
from parcelflow.database import counters, transformations
from parcelflow.database.counters import FRESH
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id, Timer
from parcelflow.model.locations import MOST_MEMBERS
from parcelflow.model.results import StepResult
from parcelflow.model.statuses import FeederStatus, ParcelStatus, Status
from parcelflow.transfer import queue
from parcelflow.transfer.lease import unheld
from parcelflow.transfer.queue import BundleShare, Offer
from parcelflow.transfer.worker import TransferWorker

_PATIENCE = timedelta(minutes=10)
"""For this long, a request waits for the parcels that are on their way and may belong in its bundle."""

Shares = Sequence[tuple[Offer, BundleShare]]


class BundlingWorker(TransferWorker):
    def has_work(self, transformation: Id) -> bool:
        return super().has_work(transformation) or bool(self._next_bundle(transformation, None))

    def is_working(self, tid: Id) -> bool:
        leased = [offer for offer, _ in self.db.read(queue.shares, tid) if offer.lease]
        return super().is_working(tid) or len(unheld(self.db, leased)) < len(leased)

    def work(self, tid: Id, timer: Timer, on: str | None = None) -> StepResult:
        result = super().work(tid, timer, on)
        while not timer.expired and (shares := self._next_bundle(tid, on)):
            upkeep.recover(self.identities, shares[0][1].se)
            bundler = Bundler(self.identities, self.settings, self.links, tid, shares[0][1].key)
            result += bundler.run([offer for offer, _ in shares])
            result += super().work(tid, timer, on)
        upkeep.look_after(self.identities, on)
        return result

    def keep_house(self) -> None:
        upkeep.look_after(self.identities, "")

    def _next_bundle(self, tid: Id, on: str | None) -> Shares:
        """Return the requests to bundle next, if any should be."""
        waiting, by_key = self.db.read(queue.shares, tid, on), defaultdict[str, list[tuple[Offer, BundleShare]]](list)
        free = {offer.id for offer in unheld(self.db, [offer for offer, _ in waiting])}
        for offer, share in waiting:
            by_key[share.key] += [(offer, share)] if offer.id in free else []
        more_is_coming = bool(free) and self.db.read(_is_more_coming, tid)
        for shares in filter(None, by_key.values()):
            element = self.storages.elements.get(shares[0][1].se)
            if not (element and element.bundle):  # the bundler only hands them on
                return shares[:1]
            files, size = sum(share.files for _, share in shares), sum(share.size for _, share in shares)
            count = bundles_for(files, size, element.bundle.size)
            has_waited = abs(clock.now() - clock.time_of(shares[0][0].id)) >= _PATIENCE
            if count > 2 or has_waited or not more_is_coming:
                return _first_of(shares, count, element.bundle.size)
        return []


def _first_of(shares: Shares, count: int, usual: int) -> Shares:
    """Return the requests for the first of `count` bundles, or all if the rest would make a small one."""
    all_files, all_bytes = sum(share.files for _, share in shares), sum(share.size for _, share in shares)
    files = size = 0
    for number, (_, share) in enumerate(shares):
        if number and files + share.files > MOST_MEMBERS:
            return shares[:number]
        files, size = files + share.files, size + share.size
        is_by_size = count == bundles_for(1, all_bytes, usual)
        is_full = size * count >= all_bytes if is_by_size else files * count >= all_files
        if count > 1 and is_full and (all_bytes - size >= usual / 2 or all_files > MOST_MEMBERS):
            return shares[: number + 1]
    return shares


def _is_more_coming(tx: Tx, tid: Id) -> bool:
    transformation, census = transformations.get(tx, tid), counters.census(tx, tid)
    is_unsent = FRESH in census.lanes or ParcelStatus.UNASSIGNED in census.parcels
    is_coming = is_unsent or transformation.feeder is FeederStatus.BUSY or queue.offers(tx, tid, cancelled_only=False)
    return transformation.status is Status.ACTIVE and bool(is_coming)
