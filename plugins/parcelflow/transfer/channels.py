"""Which channel a job belongs in, the memory that it needs, and when the channels want further requests."""

import time
from collections import deque
from collections.abc import Iterable, Sequence
from functools import cache

from parcelflow.model.clock import Timer
from parcelflow.protocols.primitives import BLOCK
from parcelflow.transfer.access import CheckedStorages
from parcelflow.transfer.attempt import Attempt
from parcelflow.transfer.concurrency import Concurrency
from parcelflow.transfer.links import Links
from parcelflow.transfer.scheduler import MEMORY, Channel, Handler, Size

_FIRST_WITH_A_SERVER = {Size.SMALL: 64, Size.LARGE: 8}
_FIRST_ON_DISKS = {Size.SMALL: 1, Size.LARGE: 4}
"""A small file on a local disk is mostly Python, and further threads only fight over the interpreter's lock."""

_DERIVATIONS_AT_ONCE = 4  # each runs a query in memory of its own

_MOST_JOBS = 5000
"""How many files a worker takes on while some of its channels are short of work and others are backed up."""
_RECENT_TAKES = 4
_PAUSE = 0.2  # after finding the queue empty


class Channels:
    def __init__(self, storages: CheckedStorages, links: Links) -> None:
        self._storages, self._links = storages, links
        self._channel = cache(self._new)

    def channel_for(
        self, handler: Handler, attempt: Attempt, source: str | None, others: tuple[str, ...]
    ) -> tuple[Channel, int]:
        """Return the channel and the memory of a job at the elements `others`. With a `source`, it copies to them."""
        size = attempt.file.size
        if source and attempt.operation.derivation:
            return self._channel(handler, source, others, Size.LARGE), MEMORY[Size.LARGE] // _DERIVATIONS_AT_ONCE
        if size <= BLOCK:
            memory, channel = size, self._channel(handler, source, others, Size.SMALL)
        else:
            written = sum(min(size, self._storages.kind(se).write_buffer) for se in others) if source else 0
            read = max((self._storages.kind(se).read_buffer for se in ([source] if source else others)), default=0)
            memory, channel = min(size, read) + written, self._channel(handler, source, others, Size.LARGE)
        return channel, 0 if attempt.marked else memory  # a deletion reads nothing

    def _new(self, handler: Handler, source: str | None, others: Sequence[str], size: Size) -> Channel:
        kinds = [self._storages.kind(se) for se in (source, *others) if se]
        first = (_FIRST_WITH_A_SERVER if any(kind.is_remote for kind in kinds) else _FIRST_ON_DISKS)[size]
        concurrency = Concurrency(first, min((kind.most_files for kind in kinds), default=1), time.monotonic())
        return Channel(handler, size, set(self._links.crossed(source, others)) if source else (), concurrency)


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
