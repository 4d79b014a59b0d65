"""The built-in backend's worker: which requests to offer the engine, and what to tidy afterwards."""

from collections.abc import Collection, Sequence

from parcelflow.contracts.backend import Worker
from parcelflow.model.clock import Id, Timer
from parcelflow.model.elements import Link
from parcelflow.model.records import Amount
from parcelflow.model.results import StepResult
from parcelflow.protocols import host
from parcelflow.runtime.identity import Identities
from parcelflow.transfer import cleanup, queue
from parcelflow.transfer.engine import Engine
from parcelflow.transfer.lease import unheld
from parcelflow.transfer.queue import Offer, WorkerSettings

_LIGHT = Amount(500, 64 << 20)
"""Requests are taken together while they stay within this. Heavier work is left for other workers, or for later."""
_MOST_PROCESSES, _MEMORY_PER_PROCESS = 8, 500_000_000


class TransferWorker(Worker):
    def __init__(self, settings: WorkerSettings, links: Sequence[Link], identities: Identities) -> None:
        self.settings, self.links, self.identities = settings, links, identities
        self.db, self.storages = identities.db, identities.storages
        self.processes = settings.processes or _processes_that_fit()

    def files_queued(self, tid: Id, on: str | None) -> int:
        offers = self.db.read(queue.offers, tid, on, cancelled_only=False)
        return sum(offer.files for offer in unheld(self.db, offers))

    def has_work(self, transformation: Id) -> bool:
        return bool(self.available(transformation))

    def tidy(self) -> None:
        cleanup.sweep_intermediates(self.identities)
        cleanup.sweep(self.identities, "")

    def is_working(self, tid: Id) -> bool:
        leased = [offer for offer in self.db.read(queue.offers, tid, cancelled_only=False) if offer.lease]
        return len(unheld(self.db, leased)) < len(leased)

    def available(
        self, tid: Id, on: str | None = None, *, cancelled_only: bool = False, but: Collection[Id] = ()
    ) -> list[Offer]:
        due = [
            offer for offer in self.db.read(queue.offers, tid, on, cancelled_only=cancelled_only) if offer.id not in but
        ]
        offers, files, size = list[Offer](), 0, 0
        for offer in unheld(self.db, due):
            if offers and (files >= _LIGHT.files or size + offer.size > _LIGHT.bytes):
                break
            offers.append(offer)
            files, size = files + offer.files, size + offer.size
        return offers

    def work(self, tid: Id, timer: Timer, on: str | None = None) -> StepResult:
        def offers(but: Collection[Id] = ()) -> list[Offer]:
            return [] if timer.expired else self.available(tid, on, but=but)

        self.storages.require_distinct()
        result = StepResult()
        while offers():
            result += Engine(self.identities, self.settings, self.links, tid, timer, on).run(offers)
        cleanup.sweep(self.identities, on)
        return result

    def wind_up_cancelled(self, tid: Id) -> None:
        """End the cancelled requests that no worker has. Nothing is copied or removed."""

        def offers(but: Collection[Id] = ()) -> list[Offer]:
            return self.available(tid, cancelled_only=True, but=but)

        while offers():
            Engine(self.identities, self.settings, self.links, tid, Timer(0), None).run(offers)


def _processes_that_fit() -> int:
    """Return one for each core. More than eight would wait for the packer, and use up a database's connections."""
    return max(min(host.cores(), host.memory() // _MEMORY_PER_PROCESS - 1, _MOST_PROCESSES), 1)
