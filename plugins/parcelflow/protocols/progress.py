"""Following one thread's calls to storage, so that another thread can see it hang or tell it to stop."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")

_WORTH_STOPPING = 1 << 20
"""Work that has moved no more than this many bytes is as quick to finish as to undo."""


class Stopped(BaseException):
    """The work is no longer wanted. It is no fault of the storage, so nothing that handles faults catches it."""


@dataclass(slots=True)
class ThreadProgress:
    wanted: Callable[[], bool] = lambda: True
    bytes: int = 0
    last: float = field(default_factory=time.monotonic)  # when a call last began or ended, or bytes last moved
    waiting_on: str | None = None  # the storage element that is being called
    overloaded: bool = False  # a server has asked for fewer requests, or has timed out
    abandoned: bool = False  # whoever waited for this work has given up
    listener: Callable[[int], None] | None = None  # is told of the bytes that move

    def run(self, work: Callable[[], T]) -> T:
        """Run `work` in this thread, and follow its calls to storage."""
        token = _current.set(self)
        try:
            return work()
        finally:
            _current.reset(token)

    def advance(self, size: int) -> None:
        """Count bytes that have moved. Raises Stopped if the work should not go on."""
        self.bytes += size
        self.last = time.monotonic()
        if self.listener:
            self.listener(size)
        self.check()

    def check(self) -> None:
        if self.abandoned or (self.bytes > _WORTH_STOPPING and not self.wanted()):
            raise Stopped

    @property
    def idle_seconds(self) -> float:
        return time.monotonic() - self.last


_current: ContextVar[ThreadProgress | None] = ContextVar("progress", default=None)


def current() -> ThreadProgress:
    """Return the progress of this thread's work. If nobody follows that work, it is one that nobody reads."""
    return _current.get() or ThreadProgress()
