"""What all our tasks share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from airflow.sdk import BaseOperator, Context, get_current_context
from airflow.sdk.api.client import ServerResponseError
from airflow.sdk.exceptions import AirflowFailException, AirflowRuntimeError, DagRunTriggerException
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.comms import TriggerDagRun

from parcelflow.airflow.hook import ParcelflowHook, author
from parcelflow.model import clock
from parcelflow.model.batching import collect_less_often
from parcelflow.model.descriptors import Json
from parcelflow.model.errors import ConfigError, UsageError
from parcelflow.model.results import StepResult
from parcelflow.service.project import Runtime
from parcelflow.service.storage import space


@contextmanager
def failing_at_once() -> Iterator[None]:
    """Fail the task for good on an error that no retry can help."""
    try:
        yield
    except (ConfigError, UsageError) as error:
        raise AirflowFailException(str(error)) from None


class ProjectOperator(BaseOperator):
    """`transformations` (a folder) and `installation` (a file) say where the project is."""

    template_fields: Sequence[str] = ("transformations", "installation")
    ui_color = "#d9ecff"

    def __init__(self, *, transformations: str | None = None, installation: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.transformations = transformations
        self.installation = installation
        self._read: set[tuple[str, str]] = set()
        self._written: set[tuple[str, str]] = set()

    @cached_property
    def hook(self) -> ParcelflowHook:
        return ParcelflowHook(self.transformations, self.installation)

    @contextmanager
    def runtime(self) -> Iterator[Runtime]:
        collect_less_often()
        with failing_at_once(), self.hook.open(author(get_current_context())) as runtime:
            try:
                yield runtime
            finally:
                read, written = space.touched(runtime)
                self._read.update(space.locations(runtime, read))
                self._written.update(space.locations(runtime, written))

    def get_openlineage_facets_on_complete(self, task_instance: object) -> Any:
        # Only the OpenLineage provider calls this, and only with it are these installed.
        from airflow.providers.openlineage.extractors import OperatorLineage
        from openlineage.client.event_v2 import Dataset

        return OperatorLineage(
            *([Dataset(*place) for place in sorted(places)] for places in (self._read, self._written))
        )

    def tell(self, result: StepResult) -> dict[str, int]:
        """Log what a step did, and return its counts for XCom."""
        self.log.info("%s", " ".join(result.sentences()))
        return result.counts()


class TransformationOperator(ProjectOperator):
    template_fields: Sequence[str] = ("transformation", *ProjectOperator.template_fields)

    def __init__(self, *, transformation: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.transformation = transformation


def another_run(dag_id: str, why: str, conf: dict[str, Json]) -> DagRunTriggerException:
    """Return what a task raises to succeed and start a run."""
    return DagRunTriggerException(
        trigger_dag_id=dag_id,
        dag_run_id=f"{why}__{clock.now().isoformat()}",
        conf=conf,
        logical_date=None,
        reset_dag_run=False,
        skip_when_already_exists=False,
        wait_for_completion=False,
        allowed_states=[],
        failed_states=[],
        poke_interval=0,
        deferrable=False,
    )


def start_run(dag_id: str, why: str) -> None:
    """Start a run, and go on. The SDK's public way ends the task."""
    run = another_run(dag_id, why, {})
    task_runner.SUPERVISOR_COMMS.send(TriggerDagRun(dag_id=dag_id, run_id=run.dag_run_id, logical_date=None, conf={}))


def is_paused(context: Context, dag_id: str) -> bool | None:
    """Return None if there is no such DAG, as when a YAML file is new or broken."""
    try:
        return context["ti"].get_dag(dag_id).is_paused
    except (AirflowRuntimeError, ServerResponseError):  # the second is how `airflow dags test` says it
        return None
