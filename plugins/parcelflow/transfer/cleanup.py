"""Deleting what was left on storage: copies set aside, emptied directories, and dead attempts' files."""

import logging
import posixpath
from collections.abc import Collection
from datetime import timedelta

from parcelflow.core.identity import Identities
from parcelflow.database import cleanups, elements
from parcelflow.database.cleanups import Kind
from parcelflow.database.connection import Database
from parcelflow.model import clock
from parcelflow.model.clock import Timer
from parcelflow.model.errors import StorageError
from parcelflow.model.files import Copy
from parcelflow.protocols.base import Storage
from parcelflow.protocols.drafts import temporary_name
from parcelflow.transfer import third_party
from parcelflow.transfer.access import CheckedStorages
from parcelflow.transfer.attempt import Attempt
from parcelflow.transfer.operations import written_by

log = logging.getLogger(__name__)

_SECONDS = 20.0


def clear_drafts(storages: CheckedStorages, attempt: Attempt) -> None:
    """Delete the temporary files that earlier attempts may have left of one file, and note those that have to stay."""
    request = attempt.request
    for operation in request.operations[attempt.operation.lfn]:
        for lfn, ses in written_by(operation) or [(operation.lfn, operation.targets)]:
            for se in ses:
                ids = request.old_draft_ids
                if se in storages.elements and storages.elements[se].third_party:
                    ids = [*ids, *map(third_party.draft_id, ids)]
                try:
                    storages[se].clear_leftovers(lfn, ids)
                except StorageError:
                    request.leftovers += [(temporary_name(lfn, id_), se) for id_ in ids]


def postpone(db: Database, leftovers: Collection[Copy]) -> None:
    """List temporary files for `sweep`."""
    for se in {se for _, se in leftovers}:
        db.write(cleanups.add, se, Kind.LEFTOVER, [name for name, at in leftovers if at == se])


def sweep(identities: Identities, queue: str | None) -> None:
    """Do what is due at the storage elements with that queue, or at all. One that is closed or down is left."""
    db, timer = identities.db, Timer(_SECONDS)
    for (se, kind), oldest in db.read(cleanups.oldest).items():
        element = identities.storages.elements.get(se)
        if not element or queue not in (None, element.queue or ""):
            continue
        wait = {Kind.ASIDE: element.keep_aside, Kind.DIRECTORY: element.prune, Kind.LEFTOVER: timedelta(0)}[kind]
        before = clock.now() - (wait or timedelta(0))
        if oldest > before or ((known := db.read(elements.every).get(se)) and known.since):
            continue
        try:
            while not timer.expired and (names := db.read(cleanups.due, se, kind, before)):
                if not (storages := CheckedStorages(identities)).allows(
                    se, None if kind is Kind.LEFTOVER else "remove"
                ):
                    break
                relies_on = _last_bytes(identities, storages[se], names) if kind is Kind.ASIDE else set()
                names = [name for name in names if name not in relies_on]
                for name in names if wait is not None else ():  # `prune` may have been taken out since
                    _clean(storages[se], kind, name)
                db.write(cleanups.drop, se, kind, names)
                db.write(cleanups.add, se, kind, relies_on)
        except StorageError as error:
            log.warning("cleaning up at %s has to wait: %s", se, error)


def _last_bytes(identities: Identities, storage: Storage, names: Collection[str]) -> set[str]:
    """Return the copies set aside whose files have no good copy. They may be all that is left, so they wait again."""
    files = identities.catalogue.files({storage.lfn_of_aside(name) for name in names})
    return {name for name in names if (file := files.get(storage.lfn_of_aside(name))) and not file.good}


def _clean(storage: Storage, kind: Kind, name: str) -> None:
    try:
        if kind is not Kind.DIRECTORY:
            storage.delete(name)
        if kind is not Kind.LEFTOVER:
            storage.prune(name if kind is Kind.DIRECTORY else posixpath.dirname(name))
    except StorageError as error:
        if error.outage:
            raise
        log.warning("%s stays at %s: %s", name, storage.name, error)
