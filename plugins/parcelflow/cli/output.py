"""Printing. Nothing that a user wrote is ever read as markup."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from datetime import datetime

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from parcelflow.health.judge import quarantine_remedy
from parcelflow.health.verdicts import DAG_PAUSED, WAITING, Cause
from parcelflow.model.clock import show_time
from parcelflow.model.descriptors import Json
from parcelflow.model.records import Delta
from parcelflow.model.statuses import LIVE_PARCELS, ParcelStatus, Status
from parcelflow.model.units import counted, show_seconds, show_size
from parcelflow.service.campaigns.status import Movement, TransformationStatus
from parcelflow.service.data.fetching import Failure
from parcelflow.service.running.plan import HeldBack
from parcelflow.service.storage.links import LinkStatus
from parcelflow.service.storage.space import ElementStatus
from parcelflow.tape.waits import TapeQueue

_PIPE_WIDTH = 1000  # wide enough that no line is folded for grep
_NUMBERS = {"Files", "Size", "Added", "Freed", "Count", "Free", "Landing", "Leaving", "Holds"}
_NUMBERS |= {"Mean", "Half within", "95% within", "Longest", "Staged", "Lost", "Restored", "Freed later"}
_WORDS = {"Assigned": "in parcels", "Unassigned": "waiting", "Problematic": "in quarantine", "NotProcessed": "skipped"}


def show_json(value: Json) -> None:
    print(json.dumps(value, indent=2, default=_plain_data))


def _plain_data(value: object) -> Json:
    return value.isoformat() if isinstance(value, datetime) else {f.name: getattr(value, f.name) for f in fields(value)}  # type: ignore[arg-type]


def plain(value: object) -> str:
    """Return `value` as text, without any character that could steer a terminal."""
    text = "" if value is None else show_time(value) if isinstance(value, datetime) else str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(text: str = "") -> None:
    print(plain(text), flush=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        grid.add_column(Text(heading), justify="right" if heading in _NUMBERS else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(f"{cell:,}" if isinstance(cell, int) else plain(cell)) for cell in row))
    if grid.row_count:
        print()
        Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH).print(grid)


def amount(files: int, size: int) -> str:
    return f"{files:,} ({show_size(size)})" if files else "-"


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items()) or "none"


def deltas(row: Delta | Movement | ElementStatus) -> tuple[str, str]:
    return amount(row.files_added, row.bytes_added), amount(row.files_freed, row.bytes_freed)


def causes(heading: str, rows: Iterable[Cause | HeldBack | Failure]) -> None:
    for row in rows:
        say()
        say(f"{heading}: {row.files:,}, because {row.cause}")
        say(f"  such as {row.example}" + (f" ({row.detail})" if row.detail else ""))
        if row.remedy:
            say(f"  remedy: {row.remedy}")


def links(rows: Iterable[LinkStatus]) -> None:
    def files(row: LinkStatus) -> str:
        return f"{row.files:,}" + (f" of {row.max_transfers:,}" if row.max_transfers else "")

    def rate(row: LinkStatus) -> str:
        return f"{show_size(row.bytes_per_second)}/s" + (f" of {show_size(row.rate)}/s" if row.rate else "")

    table(["Link", "Files in flight", "Rate"], [(f"{r.source} -> {r.target}", files(r), rate(r)) for r in rows])


def tape(rows: Iterable[TapeQueue]) -> None:
    cells = [(row.se, row.kind, amount(row.files, row.bytes), show_seconds(row.seconds)) for row in rows]
    table(["Tape", "Waiting for", "Files", "Longest"], cells)


def scrubs(rows: Iterable[ElementStatus]) -> None:
    cells = [(row.se, f"{one.done:.0%}", one.due, one.last_finished) for row in rows if (one := row.scrub)]
    table(["Scrub", "Done", "To end by", "Last finished"], cells)


def status(report: TransformationStatus) -> None:
    say(f"{report.name}: {report.status}" + (f" ({report.note})" if report.note else ""))
    health, files = report.health, report.files
    if not health.healthy or (
        health.state in (DAG_PAUSED, WAITING, Status.CLEANED)
        and health.cause not in {*(row.cause for row in report.waiting), *(row.cause for row in report.left_behind)}
    ):
        say(f"health:  {health.state.lower()}: {health.cause}")
        say(f"remedy:  {health.remedy}")
    for warning in report.warnings:
        say(f"warning: {warning}")
    restored = f"; {counted(files.copies_restored, 'copy')} restored" if files.copies_restored else ""
    say(f"files:   {files.processed:,} of {files.fed:,} processed{rest(files.by_status)}{restored}")
    say(f"parcels: {tally(report.parcels)}")
    # The other final statuses hold what was asked for, not what happened. Only --json has them.
    rows = [row for row in report.storage if row.status in (*LIVE_PARCELS, ParcelStatus.DONE)]
    beside = {se: [count] for se, count in files.restored_at.items()}
    table(
        ["SE", "Parcels", "Added", "Freed", *["Of those added, restored"] * bool(beside)],
        [(r.se, r.status, *deltas(r), *(beside.get(r.se, ()) if r.status == ParcelStatus.DONE else ())) for r in rows],
    )
    links(report.links)
    tape(report.tape)
    causes("Waiting", report.waiting)
    causes("In quarantine", [replace(row, remedy=quarantine_remedy(row, report.name)) for row in report.quarantine])
    causes("Copies kept", report.kept)
    for left in report.left_behind:
        say()
        say(f"Left behind since {show_time(left.since)}: {left.cause}")
        say(f"  remedy: {left.remedy}")
    unprotected(report.unprotected)


def rest(by_status: Mapping[str, int]) -> str:
    """Tell of the files that are not processed, to follow the count of those that are."""
    return "".join(f", {by_status[status]:,} {word}" for status, word in _WORDS.items() if status in by_status)


def unprotected(count: int | None) -> None:
    if count:
        say()
        say(f"No policy covers {counted(count, 'file')} of the catalogue; `parcelflow ls --unprotected` lists them.")


def stream_json(values: Iterable[Json]) -> None:
    """Print a JSON array without holding it in memory."""
    print("[", end="")
    for index, value in enumerate(values):
        print("," if index else "", "\n  ", json.dumps(value, default=_plain_data), sep="", end="")
    print("\n]")


def is_unheard() -> bool:
    """Say whether the reader of standard output has gone, so that a long listing need not go on."""
    return bool(getattr(sys.stdout, "unheard", False))
