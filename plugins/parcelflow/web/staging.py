"""The Staging view of the tab, and the forms that make, extend and release requests."""

from fastapi import APIRouter, Response

from parcelflow.model import clock
from parcelflow.model.clock import show_time
from parcelflow.model.errors import UsageError
from parcelflow.model.units import counted, parse_duration
from parcelflow.service.campaigns import staging, status
from parcelflow.service.data import browsing
from parcelflow.service.project import Runtime
from parcelflow.web import slow, tab
from parcelflow.web.access import DagReader, Right, Visitor
from parcelflow.web.forms import Form, Sent
from parcelflow.web.rendering import PAGE, PageNumber

router = APIRouter()


@router.get("/dags/{dag_id}/staging")
def requests(dag_id: str, visit: DagReader, number: PageNumber = 0) -> Response:
    found, now = staging.latest_requests(visit.runtime, dag_id, PAGE + 1, number * PAGE), clock.now()
    live = tuple(request.name for request in found[:PAGE] if request.holds(now))
    answer = slow.ask(visit.runtime, _progress, dag_id, live) if live else None
    shown = {"requests": found[:PAGE], "live": live, "answer": answer, "number": number, "more": len(found) > PAGE}
    return tab.page(visit, dag_id, "staging", None, **shown)


def _progress(runtime: Runtime, name: str, live: tuple[str, ...]) -> dict[str, staging.Readiness]:
    return {request: staging.readiness(runtime, name, request) for request in live}


@router.post("/dags/{dag_id}/stage")
def stage_list(dag_id: str, form: Sent, visit: Visitor) -> Response:
    visit.require(Right.EDIT, dag_id)
    name, keep = status.find(visit.runtime, dag_id).name, form.parsed("keep", parse_duration)
    with form.listed() as read:
        return _staged(form, name, staging.stage(visit.runtime, name, form["request"].strip(), read, keep))


@router.post("/data/stage")
def stage_folder(form: Sent, visit: Visitor) -> Response:
    name, keep = form["transformation"], form.parsed("keep", parse_duration)
    visit.require(Right.READ)
    visit.require(Right.EDIT, name)
    status.find(visit.runtime, name)
    top = browsing.directory(form["under"])
    return _staged(
        form,
        name,
        staging.stage_directory(visit.runtime, name, form["request"].strip(), top, keep, form["where"].splitlines()),
    )


def _staged(form: Form, name: str, count: int | None) -> Response:
    if count is None:
        return form.done(f"{form['request'].strip()} was requested before, and still holds. Nothing has changed.")
    return form.done(f"{counted(count, 'file')} will be staged at the next run of {name}.", [name])


@router.post("/dags/{dag_id}/requests/{request}/extend")
def extend(dag_id: str, request: str, form: Sent, visit: Visitor) -> Response:
    visit.require(Right.EDIT, dag_id)
    if not (more := form.parsed("by", parse_duration)):
        raise UsageError("say by how long, such as 7d")
    return form.done(f"{request} is held until {show_time(staging.extend(visit.runtime, dag_id, request, more))}.")


@router.post("/dags/{dag_id}/requests/{request}/release")
def release(dag_id: str, request: str, form: Sent, visit: Visitor) -> Response:
    visit.require(Right.EDIT, dag_id)
    staging.release(visit.runtime, dag_id, request)
    freers = staging.freers(visit.runtime, dag_id)
    ahead = f"The next run of {', '.join(freers)} frees" if freers else "No transformation is set up to free"
    broken = visit.runtime.definitions.load_all()[1]
    caveat = "".join(f" But the YAML file of {name} is broken; see its page." for name in visit.among(broken))
    said = f"{request} is released. {ahead} the copies that nobody else holds."
    return form.done(said + caveat * (not freers or not broken.keys().isdisjoint(freers)), freers)
