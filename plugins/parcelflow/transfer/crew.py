"""Sharing files among a worker's threads.

Threads pay while a file waits for storage or moves large blocks. A small file on a fast disk is mostly Python and
short system calls, at each of which threads would swap the interpreter's lock: four then take twice as long as one.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait

from parcelflow.protocols.base import BLOCK
from parcelflow.transfer.attempt import Attempt

_BUSY = 0.8
"""A process that uses this much of a processor is not waiting for storage."""

_REST = 0.1


class Crew(ThreadPoolExecutor):
    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        self._hands = threads

    def share(self, attempts: Sequence[Attempt], work: Callable[[Attempt], None]) -> None:
        """Share the attempts among threads. While small files keep the process busy, one thread does most of them."""
        left, over, leader, led = iter(attempts), threading.Event(), -1, 0.0

        def hand(me: int) -> None:
            nonlocal leader, led
            for attempt in left:
                started, spent = time.monotonic(), time.process_time()
                work(attempt)
                now = time.monotonic()
                if attempt.file.size < BLOCK and time.process_time() - spent > _BUSY * (now - started):
                    if leader != me and now - led < _REST / 10:
                        over.wait(_REST)
                    else:
                        leader, led = me, now
            over.set()

        hands: list[Future[None]] = []
        try:
            hands += (self.submit(hand, number) for number in range(min(self._hands, len(attempts))))
            for ended in as_completed(hands):
                ended.result()
        finally:
            deque(left, maxlen=0)  # after Ctrl-C or a fault, no more are started
            wait(hands)
