"""Calls to storage that run beside the caller, in a bounded amount of memory."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from parcelflow.protocols import progress
from parcelflow.protocols.progress import ThreadProgress

T = TypeVar("T")

PIECE = 8 << 20
"""The size of a range that is read ahead, or of a part that is sent behind."""

_MOST_PIECES = 16
_FIRST_PIECES = 4
_QUICK = 2.0
"""If a piece takes longer than this many seconds the link is full, and more at once would only delay each other."""

_spare_memory = threading.Semaphore(_MOST_PIECES)  # shared by all the files of the process


def in_background(call: Callable[[], T]) -> Future[T]:
    """Run `call` in a thread that does not keep the process alive, as an executor's would if the call hung."""
    result = Future[T]()

    def run() -> None:
        try:
            result.set_result(call())
        except BaseException as error:  # noqa: BLE001 - raised again in the thread that takes the result
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result


class Pieces:
    """The pieces of one file that are moving side by side. Each holds its memory until it is ended, in their order."""

    def __init__(self) -> None:
        self._running: deque[Future[object]] = deque()
        self._most = _FIRST_PIECES
        self._closed = False

    def try_start(self, move: Callable[[], object]) -> bool:
        """Start to move a piece, unless enough are moving or no memory is spare."""
        if len(self._running) >= self._most or not _spare_memory.acquire(blocking=False):
            return False
        owner = progress.current()
        try:
            self._running.append(in_background(lambda: self._timed(move, owner)))
        except RuntimeError:  # the process may have no more threads
            _spare_memory.release()
            return False
        return True

    def send(self, move: Callable[[], object]) -> None:
        """Move a piece beside the others if possible, and otherwise in this thread."""
        while not self.try_start(move):
            if not self._running:
                move()
                return
            self.end_oldest()

    def wait(self) -> None:
        while self._running:
            self.end_oldest()

    def end_oldest(self) -> None:
        """Wait for the oldest piece, and raise its error if it has one."""
        try:
            self._running.popleft().result()
        finally:
            _spare_memory.release()

    def close(self) -> None:
        """Give up the pieces that are still moving."""
        self._closed = True
        while self._running:
            self._running.pop().add_done_callback(lambda _: _spare_memory.release())

    def _timed(self, move: Callable[[], object], owner: ThreadProgress) -> object:
        own, started = ThreadProgress(lambda: not self._closed and owner.wanted()), time.monotonic()
        try:
            return own.run(move)
        finally:
            owner.overloaded |= own.overloaded
            owner.last = time.monotonic()
            is_quick = time.monotonic() - started < _QUICK and not own.overloaded
            self._most = min(self._most + 2, _MOST_PIECES) if is_quick else max(self._most - 1, 1)
