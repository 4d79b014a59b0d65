"""An operator's moves on one transformation. Each is logged with the runtime's author."""

from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import NamedTuple

from parcelflow.core import deadlines, lifecycle, live_parcels, quarantine
from parcelflow.core.lifecycle import open_to
from parcelflow.core.quarantine import Selection
from parcelflow.core.registration import register
from parcelflow.core.steps.close import close
from parcelflow.core.steps.poll import poll
from parcelflow.core.steps.withdrawal import withdraw
from parcelflow.database import counters, inputs, parcels, plugin_state, transformations
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.errors import UsageError
from parcelflow.model.records import Delta, Transformation
from parcelflow.model.statuses import BLOCKED_TWIN, InputStatus, ParcelStatus
from parcelflow.model.units import counted
from parcelflow.replicas import rulings
from parcelflow.runtime import STEP_SECONDS, Runtime
from parcelflow.service.campaigns import status

__all__ = ["Selection", "open_to"]

VERBS = tuple(lifecycle.BY_NAME)


def make(runtime: Runtime, name: str, verb: str, seconds: float = STEP_SECONDS) -> Transformation:
    """Make one of `VERBS`. If that leaves actions to run, spend up to `seconds` on them. A later run does the rest."""
    lifecycle.apply(runtime, _stored(runtime, name).name, lifecycle.BY_NAME[verb], runtime.author)
    if seconds and runtime.transformation(name).status in BLOCKED_TWIN:
        poll(runtime, name, seconds)
        close(runtime, name, seconds)
    return runtime.transformation(name)


def retry(runtime: Runtime, name: str, selection: Selection) -> int:
    return quarantine.retry(runtime, _stored(runtime, name).name, selection, runtime.author)


def skip(runtime: Runtime, name: str, selection: Selection) -> int:
    return quarantine.skip(runtime, _stored(runtime, name).name, selection, runtime.author)


def extend(runtime: Runtime, name: str, more: timedelta | None) -> int:
    return deadlines.extend(runtime, _stored(runtime, name).name, more, runtime.author)


def has_deadline(runtime: Runtime, transformation: Transformation) -> bool:
    return bool(transformation.definition and runtime.db.read(transformations.allowance, transformation, "deadline"))


class Reassigned(NamedTuple):
    inputs: int  # that were waiting for the storage element
    parcels: int

    def __str__(self) -> str:
        return f"{counted(self.inputs, 'waiting input')} and {counted(self.parcels, 'parcel')} will be placed again"


def reassign(runtime: Runtime, name: str, se: str) -> Reassigned:
    """Have the packer choose again for what is bound for `se`, and call back the parcels on their way there."""
    runtime.require_se_ever(se)
    transformation, freed, called_back = _stored(runtime, name), 0, 0
    if not transformation.may_work:
        raise UsageError(f"{name} is {transformation.status}, and has nothing to reassign")
    tid = transformation.id
    runtime.db.write(_note_reassignment, tid, se, runtime.author)
    for lane in runtime.db.read(counters.census, tid).waiting:
        while se in lane.ses.split(",") and (count := runtime.db.write(_refresh, tid, lane)):
            freed += count
    for page in live_parcels.pages(runtime, tid, ParcelStatus.UNASSIGNED, ParcelStatus.ASSIGNED):
        deltas = runtime.db.read(parcels.deltas, [parcel.id for parcel in page])
        withdraw(runtime, bound := [p for p in page if deltas[p.id].get(se, Delta()).files_added])
        called_back += len(bound)
    return Reassigned(freed, called_back)


def _stored(runtime: Runtime, name: str) -> Transformation:
    """Return the stored transformation. Its YAML file is read only if it has never run, so it may be broken or gone."""
    found = status.find(runtime, name)
    return found if found.definition else register(runtime, name, runtime.definition(name))


def _note_reassignment(tx: Tx, tid: Id, se: str, author: str) -> None:
    transformations.lock(tx, tid)
    times = plugin_state.recall(tx, tid, [plugin_state.REASSIGNED]).get(plugin_state.REASSIGNED, {})
    plugin_state.remember(tx, tid, {plugin_state.REASSIGNED: times | {se: clock.now().isoformat()}})
    transformations.log(tx, tid, f"reassigned its work away from {se}", author)


def _refresh(tx: Tx, tid: Id, lane: counters.Lane) -> int:
    transformations.lock(tx, tid)
    some = inputs.head(tx, tid, lane)
    inputs.move(tx, tid, some, InputStatus.UNASSIGNED)
    return len(some)


def resolve(
    runtime: Runtime, lfns: Iterable[str], trusted: str, leave: Callable[[str, str], None], *, even_if_corrupt: bool
) -> rulings.Resolution:
    """Rule that the bytes at `trusted` are right, and let the inputs that were in quarantine go on."""

    def retry(resolved: Sequence[str]) -> int:
        working = [other.name for other in runtime.db.read(transformations.every) if other.may_work]
        return sum(quarantine.retry(runtime, name, quarantine.Selection(resolved), runtime.author) for name in working)

    return rulings.resolve(runtime, lfns, trusted, leave, retry, even_if_corrupt=even_if_corrupt)
