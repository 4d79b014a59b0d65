"""The JSON API, for portals and scripts that cannot reach the database. It answers as the commands' `--json` does."""

from datetime import timedelta
from functools import cache
from typing import Annotated, Self

from fastapi import APIRouter, Query, Response
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from parcelflow.model.descriptors import Json
from parcelflow.model.errors import NotFoundError
from parcelflow.model.lfn import quoted
from parcelflow.model.units import parse_duration
from parcelflow.service.campaigns import staging, status
from parcelflow.service.campaigns.files import FileState
from parcelflow.service.data import browsing
from parcelflow.service.data.lists import lfns_in
from parcelflow.service.storage import space
from parcelflow.web import files, overview, tab
from parcelflow.web.access import CatalogueReader, DagReader, Right, Visitor
from parcelflow.web.data import Question
from parcelflow.web.rendering import page

PREFIX = "/api/v1"

router = APIRouter(prefix=PREFIX)
description = APIRouter()

_Duration = Annotated[timedelta, BeforeValidator(parse_duration), WithJsonSchema({"type": "string"})]


class FilesQuestion(Question):
    model_config = ConfigDict(extra="forbid")  # a misspelt filter would select every file

    limit: int = Field(1000, ge=1, le=10_000, description="The most files in one answer.")


class NewRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: str = Field(description="The request's name, of your choosing.")
    files: list[str] | None = Field(None, description="The LFNs to stage.")
    under: str | None = Field(None, description="Instead of `files`, a folder whose files are all staged.")
    where: list[str] = Field([], description="Instead of `files`, conditions on tags, such as run=7.")
    keep_for: _Duration | None = Field(None, description="Such as 14d. Without it, they are held until released.")

    @model_validator(mode="after")
    def _names_files_once(self) -> Self:
        if (self.files is None) == (self.under is None and not self.where):
            raise ValueError("say which files: give `files`, or else `under` or `where`")
        return self


class Extension(BaseModel):
    model_config = ConfigDict(extra="forbid")

    by: _Duration = Field(description="Such as 7d.")


@router.get("/transformations")
def list_transformations(visit: Visitor) -> list[status.Brief]:
    """The transformations that you may read, each with its verdict and its counts."""
    return overview.briefs(visit)


@router.get("/transformations/{dag_id}")
def get_transformation(dag_id: str, visit: DagReader) -> status.TransformationStatus:
    """What `parcelflow status NAME` says."""
    return tab.current(visit, dag_id)


@router.get("/storage")
def list_storage_elements(visit: CatalogueReader) -> list[space.ElementStatus]:
    """What `parcelflow space` says, as it was last measured. It needs the right to browse the catalogue."""
    return space.as_recorded(visit.runtime)


@router.get("/files")
def list_files(visit: CatalogueReader, question: Annotated[FilesQuestion, Query()]) -> browsing.Listing:
    """The files below a folder, as `parcelflow ls` selects them. It needs the right to browse the catalogue.

    An answer may be short, or empty, before the end. Ask again with `after` until `go_on_after` is null.
    """
    runtime = visit.runtime
    top = browsing.existing(runtime, question.under)
    return browsing.ls_page(runtime, top, question.conditions(runtime), question.after, question.limit)


@router.get("/file")
def get_file(visit: Visitor, lfn: str) -> FileState:
    """What `parcelflow why LFN` says, as far as you may know it."""
    if found := files.visible(visit, lfn):
        return found
    raise NotFoundError(f"there is no file {quoted(lfn)} that you may see")


@router.get("/transformations/{dag_id}/requests")
def list_requests(dag_id: str, visit: DagReader) -> list[staging.RequestStatus]:
    """What `parcelflow requests NAME` says."""
    return staging.requests(visit.runtime, dag_id)


@router.post("/transformations/{dag_id}/requests", status_code=201)
def make_request(dag_id: str, new: NewRequest, visit: Visitor, response: Response) -> staging.Readiness:
    """Ask for files to be staged at the transformation's next run. It needs the right to edit its DAG.

    Sending the same request again changes nothing, and is answered with 200. A query also needs the right to browse.
    """
    visit.require(Right.EDIT, dag_id)
    runtime = visit.runtime
    status.find(runtime, dag_id)
    if new.files is not None:
        count = staging.stage(runtime, dag_id, new.id, lambda: lfns_in(new.files or (), runtime.folder), new.keep_for)
    else:
        visit.require(Right.READ)
        count = staging.stage_directory(
            runtime,
            dag_id,
            new.id,
            browsing.directory("/" if new.under is None else new.under),
            new.keep_for,
            new.where,
        )
    response.status_code = 200 if count is None else 201
    return staging.readiness(runtime, dag_id, new.id)


@router.get("/transformations/{dag_id}/requests/{request}")
def get_request(dag_id: str, request: str, visit: DagReader) -> staging.Readiness:
    """Whether a request is `ready`, how many of its files are `staged`, and the `obstacles` of the rest."""
    return staging.readiness(visit.runtime, dag_id, request)


@router.post("/transformations/{dag_id}/requests/{request}/extend")
def extend_request(dag_id: str, request: str, extension: Extension, visit: Visitor) -> staging.Readiness:
    """Hold a request's files for longer. It needs the right to edit the DAG."""
    visit.require(Right.EDIT, dag_id)
    staging.extend(visit.runtime, dag_id, request, extension.by)
    return staging.readiness(visit.runtime, dag_id, request)


@router.delete("/transformations/{dag_id}/requests/{request}")
def release_request(dag_id: str, request: str, visit: Visitor) -> staging.Readiness:
    """End a request's holds. It needs the right to edit the DAG. Releasing twice changes nothing."""
    visit.require(Right.EDIT, dag_id)
    staging.release(visit.runtime, dag_id, request)
    return staging.readiness(visit.runtime, dag_id, request)


@description.get(f"{PREFIX}/openapi.json")
def openapi(visit: Visitor) -> Json:
    return _document() | {"servers": [{"url": visit.request.scope["root_path"] or "/"}]}


@description.get("/api")
def reference(visit: Visitor) -> Response:
    return page(visit, "api", document=_document(), prefix=PREFIX)


@cache
def _document() -> dict[str, Json]:
    return get_openapi(title="parcelflow", version="1", routes=router.routes)
