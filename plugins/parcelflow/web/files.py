"""Finding a file, and its copies, inputs and history: in the whole catalogue, or from a transformation's tab."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, Response

from parcelflow.model.lfn import unwrapped
from parcelflow.service.campaigns import files, provenance
from parcelflow.service.campaigns.files import FileState
from parcelflow.service.data import old_versions
from parcelflow.web import tab
from parcelflow.web.access import CatalogueReader, DagReader, Right, Visit
from parcelflow.web.rendering import PAGE, page

router = APIRouter()

_Text = Annotated[str, Query(max_length=2000)]
_Cursor = Annotated[str, Query(pattern="^[^\x00]*$")]


@router.get("/file")
def in_catalogue(visit: CatalogueReader, lfn: _Text = "", after: _Cursor = "") -> Response:
    return page(visit, "catalogue_file", **_search(visit, None, lfn, after))


@router.get("/dags/{dag_id}/file")
def in_tab(dag_id: str, visit: DagReader, lfn: _Text = "", after: _Cursor = "") -> Response:
    return tab.page(visit, dag_id, "file", **_search(visit, dag_id, lfn, after))


def visible(visit: Visit, typed: str) -> FileState | None:
    """Return what the visitor may know of a file.

    Without the right to browse the catalogue, that is nothing unless one of their transformations has it as an input.
    """
    found = files.look_up(visit.runtime, typed)
    holders = (hold.transformation for copy in found.replicas for hold in copy.holds)
    readable = visit.among([*(input_.transformation for input_ in found.inputs), *holders])
    inputs = [input_ for input_ in found.inputs if input_.transformation in readable]
    if not (inputs or (found.size is not None and visit.may(Right.READ))):
        return None
    copies = []
    for copy in found.replicas:
        holds = [hold for hold in copy.holds if hold.transformation in readable]
        copies.append(replace(copy, holds=holds, held_by=holds[0].request if holds else None))
    return replace(found, inputs=inputs, replicas=copies)


def _search(visit: Visit, name: str | None, typed: str, after: str) -> dict[str, object]:
    found, part = visible(visit, typed) if typed else None, unwrapped(typed)
    events = provenance.history(visit.runtime, found.lfn if found else part) if found or part.startswith("/") else []
    owners = {event["transformation"] for event in events}
    readable = {*visit.among(filter(None, owners)), *([None, ""] if found or visit.may(Right.READ) else [])}
    history = [
        {**event, "account": provenance.account(event)} for event in events if event["transformation"] in readable
    ]
    is_partial = part and not (found or history)
    return {
        "lfn": typed,
        "found": found,
        "history": history,
        "versions": old_versions.of(visit.runtime, found.lfn) if found else [],
        "matches": files.search(visit.runtime, name, part, after, PAGE) if is_partial else None,
        "may_rule": bool(found) and visit.may(Right.EDIT),
    }
