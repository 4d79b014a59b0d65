"""Telling waiting inputs that something has happened to their file."""

from collections.abc import Collection

from parcelflow.core.goals import review
from parcelflow.core.runtime import Runtime
from parcelflow.database import counters, damage, inputs, losses, transformations
from parcelflow.database.tx import Tx
from parcelflow.model.clock import Id


def wake_waiters(runtime: Runtime, lfns: Collection[str]) -> None:
    """Make the inputs that wait for these files due now. An input that is missed is still packed when it falls due."""
    if lfns:
        # A copy may have been lost while its file was in a parcel, when no goal was there to be broken yet.
        if runtime.db.read(damage.may_be_unmet, lfns) or runtime.db.read(losses.dates, lfns):
            runtime.db.write(damage.queue_changes, lfns)
            review(runtime)
        for tid, census in runtime.db.read(counters.censuses).items():
            if census.waiting:
                runtime.db.write(_wake, tid, lfns)


def _wake(tx: Tx, tid: Id, lfns: Collection[str]) -> None:
    transformations.lock(tx, tid)
    if inputs.wake(tx, tid, lfns):
        transformations.mark_work(tx, tid)


def wake_all(runtime: Runtime) -> None:
    """Have each transformation try all its lanes at its next pack, because something has changed for every file."""
    for tid, census in runtime.db.read(counters.censuses).items():
        if census.waiting:
            runtime.db.write(transformations.mark_work, tid)
