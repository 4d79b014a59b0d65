"""When a worker takes on further requests: early enough to keep its links busy, but without hoarding others' work."""

from collections import deque
from collections.abc import Iterable

from parcelflow.model.clock import Timer
from parcelflow.transfer.scheduler import Channel

_MOST_JOBS = 5000
"""How many files a worker takes on while some of its channels are short of work and others are backed up."""

_RECENT_TAKES = 4
_PAUSE = 0.2  # after finding the queue empty


class Intake:
    """A request shows its channels only once it is taken. So those that the latest requests fed stand for the next."""

    def __init__(self) -> None:
        self._fed: deque[set[Channel]] = deque(maxlen=_RECENT_TAKES)
        self._pause = Timer(0)

    def wants_more(self, jobs: int) -> bool:
        fed = [channel for channels in self._fed for channel in channels]
        is_short = not fed or any(channel.is_short for channel in fed)
        return not jobs or (is_short and jobs < _MOST_JOBS and self._pause.expired)

    def note_taken(self, channels: Iterable[Channel]) -> None:
        self._fed.append(set(channels))

    def note_empty(self) -> None:
        self._pause = Timer(_PAUSE)
