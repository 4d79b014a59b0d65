"""Files and their copies: as the catalogue lists them, and as storage shows them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, Protocol

from parcelflow.model.reasons import Reason

Copy = tuple[str, str]
"""An LFN and a storage element."""


class ReplicaState(StrEnum):
    GOOD = "Good"
    CORRUPT = "Corrupt"  # it is known to be bad, so it may be set aside and replaced
    CONFLICTING = "Conflicting"  # it differs from the catalogue, and only a person can say which is right
    LOST = "Lost"  # nothing is under its name
    REMOVING = "Removing"  # a worker may delete it at any moment
    UNDECLARED = "Undeclared"  # its storage element is not in the installation file; this is never stored


DAMAGED = (ReplicaState.CORRUPT, ReplicaState.CONFLICTING, ReplicaState.LOST)


class Place(StrEnum):
    """Where a tape system says that a copy is."""

    DISK = "disk"  # only in its disk cache, which it may lose
    TAPE = "tape"  # only on tape, so it must not be opened
    BOTH = "disk+tape"
    LOST = "lost"  # nowhere, though its name may still be listed

    @property
    def is_online(self) -> bool:
        return self in (Place.DISK, Place.BOTH)

    @property
    def is_on_tape(self) -> bool:
        return self in (Place.TAPE, Place.BOTH)


class Replica(NamedTuple):
    state: ReplicaState = ReplicaState.GOOD
    registered: datetime | None = None
    modified: datetime | None = None  # as storage showed it; None where the catalogue does not keep it
    stamp: str | None = None
    verified: bool = False  # under that stamp, a good copy was checksummed, or a person called a corrupt one bad
    place: Place | None = None  # as a tape system last gave it
    found: bool = False  # by a scan, so it may have been there long before it was registered

    @property
    def arrived(self) -> datetime | None:
        return self.modified if self.found else self.registered

    @property
    def is_unseen(self) -> bool:
        """Whether it was taken from a dump, and has been neither read nor scanned since."""
        return self.state is ReplicaState.GOOD and self.stamp == ""

    @property
    def may_be_new_version(self) -> bool:
        """Whether someone else put it there, and it has been written to since it was found."""
        return bool(self.found and self.modified and self.registered and self.modified > self.registered)

    @property
    def is_present(self) -> bool:
        return self.state is not ReplicaState.LOST

    @property
    def is_rejected(self) -> bool:
        """Whether a person has confirmed that it is corrupt. Otherwise it may be a new version of the file."""
        return self.state is ReplicaState.CORRUPT and self.verified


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

    @property
    def conflicting(self) -> list[str]:
        """The SEs whose copies conflict. While there are any, the file is neither copied nor freed."""
        return [se for se, replica in self.replicas.items() if replica.state is ReplicaState.CONFLICTING]

    def after(self, sighting: "Sighting", now: datetime) -> "File":
        """Return the entry as it should be, given what was seen."""
        old = self.replicas.get(sighting.se)
        if (old and old.state is ReplicaState.REMOVING) or (sighting.listed and sighting.listed != old):
            return self
        file = self if old and _stays_lost(old, sighting) else self._after_look(sighting, old, now)
        return file.with_place(sighting.se, sighting.place) if sighting.place else file

    def with_place(self, se: str, place: Place) -> "File":
        """Return the entry as it should be, given what the tape system of `se` says."""
        old = self.replicas.get(se)
        if not old or old.state is ReplicaState.REMOVING:
            return self
        return self._with(se, old._replace(place=place, state=ReplicaState.LOST if place is Place.LOST else old.state))

    def _after_look(self, sighting: "Sighting", old: Replica | None, now: datetime) -> "File":
        se, stat = sighting.se, sighting.stat
        if stat is None:
            if old and old.state is not ReplicaState.CONFLICTING:
                return self._with(se, old._replace(state=ReplicaState.LOST))
            return self.without([se])  # taking a conflicting file away ends the conflict
        present = old if old and old.is_present else None
        registered, *kept = (
            (present.registered, present.place, present.found) if present else (now, None, sighting.found)
        )
        seen = Replica._make(
            (ReplicaState.GOOD, registered, stat.modified, stat.stamp, sighting.checksum is not None, *kept)
        )
        never_copied = self.checksum is None and self.replicas.keys() <= {se} and not (old and old.stamp is None)
        if never_copied and (stat.size > self.size or (sighting.vouched and stat.size == self.size)):
            return File(self.lfn, stat.size, sighting.checksum, self.created, {se: seen})
        if stat.size != self.size or self._contradicts(sighting, present):
            if present and present.is_rejected and present.stamp == stat.stamp:
                return self
            return self._with(se, seen._replace(state=self._state_of_unlike(old, stat), verified=False))
        if present and present.is_unseen:
            if sighting.checksum is None and not sighting.found:
                return self  # its size alone does not bear the dump out
        elif self.checksum is not None and sighting.checksum is None and present:
            return self  # if it has been touched, its old stamp makes the next user read it
        checksum = self.checksum if sighting.checksum is None else sighting.checksum
        return File(self.lfn, self.size, checksum, self.created, {**self.replicas, se: seen})

    def with_listed_copy(self, other: "File") -> "File":
        """Return the entry with the copy that a dump lists, unless that is known already, or is another file."""
        if self.differs_from(other.size, other.checksum):
            return self
        # A wrong checksum would condemn the copies that were seen, so a dump gives one only to a file that has none.
        takes_checksum = self.checksum is None and all(replica.is_unseen for replica in self.replicas.values())
        checksum = other.checksum if takes_checksum else self.checksum
        return self._replace(checksum=checksum, replicas={**other.replicas, **self.replicas})

    def differs_from(self, size: int, checksum: int | None) -> bool:
        return size != self.size or len({self.checksum, checksum} - {None}) > 1

    def without(self, ses: Collection[str]) -> "File":
        return self._replace(replicas={se: replica for se, replica in self.replicas.items() if se not in ses})

    def within(self, declared: Collection[str]) -> "File":
        """Return the entry as the installation sees it: a copy at an SE that is not declared does not count."""
        file = self
        for se, replica in self.replicas.items():
            if se not in declared:
                file = file._with(se, replica._replace(state=ReplicaState.UNDECLARED))
        return file

    def _contradicts(self, sighting: "Sighting", old: Replica | None) -> bool:
        if self.checksum is not None:
            return sighting.checksum not in (None, self.checksum)
        if not (old and old.modified and sighting.stat) or old.is_unseen:
            return False
        # With no checksum to go by, a new date means a rewrite, and a further one means its repair.
        return (old.modified != sighting.stat.modified) == (old.state is ReplicaState.GOOD)

    def _state_of_unlike(self, old: Replica | None, stat: "Stat") -> ReplicaState:
        """Judge a copy that differs. It is corrupt only if it was once right; otherwise the catalogue may be wrong."""
        if old and old.stamp is None:  # another system's catalogue, which has the last word
            return ReplicaState.CORRUPT
        if (
            not old
            or old.is_unseen
            or old.state in (ReplicaState.CONFLICTING, ReplicaState.LOST)
            or stat.size > self.size
        ):
            return ReplicaState.CONFLICTING
        never_compared = stat.size == self.size and old.state is ReplicaState.GOOD and not old.verified
        return ReplicaState.CONFLICTING if never_compared and len(self.replicas) > 1 else ReplicaState.CORRUPT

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
    listed: Replica | None = None  # if given, the sighting is ignored unless the catalogue still lists just this
    place: Place | None = None  # if a tape system was asked
    found: bool = False  # by a scan


def _stays_lost(old: Replica, sighting: Sighting) -> bool:
    """Say whether a look is too little to bring a lost copy at a tape system back.

    Such a system goes on listing a file that it has lost. And a new file under the name may never be read.
    """
    if old.is_present or not old.place or not sighting.stat or sighting.checksum is not None:
        return False
    return (sighting.place or old.place) is Place.LOST or sighting.stat.modified != old.modified


class Omission(NamedTuple):
    """What a walk left out."""

    name: str
    problem: Reason | None  # why a directory could not be listed, or a file not looked at; None for a symbolic link


class Reader(Protocol):
    """A storage element, for looking only. Every method raises StorageError rather than guess.

    No method opens a file that is only on tape.
    """

    def look(self, lfn: str) -> Stat | None: ...

    def checksum(self, lfn: str) -> tuple[int, Stat]: ...

    def checksum_without_recall(self, lfn: str, *, is_trusted: bool) -> tuple[int | None, Stat]: ...

    def expect_reads(self, lfns: Iterable[str]) -> None: ...

    def walk(
        self, directory: str, after: str | None = None, omit: Callable[[Omission], None] | None = None
    ) -> Iterator[tuple[str, Stat]]: ...

    def as_file(self, lfn: str, folder: Path) -> Path: ...

    def has_directory(self, directory: str) -> bool: ...

    @property
    def has_directory_stamps(self) -> bool: ...

    def directory_stamp(self, directory: str) -> str | None: ...

    def list_directory(self, directory: str, omit: Callable[[Omission], None]) -> tuple[dict[str, Stat], list[str]]: ...
