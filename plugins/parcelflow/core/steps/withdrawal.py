"""Calling parcels back, with no error charged to their inputs."""

from collections.abc import Mapping, Sequence
from functools import cache

from parcelflow.contracts.backend import Outcome
from parcelflow.core import live_parcels
from parcelflow.core.registration import is_unedited
from parcelflow.core.steps.settle import settle
from parcelflow.database import counters, elements, inputs, parcels, transformations
from parcelflow.database.tx import Tx
from parcelflow.model.batching import by_weight
from parcelflow.model.clock import Id
from parcelflow.model.elements import Ban, Element, why_closed
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Delta, Parcel, Transformation
from parcelflow.model.results import StepResult
from parcelflow.model.statuses import ParcelStatus
from parcelflow.runtime import Runtime
from parcelflow.runtime.context import RuntimeContext


def withdraw(runtime: Runtime, some: Sequence[Parcel]) -> StepResult:
    """Cancel parcels. Those that are at the backend keep their claims until it has stopped."""
    if submitted := [parcel for parcel in some if parcel.status is ParcelStatus.ASSIGNED]:
        runtime.db.write(_start_cancelling, submitted)
        runtime.backend.cancel(submitted)
    result = StepResult(parcels_being_cancelled=len(submitted))
    for run in by_weight([parcel for parcel in some if parcel.status is ParcelStatus.UNASSIGNED]):
        result += settle(runtime, dict.fromkeys(run, Outcome(cancelled=True)))
    return result


def withdraw_forbidden(runtime: Runtime, tid: Id, status: ParcelStatus) -> StepResult:
    """Withdraw the parcels of that status whose storage elements have been closed since they were packed."""
    storage, banned, result = runtime.installation.storage, runtime.db.read(elements.bans), StepResult()
    rows = runtime.db.read(counters.traffic, tid).by_se([status]).items()
    each_way = (part for se, d in rows for part in ({se: Delta(*d[:2])}, {se: Delta(0, 0, *d[2:])}))
    if any(why_forbidden(deltas, storage, banned) for deltas in each_way):
        for page in live_parcels.pages(runtime, tid, status):
            deltas = runtime.db.read(parcels.deltas, [parcel.id for parcel in page])
            result += withdraw(runtime, [p for p in page if why_forbidden(deltas[p.id], storage, banned)])
    return result


def withdraw_outdated(runtime: Runtime, transformation: Transformation) -> StepResult:
    """Withdraw the unsent parcels that would remove something, if their packer or feeder has been edited since."""

    @cache
    def is_outdated(digest: str) -> bool:
        if digest == transformation.definition:
            return False
        current = runtime.stored_definition(transformation)
        return not (is_unedited(runtime, digest, current, "feeder") and is_unedited(runtime, digest, current, "packer"))

    tid, result = transformation.id, StepResult()
    unsent = runtime.db.read(counters.traffic, tid).by_se([ParcelStatus.UNASSIGNED])
    if any(delta.files_freed for delta in unsent.values()):
        for page in live_parcels.pages(runtime, tid, ParcelStatus.UNASSIGNED):
            if outdated := [parcel for parcel in page if is_outdated(parcel.definition)]:
                deltas = runtime.db.read(parcels.deltas, [parcel.id for parcel in outdated])
                result += withdraw(runtime, [p for p in outdated if any(d.files_freed for d in deltas[p.id].values())])
    return result


def withdraw_deselected(runtime: Runtime, transformation: Transformation) -> StepResult:
    """Withdraw the parcels that would remove a copy of a file which has lost its tag since they were packed."""
    tid, result, live = transformation.id, StepResult(), [ParcelStatus.UNASSIGNED, ParcelStatus.ASSIGNED]
    traffic = runtime.db.read(counters.traffic, tid).by_se(live)
    if not (runtime.catalogue.keeps_tags and any(delta.files_freed for delta in traffic.values())):
        return result
    feeder, context = runtime.stored_definition(transformation).feeder, RuntimeContext(runtime, transformation)
    for page in live_parcels.pages(runtime, tid, *live) if feeder.is_selective else ():
        for run in by_weight(page):
            ids = [parcel.id for parcel in run]
            members, deltas = runtime.db.read(inputs.members, tid, ids), runtime.db.read(parcels.deltas, ids)
            lfns = {member.lfn for some in members.values() for member in some}
            lost = runtime.catalogue.files(lfns.difference(feeder.selected(context, lfns)))
            freeing = (parcel for parcel in run if any(delta.files_freed for delta in deltas[parcel.id].values()))
            result += withdraw(runtime, [p for p in freeing if any(member.lfn in lost for member in members[p.id])])
    return result


def why_forbidden(
    deltas: Mapping[str, Delta], elements: Mapping[str, Element], banned: Mapping[str, Ban]
) -> Reason | None:
    """Say why a parcel with these deltas may not run now. It may always remove what it adds itself."""
    for se, delta in deltas.items():
        if any(delta) and (reason := why_closed(se, "write" if delta.files_added else "remove", elements, banned)):
            return reason
    return None


def _start_cancelling(tx: Tx, some: Sequence[Parcel]) -> None:
    transformations.lock(tx, some[0].transformation)
    parcels.move(tx, parcels.unchanged(tx, some), ParcelStatus.COMPLETING)
