"""What was added, freed, lost and restored. It is summed from the receipts, which outlive `archive` and `cancel`."""

import json
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from parcelflow.database import receipts, transformations
from parcelflow.database.receipts import Part
from parcelflow.model.clock import Id, Timer
from parcelflow.model.descriptors import Json
from parcelflow.model.errors import UsageError
from parcelflow.receipts import receipt_pb2 as pb
from parcelflow.receipts.timing import from_ms, to_ms
from parcelflow.receipts.writing import FOUND, LOST, PUT
from parcelflow.runtime import Runtime

PERIODS = {"day": "%Y-%m-%d", "month": "%Y-%m"}
_LOSSES = (LOST, f"{FOUND} lost", f"{FOUND} corrupt")


@dataclass(frozen=True)
class ReportRow:
    period: str | None  # a day or a month in UTC, if they are told apart
    se: str
    transformation: str | None  # None for losses and for `put`
    files_added: int = 0
    bytes_added: int = 0
    files_freed: int = 0
    bytes_freed: int = 0
    files_lost: int = 0
    bytes_lost: int = 0
    files_restored: int = 0  # they are among those added
    bytes_restored: int = 0


Sums = defaultdict[tuple[str, str], Counter[str]]
"""One transformation's figures, by period and storage element."""


def report(runtime: Runtime, since: datetime | None, until: datetime | None, by: str | None) -> list[ReportRow]:
    """Sum what was recorded from `since`, and before `until`."""
    if by is not None and by not in PERIODS:
        raise UsageError(f"a report is by {' or '.join(PERIODS)}, not by {by!r}")
    if since and until and since >= until:
        raise UsageError("since must be before until, which is excluded")
    rows, can_use_months = [], by == "month" and not (since or until)
    for receipt in _receipts(runtime):
        sums = receipt.months if can_use_months else Sums(Counter)
        for number in receipt.not_in_months if can_use_months else _numbers(runtime, receipt, since, until):
            _add(sums, receipt, _chunk(runtime, receipt.tid, number), by)
        rows += [ReportRow(period or None, se, receipt.name, **counts) for (period, se), counts in sums.items()]
    return sorted(rows, key=lambda row: (row.period or "", row.se, row.transformation or ""))


def add_up_months(runtime: Runtime, timer: Timer) -> None:
    """Bring the stored monthly sums up to date, so that a monthly report need not read years of receipts."""
    for receipt in _receipts(runtime):
        last = None
        for last in takewhile(lambda _: not timer.expired, receipt.not_in_months):
            _add(receipt.months, receipt, _chunk(runtime, receipt.tid, last), "month")
        if last:
            body = {"chunks": last, "sums": [[*key, counts] for key, counts in receipt.months.items()]}
            runtime.db.write(receipts.replace, receipt.tid, Part.MONTHS, json.dumps(body).encode())


class _Receipt(NamedTuple):
    tid: Id
    name: str | None  # None for the installation's receipt, which has the losses
    chunks: int
    months: Sums
    not_in_months: range  # of chunks


def _receipts(runtime: Runtime) -> Iterator[_Receipt]:
    read = runtime.db.read
    names = {transformations.INSTALLATION: None} | {t.id: t.name for t in read(transformations.every)}
    months = read(receipts.get_for_each, names, Part.MONTHS)  # first, so that they cover no more than the summaries do
    for tid, summary in read(receipts.get_for_each, names, Part.SUMMARY).items():
        chunks = pb.Summary.FromString(summary).chunks
        stored: Json = json.loads(months[tid]) if tid in months else {"chunks": 0, "sums": []}
        sums = Sums(Counter, {(month, se): Counter(counts) for month, se, counts in stored["sums"]})
        yield _Receipt(tid, names[tid], chunks, sums, range(stored["chunks"] + 1, chunks + 1))


def _numbers(runtime: Runtime, receipt: _Receipt, since: datetime | None, until: datetime | None) -> range:
    """Chunks are numbered in the order of their times, so only those of the interval need be read."""
    numbers, read = range(1, receipt.chunks + 1), partial(_chunk, runtime, receipt.tid)
    start, stop = (
        bisect_left(numbers, to_ms(moment), key=lambda number: read(number).settled_ms) if moment else None
        for moment in (since, until)
    )
    return numbers[start:stop]


def _add(sums: Sums, receipt: _Receipt, chunk: pb.Processing, by: str | None) -> None:
    period = from_ms(chunk.settled_ms).strftime(PERIODS[by]) if by else ""
    for se, kind, files in _changes(chunk, are_losses=not receipt.name):
        sums[period, se].update({f"files_{kind}": len(files.sizes), f"bytes_{kind}": sum(files.sizes)})


def _chunk(runtime: Runtime, tid: Id, number: int) -> pb.Processing:
    return pb.Processing.FromString(runtime.db.read(receipts.get, tid, Part.PROCESSING, number))


def _changes(chunk: pb.Processing, *, are_losses: bool) -> Iterator[tuple[str, str, pb.Files]]:
    for parcel in (one for one in chunk.parcels if not are_losses or one.outcome in (*_LOSSES, PUT)):
        for files in parcel.files:
            for change in files.changes:
                yield change.se, "added" if change.added else "lost" if are_losses else "freed", files
                if change.added and files.from_round:
                    yield change.se, "restored", files
