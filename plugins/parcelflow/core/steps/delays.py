"""Storing why inputs wait, and when each is packed again."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from parcelflow.contracts.packer import Delay
from parcelflow.database import inputs, transformations
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Input, due_in_turn
from parcelflow.model.statuses import InputStatus

_SOONEST, _LATEST = timedelta(minutes=10), timedelta(hours=2)


def store(tx: Tx, tid: Id, delays: Sequence[Delay]) -> None:
    for (reason, due), waiting in _by_reason_and_time(delay for delay in delays if not delay.turn).items():
        inputs.move(tx, tid, waiting, InputStatus.UNASSIGNED, reason=reason, due=due)
        if reason.code == Why.BESIDE_RECALL.name:  # nothing is in their own way
            transformations.mark_work(tx, tid)
    _store_turns(tx, tid, delays)


def _by_reason_and_time(delays: Iterable[Delay]) -> dict[tuple[Reason, datetime], list[Input]]:
    """Group delays by reason and due time. The longer an input has waited, the later it is due again."""
    now, grouped = clock.now(), defaultdict(list)
    for delay in delays:
        for input_ in delay.inputs:
            waited = now - input_.since if input_.reason.key == delay.reason.key else timedelta()
            due = now + min(max(waited // _SOONEST, 1) * _SOONEST, _LATEST)
            if delay.until:
                due = min(due, max(delay.until, now))
            grouped[delay.reason, due].append(input_)
    return grouped


def _store_turns(tx: Tx, tid: Id, delays: Iterable[Delay]) -> None:
    by_reason, times = defaultdict[Reason, list[Input]](list), {}
    for delay in delays:
        for input_ in delay.inputs:
            if delay.turn and (input_.reason, input_.due) != (delay.reason, due := due_in_turn(delay.turn)):
                by_reason[delay.reason].append(input_)
                times[input_.id] = due
    for reason, waiting in by_reason.items():
        inputs.move(tx, tid, waiting, InputStatus.UNASSIGNED, reason=reason)
    inputs.set_due(tx, tid, times)
