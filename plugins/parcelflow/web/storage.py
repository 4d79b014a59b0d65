"""The page of one storage element, and the moves that an incident there needs."""

from itertools import islice
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from parcelflow.model import clock
from parcelflow.model.clock import show_time
from parcelflow.model.errors import NotFoundError, UsageError
from parcelflow.model.files import ReplicaState
from parcelflow.model.settings import unknown
from parcelflow.model.units import parse_moment
from parcelflow.replicas import review, rulings
from parcelflow.service import jobs
from parcelflow.service.campaigns import files as file_service
from parcelflow.service.campaigns import progress
from parcelflow.service.data import browsing
from parcelflow.service.data.lists import as_line
from parcelflow.service.jobs import JobOrder
from parcelflow.service.storage import bans, space
from parcelflow.web import dags, figures, forms, overview
from parcelflow.web.access import CatalogueReader, Right, Visit, Visitor
from parcelflow.web.forms import Sent
from parcelflow.web.rendering import PAGE, address, list_download, page

router = APIRouter(prefix="/storage/{se}")

_Ruling = Literal["lost", "all_lost", "resolve"]
_MOST_SHOWN = 20
_SUGGESTED = {"lost": ReplicaState.LOST, "resolve": ReplicaState.CONFLICTING}


@router.get("")
def element(se: str, visit: CatalogueReader, after: Annotated[str, Query(pattern="^[^\x00]*$")] = "") -> Response:
    runtime, row = visit.runtime, _status(visit, se)
    samples, work = space.over_time(runtime, se), progress.at_element(runtime, se)
    used = [sample.total - sample.free if sample.total and sample.free is not None else 0 for sample in samples]
    times, affected, outcome = [sample.at for sample in samples], _affected(visit, se), jobs.last_outcome(runtime, se)
    readable, damaged = (
        visit.among(one.name for one in work),
        list(islice(rulings.damaged(runtime, se, after), PAGE + 1)),
    )
    return page(
        visit,
        "storage",
        row=row,
        is_declared=se in runtime.installation.storage,
        has_own_catalogue=runtime.catalogue.registers_sightings,
        plot=figures.over_time(times, {"in the catalogue": [sample.bytes for sample in samples]}),
        disk_plot=figures.over_time(times, {"used": used}),
        affected=affected,
        may_restore=visit.may(Right.EDIT) and any(visit.may(Right.TRIGGER, name) for name in affected),
        is_mended=bool(outcome and outcome.result.is_only_damage and not (damaged or after)),
        work=[one for one in work if one.name in readable],
        damaged=damaged[:PAGE],
        go_on_after=damaged[PAGE - 1][0] if damaged[PAGE:] else None,
        may_change=visit.may(Right.EDIT),
        **dags.jobs_of(visit, se),
    )


def _affected(visit: Visit, se: str) -> dict[str, int]:
    """Return the visitor's transformations whose goals the losses at `se` have broken, and for how many files."""
    broken = review.broken_by_losses_at(visit.runtime, se)
    return {name: broken[name] for name in sorted(visit.among(broken))} if broken else {}


@router.post("/do/restore")
def restore(se: str, form: Sent, visit: Visitor) -> Response:
    visit.require(Right.EDIT)
    if not (names := [name for name in _affected(visit, se) if visit.may(Right.TRIGGER, name)]):
        raise UsageError(f"no transformation that you may start misses a copy at {se}")
    for name in names:
        dags.start_run(visit, name, {"damaged": True})
    return form.done(f"You have started a run of {', '.join(names)} to restore the copies.")


@router.get("/damaged.txt")
def damaged_list(se: str, visit: CatalogueReader) -> Response:
    visit.runtime.require_se_ever(se)
    return list_download(f"{se}.damaged.txt", lambda runtime: (lfn for lfn, _ in rulings.damaged(runtime, se)))


@router.get("/confirm/{kind}")
def confirm(se: str, kind: _Ruling, visit: CatalogueReader, lfn: str = "", back: str = "") -> Response:
    visit.require(Right.EDIT)
    shown, row, state = clock.now(), _status(visit, se), _SUGGESTED.get(kind)
    suggested = (name for name, found in rulings.damaged(visit.runtime, se) if found is state) if state else ()
    lfns = [lfn] if lfn else list(islice(suggested, jobs.MOST_FILES))
    return page(
        visit,
        "ruling",
        row=row,
        kind=kind,
        files="\n".join(map(as_line, lfns)),
        most_files=jobs.MOST_FILES,
        disputed=[file_service.why(visit.runtime, name) for name in lfns[:_MOST_SHOWN] if kind == "resolve"],
        more=max(len(lfns) - _MOST_SHOWN, 0),
        shown=shown.isoformat(),
        back=forms.within(back or address(f"/storage/{se}")),
    )


@router.post("/do/ban")
def ban(se: str, form: Sent, visit: Visitor) -> Response:
    visit.require(Right.EDIT)
    bans.ban(visit.runtime, se, until := form.parsed("until", bans.end_of_ban))
    end = f"until {show_time(until)}" if until else "until someone unbans it"
    return form.done(f"{se} is banned {end}. Work that can go elsewhere does, and the rest waits.")


@router.post("/do/unban")
def unban(se: str, form: Sent, visit: Visitor) -> Response:
    visit.require(Right.EDIT)
    waiting = {row.name for row in overview.briefs(visit) if f"{se} is banned" in row.health.cause}
    waiting |= {work.name for work in progress.at_element(visit.runtime, se)}
    bans.unban(visit.runtime, se)
    return form.done(f"{se} is in use again. What waited for it goes on at its next run.", sorted(waiting))


@router.post("/order/{kind}")
def order(
    se: str, kind: Literal["doctor", "check", "checksums", "scan", _Ruling], form: Sent, visit: Visitor
) -> Response:
    visit.require(Right.EDIT)
    _status(visit, se)
    if kind == "all_lost" and form["name"].strip() != se:
        raise UsageError(f"type {se} to confirm that all its copies are gone")
    under = browsing.directory(form["under"].strip() or "/")
    shown = (form.parsed("shown", parse_moment) or clock.now()).isoformat() if kind in jobs.RULINGS else None
    dags.order(
        visit,
        JobOrder(kind, se, under, _listed(form) if kind in _SUGGESTED else (), shown, bool(form["even_if_corrupt"])),
    )
    return form.done("A worker will do that. The result appears on this page.", to=address(f"/storage/{se}"))


def _listed(form: forms.Form) -> list[str]:
    with form.listed() as read:
        lfns = list(islice(read(), jobs.MOST_FILES + 1))
    if not 0 < len(lfns) <= jobs.MOST_FILES:
        raise UsageError(f"the list must name from 1 to {jobs.MOST_FILES:,} files; the command takes a longer one")
    return lfns


def _status(visit: Visit, se: str) -> space.ElementStatus:
    rows = {row.se: row for row in space.as_recorded(visit.runtime)}
    if se not in rows:
        raise NotFoundError(unknown("storage element", se, rows))
    return rows[se]
