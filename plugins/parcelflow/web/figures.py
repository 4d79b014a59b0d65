"""What the pages show, worked out from the counters."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from parcelflow.model.statuses import CANCELLED, InputStatus
from parcelflow.service.health import HAS_ALARMS, NEEDS_PERSON
from parcelflow.service.progress import Sample
from parcelflow.service.status import TransformationStatus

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


def tone(state: str) -> str:
    """Return the colour of a verdict: good, busy, wary, bad or idle."""
    return _TONES.get(state, "idle" if state in CANCELLED else "good")


class Pace(NamedTuple):
    bytes_per_second: float
    files_per_hour: float
    left: timedelta | None


def pace(points: Sequence[Sample], status: TransformationStatus) -> Pace | None:
    """Return the rate of progress over about the last hour. `points` ends with the present."""
    now = points[-1]
    then = next((point for point in reversed(points) if point.at <= now.at - _RATE_WINDOW), points[0])
    files, seconds = now.files_processed - then.files_processed, (now.at - then.at).total_seconds()
    if files <= 0 or seconds <= 0:
        return None
    size, to_do = now.bytes_processed - then.bytes_processed, (InputStatus.UNASSIGNED, InputStatus.ASSIGNED)
    by_status, done = (status.bytes, size) if size else (status.inputs, files)
    remaining = sum(by_status.get(state, 0) for state in to_do)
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
