"""What people and other DAGs tell parcelflow from outside: stage and release."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from parcelflow.config.folder import Folder
from parcelflow.core import quarantine
from parcelflow.core.registration import register
from parcelflow.database import counters, inputs, plugin_state, transformations
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.descriptors import STAGING_REQUEST
from parcelflow.model.errors import NotFoundError, UsageError
from parcelflow.model.records import StagingRequest, Transformation
from parcelflow.model.settings import unknown
from parcelflow.model.statuses import WORKING, InputStatus
from parcelflow.model.units import counted, show_duration
from parcelflow.replicas.review import review_unmet, wake_waiters
from parcelflow.runtime import Runtime
from parcelflow.runtime.context import RuntimeContext
from parcelflow.staging import queries

_REQUEST_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:+-]{0,99}")  # an Airflow run id is one
_HELD_UP = (InputStatus.UNASSIGNED, InputStatus.PROBLEMATIC)

Lfns = Callable[[], Iterable[str]]
"""Gives distinct, valid LFNs. It is called again if the transaction has to restart."""


def stagers(definitions: Folder) -> list[str]:
    """Return the transformations that take staging requests."""
    return [name for name, definition in definitions.load_all()[0].items() if definition.feeder.takes_requests]


def stage(runtime: Runtime, name: str, request: str, lfns: Lfns, keep: timedelta | None) -> int | None:
    """Record a request and count its files. None: this id was asked for before, and nothing has changed."""
    if not (definition := runtime.definition(name)).feeder.takes_requests:
        raise UsageError(f"{name} takes no staging requests: its feeder is {definition.feeder.type}, not requests")
    if not _REQUEST_ID.fullmatch(request):
        raise UsageError(f"the request id {request!r} is not usable; use up to 100 letters, digits and _ - . : +")
    if keep is not None and keep <= timedelta(0):
        raise UsageError("a hold must last for some time, such as 14d; leave it out to hold until the release")
    return runtime.db.write(_stage, register(runtime, name, definition).id, request, lfns, keep, runtime.author)


def _stage(tx: Tx, tid: Id, request: str, lfns: Lfns, keep: timedelta | None, author: str) -> int | None:
    transformation = transformations.lock(tx, tid)
    for earlier in queries.requests(tx, tid, request):
        if not earlier.holds(clock.now()):
            raise UsageError(f"the request {request} is over, and holds nothing; staging again needs a new id")
        if extra := queries.first_not_requested(tx, tid, request, lfns()):
            raise UsageError(f"{request} was requested before, without {extra}; choose another id")
        return None
    if transformation.status not in WORKING or not transformation.feeder.on:
        raise UsageError(f"{transformation.name} is drained or over, and takes no more requests")
    count = queries.add_request(tx, tid, request, lfns(), None if keep is None else clock.now() + keep)
    if not count:
        raise UsageError("the list names no file, so there is nothing to stage")
    period = "" if keep is None else f" for {show_duration(keep)}"
    transformations.log(tx, tid, f"request {request}: stage {counted(count, 'file')}{period}", author)
    return count


def release(runtime: Runtime, name: str, request: str) -> bool:
    """End a request's holds, and say whether this call did."""
    transformation = runtime.transformation(name)
    released = runtime.db.write(_release, transformation.id, request, runtime.author)
    clear_quarantine(runtime, transformation)
    review_unmet(runtime, [transformation.id])
    return released


def extend(runtime: Runtime, name: str, request: str, more: timedelta) -> datetime:
    """Have a request hold its files for longer, and return until when."""
    return runtime.db.write(_extend, runtime.transformation(name).id, request, more, runtime.author)


def _extend(tx: Tx, tid: Id, request: str, more: timedelta, author: str) -> datetime:
    transformations.lock(tx, tid)
    if not (found := _find(tx, tid, request)).holds(clock.now()):
        raise UsageError(
            f"the request {request} is over, and its copies may have gone; stage them again under a new id"
        )
    if not found.expires:
        raise UsageError(f"the request {request} holds its files until it is released, so there is nothing to extend")
    queries.set_expiry(tx, tid, request, expires := found.expires + more)
    transformations.log(tx, tid, f"request {request}: extended by {show_duration(more)}", author)
    return expires


def clear_quarantine(runtime: Runtime, transformation: Transformation) -> None:
    """Skip the quarantined inputs of requests that are over. Nobody wants those files, so they need no person."""
    read, tid, now = runtime.db.read, transformation.id, clock.now()
    lanes = [lane for lane in read(counters.census, tid).lanes if lane.status is InputStatus.PROBLEMATIC]
    ended = {request.name for request in read(queries.requests, tid) if not request.holds(now)} if lanes else set()
    for lane in lanes if ended else ():
        last = None
        while page := read(inputs.head, tid, lane, after=last):
            moot = [input_ for input_ in page if input_.descriptor.get(STAGING_REQUEST) in ended]
            quarantine.give_up(runtime, tid, moot, transformations.SYSTEM)
            last = page[-1]


def wake_ended(runtime: Runtime, transformation: Transformation) -> None:
    """Wake the waiting inputs of each request that has ended, once. They then end too, and their recalls with them."""
    read, tid, now = runtime.db.read, transformation.id, clock.now()
    if not read(counters.census, tid).waiting:
        return
    ended = {f"woken:{request.name}": request.name for request in read(queries.requests, tid) if not request.holds(now)}
    for key in ended.keys() - read(plugin_state.recall, tid, ended).keys():
        for lfns in RuntimeContext(runtime, transformation).staging_files(ended[key]):
            wake_waiters(runtime, lfns)
        runtime.db.write(plugin_state.remember, tid, {key: True})


def _release(tx: Tx, tid: Id, request: str, author: str) -> bool:
    transformations.lock(tx, tid)
    if _find(tx, tid, request).released:
        return False
    queries.release_request(tx, tid, request)
    transformations.log(tx, tid, f"request {request}: released", author)
    return True


@dataclass
class Obstacle:
    """Files of one request that wait, or are in quarantine, for one reason."""

    cause: str
    remedy: str
    example: str
    in_quarantine: bool
    files: int = 0


@dataclass(frozen=True)
class Readiness:
    name: str
    id: str
    ready: bool
    held: bool
    files: int
    inputs: dict[str, int]  # by status
    lost: int  # files that have lost their staged copy, and are to be staged again
    expires: datetime | None
    released: datetime | None
    staged: int
    obstacles: list[Obstacle]  # those in quarantine first

    @property
    def is_blocked(self) -> bool:
        """Whether it cannot become ready without a person."""
        return any(one.in_quarantine for one in self.obstacles) or InputStatus.NOT_PROCESSED in self.inputs


def readiness(runtime: Runtime, name: str, request: str, *, explain: bool = True) -> Readiness:
    """Say how far a request has got. Without `explain`, the files that are not staged are only counted."""
    transformation = runtime.transformation(name)
    found, context = runtime.db.read(_find, transformation.id, request), RuntimeContext(runtime, transformation)
    held, statuses, staged, lost = found.holds(context.now), Counter[str](), 0, 0
    obstacles: dict[str, Obstacle] = {}
    for lfns in context.staging_files(request):
        copies = runtime.db.read(queries.held_by, transformation.id, request, lfns)
        files = context.catalogue.files(copies) if held else {}
        gone = {lfn for lfn in copies if held and not (lfn in files and {*copies[lfn]} <= {*files[lfn].good})}
        statuses[InputStatus.PROCESSED.value] += len(copies)
        staged, lost = staged + len(copies) - len(gone), lost + len(gone)
        unready = [lfn for lfn in lfns if lfn not in copies or lfn in gone] if explain else []
        for history in context.inputs_for(unready).values():
            own = [input_ for input_ in history if input_.descriptor.get(STAGING_REQUEST) == request]
            statuses.update(input_.status.value for input_ in own[:1] if input_.lfn not in copies)
            for input_ in own[-1:]:
                if input_.status is InputStatus.PROCESSED and input_.lfn not in copies:  # its packer takes no holds
                    staged += 1
                elif held and input_.status in _HELD_UP and (reason := input_.reason).cause:
                    first = Obstacle(reason.cause, reason.remedy, input_.lfn, input_.status is InputStatus.PROBLEMATIC)
                    obstacles.setdefault(reason.key, first).files += 1
    worst_first = sorted(obstacles.values(), key=lambda one: (not one.in_quarantine, -one.files))
    ready, dates = held and staged == found.files, (found.expires, found.released)
    return Readiness(name, request, ready, held, found.files, dict(+statuses), lost, *dates, staged, worst_first)


def _find(tx: Tx, tid: Id, request: str) -> StagingRequest:
    for found in queries.requests(tx, tid, request):
        return found
    raise NotFoundError(unknown("request", request, [other.name for other in queries.requests(tx, tid)]))
