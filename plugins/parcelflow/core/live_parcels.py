"""Walking a transformation's parcels in batches, and checking what the backend says of them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TypeVar

from parcelflow.database import parcels
from parcelflow.model.batching import BATCH
from parcelflow.model.clock import Id
from parcelflow.model.errors import ConfigError
from parcelflow.model.records import Parcel, Request
from parcelflow.model.statuses import ParcelStatus
from parcelflow.runtime import Runtime

T = TypeVar("T")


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


def checked(
    method: str, answers: Mapping[Id, T], asked: Collection[Parcel], *kinds: type, for_all: bool = False
) -> Mapping[Id, T]:
    """Return `answers` if they map ids of the parcels in `asked` to one of `kinds`. `for_all` requires every id."""
    ids = {parcel.id for parcel in asked}
    fits = isinstance(answers, Mapping) and (answers.keys() == ids if for_all else answers.keys() <= ids)
    if fits and all(isinstance(answer, kinds) for answer in answers.values()):
        return answers
    wanted = " or ".join(kind.__name__ for kind in kinds)
    raise ConfigError(
        f"the backend's `{method}` must return a dict from {'each ' * for_all}`parcel.id` to {wanted}, "
        f"but it returned {answers!r:.200}; correct the backend's code"
    )
