"""One go at one step for one file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from parcelflow.model import clock
from parcelflow.model.backend import AlarmKind
from parcelflow.model.errors import StorageError
from parcelflow.model.files import File, ReplicaState, Sighting, Stat
from parcelflow.model.lfn import parse_checksum
from parcelflow.model.records import CONFLICT, Reason
from parcelflow.model.request import Step
from parcelflow.storage.base import Storage


@dataclass
class Attempt:
    step: Step
    file: File  # with the sightings below applied
    sightings: list[Sighting] = field(default_factory=list)
    errors: list[StorageError] = field(default_factory=list)
    landed: list[str] = field(default_factory=list)
    products: list["Attempt"] = field(default_factory=list)  # of a step that makes new files
    bytes_written: int = 0
    stage: AlarmKind = AlarmKind.TRANSFER

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except StorageError as error:
            self.errors.append(error)

    def see(self, se: str, stat: Stat | None, checksum: int | None = None) -> None:
        sighting = Sighting(self.file.lfn, se, stat, checksum)
        self.sightings.append(sighting)
        self.file = self.file.after(sighting, clock.now())

    def look(self, storage: Storage) -> Stat:
        """The registered replica there, if it is still plausibly the file. If not, it is flagged."""
        se, stat = storage.name, storage.look(self.file.lfn)
        listed = self.file.replicas.get(se)
        self.see(se, stat)
        if stat is None:
            raise StorageError(se, f"the file is missing from {se}", "the catalogue listed it there", permanent=True)
        if stat.size != self.file.size:
            raise differs(se, f"it has {stat.size:,} bytes, not {self.file.size:,}")
        if self.file.checksum is None and se not in self.file.good:
            raise differs(se, "it was modified after it was registered")
        if listed and listed.state is ReplicaState.CORRUPT and listed.stamp == stat.stamp:
            raise differs(se, "it has not changed since that was found")
        self.require_as_packed(se)
        return stat

    def require_as_packed(self, se: str) -> None:
        """Raise unless the file is still the one that the packer decided on."""
        file, step = self.file, self.step
        if file.conflicting:
            raise StorageError(file.conflicting[0], CONFLICT.cause, remedy=CONFLICT.remedy, permanent=True)
        checksums = {file.checksum, parse_checksum(step.checksum)} - {None}
        if file.lfn == step.lfn and (file.size != step.size or len(checksums) > 1):
            raise StorageError(
                se, "the file does not have the size or checksum that it was packed with", permanent=True
            )

    def discount(self, error: StorageError) -> None:
        """Take back all that was seen and done at a storage element that turns out to have gone meanwhile."""
        se = error.se
        if any(sighting.se == se for sighting in self.sightings) or any(other.se == se for other in self.errors):
            self.sightings = [sighting for sighting in self.sightings if sighting.se != se]
            self.landed = [other for other in self.landed if other != se]
            self.errors = [*(other for other in self.errors if other.se != se or other.outage), error]

    @property
    def permanent(self) -> bool:
        return all(error.permanent for error in self.errors)

    @property
    def outage(self) -> bool:
        return not self.permanent and all(error.outage or error.permanent for error in self.errors)

    @property
    def reason(self) -> Reason:
        self.errors.sort(key=lambda error: error.permanent)  # first what the retries are for
        first = self.errors[0]
        return Reason(first.cause, first.detail, first.remedy, tuple(dict.fromkeys(error.se for error in self.errors)))


def differs(se: str, detail: str) -> StorageError:
    return StorageError(se, f"the file at {se} is corrupt or was rewritten", detail, permanent=True)


def wrong_checksum(se: str, found: int, expected: int) -> StorageError:
    return differs(se, f"its adler32 is {found:08x}, not {expected:08x}")
