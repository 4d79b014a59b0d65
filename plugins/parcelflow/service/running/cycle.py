"""The cycle in one process: all its steps in a loop, and the packing and settling that go on while bytes flow."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace

from parcelflow.config.folder import Edits
from parcelflow.core.registration import register
from parcelflow.core.remaining_work import PATIENCE, RemainingWork, remaining_work
from parcelflow.core.steps.poll import poll
from parcelflow.database import counters, inputs
from parcelflow.database.counters import FRESH
from parcelflow.health.alarms import record_findings
from parcelflow.model.batching import BATCH
from parcelflow.model.clock import Id, Timer
from parcelflow.model.errors import ParcelflowError
from parcelflow.model.reason_codes import Why
from parcelflow.model.records import Amount, Round
from parcelflow.model.results import StepResult
from parcelflow.model.statuses import ParcelStatus, Status
from parcelflow.protocols.background import in_background
from parcelflow.runtime import STEP_SECONDS, Runtime
from parcelflow.service.running import steps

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

SECONDS = 900.0
"""No file is started after this long, so that the feed, the assets and the alerts of a long campaign get their turn."""
_FIRST_PAUSE, _PAUSE = 1.0, 0.25
_BATCH_SECONDS = 2.0  # of packing or settling, before the other has its turn


def run_steps(
    runtime: Runtime, name: str, chosen: Collection[str], round_: Round | None = None, *, overlap: bool = False
) -> Iterator[StepResult]:
    """Run each of the chosen steps once, in the cycle's order. With `overlap`, they also run beside each other."""
    register(runtime, name, runtime.definition(name))
    feed = _feed_and_move if overlap else steps.feed
    later = _AFTER_FEEDING | {"transfer": transfer_and_refill} if overlap else _AFTER_FEEDING
    for step in STEPS:
        if step in chosen:
            result = feed(runtime, name, round_) if step == "feed" else later[step](runtime, name)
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


def _feed_and_move(runtime: Runtime, name: str, round_: Round | None) -> StepResult:
    """Feed, and start to copy as soon as a whole batch is there. A few files are all fed before any is packed."""
    result, over, tid = StepResult(), threading.Event(), runtime.transformation(name).id
    fed = in_background(lambda: steps.feed(runtime, name, round_, timer=Timer(STEP_SECONDS, over.is_set)))
    watched = _watching_definition(runtime, name)
    moving = replace(runtime, outdated=lambda: watched.outdated() or (fed.done() and fed.exception() is not None))
    try:
        while not wait([fed], _FIRST_NAP).done:
            if not moving.outdated() and _has_a_batch(runtime, tid):
                result += _pack_and_dispatch(moving, name, 0) + transfer_and_refill(moving, name)
    finally:
        over.set()
    return result + fed.result()


def transfer_and_refill(runtime: Runtime, name: str, queue: str | None = None, seconds: float = SECONDS) -> StepResult:
    """Execute the queued requests, and those that their ending makes room for meanwhile."""
    runtime, over = _watching_definition(runtime, name), threading.Event()
    with ThreadPoolExecutor(1) as beside:
        refilled = beside.submit(_refill_until, over, runtime, name)
        try:
            result = steps.transfer(runtime, name, queue, seconds)
        finally:
            over.set()
    return result + refilled.result()


def keep_moving(runtime: Runtime, name: str, queue: str | None) -> StepResult:
    """Work for as long as any worker of the transformation does, since its parcels may lead to work for this one.

    A worker on a site's queue may be unable to reach the other sites' storage, so it neither packs nor settles.
    """
    runtime, result = _watching_definition(runtime, name), StepResult()
    end, tid, worker = time.monotonic() + SECONDS, runtime.transformation(name).id, runtime.backend.worker
    transfer = steps.transfer if queue else transfer_and_refill
    patience = Timer(0)
    while (left := end - time.monotonic()) > 0 and not runtime.outdated():
        step = transfer(runtime, name, queue, left)
        step += StepResult() if queue else _refill(runtime, name)
        result += step
        if step.made_progress or worker.is_working(tid):
            patience = Timer(_FIRST_PAUSE if queue else 0)  # for the next parcel to be packed
        elif patience.expired:
            break
        if not step.made_progress:
            time.sleep(_PAUSE)
    return result


def _refill_until(over: threading.Event, runtime: Runtime, name: str) -> StepResult:
    result, pause = StepResult(), _FIRST_PAUSE
    while not over.wait(pause):
        result, pause = result + _refill(runtime, name), _PAUSE
    return result


def _refill(runtime: Runtime, name: str) -> StepResult:
    """Settle what has ended, and pack what that or a feed makes possible. A step that fails stops no copy."""
    result = StepResult()
    try:
        if has_ended := steps.anything_ended(runtime, transformation := runtime.transformation(name)):
            result += steps.poll(runtime, name, _BATCH_SECONDS)
            runtime.progress("files finished", result.inputs_processed)
        if (has_ended or _has_a_batch(runtime, transformation.id)) and not runtime.outdated():
            result += _pack_and_dispatch(runtime, name, _BATCH_SECONDS)
    except ParcelflowError as error:  # it has left an alarm
        log.warning("%s", error)
    return result


def _has_a_batch(runtime: Runtime, tid: Id) -> bool:
    return runtime.db.read(counters.census, tid).lanes.get(FRESH, Amount()).files >= BATCH


def _pack_and_dispatch(runtime: Runtime, name: str, seconds: float) -> StepResult:
    packed = replace(steps.pack_meanwhile(runtime, name, seconds), inputs_waiting=0)
    return packed + steps.dispatch(runtime, name, _BATCH_SECONDS)


def _watching_definition(runtime: Runtime, name: str) -> Runtime:
    """Return a runtime that is outdated by an edit of the transformation's YAML file too."""
    edits = Edits(*runtime.definitions.files.get(name, ()))
    return replace(runtime, outdated=lambda: runtime.outdated() or edits.happened())
