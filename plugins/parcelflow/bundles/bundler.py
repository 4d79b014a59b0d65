"""Bundling the small files of many requests, under a lease on those. The engine does all else that they ask for."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import closing
from functools import partial

from parcelflow.bundles import writing
from parcelflow.bundles.registering import register
from parcelflow.bundles.writing import Planned, Sink, Sources
from parcelflow.database.bundles import Bundle
from parcelflow.model.batching import batched
from parcelflow.model.clock import EPOCH, Id
from parcelflow.model.elements import Link
from parcelflow.model.errors import StorageError
from parcelflow.model.files import File, Place, Stat
from parcelflow.model.locations import MOST_MEMBERS, typed_name
from parcelflow.model.results import StepResult
from parcelflow.protocols.background import in_background
from parcelflow.protocols.base import Storage
from parcelflow.protocols.progress import Stopped, ThreadProgress
from parcelflow.runtime.identity import Identities
from parcelflow.transfer import copying
from parcelflow.transfer.access import CheckedStorages
from parcelflow.transfer.attempt import Attempt
from parcelflow.transfer.journey import Journey, Phase, conclude, journeys_of
from parcelflow.transfer.landing import Landing
from parcelflow.transfer.lease import Lease
from parcelflow.transfer.links import Links
from parcelflow.transfer.operations import bundle_key, is_allowed, lfns_in
from parcelflow.transfer.queue import Offer, WorkerSettings

_TICK, _SECONDS_TO_STOP = 0.05, 3.0
_OVERSIZE = 0.2
"""A bundle may be larger than its `size` by this share, if that saves a small one."""


def bundles_for(files: int, size: int, usual: int) -> int:
    """Return over how many bundles to spread that much."""
    return max(math.ceil(size / usual - _OVERSIZE), math.ceil(files / MOST_MEMBERS), 1)


def cut(planned: Sequence[Planned], usual: int) -> Iterator[Sequence[Planned]]:
    """Cut files, in their order, into bundles of much the same size."""
    first, left = 0, sum(one.size for one in planned)
    while first < len(planned):
        count = bundles_for(len(planned) - first, left, usual)
        by_size = count == bundles_for(1, left, usual) > 1
        most = MOST_MEMBERS if by_size else math.ceil((len(planned) - first) / count)
        stop, size = first, 0
        while stop < min(len(planned), first + most):
            if by_size and stop > first and size + planned[stop].size / 2 > left / count:
                break
            stop, size = stop + 1, size + planned[stop].size
        yield planned[first:stop]
        first, left = stop, left - size


class Bundler(Sources[Attempt]):
    """One thread works on storage. The caller's watches it, and talks to the other users of the links."""

    def __init__(
        self, identities: Identities, settings: WorkerSettings, links: Sequence[Link], tid: Id, key: str
    ) -> None:
        self._db, self._catalogue, self._settings = identities.db, identities.catalogue, settings
        self._key, self._se = key, key.partition(" ")[0]
        self._lease, self._storages = Lease(self._db, settings.lease), CheckedStorages(identities)
        self._links = Links(self._db, links, self._storages.elements, self._lease, tid)
        self._landing = Landing(self._db, self._storages, self._lease, self._links)
        self.inheritance = self._landing.copier.inheritance
        self._waiting: dict[str, Journey] = {}
        self._sources = set[str]()
        self._result = StepResult()

    def run(self, offers: Sequence[Offer]) -> StepResult:
        with self._lease.held(), closing(self._links):
            requests = self._lease.take(offers)
            journeys = {request.id: journeys_of(request) for request in requests}
            planned = self._plan([journey for some in journeys.values() for journey in some])
            policy = self._storages.elements[self._se].bundle if planned else None
            try:
                for some in cut(planned, policy.size) if policy else ():
                    self._watch(partial(self._write, some))
            except StorageError as error:
                self._fail_all(error)
            except Stopped:
                pass  # what is still wanted goes back to the queue
            for request in requests:
                conclude(request, journeys[request.id], self._settings, self._storages.elements)
                self._result.attempts_failed += sum(journey.failure is not None for journey in journeys[request.id])
            if requests:
                self._lease.hand_back(requests)
        return self._result

    def inspect(self, lfns: Sequence[str]) -> list[Attempt]:
        files, journeys = self._catalogue.files(lfns), (self._waiting[lfn] for lfn in lfns if lfn in self._waiting)
        attempts = [journey.attempt(journey.todo[0], files) for journey in journeys]
        for attempt in attempts:
            self._storages.expect_reads(attempt.file)
        return attempts

    def is_far(self, inspection: Attempt) -> bool:
        return any(self._storages.kind(se).is_remote for se in copying.sources(inspection, self._storages)[:1])

    def read(self, inspection: Attempt, sink: Sink) -> None:
        def send(source: Storage) -> None:
            if source.name not in self._sources:
                self._links.occupy(source.name, self._se)
                self._sources.add(source.name)
            pace = self._links.traffic(source.name, [self._se]).pace
            sink(source, *copying.open_source(inspection, source, pace))

        with inspection.catching():
            inspection.require_as_packed(self._se)
            inspection.put_off = not is_allowed(inspection.operation, inspection.file, self._storages)
            if not inspection.put_off:
                self._landing.copier.from_any(inspection, send)

    def record(self, inspections: Sequence[Attempt]) -> None:
        self._landing.register(inspections)
        for attempt in (attempt for attempt in inspections if attempt.errors or attempt.put_off):
            self._waiting.pop(attempt.file.lfn).note(Phase.COPY, attempt, ran=True)
        for error in (error for attempt in inspections for error in attempt.errors if error.outage):
            raise error

    def _plan(self, journeys: Sequence[Journey]) -> list[Planned]:
        planned = []
        for some in batched(journeys):
            files = self._catalogue.files(lfns_in(operation for journey in some for operation in journey.todo))
            for journey in some:
                journey.catch_up(files, self._storages.elements)
                if not (journey.todo and journey.waits_for_bundle and bundle_key(journey.todo[0]) == self._key):
                    continue
                file, self._waiting[journey.lfn] = files[journey.lfn], journey
                planned.append(Planned(journey.lfn, file.size, file.type))
        return sorted(planned)

    def _write(self, planned: Sequence[Planned]) -> None:
        if not self._storages.allows(self._se, "write"):
            return self._put_off(planned)
        self._storages.create_root_if_new(self._se)
        target = self._storages[self._se]
        planned = self._without_loose_files(target, planned)

        def pace(block: bytes) -> Iterator[bytes]:
            return self._links.traffic(self._se, sorted(self._sources)[: target.is_remote]).pace(block)

        writing.write(self._db, target, planned, self, partial(self._register, target), pace_of_reading_back=pace)
        return self._put_off(planned)  # those that have changed since they were planned

    def _without_loose_files(self, target: Storage, planned: Sequence[Planned]) -> list[Planned]:
        """A file that has a member's own name there is taken on, or else refused, as it is where nothing is bundled."""
        for some in batched(planned):
            stats = target.look_at_many([typed_name(one.lfn, one.type) for one in some], expected=False)
            there = self.inspect([one.lfn for one in some if stats[typed_name(one.lfn, one.type)]])
            attempts = [one for one in there if not (self._se in one.file.replicas or one.file.first_created)]
            for attempt in attempts:
                with attempt.catching():
                    self._landing.adopt(attempt)
            self._landing.register(attempts)
            for attempt in (attempt for attempt in attempts if attempt.landed or attempt.errors):
                (journey := self._waiting.pop(attempt.file.lfn)).note(Phase.COPY, attempt, ran=True)
                journey.waits_for_bundle = False
        return [one for one in planned if one.lfn in self._waiting]

    def _register(self, target: Storage, bundle: Bundle, stat: Stat) -> None:
        for error in self._storages.ask_again([self._se]).values():
            raise error
        for row in register(self._db, bundle, stat, Place.DISK if target.tape else None):
            journey = self._waiting.pop(row.lfn)
            journey.todo.pop(0)
            journey.waits_for_bundle = False
            self._result.copies_made += 1
            self._result.bytes_written += row.size

    def _put_off(self, planned: Sequence[Planned]) -> None:
        """Leave those of these files that still wait to the packer."""
        for journey in filter(None, (self._waiting.pop(one.lfn, None) for one in planned)):
            journey.todo.clear()

    def _fail_all(self, error: StorageError) -> None:
        journeys, self._waiting = self._waiting, {}
        for journey in journeys.values():
            operation = journey.todo[0]
            file = File(operation.lfn, operation.size, None, EPOCH, {})
            journey.note(Phase.COPY, Attempt(file, journey.request, operation, errors=[error]), ran=True)

    def _watch(self, work: Callable[[], None]) -> None:
        """Run `work`, and give it up if it hangs, or if all that it is for has been cancelled."""
        own = ThreadProgress()
        result = in_background(lambda: own.run(work))
        try:
            while not wait([result], _TICK).done:
                self._storages.read_bans_if_due()
                self._links.exchange_if_due()
                if not self._lease.certain or all(request.cancelled for request in self._lease.requests.values()):
                    raise Stopped
                if error := self._storages.why_hung(own):
                    raise error
        except BaseException:
            own.abandoned = True
            wait([result], _SECONDS_TO_STOP)
            raise
        result.result()
