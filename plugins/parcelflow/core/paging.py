"""Walking a transformation's parcels in batches of bounded size."""

from collections.abc import Iterator, Sequence

from parcelflow.core.runtime import Runtime
from parcelflow.database import parcels
from parcelflow.model.batching import BATCH
from parcelflow.model.clock import Id
from parcelflow.model.errors import ConfigError
from parcelflow.model.records import Parcel, Request
from parcelflow.model.statuses import ParcelStatus


def pages(runtime: Runtime, tid: Id, *statuses: ParcelStatus, size: int = BATCH) -> Iterator[list[Parcel]]:
    for status in statuses:
        after = b""
        while page := runtime.db.read(parcels.page, tid, status, after, size):
            if strangers := {parcel.backend for parcel in page} - {runtime.installation.backend.type}:
                raise ConfigError(
                    f"live parcels were packed for the {strangers.pop()} backend; switch back until they have settled"
                )
            yield page
            after = page[-1].id


def requests(runtime: Runtime, some: Sequence[Parcel]) -> dict[Parcel, Request]:
    bodies = runtime.db.read(parcels.requests, [parcel.id for parcel in some])
    return {parcel: bodies[parcel.id] for parcel in some if parcel.id in bodies}
