"""How a campaign is getting on: over time, and at each storage element beside its targets."""

from contextlib import suppress
from dataclasses import dataclass

from parcelflow.contracts.packer import Target
from parcelflow.core.runtime import Runtime
from parcelflow.database import counters, rounds, samples
from parcelflow.database.samples import Sample
from parcelflow.model.errors import ConfigError
from parcelflow.model.records import Amount, Delta
from parcelflow.model.statuses import LIVE_PARCELS, ParcelStatus
from parcelflow.service import status

__all__ = ["Sample"]


@dataclass(frozen=True)
class Destination:
    se: str
    queued: Delta
    flying: Delta
    done: Delta
    waiting: int  # files
    target: Target
    share: float | None


def destinations(runtime: Runtime, name: str) -> list[Destination]:
    transformation = status.find(runtime, name)
    traffic = runtime.db.read(counters.traffic, transformation.id)
    waiting = runtime.db.read(counters.census, transformation.id).bound_for
    parts = [traffic.by_se(some) for some in (LIVE_PARCELS[:1], LIVE_PARCELS[1:], [ParcelStatus.DONE])]
    sent, packer, rows = traffic.by_se([*LIVE_PARCELS, ParcelStatus.DONE]), None, []
    with suppress(ConfigError):  # the counts are worth showing without their targets
        packer = runtime.stored_definition(transformation).packer if transformation.definition else None
    restored = runtime.db.read(rounds.tally, transformation.id).restored_at()
    placed = {se: Amount(*delta[:2]).minus(restored.get(se, Amount())) for se, delta in sent.items()}
    for se in sorted({*sent, *waiting, *runtime.installation.storage}):
        target = packer.target(se) if packer else Target()
        if se in sent or se in waiting or target.share:
            added = {other: placed.get(other, Amount())[1 if target.by_bytes else 0] for other in target.among}
            share = added[se] / sum(added.values()) if any(added.values()) else None
            queued, flying, done = (part.get(se, Delta()) for part in parts)
            rows.append(Destination(se, queued, flying, done, waiting[se].files if se in waiting else 0, target, share))
    return rows


def over_time(runtime: Runtime, name: str) -> list[Sample]:
    """Return the samples of progress. The last one is the present, unless the transformation has ended."""
    transformation = status.find(runtime, name)
    points = runtime.db.read(samples.read, transformation.id)
    return (
        [*points, runtime.db.read(samples.current, transformation.id)]
        if transformation.may_work or not points
        else points
    )
