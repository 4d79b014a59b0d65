"""Files and their copies: what the catalogue knows, what storage shows, and what a sighting does to an entry."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from datetime import datetime
from enum import Enum, StrEnum, auto
from pathlib import Path
from typing import NamedTuple, Protocol

from parcelflow.model.checksums import NO_CHECKSUMS, Checksums
from parcelflow.model.lfn import split_version
from parcelflow.model.locations import FileType, Member, member_at, typed_name
from parcelflow.model.reasons import Reason

Copy = tuple[str, str]
"""An LFN and a storage element."""


class ReplicaState(StrEnum):
    GOOD = "Good"  # nothing is known against it. Its evidence says how much is known for it
    CORRUPT = "Corrupt"  # it has rotted, or a person has ruled against it, so it may be set aside and replaced
    UNREADABLE = "Unreadable"  # storage has it, and does not give its bytes back
    CONFLICTING = "Conflicting"  # somebody wrote other bytes there, and only a person can say which are right
    CHANGED = "Changed"  # somebody wrote other bytes where that is expected, and they are to become a new version
    LOST = "Lost"  # no file is under its name
    REMOVING = "Removing"  # a worker may delete it at any moment
    UNDECLARED = "Undeclared"  # its storage element is not in the installation file; this is never stored


DAMAGED = (ReplicaState.CORRUPT, ReplicaState.UNREADABLE, ReplicaState.CONFLICTING, ReplicaState.LOST)


class Evidence(StrEnum):
    """What we know of a copy's bytes."""

    LISTED = "listed"  # a dump names it, and we have not looked
    SEEN = "seen"  # we have looked at it, and have not compared it
    VERIFIED = "verified"  # it had the file's checksums under this stamp
    TOUCHED = "touched"  # it was verified under this modification time, and has had another stamp since
    FAILED = "failed"  # it was verified under this modification time, and a read or a recall has failed since
    REWRITTEN = "rewritten"  # it was verified, and has had another modification time since
    REJECTED = "rejected"  # a person has ruled against it
    ROTTEN = "rotten"  # the same, and it had rotted before that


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


class Permissions(NamedTuple):
    """Of a file or folder. The ids are None where they mean nothing on this host."""

    mode: int  # without the set-id bits
    owner: int | None = None
    group: int | None = None

    def within(self, other: "Permissions") -> "Permissions":
        """Return these permissions, less the rights that `other` lacks. If that has another group, it is kept."""
        return (self if self.group == other.group else other)._replace(mode=self.mode & other.mode)

    def kept_out_by(self, folders: Iterable["Permissions"]) -> int:
        """Return the bits of those, among this file's group and the others, who cannot get through these folders."""
        bits = 0
        for folder in folders:
            mode = folder.mode if folder.group == self.group else folder.mode_under_another_group
            bits |= (0 if mode & 0o010 else 0o070) | (0 if mode & 0o001 else 0o007)
        return bits

    def behind(self, folders: Iterable["Permissions"]) -> "Permissions":
        """Return these permissions, less the rights of those who cannot get through these folders."""
        return self._replace(mode=self.mode & ~self.kept_out_by(folders))

    def admits_strangers_to(self, other: "Permissions", us: int) -> bool:
        """Say whether this folder lets in an owner or a group that `other` does not name."""
        is_other_group = self.group != other.group and bool(self.mode & 0o010)
        return is_other_group or self.owner not in (other.owner, us, 0, None)

    @property
    def mode_under_another_group(self) -> int:
        """The mode under which nobody gains a right, whoever is in the group."""
        common = self.mode & (self.mode >> 3) & 0o7
        return self.mode & ~0o77 | common << 3 | common


class Stat(NamedTuple):
    """One fresh look at a file on storage."""

    size: int
    modified: datetime
    stamp: str  # the size, a colon, and whatever else differs once the file has been touched in any way
    identity: tuple[int, int] | None = None  # equal for two names of one file, where storage can tell
    changed: datetime | None = None  # the change time, which no writer can set back, where storage has one
    permissions: Permissions | None = None
    type: FileType = FileType.FILE  # as far as its name shows. That of a member does not
    nanoseconds: int = 0  # to be added to `modified`, which is rounded to the microsecond

    @property
    def last_touched(self) -> datetime:
        return max(self.modified, self.changed or self.modified)


class Replica(NamedTuple):
    state: ReplicaState = ReplicaState.GOOD
    registered: datetime | None = None
    modified: datetime | None = None  # as storage or a dump showed it
    stamp: str | None = None  # as storage showed it
    evidence: Evidence | None = None  # None in a catalogue that keeps none, such as DIRAC's
    checked: datetime | None = None  # when the evidence was taken
    place: Place | None = None  # as a tape system last gave it
    found: bool = False  # by a scan, so it may have been there long before it was registered
    location: str | None = None  # its name on storage, if that is not its LFN
    versioned: bool = False  # a feeder takes what is written there as a new version

    @property
    def size(self) -> int | None:
        """As storage showed it. Every kind of storage begins its stamps with that."""
        return int(self.stamp.partition(":")[0]) if self.stamp else None

    @property
    def member(self) -> Member | None:
        """Where it lies in a bundle, if it does."""
        return member_at(self.location) if self.location else None

    @property
    def arrived(self) -> datetime | None:
        return self.modified if self.found else self.registered

    @property
    def is_present(self) -> bool:
        return self.state is not ReplicaState.LOST

    @property
    def is_faulty(self) -> bool:
        """Whether it is there, and is bad through nobody's writing."""
        return self.state in (ReplicaState.CORRUPT, ReplicaState.UNREADABLE)

    @property
    def is_offline(self) -> bool:
        return self.place is Place.TAPE

    @property
    def verified(self) -> bool:
        return self.evidence is Evidence.VERIFIED

    @property
    def was_verified(self) -> bool:
        """Whether it has had the file's bytes under its modification time, so that other bytes can only be rot."""
        return self.evidence in (Evidence.VERIFIED, Evidence.TOUCHED, Evidence.FAILED)

    @property
    def is_rejected(self) -> bool:
        return self.evidence in (Evidence.REJECTED, Evidence.ROTTEN)

    def is_older_than(self, stat: Stat) -> bool:
        """Say whether the date shows a write since this entry was made. A dump's own dates are too coarse for that."""
        if self.stamp:
            return self.modified != stat.modified
        return self.evidence is Evidence.LISTED and self.registered is not None and stat.modified > self.registered


class ReadFailure(Enum):
    """Of a read or a recall."""

    PASSING = auto()  # it may have been the reader's fault, or bad luck
    LASTING = auto()


class Sighting(NamedTuple):
    """What was seen under a file's name on a storage element, for the catalogue to record."""

    lfn: str
    se: str
    stat: Stat | None  # None: nothing is there. It says nothing beside a `failure`
    checksum: int | None = None  # the adler32, if the file was read
    sha256: str | None = None
    md5: str | None = None
    listed: Replica | None = None  # if given, the sighting is ignored once the copy has another state or stamp
    place: Place | None = None  # if a tape system was asked
    found: bool = False  # by a scan
    failure: ReadFailure | None = None
    location: str | None = None  # the name that was looked at, if that is not the LFN
    versioned: bool = False  # by a feeder that takes what is written there as a new version

    @property
    def checksums(self) -> Checksums:
        return Checksums(self.checksum, self.sha256, self.md5)


class File(NamedTuple):
    lfn: str
    size: int
    checksum: int | None  # the adler32
    created: datetime  # the date that it had when it was first seen, or when it last changed before any read
    replicas: Mapping[str, Replica]
    sha256: str | None = None
    md5: str | None = None
    modified: datetime | None = None  # of the original, as are the permissions. New copies get both
    permissions: Permissions | None = None
    type: FileType = FileType.FILE
    nanoseconds: int = 0  # to be added to `modified`
    first_created: datetime | None = None  # that of its first version, if it has had others. `created` is this one's
    unconfirmed: Checksums = NO_CHECKSUMS  # what an input's list says, and no read has shown yet; this is never stored

    @classmethod
    def first_seen(cls, lfn: str, stat: Stat) -> "File":
        """Return the entry of a file that has just been found, with no copy yet."""
        return cls(lfn, stat.size, None, stat.modified, {}, type=stat.type)

    @property
    def checksums(self) -> Checksums:
        return Checksums(self.checksum, self.sha256, self.md5)

    @property
    def good(self) -> list[str]:
        """The storage elements whose replica counts as a copy. `parcelflow.model.trust` says what it is good for."""
        return [se for se, replica in self.replicas.items() if replica.state is ReplicaState.GOOD]

    @property
    def conflicting(self) -> list[str]:
        """The SEs whose copies conflict. While there are any, the file is neither copied nor freed."""
        return [se for se, replica in self.replicas.items() if replica.state is ReplicaState.CONFLICTING]

    @property
    def changed(self) -> list[str]:
        """The SEs whose copies are to become a new version. Until they have, the file is neither copied nor freed."""
        return [se for se, replica in self.replicas.items() if replica.state is ReplicaState.CHANGED]

    @property
    def own_name(self) -> str:
        """The name on storage that the newest version has by default."""
        return typed_name(split_version(self.lfn)[0], self.type)

    def name_at(self, se: str) -> str:
        """Return the name under which storage has the copy at `se`, or would get it."""
        return (self.replicas[se].location if se in self.replicas else None) or typed_name(self.lfn, self.type)

    def differs_from(self, size: int, checksums: Checksums) -> bool:
        return size != self.size or self.checksums.contradicts(checksums)

    def with_checksums(self, checksums: Checksums) -> "File":
        return self._replace(checksum=checksums.adler32, sha256=checksums.sha256, md5=checksums.md5)

    def with_replica(self, se: str, replica: Replica) -> "File":
        return self._replace(replicas={**self.replicas, se: replica})

    def with_state(self, se: str, state: ReplicaState) -> "File":
        return self.with_replica(se, self.replicas[se]._replace(state=state))

    def without(self, ses: Collection[str]) -> "File":
        return self._replace(replicas={se: replica for se, replica in self.replicas.items() if se not in ses})

    def reclaimed(self, sighting: Sighting) -> "File":
        """Take the mark of a removal off a copy that is still there. Only the holder of the file's lease may."""
        replica = self.replicas.get(sighting.se)
        is_marked = replica is not None and replica.state is ReplicaState.REMOVING
        return self.with_state(sighting.se, ReplicaState.GOOD) if is_marked and sighting.stat else self

    def within(self, declared: Collection[str]) -> "File":
        """Return the entry as the installation sees it: a copy at an SE that is not declared does not count."""
        file = self
        for se in self.replicas:
            if se not in declared:
                file = file.with_state(se, ReplicaState.UNDECLARED)
        return file

    def as_listed(self, listed: Checksums) -> "File":
        """Return the entry as an input sees it whose list gives these checksums."""
        return self._replace(unconfirmed=listed.minus(self.checksums)) if listed else self

    def with_listed_copy(self, other: "File") -> "File":
        """Return the entry with the copy that a dump lists, unless that is known already, or is another file."""
        if self.type is not other.type or self.differs_from(other.size, other.checksums):
            return self
        file = self._replace(replicas={**other.replicas, **self.replicas})
        # A wrong checksum would condemn the copies that were seen, so a dump gives one only to a file that has none.
        is_unseen = all(replica.evidence is Evidence.LISTED for replica in self.replicas.values())
        return file.with_checksums(other.checksums) if is_unseen and not self.checksums else file

    def with_place(self, se: str, place: Place) -> "File":
        """Return the entry as it should be, given what the tape system of `se` says."""
        old = self.replicas.get(se)
        if not old or old.state is ReplicaState.REMOVING:
            return self
        state = ReplicaState.LOST if place is Place.LOST else old.state
        return self.with_replica(se, old._replace(place=place, state=state))

    def after(self, sighting: Sighting, now: datetime) -> "File":
        """Return the entry as it should be, given what was seen."""
        se, old = sighting.se, self.replicas.get(sighting.se)
        if _is_about_another_copy(sighting, old) or _is_of_another_type(sighting, self):
            return self
        if not (sighting.versioned or (old and old.versioned)):
            return self._after(sighting, now)
        was_changed = old and old.state is ReplicaState.CHANGED
        file = (self.with_state(se, ReplicaState.CONFLICTING) if was_changed else self)._after(sighting, now)
        if not (new := file.replicas.get(se)):
            return file
        state = ReplicaState.CHANGED if new.state is ReplicaState.CONFLICTING else new.state
        return file.with_replica(se, new._replace(state=state, versioned=True))

    def _after(self, sighting: Sighting, now: datetime) -> "File":
        se, old = sighting.se, self.replicas.get(sighting.se)
        if sighting.failure:
            file = self.with_replica(se, _after_failure(old, sighting.failure)) if old else self
        elif not sighting.stat:  # taking a conflicting file away ends the conflict
            is_ours = old and old.state is not ReplicaState.CONFLICTING
            file = self.with_state(se, ReplicaState.LOST) if is_ours else self.without([se])
        else:
            file = self if old and _stays_lost(old, sighting) else _after_look(self, sighting, sighting.stat, now)
        return file.with_place(se, sighting.place) if sighting.place else file


def _is_about_another_copy(sighting: Sighting, old: Replica | None) -> bool:
    """Say whether the copy has changed since it was looked at, is a worker's to delete, or has another name."""
    if (listed := sighting.listed) and (not old or (old.state, old.stamp) != (listed.state, listed.stamp)):
        return True
    if not old or old.state is ReplicaState.REMOVING:
        return bool(old)
    return old.is_present and not sighting.failure and old.location != sighting.location


def _is_of_another_type(sighting: Sighting, file: File) -> bool:
    return sighting.found and not sighting.location and sighting.stat is not None and sighting.stat.type != file.type


def _after_failure(old: Replica, failure: ReadFailure) -> Replica:
    if old.state is not ReplicaState.GOOD:
        return old
    state = ReplicaState.UNREADABLE if failure is ReadFailure.LASTING else old.state
    return old._replace(state=state, evidence=Evidence.FAILED if old.was_verified else old.evidence)


def _stays_lost(old: Replica, sighting: Sighting) -> bool:
    """Say whether a look is too little to bring a lost copy at a tape system back.

    Such a system goes on listing a file that it has lost. And a new file under the name may never be read.
    """
    if old.is_present or not old.place or not sighting.stat or sighting.checksums:
        return False
    return (sighting.place or old.place) is Place.LOST or sighting.stat.modified != old.modified


def _after_look(file: File, sighting: Sighting, stat: Stat, now: datetime) -> File:
    """Judge a copy that is there: it is the file's only word, or unlike it, or read, or merely looked at."""
    se, old, checksums = sighting.se, file.replicas.get(sighting.se), sighting.checksums
    registered, place, found = (old.registered, old.place, old.found) if old and old.is_present else (now, None, None)
    evidence = Evidence.VERIFIED if checksums else Evidence.SEEN
    seen = Replica(
        ReplicaState.GOOD, registered, stat.modified, stat.stamp, evidence, now, place,
        sighting.found if found is None else found, sighting.location,
    )  # fmt: skip
    if _is_what_it_is_now(file, se, stat):
        is_new = old and (old.is_older_than(stat) or file.size != stat.size)
        file = file._replace(size=stat.size, created=stat.modified if is_new else file.created)
    elif file.differs_from(stat.size, checksums):
        return file.with_replica(se, _as_unlike(file, old, seen._replace(place=sighting.place or place), stat))
    if checksums:
        file = _after_read(file, se, stat, checksums)
    elif old:
        seen = _as_looked_at(file, old, seen, stat)
    file = file.with_replica(se, seen)
    return _with_metadata(file, old, seen, stat) if seen.state is ReplicaState.GOOD and not seen.member else file


def _with_metadata(file: File, old: Replica | None, seen: Replica, stat: Stat) -> File:
    """Give the file the date and permissions that it lacks, or that somebody has changed on the original."""
    is_original = seen.found and sum(replica.found for replica in file.replicas.values()) == 1
    before = old if is_original and old and old.stamp else None
    is_ours_and_new = not (old or seen.found)
    if stat.permissions and ((before and before.stamp != stat.stamp) or not (file.permissions or is_ours_and_new)):
        file = file._replace(permissions=stat.permissions)
    # Until a copy has been read, nothing says that its new date belongs to this file's bytes.
    is_redated = before and (before.modified != stat.modified or before.evidence is Evidence.REWRITTEN)
    if seen.found and (is_redated or not file.modified) and (seen.verified or not file.checksums):
        file = file._replace(modified=stat.modified, nanoseconds=stat.nanoseconds)
    return file


def _is_unwritten(old: Replica, stat: Stat) -> bool:
    """Say whether nothing shows a write since the copy was recorded. Rot makes no file grow, and changes no ETag."""
    has_grown = old.size is not None and stat.size > old.size
    has_new_etag = stat.changed is None and stat.size == old.size and stat.stamp != old.stamp
    return old.modified == stat.modified and not (has_grown or has_new_etag)


def _is_what_it_is_now(file: File, se: str, stat: Stat) -> bool:
    """Say whether this is the only copy of a file that nobody has read, so that there is nothing to hold against it."""
    if file.checksums or file.replicas.keys() - {se}:
        return False
    if not (old := file.replicas.get(se)):
        return True
    has_shrunk_by_itself = stat.size < file.size and old.modified == stat.modified
    return old.evidence is not None and not has_shrunk_by_itself


def _as_unlike(file: File, old: Replica | None, seen: Replica, stat: Stat) -> Replica:
    """Judge a copy that differs from the file. It has rotted only if it was right under the same modification time."""
    if old and old.evidence is None:  # another system's catalogue, which has the last word
        return seen._replace(state=ReplicaState.CORRUPT)
    if seen.member:  # nobody edits a member, and its repair leaves the bundle as it is
        return seen._replace(state=ReplicaState.CORRUPT, evidence=Evidence.FAILED)
    if old and old.is_present and _is_unwritten(old, stat):
        if old.state is ReplicaState.CORRUPT or (old.state is ReplicaState.CONFLICTING and old.stamp == stat.stamp):
            return old._replace(stamp=stat.stamp)
        if old.was_verified:
            # What was read is a tape system's disk copy. The tape is condemned only once a recall has given the same.
            is_cached = seen.place is Place.BOTH and (old.state is ReplicaState.GOOD or old.stamp == stat.stamp)
            state = ReplicaState.UNREADABLE if is_cached else ReplicaState.CORRUPT
            return seen._replace(state=state, evidence=Evidence.FAILED)
        if not file.checksums and len(file.replicas) == 1:
            return seen._replace(state=ReplicaState.CORRUPT, evidence=Evidence.SEEN)
    return seen._replace(state=ReplicaState.CONFLICTING, evidence=Evidence.SEEN)


def _after_read(file: File, se: str, stat: Stat, checksums: Checksums) -> File:
    """Give the file the checksums that it lacks.

    An adler32 does not tell all files apart. So if the first SHA-256 comes from a copy that somebody may have written,
    the other copies have to be compared with it afresh.
    """
    if not checksums.minus(file.checksums):
        return file
    old = file.replicas.get(se)
    if checksums.sha256 and not file.sha256 and not (old and old.was_verified and _is_unwritten(old, stat)):
        for other, replica in file.replicas.items():
            if replica.was_verified:
                file = file.with_replica(other, replica._replace(evidence=Evidence.SEEN))
    return file.with_checksums(file.checksums.plus(checksums))._replace(unconfirmed=file.unconfirmed.minus(checksums))


def _as_looked_at(file: File, old: Replica, seen: Replica, stat: Stat) -> Replica:
    """Judge a listed copy that has the right size, and was not read."""
    if old.state not in (ReplicaState.GOOD, ReplicaState.LOST):
        was_only_the_size = not file.checksums and old.state is not ReplicaState.UNREADABLE
        return seen if was_only_the_size else old
    if old.was_verified and _is_unwritten(old, stat):
        is_touched = old.verified and old.stamp != seen.stamp
        return seen._replace(evidence=Evidence.TOUCHED if is_touched else old.evidence, checked=old.checked)
    if old.was_verified or old.evidence is Evidence.REWRITTEN:
        return seen._replace(evidence=Evidence.REWRITTEN, checked=old.checked)
    if old.is_present and old.evidence is Evidence.SEEN:
        # Among copies that nobody has read, only the old date tells which one has been written to since.
        is_rewritten = old.modified != seen.modified and not file.checksums and len(file.replicas) > 1
        if old.stamp == seen.stamp or is_rewritten:
            return old
    return old if old.is_present and old.evidence is None else seen


def names_at(files: Iterable[File], se: str) -> list[str]:
    """Return the names on storage of those copies that these files have at `se`."""
    return [file.name_at(se) for file in files if se in file.replicas]


class OldVersion(NamedTuple):
    name: str  # of its entry in the catalogue
    until: datetime  # when the next one began
    superseded: datetime | None  # when a newer one had met its goals


class Omission(NamedTuple):
    """What a walk left out."""

    name: str
    problem: Reason | None  # why a directory could not be listed, or a file not looked at; None for a symbolic link


class Reader(Protocol):
    """A storage element, for looking only. Every method raises StorageError rather than guess.

    No method opens a file that is only on tape.
    """

    name: str

    def look(self, lfn: str) -> Stat | None: ...

    def read(self, lfn: str, size: int = 0, pace: Callable[[bytes], Iterable[bytes]] = ...) -> Generator[bytes]: ...

    def checksum(self, lfn: str) -> tuple[int, Stat]: ...

    def is_offline(self, lfn: str) -> bool: ...

    def offline_checksum(self, lfn: str) -> int | None: ...

    def expect_reads(self, lfns: Iterable[str]) -> None: ...

    def walk(
        self,
        directory: str,
        after: str | None = None,
        omit: Callable[[Omission], None] | None = None,
        *,
        tree: bool = False,
    ) -> Iterator[tuple[str, Stat]]: ...

    def as_file(self, lfn: str, folder: Path) -> Path: ...

    def has_directory(self, directory: str) -> bool: ...

    @property
    def has_directory_stamps(self) -> bool: ...

    def directory_stamp(self, directory: str) -> str | None: ...

    def list_directory(
        self, directory: str, omit: Callable[[Omission], None], *, tree: bool = False
    ) -> tuple[dict[str, Stat], list[str]]: ...
