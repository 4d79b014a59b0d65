"""Time, always in UTC, and the ids that are made from it."""

import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import uuid_utils

Id = bytes
"""A UUIDv7, as its 16 bytes."""

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def now() -> datetime:
    return datetime.now(UTC)


def show_time(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def nanoseconds_of(moment: datetime) -> int:
    return (moment - EPOCH) // _MICROSECOND * 1000


def new_id() -> Id:
    return uuid_utils.uuid7().bytes


def new_ids(count: int, after: Id | None = None) -> list[Id]:
    """Return consecutive ids that sort after `after`, even if another host's clock made that one."""
    first = max(int.from_bytes(new_id()), int.from_bytes(after or b"") + 1)
    return [(first + offset).to_bytes(16) for offset in range(count)]


def first_id_at(moment: datetime) -> Id:
    return max(0, int(moment.timestamp() * 1000)).to_bytes(6) + bytes(10)


def ms_of(id_: Id) -> int:
    return int.from_bytes(id_[:6])


def time_of(id_: Id) -> datetime:
    return datetime.fromtimestamp(ms_of(id_) / 1000, UTC)


def show_id(id_: Id) -> str:
    return str(uuid.UUID(bytes=id_))


class Timer:
    """The time that a step may still take. Steps consult it between batches."""

    def __init__(self, seconds: float, unless: Callable[[], bool] = bool) -> None:
        """The timer expires after `seconds`, or as soon as `unless` returns true."""
        self._end = time.monotonic() + seconds
        self._unless = unless

    @property
    def expired(self) -> bool:
        return time.monotonic() >= self._end or self._unless()
