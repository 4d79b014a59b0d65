"""What the pages show, worked out from the counters."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from parcelflow.engine.health import HAS_ALARMS, NEEDS_PERSON
from parcelflow.engine.runtime import Runtime
from parcelflow.model.clock import Id
from parcelflow.model.errors import ConfigError
from parcelflow.model.packer import Target
from parcelflow.model.records import Amount, Delta, Input, Json, Transformation
from parcelflow.model.states import CANCELLED, LIVE_PARCELS, InputStatus, ParcelStatus
from parcelflow.store import counters, inputs, rounds
from parcelflow.store.samples import Sample

PAGE = 25

_RATE_WINDOW = timedelta(hours=1)
_WIDTH, _HEIGHT = 1000, 100
_TONES = {
    NEEDS_PERSON: "bad",
    HAS_ALARMS: "wary",
    "Paused": "wary",
    "Waiting": "wary",
    "Moving": "busy",
    "Not started": "idle",
}


class Health(NamedTuple):
    tone: str  # good, busy, wary, bad or idle
    words: str


def health(status: Json) -> Health:
    state = status["health"]["state"]
    return Health(_TONES.get(state, "idle" if state in CANCELLED else "good"), state)


class Pace(NamedTuple):
    bytes_per_second: float
    files_per_hour: float
    left: timedelta | None


def pace(points: Sequence[Sample], status: Json) -> Pace | None:
    """Over about the last hour. `points` ends with the present."""
    now = points[-1]
    then = next((point for point in reversed(points) if point.at <= now.at - _RATE_WINDOW), points[0])
    files, seconds = now.files_processed - then.files_processed, (now.at - then.at).total_seconds()
    if files <= 0 or seconds <= 0:
        return None
    size, to_do = now.bytes_processed - then.bytes_processed, (InputStatus.UNASSIGNED, InputStatus.ASSIGNED)
    measure, done = ("bytes", size) if size else ("inputs", files)
    remaining = sum(status[measure].get(state, 0) for state in to_do)
    left = timedelta(seconds=min(seconds * remaining / done, 1e10)) if remaining else None
    return Pace(size / seconds, 3600 * files / seconds, left)


class Plot(NamedTuple):
    fed: str  # the corners of a polygon
    processed: str
    top: int
    start: datetime
    end: datetime


def plot(points: Sequence[Sample]) -> Plot | None:
    start, end, top = points[0].at, points[-1].at, max(point.bytes_fed for point in points)
    if start == end or not top:
        return None

    def outline(values: Sequence[int]) -> str:
        corners, level = [(0.0, float(_HEIGHT))], float(_HEIGHT)
        for point, value in zip(points, values, strict=True):  # in steps: nothing is known between samples
            x, y = _WIDTH * (point.at - start) / (end - start), _HEIGHT * (1 - value / top)
            corners += [(x, level), (x, y)]
            level = y
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in [*corners, (_WIDTH, _HEIGHT)])

    fed, processed = [point.bytes_fed for point in points], [point.bytes_processed for point in points]
    return Plot(outline(fed), outline(processed), top, start, end)


@dataclass(frozen=True)
class Destination:
    se: str
    queued: Delta
    flying: Delta
    done: Delta
    waiting: int  # files
    target: Target
    share: float | None


def destinations(runtime: Runtime, transformation: Transformation) -> list[Destination]:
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


def quarantine(runtime: Runtime, tid: Id, lane: int, after: Id) -> tuple[list[Input], tuple[int, Id] | None]:
    """A page of it, cause by cause, and where the next one starts."""
    lanes = sorted(one for one in runtime.db.read(counters.census, tid).lanes if one.status is InputStatus.PROBLEMATIC)
    found: list[tuple[int, Input]] = []
    for index in range(lane, len(lanes)):
        if len(found) <= PAGE:
            some = runtime.db.read(inputs.of_lane, tid, lanes[index], after if index == lane else b"", PAGE + 1)
            found += [(index, input_) for input_ in some]
    following = (found[PAGE - 1][0], found[PAGE - 1][1].id) if len(found) > PAGE else None
    return [input_ for _, input_ in found[:PAGE]], following
