"""The one verdict on a transformation, and the one on a storage element.

Exit statuses, `status`, `alarms`, the alert task and the web pages all come from here, so they cannot disagree.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from parcelflow.contracts.backend import OF_SETTLED_PARCELS
from parcelflow.core import repairs
from parcelflow.core.goals import HAVE_GOALS
from parcelflow.core.parcel_alarms import allowance
from parcelflow.core.runtime import Runtime
from parcelflow.core.steps.feed import ROUNDS
from parcelflow.database import alarms, bans, counters, damage, elements, inputs, rounds, step_alarms, transformations
from parcelflow.database.counters import FRESH, Census, Lane
from parcelflow.model import clock
from parcelflow.model.clock import show_id
from parcelflow.model.descriptors import canonical
from parcelflow.model.elements import why_closed
from parcelflow.model.errors import ConfigError
from parcelflow.model.files import ReplicaState
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Transformation
from parcelflow.model.statuses import CANCELLED, FeederStatus, InputStatus, ParcelStatus, Status
from parcelflow.model.units import counted
from parcelflow.service import scrub_status, tape

NEEDS_PERSON, HAS_ALARMS = "Needs a person", "Has alarms"
QUARANTINE, OUTAGE, TAPE = "quarantine", "outage", "tape"

_LASTING = timedelta(minutes=30)
"""A parcel's alarm may pass by itself. After this long, it needs a person."""
_DAMAGE = {
    ReplicaState.LOST: Why.LOST_COPIES,
    ReplicaState.CORRUPT: Why.CORRUPT_COPIES,
    ReplicaState.CONFLICTING: Why.CONFLICTING_COPIES,
}


@dataclass(frozen=True)
class Cause:
    """Inputs that wait, or are in quarantine, for one reason."""

    cause: str
    key: str
    files: int
    bytes: int
    ses: list[str]
    example: str
    detail: str
    remedy: str


@dataclass(frozen=True)
class Problem:
    kind: str
    cause: str
    remedy: str
    key: str  # stays the same for as long as the problem does
    count: int = 1
    transformation: str | None = None
    se: str | None = None
    first_seen: datetime | None = None
    may_pass: bool = False  # without a person's help
    example: str | None = None
    # For the alarms of parcels
    last_seen: datetime | None = None
    times: int | None = None
    parcels: Sequence[str] = ()
    # For a quarantine
    files: int | None = None
    bytes: int | None = None
    ses: Sequence[str] = ()
    detail: str = ""

    @property
    def summary(self) -> str:
        return f"{counted(self.count, 'input')} in quarantine: {self.cause}" if self.kind == QUARANTINE else self.cause


@dataclass(frozen=True)
class Verdict:
    healthy: bool
    state: str
    cause: str = ""
    remedy: str = ""
    problems: Sequence[Problem] = ()


def of_transformation(runtime: Runtime, transformation: Transformation) -> Verdict:
    census, status = runtime.db.read(counters.census, transformation.id), transformation.status
    if problems := [replace(p, transformation=transformation.name) for p in _problems(runtime, transformation, census)]:
        return _unhealthy(problems)
    if status is not Status.ACTIVE:
        reason = Why.PAUSED(name=transformation.name) if status is Status.PAUSED else transformation.reason
        return Verdict(
            True,
            "Not started" if status is Status.NEW else status.value,
            str(reason),
            reason.remedy if transformation.may_work else "",
        )
    feeding = transformation.feeder is FeederStatus.BUSY or runtime.db.read(rounds.unfinished, transformation.id)
    if feeding or census.live_parcels or FRESH in census.lanes:
        return Verdict(True, "Moving")
    for commonest in causes(runtime, transformation, census, InputStatus.UNASSIGNED):
        return Verdict(True, "Waiting", commonest.cause, commonest.remedy)
    return Verdict(True, "Up to date")


def of_elements(runtime: Runtime) -> dict[str, Verdict]:
    """Judge every declared storage element, and those that have left without being retired."""
    read, declared = runtime.db.read, runtime.installation.storage
    known, banned, damaged, verdicts = read(elements.every), read(bans.current), read(damage.counts), {}
    for se in declared:
        problems = [
            _problem("damage", _DAMAGE[state](se=se, count=n), se=se, count=n) for state, n in damaged[se].items()
        ]
        if se in known and known[se].since and se not in banned:
            problems.insert(0, _problem(OUTAGE, known[se].outage, se=se, first_seen=known[se].since))
        problems += [_problem(TAPE, reason, se=se) for reason in tape.element_troubles(runtime, se) if se not in banned]
        problems += [
            _problem("scrub", reason, se=se) for reason in scrub_status.troubles(runtime, se) if se not in banned
        ]
        ban = why_closed(se, None, declared, banned)
        calm = Verdict(True, "Banned", str(ban), ban.remedy) if ban else Verdict(True, "In use")
        verdicts[se] = _unhealthy(problems) if problems else calm
    return verdicts | {se: _unhealthy([_left(se)]) for se in sorted({*_departed(runtime), *damaged} - declared.keys())}


def causes(runtime: Runtime, transformation: Transformation, census: Census, status: InputStatus) -> list[Cause]:
    """Group the inputs of that status by cause, the commonest first."""
    lanes: dict[str, list[Lane]] = defaultdict(list)
    for lane in sorted(census.lanes):
        if lane.status is status and lane != FRESH:
            lanes[lane.cause].append(lane)
    found = []
    for key, alike in lanes.items():
        if example := runtime.db.read(inputs.example, transformation.id, alike[0]):
            files, size = map(sum, zip(*(census.lanes[lane] for lane in alike), strict=True))
            ses, reason = sorted({se for lane in alike for se in lane.ses.split(",") if se}), example.reason
            found.append(Cause(reason.cause, key, files, size, ses, example.lfn, reason.detail, reason.remedy))
    return sorted(found, key=lambda cause: -cause.files)


def _unhealthy(problems: Sequence[Problem]) -> Verdict:
    worst = min(problems, key=lambda problem: problem.may_pass)
    return Verdict(False, HAS_ALARMS if worst.may_pass else NEEDS_PERSON, worst.summary, worst.remedy, problems)


def _problem(kind: str, reason: Reason, key: str = "", **fields: Any) -> Problem:
    key = key or f"{kind} {fields.get('first_seen') or reason.key}"
    return Problem(kind, str(reason), reason.remedy or "see `parcelflow log`", key, **fields)


def _problems(runtime: Runtime, transformation: Transformation, census: Census) -> Iterator[Problem]:
    name, status, read = transformation.name, transformation.status, runtime.db.read
    if transformation.may_work:
        try:
            runtime.definition(name)
        except ConfigError as error:
            yield _problem("definition", Why.BROKEN_DEFINITION(error=error, name=name))
    if transformation.is_blocked:
        yield _problem(status.value, transformation.reason, first_seen=transformation.since)
    for cause in causes(runtime, transformation, census, InputStatus.PROBLEMATIC) if status not in CANCELLED else ():
        remedy = "; ".join(filter(None, (cause.remedy, "then `retry`, or else `skip`")))
        yield Problem(QUARANTINE, count=cause.files, **asdict(replace(cause, remedy=remedy)))
    yield from _parcel_alarms(runtime, transformation)
    for se, reason in tape.transformation_troubles(runtime, transformation) if transformation.may_work else ():
        yield _problem(TAPE, reason, se=se)
    for alarm in read(step_alarms.standing, transformation.id):
        yield _problem(alarm.step, alarm.reason, first_seen=alarm.first_seen)
    for round_, _ in read(rounds.unfinished, transformation.id) if status in (Status.NEW, Status.PAUSED) else ():
        yield _problem(ROUNDS, Why.ROUND_WAITS(key=round_.key, name=name, status=status))
    if status in HAVE_GOALS and transformation.definition:
        yield from _losses(runtime, transformation)


def _parcel_alarms(runtime: Runtime, transformation: Transformation) -> Iterator[Problem]:
    grouped = defaultdict(list)
    for alarm in runtime.db.read(alarms.latest, transformation.id, limit=1000):
        grouped[alarm.kind, alarm.se, alarm.reason.key].append(alarm)
    for (kind, se, _), alike in grouped.items():
        since, latest = min(alarm.first_seen for alarm in alike), alike[0]
        yield _problem(
            kind,
            latest.reason if kind in OF_SETTLED_PARCELS else latest.reason._replace(detail=""),
            key=f"{kind} {se}",
            count=len(alike),
            se=se or None,
            first_seen=since,
            may_pass=kind in OF_SETTLED_PARCELS or clock.now() - since < _LASTING,
            example=show_id(latest.parcel),
            last_seen=latest.last_seen,
            times=sum(alarm.times for alarm in alike),
            parcels=[show_id(alarm.parcel) for alarm in alike],
        )


def _losses(runtime: Runtime, transformation: Transformation) -> Iterator[Problem]:
    if transformation.maintains and transformation.may_work:
        yield from _repairs(runtime, transformation)
        return
    if departed := _departed(runtime):
        body = canonical(runtime.db.read(transformations.definition, transformation.definition))
        done = runtime.db.read(counters.traffic, transformation.id).by_se([ParcelStatus.DONE])
        yield from (_left(se) for se in departed if json.dumps(se) in body or (se in done and done[se].files_added))
    if unmet := runtime.db.read(damage.unmet, transformation.id):
        yield _problem("goals", Why.GOALS_BROKEN(count=unmet.files, example=unmet.example), count=unmet.files)
    elif runtime.db.read(damage.has_unreviewed_loss, transformation.id):
        yield _problem("goals", Why.LOSS_UNREVIEWED(), may_pass=True)


def _repairs(runtime: Runtime, transformation: Transformation) -> Iterator[Problem]:
    """Judge a maintained transformation's losses. They need a person only if it cannot mend them, or is late."""
    read, tid, name = runtime.db.read, transformation.id, transformation.name
    if not (unmet := read(damage.unmet, tid)):
        if read(damage.has_unreviewed_loss, tid):
            yield _problem("goals", Why.LOSS_UNREVIEWED(), may_pass=True)
        return
    for se in repairs.mass_losses(runtime):
        if read(damage.has_unmet_at, tid, se):
            yield _problem("mass loss", repairs.mass_loss(runtime, se), se=se)
    count, example = read(damage.without_a_copy, tid)
    if count:
        yield _problem("no copy", Why.NO_GOOD_COPY(count=count, lfn=example), count=count)
    is_late = unmet.since and clock.now() - unmet.since > (
        read(allowance, transformation, "stuck_after") or timedelta(0)
    )
    reason = (Why.NOT_REPAIRED if is_late else Why.BEING_REPAIRED)(count=unmet.files, example=unmet.example, name=name)
    yield _problem("goals", reason, count=unmet.files, first_seen=unmet.since, may_pass=not is_late)


def _departed(runtime: Runtime) -> list[str]:
    """Return the storage elements that have left the installation with copies still listed there."""
    used = runtime.catalogue.elements() if runtime.catalogue.registers_sightings else runtime.db.read(elements.every)
    return sorted(set(used) - runtime.installation.storage.keys())


def _left(se: str) -> Problem:
    return _problem("undeclared", Why.UNDECLARED(se=se), se=se)
