"""Which lane a job belongs in, how many of its kind to begin with, and the memory that it needs."""

import time
from collections.abc import Sequence

from parcelflow.protocols.primitives import BLOCK
from parcelflow.transfer.access import CheckedStorages
from parcelflow.transfer.attempt import Attempt
from parcelflow.transfer.concurrency import Concurrency
from parcelflow.transfer.links import Links
from parcelflow.transfer.scheduler import MEMORY, Lane, Phase

_FIRST = {(False, False): 1, (False, True): 4, (True, False): 64, (True, True): 8}
"""By whether a server is involved, and whether the files are large.

A small file on a local disk is mostly Python, and further threads only take the interpreter's lock from each other.
"""

_DERIVATIONS_AT_ONCE = 4  # each runs a query in memory of its own


class Lanes:
    def __init__(self, storages: CheckedStorages, links: Links) -> None:
        self._storages, self._links = storages, links
        self._lanes: dict[tuple[Phase, str | None, Sequence[str], bool], Lane] = {}

    def place(self, phase: Phase, attempt: Attempt, source: str | None, others: tuple[str, ...]) -> tuple[Lane, int]:
        """Return the lane and the memory of a job at the elements `others`. With a `source`, it copies to them."""
        size, derives = attempt.file.size, bool(source and attempt.operation.derivation)
        is_large = size > BLOCK or derives
        key = phase, source, others, is_large
        lane = self._lanes.get(key) or self._lanes.setdefault(key, self._new(phase, source, others, is_large))
        if derives:
            return lane, MEMORY[True] // _DERIVATIONS_AT_ONCE
        written = sum(min(size, self._storages.kind(se).write_buffer) for se in others) if source and is_large else 0
        return lane, min(size, 2 * BLOCK) + written

    def _new(self, phase: Phase, source: str | None, others: Sequence[str], is_large: bool) -> Lane:
        kinds = [self._storages.kind(se) for se in (source, *others) if se]
        first = _FIRST[any(kind.is_remote for kind in kinds), is_large]
        concurrency = Concurrency(first, min((kind.most_files for kind in kinds), default=1), time.monotonic())
        return Lane(phase, is_large, set(self._links.crossed(source, others)) if source else (), concurrency)
