"""The tab on a transformation's DAG."""

import json
from contextlib import suppress
from typing import Annotated

from airflow.api_fastapi.core_api.security import requires_access_dag
from fastapi import APIRouter, Depends, Query
from fastapi.responses import HTMLResponse, StreamingResponse

from parcelflow.engine import lifecycle, reports, watch
from parcelflow.model import clock
from parcelflow.model.errors import ConfigError
from parcelflow.model.lfn import as_stored
from parcelflow.model.records import Transformation
from parcelflow.receipts.history import account, history
from parcelflow.receipts.reading import Receipt
from parcelflow.receipts.timing import STEPS
from parcelflow.store import samples, staging, transformations
from parcelflow.web import figures
from parcelflow.web.access import Visit, Visitor
from parcelflow.web.figures import PAGE
from parcelflow.web.rendering import render

router = APIRouter(prefix="/dags/{dag_id}", dependencies=[Depends(requires_access_dag("GET"))])

PageNumber = Annotated[int, Query(ge=0, le=10**6)]


class NotOursError(Exception):
    """Airflow shows the tab on every DAG."""


def subject(visit: Visit, name: str) -> Transformation:
    if stored := visit.runtime.db.read(transformations.find, name):
        return stored
    if name not in visit.project.definitions.files:
        raise NotOursError
    return transformations.unborn(name, "", ())


def page(visit: Visit, transformation: Transformation, view: str, code: int = 200, /, **values: object) -> HTMLResponse:
    runtime, name = visit.runtime, transformation.name
    status, troubles = reports.status(runtime, transformation), reports.troubles(runtime, transformation)
    stages, mistake = False, None
    try:
        stages = visit.project.definitions.load(name).feeder.takes_requests
    except ConfigError as error:
        mistake = str(error)
    frame = {
        "view": view,
        "name": name,
        "status": status,
        "troubles": troubles,
        "health": figures.health(status),
        "moves": lifecycle.open_to(transformation),
        "may_change": visit.may("PUT", name),
        "stages": stages,
        "mistake": mistake,
    }
    return render(visit.request, view, code, **frame, **values)


def summary_page(visit: Visit, name: str, code: int = 200, /, **message: object) -> HTMLResponse:
    transformation, read = subject(visit, name), visit.runtime.db.read
    points = read(samples.read, transformation.id)
    if transformation.may_work or not points:
        points.append(read(samples.current, transformation.id))
    shown = {
        "pace": figures.pace(points, reports.status(visit.runtime, transformation)),
        "has_deadline": transformation.definition and read(watch.allowance, transformation, "deadline"),
        "plot": figures.plot(points),
        "destinations": figures.destinations(visit.runtime, transformation),
    }
    return page(visit, transformation, "summary", code, **shown, **message)


def quarantine_page(
    visit: Visit, name: str, code: int = 200, /, lane: int = 0, after: str = "", **message: object
) -> HTMLResponse:
    transformation = subject(visit, name)
    inputs, following = figures.quarantine(visit.runtime, transformation.id, lane, bytes.fromhex(after))
    return page(
        visit, transformation, "quarantine", code, inputs=inputs, following=following, first=not after, **message
    )


def staging_page(visit: Visit, name: str, code: int = 200, /, number: int = 0, **message: object) -> HTMLResponse:
    transformation = subject(visit, name)
    requests = visit.runtime.db.read(staging.latest_requests, transformation.id, PAGE + 1, number * PAGE)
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
    transformation, found = subject(visit, dag_id), None
    if lfn:
        found = reports.why(visit.runtime, as_stored(lfn))
        if found["size"] is None and not found["inputs"] and lfn.strip():  # pasted with a space
            found = reports.why(visit.runtime, as_stored(lfn.strip()))
        found["inputs"] = [input_ for input_ in found["inputs"] if visit.may("GET", input_["transformation"])]
        events = visit.runtime.db.read(history, found["lfn"])
        visible = [event for event in events if visit.may("GET", event["transformation"] or dag_id)]
        found["history"] = [event | {"account": account(event)} for event in visible]
    return page(visit, transformation, "file", lfn=lfn, found=found)


@router.get("/receipt")
def receipt(dag_id: str, visit: Visitor) -> HTMLResponse:
    transformation = subject(visit, dag_id)
    report = Receipt(visit.runtime.db, transformation).as_json() if transformation.definition else {}
    lengths = [len(seen["histogram"]) for key in ("steps", "destinations") for seen in report.get(key, {}).values()]
    return page(visit, transformation, "receipt", receipt=report, steps=STEPS, width=max(lengths, default=0))


@router.get("/receipt/export")
def export(dag_id: str, visit: Visitor) -> StreamingResponse:
    transformation = visit.runtime.transformation(dag_id)
    headers = {"Content-Disposition": f'attachment; filename="{transformation.name}.receipt"'}
    pieces = Receipt(visit.runtime.db, transformation).export()
    return StreamingResponse(pieces, headers=headers, media_type="application/octet-stream")


@router.get("/log")
def log(dag_id: str, visit: Visitor, number: PageNumber = 0) -> HTMLResponse:
    transformation = subject(visit, dag_id)
    entries = visit.runtime.db.read(transformations.read_log, transformation.id, PAGE + 1, number * PAGE)
    return page(visit, transformation, "log", entries=entries[:PAGE], number=number, more=len(entries) > PAGE)


@router.get("/definition")
def definition(dag_id: str, visit: Visitor) -> HTMLResponse:
    transformation, text = subject(visit, dag_id), None
    for path in visit.project.definitions.files.get(dag_id, ()):
        with suppress(OSError):
            text = path.read_text(encoding="utf-8-sig", errors="replace")
    body = visit.runtime.db.read(transformations.definition, transformation.definition)
    stored = body and json.dumps(body, indent=2, ensure_ascii=False)
    return page(visit, transformation, "definition", text=text, stored=stored, digest=transformation.definition[:12])
