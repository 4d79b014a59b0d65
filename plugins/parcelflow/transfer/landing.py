"""The copy phase. A copy is written, verified, renamed and made durable, and only then registered."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from parcelflow.contracts.backend import AlarmKind
from parcelflow.database import catalogue
from parcelflow.database.connection import Database
from parcelflow.database.tx import Tx
from parcelflow.model.errors import StorageError, UnavailableError
from parcelflow.model.reason_codes import Why
from parcelflow.transfer import deriving
from parcelflow.transfer.access import CheckedStorages
from parcelflow.transfer.attempt import Attempt, elements_used
from parcelflow.transfer.copying import Copier
from parcelflow.transfer.lease import Lease
from parcelflow.transfer.links import Links
from parcelflow.transfer.operations import is_allowed


class Landing:
    def __init__(self, db: Database, storages: CheckedStorages, lease: Lease, links: Links) -> None:
        self._db, self._storages, self._lease = db, storages, lease
        self._copier = Copier(db, storages, lease, links)

    def copy(self, attempt: Attempt) -> None:
        if not is_allowed(attempt.operation, attempt.file, self._storages):
            attempt.put_off = True
            return
        for se in attempt.operation.targets:
            self._storages.create_root_if_new(se)
        if attempt.operation.derivation:
            deriving.make(attempt, self._copier, partial(self._db.write, self._announce, attempt))
        else:
            self._copier.copy(attempt)

    def adopt(self, attempt: Attempt) -> None:
        self._copier.adopt_landed(attempt)

    def register(self, attempts: Sequence[Attempt]) -> None:
        """Make the copies that have landed durable, and register them together with all else that was seen."""
        parts = [part for attempt in attempts for part in (attempt, *attempt.products)]
        landed = defaultdict(list)
        for part in parts:
            for se in part.landed:
                landed[se].append(part)
        for se, some in landed.items():
            self._sync(se, some)
        for error in self._storages.ask_again(elements_used(parts)).values():
            for part in parts:
                part.discount(error)
        self._store(parts)
        for attempt in attempts:
            attempt.errors += [error for part in attempt.products for error in part.errors]

    def _sync(self, se: str, attempts: Sequence[Attempt]) -> None:
        try:
            self._storages.in_time(se, lambda storage: storage.sync([attempt.file.lfn for attempt in attempts]))
        except StorageError as error:
            for attempt in attempts:
                attempt.errors.append(error)
                attempt.landed.remove(se)
                attempt.sightings = [sighting for sighting in attempt.sightings if sighting.se != se]

    def _store(self, attempts: Sequence[Attempt]) -> None:
        def record(tx: Tx) -> None:
            ours = self._lease.guard(tx, attempts)
            catalogue.record(tx, [sighting for attempt in ours for sighting in attempt.sightings], own=True)

        try:
            if any(attempt.sightings for attempt in attempts):
                self._db.write(record)
        except UnavailableError as error:  # the next attempt adopts the copies
            for attempt in attempts:
                attempt.stage = AlarmKind.REGISTRATION
                attempt.errors.append(
                    StorageError(attempt.operation.targets[0], Why.NOT_REGISTERED(error=error), outage=True)
                )

    def _announce(self, tx: Tx, attempt: Attempt) -> None:
        if not self._lease.guard(tx, [attempt]):
            raise StorageError(attempt.operation.targets[0], Why.LEASE_LOST())
        deriving.enter(tx, attempt.products)
