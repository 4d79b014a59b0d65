"""Bulk work: cutting it into pieces of bounded size, and setting the garbage collector for it."""

import gc
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from parcelflow.model.records import Parcel

T = TypeVar("T")

BATCH = 2000
"""Files per transaction: enough to spread a commit's cost, few enough for any database's parameter limit."""


def batched(items: Iterable[T], size: int = BATCH) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def by_weight(some: Iterable[Parcel]) -> Iterator[list[Parcel]]:
    """Split parcels into lists whose inputs make about one batch."""
    run, weight = list[Parcel](), 0
    for parcel in some:
        if run and weight + parcel.inputs > BATCH:
            yield run
            run, weight = [], 0
        run.append(parcel)
        weight += parcel.inputs
    if run:
        yield run


def collect_less_often() -> None:
    """Collect less often, which makes bookkeeping a sixth faster: batches make many objects and few cycles.

    A still higher threshold saves no time, and lets SQLAlchemy's spent statements, which are cycles, pile up.
    """
    gc.set_threshold(50_000)
