"""Reading a file in order, however its bytes arrive: a large one in ranges side by side, and resumed if cut off."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from queue import SimpleQueue

from zlib_ng import zlib_ng

from parcelflow.protocols import progress
from parcelflow.protocols.background import PIECE, Pieces
from parcelflow.protocols.primitives import BLOCK, NoRangesError, Primitives
from parcelflow.protocols.retries import PAUSES

Pace = Callable[[bytes], Iterable[bytes]]
"""Is given each block as it arrives, and hands it on in parts, each when it may pass."""

_BURST = 0.2
"""How many seconds of an unused rate may be made up for."""
_TURN, _SMALLEST_PART = 0.05, 16 << 10
"""A file that shares a rate gets this many seconds of it at a time, so that no connection falls silent for long."""


def unpaced(block: bytes) -> Iterable[bytes]:
    return (block,)


def blocks_of(storage: Primitives, path: str, size: int = 0, pace: Pace = unpaced) -> Generator[bytes]:
    """Yield a file's blocks. It is read in ranges if `size` says that it is large, and then only that far.

    The pieces may come from different moments, so the caller must check that the file has not changed meanwhile.
    """
    if storage.reads_ranges and size > PIECE:
        try:
            yield from _in_ranges(storage, path, 0, size, pace)
            return
        except NoRangesError:  # the first range shows this, before any block is yielded
            storage.reads_ranges = False
    yield from _resuming(storage, path, 0, None, pace)


def blocks_between(storage: Primitives, path: str, start: int, stop: int, pace: Pace = unpaced) -> Generator[bytes]:
    """Yield a range of a file. Where the storage has no ranges, all before it is read and dropped."""
    if start < stop and (storage.reads_ranges or storage.seeks):
        read = _in_ranges if storage.reads_ranges and stop - start > PIECE else _resuming
        with suppress(NoRangesError, ConnectionResetError):  # the second is how a later range reports the first
            for block in read(storage, path, start, stop, pace):
                start += len(block)
                yield block
    position = 0
    with closing(blocks_of(storage, path, pace=pace)) as blocks:
        while start < stop and position < stop and (block := next(blocks, b"")):
            if part := block[max(start - position, 0) : stop - position]:
                yield part
            position += len(block)


def measure(storage: Primitives, path: str, size: int, pace: Pace = unpaced) -> tuple[int, int]:
    """Read a file that should have `size` bytes, and return its real size and its adler32."""
    found, checksum = 0, 1
    with closing(blocks_of(storage, path, size, pace)) as blocks:
        for block in blocks:
            found, checksum = found + len(block), zlib_ng.adler32(block, checksum)
    return (storage._stat(path).size if size > PIECE else found), checksum


def range_header(start: int, stop: int | None) -> str | None:
    """Return the value of HTTP's Range header, or None if the whole file is wanted."""
    return None if (start, stop) == (0, None) else f"bytes={start}-{'' if stop is None else stop - 1}"


def _in_ranges(storage: Primitives, path: str, first: int, stop: int, pace: Pace) -> Iterator[bytes]:
    def read(start: int) -> Iterator[bytes]:
        return _resuming(storage, path, start, min(start + PIECE, stop), pace)

    def read_into(blocks: SimpleQueue[bytes | None], start: int) -> None:
        try:
            for block in read(start):
                blocks.put(block)
        finally:
            blocks.put(None)

    own, asked, arriving = progress.current(), first, deque[SimpleQueue[bytes | None]]()
    with closing(Pieces()) as ahead:
        while asked < stop or arriving:
            while asked < stop and ahead.try_start(partial(read_into, blocks := SimpleQueue[bytes | None](), asked)):
                arriving.append(blocks)
                asked += PIECE
            if not arriving:  # other files have all the spare memory
                yield from read(asked)
                asked += PIECE
                continue
            for block in iter(arriving.popleft().get, None):
                own.advance(len(block))
                yield block
            ahead.end_oldest()


def _resuming(storage: Primitives, path: str, start: int, stop: int | None, pace: Pace) -> Iterator[bytes]:
    """Read on from where a connection was reset, for as long as that gets further."""
    own, pauses = progress.current(), iter(PAUSES)
    while True:
        try:
            for block in storage._read(path, start, stop):
                start, pauses = start + len(block), iter(PAUSES)
                for part in pace(block):
                    own.advance(len(part))
                    yield part
            if stop is not None and start != stop:
                raise OSError("the file is shorter than it was")
            return
        except ConnectionResetError:
            if not storage.reads_ranges or (pause := next(pauses, None)) is None:
                raise
            if start == stop:
                return
            time.sleep(pause)
        except NoRangesError as error:
            if start:  # some blocks have been yielded, so the caller cannot start again
                raise ConnectionResetError(0, "the connection was lost, and the server cannot resume") from error
            raise


class Throttle:
    """Threads pass in the order that they came. The rate, in bytes a second, may be changed at any time."""

    def __init__(self) -> None:
        self.rate = math.inf
        self.held_back = False  # set whenever a thread has to wait
        self._lock = threading.Lock()
        self._asked_for = self._allowed = 0.0
        self._at = time.monotonic()

    @property
    def part_size(self) -> int:
        return int(min(max(self.rate * _TURN, _SMALLEST_PART), BLOCK))

    def wait(self, size: int) -> None:
        """Wait until the bytes of all earlier callers have had their time. Later callers then wait for these."""
        if self.rate == math.inf:
            return
        with self._lock:
            self._update()
            turn, self._asked_for = self._asked_for, self._asked_for + size
        while (ahead := turn - self._allowed) > 0:
            self.held_back = True
            time.sleep(min(ahead / self.rate, 0.1))
            progress.current().advance(0)  # this is no hang
            with self._lock:
                self._update()

    def _update(self) -> None:
        now, rate = time.monotonic(), self.rate
        if rate == math.inf:
            self._allowed = self._asked_for
        else:
            self._allowed = min(self._allowed + rate * (now - self._at), self._asked_for + rate * _BURST)
        self._at = now
