"""How many files a channel works on at once.

The number is found by trial. It is doubled, and doubled again for as long as that makes the channel a tenth faster.
Later trials halve and double it in turn, so that it follows a link or a server that changes.
"""

import math
import time
from collections.abc import Callable

_SHORTEST, _LONGEST = 0.1, 2.0
"""A measurement lasts until each file that was at work has been replaced, within these bounds in seconds."""

_GAIN, _LOSS = 1.1, 0.95
_SECONDS_BETWEEN_TRIALS = 10.0
_SECONDS_BETWEEN_CUTS = 0.5  # the requests that were already on their way are refused too
_FILE_AS_BYTES = 256 << 10
"""The work that a file takes whatever its size, so that a channel of empty files has a rate too."""
_MOST_WHILE_STILL = 32


_HIGH_LOAD, _SECONDS_OF_LOAD = 0.5, 1.0


class Load:
    """How much of a core a process has used lately. By default it is this one, and is taken to be busy at first."""

    def __init__(self, seconds_used: Callable[[], float] = time.process_time, share: float = 1.0) -> None:
        self._seconds_used, self._share = seconds_used, share
        self._used, self._since = seconds_used(), time.monotonic()

    @property
    def is_high(self) -> bool:
        """Whether it is held back by Python more than by storage, so that further threads would gain nothing."""
        used, now = self._seconds_used(), time.monotonic()
        if seconds := now - self._since:
            self._share += ((used - self._used) / seconds - self._share) * (1 - math.exp(-seconds / _SECONDS_OF_LOAD))
            self._used, self._since = used, now
        return self._share >= _HIGH_LOAD


class Concurrency:
    def __init__(self, first: int, most: int, now: float) -> None:
        self.limit = min(first, most)
        self._most = most
        self._began, self._files, self._bytes = now, 0, 0
        self._before_trial: tuple[int, float] | None = None  # the limit and its rate
        self._next_trial, self._tries_more = now, True
        self._next_cut = now

    def count(self, size: int, files: int = 0) -> None:
        self._bytes += size
        self._files += files

    def cut(self, now: float) -> None:
        """Halve the limit, because a server is overloaded."""
        if now >= self._next_cut:
            self._next_cut = now + _SECONDS_BETWEEN_CUTS
            self._settle(max(self.limit // 2, 1), now, tries_more=True)
            self._restart(now)

    def review(self, now: float, *, is_full: bool, may_grow: bool = True) -> None:
        """End the measurement if it is due. It tells nothing unless the channel `is_full`, with more files waiting."""
        seconds = now - self._began
        if not is_full or (self._tries_more and not (may_grow or self._before_trial)):
            self._restart(now)
        elif seconds >= _LONGEST or (seconds >= _SHORTEST and self._files >= self.limit):
            self._judge((self._bytes + self._files * _FILE_AS_BYTES) / seconds, now)
            self._restart(now)

    def _judge(self, rate: float, now: float) -> None:
        if not rate:  # every file is waiting for something, and those behind them need not
            self._before_trial = None
            if now >= self._next_trial and self.limit < _MOST_WHILE_STILL:
                self.limit = min(2 * self.limit, self._most)
        elif not self._before_trial:
            if now >= self._next_trial:
                self._try(rate, now)
        elif rate >= self._before_trial[1] * (_GAIN if self._tries_more else _LOSS):
            self._try(rate, now)
        else:
            self._settle(self._before_trial[0], now, tries_more=not self._tries_more)

    def _try(self, rate: float, now: float) -> None:
        limit = min(2 * self.limit, self._most) if self._tries_more else max(self.limit // 2, 1)
        if limit == self.limit:
            self._settle(limit, now, tries_more=not self._tries_more)
        else:
            self._before_trial, self.limit = (self.limit, rate), limit

    def _settle(self, limit: int, now: float, *, tries_more: bool) -> None:
        self.limit, self._tries_more = limit, tries_more
        self._before_trial, self._next_trial = None, now + _SECONDS_BETWEEN_TRIALS

    def _restart(self, now: float) -> None:
        self._began, self._files, self._bytes = now, 0, 0
