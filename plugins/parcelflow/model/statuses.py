"""The statuses, and the only moves between them."""

from collections.abc import Mapping, Set
from enum import StrEnum
from itertools import pairwise
from typing import Generic, TypeVar

S = TypeVar("S", bound=StrEnum)


class InputStatus(StrEnum):
    UNASSIGNED = "Unassigned"
    ASSIGNED = "Assigned"
    PROCESSED = "Processed"
    FAILED = "Failed"
    PROBLEMATIC = "Problematic"
    NOT_PROCESSED = "NotProcessed"


class ParcelStatus(StrEnum):
    UNASSIGNED = "Unassigned"
    RESERVED = "Reserved"
    ASSIGNED = "Assigned"
    COMPLETING = "Completing"
    DONE = "Done"
    PARTIALLY_DONE = "PartiallyDone"
    FAILED = "Failed"
    CANCELLED = "Cancelled"


class Status(StrEnum):
    """Of a transformation."""

    NEW = "New"
    ACTIVE = "Active"
    PAUSED = "Paused"
    FINALIZING = "Finalizing"
    FINALIZING_BLOCKED = "FinalizingBlocked"
    COMPLETED = "Completed"
    ARCHIVING = "Archiving"
    ARCHIVING_BLOCKED = "ArchivingBlocked"
    ARCHIVED = "Archived"
    CANCELLING = "Cancelling"
    CANCELLING_BLOCKED = "CancellingBlocked"
    CLEANED = "Cleaned"


class FeederStatus(StrEnum):
    ON = "On"
    BUSY = "Busy"  # on, and its last step ran out of time
    OFF = "Off"  # it said "no more"
    DRAINED = "Drained"  # an operator turned it off

    @property
    def on(self) -> bool:
        return self in (FeederStatus.ON, FeederStatus.BUSY)


class ActionStatus(StrEnum):
    PENDING = "Pending"
    PASSED = "Passed"
    FAILED = "Failed"
    FORCED = "Forced"


class Moves(Generic[S]):
    """A table of legal moves. A status that has none is final."""

    def __init__(self, table: Mapping[S, Set[S]]) -> None:
        self._table = table

    def allows(self, *path: S) -> bool:
        return all(new in self._table.get(old, ()) for old, new in pairwise(path))

    def check(self, *path: S) -> None:
        if not self.allows(*path):
            raise AssertionError(f"illegal move: {' -> '.join(path)}")

    def is_final(self, status: S) -> bool:
        return status not in self._table


_I, _P, _T = InputStatus, ParcelStatus, Status

INPUT_MOVES = Moves[InputStatus](
    {
        # An input that is told to wait stays Unassigned, with a new reason.
        _I.UNASSIGNED: {_I.UNASSIGNED, _I.ASSIGNED, _I.PROBLEMATIC, _I.NOT_PROCESSED},
        _I.ASSIGNED: {_I.PROCESSED, _I.FAILED, _I.UNASSIGNED},
        _I.FAILED: {_I.UNASSIGNED, _I.PROBLEMATIC},
        _I.PROBLEMATIC: {_I.UNASSIGNED, _I.NOT_PROCESSED},
    }
)

PARCEL_MOVES = Moves[ParcelStatus](
    {
        _P.UNASSIGNED: {_P.RESERVED, _P.COMPLETING},
        _P.RESERVED: {_P.RESERVED, _P.ASSIGNED, _P.UNASSIGNED, _P.COMPLETING},
        _P.ASSIGNED: {_P.COMPLETING},
        _P.COMPLETING: {_P.DONE, _P.PARTIALLY_DONE, _P.FAILED, _P.CANCELLED},
    }
)

MOVES = Moves[Status](
    {
        _T.NEW: {_T.ACTIVE, _T.PAUSED, _T.CANCELLING},
        _T.ACTIVE: {_T.PAUSED, _T.FINALIZING, _T.CANCELLING},
        _T.PAUSED: {_T.ACTIVE, _T.NEW, _T.CANCELLING},
        _T.FINALIZING: {_T.COMPLETED, _T.FINALIZING_BLOCKED, _T.ACTIVE, _T.CANCELLING},
        _T.FINALIZING_BLOCKED: {_T.FINALIZING, _T.ACTIVE, _T.CANCELLING},
        _T.COMPLETED: {_T.ARCHIVING, _T.ACTIVE},
        _T.ARCHIVING: {_T.ARCHIVED, _T.ARCHIVING_BLOCKED},
        _T.ARCHIVING_BLOCKED: {_T.ARCHIVING},
        _T.CANCELLING: {_T.CLEANED, _T.CANCELLING_BLOCKED},
        _T.CANCELLING_BLOCKED: {_T.CANCELLING},
    }
)

LIVE_PARCELS = (_P.UNASSIGNED, _P.RESERVED, _P.ASSIGNED, _P.COMPLETING)

BLOCKED_TWIN = {
    _T.FINALIZING: _T.FINALIZING_BLOCKED,
    _T.ARCHIVING: _T.ARCHIVING_BLOCKED,
    _T.CANCELLING: _T.CANCELLING_BLOCKED,
}
"""The statuses that run a list of actions, and where a failed action leaves each."""

WORKING = (_T.NEW, _T.ACTIVE, _T.PAUSED)
"""May still process files."""

SUCCEEDED = (_T.COMPLETED, _T.ARCHIVING, _T.ARCHIVING_BLOCKED, _T.ARCHIVED)
CANCELLED = (_T.CANCELLING, _T.CANCELLING_BLOCKED, _T.CLEANED)
