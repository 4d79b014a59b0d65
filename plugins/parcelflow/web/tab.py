"""The tab on a transformation's DAG."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Response

from parcelflow.model.errors import ConfigError, NotFoundError
from parcelflow.model.statuses import InputStatus
from parcelflow.service.campaigns import files, moves, progress, provenance, status
from parcelflow.web import dags, figures, rendering
from parcelflow.web.access import DagReader, Right, Visit
from parcelflow.web.rendering import PAGE, PageNumber

router = APIRouter(prefix="/dags/{dag_id}")


def current(visit: Visit, name: str) -> status.TransformationStatus:
    dags.paused(visit, [status.find(visit.runtime, name).name])
    return status.status(visit.runtime, name)


def page(
    visit: Visit, name: str, view: str, report: status.TransformationStatus | None = None, /, **values: object
) -> Response:
    """Render one view, below the heading that they all have. `report` saves reading the status again."""
    transformation, definition, feeder = status.find(visit.runtime, name), None, None
    with suppress(ConfigError):  # the verdict says what is wrong with it
        feeder = visit.runtime.usable_definition(transformation).feeder
        definition = visit.runtime.definition(name)
    return rendering.page(
        visit,
        view,
        view=view,
        name=name,
        status=report or current(visit, name),
        definition=definition,
        feeder=feeder,
        moves=moves.open_to(transformation),
        has_work_ahead=transformation.may_work,
        is_dag_paused=bool(dags.paused(visit, [name])),
        may_change=visit.may(Right.EDIT, name),
        may_trigger=visit.may(Right.TRIGGER, name),
        **values,
    )


@router.get("/summary")
def summary(dag_id: str, visit: DagReader) -> Response:
    runtime = visit.runtime
    try:
        report = current(visit, dag_id)
    except NotFoundError:  # Airflow shows the tab on every DAG
        return rendering.page(visit, "not_ours")
    points = progress.over_time(runtime, dag_id)
    series = {"fed": [point.bytes_fed for point in points], "processed": [point.bytes_processed for point in points]}
    return page(
        visit,
        dag_id,
        "summary",
        report,
        pace=figures.pace(points, report),
        has_deadline=moves.has_deadline(runtime, status.find(runtime, dag_id)),
        plot=figures.over_time([point.at for point in points], series),
        destinations=progress.destinations(runtime, dag_id),
    )


@router.get("/files.txt")
def listed(dag_id: str, visit: DagReader, state: InputStatus | None = None) -> Response:
    name = ".".join(filter(None, (status.find(visit.runtime, dag_id).name, state, "txt")))
    return rendering.list_download(name, lambda runtime: files.lfns(runtime, dag_id, state))


@router.get("/quarantine")
def quarantine(
    dag_id: str, visit: DagReader, lane: PageNumber = 0, after: Annotated[str, Query(pattern="^([0-9a-f]{32})?$")] = ""
) -> Response:
    inputs, following = files.quarantined(visit.runtime, dag_id, lane, bytes.fromhex(after), PAGE)
    return page(visit, dag_id, "quarantine", inputs=inputs, following=following, first=not after)


@router.get("/days")
def days(dag_id: str, visit: DagReader) -> Response:
    transformation = status.find(visit.runtime, dag_id)
    return page(visit, dag_id, "days", takes_rounds=transformation.takes_rounds, is_policy=transformation.is_policy)


@router.get("/plan")
def plan(dag_id: str, visit: DagReader) -> Response:
    return page(visit, dag_id, "plan", **dags.jobs_of(visit, dag_id, are_plans=True))


@router.get("/receipt")
def receipt(dag_id: str, visit: DagReader) -> Response:
    has_run = status.find(visit.runtime, dag_id).definition
    report = provenance.receipt(visit.runtime, dag_id).summarise() if has_run else None
    timings = [*report["steps"].values(), *report["destinations"].values()] if report else []
    width = max((len(seen["histogram"]) for seen in timings), default=0)
    return page(visit, dag_id, "receipt", receipt=report, steps=provenance.STEPS, width=width)


@router.get("/receipt/export")
def export(dag_id: str, visit: DagReader) -> Response:
    name = f"{visit.runtime.transformation(dag_id).name}.receipt"
    return rendering.download(
        name, "application/octet-stream", lambda runtime: provenance.receipt(runtime, dag_id).export()
    )


@router.get("/log")
def log(dag_id: str, visit: DagReader, number: PageNumber = 0) -> Response:
    entries = status.log(visit.runtime, dag_id, PAGE + 1, number * PAGE)
    return page(visit, dag_id, "log", entries=entries[:PAGE], number=number, more=len(entries) > PAGE)


@router.get("/definition")
def definition(dag_id: str, visit: DagReader) -> Response:
    runtime, text = visit.runtime, None
    for path in runtime.definitions.files.get(dag_id, ()):
        with suppress(OSError):
            text = path.read_text(encoding="utf-8-sig", errors="replace")
    digest = status.find(runtime, dag_id).definition
    stored = provenance.replay(runtime, dag_id) if digest else None
    last_edit = provenance.difference(runtime, dag_id, None, None).lines if digest else []
    return page(visit, dag_id, "definition", text=text, stored=stored, digest=digest[:12], last_edit=last_edit)
