"""The catalogue against one storage element. What is seen is recorded, and no file is touched."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from parcelflow.core import places
from parcelflow.core.runtime import Runtime
from parcelflow.core.wake import wake_waiters
from parcelflow.database import claims, damage
from parcelflow.model.batching import batched
from parcelflow.model.errors import StorageError
from parcelflow.model.files import File, Omission, Replica, ReplicaState, Sighting, Stat
from parcelflow.model.lfn import as_stored
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.base import Storage
from parcelflow.protocols.reading import Pace, unpaced


class Fault(StrEnum):
    LOST = "lost"
    CORRUPT = "corrupt"
    CONFLICTING = "conflicting"
    UNCATALOGUED = "uncatalogued"
    UNREADABLE = "unreadable"


_FAULTS = {
    ReplicaState.LOST: Fault.LOST,
    ReplicaState.CORRUPT: Fault.CORRUPT,
    ReplicaState.CONFLICTING: Fault.CONFLICTING,
}


def compare(runtime: Runtime, se: str, *, read_all: bool) -> Iterator[tuple[Fault, str]]:
    """Work may go on meanwhile: each suspect is looked at again, and an entry that has changed is left alone."""
    return _Comparison(runtime, runtime.open_storage(se), read_all).faults()


def read_copies(runtime: Runtime, se: str, files: Sequence[File], pace: Pace) -> list[tuple[Fault, str]]:
    """Read these files' copies at `se`, except those that are only on tape. It is given up if the storage hangs."""
    comparison = _Comparison(runtime, runtime.open_storage(se), True, pace)
    if comparison.storage.element.asks_tape:
        places.refresh(runtime, se, {file.lfn: file for file in files})
    return runtime.storages.in_time(se, lambda _: list(comparison._examine([file.lfn for file in files])))


@dataclass
class _Comparison:
    runtime: Runtime
    storage: Storage
    read_all: bool
    pace: Pace = unpaced

    def faults(self) -> Iterator[tuple[Fault, str]]:
        se, under, catalogue = self.storage.name, self.storage.element.lfn_prefix, self.runtime.catalogue
        omitted: list[Omission] = []
        for listed in catalogue.find(under, [se]) if self.storage.element.asks_tape else ():
            places.refresh(self.runtime, se, {file.lfn: file for file in listed})
        for listing in batched(self.storage.walk(under, omit=lambda one: omitted.extend([one] if one.problem else []))):
            files = catalogue.files([as_stored(lfn) for lfn, _ in listing])
            yield from self._examine([lfn for lfn, stat in listing if self._is_suspect(files.get(lfn), stat)])
            self.runtime.progress("files checked", len(listing))
        yield from ((Fault.UNREADABLE, as_stored(one.name)) for one in omitted)
        for listed in catalogue.find(under, [se]):
            yield from self._examine([file.lfn for file in listed if not self._is_there(file.lfn)])
        self.runtime.identities.confirm(se)
        self._forget_unlisted_damage()

    def _is_there(self, lfn: str) -> bool:
        try:
            return self.storage.look(lfn) is not None
        except StorageError as error:
            if error.outage:
                raise
            return False

    def _is_suspect(self, file: File | None, stat: Stat) -> bool:
        if not file or self.storage.name not in file.good:
            return True
        replica = file.replicas[self.storage.name]
        return stat.size != file.size or replica.stamp not in (None, stat.stamp) or self._must_read(file, replica, stat)

    def _must_read(self, file: File, replica: Replica, stat: Stat) -> bool:
        """Say whether a copy has changed, and so must be read. A catalogue that keeps no stamps cannot tell."""
        if stat.size != file.size or replica.state is ReplicaState.REMOVING:
            return False
        if file.checksum is None:
            return self.read_all and replica.stamp is not None
        unchanged = replica.stamp is None or (replica.verified and replica.stamp == stat.stamp)
        return self.read_all or replica.state is not ReplicaState.GOOD or not unchanged

    def _examine(self, suspects: Sequence[str]) -> Iterator[tuple[Fault, str]]:
        se, catalogue = self.storage.name, self.runtime.catalogue
        names = {as_stored(lfn): lfn for lfn in suspects}
        busy, before, sightings, faults = self.runtime.db.read(claims.on, names), catalogue.files(names), [], {}
        self.storage.expect_reads(before)
        for name, lfn in names.items():
            file = before.get(name)
            # A file in a parcel may be landing. Another system may also be removing it, without having said so.
            if name in busy and not (file and se in file.replicas and catalogue.registers_sightings):
                continue
            try:
                if file and se in file.replicas:
                    sightings.append(self._read_copy(file))
                elif self.storage.look(lfn):
                    faults[name] = Fault.UNCATALOGUED
            except StorageError as error:
                if error.outage:
                    raise
                faults[name] = Fault.UNREADABLE
        if sightings or faults:
            self.runtime.identities.confirm(se)
        catalogue.record(sightings)
        after = catalogue.files([sighting.lfn for sighting in sightings])
        wake_waiters(self.runtime, [lfn for lfn, file in after.items() if file.good != before[lfn].good])
        yield from ((fault, name) for name, fault in faults.items())
        for lfn, file in after.items():
            if se in file.replicas and (fault := _FAULTS.get(file.replicas[se].state)):
                yield fault, lfn

    def _read_copy(self, file: File) -> Sighting:
        replica, stat, checksum = file.replicas[self.storage.name], self.storage.look(file.lfn), None
        is_good = replica.state is ReplicaState.GOOD
        if stat and self._must_read(file, replica, stat):
            try:
                checksum, stat = self.storage.checksum_without_recall(file.lfn, is_trusted=is_good, pace=self.pace)
            except StorageError:
                if stat := self.storage.look(file.lfn):  # or else a parcel has just removed it
                    raise
            is_rewritten = stat and not replica.is_unseen and replica.modified not in (None, stat.modified)
            if is_good and checksum is None and is_rewritten:
                raise self.storage.error(Why.UNPROVEN_ON_TAPE, permanent=True)
        return Sighting(file.lfn, self.storage.name, stat, checksum, listed=replica)

    def _forget_unlisted_damage(self) -> None:
        """Forget the damage that the catalogue no longer lists.

        Another system's catalogue does not tell us of repairs.
        """
        se, db, after = self.storage.name, self.runtime.db, ""
        while lfns := db.read(damage.at, se, after):
            files, after = self.runtime.catalogue.files(lfns), lfns[-1]
            if gone := [lfn for lfn in lfns if lfn not in files or se not in files[lfn].replicas]:
                db.write(damage.forget, se, gone)
