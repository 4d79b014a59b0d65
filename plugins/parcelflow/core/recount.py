"""Keeping the counters small, and proving them right."""

from functools import partial
from typing import NamedTuple

from parcelflow.database import transformations
from parcelflow.database.connection import Session
from parcelflow.database.journal import Counter, Totals
from parcelflow.model.batching import BATCH
from parcelflow.model.clock import Timer
from parcelflow.runtime import Runtime


class Drift(NamedTuple):
    counter: str
    key: list[str]
    missing: list[int]  # the recount less the counter, by measure


def fold(runtime: Runtime, timer: Timer) -> int:
    def work(session: Session) -> int:
        total = 0
        for counter in Counter.instances:
            while True:
                total += (folded := session.write(counter.fold))
                if folded < BATCH or timer.expired:
                    break
        return total

    return runtime.db.if_free("fold", work) or 0


def check(runtime: Runtime, *, repair: bool = False) -> list[Drift]:
    """Return each counter that differs from a recount. This is safe while work goes on."""
    names = {transformation.id: transformation.name for transformation in runtime.db.read(transformations.every)}
    ses, drifts = sorted({*runtime.installation.storage, *runtime.catalogue.elements()}), []
    for counter in Counter.instances:
        for scope in names if counter.scope == "TransformationID" else ses:
            if repair:
                drift = runtime.db.locked("rebuild", partial(_rebuild, counter, scope))
            else:
                drift = runtime.db.read(counter.drift, scope)
            for (first, *rest), values in drift.items():
                drifts.append(Drift(counter.name, [str(names.get(first, first)), *filter(None, rest)], list(values)))
    return drifts


def _rebuild(counter: Counter, scope: object, session: Session) -> Totals:
    return session.write(counter.rebuild, scope)
