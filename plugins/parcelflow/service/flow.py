"""Keeping the bytes flowing: while a worker copies, finished parcels settle and new ones are packed beside it."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from parcelflow.config.edits import Edits
from parcelflow.core.runtime import Runtime
from parcelflow.model.clock import Timer
from parcelflow.model.errors import ParcelflowError
from parcelflow.model.results import StepResult
from parcelflow.service import steps

log = logging.getLogger(__name__)

SECONDS = 900.0
"""No file is started after this long, so that the feed, the assets and the alerts of a long campaign get their turn."""

_FIRST_PAUSE, _PAUSE = 1.0, 0.25
_BATCH_SECONDS = 2.0  # of packing or settling, before the other has its turn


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
    """Settle, pack and dispatch, if a parcel has ended. A step that fails has left an alarm, and stops no copy."""
    result = StepResult()
    try:
        if steps.anything_ended(runtime, runtime.transformation(name)):
            result += steps.poll(runtime, name, _BATCH_SECONDS)
            runtime.progress("files finished", result.inputs_processed)
            if not runtime.outdated():
                result += replace(steps.pack_meanwhile(runtime, name, _BATCH_SECONDS), inputs_waiting=0)
                result += steps.dispatch(runtime, name, _BATCH_SECONDS)
    except ParcelflowError as error:
        log.warning("%s", error)
    return result


def _watching_definition(runtime: Runtime, name: str) -> Runtime:
    """Return a runtime that is outdated by an edit of the transformation's YAML file too."""
    edits = Edits(*runtime.definitions.files.get(name, ()))
    return replace(runtime, outdated=lambda: runtime.outdated() or edits.happened())
