"""Files and their copies: as the catalogue lists them, and as storage shows them."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, Protocol


class ReplicaState(StrEnum):
    GOOD = "Good"
    CORRUPT = "Corrupt"  # something else is under its name
    LOST = "Lost"  # nothing is under its name
    REMOVING = "Removing"  # a worker may delete it at any moment


class Replica(NamedTuple):
    state: ReplicaState = ReplicaState.GOOD
    registered: datetime | None = None
    modified: datetime | None = None  # as storage showed it; None where the catalogue does not keep it
    stamp: str | None = None
    verified: bool = False  # whether it was checksummed under that stamp


class File(NamedTuple):
    lfn: str
    size: int
    checksum: int | None
    created: datetime
    replicas: Mapping[str, Replica]

    @property
    def good(self) -> list[str]:
        """The storage elements whose replica counts as a copy."""
        return [se for se, replica in self.replicas.items() if replica.state is ReplicaState.GOOD]

    def after(self, sighting: "Sighting", now: datetime) -> "File":
        """The entry as it should be, given what was seen."""
        se, stat, old = sighting.se, sighting.stat, self.replicas.get(sighting.se)
        if old and old.state is ReplicaState.REMOVING:
            return self
        if stat is None:
            return self._with(se, old._replace(state=ReplicaState.LOST)) if old else self

        present = old if old and old.state is not ReplicaState.LOST else None
        registered = present.registered if present else now
        seen = Replica(ReplicaState.GOOD, registered, stat.modified, stat.stamp, sighting.checksum is not None)
        if self.checksum is None and sighting.vouched and self.replicas.keys() <= {se}:
            return File(self.lfn, stat.size, sighting.checksum, self.created, {se: seen})
        if stat.size != self.size or self._contradicts(sighting, present):
            return self._with(se, seen._replace(state=ReplicaState.CORRUPT, verified=False))
        if self.checksum is not None and sighting.checksum is None and present:
            return self  # if it has been touched, its old stamp makes the next user read it
        checksum = self.checksum if sighting.checksum is None else sighting.checksum
        return File(self.lfn, self.size, checksum, self.created, {**self.replicas, se: seen})

    def without(self, ses: Collection[str]) -> "File":
        return self._replace(replicas={se: replica for se, replica in self.replicas.items() if se not in ses})

    def _contradicts(self, sighting: "Sighting", old: Replica | None) -> bool:
        if self.checksum is not None:
            return sighting.checksum not in (None, self.checksum)
        if not (old and old.modified and sighting.stat):
            return False
        # With no checksum to go by, a new date means a rewrite, and a further one means its repair.
        return (old.modified != sighting.stat.modified) == (old.state is ReplicaState.GOOD)

    def _with(self, se: str, replica: Replica) -> "File":
        return File(self.lfn, self.size, self.checksum, self.created, {**self.replicas, se: replica})


class Stat(NamedTuple):
    """One fresh look at a file on storage."""

    size: int
    modified: datetime
    stamp: str  # differs once the file has been touched in any way
    identity: tuple[int, int] | None = None  # equal for two names of one file, where storage can tell


class Sighting(NamedTuple):
    """What was seen under an LFN's name on a storage element, for the catalogue to record."""

    lfn: str
    se: str
    stat: Stat | None  # None: nothing is there
    checksum: int | None = None  # if the file was read
    vouched: bool = False  # an operator says that a file which was never copied is right as it is now


class Reader(Protocol):
    """A storage element, for looking only. Every method raises StorageError rather than guess."""

    def look(self, lfn: str) -> Stat | None: ...

    def checksum(self, lfn: str) -> tuple[int, Stat]: ...

    def walk(self, directory: str, after: str | None = None) -> Iterator[tuple[str, Stat]]: ...

    def as_file(self, lfn: str, folder: Path) -> Path: ...

    def has_directory(self, directory: str) -> bool: ...
