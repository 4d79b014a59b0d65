"""Looking after bundles: taking up those of dead workers, deleting the emptied ones, and rewriting the mostly freed.

A bundle is deleted only when each of its members has been freed or has moved. Members move only once their new bundle
is verified and, at a tape system, on tape. A file on storage of which we know too little is left for `scan`.
"""

import logging
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from parcelflow.bundles import writing
from parcelflow.bundles.registering import register
from parcelflow.bundles.writing import Planned, Sink, Sources
from parcelflow.database import bundles, claims, transformations
from parcelflow.database.bundles import Bundle, BundleState, MemberRow, MemberState
from parcelflow.model import clock
from parcelflow.model.clock import Timer
from parcelflow.model.errors import StorageError
from parcelflow.model.files import File, Place, Stat
from parcelflow.model.reason_codes import Why
from parcelflow.model.tape import needs_recall
from parcelflow.model.units import counted
from parcelflow.protocols.base import Storage
from parcelflow.replicas import damage
from parcelflow.replicas.inspection import Inspection
from parcelflow.replicas.permissions import Inheritance
from parcelflow.runtime.identity import Identities
from parcelflow.transfer import cleanup
from parcelflow.transfer.access import CheckedStorages
from parcelflow.transfer.attempt import refusal

log = logging.getLogger(__name__)
_SECONDS = 60.0
_PAUSE = timedelta(hours=1)
"""A bundle that could not be rewritten is tried again after this long, or when it comes online."""
_UNFINISHED = (BundleState.WRITING, BundleState.FILLED)


def recover(identities: Identities, se: str) -> None:
    """Take up what dead workers have left at `se`, so that their files are not sent again."""
    for bundle in identities.db.read(bundles.due):
        if bundle.se == se and bundle.state in _UNFINISHED and not bundle.replaces:
            _tend(identities, bundle)


def look_after(identities: Identities, queue: str | None) -> None:
    """Do what is due at the storage elements with that queue, or at all. One that is closed or down is left."""
    timer, elements, seen = Timer(_SECONDS), identities.storages.elements, set[Bundle]()
    while due := [bundle for bundle in identities.db.read(bundles.due) if bundle._replace(due=None) not in seen]:
        for bundle in reversed(due):  # a bundle comes before the one that it replaces
            seen.add(bundle._replace(due=None))
            if bundle.se in elements and queue in (None, elements[bundle.se].queue or "") and not timer.expired:
                _tend(identities, bundle)


def _tend(identities: Identities, bundle: Bundle) -> None:
    def tend(storages: CheckedStorages) -> None:
        if (current := identities.db.read(bundles.find, bundle.se, bundle.id)) and storages.allows(bundle.se):
            storages.in_time(bundle.se, lambda storage: _Upkeep(identities, storages, storage, current).run())

    try:
        identities.db.if_free(writing.lock_of(bundle.se, bundle.id), lambda _: tend(CheckedStorages(identities)))
    except StorageError as error:
        log.warning("%s at %s has to wait: %s", bundle.name, bundle.se, error)


@dataclass
class _Upkeep(Sources[Inspection]):
    identities: Identities
    storages: CheckedStorages
    storage: Storage
    bundle: Bundle

    def __post_init__(self) -> None:
        self._db, self._se = self.identities.db, self.bundle.se
        self.inheritance = Inheritance(self._db, (), self.storages.__getitem__)

    def run(self) -> None:
        bundle = self.bundle
        is_mostly_freed = bundle.freed_size + bundle.freed_files > bundle.live_size + bundle.live_files
        if bundle.state in _UNFINISHED:
            self._take_up()
        elif bundle.state == BundleState.LISTED or (bundle.live_files and not (is_mostly_freed or bundle.flaw)):
            self._db.write(bundles.rest, bundle, None)
        elif not self.storages.allows(self._se, "remove"):
            return
        elif not bundle.live_files:
            self._delete()
        elif self.storages.allows(self._se, "write") and not self._db.read(bundles.is_being_replaced, bundle):
            self._rewrite()

    def _take_up(self) -> None:
        """Register a bundle that has got its name. Its worker has died, or has left it to get to tape first."""
        bundle, storage = self.bundle, self.storage
        stat, place = storage.look(bundle.name), self._place()
        if not stat or place is Place.LOST or bundle.state != BundleState.FILLED or stat.size != bundle.size:
            storage.clear_leftovers(bundle.name, [bundle.id])
            return self._forget()
        if bundle.replaces and place and not place.is_on_tape:
            return None
        # A power cut may have come between its verification and its sync. S3 has checked each part itself.
        is_proven = stat.modified == bundle.modified or (place is Place.TAPE and storage.stamp_is_digest)
        # One that takes another's place may have waited long for tape, and the other is about to be deleted.
        if (bundle.replaces or not is_proven) and place is not Place.TAPE:
            storage.sync([bundle.name])
            if storage.checksum(bundle.name) != (bundle.checksum, stat):
                return self._forget()
            is_proven = True
        if bundle.replaces and not is_proven:
            return self._forget()
        storage.clear_leftovers(bundle.name, [bundle.id])
        self._require_itself()
        self._db.write(
            damage.queue_changes, [row.lfn for row in register(self._db, bundle, stat, place, is_proven=is_proven)]
        )
        return None

    def _delete(self) -> None:
        bundle, storage = self.bundle, self.storage
        stat = storage.look(bundle.name)
        is_as_written = stat and (stat.size, stat.modified) == (bundle.size, bundle.modified)
        if (
            is_as_written
            and bundle.set_aside
            and (until := bundle.set_aside + storage.element.keep_aside) > clock.now()
        ):
            self._db.write(bundles.rest, bundle, until)
            return
        if is_as_written:
            storage.delete(bundle.name)
        elif stat and (storage.can_rename or not storage.is_offline(bundle.name)):  # it has been written to
            cleanup.move_aside(self._db, storage, bundle.name, bundle.name, stat, is_corrupt=True)
        with suppress(StorageError):
            if storage.element.prune is not None:
                storage.prune(posixpath.dirname(bundle.name))
        self._forget()

    def _forget(self) -> None:
        self._require_itself()
        self._db.write(bundles.forget, self.bundle)

    def _rewrite(self) -> None:
        """Copy the live members to a new bundle, if each can be read here or elsewhere."""
        is_online, planned = not self.storage.is_offline(self.bundle.name), list[Planned]()
        for rows, files in self._live_members():
            if not self.bundle.flaw and self._db.read(claims.on, files):  # more may be about to be freed
                return None
            ours = [files[row.lfn] for row in rows if self._is_copy(row, files.get(row.lfn))]
            spare = [row.start for row in rows if self._is_spare(row, files.get(row.lfn))]
            self._db.write(bundles.free, self.bundle, spare)
            is_readable = all((is_online and self._se in file.good) or self._others(file) for file in ours)
            if len(ours) + len(spare) < len(rows) or not is_readable:
                return self._db.write(bundles.rest, self.bundle, clock.now() + _PAUSE * (not self.bundle.flaw))
            planned += [Planned(file.lfn, file.size, file.type) for file in ours]
        try:
            if not writing.write(self._db, self.storage, planned, self, self._written, replaces=self.bundle.id):
                self._pause()
        except StorageError:
            self._pause()
            raise
        return None

    def _pause(self) -> None:
        self._db.write(bundles.rest, self.bundle, clock.now() + _PAUSE)

    def _written(self, new: Bundle, stat: Stat) -> None:
        self._db.write(bundles.update, new, Modified=stat.modified)
        message = (
            f"rewrote {self.bundle.name} at {self._se} as {new.name}, with {counted(self.bundle.live_files, 'member')}"
        )
        self._db.write(transformations.log, transformations.INSTALLATION, message)

    def _live_members(self) -> Iterator[tuple[list[MemberRow], dict[str, File]]]:
        after = -1
        while rows := self._db.read(bundles.members, self.bundle, MemberState.LIVE, after):
            yield rows, self.identities.catalogue.files([row.lfn for row in rows])
            after = rows[-1].start

    def _is_copy(self, row: MemberRow, file: File | None) -> bool:
        return file is not None and file.name_at(self._se) == bundles.location_of(self.bundle, row)

    def _is_spare(self, row: MemberRow, file: File | None) -> bool:
        """Say whether a member that the catalogue does not list is of a file that has a verified copy without it."""
        if not file or self._is_copy(row, file) or (file.size, file.sha256) != (row.size, row.sha256):
            return False
        return any(file.replicas[se].was_verified for se in file.good)

    def _others(self, file: File) -> list[str]:
        """Return the other storage elements at which the file can be read now."""
        elements, allows = self.storages.elements, self.storages.allows
        others = (se for se in file.good if se != self._se and allows(se, "read"))
        return [
            se
            for se in others
            if not (needs_recall(file, se, elements) if elements[se].asks_tape else elements[se].tape)
        ]

    def _place(self) -> Place | None:
        if not self.storage.tape:
            return None
        if not ((location := self.storage.tape.locate([self.bundle.name]).get(self.bundle.name)) and location.place):
            raise self.storage.error(Why.NO_PLACE, outage=True)
        return location.place

    def _require_itself(self) -> None:
        for error in self.storages.ask_again([self._se]).values():
            raise error

    def inspect(self, lfns: Sequence[str]) -> list[Inspection]:
        files = self.identities.catalogue.files(lfns)
        return [Inspection(files[lfn]) for lfn in lfns if lfn in files]

    def is_far(self, inspection: Inspection) -> bool:
        return any(self.storages.kind(se).is_remote for se in inspection.file.good if se in self.storages.elements)

    def read(self, inspection: Inspection, sink: Sink) -> None:
        for se in (self._se, *self._others(inspection.file)):
            with suppress(StorageError):
                source = self.storages[se]
                stat = None if source.is_offline(inspection.file.name_at(se)) else inspection.look(source)
                if stat and se in inspection.file.good:
                    return sink(source, stat, _checked(inspection, source, stat))
        return None

    def record(self, inspections: Sequence[Inspection]) -> None:
        sightings = [sighting for inspection in inspections for sighting in inspection.sightings]
        for error in self.storages.ask_again({sighting.se for sighting in sightings}).values():
            raise error
        self.identities.catalogue.record(sightings)


def _checked(inspection: Inspection, source: Storage, stat: Stat) -> Iterator[bytes]:
    yield from inspection.blocks(source, stat)
    if source.name not in inspection.file.good:
        raise refusal(source.name, Why.CHANGED)
