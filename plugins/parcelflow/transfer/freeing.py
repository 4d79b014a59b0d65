"""The removal phases. A replica is verified, marked under the lease and deleted, and only then unregistered."""

import posixpath
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import product

from parcelflow.contracts.request import REMOVE_FILE
from parcelflow.database import catalogue, cleanups
from parcelflow.database.cleanups import Kind
from parcelflow.database.connection import Database
from parcelflow.database.tx import Tx
from parcelflow.model.errors import StorageError
from parcelflow.model.files import File, ReplicaState
from parcelflow.transfer import removing
from parcelflow.transfer.access import CheckedStorages
from parcelflow.transfer.aside import set_aside
from parcelflow.transfer.attempt import Attempt, elements_used
from parcelflow.transfer.lease import Lease
from parcelflow.transfer.operations import is_allowed

RECENT = 3.0
"""If a deletion has had to wait for more seconds than this, the copies that it relies on are looked at again."""


class Freeing:
    def __init__(self, db: Database, storages: CheckedStorages, lease: Lease, may_go_on: Callable[[], bool]) -> None:
        self._db, self._storages, self._lease, self._may_go_on = db, storages, lease, may_go_on

    def verify(self, attempt: Attempt) -> None:
        if not is_allowed(attempt.operation, attempt.file, self._storages):
            attempt.put_off = True
            return
        check = removing.verify_all if attempt.operation.type == REMOVE_FILE else removing.verify
        attempt.verified_at = time.monotonic()
        attempt.to_remove = check(attempt, self._storages)

    def mark(self, attempts: Sequence[Attempt]) -> None:
        """Mark the replicas that may go, provided that every element that was looked at is still itself."""
        for attempt, error in product(attempts, self._storages.ask_again(elements_used(attempts)).values()):
            attempt.discount(error)
            attempt.errors += [error] if error.se in (attempt.to_remove or ()) else []
        for attempt in self._db.write(self._mark, attempts):
            attempt.marked = True

    def delete(self, attempt: Attempt) -> None:
        is_recent = time.monotonic() - attempt.verified_at < RECENT
        attempt.outdated = not (
            is_allowed(attempt.operation, attempt.file, self._storages)
            and (is_recent or removing.survivors_are_unchanged(attempt, self._storages))
        )
        if attempt.outdated:
            return
        for se, stat in (attempt.to_remove or {}).items():
            if attempt.operation.type != REMOVE_FILE and stat and removing.is_rejected(attempt, se, stat):
                set_aside(attempt, self._storages[se], self._db, self._lease)
            else:
                removing.delete(attempt, se, stat, self._storages, self._lease)
            attempt.gone.append(se)

    def find_deleted(self, attempt: Attempt) -> None:
        """Note the marked replicas that a dead worker deleted and did not unregister. Nothing is removed."""
        for se, replica in attempt.file.replicas.items():
            with suppress(StorageError):
                if replica.state is ReplicaState.REMOVING and not self._storages[se].look(attempt.file.lfn):
                    attempt.gone.append(se)

    def unregister(self, attempts: Sequence[Attempt]) -> None:
        for attempt, error in product(attempts, self._storages.ask_again(elements_used(attempts)).values()):
            if error.se in attempt.gone:  # it may only have seemed to be gone, so it stays marked
                attempt.gone.remove(error.se)
                attempt.errors.append(error)
        self._db.write(self._unregister, [attempt for attempt in attempts if attempt.marked or attempt.gone])

    def _mark(self, tx: Tx, attempts: Sequence[Attempt]) -> list[Attempt]:
        ours = self._lease.guard(tx, attempts)
        catalogue.record(tx, [sighting for attempt in ours for sighting in attempt.sightings])
        verified = [attempt for attempt in ours if attempt.to_remove is not None and not attempt.errors]
        wanted = {a.operation.lfn: a for a in verified if not a.request.cancelled and self._may_go_on()}
        marked = []

        def mark(file: File) -> File:
            attempt = wanted[file.lfn]
            relies_on = () if attempt.operation.type == REMOVE_FILE else removing.relied_on(attempt)
            if file.conflicting or not set(relies_on) <= set(file.good):
                return file  # that is new since we looked; the next attempt reports it
            marked.append(attempt)
            doomed = {
                se: r._replace(state=ReplicaState.REMOVING)
                for se, r in file.replicas.items()
                if se in (attempt.to_remove or ()) and not r.is_rejected
            }
            return file._replace(replicas={**file.replicas, **doomed})

        catalogue.edit(tx, wanted, mark)
        return marked

    def _unregister(self, tx: Tx, attempts: Sequence[Attempt]) -> None:
        ours, ses = {a.operation.lfn: a for a in self._lease.guard(tx, attempts)}, self._storages.elements
        for se in (se for se in ses if ses[se].prune is not None):
            cleanups.add(tx, se, Kind.DIRECTORY, {posixpath.dirname(a.file.lfn) for a in attempts if se in a.gone})

        def unregistered(file: File) -> File | None:
            attempt = ours[file.lfn]
            if attempt.outdated or (attempt.errors and attempt.permanent):
                # A refusal is certain, so the replica is what it was. After a timeout it stays marked.
                marked = [se for se, replica in file.replicas.items() if replica.state is ReplicaState.REMOVING]
                before = {se: replica for se, replica in attempt.file.replicas.items() if se in marked and se in ses}
                file = file._replace(replicas={**file.replicas, **before})
            file = file.without(attempt.gone)
            return None if attempt.operation.type == REMOVE_FILE and not file.replicas else file

        catalogue.edit(tx, ours, unregistered)
