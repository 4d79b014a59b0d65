"""From what each file needs to parcels: files that need the same go together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from parcelflow.packers.place.routes import Hops
from parcelflow.packers.place.settings import ParcelSize
from parcelflow.plugin import (
    DataParcel,
    Delta,
    Element,
    File,
    Hold,
    Input,
    Reason,
    remove_replica,
    replicate,
    request_of,
)
from parcelflow.plugin.helpers import MAX_PARCEL_FILES, OWN_NAMES, check_migration, is_version, verify_replica


class Work(NamedTuple):
    """Every copy comes before any removal, an order that DIRAC leaves alone."""

    copies: Hops = ()
    to_free: tuple[str, ...] = ()
    relies_on: tuple[str, ...] = ()
    temporary: bool = False
    targets: tuple[str, ...] = ()  # of all the copies
    partial: bool = False  # the rest of what the file needs has to wait
    to_compare: tuple[str, ...] = ()  # before anything else
    kept: Reason | None = None  # why the copies that were to be freed stay

    @property
    def is_empty(self) -> bool:
        return not (self.copies or self.to_free or self.to_compare)


class Item(NamedTuple):
    inputs: Sequence[Input]
    file: File
    group: str | None
    work: Work
    holds: Sequence[Hold] = ()
    keeps: Sequence[tuple[str, str]] = ()


def cut(items: Iterable[Item], bounds: ParcelSize) -> Iterator[tuple[list[Item], bool]]:
    """Yield the items of each parcel, and whether it has room for more."""
    alike = defaultdict(list)
    for item in items:
        alike[None if item.work.is_empty else item.group, item.work].append(item)
    for (_, work), members in alike.items():
        most, largest = (MAX_PARCEL_FILES, None) if work.is_empty else (bounds.files, bounds.size)
        run: list[Item] = []
        size = 0
        for item in members:
            if run and (len(run) == most or (largest and size + item.file.size > largest)):
                yield run, False
                run, size = [], 0
            run.append(item)
            size += item.file.size
        yield run, not work.is_empty and len(run) < most and not (largest and size >= largest)


def parcel_of(items: Sequence[Item], elements: Mapping[str, Element]) -> DataParcel:
    work, files = items[0].work, [item.file for item in items]
    count, size = len(files), sum(file.size for file in files)
    tapes = [se for se in work.relies_on if (tape := elements[se].tape_system) and tape.left_to_backend]
    to_migrate = [file for file in files if file.size] if tapes else []
    group = items[0].group if any(elements[se].bundle for se in work.targets) else None
    staged = OWN_NAMES if work.temporary and any(is_version(file.lfn) for file in files) else {}
    return DataParcel(
        inputs=[input_ for item in items for input_ in item.inputs],
        request=request_of(
            *(verify_replica(files, list(ses)) for _, ses in groupby(work.to_compare, lambda se: elements[se].queue)),
            *(replicate(files, targets, source, group) | staged for source, targets in work.copies),
            *([check_migration(to_migrate, tapes)] if to_migrate else []),
            *(remove_replica(files, se, work.relies_on) for se in work.to_free),
        ),
        deltas={se: Delta(count, size) for se in work.targets} | {se: Delta(0, 0, count, size) for se in work.to_free},
        route="; ".join(f"{source or 'any copy'} -> {', '.join(targets)}" for source, targets in work.copies),
        temporary=work.temporary,
        partial=work.partial,
        kept=work.kept if work.kept and work.is_empty else Reason(),
        holds=[hold for item in items for hold in item.holds],
        keeps=[copy for item in items for copy in item.keeps],
    )
