"""Cutting bulk work into pieces of bounded size."""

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
