"""The state and result of one phase for one file."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from parcelflow.contracts.backend import AlarmKind
from parcelflow.contracts.request import FileOperation
from parcelflow.model.errors import StorageError
from parcelflow.model.files import Place, ReplicaState, Sighting, Stat
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.protocols.base import Storage
from parcelflow.protocols.reading import Pace, unpaced
from parcelflow.replicas.inspection import Inspection
from parcelflow.transfer.queue import LeasedRequest


class PutOff(Exception):  # noqa: N818 - an ordinary outcome, which never leaves the engine
    """Something has come to light that the packer did not know, so it has to decide again."""


@dataclass
class Attempt(Inspection):
    request: LeasedRequest
    operation: FileOperation
    errors: list[StorageError] = field(default_factory=list)
    stage: AlarmKind = AlarmKind.TRANSFER
    put_off: bool = False  # by a ban, the installation file or `PutOff`, so the packer has to decide again
    set_aside_at: list[str] = field(default_factory=list)
    # Of a copy
    landed: list[str] = field(default_factory=list)
    products: list["Attempt"] = field(default_factory=list)  # of a step that makes new files
    bytes_written: int = 0
    # Of a removal
    to_remove: dict[str, Stat | None] | None = None  # how each copy looked when it was verified; None if it was gone
    survivors: dict[str, Stat] = field(default_factory=dict)  # how the copies that it relies on looked
    marked: bool = False
    has_stayed: bool = False  # it was marked, and is known not to have been deleted
    gone: list[str] = field(default_factory=list)

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except StorageError as error:
            self.errors.append(error)
        except PutOff:
            self.put_off = True

    def require_intact(self, storage: Storage) -> Stat:
        """Look at the registered copy and return its stat. Raises if it is missing, or is seen to be another file."""
        se, listed = storage.name, self.file.replicas[storage.name]
        if not (stat := self.look(storage)):
            raise refusal(se, Why.MISSING)
        if stat.size != self.file.size:
            raise refusal(se, Why.OTHER_SIZE, found=stat.size, expected=self.file.size)
        still_corrupt = listed.state is ReplicaState.CORRUPT and listed.stamp == stat.stamp
        if still_corrupt or (not self.file.checksums and se not in self.file.good):
            raise refusal(se, Why.CHANGED)
        self.require_as_packed(se)
        if not self.file.checksums and listed.stamp and listed.modified != self.file.replicas[se].modified:
            raise PutOff  # it has been written to since it was fed, so its writer may not have finished
        return stat

    def checked_blocks(self, storage: Storage, stat: Stat, pace: Pace = unpaced) -> Generator[bytes]:
        """Yield a copy's blocks. If that ends without an error, they were the file that the packer decided on."""
        yield from self.blocks(storage, stat, pace)
        self.require_verified(storage.name)

    def require_verified(self, se: str) -> None:
        """Raise unless the copy, which has just been read, was the file."""
        if se not in self.file.good:
            found, expected = self.sightings[-1].checksum, self.file.checksum
            if found is None or expected is None or found == expected:
                raise refusal(se, Why.CHANGED)
            raise refusal(se, Why.OTHER_BYTES, found=found, expected=expected)
        self.require_as_packed(se)

    def require_as_packed(self, se: str) -> None:
        """Raise unless the file is still the one that the packer decided on."""
        file, operation = self.file, self.operation
        if file.conflicting:
            raise refusal(file.conflicting[0], Why.CONFLICT)
        if file.lfn == operation.lfn and file.differs_from(operation.size, operation.checksums):
            raise refusal(se, Why.NOT_AS_PACKED)

    def locate(self, storage: Storage) -> Place | None:
        """Return the copy's place, and note it. None if the element has no tape system to ask."""
        if not storage.tape:
            return None
        se, name = storage.name, self.file.name_at(storage.name)
        if not (place := storage.tape.place(name)):
            raise storage.error(Why.NO_PLACE, outage=True)
        if place is not self.file.replicas[se].place:
            self.see(se, storage.look(name), place=place)
        if place is Place.LOST:
            raise refusal(se, Why.LOST_ON_TAPE)
        return place

    def is_online(self, storage: Storage) -> bool:
        """Say whether the copy may be read. A worker never waits for tape itself."""
        place = self.locate(storage)
        return not place or place.is_online

    def _note(self, sighting: Sighting) -> None:
        """The parcel has claimed the file, so its sightings stand, and a removal that it began is its own to undo."""
        self.file = self.file.reclaimed(sighting)
        super()._note(sighting._replace(listed=None))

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
