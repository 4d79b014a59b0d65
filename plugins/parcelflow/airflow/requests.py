"""Tasks for other DAGs: stage files, release them, and mark them as processed."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import Any

from airflow.sdk import Context

from parcelflow.airflow.base import ProjectOperator, TransformationOperator, another_run, is_paused
from parcelflow.model.errors import UsageError
from parcelflow.model.units import parse_duration
from parcelflow.service.campaigns import staging
from parcelflow.service.campaigns.files import mark
from parcelflow.service.data import browsing
from parcelflow.service.data.lists import lfns_in

Files = str | Sequence[str]
"""LFNs, or the path of a list."""


class StageOperator(TransformationOperator):
    """Asks for `files`, or all `under` a directory, to be staged and held, until released or for `keep_for`.

    Repeating an id changes nothing. It starts a run of the staging DAG.
    """

    template_fields: Sequence[str] = ("files", "under", "request_id", *TransformationOperator.template_fields)

    def __init__(
        self,
        *,
        request_id: str,
        files: Files | None = None,
        under: str | None = None,
        keep_for: str | timedelta | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.files = files
        self.under = under
        self.request_id = request_id
        self.keep_for = keep_for

    def execute(self, context: Context) -> dict[str, int]:
        keep, name = None if self.keep_for is None else parse_duration(self.keep_for), self.transformation
        with self.runtime() as runtime:
            if self.under is not None and self.files is None:
                count = staging.stage_directory(runtime, name, self.request_id, browsing.directory(self.under), keep)
            elif self.under is None and self.files is not None:
                count = staging.stage(
                    runtime, name, self.request_id, partial(lfns_in, self.files, runtime.folder), keep
                )
            else:
                raise UsageError("say which files: give `files`, or else `under`")
        counts = {} if count is None else {"files requested": count}
        # A task that is retried starts a run too, since its first try may have died before it could.
        if (paused := is_paused(context, name)) is False:
            context["ti"].xcom_push("return_value", counts)
            raise another_run(name, "request", {})
        self.log.warning("%s %s, so nothing is staged until it is run", name, "is paused" if paused else "has no DAG")
        return counts


class ReleaseOperator(TransformationOperator):
    """`transformation` is the one that staged."""

    template_fields: Sequence[str] = ("request_id", *TransformationOperator.template_fields)

    def __init__(self, *, request_id: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.request_id = request_id

    def execute(self, context: Context) -> dict[str, int]:
        with self.runtime() as runtime:
            released = staging.release(runtime, self.transformation, self.request_id)
        return {"request released": 1} if released else {}


class MarkOperator(ProjectOperator):
    """Tells the transformations that wait for `consumer` that it has processed `files`."""

    template_fields: Sequence[str] = ("consumer", "files", *ProjectOperator.template_fields)

    def __init__(self, *, consumer: str, files: Files, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.consumer = consumer
        self.files = files

    def execute(self, context: Context) -> dict[str, int]:
        with self.runtime() as runtime:
            return {"files marked": mark(runtime, self.consumer, lfns_in(self.files, runtime.folder))}
