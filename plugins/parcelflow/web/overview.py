"""The pages about the whole installation: the overview, the links and the log."""

from collections import Counter

from fastapi import APIRouter, Response

from parcelflow.replicas import policies
from parcelflow.service.campaigns import status
from parcelflow.service.jobs import JobOrder
from parcelflow.service.storage import links, space
from parcelflow.web import dags, figures, slow
from parcelflow.web.access import CatalogueReader, Right, Visit, Visitor
from parcelflow.web.forms import Sent
from parcelflow.web.rendering import PAGE, PageNumber, page

router = APIRouter()


def briefs(visit: Visit) -> list[status.Brief]:
    """Return the transformations that the visitor may read, by name."""
    names = sorted(visit.among(status.names(visit.runtime)))
    dags.paused(visit, names)
    return status.briefs(visit.runtime, names)


@router.get("/")
def overview(visit: Visitor, name: str = "", state: str = "", number: PageNumber = 0) -> Response:
    everyone = sorted(briefs(visit), key=lambda row: figures.urgency(row.health.state))
    rows = [row for row in everyone if name.strip().lower() in row.name.lower() and state in ("", row.health.state)]
    shown, may_browse = rows[number * PAGE : (number + 1) * PAGE], visit.may(Right.READ)
    elements = sorted(
        space.as_recorded(visit.runtime) if may_browse else [], key=lambda r: figures.urgency(r.health.state)
    )
    unwell = [row.name for row in shown if not row.health.healthy]
    return page(
        visit,
        "overview",
        rows=shown,
        without_dag={*unwell} - dags.loaded_among(unwell) if unwell else (),
        unprotected=_unprotected(visit) if may_browse else None,
        states=Counter(row.health.state for row in everyone),
        ailing=[row for row in elements if not row.health.healthy],
        elements=elements,
        query={"name": name, "state": state},
        number=number,
        more=len(rows) > (number + 1) * PAGE,
    )


def _unprotected(visit: Visit) -> policies.Unprotected | None:
    """A count that is slow is renewed by housekeeping, so that no visitor pays for it."""
    if last := policies.last_slow_count(visit.runtime):
        return last
    return answer.value if (answer := slow.ask(visit.runtime, policies.count_unprotected)) else None


@router.get("/links")
def between_sites(visit: CatalogueReader) -> Response:
    is_ours = visit.runtime.installation.backend.uses_our_workers
    return page(visit, "links", links=links.with_idle_ones(visit.runtime), is_ours=is_ours)


@router.get("/log")
def log(visit: CatalogueReader, number: PageNumber = 0) -> Response:
    entries = status.log(visit.runtime, None, PAGE + 1, number * PAGE)
    return page(
        visit,
        "installation_log",
        entries=entries[:PAGE],
        number=number,
        more=len(entries) > PAGE,
        may_change=visit.may(Right.EDIT),
        **dags.jobs_of(visit, ""),
    )


@router.post("/recount")
def recount(form: Sent, visit: Visitor) -> Response:
    visit.require(Right.EDIT)
    dags.order(visit, JobOrder("recount"))
    return form.done("A worker will recount. The result appears on this page.")
