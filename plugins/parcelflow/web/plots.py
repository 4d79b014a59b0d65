"""Amounts over time, as the outlines that a template draws."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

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
