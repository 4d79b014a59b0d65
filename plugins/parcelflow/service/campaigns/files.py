"""Questions about files: where one is, why it waits, and which ones a transformation has."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice

from parcelflow.contracts.settings import expand
from parcelflow.database import claims, counters, elements, inputs, marks, parcels, transformations
from parcelflow.database import names as searching
from parcelflow.health import alarms
from parcelflow.health.judge import unbanned
from parcelflow.model import clock
from parcelflow.model.batching import batched
from parcelflow.model.checksums import show_checksum
from parcelflow.model.clock import Id, Timer, show_id, show_time
from parcelflow.model.descriptors import Descriptor
from parcelflow.model.errors import UsageError
from parcelflow.model.files import Evidence, Replica, ReplicaState
from parcelflow.model.lfn import UNPRINTABLE, as_stored, unwrapped
from parcelflow.model.locations import FileType
from parcelflow.model.reason_codes import Why, banned_in, with_name
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Input, Matches, Transformation
from parcelflow.model.settings import unknown
from parcelflow.model.statuses import InputStatus, ParcelStatus, Status
from parcelflow.replicas.review import wake_waiters
from parcelflow.runtime import Runtime
from parcelflow.service.campaigns import status
from parcelflow.service.data.browsing import SEARCH_SECONDS
from parcelflow.staging import queries
from parcelflow.tape.polling import policies
from parcelflow.tape.queries import errors_of


@dataclass(frozen=True, order=True)
class HoldState:
    request: str
    transformation: str


@dataclass(frozen=True)
class CopyState:
    se: str
    state: str
    held_by: str | None  # the request of the first of `holds`
    temporary: bool
    place: str | None  # where its tape system last had it
    verified: bool | None  # against the checksum; None in a catalogue that does not say
    holds: list[HoldState]
    evidence: str | None
    checked: datetime | None  # when the evidence was taken
    grounds: str  # the evidence, in words
    size: int | None  # as storage showed it
    tape_error: str | None  # that its tape system gave at the last poll
    bundle: str | None  # that it is a member of
    location: str | None  # its name on storage, if that is not its LFN


@dataclass(frozen=True)
class InputState:
    transformation: str
    status: str
    descriptor: Descriptor
    errors: int
    since: datetime
    reason: str
    remedy: str


@dataclass(frozen=True)
class FileState:
    lfn: str
    size: int | None  # None if the catalogue does not know it
    checksum: str | None
    replicas: list[CopyState]
    inputs: list[InputState]
    sha256: str | None = None
    type: str = FileType.FILE
    tags: dict[str, str] = field(default_factory=dict)

    @property
    def is_known(self) -> bool:
        return self.size is not None or bool(self.inputs)


def why(runtime: Runtime, text: str) -> FileState:
    lfn, read = as_stored(text), runtime.db.read
    file = runtime.catalogue.files([lfn]).get(lfn)
    everyone = {transformation.id: transformation for transformation in read(transformations.every)}
    holds, temporary, tapes = defaultdict(set), read(runtime.holds.temporary, [lfn]), policies(runtime)
    for _, se, request, tid in read(queries.every_live_hold, [lfn], clock.now()):
        holds[se].add(HoldState(request, everyone[tid].name))
    fed = sorted(read(inputs.of_file, everyone, lfn), key=lambda pair: everyone[pair[0]].name)
    tape_errors = read(errors_of, lfn, tapes.keys()) if tapes and file else {}
    copies = [
        CopyState(
            se,
            one.state.value,
            min(holds[se]).request if holds[se] else None,
            (lfn, se) in temporary,
            one.place if se in tapes else None,
            one.verified if one.evidence else None,
            sorted(holds[se]),
            one.evidence,
            one.checked,
            _grounds(one),
            one.size,
            tape_errors.get(se),
            one.member and one.member.bundle,
            one.location,
        )
        for se, one in sorted(file.replicas.items() if file else ())
    ]
    return FileState(
        lfn,
        file.size if file else None,
        show_checksum(file.checksum) if file and file.checksum is not None else None,
        copies,
        [_explain(runtime, everyone[tid], input_) for tid, input_ in fed],
        file.sha256 if file else None,
        file.type if file else FileType.FILE,
        runtime.catalogue.tags([lfn]).get(lfn, {}) if file else {},
    )


def _grounds(replica: Replica) -> str:
    """Say in words what is known of a copy's bytes."""
    when = show_time(replica.checked) if replica.checked else "an unknown time"
    if replica.evidence is None or not replica.is_present:
        return ""
    if replica.state is ReplicaState.CONFLICTING and replica.modified:
        return f"written at {show_time(replica.modified)}, and unlike the catalogue"
    if replica.state is ReplicaState.CHANGED and replica.modified:
        return f"written at {show_time(replica.modified)}, and to become a new version"
    if replica.state is ReplicaState.CORRUPT and not replica.is_rejected:
        return "its bytes have changed, though nobody wrote to it"
    unread = "unproven until it is recalled" if replica.is_offline else "not verified yet"
    return {
        Evidence.LISTED: f"listed by a dump, and {unread}",
        Evidence.SEEN: unread,
        Evidence.VERIFIED: f"verified at {when}",
        Evidence.TOUCHED: f"verified at {when}, and touched since",
        Evidence.REWRITTEN: f"written to since it was verified, and {unread}",
        Evidence.FAILED: "its last read or recall failed",
        Evidence.REJECTED: "a person has ruled against it",
        Evidence.ROTTEN: "it has rotted, and a person has ruled against it",
    }[replica.evidence]


def look_up(runtime: Runtime, typed: str) -> FileState:
    """Do as `why`, for a name that may have been pasted with spaces, quotes or `LFN:` round it."""
    found = why(runtime, typed)
    return found if found.is_known or (name := unwrapped(typed)) == typed else why(runtime, name)


def search(runtime: Runtime, name: str | None, part: str, after: str, limit: int) -> Matches:
    """Look for a moment for LFNs that contain `part`: among a transformation's inputs, or else in the catalogue."""
    if UNPRINTABLE.search(part):
        raise UsageError("no LFN holds a control character; take it out of the search")
    tid = status.find(runtime, name).id if name else None

    def stretch(start: str, most: int) -> Matches:
        if tid:
            return runtime.db.read(searching.search_inputs, tid, part, start, most)
        return runtime.catalogue.search(part, start, most)

    timer, found = Timer(SEARCH_SECONDS), stretch(after, limit)
    while found.go_on_after and len(found.lfns) < limit and not timer.expired:
        more = stretch(found.go_on_after, limit - len(found.lfns))
        found = Matches(found.lfns + more.lfns, more.go_on_after)
    return found


def lfns(runtime: Runtime, name: str, wanted: InputStatus | None) -> Iterator[str]:
    """Yield each file once, if its latest input has that status. All that is in quarantine is listed in any case."""
    tid = status.find(runtime, name).id
    for lane in runtime.db.read(counters.census, tid).lanes:
        last = None
        while wanted in (None, lane.status) and (page := runtime.db.read(inputs.head, tid, lane, after=last)):
            yield from (i.lfn for i in page if not i.superseded or wanted is InputStatus.PROBLEMATIC)
            last = page[-1]


def quarantined(
    runtime: Runtime, name: str, lane: int, after: Id, size: int
) -> tuple[list[Input], tuple[int, Id] | None]:
    """Return a page of the quarantine, cause by cause, and where the next page starts."""
    tid = status.find(runtime, name).id
    lanes = sorted(one for one in runtime.db.read(counters.census, tid).lanes if one.status is InputStatus.PROBLEMATIC)
    found: list[tuple[int, Input]] = []
    for index in range(lane, len(lanes)):
        if len(found) <= size:
            some = runtime.db.read(inputs.of_lane, tid, lanes[index], after if index == lane else b"", size + 1)
            found += [(index, input_) for input_ in some]
    following = (found[size - 1][0], found[size - 1][1].id) if len(found) > size else None
    return [input_ for _, input_ in found[:size]], following


def absent(runtime: Runtime, wanted: Iterable[str], at: Iterable[str]) -> list[str]:
    """Return the first few of these files that have no good copy at any of those storage elements or groups."""
    try:
        ses = set(expand(at, runtime.installation.scope(None)))
    except ValueError as error:
        raise UsageError(f"at: {error}") from None
    batches = ((some, runtime.catalogue.files(some)) for some in batched(wanted))
    lacking = (lfn for some, known in batches for lfn in some if lfn not in known or ses.isdisjoint(known[lfn].good))
    return list(islice(lacking, 3))


def mark(runtime: Runtime, consumer: str, processed: Iterable[str]) -> int:
    """Record that `consumer` has processed these files, and count those that are new."""
    if consumer not in runtime.installation.consumers:
        raise UsageError(unknown("consumer", consumer, runtime.installation.consumers))
    count = 0
    for some in batched(processed):
        count += runtime.db.write(marks.add, consumer, some)
        wake_waiters(runtime, some)
    return count


def _explain(runtime: Runtime, transformation: Transformation, input_: Input) -> InputState:
    name, reason = transformation.name, input_.reason
    if input_.status is InputStatus.ASSIGNED:
        reason = _in_parcel(runtime, transformation, input_.lfn)
    elif input_.status is InputStatus.UNASSIGNED and transformation.status is not Status.ACTIVE:
        reason = Why.NOT_ACTIVE(name=name, status=transformation.status, note=transformation.reason)
    elif input_.status is InputStatus.UNASSIGNED and not reason.cause:
        reason = Why.NOT_PACKED(name=name, last=reason)
    elif banned_in(reason):
        reason = unbanned(reason, runtime.db.read(elements.bans)) or reason
    remedy = "" if input_.status is InputStatus.PROCESSED else with_name(reason.remedy, name)
    if input_.status is InputStatus.PROBLEMATIC:
        remedy = "; ".join(filter(None, (remedy, f"`parcelflow retry {name} LFN` or `parcelflow skip {name} LFN`")))
    return InputState(name, input_.status.value, input_.descriptor, input_.errors, input_.since, str(reason), remedy)


def _in_parcel(runtime: Runtime, transformation: Transformation, lfn: str) -> Reason:
    claim = runtime.db.read(claims.on, [lfn]).get(lfn)
    for parcel in runtime.db.read(parcels.by_id, [claim.parcel] if claim else []):
        standing = runtime.db.read(alarms.of_parcels, transformation.id, [parcel.id])
        notes: list[object] = [
            Why.ALARM(kind=alarm.kind, times=alarm.times, since=alarm.first_seen, reason=alarm.reason)
            for alarm in standing
        ]
        if parcel.status is ParcelStatus.UNASSIGNED:
            return Why.IN_QUEUED_PARCEL(id=show_id(parcel.id), name=transformation.name, notes=notes)
        notes = notes or [runtime.backend.explain(parcel)]
        notes += [Why.DEADLINE(at=parcel.deadline)] if parcel.deadline else []
        state = parcel.status + (f", request {parcel.request_id}" if parcel.request_id else "")
        return Why.IN_PARCEL(id=show_id(parcel.id), state=state, notes=notes)
    return Why.JUST_SETTLED()
