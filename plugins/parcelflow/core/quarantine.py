"""The operator's moves on inputs: retry and skip."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from parcelflow.core.steps import recheck
from parcelflow.database import counters, inputs, plugin_state, transformations
from parcelflow.database.tx import Tx
from parcelflow.health import announcements
from parcelflow.model.batching import batched
from parcelflow.model.clock import Id
from parcelflow.model.reason_codes import Why
from parcelflow.model.records import Input, Transformation
from parcelflow.model.statuses import InputStatus
from parcelflow.model.units import counted
from parcelflow.replicas.review import wake_waiters
from parcelflow.runtime import Runtime

_TOO_LARGE = (Why.TOO_LARGE, Why.TOO_LARGE_FOR_SE, Why.TOO_LARGE_FOR_DISK)


@dataclass(frozen=True)
class Selection:
    """Inputs that meet every condition given. `lfns=()` selects nothing."""

    lfns: Collection[str] | None = None
    se: str | None = None
    cause: str | None = None  # part of it, in any letter case
    key: str | None = None  # of their reason
    quarantined_only: bool = False

    def matches(self, input_: Input) -> bool:
        reason = input_.reason
        in_cause = self.cause is None or self.cause.lower() in reason.cause.lower()
        return in_cause and self.key in (None, reason.key) and self.se in (None, *reason.ses)


def retry(runtime: Runtime, name: str, selection: Selection, author: str) -> int:
    """Return quarantined inputs to the pool, with their error counts at zero. Each is checked again."""
    tid = runtime.transformation(name).id
    chosen = _select(runtime, tid, selection, [InputStatus.PROBLEMATIC])
    return sum(runtime.db.write(_move, tid, some, InputStatus.UNASSIGNED, author) for some in chosen)


def retry_if_limits_changed(runtime: Runtime, transformation: Transformation) -> None:
    """Retry the inputs that were too large, once the settings that they were measured against have been edited."""
    tid, elements = transformation.id, runtime.installation.storage
    limits = [transformation.definition, {se: [e.capacity, e.min_free, e.max_in_flight] for se, e in elements.items()}]
    if runtime.db.read(plugin_state.recall, tid, [plugin_state.LIMITS]).get(plugin_state.LIMITS) != limits:
        for lane in runtime.db.read(counters.census, tid).lanes:
            if any(map(lane.is_for, _TOO_LARGE)):
                retry(runtime, transformation.name, Selection(key=lane.cause), transformations.SYSTEM)
        runtime.db.write(plugin_state.remember, tid, {plugin_state.LIMITS: limits})


def skip(runtime: Runtime, name: str, selection: Selection, author: str) -> int:
    """Give up on quarantined inputs, and on waiting ones that are picked by LFN or by cause."""
    tid, count = runtime.transformation(name).id, 0
    picks = selection.lfns, selection.cause, selection.key
    named = not selection.quarantined_only and any(pick is not None for pick in picks)
    for some in _select(runtime, tid, selection, [InputStatus.PROBLEMATIC, *[InputStatus.UNASSIGNED] * named]):
        count += give_up(runtime, tid, some, author)
    return count


def give_up(runtime: Runtime, tid: Id, some: list[Input], author: str) -> int:
    count = runtime.db.write(_move, tid, some, InputStatus.NOT_PROCESSED, author) if some else 0
    wake_waiters(runtime, [input_.lfn for input_ in some])
    return count


def _select(runtime: Runtime, tid: Id, selection: Selection, statuses: list[InputStatus]) -> Iterator[list[Input]]:
    if selection.se is not None:
        runtime.require_se_ever(selection.se)
    if selection.lfns is not None:
        for lfns in batched(selection.lfns):
            found = runtime.db.read(inputs.for_lfns, tid, lfns)
            yield [i for i in found if i.status in statuses and selection.matches(i)]
        return
    for lane, amount in runtime.db.read(counters.census, tid).lanes.items():
        if lane.status in statuses and (one := runtime.db.read(inputs.example, tid, lane)) and selection.matches(one):
            left = amount.files  # a running packer may put them straight back
            while left > 0 and (some := runtime.db.read(inputs.head, tid, lane)):
                left -= len(some)
                yield some


def _move(tx: Tx, tid: Id, some: list[Input], status: InputStatus, author: str) -> int:
    transformation = transformations.lock(tx, tid)
    read = {input_.id: input_.status for input_ in some}
    current = [i for i in inputs.for_lfns(tx, tid, {i.lfn for i in some}) if read.get(i.id) is i.status]
    if not current:
        return 0
    if status is InputStatus.UNASSIGNED:
        recheck.ask_for(tx, tid, current)
    else:
        inputs.move(tx, tid, current, status, reason=Why.SKIPPED(author=author))
        transformations.mark_work(tx, tid)
    released = (inputs.lane_of(i.status, i.reason).cause for i in current if i.status is InputStatus.PROBLEMATIC)
    announcements.note_released(tx, transformation.name, released)
    verb = "retried" if status is InputStatus.UNASSIGNED else "skipped"
    transformations.log(tx, tid, f"{verb} {counted(len(current), 'input')}, starting with {current[0].lfn}", author)
    return len(current)
