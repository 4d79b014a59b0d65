"""The whole cycle in one process, without Airflow."""

import logging
import time
from collections.abc import Callable, Collection, Iterator

from parcelflow.config.definition import Definition
from parcelflow.engine import outlook as outlooks
from parcelflow.engine.close import close
from parcelflow.engine.dispatch import dispatch
from parcelflow.engine.feed import feed
from parcelflow.engine.outlook import Outlook, outlook
from parcelflow.engine.pack import claimed_by, pack
from parcelflow.engine.poll import poll
from parcelflow.engine.runtime import Report, Runtime
from parcelflow.engine.step_alarms import record_findings
from parcelflow.engine.transfer import transfer
from parcelflow.model.clock import Timer
from parcelflow.model.records import Reason, Round
from parcelflow.model.states import ParcelStatus, Status
from parcelflow.store import transformations

log = logging.getLogger(__name__)

STEPS = ("feed", "pack", "dispatch", "transfer", "poll", "close")

_FIRST_NAP, _LONGEST_NAP = 0.05, 3.0


def run_steps(
    runtime: Runtime, name: str, definition: Definition, steps: Collection[str], round_: Round | None = None
) -> Iterator[tuple[str, Report]]:
    """Run each of `steps` once, in the cycle's order."""
    runtime.register(name, definition)
    calls: dict[str, Callable[[], Report]] = {
        "feed": lambda: feed(runtime, name, definition, round_),
        "pack": lambda: pack(runtime, name, definition),
        "dispatch": lambda: dispatch(runtime, name),
        "transfer": lambda: transfer(runtime, name),
        "poll": lambda: poll(runtime, name),
        "close": lambda: close(runtime, name),
    }
    return ((step, calls[step]()) for step in STEPS if step in steps)


def run(
    runtime: Runtime, name: str, definition: Definition, round_: Round | None = None
) -> Iterator[tuple[str, Report]]:
    """Cycle, waiting for live parcels, until nothing more can move now."""
    steps: Collection[str] = STEPS
    nap, others = _FIRST_NAP, _Others(runtime)
    while True:
        moved = False
        for step, report in run_steps(runtime, name, definition, steps, round_):
            moved = moved or bool(report.keys() - {"inputs waiting", "inputs already known", "attempts failed"})
            yield step, report
        ahead = outlook(runtime, name, rounds_only=round_ is not None)
        if ahead.stalled and not moved:
            log.warning("giving up for now: every live parcel has an alarm")
            return
        if not (ahead.ready or ahead.awaited or others.worth_waiting_for(ahead, settle=nap == _LONGEST_NAP)):
            return
        steps = STEPS if ahead.feeding else STEPS[1:]
        nap = _FIRST_NAP if moved else min(2 * nap, _LONGEST_NAP)
        if not moved:
            time.sleep(nap)


class _Others:
    """The other transformations whose live parcels have files that this one is waiting for."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._last_seen: object = None
        self._patience = Timer(0)
        self._named: set[str] = set()

    def worth_waiting_for(self, ahead: Outlook, *, settle: bool) -> bool:
        """Until nobody has worked on their parcels for some time. With `settle`, those that have ended are settled."""
        runtime, causes = self._runtime, {lane.cause for lane in ahead.census.waiting}
        everyone = runtime.db.read(transformations.every) if causes else []
        holders = [other.name for other in everyone if claimed_by(other.name).cause in causes]
        if not holders or ahead.transformation.status is not Status.ACTIVE:
            return False
        for name in set(holders) - self._named:
            log.warning("waiting for %s, which has some of these files in a parcel", name)
        self._named.update(holders)
        for name in holders if settle else ():
            poll(runtime, name)
        theirs = [outlook(runtime, name) for name in holders]
        seen = [one.census for one in (ahead, *theirs)]
        if seen != self._last_seen or any(map(self._is_attended, theirs)):
            self._last_seen, self._patience = seen, Timer(outlooks.PATIENCE.total_seconds())
            return True
        if self._patience.expired:
            findings = [
                Reason(f"nobody is working on the parcel of {name} that it waits for", "", f"`parcelflow run {name}`")
                for name in holders
            ]
            record_findings(runtime, ahead.transformation.id, "pack", findings)
            return False
        return True

    def _is_attended(self, other: Outlook) -> bool:
        submitted = ParcelStatus.ASSIGNED in other.census.parcels
        return submitted and not other.stalled and self._runtime.backend.is_working(other.transformation.id)
