"""Whether another cycle would get anywhere. Only reads."""

from dataclasses import dataclass
from datetime import timedelta

from parcelflow.database import counters, rounds
from parcelflow.database.counters import FRESH, Census
from parcelflow.health import alarms
from parcelflow.model import clock
from parcelflow.model.records import Transformation
from parcelflow.model.statuses import BLOCKED_TWIN, FeederStatus, ParcelStatus, Status
from parcelflow.replicas import policies
from parcelflow.runtime import Runtime

PATIENCE = timedelta(minutes=2)


@dataclass(frozen=True)
class RemainingWork:
    transformation: Transformation
    census: Census
    feeding: bool  # a feed was cut short
    ready: bool  # more can move at once
    awaited: int  # parcels that will end without anyone's help
    stalled: bool  # each of those has had an alarm for some time

    @property
    def busy(self) -> bool:
        """Whether any step after pack has something to do."""
        return self.ready or self.awaited > 0 or self.transformation.status in BLOCKED_TWIN


def remaining_work(runtime: Runtime, name: str, *, rounds_only: bool = False) -> RemainingWork:
    """Say what each step has left to do. `rounds_only` is for a caller that will not feed from the bookmark."""
    # The census comes first: a parcel that settles in between then shows as live, or as `has_work`, or both.
    census = runtime.db.read(counters.census, runtime.transformation(name).id)
    transformation = runtime.transformation(name)
    unsent = census.parcels.get(ParcelStatus.UNASSIGNED, 0)
    active = transformation.status is Status.ACTIVE
    in_round = bool(runtime.db.read(rounds.unfinished, transformation.id))
    round_waits = in_round and any(a.step == alarms.ROUNDS for a in runtime.db.read(alarms.of_steps, transformation.id))
    comparisons = runtime.db.read(policies.comparisons, [transformation.id] if transformation.is_policy else [])
    feeding = active and (
        (in_round and not round_waits)
        or (transformation.feeder is FeederStatus.BUSY and not rounds_only)
        or any(comparison.is_catching_up for comparison in comparisons.values())
    )
    if active:
        drained = not in_round and census.all_final and not transformation.is_open_ended
        ready = feeding or drained or unsent or FRESH in census.lanes or (transformation.has_work and census.waiting)
    else:
        ready = transformation.status in BLOCKED_TWIN and transformation.has_work and not census.live_parcels
    awaited = census.live_parcels
    if transformation.status is Status.PAUSED:
        awaited -= unsent + census.parcels.get(ParcelStatus.RESERVED, 0)
    stalled = 0 < awaited <= runtime.db.read(alarms.parcels_alarmed_before, transformation.id, clock.now() - PATIENCE)
    ready = bool(ready) or runtime.backend.worker.has_work(transformation.id)
    return RemainingWork(transformation, census, feeding, ready, awaited, stalled)
