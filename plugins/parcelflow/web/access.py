"""Who may see and change what, and which project the pages are about."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal
from urllib.parse import urlsplit

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.models.dag import DagModel
from airflow.models.serialized_dag import SerializedDagModel
from fastapi import Depends, HTTPException, Request

from parcelflow.airflow.hook import ParcelflowHook
from parcelflow.service.project import HOUSEKEEPING, Runtime


@dataclass
class Visit:
    request: Request
    user: GetUserDep
    runtime: Runtime

    def may(self, method: Literal["GET", "PUT"], dag_id: str) -> bool:
        details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id))
        return get_auth_manager().is_authorized_dag(method=method, details=details, user=self.user)


def _visit(request: Request, user: GetUserDep) -> Iterator[Visit]:
    with _hook().open(f"{user.get_name()} (web)") as runtime:
        yield Visit(request, user, runtime)


Visitor = Annotated[Visit, Depends(_visit)]


def same_origin(request: Request) -> None:
    """Refuse a change that comes from another site's page. Airflow accepts its login cookie from any page's form."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site != "same-origin" and (site or (origin and urlsplit(origin).netloc != request.headers.get("host"))):
        raise HTTPException(403, "a change must come from Airflow's own pages")


def _hook() -> ParcelflowHook:
    """Return the hook. The API server runs no DAG file, so it learns the project's paths from the housekeeping task."""
    if not (os.environ.get("PARCELFLOW_INSTALLATION") or os.environ.get("PARCELFLOW_PROJECT")):
        serialized = SerializedDagModel.get(HOUSEKEEPING)
        for task in serialized.dag.tasks if serialized else ():
            return ParcelflowHook(getattr(task, "transformations", None), getattr(task, "installation", None))
    return ParcelflowHook()
