"""Work that a person orders in the web pages, and a worker does, because it needs the storage or takes long."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import NamedTuple

from parcelflow.database import plugin_state
from parcelflow.database.transformations import INSTALLATION
from parcelflow.model import clock
from parcelflow.model.descriptors import Json
from parcelflow.model.errors import ParcelflowError, UsageError
from parcelflow.model.settings import unknown
from parcelflow.model.units import counted
from parcelflow.replicas import checking, review, rulings, scanning
from parcelflow.replicas.checking import Fault
from parcelflow.runtime import Runtime
from parcelflow.service.campaigns import moves
from parcelflow.service.data import browsing
from parcelflow.service.running import plan
from parcelflow.service.storage import check, doctor, space

MOST_FILES = 20_000
"""A job's list is stored in the conf of an Airflow run, which is not made for more."""

RULINGS = ("lost", "all_lost", "resolve")
"""These jobs put a person's word into the catalogue. It was true when it was given, so they must not run again."""

_MOST_NAMED = 20


@dataclass(frozen=True)
class JobOrder:
    kind: str
    subject: str = ""  # a transformation for `plan`, nothing for `recount`, and otherwise a storage element
    under: str = "/"
    lfns: Sequence[str] = ()
    shown: str | None = None  # when the page was made on which a ruling was confirmed
    even_if_corrupt: bool = False  # of `resolve`


class JobResult(NamedTuple):
    ok: bool
    lines: Sequence[str]
    plan: Json = None
    is_only_damage: bool = False  # all that it reports is damaged copies, so it is out of date once those are mended


class FinishedJob(NamedTuple):
    kind: str
    author: str
    at: datetime
    result: JobResult


def perform(runtime: Runtime, job: JobOrder) -> JobResult:
    """Do the job, and keep its result for the pages. An error is a result too."""
    if job.kind not in _WORK:
        raise UsageError(unknown("job", job.kind, _WORK))
    try:
        result = _WORK[job.kind](runtime, job)
    except ParcelflowError as error:
        result = JobResult(False, [str(error)])
    stored = [job.kind, runtime.author, clock.now().isoformat(), [*result]]
    runtime.db.write(plugin_state.remember, INSTALLATION, {_key(job.subject, is_plan=job.kind == "plan"): stored})
    return result


def last_outcome(runtime: Runtime, subject: str, *, is_plan: bool = False) -> FinishedJob | None:
    key = _key(subject, is_plan=is_plan)
    for kind, author, at, result in runtime.db.read(plugin_state.recall, INSTALLATION, [key]).values():
        return FinishedJob(kind, author, datetime.fromisoformat(at), JobResult(*result))
    return None


def _key(subject: str, *, is_plan: bool) -> str:
    return (plugin_state.PLAN if is_plan else plugin_state.JOB) + subject


def _plan(runtime: Runtime, job: JobOrder) -> JobResult:
    made = plan.plan(runtime, job.subject)
    return JobResult(True, made.lines(), made.as_json())


def _recount(runtime: Runtime, _job: JobOrder) -> JobResult:
    drifts = check.check_counters(runtime, repair=True)
    return JobResult(
        True, [f"Corrected {counted(len(drifts), 'counter')}." if drifts else "The counters equal a recount."]
    )


def _doctor(runtime: Runtime, job: JobOrder) -> JobResult:
    runtime.require_se(job.subject)
    findings = list(doctor.examine_element(runtime, job.subject))
    space.measure(runtime, [job.subject])
    return JobResult(all(one.ok for one in findings), [f"{one.what}: {one.message}" for one in findings])


def _check(runtime: Runtime, job: JobOrder, *, read_all: bool) -> JobResult:
    runtime.require_se(job.subject)
    counts, examples = Counter[str](), dict[str, str]()
    for fault, lfn in checking.compare(runtime, job.subject, read_all=read_all):
        counts[fault] += 1
        examples.setdefault(fault, lfn)
    review.review_queue(runtime)
    lines = [f"Found {counted(n, f'{fault} file')}, such as {examples[fault]}" for fault, n in counts.items()]
    if not lines:
        return JobResult(True, ["The catalogue agrees with the storage."])
    return JobResult(False, lines, is_only_damage=not counts.keys() & {Fault.UNCATALOGUED, Fault.UNREADABLE})


def _scan(runtime: Runtime, job: JobOrder) -> JobResult:
    found = scanning.scan(runtime, job.subject, browsing.directory(job.under))
    summary = f"Registered {counted(found.registered, 'file')}; {found.already_known:,} were known already."
    return JobResult(not found.problems, [summary, *found.problems])


def _lost(runtime: Runtime, job: JobOrder) -> JobResult:
    se, lfns, orphans = job.subject, None if job.kind == "all_lost" else job.lfns, list[str]()
    if job.shown and (newer := rulings.first_registered_after(runtime, se, lfns, datetime.fromisoformat(job.shown))):
        raise UsageError(f"{newer} has arrived at {se} since you were asked, so nothing was declared lost; look again")
    loss = rulings.lost(runtime, se, lfns, partial(_name, orphans))
    lines = [f"Unregistered {counted(loss.unregistered, 'copy')}."]
    if loss.not_there:
        lines.append(f"The catalogue had no copy at {se} of {counted(loss.not_there, 'file')} in the list.")
    if loss.no_copy_left:
        lines += [f"No copy is left of {counted(loss.no_copy_left, 'file')}, starting with:", *orphans]
    return JobResult(not (loss.no_copy_left or loss.not_there), lines)


def _resolve(runtime: Runtime, job: JobOrder) -> JobResult:
    left: list[str] = []
    done = moves.resolve(
        runtime,
        job.lfns,
        job.subject,
        lambda lfn, why: _name(left, f"{lfn}: {why}"),
        even_if_corrupt=job.even_if_corrupt,
    )
    lines = [f"Trusted {job.subject} for {counted(done.resolved, 'file')}, and left {done.left:,}.", *left]
    if done.condemned:
        lines.append(
            f"This makes {counted(done.condemned, 'verified copy')} corrupt. "
            "If that is a mistake, trust one of them before the files are checked again."
        )
    return JobResult(not done.left, lines)


def _name(named: list[str], line: str) -> None:
    if len(named) < _MOST_NAMED:
        named.append(line)


_WORK: dict[str, Callable[[Runtime, JobOrder], JobResult]] = {
    "plan": _plan,
    "recount": _recount,
    "doctor": _doctor,
    "check": partial(_check, read_all=False),
    "checksums": partial(_check, read_all=True),
    "scan": _scan,
    "lost": _lost,
    "all_lost": _lost,
    "resolve": _resolve,
}
