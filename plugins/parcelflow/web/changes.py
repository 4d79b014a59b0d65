"""The tab's buttons and forms."""

from collections.abc import Callable
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Annotated

from airflow.api_fastapi.core_api.security import requires_access_dag
from fastapi import APIRouter, Depends, Form, HTTPException
from fastapi.responses import HTMLResponse
from pydantic import BaseModel

from parcelflow.model.errors import ConfigError, UsageError
from parcelflow.model.lfn import as_stored
from parcelflow.model.units import counted, parse_duration
from parcelflow.service import moves, staging
from parcelflow.service.lists import lfns_in
from parcelflow.service.moves import Selection
from parcelflow.web import tab
from parcelflow.web.access import Visit, Visitor, same_origin

router = APIRouter(prefix="/dags/{dag_id}", dependencies=[Depends(requires_access_dag("PUT")), Depends(same_origin)])

_NEXT_RUN = "at the next run; Airflow's Trigger button starts one now"
_SECONDS = 3.0
_WARNINGS = {
    "drain": "The feeder goes off for good. What it has fed is finished, and then the transformation completes.",
    "cancel": "All work stops for good, and the record of each input is deleted. No data file is touched.",
    "archive": "The record of each input is deleted, and no further round can be run. No data file is touched.",
    "force": "The action that failed is passed over, and whatever it found stays as it is.",
    "skip": "This transformation will never process what you skip.",
    "release": "The staged copies may then be freed, and this id cannot be used again.",
}
"""For the moves that cannot be undone."""


class Fields(BaseModel):
    lfn: str = ""
    cause: str = ""  # only to be shown
    key: str = ""
    every: bool = False
    se: str = ""
    request: str = ""
    files: str = ""
    keep: str = ""
    confirmed: bool = False


@router.post("/do/{verb}")
def do(dag_id: str, verb: str, visit: Visitor, fields: Annotated[Fields, Form()]) -> HTMLResponse:
    transformation = tab.subject(visit, dag_id)
    if verb not in _CHANGES and verb not in moves.VERBS:
        raise HTTPException(404)
    show = _PAGES.get(verb, tab.summary_page)
    given = fields.model_dump(exclude_defaults=True)
    if verb in _WARNINGS and not fields.confirmed:
        return tab.page(visit, transformation, "confirm", verb=verb, warning=_WARNINGS[verb], fields=given)
    try:
        said = _CHANGES[verb](visit, dag_id, fields) if verb in _CHANGES else _move(visit, dag_id, verb)
    except (UsageError, ConfigError) as error:
        return show(visit, dag_id, 400, said=str(error), refused=True, draft=given)
    return show(visit, dag_id, said=said)


def _move(visit: Visit, name: str, verb: str) -> str:
    # Finalizing reads storage and lists, which are the workers' to reach, not the API server's.
    after = moves.make(visit.runtime, name, verb, _SECONDS if verb in ("cancel", "archive") else 0)
    return f"{name} is {after.status}." + (
        "" if verb in ("pause", "cancel", "archive") else f" It goes on {_NEXT_RUN}."
    )


def _selection(fields: Fields) -> Selection:
    if not (fields.lfn or fields.key or fields.every):
        raise UsageError("say which inputs")
    return Selection([as_stored(fields.lfn)] if fields.lfn else None, key=fields.key or None, quarantined_only=True)


def _retry(visit: Visit, name: str, fields: Fields) -> str:
    count = moves.retry(visit.runtime, name, _selection(fields))
    return f"{counted(count, 'input')} will be tried again {_NEXT_RUN}."


def _skip(visit: Visit, name: str, fields: Fields) -> str:
    return f"Skipped {counted(moves.skip(visit.runtime, name, _selection(fields)), 'input')}."


def _reassign(visit: Visit, name: str, fields: Fields) -> str:
    return f"{moves.reassign(visit.runtime, name, fields.se)}."


def _extend(visit: Visit, name: str, fields: Fields) -> str:
    return f"Extended {counted(moves.extend(visit.runtime, name, None), 'parcel')}."


def _stage(visit: Visit, name: str, fields: Fields) -> str:
    try:
        keep = parse_duration(fields.keep) if fields.keep.strip() else None
    except ValueError as error:
        raise UsageError(str(error)) from None
    request = fields.request.strip()
    with NamedTemporaryFile("w", encoding="utf-8", newline="") as spool:
        print(fields.files, file=spool, flush=True)

        try:
            count = staging.stage(visit.runtime, name, request, lambda: lfns_in(spool.name, Path()), keep)
        except ConfigError as error:
            raise UsageError(str(error).replace(spool.name, "the list")) from None
    if count is None:
        return f"{request} was requested before; nothing has changed."
    return f"{counted(count, 'file')} will be staged {_NEXT_RUN}."


def _release(visit: Visit, name: str, fields: Fields) -> str:
    staging.release(visit.runtime, name, fields.request)
    return f"{fields.request} is released."


_CHANGES: dict[str, Callable[[Visit, str, Fields], str]] = {
    "retry": _retry,
    "skip": _skip,
    "reassign": _reassign,
    "extend": _extend,
    "stage": _stage,
    "release": _release,
}
_PAGES: dict[str, Callable[..., HTMLResponse]] = {
    "retry": tab.quarantine_page,
    "skip": tab.quarantine_page,
    "stage": tab.staging_page,
    "release": tab.staging_page,
}
