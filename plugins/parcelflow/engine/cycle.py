"""The whole cycle in one process, without Airflow."""

import time
from collections.abc import Callable, Collection, Iterator

from parcelflow.config.definition import Definition
from parcelflow.engine.close import close
from parcelflow.engine.dispatch import dispatch
from parcelflow.engine.feed import feed
from parcelflow.engine.outlook import outlook
from parcelflow.engine.pack import pack
from parcelflow.engine.poll import poll
from parcelflow.engine.runtime import Report, Runtime
from parcelflow.engine.transfer import transfer
from parcelflow.model.records import Round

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
    nap = _FIRST_NAP
    while True:
        moved = False
        for step, report in run_steps(runtime, name, definition, steps, round_):
            moved = moved or bool(report.keys() - {"inputs waiting", "inputs already known", "attempts failed"})
            yield step, report
        ahead = outlook(runtime, name, rounds_only=round_ is not None)
        if not (ahead.ready or ahead.awaited) or (ahead.stalled and not moved):
            return
        steps = STEPS if ahead.feeding else STEPS[1:]
        nap = _FIRST_NAP if moved else min(2 * nap, _LONGEST_NAP)
        if not moved:
            time.sleep(nap)
