"""Waiting in the triggerer. A trigger only reads, so it may be killed, or run twice, at any moment."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Sequence
from itertools import chain
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from parcelflow.airflow.hook import ParcelflowHook
from parcelflow.model.errors import ParcelflowError, UnavailableError
from parcelflow.service.campaigns import staging
from parcelflow.service.campaigns.files import absent
from parcelflow.service.data import browsing
from parcelflow.service.data.lists import lfns_in
from parcelflow.service.project import Runtime
from parcelflow.service.running import steps

_SHORTEST_DEFERRAL = 12.0
"""Airflow 3.3 fails a task that is queued again before its executor has seen it defer, which can take 9 seconds."""
_BLIND_WAIT = 120.0


class _Waiter(BaseTrigger):
    """Fires when `ready`, at `deadline` (seconds since 1970), or on an error that the task should report."""

    patient = False
    """Whether to sit out an outage."""

    def __init__(
        self, transformations: str | None, installation: str | None, interval: float, deadline: float, **subject: Any
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._paths = {"transformations": transformations, "installation": installation}
        self._interval, self._deadline, self._subject = interval, deadline, subject

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {**self._paths, "interval": self._interval, "deadline": self._deadline, **self._subject}
        return f"{type(self).__module__}.{type(self).__name__}", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        await asyncio.sleep(_SHORTEST_DEFERRAL)
        has_project = await asyncio.to_thread(lambda: ParcelflowHook(**self._paths).project.installation_file.exists())
        if not has_project:
            self.log.warning("this triggerer does not have the project's files, so it leaves the looking to the task")
            await asyncio.sleep(min(self._deadline - time.time(), max(self._interval, _BLIND_WAIT)))
        while has_project and time.time() < self._deadline and not await asyncio.to_thread(self._check):
            await asyncio.sleep(self._interval)
        yield TriggerEvent({"deadline": self._deadline})

    def _check(self) -> bool:
        try:
            with ParcelflowHook(**self._paths).open() as runtime:
                return self.ready(runtime)
        except ParcelflowError as error:
            self.log.warning("%s", error)
            return not (self.patient and isinstance(error, UnavailableError))

    @abstractmethod
    def ready(self, runtime: Runtime) -> bool: ...


class ParcelTrigger(_Waiter):
    def ready(self, runtime: Runtime) -> bool:
        ahead = steps.remaining_work(runtime, self._subject["transformation"], rounds_only=True)
        return ahead.ready or not ahead.awaited or steps.anything_ended(runtime, ahead.transformation)


class StagingTrigger(_Waiter):
    patient = True

    def ready(self, runtime: Runtime) -> bool:
        progress = staging.readiness(runtime, self._subject["transformation"], self._subject["request"])
        return progress.ready or progress.is_blocked or not progress.held


class ReplicaTrigger(_Waiter):
    patient = True

    def ready(self, runtime: Runtime) -> bool:
        return not awaited(runtime, **self._subject)


def awaited(
    runtime: Runtime,
    at: Sequence[str],
    files: str | Sequence[str] | None,
    under: str | None = None,
    where: Sequence[str] = (),
) -> list[str]:
    """Return some of what a ReplicaSensor still waits for. A query waits for its first file too."""
    if files is not None:
        return absent(runtime, lfns_in(files, runtime.folder), at)
    found = (file.lfn for file in browsing.files(runtime, browsing.directory(under or "/"), browsing.by_tags(where)))
    return absent(runtime, chain([first], found), at) if (first := next(found, None)) else ["any file that matches"]
