"""The Data page: the catalogue by folder, with the filters of `ls`."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, BeforeValidator, Field

from parcelflow.model.conditions import Conditions
from parcelflow.model.files import ReplicaState
from parcelflow.service.campaigns import staging
from parcelflow.service.data import browsing, spreadsheets, usage
from parcelflow.service.project import Runtime
from parcelflow.web import slow
from parcelflow.web.access import CatalogueReader, Right
from parcelflow.web.rendering import download, list_download, page

router = APIRouter()

_ROWS = 50

_Names = Annotated[list[str], BeforeValidator(lambda names: [name for name in names if name])]
_EmptyIsNone = BeforeValidator(lambda text: text or None)  # a form sends the fields that were left empty too


class Question(BaseModel):
    """Which files, as `ls` is asked."""

    under: str = Field("/", description="A folder of the catalogue.")
    at: _Names = Field([], description="With a copy at any of these storage elements or groups.")
    missing_at: _Names = Field([], description="With a good copy at none of these.")
    fewer_than: Annotated[Annotated[int, Field(ge=1)] | None, _EmptyIsNone] = Field(
        None, description="With fewer good copies than this."
    )
    state: str = Field("", description="With a copy in this state, such as lost.")
    where: _Names = Field([], description="With tags that meet these conditions, such as run=7 or run<10.")
    older_than: str = Field("", description="That appeared at least this long ago, such as 5y.")
    unprotected: bool = Field(False, description="That no maintained policy covers.")
    after: str = Field("", pattern="^[^\x00]*$", description="The `go_on_after` of the page before.")

    def conditions(self, runtime: Runtime) -> Conditions:
        return browsing.conditions(
            runtime,
            self.at,
            self.missing_at,
            self.fewer_than,
            self.state,
            unprotected=self.unprotected,
            where=self.where,
            older_than=self.older_than,
        )

    @property
    def filters(self) -> dict[str, object]:
        return self.model_dump(exclude={"under", "after"}, exclude_defaults=True)


Asked = Annotated[Question, Query()]


@router.get("/data")
def folder(visit: CatalogueReader, question: Asked) -> Response:
    runtime, sums = visit.runtime, None
    # Adding up another system's catalogue lists every folder there, so it waits to be asked for.
    adds_up = runtime.catalogue.registers_sightings or "add_up" in visit.request.query_params
    top = browsing.existing(runtime, question.under or "/")
    if question.filters:
        listing = browsing.ls_page(runtime, top, question.conditions(runtime), question.after, _ROWS, all_copies=True)
    else:
        listing = browsing.folder_page(runtime, top, question.after, _ROWS)
        sums = slow.ask(runtime, usage.du, top) if adds_up else None
    by_folder = {row.directory: row for row in sums.value} if sums else {}
    steps = top.split("/")[1:] if top != "/" else []
    return page(
        visit,
        "data",
        top=top,
        crumbs=[(step, "/" + "/".join(steps[: depth + 1])) for depth, step in enumerate(steps)],
        question=question,
        listing=listing,
        adds_up=adds_up,
        sums=sums,
        usage=by_folder,
        total=usage.in_all(top, by_folder.values()),
        places=[*runtime.installation.storage, *runtime.installation.groups],
        states=[state.lower() for state in ReplicaState],
        stagers=sorted(visit.among(staging.stagers(runtime.definitions), Right.EDIT)),
    )


@router.get("/data/files.{ending}")
def listed(visit: CatalogueReader, ending: Literal["txt", "csv"], question: Asked) -> Response:
    top, wanted = browsing.existing(visit.runtime, question.under), question.conditions(visit.runtime)
    if ending == "txt":
        return list_download("files.txt", lambda runtime: (file.lfn for file in browsing.files(runtime, top, wanted)))
    return download(
        "files.csv", "text/csv", lambda runtime: spreadsheets.of_listing(browsing.ls(runtime, top, wanted, urls=False))
    )
