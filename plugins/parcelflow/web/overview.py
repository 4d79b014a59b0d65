"""The page in Airflow's navigation: all transformations, and all storage elements."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, HTTPException
from fastapi.responses import HTMLResponse

from parcelflow.config.folder import HOUSEKEEPING
from parcelflow.engine import reports, sites
from parcelflow.store import transformations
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
        sites.ban(visit.runtime, se, None, visit.author)
    else:
        sites.unban(visit.runtime, se, visit.author)
    return _page(visit, 0, said=f"{se} is {'banned' if verb == 'ban' else 'open again'}.")


def _page(visit: Visit, number: int, **message: object) -> HTMLResponse:
    runtime, rows = visit.runtime, []
    everyone = {name: transformations.unborn(name, "", ()) for name in visit.project.definitions.files}
    everyone |= {stored.name: stored for stored in runtime.db.read(transformations.every)}
    for name in sorted(everyone):
        if visit.may("GET", name):
            status = reports.status(runtime, everyone[name])
            rows.append((status, figures.health(status)))
    rows.sort(key=lambda row: _URGENCY.index(row[1].tone))
    return render(
        visit.request,
        "overview",
        rows=rows[number * PAGE : (number + 1) * PAGE],
        needy=sum(not status["health"]["healthy"] for status, _ in rows),
        number=number,
        more=len(rows) > (number + 1) * PAGE,
        elements=reports.space(runtime) if visit.may("GET", HOUSEKEEPING) else [],
        may_change=visit.may("PUT", HOUSEKEEPING),
        **message,
    )
