"""Listings and reports as CSV, for the commands and the downloads alike."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, fields
from datetime import datetime

from parcelflow.feeders.file_list.shapes import LISTING
from parcelflow.model.batching import batched
from parcelflow.service.data.browsing import ListedCopy, ListedFile
from parcelflow.service.data.report import ReportRow


def of_listing(files: Iterable[ListedFile]) -> Iterator[str]:
    return _csv(LISTING, _copies(files))


def of_report(rows: Iterable[ReportRow]) -> Iterator[str]:
    cells = ((row.period, _as_text(row.se), _as_text(row.transformation), *astuple(row)[3:]) for row in rows)
    return _csv([field.name for field in fields(ReportRow)], cells)


def _copies(files: Iterable[ListedFile]) -> Iterator[tuple[object, ...]]:
    """Yield a row for each copy. The prefixes keep a spreadsheet from taking a checksum or a mode for a number."""
    for file in files:
        checksum = file.checksum and f"ad:{file.checksum}"
        sha256, mode = file.sha256 and f"sha256:{file.sha256}", file.mode and f"0o{file.mode}"
        tags = json.dumps(file.tags, ensure_ascii=False, sort_keys=True) if file.tags else None
        for copy in file.copies or [ListedCopy("", "", None, None, None)]:
            first = file.lfn, _as_text(copy.se), copy.state, file.size, checksum, file.created, copy.arrived
            yield *first, sha256, mode, str(file.type), copy.location, file.modified, tags


def _csv(headings: Iterable[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Yield pieces of CSV. All text is in quotes, so that no part of a name can become a cell of its own."""
    yield ",".join(headings) + "\n"
    for some in batched(rows):
        writer = csv.writer(piece := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerows([cell.isoformat() if isinstance(cell, datetime) else cell for cell in row] for row in some)
        yield piece.getvalue()


def _as_text(name: str | None) -> str | None:
    """Keep a spreadsheet from taking the name of an element or a transformation for a number, a date or a formula."""
    return f"'{name}" if name and not name[0].isalpha() else name
