"""Choosing the copy of a file that a person or a program should read, and reading it."""

import math
import os
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from parcelflow.core.runtime import Runtime
from parcelflow.database import bans
from parcelflow.model.elements import link_between, why_closed
from parcelflow.model.errors import ConfigError, StorageError, UnavailableError, UsageError
from parcelflow.model.files import File, Place, Sighting, Stat
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.settings import unknown
from parcelflow.protocols.base import Storage
from parcelflow.staging.requests import stagers

T = TypeVar("T")


class Copies:
    """The reader's host may lack a mount or a credential, so its own failure to reach an element is never recorded."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._elements = runtime, runtime.installation.storage
        self._identities, self._bans = replace(runtime.identities, writes=False), runtime.db.read(bans.current)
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
        """Return the address of the best copy that the catalogue has online. Storage is not asked."""
        online = (se for se in self.nearest_first(file, among) if not self._is_listed_offline(file, se))
        return next((self._runtime.storages.url(se, file.lfn) for se in online), None)

    def expect(self, files: Collection[File]) -> None:
        for se, expected in self._runtime.storages.expected.items():
            expected.add(file.lfn for file in files if se in file.good)

    def from_any(self, file: File, read: Callable[[Storage], T]) -> T:
        """Call `read` on each copy that is there and looks as it should, until one works. Raises StorageError."""
        errors = []
        for se in self.nearest_first(file):
            try:
                storage = self._open(se)
                if not (stat := storage.look(file.lfn)) or _has_changed(file, se, stat):
                    self.report(file, se, stat)
                    raise storage.error(Why.CHANGED if stat else Why.MISSING)
                if storage.is_offline(file.lfn):
                    raise StorageError(se, self._only_on_tape(se))
                return self._runtime.storages.in_time(se, read)
            except StorageError as error:
                if error.se != se:  # the fault is at the reader's own end
                    raise
                errors.append(error)
        closures = filter(None, map(self._why_unusable, file.good))
        raise errors[-1] if errors else StorageError("", next(closures, Why.NO_READABLE_COPY()))

    def report(self, file: File, se: str, stat: Stat | None, checksum: int | None = None) -> None:
        """Record a copy that was found missing or different, if the element is still itself and we may write."""
        self._identities.confirm(se)
        with suppress(ConfigError, UnavailableError):
            self._runtime.catalogue.record([Sighting(file.lfn, se, stat, checksum, listed=file.replicas[se])])

    def _open(self, se: str) -> Storage:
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


def _has_changed(file: File, se: str, stat: Stat) -> bool:
    """Until a file has a checksum, only its date can give a rewrite away."""
    replica = file.replicas[se]
    goes_by_date = file.checksum is None and not replica.is_unseen
    return stat.size != file.size or (goes_by_date and replica.modified not in (None, stat.modified))
