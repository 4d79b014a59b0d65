"""The operator's moves on a transformation, and the pages that ask first."""

from collections.abc import Callable
from datetime import date, timedelta
from typing import Literal

from fastapi import APIRouter, Response

from parcelflow.health.verdicts import Cause
from parcelflow.model.errors import UsageError
from parcelflow.model.lfn import as_stored
from parcelflow.model.records import Transformation
from parcelflow.model.statuses import Status
from parcelflow.model.units import counted
from parcelflow.service.campaigns import approvals, moves, progress, staging, status
from parcelflow.service.campaigns.moves import Selection
from parcelflow.service.jobs import JobOrder
from parcelflow.web import dags, forms, tab
from parcelflow.web.access import DagReader, Right, Visit, Visitor
from parcelflow.web.forms import Form, Sent
from parcelflow.web.rendering import address

router = APIRouter(prefix="/dags/{dag_id}")

_SECONDS = 3.0
_WHAT_FOLLOWS = {
    "pause": "is paused. Parcels that are on their way finish, and nothing new starts.",
    "resume": "is resumed, and goes on at its next run.",
    "flush": "will send its short parcels at its next run.",
    "drain": "is draining. Its feeder is off, and it completes once its inputs have finished.",
    "force": "passes over the failed action, and goes on at its next run.",
    "reset": "tries the failed action again at its next run.",
}


@router.get("/confirm/{verb}")
def confirm(
    dag_id: str,
    verb: Literal["drain", "cancel", "archive", "force", "skip", "reassign", "release", "approve"],
    visit: DagReader,
    back: str = "",
    lfn: str = "",
    key: str = "",
    waiting: bool = False,
    se: str = "",
    request: str = "",
    digest: str = "",
) -> Response:
    visit.require(Right.EDIT, dag_id)
    report = tab.current(visit, dag_id)
    causes = _causes(report, key, waiting=waiting)
    return tab.page(
        visit,
        dag_id,
        "confirm",
        report,
        verb=verb,
        back=forms.within(back or address(f"/dags/{dag_id}/summary")),
        fields={"lfn": lfn, "key": key, "waiting": "true" * waiting, "se": se, "request": request, "digest": digest},
        causes=causes,
        is_held=bool(request) and staging.holds(visit.runtime, dag_id, request),
        count=1 if lfn else sum(cause.files for cause in causes),
        destination=next((row for row in progress.destinations(visit.runtime, dag_id) if row.se == se), None),
    )


def _causes(report: status.TransformationStatus, key: str, *, waiting: bool) -> list[Cause]:
    """Return the causes whose inputs a skip would give up. Waiting inputs are skipped only by their cause."""
    causes = [*report.quarantine, *(report.waiting if waiting and key else ())]
    return [cause for cause in causes if key in ("", cause.key)]


@router.post("/run")
def run(dag_id: str, form: Sent, visit: Visitor) -> Response:
    visit.require(Right.TRIGGER, dag_id)
    dags.start_run(visit, status.find(visit.runtime, dag_id).name)
    return form.done(f"You have started a run of {dag_id}.")


@router.post("/days")
def check_days(dag_id: str, form: Sent, visit: Visitor) -> Response:
    visit.require(Right.TRIGGER, dag_id)
    if not (transformation := status.find(visit.runtime, dag_id)).takes_rounds:
        raise UsageError(f"{dag_id} is {transformation.status}, so its files cannot be checked again")
    first, last = form.parsed("first", _day), form.parsed("last", _day)
    if first and last and last < first:
        raise UsageError("the last day is before the first")
    kind = next((kind for kind in ("damaged", "adopt") if form[kind]), "check_again")
    conf = {kind: True, "since": first and first.isoformat(), "until": last and (last + timedelta(days=1)).isoformat()}
    dags.start_run(visit, dag_id, conf)
    summary = address(f"/dags/{dag_id}/summary") if form["back"].endswith("/days") or not form["back"] else None
    return form.done(f"You have started a run of {dag_id} to do that.", to=summary)


def _day(text: str) -> date:
    try:
        return min(date.fromisoformat(text), date.max - timedelta(days=7))
    except ValueError:
        raise ValueError(f"{text!r} is not a day; write it like 2026-06-01") from None


@router.post("/plan")
def plan(dag_id: str, form: Sent, visit: Visitor) -> Response:
    visit.require(Right.EDIT, dag_id)
    dags.order(visit, JobOrder("plan", status.find(visit.runtime, dag_id).name))
    return form.done("A worker will make the plan. It appears on this page.")


@router.post("/approve")
def approve(dag_id: str, form: Sent, visit: Visitor) -> Response:
    visit.require(Right.EDIT, dag_id)
    if not form["sure"]:
        raise UsageError("tick the box to approve, since this cannot be undone")
    return form.done(f"You have {approvals.approve(visit.runtime, dag_id, form['digest'])}.", [dag_id])


@router.post("/do/{verb}")
def do(dag_id: str, verb: str, form: Sent, visit: Visitor) -> Response:
    visit.require(Right.EDIT, dag_id)
    if verb in _WHAT_FOLLOWS:
        # Finalizing reads storage and lists, which are the workers' to reach, so it gets no time here.
        moves.make(visit.runtime, dag_id, verb, 0)
        return form.done(f"{dag_id} {_WHAT_FOLLOWS[verb]}", [] if verb == "pause" else [dag_id])
    if verb in ("cancel", "archive"):
        after = moves.make(visit.runtime, dag_id, verb, _SECONDS)
        dags.stop(visit, dag_id)
        return form.done(_ending(after, "cancelled" if verb == "cancel" else "archived"))
    if verb not in _ON_INPUTS:
        raise UsageError("there is no such move")
    return form.done(_ON_INPUTS[verb](visit, dag_id, form), [dag_id])


def _ending(after: Transformation, done: str) -> str:
    is_over = after.status in (Status.CLEANED, Status.ARCHIVED)
    state = f"is {done}" if is_over else f"is being {done}, and housekeeping finishes that"
    return f"{after.name} {state}. Its DAG is now paused; deleting its YAML file removes the DAG."


def _selection(form: Form) -> Selection:
    lfns = [as_stored(form["lfn"])] if form["lfn"] else None
    return Selection(lfns, key=form["key"] or None, quarantined_only=not form["waiting"])


def _retry(visit: Visit, name: str, form: Form) -> str:
    count = moves.retry(visit.runtime, name, _selection(form))
    return f"{counted(count, 'input')} will be tried again at the next run."


def _skip(visit: Visit, name: str, form: Form) -> str:
    causes = _causes(status.status(visit.runtime, name), form["key"], waiting=bool(form["waiting"]))
    if not form["lfn"] and (now := sum(cause.files for cause in causes)) > (form.parsed("count", int) or 0):
        raise UsageError(f"that is {counted(now, 'input')} by now, which is more than you were shown; go back and look")
    return f"Skipped {counted(moves.skip(visit.runtime, name, _selection(form)), 'input')}."


def _reassign(visit: Visit, name: str, form: Form) -> str:
    return f"{moves.reassign(visit.runtime, name, form['se'])} at the next run."


def _extend(visit: Visit, name: str, _form: Form) -> str:
    return f"Gave {counted(moves.extend(visit.runtime, name, None), 'parcel')} more time."


_ON_INPUTS: dict[str, Callable[[Visit, str, Form], str]] = {
    "retry": _retry,
    "skip": _skip,
    "reassign": _reassign,
    "extend": _extend,
}
