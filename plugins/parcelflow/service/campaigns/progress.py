"""How a campaign is getting on: over time, and at each storage element beside its targets."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from parcelflow.contracts.packer import Target
from parcelflow.database import counters, rounds, samples, transformations
from parcelflow.database.samples import Sample
from parcelflow.model.errors import ConfigError
from parcelflow.model.records import Amount, Delta
from parcelflow.model.statuses import LIVE_PARCELS, ParcelStatus
from parcelflow.runtime import Runtime
from parcelflow.service.campaigns import status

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
    landed: Amount  # what `done` has added, less the copies that were lost and have been made up for
    restored: int

    @property
    def can_be_reassigned(self) -> bool:
        return bool(self.waiting or self.queued.files_added or self.flying.files_added) and not self.target.is_fixed


def destinations(runtime: Runtime, name: str) -> list[Destination]:
    transformation = status.find(runtime, name)
    traffic = runtime.db.read(counters.traffic, transformation.id)
    waiting = runtime.db.read(counters.census, transformation.id).bound_for
    parts = [traffic.by_se(some) for some in (LIVE_PARCELS[:1], LIVE_PARCELS[1:], [ParcelStatus.DONE])]
    sent, packer, rows = traffic.by_se([*LIVE_PARCELS, ParcelStatus.DONE]), None, []
    with suppress(ConfigError):  # the counts are worth showing without their targets
        packer = runtime.stored_definition(transformation).packer if transformation.definition else None
    tally = runtime.db.read(rounds.tally, transformation.id)
    restored, replaced = tally.restored_at(), tally.replaced_at()
    placed = {se: Amount(*delta[:2]).minus(replaced.get(se, Amount())) for se, delta in sent.items()}
    for se in sorted({*sent, *waiting, *runtime.installation.storage}):
        target = packer.target(se) if packer else Target()
        if se in sent or se in waiting or target.share:
            added = {other: placed.get(other, Amount())[1 if target.by_bytes else 0] for other in target.among}
            share = added[se] / sum(added.values()) if any(added.values()) else None
            queued, flying, done = (part.get(se, Delta()) for part in parts)
            landed = Amount(*done[:2]).minus(replaced.get(se, Amount())), restored.get(se, Amount()).files
            rows.append(Destination(se, queued, flying, done, waiting.get(se, Amount()).files, target, share, *landed))
    return rows


@dataclass(frozen=True)
class WorkAtElement:
    """One transformation's unfinished work at a storage element."""

    name: str
    moving: Delta
    waiting: int  # files


def at_element(runtime: Runtime, se: str) -> list[WorkAtElement]:
    read = runtime.db.read
    traffic, censuses = read(counters.traffic), read(counters.censuses)
    moving = defaultdict(list)
    for (tid, state, element), delta in traffic.rows.items():
        if element == se and state in LIVE_PARCELS:
            moving[tid].append(delta)
    rows = (
        WorkAtElement(one.name, Delta.total(moving[one.id]), censuses[one.id].bound_for.get(se, Amount()).files)
        for one in read(transformations.every)
    )
    return [row for row in rows if row.waiting or any(row.moving)]


def over_time(runtime: Runtime, name: str) -> list[Sample]:
    """Return the samples of progress. The last one is the present, unless the transformation has ended."""
    transformation = status.find(runtime, name)
    points = runtime.db.read(samples.read, transformation.id)
    return (
        [*points, runtime.db.read(samples.current, transformation.id)]
        if transformation.may_work or not points
        else points
    )
