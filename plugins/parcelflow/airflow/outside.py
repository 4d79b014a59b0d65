"""What the command line needs of Airflow: connections and notifiers. Airflow is imported only when one is needed."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from io import StringIO

from parcelflow.model.elements import Credentials
from parcelflow.model.errors import ConfigError
from parcelflow.service.project import STATE, Definition, Project


def resolve(conn_id: str) -> Credentials:
    with _airflow():
        from parcelflow.airflow.connections import from_outside, from_task

        return from_task(conn_id) if _is_in_task() else from_outside(conn_id)


def unusable_notifiers(project: Project, definitions: Mapping[str, Definition]) -> dict[str, ConfigError]:
    if not (project.installation.airflow.notify or any(one.airflow.notify for one in definitions.values())):
        return {}
    with _airflow():
        from parcelflow.airflow import notifying

        return notifying.unusable_notifiers(project, definitions)


def _is_in_task() -> bool:
    """Airflow keeps a task, and whatever that starts, away from its database by giving it this address."""
    return os.environ.get("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", "").startswith("airflow-db-not-allowed:")


@contextmanager
def _airflow() -> Iterator[None]:
    if (own := Project.find().folder / STATE / "airflow").is_dir():
        os.environ.setdefault("AIRFLOW_HOME", str(own))  # where `parcelflow ui` keeps its connections
    os.environ.setdefault("AIRFLOW__LOGGING__LOGGING_LEVEL", "CRITICAL")
    if _is_in_task():
        os.environ.setdefault("_AIRFLOW__AS_LIBRARY", "1")  # or importing it would try that address
    with redirect_stdout(StringIO()):  # Airflow logs there, which would spoil --json
        yield
