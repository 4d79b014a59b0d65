"""Finding an Airflow connection from outside Airflow. Airflow is imported only when one is needed."""

import os
from contextlib import redirect_stdout
from io import StringIO

from parcelflow.model.elements import Credentials
from parcelflow.service.project import STATE, Project


def resolve(conn_id: str) -> Credentials:
    if (own := Project.find().folder / STATE / "airflow").is_dir():
        os.environ.setdefault("AIRFLOW_HOME", str(own))  # where `parcelflow ui` keeps its connections
    os.environ.setdefault("AIRFLOW__LOGGING__LOGGING_LEVEL", "CRITICAL")
    with redirect_stdout(StringIO()):  # Airflow logs there, which would spoil --json
        from parcelflow.airflow.connections import from_outside

        return from_outside(conn_id)
