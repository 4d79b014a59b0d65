"""The phases that compare and copy. A copy is written, verified, renamed and made durable, and only then registered."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from parcelflow.contracts.backend import AlarmKind
from parcelflow.contracts.request import is_verified
from parcelflow.database.connection import Database
from parcelflow.database.tx import Tx
from parcelflow.model import trust
from parcelflow.model.errors import StorageError, UnavailableError
from parcelflow.model.files import File, Place, ReplicaState
from parcelflow.model.reason_codes import Why
from parcelflow.replicas import store
from parcelflow.transfer import deriving
from parcelflow.transfer.access import CheckedStorages
from parcelflow.transfer.attempt import Attempt, PutOff, elements_used, refusal
from parcelflow.transfer.copying import Copier
from parcelflow.transfer.lease import Lease
from parcelflow.transfer.links import Links
from parcelflow.transfer.operations import is_allowed


class Landing:
    def __init__(self, db: Database, storages: CheckedStorages, lease: Lease, links: Links) -> None:
        self._db, self._storages, self._lease = db, storages, lease
        self.copier = Copier(db, storages, lease, links)

    def copy(self, attempt: Attempt) -> None:
        if not is_allowed(attempt.operation, attempt.file, self._storages):
            attempt.put_off = True
            return
        for se in attempt.operation.targets:
            self._storages.create_root_if_new(se)
        if attempt.operation.derivation:
            deriving.make(attempt, self.copier, partial(self._db.write, self._announce, attempt))
        else:
            self.copier.copy(attempt)

    def compare(self, attempt: Attempt) -> None:
        """Look at the copies that are to meet a goal, and read those that need it. Bad news is for the packer."""
        before = attempt.file
        for se in filter(before.replicas.__contains__, attempt.operation.targets):
            with attempt.catching():
                storage = self._storages[se]
                is_there = attempt.look(storage) and attempt.is_online(storage)
                if is_there and self._storages.allows(se, "read") and trust.needs_reading(attempt.file, se):
                    attempt.read(storage)
        if any(_has_news(before, attempt.file, se) for se in attempt.operation.targets):
            attempt.errors.clear()
            raise PutOff
        if not attempt.errors and not is_verified(attempt.operation, attempt.file):
            worst = min(attempt.operation.targets, key=lambda se: trust.meets_goal(attempt.file, se))
            attempt.require_as_packed(worst)
            raise _why_unverified(attempt, worst)

    def adopt(self, attempt: Attempt) -> None:
        self.copier.adopt_landed(attempt)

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
            self._storages.in_time(se, lambda storage: storage.sync([a.file.name_at(se) for a in attempts]))
        except StorageError as error:
            for attempt in attempts:
                attempt.errors.append(error)
                attempt.landed.remove(se)
                attempt.sightings = [sighting for sighting in attempt.sightings if sighting.se != se]

    def _store(self, attempts: Sequence[Attempt]) -> None:
        def record(tx: Tx) -> None:
            ours = self._lease.guard(tx, attempts)
            store.record(tx, [sighting for attempt in ours for sighting in attempt.sightings], own=True)

        try:
            self.copier.inheritance.save()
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


def _has_news(before: File, after: File, se: str) -> bool:
    """Say whether a copy does not count, and something has been learnt about it."""
    old, new = before.replicas.get(se), after.replicas.get(se)
    if not (old and new):
        return old != new
    return se not in after.good and (old.state, old.stamp, old.place) != (new.state, new.stamp, new.place)


def _why_unverified(attempt: Attempt, se: str) -> StorageError:
    replica = attempt.file.replicas.get(se)
    if replica and replica.state is ReplicaState.UNREADABLE:
        return refusal(se, Why.CACHE_DIFFERS if replica.place is Place.BOTH else Why.UNREADABLE)
    if se in attempt.file.good:
        return refusal(se, Why.CLOSED, access="read")
    return refusal(se, Why.CHANGED if replica and replica.is_present else Why.MISSING)
