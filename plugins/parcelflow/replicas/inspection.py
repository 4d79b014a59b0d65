"""Looking at a file's copies, reading them, and noting what that shows. All evidence for a copy comes from here."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field

from parcelflow.model import clock
from parcelflow.model.checksums import NO_CHECKSUMS, Checksums, Hasher
from parcelflow.model.errors import StorageError
from parcelflow.model.files import File, Place, Reader, ReadFailure, Sighting, Stat
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.reading import Pace, unpaced

_NOT_THE_COPYS_FAULT = {why.name for why in (Why.CHANGING, Why.BEING_WRITTEN, Why.OFFLINE, Why.LOST_ON_TAPE)}


@dataclass
class Inspection:
    """One file's entry, kept up to date with what is seen. The caller has the catalogue record `sightings`.

    A sighting is then ignored if somebody else has learnt something about that copy meanwhile.
    """

    file: File
    sightings: list[Sighting] = field(default_factory=list, kw_only=True)
    is_scan: bool = field(default=False, kw_only=True)
    is_versioning: bool = field(default=False, kw_only=True)

    def see(
        self,
        se: str,
        stat: Stat | None,
        checksums: Checksums = NO_CHECKSUMS,
        place: Place | None = None,
        failure: ReadFailure | None = None,
    ) -> None:
        listed = self.file.replicas.get(se)
        location = listed.location if listed else None
        self._note(
            Sighting(
                self.file.lfn, se, stat, *checksums, listed, place, self.is_scan, failure, location, self.is_versioning
            )
        )

    def look(self, storage: Reader) -> Stat | None:
        """Look at the copy. If a link or a folder has its name, the copy is noted as lost before that is raised."""
        try:
            stat = storage.look(self.file.name_at(storage.name))
        except StorageError as error:
            if error.reason.code == Why.NOT_A_FILE.name:
                self.see(storage.name, None)
            raise
        self.see(storage.name, stat)
        return stat

    def read(self, storage: Reader, pace: Pace = unpaced) -> Stat | None:
        """Look at the copy and, if it has the file's size and is online, read it. Return how it looks.

        One that fails twice running is noted as unreadable, unless the storage is down or only refuses us.
        """
        for is_second_try in (False, True):
            if not (stat := self.look(storage)) or stat.size != self.file.size:
                break
            try:
                if storage.is_offline(self.file.name_at(storage.name)):
                    self._ask_for_checksum(storage, stat)
                else:
                    self.read_through(storage, stat, pace)
                break
            except StorageError as error:
                if error.outage:
                    raise
                if not self.look(storage):  # a parcel has just removed it
                    return None
                if error.permanent or not _is_the_copys_fault(error):
                    raise
                if is_second_try:
                    self.see(storage.name, None, failure=ReadFailure.LASTING)
                    raise
        return stat

    def read_through(self, storage: Reader, stat: Stat, pace: Pace = unpaced) -> None:
        for _ in self.blocks(storage, stat, pace):
            pass

    def blocks(self, storage: Reader, stat: Stat, pace: Pace = unpaced) -> Generator[bytes]:
        """Yield the blocks of a copy that looks like `stat`, and then note their checksums. Raises if it changes."""
        se, name, hasher = storage.name, self.file.name_at(storage.name), self.hasher()
        try:
            with closing(storage.read(name, stat.size, pace)) as blocks:
                for block in blocks:
                    hasher.add(block)
                    if hasher.size > stat.size:
                        break
                    yield block
        except StorageError as error:
            if _is_the_copys_fault(error):
                self.see(se, None, failure=ReadFailure.PASSING)
            raise
        is_unchanged = storage.look(name) == stat
        if is_unchanged and hasher.size == stat.size:
            self.see(se, stat, hasher.checksums)
            return
        if is_unchanged:
            self.see(se, None, failure=ReadFailure.PASSING)
        raise StorageError(se, Why.CHANGING(se=se))

    def hasher(self) -> Hasher:
        """Take the MD5 too, if a list or a dump has given one that no read has confirmed."""
        file = self.file
        is_dumped = file.md5 is not None and not any(replica.was_verified for replica in file.replicas.values())
        return Hasher(with_md5=is_dumped or file.unconfirmed.md5 is not None)

    def _ask_for_checksum(self, storage: Reader, stat: Stat) -> None:
        """Take the adler32 that a tape system keeps as evidence against a copy, or as the first word on a sole one.

        It dates from the write, and does not tell all files apart, so it never shows that two copies are alike.
        """
        se, file = storage.name, self.file
        if se in file.good and (adler32 := storage.offline_checksum(file.name_at(se))) is not None:
            kept = Checksums(adler32)
            if file.checksums.contradicts(kept) or (not file.checksums and len(file.replicas) == 1):
                self.see(se, stat, kept)

    def _note(self, sighting: Sighting) -> None:
        self.sightings.append(sighting)
        self.file = self.file.after(sighting, clock.now())


def _is_the_copys_fault(error: StorageError) -> bool:
    return not error.outage and error.reason.code not in _NOT_THE_COPYS_FAULT
