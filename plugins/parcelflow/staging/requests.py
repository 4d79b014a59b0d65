"""What people and other DAGs tell parcelflow from outside: stage and release."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain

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
from parcelflow.model.settings import check_name, unknown
from parcelflow.model.statuses import WORKING, InputStatus
from parcelflow.model.units import counted, show_duration
from parcelflow.replicas.review import wake_waiters
from parcelflow.runtime import Runtime
from parcelflow.runtime.context import RuntimeContext
from parcelflow.staging import queries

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
    try:
        check_name(request)
    except ValueError as error:
        raise UsageError(f"the request id {error}") from None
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
    lost: int  # files that were staged, and have lost that copy since
    expires: datetime | None
    released: datetime | None
    staged: int
    obstacles: list[Obstacle]  # those in quarantine first

    @property
    def is_blocked(self) -> bool:
        """Whether it cannot become ready without a person."""
        return any((self.lost, self.inputs.get(InputStatus.PROBLEMATIC), self.inputs.get(InputStatus.NOT_PROCESSED)))


def readiness(runtime: Runtime, name: str, request: str) -> Readiness:
    transformation = runtime.transformation(name)
    found, context = runtime.db.read(_find, transformation.id, request), RuntimeContext(runtime, transformation)
    held, statuses, lost = found.holds(context.now), Counter[str](), 0
    obstacles: dict[str, Obstacle] = {}
    for lfns in context.staging_files(request):
        every = chain.from_iterable(context.inputs_for(lfns).values())
        own = [input_ for input_ in every if input_.descriptor.get(STAGING_REQUEST) == request]
        statuses.update(input_.status.value for input_ in own)
        for input_ in own:
            if held and input_.status in _HELD_UP and (reason := input_.reason).cause:
                first = Obstacle(reason.cause, reason.remedy, input_.lfn, input_.status is InputStatus.PROBLEMATIC)
                obstacles.setdefault(reason.key, first).files += 1
        if held and (staged := [input_.lfn for input_ in own if input_.status is InputStatus.PROCESSED]):
            files = context.catalogue.files(staged)
            copies = runtime.db.read(queries.held_by, transformation.id, request, staged)
            lost += len({lfn for lfn, se in copies if lfn not in files or se not in files[lfn].good})
    count = statuses[InputStatus.PROCESSED] - lost
    worst_first = sorted(obstacles.values(), key=lambda one: (not one.in_quarantine, -one.files))
    ready, dates = held and count == found.files, (found.expires, found.released)
    return Readiness(name, request, ready, held, found.files, dict(statuses), lost, *dates, count, worst_first)


def _find(tx: Tx, tid: Id, request: str) -> StagingRequest:
    for found in queries.requests(tx, tid, request):
        return found
    raise NotFoundError(unknown("request", request, [other.name for other in queries.requests(tx, tid)]))
