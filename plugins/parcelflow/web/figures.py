"""What the pages work out from the counters: colours, rates, the time left, and the outlines of plots."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from parcelflow.health.verdicts import DAG_PAUSED, HAS_ALARMS, MOVING, NEEDS_PERSON, NOT_STARTED, WAITING
from parcelflow.model.statuses import CANCELLED, InputStatus
from parcelflow.service.campaigns.progress import Sample
from parcelflow.service.campaigns.status import TransformationStatus

_RATE_WINDOW = timedelta(hours=1)
_TONES = {
    NEEDS_PERSON: "bad",
    **dict.fromkeys((HAS_ALARMS, DAG_PAUSED, "Paused", WAITING, "Banned"), "wary"),
    MOVING: "busy",
    **dict.fromkeys((NOT_STARTED, *CANCELLED), "idle"),
}


def tone(state: str) -> str:
    """Return the colour of a verdict: good, busy, wary, bad or idle."""
    return _TONES.get(state, "good")


def urgency(state: str) -> int:
    """Return a verdict's place in a list that has the worst first."""
    return (
        (state != NEEDS_PERSON) + (state != HAS_ALARMS) + 2 * ("bad", "wary", "busy", "good", "idle").index(tone(state))
    )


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
    by_status, done = (status.bytes, size) if size else (status.files.by_status, files)
    remaining = sum(by_status.get(state, 0) for state in to_do)
    is_moving = status.health.state == MOVING
    left = timedelta(seconds=min(seconds * remaining / done, 1e10)) if remaining and is_moving else None
    return Pace(size / seconds, 3600 * files / seconds, left)


_WIDTH, _HEIGHT = 1000, 100


class Plot(NamedTuple):
    outlines: dict[str, str]  # the corners of a polygon for each series
    top: int
    start: datetime
    end: datetime


def over_time(times: Sequence[datetime], series: Mapping[str, Sequence[int]]) -> Plot | None:
    """Return None if there is nothing to see yet."""
    top = max((value for values in series.values() for value in values), default=0)
    if not top or times[0] == times[-1]:
        return None
    start, end = times[0], times[-1]

    def outline(values: Sequence[int]) -> str:
        corners, level = [(0.0, float(_HEIGHT))], float(_HEIGHT)
        for time, value in zip(times, values, strict=True):  # in steps: nothing is known between samples
            x, y = _WIDTH * (time - start) / (end - start), _HEIGHT * (1 - value / top)
            corners += [(x, level), (x, y)]
            level = y
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in [*corners, (_WIDTH, _HEIGHT)])

    return Plot({label: outline(values) for label, values in series.items() if any(values)}, top, start, end)
