"""The one verdict on a transformation, and the one on a storage element. Only reads.

Exit statuses, `status`, `alarms`, the alert task and the web pages all come from here, so they cannot disagree.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from parcelflow.engine.goals import HAVE_GOALS
from parcelflow.engine.runtime import Runtime
from parcelflow.model import clock
from parcelflow.model.backend import AlarmKind
from parcelflow.model.clock import show_id
from parcelflow.model.elements import retirement_remedy, why_closed
from parcelflow.model.errors import ConfigError
from parcelflow.model.files import ReplicaState
from parcelflow.model.records import Json, Transformation, canonical
from parcelflow.model.states import CANCELLED, SUCCEEDED, FeederStatus, InputStatus, Status
from parcelflow.model.units import counted
from parcelflow.store import alarms, bans, counters, damage, elements, inputs, rounds, step_alarms, transformations
from parcelflow.store.counters import FRESH, Census, Lane

NEEDS_PERSON, HAS_ALARMS = "Needs a person", "Has alarms"
QUARANTINE = "quarantine"

_LASTING = timedelta(minutes=30)
"""A parcel's alarm may pass by itself. After this long, it needs a person."""
_DAMAGE = {
    ReplicaState.LOST: ("missing", "a round restores them, or `parcelflow lost {se} LIST` forgets them"),
    ReplicaState.CORRUPT: ("corrupt", "a round sets them aside and replaces them"),
    ReplicaState.CONFLICTING: ("unlike the catalogue's entry", "choose with `parcelflow resolve LIST --trust SE`"),
}


@dataclass(frozen=True)
class Problem:
    kind: str
    cause: str
    remedy: str
    count: int = 1
    since: datetime | None = None
    may_pass: bool = False  # without a person's help
    facts: Mapping[str, Json] = field(default_factory=dict)

    @property
    def summary(self) -> str:
        return f"{counted(self.count, 'input')} in quarantine: {self.cause}" if self.kind == QUARANTINE else self.cause

    def as_json(self) -> dict[str, Json]:
        own = {"kind": self.kind, "count": self.count, "cause": self.cause, "remedy": self.remedy}
        return {**self.facts, **own, "first_seen": self.since, "may_pass": self.may_pass}


@dataclass(frozen=True)
class Verdict:
    state: str
    cause: str = ""
    remedy: str = ""
    problems: Sequence[Problem] = ()

    @property
    def healthy(self) -> bool:
        return not self.problems

    def as_json(self) -> dict[str, Json]:
        return {"healthy": self.healthy, "state": self.state, "cause": self.cause, "remedy": self.remedy}

    @classmethod
    def of(cls, problems: Sequence[Problem]) -> "Verdict":
        worst = min(problems, key=lambda problem: problem.may_pass)
        return cls(HAS_ALARMS if worst.may_pass else NEEDS_PERSON, worst.summary, worst.remedy, problems)


def of_transformation(runtime: Runtime, transformation: Transformation) -> Verdict:
    census, status, name = (
        runtime.db.read(counters.census, transformation.id),
        transformation.status,
        transformation.name,
    )
    if problems := list(_problems(runtime, transformation, census)):
        return Verdict.of(problems)
    if status in (*SUCCEEDED, *CANCELLED, Status.FINALIZING):
        return Verdict(status.value, transformation.note)
    if status is Status.PAUSED:
        return Verdict("Paused", "an operator paused it", f"`parcelflow resume {name}`")
    if status is Status.NEW:
        return Verdict("Not started", transformation.note)
    feeding = transformation.feeder is FeederStatus.BUSY or runtime.db.read(rounds.unfinished, transformation.id)
    if feeding or census.live_parcels or FRESH in census.lanes:
        return Verdict("Moving")
    for row in causes(runtime, transformation, census, InputStatus.UNASSIGNED):
        return Verdict("Waiting", row["cause"], row["remedy"])
    return Verdict("Up to date")


def of_elements(runtime: Runtime) -> dict[str, Verdict]:
    """Of every declared storage element, and of those that have left without being retired."""
    read, declared = runtime.db.read, runtime.installation.storage
    known, banned, damaged, verdicts = read(elements.every), read(bans.current), read(damage.counts), {}
    for se in declared:
        problems = []
        if se in known and known[se].cause and se not in banned:
            problems.append(Problem("outage", known[se].cause, known[se].remedy, since=known[se].since))
        for state, count in damaged[se].items():
            words, remedy = _DAMAGE[state]
            cause = f"{count:,} {'copy' if count == 1 else 'copies'} at {se} found {words}"
            listing = f"`parcelflow check --storage --se {se}` lists them; "
            problems.append(Problem("damage", cause, listing + remedy.format(se=se), count))
        ban = why_closed(se, None, declared, banned)
        calm = Verdict("Banned", str(ban), ban.remedy) if ban else Verdict("In use")
        verdicts[se] = Verdict.of(problems) if problems else calm
    return verdicts | {se: Verdict.of([_left(se)]) for se in sorted({*_departed(runtime), *damaged} - declared.keys())}


def causes(runtime: Runtime, transformation: Transformation, census: Census, status: InputStatus) -> list[Json]:
    """The inputs of that status by cause, the commonest first, each with an example."""
    lanes: dict[str, list[Lane]] = defaultdict(list)
    for lane in sorted(census.lanes):
        if lane.status is status and lane != FRESH:
            lanes[lane.cause].append(lane)
    rows = [
        {
            "cause": cause,
            "files": sum(census.lanes[lane].files for lane in alike),
            "bytes": sum(census.lanes[lane].bytes for lane in alike),
            "ses": sorted({se for lane in alike for se in lane.ses.split(",") if se}),
            "example": example.lfn,
            "detail": example.reason.detail,
            "remedy": example.reason.remedy,
        }
        for cause, alike in lanes.items()
        for example in runtime.db.read(inputs.head, transformation.id, alike[0], limit=1)
    ]
    return sorted(rows, key=lambda row: -row["files"])


def _problems(runtime: Runtime, transformation: Transformation, census: Census) -> Iterator[Problem]:
    name, status, read = transformation.name, transformation.status, runtime.db.read
    if runtime.definitions and transformation.may_work:
        try:
            runtime.definitions.load(name)
        except ConfigError as error:
            yield Problem("definition", str(error), f"correct or restore its YAML file, or `parcelflow cancel {name}`")
    if transformation.is_blocked:
        move = (
            f"`parcelflow resume {name}`" if status is Status.PAUSED else f"`parcelflow retry {name}`, or else `force`"
        )
        yield Problem(status.value, transformation.note, f"put that right, then {move}", since=transformation.since)
    if status not in CANCELLED:
        for row in causes(runtime, transformation, census, InputStatus.PROBLEMATIC):
            remedy = "; ".join(filter(None, (row["remedy"], "then `retry`, or else `skip`")))
            yield Problem(QUARANTINE, row["cause"], remedy, row["files"], facts=row)
    yield from _parcel_alarms(runtime, transformation)
    for alarm in read(step_alarms.standing, transformation.id):
        yield Problem(alarm.step, alarm.cause, alarm.remedy, since=alarm.first_seen)
    if status in (Status.NEW, Status.PAUSED):
        for round_, _ in read(rounds.unfinished, transformation.id):
            remedy = f"`parcelflow resume {name}`" if status is Status.PAUSED else "it goes on when that does"
            cause = "; ".join(filter(None, (f"the round {round_.key} waits: {name} is {status}", transformation.note)))
            yield Problem("round", cause, remedy)
    if status in HAVE_GOALS and transformation.definition:
        yield from _losses(runtime, transformation)


def _parcel_alarms(runtime: Runtime, transformation: Transformation) -> Iterator[Problem]:
    grouped = defaultdict(list)
    for alarm in runtime.db.read(alarms.latest, transformation.id, limit=1000):
        grouped[alarm.kind, alarm.se, alarm.message].append(alarm)
    for (kind, se, message), alike in grouped.items():
        since, settled = min(alarm.first_seen for alarm in alike), kind == AlarmKind.FATAL
        facts = {
            "se": se or None,
            "example": show_id(alike[0].parcel),
            "last_seen": alike[0].last_seen,
            "times": sum(alarm.times for alarm in alike),
            "parcels": [show_id(alarm.parcel) for alarm in alike],
        }
        remedy = (
            "see the backend's log"
            if settled
            else f"it is tried again by itself; see whether {se or 'the backend'} is up"
        )
        yield Problem(kind, message, remedy, len(alike), since, settled or clock.now() - since < _LASTING, facts)


def _losses(runtime: Runtime, transformation: Transformation) -> Iterator[Problem]:
    name, read = transformation.name, runtime.db.read
    if departed := _departed(runtime):
        body = canonical(read(transformations.definition, transformation.definition))
        yield from (_left(se) for se in departed if json.dumps(se) in body)
    if unmet := read(damage.unmet, transformation.id):
        cause = f"its goals no longer hold for {counted(unmet.files, 'file')}: {unmet.example}"
        remedy = f"`parcelflow run {name} --round KEY` restores the copies; `skip` what that cannot restore"
        yield Problem("goals", cause, remedy, unmet.files)
    elif read(damage.has_unreviewed_loss, transformation.id):
        yield Problem("goals", "one of its files has lost a copy", "the next run checks its goals", may_pass=True)


def _departed(runtime: Runtime) -> list[str]:
    """The storage elements that have left the installation with copies still listed there."""
    catalogue = runtime.backend.catalogue
    used = catalogue.elements() if catalogue.registers_sightings else runtime.db.read(elements.every)
    return sorted(set(used) - runtime.installation.storage.keys())


def _left(se: str) -> Problem:
    return Problem(
        "undeclared", f"{se} is not in the installation file, so its copies do not count", retirement_remedy(se)
    )
