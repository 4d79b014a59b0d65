"""Deciding, when a worker hands a request back, whether it is finished and when to try its failed files again."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from parcelflow.model import clock
from parcelflow.model.elements import Element
from parcelflow.transfer.attempt import Attempt
from parcelflow.transfer.journey import Journey
from parcelflow.transfer.operations import queue_of
from parcelflow.transfer.queue import LONGEST_DELAY, Failure, LeasedRequest
from parcelflow.transfer.settings import WorkerSettings

_MOST_OLD_DRAFTS = 10

_LEAST_OUTAGE_DELAY = timedelta(milliseconds=10)
"""Attempts in an outage have no limit, so their delay must grow even where `retry_delay` is zero."""


def conclude(
    request: LeasedRequest, journeys: Sequence[Journey], settings: WorkerSettings, elements: Mapping[str, Element]
) -> None:
    for journey in journeys:
        earlier = request.failures.get(journey.lfn)
        if journey.failure:
            request.failures[journey.lfn] = _failure(journey.failure, earlier, settings)
        elif earlier and not earlier.final and not journey.todo:
            del request.failures[journey.lfn]

    left = [journey.todo[0] for journey in journeys if journey.todo]
    retries = [failure for failure in request.failures.values() if not failure.final]
    request.finished = request.cancelled or not (left or retries)
    if left:
        request.queue = queue_of(left[0], elements)
    elif retries:
        request.not_before = clock.now() + min(_delay_after(failure, settings) for failure in retries)
    # A server that went down has kept this attempt's drafts. Later attempts, which found it down, left none.
    request.old_draft_ids = [*request.old_draft_ids, request.draft_id][:_MOST_OLD_DRAFTS] if retries else []


def _delay_after(failure: Failure, settings: WorkerSettings) -> timedelta:
    first = max(settings.retry_delay, _LEAST_OUTAGE_DELAY) if failure.outage else settings.retry_delay
    return min(first * (1 << min(failure.attempts - 1, 20)), LONGEST_DELAY)


def _failure(attempt: Attempt, earlier: Failure | None, settings: WorkerSettings) -> Failure:
    attempts, strikes = (earlier.attempts, earlier.strikes) if earlier else (0, 0)
    strikes += not attempt.outage
    final = attempt.permanent or strikes >= settings.max_attempts
    return Failure(attempt.reason, attempts + 1, final, attempt.stage, attempt.outage, strikes)
