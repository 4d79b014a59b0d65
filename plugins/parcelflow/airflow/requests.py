"""Tasks for other DAGs: stage files, release them, mark them as processed, and put new ones in."""

import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException, AirflowSensorTimeout

from parcelflow.airflow.base import ProjectOperator, TransformationOperator, failing_at_once, is_paused, start_run
from parcelflow.airflow.hook import Names
from parcelflow.airflow.triggers import StagingTrigger
from parcelflow.model.descriptors import Json
from parcelflow.model.errors import UsageError
from parcelflow.model.units import counted, parse_duration
from parcelflow.service.campaigns import staging
from parcelflow.service.campaigns.files import mark
from parcelflow.service.data import browsing
from parcelflow.service.data.lists import lfns_in

Files = str | Sequence[str]
"""LFNs, or the path of a list."""


def require_one_selection(files: Files | None, under: str | None, where: Names) -> None:
    if (files is None) == (under is None and not where):
        raise UsageError("say which files: give `files`, or else `under` or `where`")


class StageOperator(TransformationOperator):
    """Has `files`, or all that `under` and `where` select, staged and held, until released or for `keep_for`.

    Repeating an id changes nothing. It starts a run of the staging DAG. With `wait`, it defers until they are ready.
    """

    template_fields: Sequence[str] = ("files", "under", "where", "request_id", *TransformationOperator.template_fields)

    def __init__(
        self,
        *,
        request_id: str,
        files: Files | None = None,
        under: str | None = None,
        where: Names = (),
        keep_for: str | timedelta | None = None,
        wait: bool = False,
        timeout: float = 7 * 86400,
        poke_interval: float = 30,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.files = files
        self.under = under
        self.where = where
        self.request_id = request_id
        self.keep_for = keep_for
        self.wait = wait
        self.timeout = timeout
        self.poke_interval = poke_interval

    def execute(self, context: Context) -> dict[str, int]:
        keep, name = None if self.keep_for is None else parse_duration(self.keep_for), self.transformation
        with self.runtime() as runtime:
            require_one_selection(self.files, self.under, self.where)
            if self.files is None:
                top = browsing.directory("/" if self.under is None else self.under)
                count = staging.stage_directory(runtime, name, self.request_id, top, keep, self.where)
            else:
                count = staging.stage(
                    runtime, name, self.request_id, partial(lfns_in, self.files, runtime.folder), keep
                )

        # A task that is retried starts a run too, since its first try may have died before it could.
        if (paused := is_paused(context, name)) is False:
            start_run(name, "request")
        else:
            self.log.warning(
                "%s %s, so nothing is staged until it is run", name, "is paused" if paused else "has no DAG"
            )
        if self.wait:
            return self.await_files(context, {"deadline": time.time() + self.timeout})
        return {} if count is None else {"files requested": count}

    def await_files(self, context: Context, event: dict[str, float]) -> dict[str, int]:
        with self.runtime() as runtime:
            progress = staging.readiness(runtime, self.transformation, self.request_id)
        if progress.ready:
            return {"files requested": progress.files}
        message = f"{progress.staged:,} of {counted(progress.files, 'file')} are staged"
        message += "".join(f"; {one.example}: {one.cause}; {one.remedy}" for one in progress.obstacles[:1])
        if not progress.held or progress.is_blocked:
            raise AirflowFailException(message if progress.held else f"the request {self.request_id} is over")
        if time.time() >= event["deadline"]:
            raise AirflowSensorTimeout(message)
        self.log.info("%s", message)
        subject = {"transformation": self.transformation, "request": self.request_id}
        trigger = StagingTrigger(
            self.transformations, self.installation, self.poke_interval, event["deadline"], **subject
        )
        self.defer(trigger=trigger, method_name="await_files")


class PutOperator(ProjectOperator):
    """Copies local `paths` into the folder `to` at the storage element `at`. Without `to`, they are there already."""

    template_fields: Sequence[str] = ("paths", "to", "at", "tags", *ProjectOperator.template_fields)

    def __init__(
        self, *, paths: Names, at: str, to: str | None = None, tags: Mapping[str, Json] = {}, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.paths = paths
        self.at = at
        self.to = to
        self.tags = tags

    def execute(self, context: Context) -> dict[str, Json]:
        with failing_at_once():
            return self.hook.put(self.paths, at=self.at, to=self.to, tags=self.tags)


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
