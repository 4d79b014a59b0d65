"""Moving a corrupt copy out of the way, instead of overwriting or deleting it."""

from parcelflow.database import cleanups, transformations
from parcelflow.database.cleanups import Kind
from parcelflow.database.connection import Database
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.errors import StorageError
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.base import Storage
from parcelflow.transfer.attempt import Attempt
from parcelflow.transfer.lease import Lease


def set_aside(attempt: Attempt, storage: Storage, db: Database, lease: Lease) -> None:
    lfn, se = attempt.file.lfn, storage.name
    name = storage.aside_name(lfn, clock.new_id())

    def note(tx: Tx) -> None:
        cleanups.add(tx, se, Kind.ASIDE, [name])
        transformations.log(tx, transformations.INSTALLATION, f"set aside the corrupt copy of {lfn} at {se} as {name}")

    db.write(note)
    if not lease.may_act():
        raise StorageError(se, Why.LEASE_LOST())
    storage.move(lfn, name)
    attempt.set_aside_at.append(se)
