"""What waits for tape."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from parcelflow.database import counters, inputs, transformations
from parcelflow.database.counters import Census
from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Transformation
from parcelflow.model.tape import WAITS
from parcelflow.replicas import store
from parcelflow.runtime import Runtime
from parcelflow.tape import queries
from parcelflow.tape.polling import policies


@dataclass(frozen=True)
class TapeQueue:
    se: str
    kind: str  # migration or recall
    files: int
    bytes: int
    since: datetime  # when the oldest began to wait

    @property
    def seconds(self) -> float:
        return (clock.now() - self.since).total_seconds()


def of_transformation(runtime: Runtime, tid: Id, census: Census) -> list[TapeQueue]:
    """Return the queues that a transformation's inputs wait in."""
    found = []
    for se in policies(runtime) if census.waiting else ():
        for kind, why in WAITS.items():
            cause = why(se=se).key
            if (amount := census.waiting_for(cause)).files:
                since = runtime.db.read(inputs.waiting_since, tid, cause)
                found.append(TapeQueue(se, kind, *amount, since or clock.now()))
    return found


def of_element(runtime: Runtime, se: str) -> list[TapeQueue]:
    """Return all that waits at `se`. That includes the unmigrated copies for which no input waits."""
    if se not in policies(runtime):
        return []
    found, cause = list(_migrations(runtime, se)), Why.RECALLING(se=se).key
    amounts = {tid: census.waiting_for(cause) for tid, census in runtime.db.read(counters.censuses).items()}
    dates = [runtime.db.read(inputs.waiting_since, tid, cause) for tid, amount in amounts.items() if amount.files]
    if since := min(filter(None, dates), default=None):
        files, size = map(sum, zip(*amounts.values(), strict=True))
        found.append(TapeQueue(se, "recall", files, size, since))
    return found


def of_installation(runtime: Runtime) -> list[TapeQueue]:
    return [queue for se in policies(runtime) for queue in of_element(runtime, se)]


def metrics(runtime: Runtime, queues: list[TapeQueue]) -> dict[str, float]:
    """Return the gauges of these queues. Those of the other queues are zero."""
    values = {(queue.kind, queue.se): (queue.files, queue.bytes, queue.seconds) for queue in queues}
    return {
        f"{kind}_{measure}.{se}": value
        for se in policies(runtime)
        for kind in WAITS
        for measure, value in zip(("files", "bytes", "oldest_seconds"), values.get((kind, se), (0, 0, 0)), strict=True)
    }


def transformation_troubles(
    runtime: Runtime, transformation: Transformation, census: Census
) -> Iterator[tuple[str, Reason]]:
    """Yield what is wrong with the tape systems that its inputs wait for, each with its storage element."""
    queues = of_transformation(runtime, transformation.id, census)
    for se in dict.fromkeys(queue.se for queue in queues):
        yield from ((se, reason) for reason in (*_outage(runtime, se), *_errors(runtime, se, transformation.id)))
    if queues and (limit := runtime.db.read(transformations.allowance, transformation, "stuck_after")) is not None:
        yield from ((queue.se, reason) for queue in queues for reason in _if_stuck(queue, limit))


def element_troubles(runtime: Runtime, se: str) -> Iterator[Reason]:
    if policy := policies(runtime).get(se):
        yield from _outage(runtime, se)
        yield from _errors(runtime, se)
        yield from (reason for queue in _migrations(runtime, se) for reason in _if_stuck(queue, policy.stuck_after))


def _migrations(runtime: Runtime, se: str) -> Iterator[TapeQueue]:
    amount, since = runtime.db.read(store.unmigrated_total, se)
    if since:
        yield TapeQueue(se, "migration", *amount, since)


def _outage(runtime: Runtime, se: str) -> Iterator[Reason]:
    if (state := runtime.db.read(queries.poll_state, se)).since:
        yield state.outage


def _errors(runtime: Runtime, se: str, tid: Id | None = None) -> Iterator[Reason]:
    if found := runtime.db.read(queries.errors, se, tid):
        yield Why.TAPE_ERRORS(se=se, count=found.files, lfn=found.lfn, message=found.message)


def _if_stuck(queue: TapeQueue, limit: timedelta) -> Iterator[Reason]:
    if queue.seconds > (seconds := limit.total_seconds()):
        yield Why.TAPE_STUCK(se=queue.se, kind=queue.kind, seconds=seconds, count=queue.files, since=queue.since)
