"""Which project the pages are about."""

import os
from contextlib import AbstractContextManager
from functools import lru_cache
from pathlib import Path

from airflow.models.serialized_dag import SerializedDagModel

from parcelflow.airflow.hook import ParcelflowHook
from parcelflow.service.project import HOUSEKEEPING, SYSTEM, Runtime


def opened(author: str = SYSTEM) -> AbstractContextManager[Runtime]:
    project = _located().project
    return _kept(project.transformations_folder, project.installation_file, project.stamps()).open(author)


@lru_cache(maxsize=1)
def _kept(transformations: Path, installation: Path, _stamps: object) -> ParcelflowHook:
    """Return the same hook until a YAML file changes. It keeps what it has parsed, and hundreds take seconds."""
    return ParcelflowHook(transformations, installation)


def _located() -> ParcelflowHook:
    """The API server runs no DAG file, so it learns the project's paths from the housekeeping task."""
    if not (os.environ.get("PARCELFLOW_INSTALLATION") or os.environ.get("PARCELFLOW_PROJECT")):
        serialized = SerializedDagModel.get(HOUSEKEEPING)
        for task in serialized.dag.tasks if serialized else ():
            return ParcelflowHook(getattr(task, "transformations", None), getattr(task, "installation", None))
    return ParcelflowHook()
