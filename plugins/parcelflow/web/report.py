"""The monthly report, as a plot, a table and a download."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from fastapi import APIRouter, Response

from parcelflow.model import clock
from parcelflow.service.campaigns import status
from parcelflow.service.data import spreadsheets
from parcelflow.service.data.report import ReportRow, report
from parcelflow.web import slow
from parcelflow.web.access import CatalogueReader
from parcelflow.web.rendering import download, page

router = APIRouter()

_MONTHS = 24
_SUMS = [f"{unit}_{kind}" for kind in ("added", "freed", "lost", "restored") for unit in ("files", "bytes")]


@router.get("/report")
def monthly(visit: CatalogueReader, se: str = "") -> Response:
    answer = slow.ask(visit.runtime, report, None, None, "month")
    rows = answer.value if answer else []
    months = _by_month(row for row in rows if se in ("", row.se))
    top = max((sums[name] for sums in months.values() for name in _SUMS if name.startswith("bytes")), default=0)
    return page(visit, "report", answer=answer, months=months, top=top, se=se, elements=sorted({r.se for r in rows}))


@router.get("/report.csv")
def spreadsheet(visit: CatalogueReader) -> Response:
    """Every row is there, so that the sums are right, but not the name of a transformation that is not the user's."""
    readable = {None, *visit.among(status.names(visit.runtime))}
    rows = report(visit.runtime, None, None, "month")
    shown = [row if row.transformation in readable else replace(row, transformation="not shown") for row in rows]
    return download("report.csv", "text/csv", lambda _: spreadsheets.of_report(shown))


def _by_month(rows: Iterable[ReportRow]) -> dict[str, Counter[str]]:
    sums = defaultdict[str, Counter[str]](Counter)
    for row in rows:
        sums[row.period or ""].update({name: getattr(row, name) for name in _SUMS})
    return {month: sums[month] for month in _last_months()} if sums else {}


def _last_months() -> list[str]:
    """Return the quiet months too, so that the plot's axis is even."""
    now = clock.now()
    latest = 12 * now.year + now.month - 1
    return [f"{number // 12}-{number % 12 + 1:02}" for number in range(latest - _MONTHS + 1, latest + 1)]
