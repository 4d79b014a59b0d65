"""Executing leased requests. Each file goes through its own steps, so a bad one holds up no other."""

import posixpath
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import product

from parcelflow.contracts.backend import AlarmKind
from parcelflow.contracts.request import REMOVE_FILE, REPLICATE, FileOperation, file_operations
from parcelflow.core.identity import Identities
from parcelflow.database import catalogue, cleanups, transformations
from parcelflow.database.cleanups import Kind
from parcelflow.database.connection import Database
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.batching import batched
from parcelflow.model.clock import EPOCH, Id, Timer
from parcelflow.model.elements import Element, Link, link_between
from parcelflow.model.errors import StorageError, UnavailableError
from parcelflow.model.files import File, ReplicaState, Stat
from parcelflow.model.reason_codes import Why
from parcelflow.model.results import StepResult
from parcelflow.protocols.base import Storage, temporary_name
from parcelflow.transfer import copying, deriving, removing, slots
from parcelflow.transfer.access import CheckedStorages
from parcelflow.transfer.attempt import Attempt
from parcelflow.transfer.crew import Crew
from parcelflow.transfer.lease import Lease
from parcelflow.transfer.queue import LeasedRequest

Victims = dict[str, Stat | None]


@dataclass
class Execution:
    db: Database
    identities: Identities
    lease: Lease
    crew: Crew
    timer: Timer
    result: StepResult
    links: Sequence[Link]
    queue: str | None
    todo: dict[str, deque[FileOperation]] = field(default_factory=lambda: defaultdict(deque))
    failed: dict[str, Attempt] = field(default_factory=dict)
    job_of: dict[str, LeasedRequest] = field(default_factory=dict)
    storages: CheckedStorages = field(init=False)  # made anew for each batch
    _leftovers: dict[tuple[Id, str], list[str]] = field(default_factory=lambda: defaultdict(list))

    def run(self) -> None:
        """Execute the requests. Afterwards, `failed` has the files that failed, and `todo` those that time ran out for.

        Progress is kept nowhere but in the catalogue: a step whose result is there is passed over.
        """
        self.storages = CheckedStorages(self.identities)
        for job in self.lease.jobs:
            for step in file_operations(job.body):
                self._clear_drafts(job, step)
                if not (step.lfn in job.failures and job.failures[step.lfn].final):
                    self.todo[step.lfn].append(step)
                    self.job_of[step.lfn] = job
        self._pass_over_done()
        while wave := [left[0] for lfn, left in self.todo.items() if self._may_start(lfn) and self.serves(left[0])]:
            for some in batched(wave, 500):
                self._advance(some)
        self._record_dead_workers_results()

    def postpone_leftovers(self, job: LeasedRequest) -> None:
        """List the drafts that could not be cleared, for housekeeping.

        No further attempt at this request will clear them.
        """
        for (id_, se), names in self._leftovers.items():
            if id_ == job.id:
                self.db.write(cleanups.add, se, Kind.LEFTOVER, names)

    def serves(self, step: FileOperation) -> bool:
        return self.queue is None or self.queue == queue_of(step, self.storages.elements)

    def _pass_over_done(self) -> None:
        """Skip the operations that are done, so that a request does not go back to the queue of one that is over."""
        if self.queue is not None:
            files = self._files(step for left in self.todo.values() for step in left)
            for lfn in list(self.todo):
                while lfn in self.todo and _is_done(self.todo[lfn][0], files):
                    self._conclude(_attempt(self.todo[lfn][0], files))

    def _files(self, some: Iterable[FileOperation]) -> dict[str, File]:
        return self.identities.catalogue.files(
            {lfn for step in some for lfn in (_read_by(step), *dict(_written_by(step)))}
        )

    def _may_start(self, lfn: str) -> bool:
        return self.lease.certain and not self.timer.expired and not self.job_of[lfn].cancelled

    def _clear_drafts(self, job: LeasedRequest, step: FileOperation) -> None:
        for lfn, ses in (_written_by(step) or [(step.lfn, step.targets)]) if job.dead_leases else ():
            for se in ses:
                try:
                    self.storages[se].clear_leftovers(lfn, job.dead_leases)
                except StorageError:
                    self._leftovers[job.id, se] += [temporary_name(lfn, lease) for lease in job.dead_leases]

    def _advance(self, some: Sequence[FileOperation]) -> None:
        files, self.storages = self._files(some), CheckedStorages(self.identities)
        copies, removals = list[Attempt](), list[Attempt]()
        for step in some:
            attempt = _attempt(step, files)
            if _is_done(step, files):
                self._conclude(attempt)
            elif not _is_allowed(attempt, self.storages):
                del self.todo[step.lfn]  # untried: the packer will make it wait, with the reason
            else:
                (copies if _written_by(step) else removals).append(attempt)
        for attempt in (*self._copy(copies), *self._remove(removals)):
            self._conclude(attempt)

    def _record_dead_workers_results(self) -> None:
        """Register what dead workers did for cancelled requests.

        These are not taken up again, so nothing else would.
        """
        orphaned = [left for lfn, left in self.todo.items() if (job := self.job_of[lfn]).cancelled and job.dead_leases]
        for some in batched(orphaned, 500):
            files, self.storages = self._files(step for left in some for step in left), CheckedStorages(self.identities)
            pending = (next((step for step in left if not _is_done(step, files)), None) for left in some)
            attempts = [_attempt(step, files) for step in pending if step and not step.derivation]
            copies = [attempt for attempt in attempts if attempt.step.type == REPLICATE]
            self.crew.share(copies, lambda attempt: copying.adopt_landed(attempt, self.storages))
            self._keep(copies)
            removals, gone = [attempt for attempt in attempts if attempt.step.type != REPLICATE], defaultdict(list)
            for attempt in removals:
                for se, replica in attempt.file.replicas.items():
                    with suppress(StorageError):
                        if replica.state is ReplicaState.REMOVING and not self.storages[se].look(attempt.file.lfn):
                            gone[attempt.file.lfn].append(se)
            self.db.write(self._unregister, [attempt for attempt in removals if attempt.file.lfn in gone], gone)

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

    def _copy(self, attempts: Sequence[Attempt]) -> list[Attempt]:
        if not attempts:
            return []
        self._create_new_roots({se for attempt in attempts for se in attempt.step.targets})
        unstarted = set()

        def copy(attempt: Attempt) -> None:
            step = attempt.step
            origins = copying.sources(attempt, self.storages)
            limits = self._crossed(origins[:1], step.targets)
            with slots.held(self.db, limits, lambda: self._may_start(step.lfn)) as got:
                if not got:
                    unstarted.add(step.lfn)
                elif step.derivation:
                    announce = partial(self.db.write, self._announce, attempt)
                    deriving.make(attempt, self.storages, self.lease.id, announce, self._set_aside)
                else:
                    copying.copy(attempt, self.storages, origins, self.lease.id, self._set_aside)

        try:
            tried = [attempt for attempt in self._each(attempts, copy) if attempt.step.lfn not in unstarted]
            self._keep(tried)
        except KeyboardInterrupt:
            self._keep(attempts)
            raise
        return tried

    def _keep(self, attempts: Sequence[Attempt]) -> None:
        """Make the copies that have landed durable, and register them together with all else that was seen."""
        parts = [part for attempt in attempts for part in (attempt, *attempt.products)]
        landed = defaultdict(list)
        for part in parts:
            for se in part.landed:
                landed[se].append(part)
        list(self.crew.map(self._sync, landed, landed.values()))
        self._discount_vanished(parts)
        self._register(parts)
        self.result.copies_made += sum(len(part.landed) for part in parts)
        self.result.bytes_written += sum(part.bytes_written for part in parts)
        for attempt in attempts:
            attempt.errors += [error for part in attempt.products for error in part.errors]

    def _discount_vanished(self, attempts: Sequence[Attempt]) -> None:
        for error in self.storages.ask_again().values():
            for attempt in attempts:
                attempt.discount(error)

    def _set_aside(self, lfn: str, storage: Storage) -> None:
        se, name = storage.name, storage.aside_name(lfn, clock.new_id())

        def note(tx: Tx) -> None:
            cleanups.add(tx, se, Kind.ASIDE, [name])
            transformations.log(
                tx, transformations.INSTALLATION, f"set aside the corrupt copy of {lfn} at {se} as {name}"
            )

        self.db.write(note)
        if not self.lease.certain:
            raise StorageError(se, Why.LEASE_LOST())
        storage.move(lfn, name)
        self.result.corrupt_copies_set_aside += 1

    def _announce(self, tx: Tx, attempt: Attempt) -> None:
        if not self._ours(tx, [attempt]):
            raise StorageError(attempt.step.targets[0], Why.LEASE_LOST())
        deriving.enter(tx, attempt.products)

    def _crossed(self, sources: Sequence[str], targets: Sequence[str]) -> dict[tuple[str, str], int]:
        """Return the limit on each link between two sites that a copy crosses."""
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
                attempt.errors.append(
                    StorageError(attempt.step.targets[0], Why.NOT_REGISTERED(error=error), outage=True)
                )

    def _create_new_roots(self, ses: set[str]) -> None:
        """Create the roots of SEs that were never used. One that was used before is not opened without its root."""
        for se in ses:
            try:
                storage = self.storages[se]
                if not storage.has_directory(storage.element.lfn_prefix):
                    storage.create_root()
                    self.identities.confirm(se)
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
            check = removing.verify_all if attempt.step.type == REMOVE_FILE else removing.verify
            victims[attempt.file.lfn] = check(attempt, self.storages)

        def delete(attempt: Attempt) -> None:
            lfn = attempt.step.lfn
            for se, stat in victims[lfn].items():
                if attempt.step.type != REMOVE_FILE and stat and removing.is_rejected(attempt, se, stat):
                    self._set_aside(lfn, self.storages[se])
                else:
                    removing.delete(lfn, se, stat, self.storages, self.lease)
                gone[lfn].append(se)

        verified = self._each(attempts, verify)
        if vanished := self.storages.ask_again():
            for attempt, error in product(verified, vanished.values()):
                attempt.discount(error)
                attempt.errors += [error] if error.se in victims.get(attempt.step.lfn, ()) else []
            victims = {a.step.lfn: victims[a.step.lfn] for a in verified if not a.errors}
        marked = self.db.write(self._mark, verified, victims)
        self.crew.share(marked, lambda attempt: _caught(attempt, delete))
        for attempt, error in product(marked, self.storages.ask_again().values()):
            if error.se in gone.get(attempt.step.lfn, ()):  # it may only have seemed to be gone, so it stays marked
                gone[attempt.step.lfn].remove(error.se)
                attempt.errors.append(error)
        self.db.write(self._unregister, marked, gone)
        self.result.replicas_removed += sum(map(len, gone.values()))
        return [*marked, *(attempt for attempt in verified if attempt.step.lfn not in victims)]

    def _mark(self, tx: Tx, attempts: Sequence[Attempt], victims: Mapping[str, Victims]) -> list[Attempt]:
        catalogue.record(tx, [sighting for attempt in self._ours(tx, attempts) for sighting in attempt.sightings])
        wanted = {a.step.lfn: a for a in self._ours(tx, attempts, cancelled_too=False) if a.step.lfn in victims}
        marked = []

        def mark(file: File) -> File:
            attempt = wanted[file.lfn]
            kept = () if attempt.step.type == REMOVE_FILE else removing.survivors(attempt)
            if file.conflicting or not set(kept) <= set(file.good):
                return file  # that is new since we looked; the next wave reports it
            marked.append(attempt)
            doomed = {
                se: r._replace(state=ReplicaState.REMOVING)
                for se, r in file.replicas.items()
                if se in victims[file.lfn] and not r.is_rejected
            }
            return file._replace(replicas={**file.replicas, **doomed})

        catalogue.edit(tx, wanted, mark)
        return marked

    def _unregister(self, tx: Tx, attempts: Sequence[Attempt], gone: Mapping[str, list[str]]) -> None:
        ours, ses = {attempt.step.lfn: attempt for attempt in self._ours(tx, attempts)}, self.storages.elements
        for se in (se for se in ses if ses[se].prune is not None):
            cleanups.add(tx, se, Kind.DIRECTORY, {posixpath.dirname(lfn) for lfn in gone if se in gone[lfn]})

        def settle(file: File) -> File | None:
            attempt = ours[file.lfn]
            if attempt.errors and attempt.permanent:
                # A refusal is certain, so the replica is what it was. After a timeout it stays marked.
                marked = [se for se, replica in file.replicas.items() if replica.state is ReplicaState.REMOVING]
                before = {se: replica for se, replica in attempt.file.replicas.items() if se in marked and se in ses}
                file = file._replace(replicas={**file.replicas, **before})
            file = file.without(gone.get(file.lfn, ()))
            return None if attempt.step.type == REMOVE_FILE and not file.replicas else file

        catalogue.edit(tx, ours, settle)


def queue_of(step: FileOperation, elements: Mapping[str, Element]) -> str:
    """Return the queue of the storage element that a copy reads, or that a removal empties."""
    se = step.source if _written_by(step) else next(iter(step.targets), None)
    return (elements[se].queue or "") if se and se in elements else ""


def _read_by(step: FileOperation) -> str:
    return step.derivation.reads if step.derivation else step.lfn


def _written_by(step: FileOperation) -> Sequence[tuple[str, Sequence[str]]]:
    """Return each LFN that the operation writes, and where. A removal writes none."""
    if step.derivation:
        return step.derivation.products
    return [(step.lfn, step.targets)] if step.type == REPLICATE else ()


def _attempt(step: FileOperation, files: Mapping[str, File]) -> Attempt:
    lfn = _read_by(step)
    return Attempt(step, files.get(lfn) or File(lfn, step.size, None, EPOCH, {}))


def _is_done(step: FileOperation, files: Mapping[str, File]) -> bool:
    if written := _written_by(step):
        return all(lfn in files and set(ses) <= set(files[lfn].good) for lfn, ses in written)
    file = files.get(step.lfn)
    return not file or (step.type != REMOVE_FILE and file.replicas.keys().isdisjoint(step.targets))


def _is_allowed(attempt: Attempt, storages: CheckedStorages) -> bool:
    """Say whether the installation and the bans still allow the operation.

    They may have changed since it was packed.
    """
    step, file = attempt.step, attempt.file
    if not _written_by(step):
        victims = file.replicas if step.type == REMOVE_FILE else step.targets
        return all(storages.allows(se, "remove") for se in victims) and all(map(storages.allows, step.relies_on))
    origins = [step.source] if step.source else file.good
    corrupt = [se for se in step.targets if se in file.replicas and file.replicas[se].state is ReplicaState.CORRUPT]
    return (
        (not origins or any(storages.allows(se, "read") for se in origins))
        and all(storages.allows(se, "write") for se in step.targets)
        and (bool(step.derivation) or all(storages.allows(se, "remove") for se in corrupt))
    )


def _caught(attempt: Attempt, work: Callable[[Attempt], None]) -> None:
    with attempt.catching():
        work(attempt)
