"""Staging requests."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from parcelflow.config.folder import Folder
from parcelflow.model import clock
from parcelflow.model.errors import UsageError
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


def freers(definitions: Folder, stager: str) -> list[str]:
    """Return the transformations that are fed the requests of `stager` as they end."""
    good = definitions.load_all()[0].items()
    return [name for name, one in good if one.feeder.type == "releases" and stager in one.feeder.depends_on()]


def holds(runtime: Runtime, name: str, request: str) -> bool:
    found = runtime.db.read(queries.requests, status.find(runtime, name).id, request)
    return any(one.holds(clock.now()) for one in found)


def latest_requests(runtime: Runtime, name: str, limit: int, offset: int) -> list[StagingRequest]:
    return runtime.db.read(queries.latest_requests, status.find(runtime, name).id, limit, offset)


def requests(runtime: Runtime, name: str) -> list[RequestStatus]:
    """Return all of a transformation's requests, the oldest first."""
    rows = []
    for request in runtime.db.read(queries.requests, status.find(runtime, name).id):
        state, staged = "released" if request.released else "expired", None
        if request.holds(clock.now()):
            progress = readiness(runtime, name, request.name)
            state = "ready" if progress.ready else "staging"
            staged = progress.staged
        rows.append(
            RequestStatus(
                request.name, state, request.files, staged, request.created, request.expires, request.released
            )
        )
    return rows


def stage_directory(runtime: Runtime, name: str, request: str, directory: str, keep: timedelta | None) -> int | None:
    """Stage the files that the catalogue has below a directory now."""

    def lfns() -> Iterator[str]:
        return (file.lfn for file in browsing.files(runtime, directory))

    if not next(lfns(), None):
        raise UsageError(f"the catalogue has no file under {directory}, so there is nothing to stage")
    return stage(runtime, name, request, lfns, keep)
