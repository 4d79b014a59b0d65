"""The operator's moves on a transformation as a whole. Each is logged with its author."""

from collections.abc import Callable
from dataclasses import replace

from parcelflow.database import actions, transformations
from parcelflow.database.tx import Tx
from parcelflow.model.clock import Id
from parcelflow.model.errors import UsageError
from parcelflow.model.records import Transformation
from parcelflow.model.statuses import BLOCKED_TWIN, CANCELLED, MOVES, WORKING, ActionStatus, FeederStatus, Status
from parcelflow.runtime import Runtime

Move = Callable[[Tx, Transformation, str], None]

_PHASE_OF = {blocked: phase for phase, blocked in BLOCKED_TWIN.items()}


def apply(runtime: Runtime, name: str, move: Move, author: str) -> None:
    """Make an operator's move, such as a pause. Repeating a move changes nothing."""
    tid = runtime.transformation(name).id
    runtime.db.write(_apply, tid, move, author)


def _apply(tx: Tx, tid: Id, move: Move, author: str) -> None:
    move(tx, transformations.lock(tx, tid), author)
    transformations.mark_work(tx, tid)


def pause(tx: Tx, transformation: Transformation, author: str) -> None:
    _require(transformation, transformation.status in WORKING, "paused")
    if transformation.status is not Status.PAUSED:
        transformations.move(tx, transformation, Status.PAUSED, author=author)


def resume(tx: Tx, transformation: Transformation, author: str) -> None:
    _require(transformation, transformation.status in WORKING, "resumed")
    if transformation.status is Status.PAUSED:
        # One that has never fed goes back to New, so that `after` still applies.
        waits = transformations.definition(tx, transformation.definition)["after"] and not transformation.fed_at
        transformations.move(tx, transformation, Status.NEW if waits else Status.ACTIVE, author=author)
        transformations.update(tx, transformation.id, RecentFiles=0, RecentFailures=0)


def flush(tx: Tx, transformation: Transformation, author: str) -> None:
    _require(transformation, transformation.status in WORKING, "flushed")
    transformations.update(tx, transformation.id, Flush=True)
    transformations.log(tx, transformation.id, "flush: short parcels go at the next pack", author)


def drain(tx: Tx, transformation: Transformation, author: str) -> None:
    if transformation.is_open_ended:
        _require(transformation, transformation.status in WORKING, "drained")
        transformations.update(tx, transformation.id, FeederStatus=FeederStatus.DRAINED.value)
        transformations.log(tx, transformation.id, "drain: the feeder is off", author)


def cancel(tx: Tx, transformation: Transformation, author: str) -> None:
    if transformation.status not in CANCELLED:
        _require(transformation, MOVES.allows(transformation.status, Status.CANCELLING), "cancelled")
        transformations.move(tx, transformation, Status.CANCELLING, author=author)


def archive(tx: Tx, transformation: Transformation, author: str) -> None:
    if transformation.status not in (Status.ARCHIVING, Status.ARCHIVED):
        _require(transformation, transformation.status is Status.COMPLETED, "archived until it is Completed")
        transformations.move(tx, transformation, Status.ARCHIVING, author=author)


def force(tx: Tx, transformation: Transformation, author: str) -> None:
    """Pass over the action that failed."""
    _unblock(tx, transformation, ActionStatus.FORCED, author)


def reset(tx: Tx, transformation: Transformation, author: str) -> None:
    """Run the action that failed again."""
    _unblock(tx, transformation, ActionStatus.PENDING, author)


def _unblock(tx: Tx, transformation: Transformation, status: ActionStatus, author: str) -> None:
    if transformation.status not in _PHASE_OF:
        raise UsageError(f"{transformation.name} is {transformation.status}: no failed action blocks it")
    phase, verb = _PHASE_OF[transformation.status], "forced" if status is ActionStatus.FORCED else "reset"
    for name, result in actions.results(tx, transformation.id, phase).items():
        if result.status is ActionStatus.FAILED:
            actions.save(tx, transformation.id, phase, name, replace(result, status=status, bookmark=None))
            transformations.log(tx, transformation.id, f"{verb} the action {name}", author)
    transformations.move(tx, transformation, phase, author=author)


BY_NAME: dict[str, Move] = {
    move.__name__: move for move in (pause, resume, flush, drain, cancel, archive, force, reset)
}


def open_to(transformation: Transformation) -> list[str]:
    """Return the moves that would change the transformation now."""
    status, paused = transformation.status, transformation.status is Status.PAUSED
    useful = {
        "pause": transformation.may_work and not paused,
        "resume": paused,
        "flush": status is Status.ACTIVE,
        "reset": status in _PHASE_OF,
        "force": status in _PHASE_OF,
        "drain": transformation.may_work and transformation.is_open_ended,
        "archive": status is Status.COMPLETED,
        "cancel": status not in CANCELLED and MOVES.allows(status, Status.CANCELLING),
    }
    return [verb for verb in useful if useful[verb]]


def _require(transformation: Transformation, allowed: bool, what: str) -> None:
    if not allowed:
        raise UsageError(f"{transformation.name} is {transformation.status}, and cannot be {what}")
