"""One go at one step for one file."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from parcelflow.contracts.backend import AlarmKind
from parcelflow.contracts.request import FileOperation
from parcelflow.model import clock
from parcelflow.model.errors import StorageError
from parcelflow.model.files import File, Place, ReplicaState, Sighting, Stat
from parcelflow.model.lfn import parse_checksum
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.protocols.base import Storage
from parcelflow.transfer.queue import LeasedRequest


@dataclass
class Attempt:
    request: LeasedRequest
    operation: FileOperation
    file: File  # with the sightings below applied
    sightings: list[Sighting] = field(default_factory=list)
    errors: list[StorageError] = field(default_factory=list)
    stage: AlarmKind = AlarmKind.TRANSFER
    put_off: bool = False  # by a ban, the installation file or a wait for tape, so the packer has to decide again
    set_aside_at: list[str] = field(default_factory=list)
    # Of a copy
    landed: list[str] = field(default_factory=list)
    products: list["Attempt"] = field(default_factory=list)  # of a step that makes new files
    bytes_written: int = 0
    # Of a removal
    to_remove: dict[str, Stat | None] | None = None  # how each copy looked when it was verified; None if it was gone
    survivors: dict[str, Stat] = field(default_factory=dict)  # how the copies that it relies on looked
    verified_at: float = 0.0
    marked: bool = False
    outdated: bool = False  # by the time of the deletion, so it has to be verified again
    gone: list[str] = field(default_factory=list)

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except StorageError as error:
            self.errors.append(error)

    def see(self, se: str, stat: Stat | None, checksum: int | None = None, place: Place | None = None) -> None:
        sighting = Sighting(self.file.lfn, se, stat, checksum, place=place)
        self.sightings.append(sighting)
        self.file = self.file.after(sighting, clock.now())

    def look(self, storage: Storage) -> Stat:
        """Look at the registered copy and return its stat. A copy that is missing or has changed is flagged."""
        se, stat = storage.name, storage.look(self.file.lfn)
        listed = self.file.replicas.get(se)
        self.see(se, stat)
        if stat is None:
            raise refusal(se, Why.MISSING)
        if stat.size != self.file.size:
            raise refusal(se, Why.OTHER_SIZE, found=stat.size, expected=self.file.size)
        still_corrupt = listed and listed.state is ReplicaState.CORRUPT and listed.stamp == stat.stamp
        if still_corrupt or (self.file.checksum is None and se not in self.file.good):
            raise refusal(se, Why.CHANGED)
        self.require_as_packed(se)
        return stat

    def require_as_packed(self, se: str) -> None:
        """Raise unless the file is still the one that the packer decided on."""
        file, operation = self.file, self.operation
        if file.conflicting:
            raise refusal(file.conflicting[0], Why.CONFLICT)
        checksums = {file.checksum, parse_checksum(operation.checksum)} - {None}
        if file.lfn == operation.lfn and (file.size != operation.size or len(checksums) > 1):
            raise refusal(se, Why.NOT_AS_PACKED)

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
        return self.errors[0].reason.at(*dict.fromkeys(error.se for error in self.errors))


def elements_used(attempts: Iterable[Attempt]) -> set[str]:
    """Return the storage elements at which these attempts have seen or done anything."""
    used = set[str]()
    for attempt in attempts:
        used.update(attempt.to_remove or (), attempt.gone)
        used.update((sighting.se for sighting in attempt.sightings), (error.se for error in attempt.errors))
    return used


def refusal(se: str, why: Why, **fields: object) -> StorageError:
    """Return an error that another attempt would only meet again."""
    return StorageError(se, why(se=se, **fields), permanent=True)
