"""Executing leased requests. Each file goes through its own operations, so a bad one holds up no other."""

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

CopiesToRemove = dict[str, Stat | None]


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
    request_of: dict[str, LeasedRequest] = field(default_factory=dict)
    storages: CheckedStorages = field(init=False)  # made anew for each batch
    _leftovers: dict[tuple[Id, str], list[str]] = field(default_factory=lambda: defaultdict(list))

    def run(self) -> None:
        """Execute the requests. Afterwards, `failed` has the files that failed, and `todo` those that time ran out for.

        Progress is kept nowhere but in the catalogue: an operation whose result is there is passed over.
        """
        self.storages = CheckedStorages(self.identities)
        for request in self.lease.requests:
            for operation in file_operations(request.body):
                self._clear_drafts(request, operation)
                if not (operation.lfn in request.failures and request.failures[operation.lfn].final):
                    self.todo[operation.lfn].append(operation)
                    self.request_of[operation.lfn] = request
        self._pass_over_done()
        while wave := [left[0] for lfn, left in self.todo.items() if self._may_start(lfn) and self.serves(left[0])]:
            for some in batched(wave, 500):
                self._advance(some)
        self._record_dead_workers_results()

    def postpone_leftovers(self, request: LeasedRequest) -> None:
        """List the drafts that could not be cleared, for housekeeping.

        No further attempt at this request will clear them.
        """
        for (id_, se), names in self._leftovers.items():
            if id_ == request.id:
                self.db.write(cleanups.add, se, Kind.LEFTOVER, names)

    def serves(self, operation: FileOperation) -> bool:
        return self.queue is None or self.queue == queue_of(operation, self.storages.elements)

    def _pass_over_done(self) -> None:
        """Skip the operations that are done, so that a request does not go back to the queue of one that is over."""
        if self.queue is not None:
            files = self._files(operation for left in self.todo.values() for operation in left)
            for lfn in list(self.todo):
                while lfn in self.todo and _is_done(self.todo[lfn][0], files):
                    self._conclude(_attempt(self.todo[lfn][0], files))

    def _files(self, some: Iterable[FileOperation]) -> dict[str, File]:
        return self.identities.catalogue.files(
            {lfn for operation in some for lfn in (_read_by(operation), *dict(_written_by(operation)))}
        )

    def _may_start(self, lfn: str) -> bool:
        return self.lease.certain and not self.timer.expired and not self.request_of[lfn].cancelled

    def _clear_drafts(self, request: LeasedRequest, operation: FileOperation) -> None:
        for lfn, ses in (_written_by(operation) or [(operation.lfn, operation.targets)]) if request.dead_leases else ():
            for se in ses:
                try:
                    self.storages[se].clear_leftovers(lfn, request.dead_leases)
                except StorageError:
                    self._leftovers[request.id, se] += [temporary_name(lfn, lease) for lease in request.dead_leases]

    def _advance(self, some: Sequence[FileOperation]) -> None:
        files, self.storages = self._files(some), CheckedStorages(self.identities)
        copies, removals = list[Attempt](), list[Attempt]()
        for operation in some:
            attempt = _attempt(operation, files)
            if _is_done(operation, files):
                self._conclude(attempt)
            elif not _is_allowed(attempt, self.storages):
                del self.todo[operation.lfn]  # untried: the packer will make it wait, with the reason
            else:
                (copies if _written_by(operation) else removals).append(attempt)
        for attempt in (*self._copy(copies), *self._remove(removals)):
            self._conclude(attempt)

    def _record_dead_workers_results(self) -> None:
        """Register what dead workers did for cancelled requests.

        These are not taken up again, so nothing else would.
        """
        orphaned = [
            left
            for lfn, left in self.todo.items()
            if (request := self.request_of[lfn]).cancelled and request.dead_leases
        ]
        for some in batched(orphaned, 500):
            files, self.storages = (
                self._files(operation for left in some for operation in left),
                CheckedStorages(self.identities),
            )
            pending = (next((operation for operation in left if not _is_done(operation, files)), None) for left in some)
            attempts = [_attempt(operation, files) for operation in pending if operation and not operation.derivation]
            copies = [attempt for attempt in attempts if attempt.operation.type == REPLICATE]
            self.crew.share(copies, lambda attempt: copying.adopt_landed(attempt, self.storages))
            self._sync_and_register(copies)
            removals, gone = [attempt for attempt in attempts if attempt.operation.type != REPLICATE], defaultdict(list)
            for attempt in removals:
                for se, replica in attempt.file.replicas.items():
                    with suppress(StorageError):
                        if replica.state is ReplicaState.REMOVING and not self.storages[se].look(attempt.file.lfn):
                            gone[attempt.file.lfn].append(se)
            self.db.write(self._unregister, [attempt for attempt in removals if attempt.file.lfn in gone], gone)

    def _conclude(self, attempt: Attempt) -> None:
        lfn = attempt.operation.lfn
        self.todo[lfn].popleft()
        if attempt.errors:
            self.failed[lfn] = attempt
        if attempt.errors or not self.todo[lfn]:
            del self.todo[lfn]

    def _each(self, attempts: Sequence[Attempt], work: Callable[[Attempt], None]) -> list[Attempt]:
        """Run `work` in the threads, and return the attempts that it was started for."""
        started = set()

        def run(attempt: Attempt) -> None:
            if self._may_start(attempt.operation.lfn):
                started.add(attempt.operation.lfn)
                _caught(attempt, work)

        self.crew.share(attempts, run)
        return [attempt for attempt in attempts if attempt.operation.lfn in started]

    def _ours(self, tx: Tx, attempts: Sequence[Attempt], *, cancelled_too: bool = True) -> list[Attempt]:
        held = self.lease.guard(tx)
        ours = {id_ for id_, cancelled in held.items() if cancelled_too or not cancelled}
        return [attempt for attempt in attempts if self.request_of[attempt.operation.lfn].id in ours]

    # Copies are written, verified, renamed, made durable, and only then registered.

    def _copy(self, attempts: Sequence[Attempt]) -> list[Attempt]:
        if not attempts:
            return []
        self._create_new_roots({se for attempt in attempts for se in attempt.operation.targets})
        unstarted = set()

        def copy(attempt: Attempt) -> None:
            operation = attempt.operation
            origins = copying.sources(attempt, self.storages)
            limits = self._link_limits(origins[:1], operation.targets)
            with slots.held(self.db, limits, lambda: self._may_start(operation.lfn)) as got:
                if not got:
                    unstarted.add(operation.lfn)
                elif operation.derivation:
                    announce = partial(self.db.write, self._announce, attempt)
                    deriving.make(attempt, self.storages, self.lease.id, announce, self._set_aside)
                else:
                    copying.copy(attempt, self.storages, origins, self.lease.id, self._set_aside)

        try:
            tried = [attempt for attempt in self._each(attempts, copy) if attempt.operation.lfn not in unstarted]
            self._sync_and_register(tried)
        except KeyboardInterrupt:
            self._sync_and_register(attempts)
            raise
        return tried

    def _sync_and_register(self, attempts: Sequence[Attempt]) -> None:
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
            raise StorageError(attempt.operation.targets[0], Why.LEASE_LOST())
        deriving.enter(tx, attempt.products)

    def _link_limits(self, sources: Sequence[str], targets: Sequence[str]) -> dict[tuple[str, str], int]:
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
                    StorageError(attempt.operation.targets[0], Why.NOT_REGISTERED(error=error), outage=True)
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
        to_remove: dict[str, CopiesToRemove] = {}
        gone: dict[str, list[str]] = defaultdict(list)

        def verify(attempt: Attempt) -> None:
            check = removing.verify_all if attempt.operation.type == REMOVE_FILE else removing.verify
            to_remove[attempt.file.lfn] = check(attempt, self.storages)

        def delete(attempt: Attempt) -> None:
            lfn = attempt.operation.lfn
            for se, stat in to_remove[lfn].items():
                if attempt.operation.type != REMOVE_FILE and stat and removing.is_rejected(attempt, se, stat):
                    self._set_aside(lfn, self.storages[se])
                else:
                    removing.delete(lfn, se, stat, self.storages, self.lease)
                gone[lfn].append(se)

        verified = self._each(attempts, verify)
        if vanished := self.storages.ask_again():
            for attempt, error in product(verified, vanished.values()):
                attempt.discount(error)
                attempt.errors += [error] if error.se in to_remove.get(attempt.operation.lfn, ()) else []
            to_remove = {a.operation.lfn: to_remove[a.operation.lfn] for a in verified if not a.errors}
        marked = self.db.write(self._mark, verified, to_remove)
        self.crew.share(marked, lambda attempt: _caught(attempt, delete))
        for attempt, error in product(marked, self.storages.ask_again().values()):
            if error.se in gone.get(
                attempt.operation.lfn, ()
            ):  # it may only have seemed to be gone, so it stays marked
                gone[attempt.operation.lfn].remove(error.se)
                attempt.errors.append(error)
        self.db.write(self._unregister, marked, gone)
        self.result.replicas_removed += sum(map(len, gone.values()))
        return [*marked, *(attempt for attempt in verified if attempt.operation.lfn not in to_remove)]

    def _mark(self, tx: Tx, attempts: Sequence[Attempt], to_remove: Mapping[str, CopiesToRemove]) -> list[Attempt]:
        catalogue.record(tx, [sighting for attempt in self._ours(tx, attempts) for sighting in attempt.sightings])
        wanted = {
            a.operation.lfn: a for a in self._ours(tx, attempts, cancelled_too=False) if a.operation.lfn in to_remove
        }
        marked = []

        def mark(file: File) -> File:
            attempt = wanted[file.lfn]
            relies_on = () if attempt.operation.type == REMOVE_FILE else removing.relied_on(attempt)
            if file.conflicting or not set(relies_on) <= set(file.good):
                return file  # that is new since we looked; the next wave reports it
            marked.append(attempt)
            doomed = {
                se: r._replace(state=ReplicaState.REMOVING)
                for se, r in file.replicas.items()
                if se in to_remove[file.lfn] and not r.is_rejected
            }
            return file._replace(replicas={**file.replicas, **doomed})

        catalogue.edit(tx, wanted, mark)
        return marked

    def _unregister(self, tx: Tx, attempts: Sequence[Attempt], gone: Mapping[str, list[str]]) -> None:
        ours, ses = {attempt.operation.lfn: attempt for attempt in self._ours(tx, attempts)}, self.storages.elements
        for se in (se for se in ses if ses[se].prune is not None):
            cleanups.add(tx, se, Kind.DIRECTORY, {posixpath.dirname(lfn) for lfn in gone if se in gone[lfn]})

        def unregistered(file: File) -> File | None:
            attempt = ours[file.lfn]
            if attempt.errors and attempt.permanent:
                # A refusal is certain, so the replica is what it was. After a timeout it stays marked.
                marked = [se for se, replica in file.replicas.items() if replica.state is ReplicaState.REMOVING]
                before = {se: replica for se, replica in attempt.file.replicas.items() if se in marked and se in ses}
                file = file._replace(replicas={**file.replicas, **before})
            file = file.without(gone.get(file.lfn, ()))
            return None if attempt.operation.type == REMOVE_FILE and not file.replicas else file

        catalogue.edit(tx, ours, unregistered)


def queue_of(operation: FileOperation, elements: Mapping[str, Element]) -> str:
    """Return the queue of the storage element that a copy reads, or that a removal empties."""
    se = operation.source if _written_by(operation) else next(iter(operation.targets), None)
    return (elements[se].queue or "") if se and se in elements else ""


def _read_by(operation: FileOperation) -> str:
    return operation.derivation.reads if operation.derivation else operation.lfn


def _written_by(operation: FileOperation) -> Sequence[tuple[str, Sequence[str]]]:
    """Return each LFN that the operation writes, and where. A removal writes none."""
    if operation.derivation:
        return operation.derivation.products
    return [(operation.lfn, operation.targets)] if operation.type == REPLICATE else ()


def _attempt(operation: FileOperation, files: Mapping[str, File]) -> Attempt:
    lfn = _read_by(operation)
    return Attempt(operation, files.get(lfn) or File(lfn, operation.size, None, EPOCH, {}))


def _is_done(operation: FileOperation, files: Mapping[str, File]) -> bool:
    if written := _written_by(operation):
        return all(lfn in files and set(ses) <= set(files[lfn].good) for lfn, ses in written)
    file = files.get(operation.lfn)
    return not file or (operation.type != REMOVE_FILE and file.replicas.keys().isdisjoint(operation.targets))


def _is_allowed(attempt: Attempt, storages: CheckedStorages) -> bool:
    """Say whether the installation and the bans still allow the operation.

    They may have changed since it was packed.
    """
    operation, file = attempt.operation, attempt.file
    if not _written_by(operation):
        to_remove = file.replicas if operation.type == REMOVE_FILE else operation.targets
        return all(storages.allows(se, "remove") for se in to_remove) and all(map(storages.allows, operation.relies_on))
    origins = [operation.source] if operation.source else file.good
    corrupt = [
        se for se in operation.targets if se in file.replicas and file.replicas[se].state is ReplicaState.CORRUPT
    ]
    return (
        (not origins or any(storages.allows(se, "read") for se in origins))
        and all(storages.allows(se, "write") for se in operation.targets)
        and (bool(operation.derivation) or all(storages.allows(se, "remove") for se in corrupt))
    )


def _caught(attempt: Attempt, work: Callable[[Attempt], None]) -> None:
    with attempt.catching():
        work(attempt)
