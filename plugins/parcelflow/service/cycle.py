"""The whole cycle in one process, without Airflow."""

import logging
import time
from collections.abc import Callable, Collection, Iterator

from parcelflow.core.registration import register
from parcelflow.core.remaining_work import PATIENCE, RemainingWork, remaining_work
from parcelflow.core.runtime import Runtime
from parcelflow.core.step_alarms import record_findings
from parcelflow.core.steps.poll import poll
from parcelflow.database import inputs
from parcelflow.model.clock import Timer
from parcelflow.model.reason_codes import Why
from parcelflow.model.records import Round
from parcelflow.model.results import StepResult
from parcelflow.model.statuses import ParcelStatus, Status
from parcelflow.service import flow, steps

log = logging.getLogger(__name__)

_AFTER_FEEDING: dict[str, Callable[[Runtime, str], StepResult]] = {
    "pack": steps.pack,
    "dispatch": steps.dispatch,
    "transfer": steps.transfer,
    "poll": steps.poll,
    "close": steps.close,
}
STEPS = ("feed", *_AFTER_FEEDING)

_FIRST_NAP, _LONGEST_NAP = 0.05, 3.0


def run_steps(
    runtime: Runtime, name: str, chosen: Collection[str], round_: Round | None = None, *, overlap: bool = False
) -> Iterator[StepResult]:
    """Run each of the chosen steps once, in the cycle's order. With `overlap`, others also run during `transfer`."""
    register(runtime, name, runtime.definition(name))
    later = _AFTER_FEEDING | {"transfer": flow.transfer_and_refill} if overlap else _AFTER_FEEDING
    for step in STEPS:
        if step in chosen:
            result = steps.feed(runtime, name, round_) if step == "feed" else later[step](runtime, name)
            if step != "transfer":  # which tells of its files as they finish
                runtime.progress("files finished", result.inputs_processed + result.inputs_already_in_place)
            yield result


def run(runtime: Runtime, name: str, round_: Round | None = None) -> Iterator[StepResult]:
    """Run the steps in a loop, waiting for live parcels, until nothing more can move now."""
    chosen: Collection[str] = STEPS
    nap, others = _FIRST_NAP, _ParcelsAhead(runtime)
    while True:
        moved = False
        for result in run_steps(runtime, name, chosen, round_, overlap=True):
            moved = moved or result.made_progress
            yield result
        ahead = remaining_work(runtime, name, rounds_only=round_ is not None)
        if ahead.stalled and not moved:
            log.warning("giving up for now: every live parcel has an alarm")
            return
        if not (ahead.ready or ahead.awaited or others.worth_waiting_for(ahead, settle=nap == _LONGEST_NAP)):
            return
        chosen = STEPS if ahead.feeding else STEPS[1:]
        nap = _FIRST_NAP if moved else min(2 * nap, _LONGEST_NAP)
        if not moved:
            time.sleep(nap)


class _ParcelsAhead:
    """The other transformations whose live parcels have files that this one is waiting for."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._last_seen: object = None
        self._patience = Timer(0)
        self._named: set[str] = set()

    def worth_waiting_for(self, ahead: RemainingWork, *, settle: bool) -> bool:
        """Say whether anyone has worked on the parcels ahead lately.

        With `settle`, those that have ended are settled.
        """
        runtime, tid = self._runtime, ahead.transformation.id
        examples = filter(None, (runtime.db.read(inputs.example, tid, lane) for lane in ahead.census.waiting))
        holders = sorted({one.reason.fields["holder"] for one in examples if one.reason.code == Why.CLAIMED.name})
        if not holders or ahead.transformation.status is not Status.ACTIVE:
            return False
        for name in set(holders) - self._named:
            log.warning("waiting for %s, which has some of these files in a parcel", name)
        self._named.update(holders)
        for name in holders if settle else ():
            poll(runtime, name)
        theirs = [remaining_work(runtime, name) for name in holders]
        seen = [one.census for one in (ahead, *theirs)]
        if seen != self._last_seen or any(map(self._is_attended, theirs)):
            self._last_seen, self._patience = seen, Timer(PATIENCE.total_seconds())
            return True
        if self._patience.expired:
            record_findings(runtime, tid, "pack", [Why.UNATTENDED(name=name) for name in holders])
            return False
        return True

    def _is_attended(self, other: RemainingWork) -> bool:
        submitted = ParcelStatus.ASSIGNED in other.census.parcels
        return submitted and not other.stalled and self._runtime.backend.worker.is_working(other.transformation.id)
