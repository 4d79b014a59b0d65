"""What Airflow has not been told yet: files that have landed, completion, and each new need for a person.

A problem is told once, by its transformation's run or else by housekeeping. It is told again only if it spreads to
more files, or comes back after it has ended.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from parcelflow.database import counters, plugin_state, transformations, unmet_goals
from parcelflow.database.connection import Session
from parcelflow.database.plugin_state import TOLD, UNTOLD
from parcelflow.database.transformations import INSTALLATION
from parcelflow.database.tx import Tx
from parcelflow.health import judge
from parcelflow.health.verdicts import DAMAGE, GOALS, NO_COPY, QUARANTINE, Problem, Verdict
from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.descriptors import Json
from parcelflow.model.errors import NotFoundError
from parcelflow.model.records import Amount
from parcelflow.model.statuses import ParcelStatus, Status
from parcelflow.receipts.history import copies_added
from parcelflow.receipts.writing import summary_of
from parcelflow.runtime import Runtime

_LOCK = "announce"
_COUNT_FILES = (QUARANTINE, DAMAGE, GOALS, NO_COPY)
_PATIENCE = timedelta(minutes=15)
"""Housekeeping leaves a problem to its transformation's next run for this long."""


@dataclass(frozen=True)
class Announcement:
    landed: dict[str, Amount]
    completed: bool
    mark: Json  # for `acknowledge`. Until then the same announcement is given again, so a crash loses none
    chunks: range = range(0)  # of the receipt, which name what has landed

    def __bool__(self) -> bool:
        return bool(self.landed or self.completed)


def unannounced(runtime: Runtime, name: str) -> Announcement:
    transformation, read = runtime.transformation(name), runtime.db.read
    if transformation.status in (Status.ARCHIVED, Status.CLEANED):
        return Announcement({}, False, None)
    before = read(_announced, transformation.id)
    done = read(counters.traffic, transformation.id).by_se([ParcelStatus.DONE])
    phase = f"{transformation.status} {transformation.since.isoformat()}"
    added = {se: Amount(delta.files_added, delta.bytes_added) for se, delta in done.items()}
    gains = {se: amount.plus(*(-n for n in before["added"].get(se, (0, 0)))) for se, amount in added.items()}
    landed, first = {se: gain for se, gain in gains.items() if gain.files > 0}, before.get("chunks", 0)
    last = read(summary_of, transformation.id).chunks if landed else first
    return Announcement(
        landed=landed,
        chunks=range(first + 1, last + 1),
        completed=transformation.status is Status.COMPLETED and phase != before["phase"],
        mark={"added": {se: list(amount) for se, amount in added.items()}, "phase": phase, "chunks": last},
    )


def note_run(runtime: Runtime, name: str, run_id: str, announcement: Announcement) -> None:
    """Remember what an Airflow run announces. If it is cleared and announces more, that is added."""
    tid, key, chunks = runtime.transformation(name).id, plugin_state.LANDED + run_id, announcement.chunks
    start = runtime.db.read(plugin_state.recall, tid, [key]).get(key, [chunks.start])[0]
    runtime.db.write(plugin_state.remember, tid, {key: [start, chunks.stop]})


def landed_in(runtime: Runtime, name: str, run_ids: Collection[str]) -> list[dict[str, Json]]:
    """Return the files that these runs have announced, each with the storage elements at which it landed."""
    tid, keys = runtime.transformation(name).id, {plugin_state.LANDED + run_id for run_id in run_ids}
    stored, files = runtime.db.read(plugin_state.recall, tid, keys), dict[str, dict[str, Json]]()
    if len(stored) < len(keys):
        raise NotFoundError(f"{name} no longer knows which files that run announced; it may have been archived")
    for number in sorted({number for start, stop in stored.values() for number in range(start, stop)}):
        for lfn, size, se in runtime.db.read(copies_added, tid, number):
            at = files.setdefault(lfn, {"lfn": lfn, "size": size, "at": []})["at"]
            at += [se] * (se not in at)
    return [files[lfn] for lfn in sorted(files)]


def acknowledge(runtime: Runtime, name: str, mark: Json) -> None:
    def save(tx: Tx, tid: Id) -> None:
        transformations.lock(tx, tid)
        plugin_state.remember(tx, tid, {plugin_state.ANNOUNCED: mark})

    if mark:
        runtime.db.write(save, runtime.transformation(name).id)


def _announced(tx: Tx, tid: Id) -> Json:
    return plugin_state.recall(tx, tid, [plugin_state.ANNOUNCED]).get(
        plugin_state.ANNOUNCED, {"added": {}, "phase": ""}
    )


class Subject(NamedTuple):
    """A transformation or a storage element."""

    name: str
    is_element: bool = False

    @property
    def key(self) -> str:
        return f"{TOLD}{'element' if self.is_element else 'transformation'}:{self.name}"


Troubles = Mapping[Subject, Sequence[Problem]]


def in_words(news: Troubles) -> str:
    return "\n".join(
        f"{subject.name} needs a person: {problem.summary}; {problem.remedy}"
        for subject, problems in news.items()
        for problem in problems[:3]
    )


def has_news(runtime: Runtime, name: str) -> bool:
    """Say whether the transformation has a problem that nobody has been told of. Those that have ended are dropped."""
    return bool(_sift(runtime, _of_transformation(runtime, name), withheld=[Subject(name)]))


def take_news(runtime: Runtime, name: str) -> Troubles:
    """Return the transformation's problems that nobody has been told of. They count as told from now on."""
    return _sift(runtime, _of_transformation(runtime, name))


def take_all_news(
    runtime: Runtime, verdicts: Mapping[Subject, Verdict], will_run: Collection[str], further: Troubles
) -> Troubles:
    """Do the same for all. The transformations that `will_run` get some time to tell their problems themselves."""
    troubles = {subject: [*verdict.problems] for subject, verdict in verdicts.items()}
    unclaimed, now = runtime.db.read(unmet_goals.count_unclaimed_damage), clock.now()
    for subject in (subject for subject in troubles if subject.is_element):
        troubles[subject] = _without_claimed_damage(troubles[subject], unclaimed.get(subject.name, 0))
    for subject, problems in further.items():
        troubles[subject] = [*troubles.get(subject, ()), *problems]
    before = runtime.db.read(plugin_state.recall, INSTALLATION, [UNTOLD]).get(UNTOLD, {})
    withheld = {
        Subject(name)
        for name in will_run
        if name not in before or abs(now - datetime.fromisoformat(before[name])) < _PATIENCE
    }
    news = _sift(runtime, troubles, withheld)
    if (untold := {one.name: before.get(one.name, now.isoformat()) for one in news if one in withheld}) != before:
        runtime.db.write(plugin_state.remember, INSTALLATION, {UNTOLD: untold})
    return {subject: problems for subject, problems in news.items() if subject not in withheld}


def note_released(tx: Tx, name: str, keys: Iterable[str]) -> None:
    """Note the cause of each input that has left the quarantine, so that a person is told if as many come back."""
    for key, told in plugin_state.recall(tx, INSTALLATION, [Subject(name).key]).items():
        plugin_state.remember(tx, INSTALLATION, {key: Counter[str](told) - Counter(keys)})


def _of_transformation(runtime: Runtime, name: str) -> Troubles:
    return {Subject(name): judge.of_transformation(runtime, runtime.transformation(name)).problems}


def _without_claimed_damage(problems: Sequence[Problem], unclaimed: int) -> list[Problem]:
    """Leave damage that breaks a goal to its transformation, which either repairs it or asks for a person."""
    damage = [replace(one, key=DAMAGE, count=unclaimed) for one in problems if one.kind == DAMAGE and unclaimed]
    return [*(one for one in problems if one.kind != DAMAGE), *damage[:1]]


def _sift(runtime: Runtime, troubles: Troubles, withheld: Collection[Subject] = ()) -> Troubles:
    """Return the problems that are new. They are stored as told, except those of the `withheld`."""

    def compare(tx: Tx) -> tuple[Troubles, dict[str, Json]]:
        stored, news, changes = plugin_state.recall(tx, INSTALLATION, [one.key for one in troubles]), {}, {}
        for subject, problems in troubles.items():
            told, lasting = stored.get(subject.key, {}), [one for one in problems if not one.may_pass]
            sizes = {one.key: one.count if one.kind in _COUNT_FILES else 1 for one in lasting}
            if new := [one for one in lasting if sizes[one.key] > told.get(one.key, 0)]:
                news[subject] = new
            if subject in withheld:
                sizes = {key: min(size, told[key]) for key, size in sizes.items() if key in told}
            if sizes != told:
                changes[subject.key] = sizes
        return news, changes

    def save(session: Session) -> Troubles:
        news, changes = session.read(compare)
        session.write(plugin_state.remember, INSTALLATION, changes)
        return news

    news, changes = runtime.db.read(compare)
    return runtime.db.locked(_LOCK, save) if changes else news
