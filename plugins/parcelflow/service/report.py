"""What was added, freed, lost and restored. It is summed from the receipts, which outlive `archive` and `cancel`."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from parcelflow.core.runtime import Runtime
from parcelflow.database import receipts, transformations
from parcelflow.database.receipts import Part
from parcelflow.model.clock import Id
from parcelflow.model.errors import UsageError
from parcelflow.receipts import receipt_pb2 as pb
from parcelflow.receipts.timing import from_ms, to_ms
from parcelflow.receipts.writing import FOUND, LOST, summary_of

PERIODS = {"day": "%Y-%m-%d", "month": "%Y-%m"}
_LOSSES = (LOST, f"{FOUND} lost", f"{FOUND} corrupt")


@dataclass(frozen=True)
class ReportRow:
    period: str | None  # a day or a month in UTC, if they are told apart
    se: str
    transformation: str | None  # None for losses, which are nobody's doing
    files_added: int = 0
    bytes_added: int = 0
    files_freed: int = 0
    bytes_freed: int = 0
    files_lost: int = 0
    bytes_lost: int = 0
    files_restored: int = 0  # they are among those added
    bytes_restored: int = 0


def report(runtime: Runtime, since: datetime | None, until: datetime | None, by: str | None) -> list[ReportRow]:
    """Sum what was recorded from `since`, and before `until`."""
    if by is not None and by not in PERIODS:
        raise UsageError(f"a report is by {' or '.join(PERIODS)}, not by {by!r}")
    if since and until and since >= until:
        raise UsageError("since must be before until, which is excluded")
    names = {transformations.INSTALLATION: ""} | {t.id: t.name for t in runtime.db.read(transformations.every)}
    sums: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    for tid, name in names.items():
        for chunk in _chunks(runtime, tid, since, until):
            period = from_ms(chunk.settled_ms).strftime(PERIODS[by]) if by else ""
            for se, kind, files in _changes(chunk, are_losses=not name):
                sums[period, se, name].update({f"files_{kind}": len(files.sizes), f"bytes_{kind}": sum(files.sizes)})
    return [
        ReportRow(period or None, se, name or None, **counts) for (period, se, name), counts in sorted(sums.items())
    ]


def _chunks(runtime: Runtime, tid: Id, since: datetime | None, until: datetime | None) -> Iterator[pb.Processing]:
    """Chunks are numbered in the order of their times, so only those of the interval need be read."""
    numbers, read = range(1, runtime.db.read(summary_of, tid).chunks + 1), partial(_chunk, runtime, tid)
    start, stop = (
        bisect_left(numbers, to_ms(moment), key=lambda number: read(number).settled_ms) if moment else None
        for moment in (since, until)
    )
    return map(read, numbers[start:stop])


def _chunk(runtime: Runtime, tid: Id, number: int) -> pb.Processing:
    return pb.Processing.FromString(runtime.db.read(receipts.get, tid, Part.PROCESSING, number))


def _changes(chunk: pb.Processing, *, are_losses: bool) -> Iterator[tuple[str, str, pb.Files]]:
    parcels = (parcel for parcel in chunk.parcels if not are_losses or parcel.outcome in _LOSSES)
    for files in (files for parcel in parcels for files in parcel.files):
        for change in files.changes:
            yield change.se, "lost" if are_losses else "added" if change.added else "freed", files
            if change.added and files.from_round:
                yield change.se, "restored", files
