"""Holding the bytes of many threads to one rate."""

import math
import threading
import time

from parcelflow.protocols import progress

_BURST = 0.2
"""How many seconds of an unused rate may be made up for."""


class Throttle:
    """Threads pass in the order that they came. The rate, in bytes a second, may be changed at any time."""

    def __init__(self) -> None:
        self.rate = math.inf
        self.held_back = False  # set whenever a thread has to wait
        self._lock = threading.Lock()
        self._asked_for = self._allowed = 0.0
        self._at = time.monotonic()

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
