"""Choosing the copy of a file that a person or a program should read, and reading it."""

import math
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

from parcelflow.database import elements
from parcelflow.model import trust
from parcelflow.model.checksums import Hasher
from parcelflow.model.elements import link_between, why_closed
from parcelflow.model.errors import ConfigError, StorageError, UnavailableError, UsageError
from parcelflow.model.files import File, Place, ReplicaState, Stat, names_at
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.settings import unknown
from parcelflow.protocols.base import Storage
from parcelflow.replicas.inspection import Inspection
from parcelflow.runtime import Runtime
from parcelflow.staging.requests import stagers

T = TypeVar("T")


class Copies:
    """The reader's host may lack a mount or a credential, so its own failure to reach an element is never recorded."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._elements = runtime, runtime.installation.storage
        self._identities, self._bans = replace(runtime.identities, writes=False), runtime.db.read(elements.bans)
        self._site = os.environ.get("PARCELFLOW_SITE") or None
        if self._site not in (None, *(sites := {element.site for element in self._elements.values() if element.site})):
            raise UsageError(f"PARCELFLOW_SITE: {unknown('site', str(self._site), sites)}")
        self._outages: dict[str, StorageError | None] = {}
        self._opening = {se: threading.Lock() for se in self._elements}

    def nearest_first(self, file: File, among: Collection[str] = ()) -> list[str]:
        """Return the SEs with a good copy that may be read: disks before tape, and then by their distance."""
        usable = (se for se in file.good if se in (among or file.good) and not self._why_unusable(se))
        return sorted(usable, key=lambda se: (self._elements[se].tape, self._distance(se), se))

    def url(self, file: File, among: Collection[str] = ()) -> str | None:
        """Return the address of the best copy that the catalogue has online. A member of a bundle has none."""
        online = (se for se in self.nearest_first(file, among) if not self._is_listed_offline(file, se))
        online = (se for se in online if not file.replicas[se].member)
        return next((self._runtime.storages.url(se, file.name_at(se)) for se in online), None)

    def expect(self, files: Collection[File]) -> None:
        for se, expected in self._runtime.storages.expected.items():
            expected.add(names_at(files, se))

    def from_any(self, inspection: Inspection, read: Callable[[Storage, Stat], T]) -> T:
        """Call `read` on each copy that is there and looks as it should, until one works. Raises StorageError."""
        errors = []
        for se in self._candidates(inspection.file):
            try:
                return self._runtime.storages.in_time(self.open(se).name, partial(self._try, inspection, read))
            except StorageError as error:
                if error.se != se:  # the fault is at the reader's own end
                    raise
                errors.append(error)
        closures = filter(None, map(self._why_unusable, inspection.file.good))
        raise errors[-1] if errors else StorageError("", next(closures, Why.NO_READABLE_COPY()))

    def record(self, inspections: Iterable[Inspection]) -> None:
        """Record what was seen at the elements that are still themselves, if we may write to the database."""
        by_se = defaultdict(list)
        for inspection in inspections:
            while inspection.sightings:
                by_se[inspection.sightings[0].se].append(inspection.sightings.pop(0))
        for se, sightings in by_se.items():
            with suppress(ConfigError, StorageError, UnavailableError):
                self._identities.confirm(se)
                self._runtime.catalogue.record(sightings)

    def _candidates(self, file: File) -> list[str]:
        """Return the good copies, and then as a last resort those that could not be read the last time."""
        unreadable = (se for se, replica in file.replicas.items() if replica.state is ReplicaState.UNREADABLE)
        return [*self.nearest_first(file), *(se for se in unreadable if not self._why_unusable(se))]

    def _try(self, inspection: Inspection, read: Callable[[Storage, Stat], T], storage: Storage) -> T:
        se, name, listed = storage.name, inspection.file.name_at(storage.name), inspection.file.replicas[storage.name]
        stat = storage.look(name)
        if not stat or (listed.stamp != stat.stamp if listed.evidence else stat.size != inspection.file.size):
            inspection.see(se, stat)
        if not stat or stat.size != inspection.file.size:
            raise storage.error(Why.CHANGED if stat else Why.MISSING)
        # Among copies that nobody has read, only its date gives away the one that somebody has rewritten.
        if not inspection.file.checksums and inspection.file.replicas[se].modified not in (None, stat.modified):
            raise storage.error(Why.CHANGED)
        if storage.is_offline(name):
            raise StorageError(se, self._only_on_tape(se))
        return read(storage, stat)

    def open(self, se: str) -> Storage:
        with self._opening[se]:
            if se not in self._outages:
                self._outages[se] = None
                try:
                    self._identities.confirm(se)
                except StorageError as error:
                    self._outages[se] = error
                except ConfigError as error:
                    self._outages[se] = StorageError(se, Reason(str(error)))
        if outage := self._outages[se]:
            raise StorageError(se, outage.reason, outage=True)
        return self._runtime.storages[se]

    def _why_unusable(self, se: str) -> Reason | None:
        return why_closed(se, "read", self._elements, self._bans) or (
            None if self._elements[se].url else Why.NO_URL(se=se)
        )

    def _is_listed_offline(self, file: File, se: str) -> bool:
        return self._elements[se].tape_system is not None and file.replicas[se].place not in (Place.DISK, Place.BOTH)

    def _distance(self, se: str) -> tuple[float, bool]:
        site, is_remote = self._elements[se].site, "://" in self._runtime.storages.roots[se]
        link = link_between(self._runtime.installation.links, site, self._site)
        return 0 if site and site == self._site else link.cost if link else math.inf, is_remote

    def _only_on_tape(self, se: str) -> Reason:
        return Why.ONLY_ON_TAPE(se=se, name=self._stager)

    @cached_property
    def _stager(self) -> str:
        with suppress(ConfigError):  # a reader need not have the transformations
            for name in stagers(self._runtime.definitions):
                return name
        return "NAME"


def _names(file: File) -> dict[str, str]:
    return {se: file.name_at(se) for se in file.good}


def require_good(inspection: Inspection, se: str) -> None:
    """Raise unless the copy, which has just been read, was the file."""
    if se not in inspection.file.good:
        found, expected = inspection.sightings[-1].checksum, inspection.file.checksum
        why = Why.OTHER_BYTES(se=se, found=found, expected=expected) if found != expected else Why.CHANGED(se=se)
        raise StorageError(se, why)


class FileReader:
    """Reads ranges of one file, each from the nearest copy that can give it.

    A copy that has been touched since it was verified is read whole first. Ranges that run from the first byte to the
    last are checksummed, and the last of them fails if they were not the file.
    """

    def __init__(self, runtime: Runtime, file: File) -> None:
        self._runtime, self._copies, self._inspection = runtime, Copies(runtime), Inspection(file)
        self._hasher, self._sources = Hasher(), set[str]()
        try:
            self._copies.from_any(self._inspection, self._require_servable)
        finally:
            self._copies.record([self._inspection])
        self.file = self._inspection.file

    def read(self, start: int, stop: int) -> bytes:
        try:
            return self._copies.from_any(self._inspection, partial(self._read_from, start, stop))
        except StorageError:
            if not self._follow():
                raise
            return self._copies.from_any(self._inspection, partial(self._read_from, start, stop))
        finally:
            self._copies.record([self._inspection])

    def _follow(self) -> bool:
        """Take the file's entry afresh, since its copies may have moved. False unless it is still the same file."""
        file = self._runtime.catalogue.files([self.file.lfn]).get(self.file.lfn)
        if not file or _names(file) == _names(self._inspection.file) or not self._is_same(file):
            return False
        self._copies, self._inspection.file = Copies(self._runtime), file
        return True

    def _is_same(self, file: File) -> bool:
        if self.file.checksums:
            return not self.file.differs_from(file.size, file.checksums)
        return file.size == self.file.size and file.created == self.file.created

    def _require_servable(self, storage: Storage, stat: Stat) -> None:
        if not trust.may_be_served(self._inspection.file, storage.name, stat):
            self._inspection.read_through(storage, stat)
            require_good(self._inspection, storage.name)

    def _read_from(self, start: int, stop: int, storage: Storage, stat: Stat) -> bytes:
        se, name = storage.name, self._inspection.file.name_at(storage.name)
        self._require_servable(storage, stat)
        content = storage.read_part(name, start, stop)
        if len(content) != stop - start or storage.look(name) != stat or not self._is_same(self._inspection.file):
            raise storage.error(Why.CHANGING)
        if start <= self._hasher.size < stop:
            self._hasher.add(content[self._hasher.size - start :])
            self._sources.add(se)
        if self._hasher.size == stop == self.file.size:
            self._check_whole(storage, stat, start)
        return content

    def _check_whole(self, storage: Storage, stat: Stat, start: int) -> None:
        checksums = self._hasher.checksums
        if self._inspection.file.checksums.contradicts(checksums):
            if self._sources == {storage.name}:
                self._inspection.see(storage.name, stat, checksums)
            if not start:  # nothing has been given out yet, so another copy may do
                self._hasher, self._sources = Hasher(), set()
            raise storage.error(Why.CHANGED)
