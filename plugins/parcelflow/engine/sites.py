"""The operator's moves on storage elements: scan, ban and reassign."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from parcelflow.engine import paging
from parcelflow.engine.goals import review
from parcelflow.engine.runtime import Report, Runtime
from parcelflow.engine.wake import wake_waiters
from parcelflow.engine.withdrawal import withdraw
from parcelflow.model import clock
from parcelflow.model.batching import batched
from parcelflow.model.clock import Id, show_time
from parcelflow.model.elements import Ban
from parcelflow.model.errors import ConfigError, StorageError, UsageError
from parcelflow.model.files import File, Omission, Sighting, Stat
from parcelflow.model.lfn import lfn_problem, quoted
from parcelflow.model.records import Delta
from parcelflow.model.states import WORKING, InputStatus, ParcelStatus
from parcelflow.store import bans, counters, elements, inputs, parcels, state, transformations
from parcelflow.store.tx import Tx

_MOST_NAMED = 20


class Scanned(NamedTuple):
    counts: Report
    problems: list[str]  # the first few
    links: list[str]  # likewise


def scan(runtime: Runtime, se: str) -> Scanned:
    """Register what `se` holds."""
    runtime.require_se(se)
    runtime.storages.require_distinct()
    catalogue, result = runtime.backend.catalogue, Scanned(Report(), [], [])
    if not catalogue.registers_sightings:
        raise UsageError(f"the {runtime.backend.name} backend has its own catalogue; register files there")
    storage = runtime.open_storage(se)
    if not storage.has_directory(storage.element.lfn_prefix):
        raise UsageError(f"the root directory of {se} ({storage.element.url}) does not exist")

    def note(kind: str, lines: list[str], line: str) -> None:
        result.counts[kind] += 1
        lines += [line] if len(lines) < _MOST_NAMED else []

    def omit(omission: Omission) -> None:
        if omission.problem:
            note("folders unread", result.problems, f"{omission.name} was not scanned: {omission.problem}")
        else:
            note("links passed over", result.links, f"{omission.name} is a symbolic link, and was passed over")

    for listing in batched(storage.walk(storage.element.lfn_prefix, omit=omit)):
        usable = {}
        for lfn, stat in listing:
            if problem := lfn_problem(lfn):
                note("files with unusable names", result.problems, f"{quoted(lfn)}: {problem}")
            else:
                usable[lfn] = stat
        before = catalogue.files(usable)
        catalogue.record([Sighting(lfn, se, stat, vouched=True) for lfn, stat in usable.items()])
        new = []
        for lfn, file in catalogue.files(usable).items():
            if se not in file.good:
                note("files unlike the catalogue", result.problems, _difference(file, se, usable[lfn]))
            elif lfn in before and se in before[lfn].good:
                result.counts["files already known"] += 1
            else:
                new.append(lfn)
        result.counts["files registered"] += len(new)
        wake_waiters(runtime, new)
    runtime.identities.confirm(se)
    review(runtime)
    return result._replace(counts=+result.counts)


def _difference(file: File, se: str, stat: Stat) -> str:
    if stat.size != file.size:
        return f"{file.lfn} has {stat.size:,} bytes at {se}, and {file.size:,} in the catalogue"
    return f"{file.lfn} is {file.replicas[se].state if se in file.replicas else 'gone'} at {se}"


def look_at_all(runtime: Runtime, ses: Iterable[str], seconds: float | None = None) -> None:
    """Bring the verdicts on storage elements up to date. One that was never used is left alone: it may not be ready."""
    used = {*runtime.db.read(elements.every), *runtime.backend.catalogue.elements()}
    for se in filter(used.__contains__, ses):
        with suppress(StorageError, ConfigError):
            runtime.open_storage(se, seconds)


def ban(runtime: Runtime, se: str, until: datetime | None, author: str) -> None:
    runtime.require_se(se)
    if until and until <= clock.now():
        raise UsageError(f"{show_time(until)} is in the past")
    runtime.db.write(bans.impose, Ban(se, clock.now(), until, author))
    _log(runtime, f"banned {se}" + (f" until {show_time(until)}" if until else ""), author)


def unban(runtime: Runtime, se: str, author: str) -> None:
    runtime.require_se_ever(se)
    runtime.db.write(bans.lift, se)
    _log(runtime, f"unbanned {se}", author)


def reassign(runtime: Runtime, name: str, se: str, author: str) -> Report:
    """Have the packer choose again for what is bound for `se`, and call back the parcels on their way there."""
    runtime.require_se_ever(se)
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


def _log(runtime: Runtime, message: str, author: str) -> None:
    runtime.db.write(transformations.log, transformations.INSTALLATION, message, author)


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
