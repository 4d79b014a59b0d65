"""Transformations, inputs and parcels as the store holds them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from parcelflow.model.checksums import Checksums
from parcelflow.model.clock import EPOCH, Id, show_id, time_of
from parcelflow.model.descriptors import Descriptor, Json
from parcelflow.model.reasons import NO_REASON, Reason
from parcelflow.model.statuses import BLOCKED_TWIN, MOVES, WORKING, FeederStatus, InputStatus, ParcelStatus, Status

Request = Mapping[str, Json]
"""A DIRAC RMS body, without its name. Empty when there is nothing to do."""

MAX_PARCEL_FILES = 1000

URGENT, ORDINARY = -1, 0
"""Priorities of waiting inputs. The lowest is packed first, and those that wait for their turn have positive ones."""


def priority_of_turn(turn: datetime) -> int:
    """Return a priority that sorts as `turn` does."""
    return max((turn - EPOCH) // timedelta(microseconds=1), 1)


class Input(NamedTuple):
    id: Id
    lfn: str
    size: int
    descriptor: Descriptor
    status: InputStatus
    errors: int
    reason: Reason
    appeared: datetime  # when the file did
    since: datetime  # when the status or the cause last changed
    due: datetime  # when a waiting input is next packed, at the latest
    checksum: int | None = None  # what its feeder says that the file's adler32 is
    refused: bool = False  # its feeder found fault with it, so only its feeder can clear it
    sha256: str | None = None  # what its feeder says, like `checksum`
    md5: str | None = None
    priority: int = ORDINARY
    superseded: bool = False  # a later input stands for its file, where files are counted

    @property
    def checksums(self) -> Checksums:
        return Checksums(self.checksum, self.sha256, self.md5)

    @property
    def fed(self) -> datetime:
        return time_of(self.id)

    @property
    def has_turn(self) -> bool:
        """Whether it was last told to wait for its turn, and has not been woken since."""
        return self.priority > ORDINARY

    def is_due(self, now: datetime) -> bool:
        return not self.has_turn and self.due <= now


class Amount(NamedTuple):
    files: int = 0
    bytes: int = 0

    def plus(self, files: int, size: int) -> "Amount":
        return Amount(self.files + files, self.bytes + size)

    def minus(self, other: "Amount") -> "Amount":
        return Amount(max(self.files - other.files, 0), max(self.bytes - other.bytes, 0))


class Delta(NamedTuple):
    """What lands on, and what leaves, one storage element."""

    files_added: int = 0
    bytes_added: int = 0
    files_freed: int = 0
    bytes_freed: int = 0

    @classmethod
    def total(cls, deltas: Iterable["Delta"]) -> "Delta":
        return cls(*map(sum, zip(*deltas, strict=True)))


class Matches(NamedTuple):
    """What one stretch of a search has found."""

    lfns: list[str]
    go_on_after: str | None  # None if the search has come to the end


class Parcel(NamedTuple):
    id: Id
    transformation: Id
    status: ParcelStatus
    definition: str  # the hash of the definition it was packed under
    backend: str
    submissions: int
    since: datetime
    stopped: datetime | None  # when the backend was first seen to have abandoned it
    request_id: int | None
    deadline: datetime | None = None
    overdue: bool = False  # it is being cancelled for missing its deadline, and its inputs are to blame
    inputs: int = 0

    @property
    def name(self) -> str:
        """Its request's name at the backend."""
        return f"parcelflow-{show_id(self.id)}"


@dataclass(frozen=True, slots=True)
class Transformation:
    id: Id
    name: str
    status: Status
    reason: Reason  # why it is in that status, when a person would ask
    since: datetime
    definition: str
    depends_on: tuple[str, ...]
    feeder: FeederStatus
    bookmark: Json
    fed_at: datetime | None  # when the feeder last started a step
    flush: bool
    has_work: bool  # something has happened since the last pack that may let waiting inputs go
    recent_files: int
    recent_failures: int
    maintains: bool = False

    @property
    def note(self) -> str:
        return str(self.reason)

    @property
    def may_work(self) -> bool:
        return self.status in WORKING

    @property
    def takes_rounds(self) -> bool:
        return self.may_work or MOVES.allows(self.status, Status.ACTIVE)

    @property
    def is_blocked(self) -> bool:
        """Whether it has stopped itself. An operator's pause has no reason."""
        return self.status in BLOCKED_TWIN.values() or (self.status is Status.PAUSED and self.reason != NO_REASON)

    @property
    def is_open_ended(self) -> bool:
        """Whether it stays active when it has nothing to do."""
        return self.feeder.on or (self.maintains and self.feeder is not FeederStatus.DRAINED)

    @property
    def is_policy(self) -> bool:
        """Whether it keeps its goals true, so that nobody else may free a copy that they need."""
        return self.maintains and self.may_work and self.feeder is not FeederStatus.DRAINED

    @property
    def may_feed(self) -> bool:
        return self.feeder.on and self.may_work


class RoundKind(StrEnum):
    CHECK = "Check"  # a person has the files checked again
    DAMAGE = "Damage"  # the same, for only the files whose goals are known not to hold
    GOALS = "Goals"  # `maintain` has begun it, after an edit of the goals
    ADOPT = "Adopt"  # a policy takes on files that the catalogue has


@dataclass(frozen=True, slots=True)
class Round:
    """A further pass over the files that appeared in [since, until)."""

    key: str
    since: datetime | None = None
    until: datetime | None = None
    kind: RoundKind = RoundKind.CHECK

    def covers(self, appeared: datetime) -> bool:
        return (not self.since or appeared >= self.since) and (not self.until or appeared < self.until)


@dataclass(frozen=True, slots=True)
class StagingRequest:
    name: str
    files: int
    created: datetime
    expires: datetime | None
    released: datetime | None

    def holds(self, now: datetime) -> bool:
        return not self.released and (not self.expires or now < self.expires)
