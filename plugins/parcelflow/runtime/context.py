"""The read-only context that plugins are given. `parcelflow.contracts.context` documents it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import TypeVar

from parcelflow.contracts.tape import Location
from parcelflow.database import (
    counters,
    elements,
    inputs,
    losses,
    marks,
    parcels,
    plugin_state,
    rounds,
    transformations,
    unmet_goals,
)
from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.descriptors import Json
from parcelflow.model.elements import Access, Ban, why_closed
from parcelflow.model.errors import StorageError
from parcelflow.model.files import Reader, Stat
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Amount, Input, StagingRequest, Transformation
from parcelflow.protocols.base import Storage
from parcelflow.runtime import Runtime

T = TypeVar("T")


class RuntimeContext:
    def __init__(
        self, runtime: Runtime, transformation: Transformation, outages: dict[str, Reason] | None = None
    ) -> None:
        """`outages` collects the storage elements that do not answer.

        Contexts that share it wait for each only once.
        """
        self.outages = {} if outages is None else outages
        self._identities = runtime.identities
        self._confirmed: set[str] = set()
        self.transformation = transformation
        self.now = clock.now()
        self.folder = runtime.folder
        self.elements = runtime.installation.storage
        self.links = runtime.installation.links
        self.catalogue = runtime.catalogue
        self.backend_checks_before_removing = runtime.installation.backend.checks_before_removing
        self._storages = runtime.storages
        self._holds = runtime.holds
        self._read = runtime.db.read

    @cached_property
    def bans(self) -> Mapping[str, Ban]:
        return self._read(elements.bans)

    @cached_property
    def reassigned(self) -> Mapping[str, datetime]:
        times = self.recall([plugin_state.REASSIGNED]).get(plugin_state.REASSIGNED, {})
        return {se: datetime.fromisoformat(time) for se, time in times.items()}

    def closed(self, se: str, access: Access | None = None) -> Reason | None:
        if reason := why_closed(se, access, self.elements, self.bans):
            return reason
        if not self.elements[se].queue:  # one with a queue may be within reach only of that queue's workers
            with suppress(StorageError):
                self._require_open(se)
        return self.outages.get(se)

    def storage(self, se: str) -> Reader:
        self._confirmed.discard(se)
        self._require_open(se, "read")
        return self._storages[se]

    def look(self, se: str, lfns: Sequence[str], *, expected: bool = True) -> dict[str, Stat | None]:
        stats = self._ask(se, lambda storage: storage.look_at_many(lfns, expected=expected))
        if not all(stats.values()):  # the disk may have gone meanwhile
            self._confirmed.discard(se)
            self._require_open(se)
        return stats

    def checksum(self, se: str, lfn: str) -> int:
        checksum = self._ask(se, lambda s: s.offline_checksum(lfn) if s.is_offline(lfn) else s.checksum(lfn)[0])
        if checksum is None:
            raise StorageError(se, Why.UNPROVEN_ON_TAPE(se=se), permanent=True)
        return checksum

    def open_for_writing(self, se: str, lfns: Collection[str], suspects: Collection[str] = ()) -> set[str]:
        if self.elements[se].url and not self.elements[se].queue:
            with suppress(StorageError):  # whoever needs the element next reports that
                return self._storages.in_time(se, lambda storage: storage.open_for_writing(lfns, suspects))
        return set()

    def locate(self, se: str, lfns: Collection[str]) -> dict[str, Location]:
        """Ask the tape system of `se` where files are. If it is down, `se` is closed and nothing is returned."""
        try:
            self._require_open(se)
            return self._identities.locate(se, lfns)
        except StorageError as error:
            if se not in self.bans:
                self.outages[se] = error.reason
            return {}

    def _ask(self, se: str, call: Callable[[Storage], T]) -> T:
        self._require_open(se)
        try:
            return self._storages.in_time(se, call)
        except StorageError as error:
            if not error.permanent:
                self.outages[se] = error.reason
            raise

    def _require_open(self, se: str, access: Access | None = None) -> None:
        reason = why_closed(se, access, self.elements, self.bans) or self.outages.get(se)
        if not reason and se not in self._confirmed:
            try:
                self._identities.confirm(se)
                self._confirmed.add(se)
            except StorageError as error:
                reason = self.outages[se] = error.reason
        if reason:
            raise StorageError(se, reason, outage=True)

    def recall(self, keys: Collection[str], of: str | None = None) -> dict[str, Json]:
        return self._read(plugin_state.recall, self._id(of), keys) if keys else {}

    def other(self, name: str) -> Transformation | None:
        return self._read(transformations.find, name)

    def dependants(self) -> list[Transformation]:
        return [other for other in self._read(transformations.every) if self.transformation.name in other.depends_on]

    def inputs(self, of: str | None = None, after: Id = b"") -> Iterator[list[Input]]:
        tid = self._id(of)
        while page := self._read(inputs.page, tid, after):
            yield page
            after = page[-1].id

    def inputs_for(self, lfns: Collection[str], of: str | None = None) -> dict[str, list[Input]]:
        found = defaultdict(list)
        for input_ in self._read(inputs.for_lfns, self._id(of), lfns):
            found[input_.lfn].append(input_)
        return dict(found)

    def under_way(self, lfns: Collection[str], of: str | None = None) -> set[str]:
        return self._read(inputs.under_way, self._id(of), lfns)

    def marks(self, consumer: str, lfns: Collection[str]) -> dict[str, datetime]:
        return self._read(marks.find, consumer, lfns)

    def added_since(self, moment: datetime) -> dict[str, Amount]:
        return self._read(parcels.added_since, self.transformation.id, moment)

    def replaced(self, since: datetime | None = None) -> dict[str, Amount]:
        return self._read(rounds.tally, self.transformation.id).replaced_at(since)

    def losses(self, lfns: Collection[str]) -> Mapping[str, Collection[str]]:
        return self._read(losses.dates, lfns)

    def broken(self, lfns: Collection[str]) -> set[str]:
        return self._read(unmet_goals.among, lfns).get(self.transformation.id, set())

    def others_free_at(self, ses: Collection[str]) -> bool:
        rows = self._read(counters.traffic).rows.items()
        return any(delta.files_freed and se in ses and tid != self.transformation.id for (tid, _, se), delta in rows)

    def staging_requests(self, of: str | None = None) -> list[StagingRequest]:
        return self._read(self._holds.requests, self._id(of))

    def staging_files(self, request: str, of: str | None = None, after: str = "") -> Iterator[list[str]]:
        tid = self._id(of)
        while page := self._read(self._holds.files, tid, request, after):
            yield page
            after = page[-1]

    def holds(self, lfns: Collection[str]) -> dict[tuple[str, str], str]:
        return self._read(self._holds.live_holds, lfns, self.now)

    def temporary(self, lfns: Collection[str]) -> set[tuple[str, str]]:
        return self._read(self._holds.temporary, lfns)

    def _id(self, of: str | None) -> Id:
        """Return a transformation's id. One that has not run yet gets an id under which nothing is stored."""
        found = self.transformation if of is None else self.other(of)
        return found.id if found else bytes(16)
