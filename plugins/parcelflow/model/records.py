"""Transformations, inputs and parcels as the store holds them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import xxhash

from parcelflow.model.clock import Id, show_id, time_of
from parcelflow.model.errors import StorageError
from parcelflow.model.states import BLOCKED_TWIN, WORKING, FeederStatus, InputStatus, ParcelStatus, Status

Json = Any
Descriptor = Mapping[str, Json]
Request = Mapping[str, Json]
"""A DIRAC RMS body, without its name. Empty when there is nothing to do."""

MAX_DESCRIPTOR_BYTES = 4096
MAX_PARCEL_FILES = 1000

# Descriptor keys with a meaning of their own.
ROUND = "round"
STAGING_REQUEST = "staging_request"
RELEASED_REQUEST = "released_request"
STAGED_BY = "staged_by"
REWRITTEN = "rewritten_at"
DELIVERED_AGAIN = "delivered_again_at"
RESERVED_KEYS = (ROUND, STAGING_REQUEST, RELEASED_REQUEST, STAGED_BY, REWRITTEN, DELIVERED_AGAIN)

_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def canonical(value: Json) -> str:
    """One spelling for equal values. Most descriptors are a few words that thousands of files share."""
    if type(value) is dict and all(type(item) is str for item in value.values()):
        return _encode_words(tuple(value.items()))
    return _encode(value)


@lru_cache(maxsize=1024)
def _encode_words(items: tuple[tuple[str, str], ...]) -> str:
    return _encode(dict(items))


def input_hash(lfn: str, descriptor: Descriptor) -> bytes:
    return xxhash.xxh3_128_digest(f"{lfn}\0{canonical(descriptor)}".encode())


class Reason(NamedTuple):
    """Why an input waits or failed.

    Inputs are counted, and reconsidered, by `cause` and `ses`, so `cause` must not name the file.
    `ses` are the destinations that a waiting input is bound for, or where a failed one failed.
    """

    cause: str = ""
    detail: str = ""
    remedy: str = ""
    ses: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.cause, self.detail)))


NO_REASON = Reason()


CONFLICT = Reason(
    "its copies differ, and only a person can say which is right",
    remedy="`parcelflow why LFN` shows them; choose with `parcelflow resolve LIST --trust SE`, or move one away",
)


def reason_of(error: StorageError) -> Reason:
    return Reason(error.cause, error.detail, error.remedy, (error.se,))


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

    @property
    def fed(self) -> datetime:
        return time_of(self.id)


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
    note: str  # why it is in that status, when a person would ask
    since: datetime
    definition: str
    depends_on: tuple[str, ...]
    feeder: FeederStatus
    bookmark: Json
    fed_at: datetime | None  # when the feeder last started a step
    flush: bool
    stirred: bool  # something has happened since the last pack that may let waiting inputs go
    recent_files: int
    recent_failures: int

    @property
    def may_work(self) -> bool:
        return self.status in WORKING

    @property
    def is_blocked(self) -> bool:
        """Whether it has stopped itself. An operator's pause has no note."""
        return self.status in BLOCKED_TWIN.values() or (self.status is Status.PAUSED and bool(self.note))

    @property
    def may_feed(self) -> bool:
        return self.feeder.on and self.may_work


@dataclass(frozen=True, slots=True)
class Round:
    """A further pass over the files that appeared in [since, until)."""

    key: str
    since: datetime | None = None
    until: datetime | None = None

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
