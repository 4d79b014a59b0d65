"""Which channel a job belongs in, how many of its kind to begin with, and the memory that it needs."""

import time
from collections.abc import Sequence
from functools import cache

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


class Channels:
    def __init__(self, storages: CheckedStorages, links: Links) -> None:
        self._storages, self._links = storages, links
        self._channel = cache(self._new)

    def place(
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
