"""Staging requests."""

from parcelflow.core.runtime import Runtime
from parcelflow.model.records import StagingRequest
from parcelflow.service import status
from parcelflow.staging import queries
from parcelflow.staging.requests import Readiness, readiness, release, stage

__all__ = ["Readiness", "readiness", "release", "stage"]


def latest_requests(runtime: Runtime, name: str, limit: int, offset: int) -> list[StagingRequest]:
    return runtime.db.read(queries.latest_requests, status.find(runtime, name).id, limit, offset)
