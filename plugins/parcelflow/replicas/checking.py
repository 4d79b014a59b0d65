"""The catalogue against one storage element. What is seen is recorded, and no file is touched."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from parcelflow.database import bundles, claims
from parcelflow.database.bundles import Flaw
from parcelflow.database.tx import Tx
from parcelflow.model import clock, trust
from parcelflow.model.batching import batched
from parcelflow.model.errors import StorageError
from parcelflow.model.files import Evidence, File, Omission, ReplicaState, Sighting, Stat, names_at
from parcelflow.model.lfn import RELOCATED, as_stored, is_version
from parcelflow.model.locations import bundle_id, bundles_folder, member_at
from parcelflow.protocols.base import Storage
from parcelflow.protocols.reading import Pace, unpaced
from parcelflow.replicas import damage, places, store
from parcelflow.replicas.inspection import Inspection
from parcelflow.replicas.review import wake_waiters
from parcelflow.runtime import Runtime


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
    ReplicaState.UNREADABLE: Fault.UNREADABLE,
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
        for listed in catalogue.find_every_version(under, [se]) if self.storage.element.asks_tape else ():
            places.refresh(self.runtime, se, {file.lfn: file for file in listed})
        for listing in batched(self.storage.walk(under, omit=lambda one: omitted.extend([one] if one.problem else []))):
            files = catalogue.files([as_stored(lfn) for lfn, _ in listing])
            old = {*self.runtime.db.read(store.with_own_names, files.values())}
            old.update(self.runtime.db.read(store.of_other_files, [as_stored(lfn) for lfn, _ in listing]))
            strangers = (file.lfn for file in files.values() if _leaves_its_name_free(file, se))
            yield from ((Fault.UNCATALOGUED, lfn) for lfn in strangers if (lfn, se) not in old)
            walked = (
                (lfn, stat) for lfn, stat in listing if _is_named(files.get(lfn), se, lfn) and (lfn, se) not in old
            )
            yield from self._examine([lfn for lfn, stat in walked if self._is_suspect(files.get(lfn), stat)])
            self.runtime.progress("files checked", len(listing))
        yield from ((Fault.UNREADABLE, as_stored(one.name)) for one in omitted)
        for listed in catalogue.find_every_version(under, [se]):
            members = self.storage.look_at_many([*filter(member_at, names_at(listed, se))], expected=True)
            yield from self._examine([file.lfn for file in listed if self._is_missed_suspect(file, members)])
        yield from self._strange_bundles()
        self.runtime.identities.confirm(se)
        self._forget_unlisted_damage()

    def _is_missed_suspect(self, file: File, members: Mapping[str, Stat | None]) -> bool:
        """Say whether a copy is gone, or is suspect and has a name that the walk does not come to."""
        name = file.name_at(self.storage.name)
        try:
            stat = members[name] if name in members else self.storage.look(name)
        except StorageError as error:
            if error.outage:
                raise
            return True
        is_walked = name == file.lfn and not is_version(name)
        return not stat or (not is_walked and self._is_suspect(file, stat))

    def _strange_bundles(self) -> Iterator[tuple[Fault, str]]:
        """Yield the bundles that we do not know. One that has changed its size is noted, to be rewritten."""
        se, db, folder = self.storage.name, self.runtime.db, bundles_folder(self.storage.element.lfn_prefix)
        for name, stat in self.storage.walk(folder) if self.storage.has_directory(folder) else ():
            if not ((id_ := bundle_id(name)) and (bundle := db.read(bundles.find, se, id_))):
                yield Fault.UNCATALOGUED, as_stored(name)
            elif bundle.modified and bundle.size != stat.size and not bundle.flaw:
                db.write(bundles.update, bundle, Flaw=Flaw.RESIZED.value, Due=clock.now())

    def _is_suspect(self, file: File | None, stat: Stat) -> bool:
        if not file or self.storage.name not in file.good:
            return True
        replica = file.replicas[self.storage.name]
        is_unchanged = replica.evidence is None or replica.stamp == stat.stamp
        return stat.size != file.size or not is_unchanged or self._must_read(file)

    def _must_read(self, file: File) -> bool:
        replica = file.replicas[self.storage.name]
        if replica.state in (ReplicaState.REMOVING, ReplicaState.CHANGED):
            return False
        if not file.checksums:  # a catalogue that keeps no evidence could not keep the result
            return self.read_all and replica.evidence is not None
        return self.read_all or trust.needs_reading(file, self.storage.name)

    def _examine(self, suspects: Sequence[str]) -> Iterator[tuple[Fault, str]]:
        se, catalogue = self.storage.name, self.runtime.catalogue
        names = {as_stored(lfn): lfn for lfn in suspects}
        busy, before = self.runtime.db.read(claims.on, names), catalogue.files(names)
        inspections, faults = list[Inspection](), dict[str, Fault]()
        self.storage.expect_reads(names_at(before.values(), se))
        for name, lfn in names.items():
            file = before.get(name)
            # A file in a parcel may be landing. Another system may also be removing it, without having said so.
            if name in busy and not (file and se in file.replicas and catalogue.registers_sightings):
                continue
            try:
                if file and se in file.replicas:
                    inspections.append(Inspection(file))
                    self._inspect(inspections[-1])
                elif self.storage.look(lfn):
                    faults[name] = Fault.UNCATALOGUED
            except StorageError as error:
                if error.outage:
                    raise
                faults[name] = Fault.UNREADABLE
        if inspections or faults:
            self.runtime.identities.confirm(se)
        catalogue.record([sighting for inspection in inspections for sighting in inspection.sightings])
        marked = (one for one in inspections if before[one.file.lfn].replicas[se].state is ReplicaState.REMOVING)
        if seen := [sighting for inspection in marked for sighting in inspection.sightings]:
            self.runtime.db.locked(claims.LOCK, lambda session: session.write(_unmark_abandoned, seen))
        after = catalogue.files([inspection.file.lfn for inspection in inspections])
        wake_waiters(self.runtime, [lfn for lfn, file in after.items() if file.good != before[lfn].good])
        for lfn, file in after.items():
            if se in file.replicas and (fault := _FAULTS.get(file.replicas[se].state)):
                faults[lfn] = fault
            elif se in file.replicas and file.replicas[se].evidence is Evidence.REWRITTEN:  # and it is only on tape
                faults[lfn] = Fault.UNREADABLE
        yield from ((fault, name) for name, fault in faults.items())

    def _inspect(self, inspection: Inspection) -> None:
        if inspection.look(self.storage) and self._must_read(inspection.file):
            inspection.read(self.storage, self.pace)

    def _forget_unlisted_damage(self) -> None:
        """Forget the damage that the catalogue no longer lists.

        Another system's catalogue does not tell us of repairs.
        """
        se, db, after = self.storage.name, self.runtime.db, ""
        while lfns := db.read(damage.at, se, after):
            files, after = self.runtime.catalogue.files(lfns), lfns[-1]
            if gone := [lfn for lfn in lfns if lfn not in files or se not in files[lfn].replicas]:
                db.write(damage.forget, se, gone)


def _unmark_abandoned(tx: Tx, seen: Sequence[Sighting]) -> None:
    """Judge like any other the copies whose removal ended without an answer, if no parcel will go on with it."""
    claimed = claims.on(tx, {sighting.lfn for sighting in seen})
    unmarked = [
        sighting._replace(listed=sighting.listed._replace(state=ReplicaState.GOOD))
        for sighting in seen
        if sighting.listed and sighting.lfn not in claimed
    ]
    store.record(tx, unmarked, own=True)


def _leaves_its_name_free(file: File, se: str) -> bool:
    """Say whether the copy at `se` lies elsewhere, and not because a corrupt one waits under its LFN to be deleted."""
    location = file.replicas[se].location if se in file.replicas else None
    return location not in (None, file.lfn) and f"/{RELOCATED}/" not in file.name_at(se)


def _is_named(file: File | None, se: str, lfn: str) -> bool:
    """Say whether the file's copy at `se`, if it has one, is stored under its LFN."""
    return not file or se not in file.replicas or file.name_at(se) == lfn
