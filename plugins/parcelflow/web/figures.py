"""What the pages work out from the counters: colours, rates and the time left."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from parcelflow.model.statuses import CANCELLED, InputStatus
from parcelflow.service.progress import Sample
from parcelflow.service.status import TransformationStatus
from parcelflow.service.verdicts import DAG_PAUSED, HAS_ALARMS, MOVING, NEEDS_PERSON, NOT_STARTED, WAITING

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
    by_status, done = (status.bytes, size) if size else (status.inputs, files)
    remaining = sum(by_status.get(state, 0) for state in to_do)
    is_moving = status.health.state == MOVING
    left = timedelta(seconds=min(seconds * remaining / done, 1e10)) if remaining and is_moving else None
    return Pace(size / seconds, 3600 * files / seconds, left)
