"""How transformations stand. The fields of each result are the keys that `--json` prints."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from parcelflow.config.definition import Definition
from parcelflow.config.rivals import rivalries
from parcelflow.database import actions, counters, rounds, transformations
from parcelflow.database.transformations import LogEntry
from parcelflow.health import element_health
from parcelflow.health.judge import Judge
from parcelflow.health.verdicts import Cause, Problem, Verdict
from parcelflow.model.errors import UnknownTransformationError
from parcelflow.model.records import Delta, Transformation
from parcelflow.model.settings import unknown
from parcelflow.model.statuses import BLOCKED_TWIN, InputStatus, ParcelStatus
from parcelflow.runtime import Runtime
from parcelflow.service.storage.links import LinkStatus, links
from parcelflow.tape import waits
from parcelflow.tape.waits import TapeQueue


@dataclass(frozen=True)
class Movement:
    """What the parcels of one status add to a storage element, and free there."""

    se: str
    status: str
    files_added: int
    bytes_added: int
    files_freed: int
    bytes_freed: int


@dataclass(frozen=True)
class FileCounts:
    """Unlike the inputs, these count a file once however often it has come round, as its latest input stands."""

    fed: int
    bytes_fed: int
    processed: int
    bytes_processed: int
    checked_again: int
    copies_restored: int
    by_status: dict[str, int]
    restored_at: dict[str, int]  # by storage element


@dataclass(frozen=True)
class LeftBehind:
    """What the feeder has seen, and has not fed."""

    cause: str
    remedy: str
    since: datetime


@dataclass(frozen=True)
class ActionResult:
    phase: str
    name: str
    status: str
    message: str


@dataclass(frozen=True)
class Brief:
    """As much of a transformation's status as can be had for hundreds at once."""

    name: str
    status: str
    health: Verdict
    files: FileCounts
    inputs: dict[str, int]


@dataclass(frozen=True)
class TransformationStatus:
    name: str
    status: str
    note: str
    feeder: str
    health: Verdict
    files: FileCounts
    inputs: dict[str, int]
    bytes: dict[str, int]
    parcels: dict[str, int]
    storage: list[Movement]
    waiting: list[Cause]
    quarantine: list[Cause]
    actions: list[ActionResult]
    links: list[LinkStatus]
    tape: list[TapeQueue]
    warnings: list[str]
    kept: list[Cause]  # finished files whose copies were to be freed, and had to stay
    left_behind: list[LeftBehind]
    unprotected: int | None = None  # the catalogue's files that no policy covers, if that was asked for


def find(runtime: Runtime, name: str) -> Transformation:
    """Return it as it is stored or, if it has never run, as it would begin. Nothing is written."""
    if stored := runtime.db.read(transformations.find, name):
        return stored
    if name not in runtime.definitions.files:
        raise UnknownTransformationError(unknown("transformation", name, names(runtime)))
    return transformations.not_yet_run(name, "", ())


def names(runtime: Runtime) -> list[str]:
    return sorted({*runtime.definitions.files, *(other.name for other in runtime.db.read(transformations.every))})


def status(runtime: Runtime, name: str) -> TransformationStatus:
    transformation, read = find(runtime, name), runtime.db.read
    tid, order = transformation.id, list(ParcelStatus)
    judge = Judge.of(runtime, [transformation])
    census = judge.censuses[tid]
    rows = sorted(read(counters.traffic, tid).rows.items(), key=lambda row: (row[0][2], order.index(row[0][1])))
    return TransformationStatus(
        name,
        transformation.status.value,
        transformation.note,
        transformation.feeder.value,
        judge.verdict(transformation),
        _file_counts(census, read(rounds.tally, tid)),
        census.inputs_by_status,
        {one: census.inputs(InputStatus(one)).bytes for one in census.inputs_by_status},
        {one.value: census.parcels[one] for one in ParcelStatus if one in census.parcels},
        [Movement(se, one.value, *delta) for (_, one, se), delta in rows],
        [*judge.causes(transformation, InputStatus.UNASSIGNED)],
        [*judge.causes(transformation, InputStatus.PROBLEMATIC)],
        [
            ActionResult(phase.value, action, result.status.value, str(result.message))
            for phase in BLOCKED_TWIN
            for action, result in read(actions.results, tid, phase).items()
        ],
        links(runtime, tid),
        waits.of_transformation(runtime, tid, census),
        rivals_of(runtime, name) if transformation.maintains and transformation.may_work else [],
        [replace(cause, remedy="") for cause in judge.causes(transformation, InputStatus.PROCESSED)],
        [LeftBehind(str(one.reason), one.reason.remedy, one.first_seen) for one in judge.left(transformation)],
    )


def briefs(runtime: Runtime, wanted: Iterable[str]) -> list[Brief]:
    stored = {one.name: one for one in runtime.db.read(transformations.every)}
    chosen = [stored.get(name) or transformations.not_yet_run(name, "", ()) for name in wanted]
    judge, tallies = Judge.of(runtime, chosen), runtime.db.read(rounds.tallies, [one.id for one in chosen])
    return [
        Brief(
            one.name,
            one.status.value,
            judge.verdict(one),
            _file_counts(judge.censuses[one.id], tallies[one.id]),
            judge.censuses[one.id].inputs_by_status,
        )
        for one in chosen
    ]


def _file_counts(census: counters.Census, tally: rounds.Tally) -> FileCounts:
    fed, restored = census.files(*InputStatus), tally.restored_at()
    return FileCounts(
        *fed,
        *census.files(InputStatus.PROCESSED),
        census.inputs(*InputStatus).files - fed.files,
        sum(amount.files for amount in restored.values()),
        census.files_by_status,
        {se: amount.files for se, amount in sorted(restored.items())},
    )


def problems(runtime: Runtime, name: str | None) -> list[Problem]:
    """Return all that is wrong with one transformation, or else with any transformation or storage element."""
    verdicts = [one.health for one in briefs(runtime, [find(runtime, name).name] if name else names(runtime))]
    verdicts += () if name else element_health.of_elements(runtime).values()
    return [problem for verdict in verdicts for problem in verdict.problems]


def log(runtime: Runtime, name: str | None, limit: int, offset: int = 0) -> list[LogEntry]:
    """Return the newest entries first. Without a name, they are those about storage elements."""
    tid = find(runtime, name).id if name else transformations.INSTALLATION
    return runtime.db.read(transformations.read_log, tid, limit, offset)


def done(runtime: Runtime, name: str) -> dict[str, Delta]:
    """Return what has really been added and freed, by storage element."""
    return runtime.db.read(counters.traffic, runtime.transformation(name).id).by_se([ParcelStatus.DONE])


def warnings(definitions: Mapping[str, Definition]) -> list[str]:
    unscheduled = [name for name, definition in definitions.items() if definition.maintain and not definition.schedule]
    return [
        *(rivalry.message for rivalry in rivalries(definitions)),
        *(f"{name} has `maintain` but no `schedule`, so it repairs only when it is triggered" for name in unscheduled),
    ]


def rivals_of(runtime: Runtime, name: str) -> list[str]:
    return [one.message for one in rivalries(runtime.definitions.load_all()[0], name)]
