"""The tab on a transformation's DAG."""

from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from airflow.api_fastapi.core_api.security import requires_access_dag
from fastapi import APIRouter, Depends, Query
from fastapi.responses import HTMLResponse, StreamingResponse

from parcelflow.model import clock
from parcelflow.model.errors import ConfigError, UsageError
from parcelflow.model.records import Transformation
from parcelflow.service import files, moves, progress, provenance, staging, status
from parcelflow.web import figures
from parcelflow.web.access import Visit, Visitor
from parcelflow.web.figures import PAGE
from parcelflow.web.rendering import render

router = APIRouter(prefix="/dags/{dag_id}", dependencies=[Depends(requires_access_dag("GET"))])

PageNumber = Annotated[int, Query(ge=0, le=10**6)]


class NotOursError(Exception):
    """Airflow shows the tab on every DAG."""


def subject(visit: Visit, name: str) -> Transformation:
    try:
        return status.find(visit.runtime, name)
    except UsageError:
        raise NotOursError from None


def page(visit: Visit, transformation: Transformation, view: str, code: int = 200, /, **values: object) -> HTMLResponse:
    runtime, name = visit.runtime, transformation.name
    stages, mistake = False, None
    try:
        stages = runtime.definition(name).feeder.takes_requests
    except ConfigError as error:
        mistake = str(error)
    frame = {
        "view": view,
        "name": name,
        "status": status.status(runtime, name),
        "moves": moves.open_to(transformation),
        "may_change": visit.may("PUT", name),
        "stages": stages,
        "mistake": mistake,
    }
    return render(visit.request, view, code, **frame, **values)


def summary_page(visit: Visit, name: str, code: int = 200, /, **message: object) -> HTMLResponse:
    transformation = subject(visit, name)
    points = progress.over_time(visit.runtime, name)
    shown = {
        "pace": figures.pace(points, status.status(visit.runtime, name)),
        "has_deadline": moves.has_deadline(visit.runtime, transformation),
        "plot": figures.plot(points),
        "destinations": progress.destinations(visit.runtime, name),
    }
    return page(visit, transformation, "summary", code, **shown, **message)


def quarantine_page(
    visit: Visit, name: str, code: int = 200, /, lane: int = 0, after: str = "", **message: object
) -> HTMLResponse:
    transformation = subject(visit, name)
    inputs, following = files.quarantined(visit.runtime, name, lane, bytes.fromhex(after), PAGE)
    return page(
        visit, transformation, "quarantine", code, inputs=inputs, following=following, first=not after, **message
    )


def staging_page(visit: Visit, name: str, code: int = 200, /, number: int = 0, **message: object) -> HTMLResponse:
    transformation = subject(visit, name)
    requests = staging.latest_requests(visit.runtime, name, PAGE + 1, number * PAGE)
    shown = {"requests": requests[:PAGE], "number": number, "more": len(requests) > PAGE, "now": clock.now()}
    return page(visit, transformation, "staging", code, **({"draft": {}} | shown | message))


@router.get("/summary")
def summary(dag_id: str, visit: Visitor) -> HTMLResponse:
    return summary_page(visit, dag_id)


@router.get("/quarantine")
def quarantine(
    dag_id: str, visit: Visitor, lane: PageNumber = 0, after: Annotated[str, Query(pattern="^([0-9a-f]{32})?$")] = ""
) -> HTMLResponse:
    return quarantine_page(visit, dag_id, lane=lane, after=after)


@router.get("/staging")
def requests(dag_id: str, visit: Visitor, number: PageNumber = 0) -> HTMLResponse:
    return staging_page(visit, dag_id, number=number)


@router.get("/file")
def file(dag_id: str, visit: Visitor, lfn: str = "") -> HTMLResponse:
    transformation, found, events = subject(visit, dag_id), None, []
    if lfn:
        found = files.why(visit.runtime, lfn)
        if found.size is None and not found.inputs and lfn.strip():  # it was pasted with a space
            found = files.why(visit.runtime, lfn.strip())
        found = replace(found, inputs=[input_ for input_ in found.inputs if visit.may("GET", input_.transformation)])
        visible = (
            e for e in provenance.history(visit.runtime, found.lfn) if visit.may("GET", e["transformation"] or dag_id)
        )
        events = [{**event, "account": provenance.account(event)} for event in visible]
    return page(visit, transformation, "file", lfn=lfn, found=found, history=events)


@router.get("/receipt")
def receipt(dag_id: str, visit: Visitor) -> HTMLResponse:
    transformation = subject(visit, dag_id)
    report = provenance.receipt(visit.runtime, dag_id).summarise() if transformation.definition else None
    timings = [*report["steps"].values(), *report["destinations"].values()] if report else []
    lengths = [len(seen["histogram"]) for seen in timings]
    return page(visit, transformation, "receipt", receipt=report, steps=provenance.STEPS, width=max(lengths, default=0))


@router.get("/receipt/export")
def export(dag_id: str, visit: Visitor) -> StreamingResponse:
    transformation = visit.runtime.transformation(dag_id)
    headers = {"Content-Disposition": f'attachment; filename="{transformation.name}.receipt"'}
    pieces = provenance.receipt(visit.runtime, dag_id).export()
    return StreamingResponse(pieces, headers=headers, media_type="application/octet-stream")


@router.get("/log")
def log(dag_id: str, visit: Visitor, number: PageNumber = 0) -> HTMLResponse:
    transformation = subject(visit, dag_id)
    entries = status.log(visit.runtime, dag_id, PAGE + 1, number * PAGE)
    return page(visit, transformation, "log", entries=entries[:PAGE], number=number, more=len(entries) > PAGE)


@router.get("/definition")
def definition(dag_id: str, visit: Visitor) -> HTMLResponse:
    transformation, text = subject(visit, dag_id), None
    for path in visit.runtime.definitions.files.get(dag_id, ()):
        with suppress(OSError):
            text = path.read_text(encoding="utf-8-sig", errors="replace")
    stored = provenance.replay(visit.runtime, dag_id) if transformation.definition else None
    return page(visit, transformation, "definition", text=text, stored=stored, digest=transformation.definition[:12])
