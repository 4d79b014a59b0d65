"""Sensors that check once and then defer, so that waiting takes no worker."""

import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowSensorTimeout

from parcelflow.airflow.base import ProjectOperator, TransformationOperator
from parcelflow.airflow.hook import Names, listed
from parcelflow.airflow.requests import Files, require_one_selection
from parcelflow.airflow.triggers import ParcelTrigger, ReplicaTrigger, awaited
from parcelflow.model.results import StepResult
from parcelflow.service.campaigns import status
from parcelflow.service.project import Runtime
from parcelflow.service.running import steps
from parcelflow.service.storage import space


class PollSensor(TransformationOperator):
    """Settles the parcels that have ended. If none has, it waits up to `max_wait` for one, and succeeds anyway."""

    def __init__(
        self,
        *,
        max_wait: timedelta = timedelta(minutes=10),
        poke_interval: float = 10,
        deferrable: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.max_wait = max_wait
        self.poke_interval = poke_interval
        self.deferrable = deferrable

    def execute(self, context: Context) -> dict[str, int]:
        deadline = time.time() + self.max_wait.total_seconds()
        while True:
            with self.runtime() as runtime:
                result = self._poll(runtime)
                ahead = steps.remaining_work(runtime, self.transformation, rounds_only=True)
            if result.made_progress or ahead.ready or not ahead.awaited or time.time() >= deadline:
                return self.tell(result)
            self.log.info("waiting for %d parcels", ahead.awaited)
            if self.deferrable:
                where = (self.transformations, self.installation)
                trigger = ParcelTrigger(*where, self.poke_interval, deadline, transformation=self.transformation)
                self.defer(trigger=trigger, method_name="execute_complete")
            time.sleep(self.poke_interval)

    def execute_complete(self, context: Context, event: object = None) -> dict[str, int]:
        with self.runtime() as runtime:
            return self.tell(self._poll(runtime))

    def _poll(self, runtime: Runtime) -> StepResult:
        """Report what a backend's own agents wrote, since no `transfer` task does."""
        before = status.done(runtime, self.transformation)
        result = steps.poll(runtime, self.transformation)
        if not self.hook.project.installation.backend.uses_our_workers:
            changed = status.done(runtime, self.transformation).items() - before.items()
            self._written.update(space.locations(runtime, [se for se, _ in changed]))
        return result


class ReplicaSensor(ProjectOperator):
    """Waits until each of `files`, or all that `under` and `where` select, has a copy at `at`.

    That is a storage element, or any one of a group or list.
    """

    template_fields: Sequence[str] = ("files", "under", "where", "at", *ProjectOperator.template_fields)

    def __init__(
        self,
        *,
        at: str | Sequence[str],
        files: Files | None = None,
        under: str | None = None,
        where: Names = (),
        timeout: float = 7 * 86400,
        poke_interval: float = 30,
        deferrable: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_one_selection(files, under, where)
        self.files = files
        self.under = under
        self.where = where
        self.at = at
        self.timeout = timeout
        self.poke_interval = poke_interval
        self.deferrable = deferrable

    def execute(self, context: Context, event: dict[str, float] | None = None) -> None:
        deadline = event["deadline"] if event else time.time() + self.timeout
        at = listed(self.at)
        files = self.files if self.files is None or isinstance(self.files, str) else list(self.files)
        subject: dict[str, Any] = {"files": files, "at": at, "under": self.under, "where": listed(self.where)}
        while lacking := self._absent(subject):
            message = f"not at {' or '.join(at)} yet: {', '.join(lacking)}"
            if time.time() >= deadline:
                raise AirflowSensorTimeout(message)
            self.log.info("%s", message)
            if self.deferrable:
                trigger = ReplicaTrigger(
                    self.transformations, self.installation, self.poke_interval, deadline, **subject
                )
                self.defer(trigger=trigger, method_name="execute")
            time.sleep(self.poke_interval)

    def _absent(self, subject: dict[str, Any]) -> list[str]:
        with self.runtime() as runtime:
            return awaited(runtime, **subject)
