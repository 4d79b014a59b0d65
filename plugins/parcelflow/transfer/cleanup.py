"""What is left on storage for a while, and its deletion: copies set aside, emptied directories, drafts, intermediates.

An entry is made before the thing is left there, so none is forgotten.
"""

import json
import logging
import posixpath
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from enum import StrEnum

import sqlalchemy as sa

from parcelflow.contracts.request import VERIFY_REPLICA, FileOperation
from parcelflow.database import claims, elements, transformations
from parcelflow.database.bulk import IsIn
from parcelflow.database.connection import Database
from parcelflow.database.schema import Cleanups
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.batching import BATCH, batched
from parcelflow.model.clock import Id, Timer
from parcelflow.model.errors import StorageError
from parcelflow.model.files import Copy, File, Stat
from parcelflow.model.lfn import scratch_directory
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.base import Storage
from parcelflow.protocols.drafts import hidden_name, temporary_name
from parcelflow.replicas import store
from parcelflow.runtime.identity import Identities
from parcelflow.transfer import third_party
from parcelflow.transfer.access import CheckedStorages
from parcelflow.transfer.attempt import Attempt
from parcelflow.transfer.lease import Lease
from parcelflow.transfer.operations import written_by
from parcelflow.transfer.queue import LeasedRequest, Leftover

log = logging.getLogger(__name__)

_SECONDS = 20.0
_LONGEST_PUT = timedelta(days=7)

_c = Cleanups.c


class Kind(StrEnum):
    ASIDE = "Aside"  # a corrupt copy that was moved out of the way
    ABANDONED = "Abandoned"  # one that could not be moved, listed as its LFN, its name and its stamp, in JSON
    DIRECTORY = "Directory"  # one that a removal may have emptied
    LEFTOVER = "Leftover"  # a dead attempt's temporary file, which could not be deleted at the time
    DRAFT = "Draft"  # a temporary file of `put`, which may be killed before it can delete it
    HIDDEN = "Hidden"  # a copy that a dead attempt may have hidden, listed as its name, a slash and the attempt's id


def postpone(tx: Tx, se: str, kind: Kind, names: Collection[str]) -> None:
    """List names to be cleaned up later. A name that is listed already starts its wait again."""
    drop(tx, se, kind, names)
    tx.insert_columns(Cleanups, {"Name": sorted(set(names))}, StorageElement=se, Kind=kind.value, At=clock.now())


def _oldest(tx: Tx) -> dict[tuple[str, Kind], datetime]:
    query = sa.select(_c.StorageElement, _c.Kind, sa.func.min(_c.At)).group_by(_c.StorageElement, _c.Kind)
    return {(se, Kind(kind)): at for se, kind, at in tx.execute(query)}


def _due(tx: Tx, se: str, kind: Kind, before: datetime) -> list[str]:
    query = sa.select(_c.Name).where(_c.StorageElement == se, _c.Kind == kind.value, _c.At <= before)
    return list(tx.execute(query.order_by(_c.At).limit(BATCH)).scalars())


def drop(tx: Tx, se: str, kind: Kind, names: Collection[str]) -> None:
    for some in batched(names):
        tx.execute(Cleanups.delete().where(_c.StorageElement == se, _c.Kind == kind.value, IsIn(_c.Name, some)))


def set_aside(attempt: Attempt, storage: Storage, judged: Stat, db: Database, lease: Lease) -> None:
    """Move a corrupt copy out of the way, unless somebody else has taken the request over."""
    if not lease.is_confirmed(attempt):
        raise StorageError(storage.name, Why.LEASE_LOST())
    move_aside(db, storage, attempt.file.lfn, attempt.file.name_at(storage.name), judged, is_corrupt=True)
    attempt.set_aside_at.append(storage.name)


def abandon(tx: Tx, se: str, file: File, bad: Stat) -> None:
    """Note that a corrupt copy stays under its name for now, while a new one is made under another."""
    name = file.name_at(se)
    postpone(
        tx,
        se,
        Kind.ABANDONED,
        [json.dumps([file.lfn, None if name == file.lfn else name, bad.stamp], ensure_ascii=False)],
    )
    message = f"the corrupt copy of {file.lfn} at {se} cannot be moved, so its replacement gets another name"
    transformations.log(tx, transformations.INSTALLATION, message)


def move_aside(db: Database, storage: Storage, lfn: str, present_name: str, judged: Stat, *, is_corrupt: bool) -> None:
    """A copy that is not known to be corrupt may be somebody's work, so only a person deletes it."""
    se, name = storage.name, storage.aside_name(lfn, clock.new_id())

    def note(tx: Tx) -> None:
        postpone(tx, se, Kind.ASIDE, [name] if is_corrupt else [])
        what = f"the {'corrupt' if is_corrupt else 'earlier'} copy of {lfn} at {se} as {storage.fitted(name)}"
        transformations.log(tx, transformations.INSTALLATION, f"set aside {what}" + ", for good" * (not is_corrupt))

    db.write(note)
    storage.move_aside(present_name, storage.fitted(name), judged)


def clear_up(db: Database, storages: CheckedStorages, attempt: Attempt) -> None:
    """Undo what earlier attempts may have left half done of one file, and note where that has to wait."""
    request = attempt.request
    for operation in request.operations[attempt.operation.lfn]:
        for name, se in _touched(operation, attempt.file):
            try:
                if written_by(operation):
                    storages[se].clear_leftovers(name, _draft_ids(storages, se, request.old_draft_ids))
                for id_ in () if written_by(operation) else request.old_draft_ids:
                    _put_back(db, storages[se], name, id_)
            except StorageError:
                request.uncleared += _leftovers(storages, operation, name, se, request.old_draft_ids)


def postpone_leftovers(
    db: Database, storages: CheckedStorages, request: LeasedRequest, failed: Iterable[Attempt]
) -> None:
    """List for `sweep` what could not be cleared up, and what this lease's failures may have left."""
    leftovers = list(request.uncleared)
    for attempt in failed:
        unsure = {error.se for error in attempt.errors if not error.permanent}
        for name, se in _touched(attempt.operation, attempt.file):
            leftovers += _leftovers(storages, attempt.operation, name, se, [request.draft_id] if se in unsure else [])
    for se, kind in {(se, kind) for se, kind, _ in leftovers}:
        db.write(postpone, se, Kind(kind), [name for *key, name in leftovers if key == [se, kind]])


def _touched(operation: FileOperation, file: File) -> Iterator[Copy]:
    """Yield each name on storage that the operation writes or removes, with its storage element."""
    if written := written_by(operation):
        return ((file.name_at(se) if lfn == file.lfn else lfn, se) for lfn, ses in written for se in ses)
    return ((file.name_at(se), se) for se in operation.targets if operation.type != VERIFY_REPLICA)


def _draft_ids(storages: CheckedStorages, se: str, ids: Sequence[Id]) -> Sequence[Id]:
    is_filled_by_servers = se in storages.elements and storages.elements[se].third_party
    return [*ids, *map(third_party.draft_id, ids)] if is_filled_by_servers else ids


def _leftovers(
    storages: CheckedStorages, operation: FileOperation, name: str, se: str, ids: Sequence[Id]
) -> list[Leftover]:
    if written_by(operation):
        return [(se, Kind.LEFTOVER, temporary_name(name, id_)) for id_ in _draft_ids(storages, se, ids)]
    return [(se, Kind.HIDDEN, f"{name}/{id_.hex()}") for id_ in ids]


def _put_back(db: Database, storage: Storage, lfn: str, attempt: Id) -> None:
    """Undo a removal that was cut short. Nobody knows whether its last checks would have passed."""
    try:
        storage.put_back(lfn, attempt)
    except StorageError as error:
        if error.reason.code != Why.APPEARED.name:
            raise
        if stat := storage.look(hidden := hidden_name(lfn, attempt)):
            move_aside(db, storage, lfn, hidden, stat, is_corrupt=False)


def sweep(identities: Identities, queue: str | None) -> None:
    """Do what is due at the storage elements with that queue, or at all. One that is closed or down is left."""
    db, timer = identities.db, Timer(_SECONDS)
    for (se, kind), oldest in db.read(_oldest).items():
        element = identities.storages.elements.get(se)
        if not element or queue not in (None, element.queue or ""):
            continue
        waits = {
            Kind.ASIDE: element.keep_aside,
            Kind.ABANDONED: element.keep_aside,
            Kind.DIRECTORY: element.prune,
            Kind.DRAFT: _LONGEST_PUT,
        }
        wait = waits.get(kind, timedelta(0))
        before = clock.now() - (wait or timedelta(0))
        if oldest > before or ((known := db.read(elements.every).get(se)) and known.since):
            continue
        try:
            while not timer.expired and (names := db.read(_due, se, kind, before)):
                if not (storages := CheckedStorages(identities)).allows(se, "remove" if kind in waits else None):
                    break
                relies_on = _last_bytes(identities, storages[se], kind, names)
                names = [name for name in names if name not in relies_on]
                for name in names if wait is not None else ():  # `prune` may have been taken out since
                    _clean(db, storages[se], kind, name)
                db.write(drop, se, kind, names)
                db.write(postpone, se, kind, relies_on)
        except StorageError as error:
            log.warning("cleaning up at %s has to wait: %s", se, error)


def _last_bytes(identities: Identities, storage: Storage, kind: Kind, names: Collection[str]) -> set[str]:
    """Return the corrupt copies whose files have no good copy. They may be all that is left, so they wait again."""
    if kind not in (Kind.ASIDE, Kind.ABANDONED):
        return set()
    lfns = {name: storage.lfn_of_aside(name) if kind is Kind.ASIDE else json.loads(name)[0] for name in names}
    files = identities.catalogue.files({*lfns.values()})
    return {name for name, lfn in lfns.items() if lfn in files and not files[lfn].good}


def _clean(db: Database, storage: Storage, kind: Kind, name: str) -> None:
    try:
        match kind:
            case Kind.ASIDE:
                storage.delete(storage.fitted(name))
                storage.prune(posixpath.dirname(storage.fitted(name)))
            case Kind.ABANDONED:
                lfn, location, stamp = json.loads(name)
                file, stat = db.read(store.read, [lfn]).get(lfn), storage.look(location or lfn)
                is_listed = file and storage.name in file.replicas and file.replicas[storage.name].location == location
                if stat and stat.stamp == stamp and not is_listed:
                    storage.delete(location or lfn)
            case Kind.DIRECTORY:
                storage.prune(name)
            case Kind.LEFTOVER | Kind.DRAFT:
                storage.delete(name)
            case Kind.HIDDEN:
                lfn, _, attempt = name.rpartition("/")
                _put_back(db, storage, lfn, bytes.fromhex(attempt))
    except StorageError as error:
        if error.outage:
            raise
        log.warning("%s stays at %s: %s", name, storage.name, error)


def sweep_intermediates(identities: Identities) -> None:
    """Delete intermediates that no parcel claims. Each is claimed before it is registered, and its name is unique."""
    db = identities.db
    for directory in {scratch_directory(element.lfn_prefix) for element in identities.storages.elements.values()}:
        for files in store.below(db, directory):
            claimed, storages = db.read(claims.on, [file.lfn for file in files]), CheckedStorages(identities)
            gone = []
            for file in files:
                ses = [se for se in file.replicas if se in storages.elements]
                if file.lfn not in claimed and all(map(storages.allows, ses)):
                    try:
                        for se in ses:
                            storages[se].delete(file.lfn)
                        gone.append(file.lfn)
                    except StorageError as error:
                        log.warning("an intermediate stays until the next poll: %s", error)
            if gone:
                db.write(store.edit, gone, lambda _: None)
