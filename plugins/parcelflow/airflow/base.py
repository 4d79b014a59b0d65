"""What all our tasks share."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from airflow.sdk import BaseOperator, Context, get_current_context
from airflow.sdk.exceptions import AirflowFailException

from parcelflow.airflow.hook import ParcelflowHook
from parcelflow.airflow.lineage import Lineage
from parcelflow.engine.runtime import Runtime
from parcelflow.model.collector import spare_the_collector
from parcelflow.model.errors import ConfigError, UsageError
from parcelflow.model.units import show_counts


class ProjectOperator(BaseOperator):
    """`transformations` (a folder) and `installation` (a file) say where the project is."""

    template_fields: Sequence[str] = ("transformations", "installation")
    ui_color = "#d9ecff"

    def __init__(self, *, transformations: str | None = None, installation: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.transformations = transformations
        self.installation = installation
        self._lineage = Lineage()

    @cached_property
    def hook(self) -> ParcelflowHook:
        return ParcelflowHook(self.transformations, self.installation)

    @contextmanager
    def runtime(self) -> Iterator[Runtime]:
        spare_the_collector()
        try:
            with self.hook.open(author(get_current_context())) as runtime:
                try:
                    yield runtime
                finally:
                    used_to = runtime.storages.used_to
                    self._lineage.note(
                        runtime, read=used_to("list", "read from"), written=used_to("write to", "remove from")
                    )
        except (ConfigError, UsageError) as error:  # no retry can help
            raise AirflowFailException(str(error)) from None

    def get_openlineage_facets_on_complete(self, task_instance: object) -> Any:
        return self._lineage.facets()

    def tell(self, counts: Mapping[str, int]) -> dict[str, int]:
        """Log counts, and give them as an XCom value."""
        self.log.info("%s", show_counts(counts) or "nothing to do")
        return dict(counts)


class TransformationOperator(ProjectOperator):
    template_fields: Sequence[str] = ("transformation", *ProjectOperator.template_fields)

    def __init__(self, *, transformation: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.transformation = transformation


def author(context: Context) -> str:
    run = context["dag_run"]
    return f"{getattr(run, 'triggering_user_name', None) or 'Airflow'} ({run.dag_id}, {run.run_id})"
