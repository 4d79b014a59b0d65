"""The page in Airflow's navigation: all transformations, and all storage elements."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, HTTPException
from fastapi.responses import HTMLResponse

from parcelflow.service import space, status, storage_elements
from parcelflow.service.project import HOUSEKEEPING
from parcelflow.web import figures
from parcelflow.web.access import Visit, Visitor, same_origin
from parcelflow.web.figures import PAGE
from parcelflow.web.rendering import render
from parcelflow.web.tab import PageNumber

router = APIRouter()

_URGENCY = ("bad", "wary", "busy", "good", "idle")


@router.get("/")
def overview(visit: Visitor, number: PageNumber = 0) -> HTMLResponse:
    return _page(visit, number)


@router.post("/storage/{verb}", dependencies=[Depends(same_origin)])
def change(verb: Literal["ban", "unban"], se: Annotated[str, Form()], visit: Visitor) -> HTMLResponse:
    if not visit.may("PUT", HOUSEKEEPING):
        raise HTTPException(403, f"a ban concerns every transformation, so it needs the right to edit {HOUSEKEEPING}")
    if verb == "ban":
        storage_elements.ban(visit.runtime, se, None)
    else:
        storage_elements.unban(visit.runtime, se)
    return _page(visit, 0, said=f"{se} is {'banned' if verb == 'ban' else 'open again'}.")


def _page(visit: Visit, number: int, **message: object) -> HTMLResponse:
    rows = [status.status(visit.runtime, name) for name in status.names(visit.runtime) if visit.may("GET", name)]
    rows.sort(key=lambda row: _URGENCY.index(figures.tone(row.health.state)))
    return render(
        visit.request,
        "overview",
        rows=rows[number * PAGE : (number + 1) * PAGE],
        needy=sum(not row.health.healthy for row in rows),
        number=number,
        more=len(rows) > (number + 1) * PAGE,
        elements=space.space(visit.runtime, look=False) if visit.may("GET", HOUSEKEEPING) else [],
        may_change=visit.may("PUT", HOUSEKEEPING),
        **message,
    )
