"""Telling waiting inputs that something has happened to their file."""

from collections.abc import Collection

from parcelflow.engine.runtime import Runtime
from parcelflow.model.clock import Id
from parcelflow.store import counters, inputs, transformations
from parcelflow.store.tx import Tx


def wake_waiters(runtime: Runtime, lfns: Collection[str]) -> None:
    """Only a short cut: an input that is not woken is still packed again when it is due."""
    if lfns:
        for tid, census in runtime.db.read(counters.censuses).items():
            if census.waiting:
                runtime.db.write(_wake, tid, lfns)


def _wake(tx: Tx, tid: Id, lfns: Collection[str]) -> None:
    transformations.lock(tx, tid)
    if inputs.wake(tx, tid, lfns):
        transformations.update(tx, tid, Stirred=True)
