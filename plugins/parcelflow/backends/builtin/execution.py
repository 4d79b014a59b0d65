"""Executing leased requests. Each file goes through its own steps, so a bad one holds up no other."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from parcelflow.backends.builtin import catalogue, copying, making, removing, slots
from parcelflow.backends.builtin.attempt import Attempt
from parcelflow.backends.builtin.catalogue import BuiltinCatalogue
from parcelflow.backends.builtin.crew import Crew
from parcelflow.backends.builtin.lease import Lease
from parcelflow.backends.builtin.queue import Job
from parcelflow.model.backend import AlarmKind
from parcelflow.model.batching import batched
from parcelflow.model.clock import EPOCH, Timer
from parcelflow.model.elements import Element, Link, link_between
from parcelflow.model.errors import StorageError, UnavailableError
from parcelflow.model.files import File, ReplicaState, Stat
from parcelflow.model.request import REMOVE_FILE, REPLICATE, Step, steps
from parcelflow.storage.storages import Storages
from parcelflow.store import bans
from parcelflow.store.database import Database
from parcelflow.store.tx import Tx

Victims = dict[str, Stat | None]


@dataclass
class Execution:
    db: Database
    storages: Storages
    catalogue: BuiltinCatalogue
    lease: Lease
    crew: Crew
    timer: Timer
    counts: Counter[str]
    links: Sequence[Link]
    queue: str | None
    todo: dict[str, deque[Step]] = field(default_factory=lambda: defaultdict(deque))
    failed: dict[str, Attempt] = field(default_factory=dict)
    job_of: dict[str, Job] = field(default_factory=dict)

    def run(self) -> None:
        """Afterwards, `failed` has the files that failed, and `todo` those that time ran out for.

        Progress is kept nowhere but in the catalogue: a step whose result is there is passed over.
        """
        for job in self.lease.jobs:
            for step in steps(job.body):
                self._clear_drafts(job, step)
                if not (step.lfn in job.failures and job.failures[step.lfn].final):
                    self.todo[step.lfn].append(step)
                    self.job_of[step.lfn] = job
        self._pass_over_done()
        while wave := [left[0] for lfn, left in self.todo.items() if self._may_start(lfn) and self.serves(left[0])]:
            for some in batched(wave, 500):
                self._advance(some)

    def serves(self, step: Step) -> bool:
        return self.queue is None or self.queue == queue_of(step, self.storages.elements)

    def _pass_over_done(self) -> None:
        """Or a request would go back to the queue of a step that is over."""
        if self.queue is not None:
            files = self._files(step for left in self.todo.values() for step in left)
            for lfn in list(self.todo):
                while lfn in self.todo and _is_done(self.todo[lfn][0], files):
                    self._conclude(_attempt(self.todo[lfn][0], files))

    def _files(self, some: Iterable[Step]) -> dict[str, File]:
        return self.catalogue.files({lfn for step in some for lfn in (_read_by(step), *dict(_written_by(step)))})

    def _may_start(self, lfn: str) -> bool:
        return self.lease.certain and not self.timer.expired and not self.job_of[lfn].cancelled

    def _clear_drafts(self, job: Job, step: Step) -> None:
        for lfn, ses in _written_by(step) if job.dead_leases else ():
            for se in ses:
                self.storages[se].clear_leftovers(lfn, job.dead_leases)

    def _advance(self, some: Sequence[Step]) -> None:
        files, banned = self._files(some), self.db.read(bans.current)
        unreadable = {se for se, element in self.storages.elements.items() if se in banned or not element.read}
        copies, removals = list[Attempt](), list[Attempt]()
        for step in some:
            attempt = _attempt(step, files)
            if _is_done(step, files):
                self._conclude(attempt)
            elif _is_closed(attempt, banned, unreadable):
                del self.todo[step.lfn]  # untried: the packer will make it wait, with the reason
            else:
                (copies if _written_by(step) else removals).append(attempt)
        for attempt in (*self._copy(copies, unreadable), *self._remove(removals)):
            self._conclude(attempt)

    def _conclude(self, attempt: Attempt) -> None:
        lfn = attempt.step.lfn
        self.todo[lfn].popleft()
        if attempt.errors:
            self.failed[lfn] = attempt
        if attempt.errors or not self.todo[lfn]:
            del self.todo[lfn]

    def _each(self, attempts: Sequence[Attempt], work: Callable[[Attempt], None]) -> list[Attempt]:
        """Run `work` in the threads, and return the attempts that it was started for."""
        started = set()

        def run(attempt: Attempt) -> None:
            if self._may_start(attempt.step.lfn):
                started.add(attempt.step.lfn)
                _caught(attempt, work)

        self.crew.share(attempts, run)
        return [attempt for attempt in attempts if attempt.step.lfn in started]

    def _ours(self, tx: Tx, attempts: Sequence[Attempt], *, cancelled_too: bool = True) -> list[Attempt]:
        held = self.lease.guard(tx)
        ours = {id_ for id_, cancelled in held.items() if cancelled_too or not cancelled}
        return [attempt for attempt in attempts if self.job_of[attempt.step.lfn].id in ours]

    # Copies are written, verified, renamed, made durable, and only then registered.

    def _copy(self, attempts: Sequence[Attempt], unreadable: set[str]) -> list[Attempt]:
        if not attempts:
            return []
        self._create_new_roots({se for attempt in attempts for se in attempt.step.targets})
        unstarted = set()

        def copy(attempt: Attempt) -> None:
            step = attempt.step
            origins = copying.sources(attempt, self.storages, unreadable)
            limits = self._crossed(origins[:1], step.targets)
            with slots.held(self.db, limits, lambda: self._may_start(step.lfn)) as got:
                if not got:
                    unstarted.add(step.lfn)
                elif step.making:
                    making.make(attempt, self.storages, self.lease.id, lambda: self.db.write(self._announce, attempt))
                else:
                    copying.copy(attempt, self.storages, origins, self.lease.id)

        tried = [attempt for attempt in self._each(attempts, copy) if attempt.step.lfn not in unstarted]
        parts = [part for attempt in tried for part in (attempt, *attempt.products)]
        landed = defaultdict(list)
        for part in parts:
            for se in part.landed:
                landed[se].append(part)
        list(self.crew.map(self._sync, landed, landed.values()))
        self._register(parts)
        self.counts["copies made"] += sum(len(part.landed) for part in parts)
        self.counts["bytes written"] += sum(part.bytes_written for part in parts)
        for attempt in tried:
            attempt.errors += [error for part in attempt.products for error in part.errors]
        return tried

    def _announce(self, tx: Tx, attempt: Attempt) -> None:
        if not self._ours(tx, [attempt]):
            raise StorageError(attempt.step.targets[0], "the worker stalled, and lost its lease")
        making.enter(tx, attempt.products)

    def _crossed(self, sources: Sequence[str], targets: Sequence[str]) -> dict[tuple[str, str], int]:
        """The limit on each way between two sites that a copy takes."""
        elements = self.storages.elements
        ways = (
            {(elements[a].site or "", elements[b].site or "") for a in sources for b in targets} if self.links else ()
        )
        return {
            way: link.max_transfers for way in ways if (link := link_between(self.links, *way)) and link.max_transfers
        }

    def _register(self, attempts: Sequence[Attempt]) -> None:
        try:
            self.db.write(
                lambda tx: catalogue.record(tx, [s for a in self._ours(tx, attempts) for s in a.sightings], own=True)
            )
        except UnavailableError as error:  # the next attempt adopts the copies
            for attempt in attempts:
                attempt.stage = AlarmKind.REGISTRATION
                attempt.errors.append(StorageError(attempt.step.targets[0], str(error), outage=True))

    def _create_new_roots(self, ses: set[str]) -> None:
        """Only for an element that holds nothing yet: otherwise a missing root is a missing mount."""
        for se in ses:
            try:
                storage = self.storages[se]
                if not storage.has_directory(storage.element.lfn_prefix) and not self.catalogue.usage(se).files:
                    storage.create_root()
            except StorageError:
                continue  # each copy will meet the error, and report it

    def _sync(self, se: str, attempts: Sequence[Attempt]) -> None:
        try:
            self.storages[se].sync([attempt.file.lfn for attempt in attempts])
        except StorageError as error:
            for attempt in attempts:
                attempt.errors.append(error)
                attempt.landed.remove(se)
                attempt.sightings = [sighting for sighting in attempt.sightings if sighting.se != se]

    # Replicas are verified, marked under the lease, deleted, and only then unregistered.

    def _remove(self, attempts: Sequence[Attempt]) -> list[Attempt]:
        if not attempts:
            return []
        victims: dict[str, Victims] = {}
        gone: dict[str, list[str]] = defaultdict(list)

        def verify(attempt: Attempt) -> None:
            file = attempt.file
            if attempt.step.type == REMOVE_FILE:
                victims[file.lfn] = {se: self.storages[se].look(file.lfn) for se in file.replicas}
            else:
                victims[file.lfn] = removing.verify(attempt, self.storages)

        def delete(attempt: Attempt) -> None:
            for se, stat in victims[attempt.step.lfn].items():
                removing.delete(attempt.step.lfn, se, stat, self.storages, self.lease)
                gone[attempt.step.lfn].append(se)

        verified = self._each(attempts, verify)
        marked = self.db.write(self._mark, verified, victims)
        self.crew.share(marked, lambda attempt: _caught(attempt, delete))
        self.db.write(self._unregister, marked, gone)
        self.counts["replicas removed"] += sum(map(len, gone.values()))
        return [*marked, *(attempt for attempt in verified if attempt.step.lfn not in victims)]

    def _mark(self, tx: Tx, attempts: Sequence[Attempt], victims: Mapping[str, Victims]) -> list[Attempt]:
        catalogue.record(tx, [sighting for attempt in self._ours(tx, attempts) for sighting in attempt.sightings])
        wanted = {a.step.lfn: a for a in self._ours(tx, attempts, cancelled_too=False) if a.step.lfn in victims}
        marked = []

        def mark(file: File) -> File:
            attempt = wanted[file.lfn]
            if attempt.step.type != REMOVE_FILE and not set(removing.survivors(attempt)) <= set(file.good):
                return file  # declared lost since we looked; the next wave reports it
            marked.append(attempt)
            doomed = {
                se: r._replace(state=ReplicaState.REMOVING)
                for se, r in file.replicas.items()
                if se in victims[file.lfn]
            }
            return file._replace(replicas={**file.replicas, **doomed})

        catalogue.edit(tx, wanted, mark)
        return marked

    def _unregister(self, tx: Tx, attempts: Sequence[Attempt], gone: Mapping[str, list[str]]) -> None:
        ours = {attempt.step.lfn: attempt for attempt in self._ours(tx, attempts)}

        def settle(file: File) -> File | None:
            attempt = ours[file.lfn]
            if attempt.errors and attempt.permanent:
                # A refusal is certain, so the replica is what it was. After a timeout it stays marked.
                file = file._replace(replicas={se: attempt.file.replicas.get(se, r) for se, r in file.replicas.items()})
            file = file.without(gone.get(file.lfn, ()))
            return None if attempt.step.type == REMOVE_FILE and not file.replicas else file

        catalogue.edit(tx, ours, settle)


def queue_of(step: Step, elements: Mapping[str, Element]) -> str:
    """That of the storage element that a copy reads, or that a removal empties."""
    se = step.source if _written_by(step) else next(iter(step.targets), None)
    return (elements[se].queue or "") if se and se in elements else ""


def _read_by(step: Step) -> str:
    return step.making.reads if step.making else step.lfn


def _written_by(step: Step) -> Sequence[tuple[str, Sequence[str]]]:
    """Each LFN, and where. Empty for a removal."""
    if step.making:
        return step.making.products
    return [(step.lfn, step.targets)] if step.type == REPLICATE else ()


def _attempt(step: Step, files: Mapping[str, File]) -> Attempt:
    lfn = _read_by(step)
    return Attempt(step, files.get(lfn) or File(lfn, step.size, None, EPOCH, {}))


def _is_done(step: Step, files: Mapping[str, File]) -> bool:
    if written := _written_by(step):
        return all(lfn in files and set(ses) <= set(files[lfn].good) for lfn, ses in written)
    file = files.get(step.lfn)
    return not file or (step.type != REMOVE_FILE and file.replicas.keys().isdisjoint(step.targets))


def _is_closed(attempt: Attempt, banned: Mapping[str, object], unreadable: set[str]) -> bool:
    step = attempt.step
    origins = {step.source} if step.source else set(attempt.file.good)
    cut_off = bool(_written_by(step) and origins) and origins <= unreadable
    return cut_off or any(se in banned for se in (*step.targets, *step.relies_on))


def _caught(attempt: Attempt, work: Callable[[Attempt], None]) -> None:
    with attempt.catching():
        work(attempt)
