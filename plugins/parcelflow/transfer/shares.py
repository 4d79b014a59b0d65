"""Dividing a link among the workers that use it. Each worker does the same sums on the same figures."""

import math
from collections import Counter
from collections.abc import Mapping

from parcelflow.database.link_users import Usage
from parcelflow.model.clock import Id

_STEP, _MOST_STEPS = 10, 2
"""Each priority gets ten times the share of the next lower one that is present, but none less than a hundredth."""

_HEADROOM, _LEAST_RATE = 1.5, 0.02
"""A worker that nothing holds back is left room to grow by half, and this much of the link in any case."""

_TURN_SECONDS = 20.0


def rates(limit: int, users: Mapping[Id, Usage]) -> dict[Id, float]:
    """Divide a link's `rate`."""
    wants = {
        worker: math.inf if usage.wants_more else max(_HEADROOM * usage.rate, _LEAST_RATE * limit)
        for worker, usage in users.items()
    }
    return _divide(limit, wants, _weights(users))


def slots(limit: int, users: Mapping[Id, Usage], now: float) -> dict[Id, int]:
    """Divide a link's `max_transfers`. Workers take turns at a slot that they would have to share.

    The shares are laid end to end from a start that moves with the clock, and each gets the whole numbers that it
    covers. With shares of 0.9 and 0.1, the one slot is the first worker's for 18 seconds and the second's for 2.
    """
    shares = _divide(limit, {worker: usage.files_wanted for worker, usage in users.items()}, _weights(users))
    whole, total = {}, now / _TURN_SECONDS % 1
    for worker in sorted(shares):
        whole[worker] = int(round(total + shares[worker], 9)) - int(round(total, 9))
        total += shares[worker]
    return whole


def _weights(users: Mapping[Id, Usage]) -> dict[Id, float]:
    """A transformation gains nothing by working in more processes."""
    present = sorted({usage.priority for usage in users.values()}, reverse=True)
    teams = Counter(usage.team for usage in users.values() if usage.team)
    return {
        worker: _STEP ** -min(present.index(usage.priority), _MOST_STEPS) / teams.get(usage.team, 1)
        for worker, usage in users.items()
    }


def _divide(limit: float, wants: Mapping[Id, float], weights: Mapping[Id, float]) -> dict[Id, float]:
    """Share by weight, but give nobody more than it wants until everybody has that."""
    shares, left = dict[Id, float](), limit
    for worker in sorted(wants, key=lambda worker: wants[worker] / weights[worker]):
        rest = sum(weights[other] for other in wants if other not in shares)
        shares[worker] = min(wants[worker], left * weights[worker] / rest)
        left -= shares[worker]
    return {worker: share + left * weights[worker] / sum(weights.values()) for worker, share in shares.items()}


class Yielding:
    """The rate that a worker allows itself while more urgent ones use a link of unknown capacity.

    It drops to a tenth of the traffic, and then creeps up for as long as that does not slow the others.
    """

    _CREEP = 1.15  # at each exchange
    _HARM = 0.85  # the others count as slowed below this much of their best rate
    _FORGETTING = 0.998  # of that best rate, at each exchange
    _LEAST = 100_000  # bytes a second

    def __init__(self) -> None:
        self._rate, self._their_best = math.inf, 0.0

    def rate(self, own: Usage, others: list[Usage]) -> float:
        urgent = [usage for usage in others if usage.priority > own.priority and usage.files]
        if not urgent:
            self._rate, self._their_best = math.inf, 0.0
            return self._rate
        theirs = sum(usage.rate for usage in urgent)
        self._their_best = max(theirs, self._FORGETTING * self._their_best)
        yielders = 1 + sum(usage.priority <= own.priority for usage in others)
        least = max(self._their_best / _STEP / yielders, self._LEAST)
        if self._rate == math.inf:
            self._rate = max(own.rate / _STEP, least)
        elif theirs < self._HARM * self._their_best:
            self._rate = max(self._rate / 2, least)
        elif theirs and own.wants_more:
            self._rate = max(self._rate * self._CREEP, least)
        return self._rate
