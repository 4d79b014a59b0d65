"""Staging requests."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from parcelflow.model import clock
from parcelflow.model.errors import ConfigError, UsageError
from parcelflow.model.records import StagingRequest
from parcelflow.runtime import Runtime
from parcelflow.service.campaigns import status
from parcelflow.service.data import browsing
from parcelflow.staging import queries
from parcelflow.staging.requests import Readiness, extend, readiness, release, stage, stagers

__all__ = ["Readiness", "extend", "readiness", "release", "stage", "stagers"]


@dataclass(frozen=True)
class RequestStatus:
    id: str
    state: str  # staging, ready, released or expired
    files: int
    staged: int | None  # None once it is over
    created: datetime
    expires: datetime | None
    released: datetime | None


def freers(runtime: Runtime, stager: str) -> list[str]:
    """Return the transformations that are fed the requests of `stager` as they end, even if their files are broken."""
    found = []
    for name in status.names(runtime):
        with suppress(ConfigError):
            feeder = runtime.usable_definition(transformation := status.find(runtime, name)).feeder
            if transformation.may_work and feeder.type == "releases" and stager in feeder.depends_on():
                found.append(name)
    return found


def holds(runtime: Runtime, name: str, request: str) -> bool:
    found = runtime.db.read(queries.requests, status.find(runtime, name).id, request)
    return any(one.holds(clock.now()) for one in found)


def latest_requests(runtime: Runtime, name: str, limit: int, offset: int) -> list[StagingRequest]:
    return runtime.db.read(queries.latest_requests, status.find(runtime, name).id, limit, offset)


def requests(runtime: Runtime, name: str) -> list[RequestStatus]:
    """Return all of a transformation's requests, the oldest first."""
    transformation, rows = status.find(runtime, name), []
    has_holds = runtime.db.read(queries.has_holds, transformation.id)  # a plugin's packer may take none
    for request in runtime.db.read(queries.requests, transformation.id):
        state, staged = "released" if request.released else "expired", None
        if request.holds(clock.now()):
            progress = readiness(runtime, name, request.name, explain=not has_holds)
            state = "ready" if progress.ready else "staging"
            staged = progress.staged
        rows.append(
            RequestStatus(
                request.name, state, request.files, staged, request.created, request.expires, request.released
            )
        )
    return rows


def stage_directory(
    runtime: Runtime, name: str, request: str, directory: str, keep: timedelta | None, where: Iterable[str] = ()
) -> int | None:
    """Stage the files that the catalogue has below a directory now, or those whose tags meet the conditions."""
    wanted = browsing.by_tags(where)

    def lfns() -> Iterator[str]:
        return (file.lfn for file in browsing.files(runtime, directory, wanted))

    if not next(lfns(), None):
        raise UsageError(
            f"the catalogue has no {'such ' * bool(wanted.where)}file under {directory}, so there is nothing to stage"
        )
    return stage(runtime, name, request, lfns, keep)
