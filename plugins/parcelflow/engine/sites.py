"""The operator's moves on storage elements: scan, ban, reassign, lost."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from parcelflow.engine import paging
from parcelflow.engine.poll import withdraw
from parcelflow.engine.runtime import Report, Runtime
from parcelflow.model import clock
from parcelflow.model.backend import Effect, Outcome
from parcelflow.model.batching import batched
from parcelflow.model.clock import Id, show_time
from parcelflow.model.elements import Ban
from parcelflow.model.errors import UsageError
from parcelflow.model.files import File, Sighting
from parcelflow.model.lfn import lfn_problem
from parcelflow.model.records import Delta
from parcelflow.model.states import WORKING, InputStatus, ParcelStatus
from parcelflow.model.units import counted
from parcelflow.receipts.writing import LOST, Chunk, Origin
from parcelflow.store import bans, counters, inputs, parcels, staging, state, transformations
from parcelflow.store.tx import Tx

INSTALLATION = bytes(16)
"""Stands for the transformation in log entries that concern them all."""


class Loss(NamedTuple):
    unregistered: int
    not_there: int  # listed, but the catalogue had no such replica
    no_copy_left: list[str]


def scan(runtime: Runtime, se: str) -> Report:
    """Register what `se` holds."""
    runtime.require_se(se)
    runtime.storages.require_distinct()
    catalogue, storage, report = runtime.backend.catalogue, runtime.storages[se], Report()
    if not catalogue.registers_sightings:
        raise UsageError(f"the {runtime.backend.name} backend has its own catalogue; register files there")
    if not storage.has_directory(storage.element.lfn_prefix):
        raise UsageError(f"the root directory of {se} ({storage.element.url}) does not exist")
    for listing in batched(storage.walk(storage.element.lfn_prefix)):
        usable = {lfn: stat for lfn, stat in listing if not lfn_problem(lfn)}
        before = catalogue.files(usable)
        catalogue.record([Sighting(lfn, se, stat, vouched=True) for lfn, stat in usable.items()])
        report["files with unusable names"] += len(listing) - len(usable)
        for lfn, file in catalogue.files(usable).items():
            if se not in file.good:
                report["files unlike their catalogue entry"] += 1
            else:
                report["files already known" if lfn in before and se in before[lfn].good else "files registered"] += 1
    return +report


def ban(runtime: Runtime, se: str, until: datetime | None, author: str) -> None:
    runtime.require_se(se)
    if until and until <= clock.now():
        raise UsageError(f"{show_time(until)} is in the past")
    runtime.db.write(bans.impose, Ban(se, clock.now(), until, author))
    _log(runtime, f"banned {se}" + (f" until {show_time(until)}" if until else ""), author)


def unban(runtime: Runtime, se: str, author: str) -> None:
    runtime.require_se(se)
    runtime.db.write(bans.lift, se)
    _log(runtime, f"unbanned {se}", author)


def reassign(runtime: Runtime, name: str, se: str, author: str) -> Report:
    """Have the packer choose again for what is bound for `se`, and call back the parcels on their way there."""
    runtime.require_se(se)
    transformation, report = runtime.transformation(name), Report()
    if transformation.status not in WORKING:
        raise UsageError(f"{name} is {transformation.status}, and has nothing to reassign")
    tid = transformation.id
    runtime.db.write(_note_reassignment, tid, se, author)
    for lane in runtime.db.read(counters.census, tid).waiting:
        while se in lane.ses.split(",") and (freed := runtime.db.write(_refresh, tid, lane)):
            report["waiting inputs to be placed again"] += freed
    for page in paging.pages(runtime, tid, ParcelStatus.UNASSIGNED, ParcelStatus.ASSIGNED):
        deltas = runtime.db.read(parcels.deltas, [parcel.id for parcel in page])
        report.update(withdraw(runtime, [p for p in page if deltas[p.id].get(se, Delta()).files_added]))
    return +report


def lost(runtime: Runtime, se: str, lfns: Iterable[str], author: str) -> Loss:
    """Unregister copies that a site has lost. No storage is touched."""
    runtime.require_se(se)
    catalogue, unregistered, listed, orphans = runtime.backend.catalogue, 0, 0, []
    for some in batched(lfns):
        files = catalogue.files(some).values()
        there = [file for file in files if se in file.replicas]
        runtime.db.write(_note_loss, se, there, author)  # first, so that a crash cannot hide it
        catalogue.unregister(se, [file.lfn for file in there])
        orphans += [file.lfn for file in files if set(file.good) <= {se}]
        unregistered, listed = unregistered + len(there), listed + len(some)
    _log(runtime, f"declared {counted(unregistered, 'replica')} lost at {se}", author)
    return Loss(unregistered, listed - unregistered, orphans)


def _note_loss(tx: Tx, se: str, files: Sequence[File], author: str) -> None:
    if files:
        effects = [Effect(file.lfn, se, False, file.size, file.checksum, clock.now()) for file in files]
        chunk, left = Chunk(tx, INSTALLATION, author), {file.lfn: file.without([se]) for file in files}
        chunk.add(Origin(clock.new_id(), "", author), LOST, [], Outcome(effects=effects, files=left))
        chunk.save()
        staging.unmark_temporary(tx, [(file.lfn, se) for file in files])


def _log(runtime: Runtime, message: str, author: str) -> None:
    runtime.db.write(transformations.log, INSTALLATION, message, author)


def _note_reassignment(tx: Tx, tid: Id, se: str, author: str) -> None:
    transformations.lock(tx, tid)
    times = state.recall(tx, tid, [state.REASSIGNED]).get(state.REASSIGNED, {})
    state.remember(tx, tid, {state.REASSIGNED: times | {se: clock.now().isoformat()}})
    transformations.log(tx, tid, f"reassigned its work away from {se}", author)


def _refresh(tx: Tx, tid: Id, lane: counters.Lane) -> int:
    transformations.lock(tx, tid)
    some = inputs.head(tx, tid, lane)
    inputs.move(tx, tid, some, InputStatus.UNASSIGNED)
    return len(some)
