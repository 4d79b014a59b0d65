"""Who may see and change what. Every right is one of Airflow's rights on a DAG."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Annotated

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.models.dag import DagModel
from fastapi import Depends, HTTPException, Request

from parcelflow.service.project import HOUSEKEEPING, Runtime
from parcelflow.web import project


class Right(Enum):
    READ = "GET"
    EDIT = "PUT"
    TRIGGER = "POST"


@dataclass(frozen=True)
class Visit:
    request: Request
    user: GetUserDep
    runtime: Runtime

    def may(self, right: Right, dag_id: str = HOUSEKEEPING) -> bool:
        """The housekeeping DAG stands for what transformations share: the catalogue and the storage elements."""
        return get_auth_manager().is_authorized_dag(
            method=right.value,
            access_entity=DagAccessEntity.RUN if right is Right.TRIGGER else None,
            details=DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id)),
            user=self.user,
        )

    def require(self, right: Right, dag_id: str = HOUSEKEEPING) -> None:
        if not self.may(right, dag_id):
            raise HTTPException(403, f"this needs the right to {right.name.lower()} the DAG {dag_id}")

    def among(self, dag_ids: Iterable[str], right: Right = Right.READ) -> set[str]:
        """Return those that the user may read or edit. An auth manager that asks a server is called once a team."""
        wanted, by_team = list(set(dag_ids)), defaultdict(set)
        teams = DagModel.get_dag_id_to_team_name_mapping(wanted)
        for dag_id in wanted:
            by_team[teams.get(dag_id)].add(dag_id)
        allowed = get_auth_manager().filter_authorized_dag_ids
        return set().union(
            *(allowed(dag_ids=ids, user=self.user, method=right.value, team_name=team) for team, ids in by_team.items())
        )


def _visit(request: Request, user: GetUserDep) -> Iterator[Visit]:
    with project.opened(f"{user.get_name()} (web)") as runtime:
        yield Visit(request, user, runtime)


Visitor = Annotated[Visit, Depends(_visit)]


def _catalogue_reader(visit: Visitor) -> Visit:
    visit.require(Right.READ)
    return visit


def _dag_reader(dag_id: str, visit: Visitor) -> Visit:
    visit.require(Right.READ, dag_id)
    return visit


CatalogueReader = Annotated[Visit, Depends(_catalogue_reader)]
DagReader = Annotated[Visit, Depends(_dag_reader)]
