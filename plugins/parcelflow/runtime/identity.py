"""Making sure that a storage element is the place that it was, and not an empty mount point or another disk."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice

from parcelflow.contracts.catalogue import Catalogue
from parcelflow.contracts.tape import Location
from parcelflow.database import elements, names
from parcelflow.database.connection import Database
from parcelflow.database.elements import ElementRecord
from parcelflow.model import clock
from parcelflow.model.batching import batched
from parcelflow.model.errors import StorageError
from parcelflow.model.files import Omission, Place
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import NO_REASON
from parcelflow.protocols.base import ID_FILE, Storage
from parcelflow.protocols.storages import Storages

_WITNESSES = 3
"""How many catalogued copies stand in for an id."""
_MOST_WALKED, _MOST_LOOKED_AT = 2000, 100


@dataclass(frozen=True)
class Identities:
    db: Database
    storages: Storages
    catalogue: Catalogue
    writes: bool = True  # if not, it changes neither the storage nor the database

    def confirm(self, se: str, seconds: float | None = None) -> None:
        """Raise a StorageError that is an outage, unless `se` answers as itself. Either result is recorded."""
        if not self.storages.elements[se].url:
            return
        everyone = self.db.read(elements.every)
        known = everyone.get(se, ElementRecord())
        prefix = self.storages.elements[se].lfn_prefix
        try:
            mounts = self._mounts(se, known, seconds)
            if known.prefix and known.prefix != prefix:
                self._require_same_files(se, known.prefix, seconds)
            if known.id:
                self._require_id(se, known.id, seconds)
            else:
                self._recognise(se, everyone, seconds)
        except StorageError as error:
            if known.outage.key != error.reason.key:
                self._save(se, Outage=error.reason, Since=known.since or clock.now())
            raise StorageError(se, error.reason, outage=True) from error
        if known.since or known.prefix != prefix or mounts != known.mounts:
            self._save(se, Outage=NO_REASON, Since=None, Prefix=prefix, Mounts=mounts)

    def locate(self, se: str, lfns: Collection[str], ticket: str = "") -> dict[str, Location]:
        """Ask the tape system of `se` where files are. A loss is believed only if the element is still itself."""
        stored_as = self.db.read(names.on_storage, se, lfns)
        answers = self.storages.ask_tape(se, lambda tape: tape.locate([*stored_as.values()], ticket))
        found = {lfn: answers[name] for lfn, name in stored_as.items() if name in answers}
        if any(location.place is Place.LOST for location in found.values()):
            self.confirm(se)
        return found

    def _mounts(self, se: str, known: ElementRecord, seconds: float | None) -> Sequence[str]:
        """Raise unless a directory has its root and its mounts, and return the mounts to remember."""
        if self.storages.kind(se).is_remote:
            return known.mounts
        mounts = self.storages.in_time(se, lambda storage: storage.check_mounts(known.mounts), seconds)
        if not known.id:
            self._require_root(se, seconds)
        return mounts

    def _require_same_files(self, se: str, before: str, seconds: float | None) -> None:
        """Check a new lfn_prefix: every catalogued copy must have a name under it, and a few must be found."""
        element, changed = self.storages.elements[se], StorageError(se, Why.OTHER_PREFIX(se=se, before=before))
        if not all(element.can_hold(file.lfn) for files in self.catalogue.find(before, [se]) for file in files):
            raise changed
        try:
            self._witnesses(se, seconds)
        except StorageError as error:
            raise changed if error.reason.code == Why.COPIES_ABSENT.name else error from None

    def _require_id(self, se: str, expected: str, seconds: float | None) -> None:
        has_tape = self.storages.elements[se].tape_system is not None
        if has_tape and self.storages.in_time(se, lambda storage: storage.has_id_marker(expected), seconds):
            return None
        if has_tape and self.storages.in_time(se, Storage.is_id_offline, seconds):
            self._witnesses(se, seconds)
            return self._mark_if_tape(se, expected, seconds)
        found = self.storages.in_time(se, Storage.read_id, seconds)
        if found is None:
            self._require_root(se, seconds)
            raise StorageError(se, Why.NO_ID(se=se, file=ID_FILE, id=expected))
        if found != expected:
            raise StorageError(se, Why.OTHER_ID(se=se))
        self._mark_if_tape(se, expected, seconds)

    def _mark_if_tape(self, se: str, id_: str, seconds: float | None) -> None:
        element = self.storages.elements[se]
        if element.tape_system and element.write and self.writes:
            with suppress(StorageError):  # the id file then goes on being read
                self.storages.in_time(se, lambda storage: storage.write_id_marker(id_), seconds)

    def _recognise(self, se: str, everyone: Mapping[str, ElementRecord], seconds: float | None) -> None:
        """Give an id to an SE that has none stored, if it holds what the catalogue says. An id in its root is kept."""
        element, found = self.storages.elements[se], None
        is_offline = element.asks_tape and self.storages.in_time(se, Storage.is_id_offline, seconds)
        try:
            found = None if is_offline else self.storages.in_time(se, Storage.read_id, seconds)
        except StorageError as error:
            if not error.permanent:
                raise
        for twin in (other for other, known in everyone.items() if found and known.id == found):
            raise StorageError(se, Why.ONE_PLACE(se=se, other=twin, file=ID_FILE))
        old = everyone.get(se, ElementRecord()).witnesses
        witnesses = old if old and len(self._present(se, old, seconds)) == len(old) else self._witnesses(se, seconds)
        if not (found or is_offline) and element.write and self.writes:
            found = self.storages.in_time(se, _new_id, seconds)
        if found or witnesses != old:
            self._save(se, ElementID=found or None, Witnesses=list(witnesses))
        if found:
            self._mark_if_tape(se, found, seconds)

    def _witnesses(self, se: str, seconds: float | None) -> Sequence[str]:
        """Return a few catalogued copies that are really at `se`, or raise if too few are."""
        prefix, unread = self.storages.elements[se].lfn_prefix, list[Omission]()
        if not (listed := self.catalogue.usage(se, prefix).files):
            return ()
        self._require_root(se, seconds)
        walk = self.storages[se].walk(prefix, omit=unread.append)
        found, walked = list[str](), 0
        while walked < _MOST_WALKED and len(found) < _WITNESSES:
            if not (sizes := self.storages.in_time(se, lambda _: dict(islice(walk, _MOST_LOOKED_AT)), seconds)):
                break
            files, walked = self.catalogue.files(sizes).values(), walked + len(sizes)
            found += [file.lfn for file in files if se in file.replicas and file.size == sizes[file.lfn].size]
        # Searching another system's catalogue is dear, and needless if the walk saw everything.
        if len(found) < _enough(listed) and (unread or walked >= _MOST_WALKED or self.catalogue.registers_sightings):
            good = (
                file.name_at(se) for files in self.catalogue.find(prefix, [se]) for file in files if se in file.good
            )
            listed = len(some := list(islice(good, _MOST_LOOKED_AT)))
            found = self._present(se, some, seconds)
        if len(found) < _enough(listed):
            raise StorageError(se, Why.COPIES_ABSENT(se=se))
        return tuple(found[:_WITNESSES])

    def _present(self, se: str, lfns: Iterable[str], seconds: float | None) -> list[str]:
        looks = (self.storages.in_time(se, partial(_there, some), seconds) for some in batched(lfns, 10))
        return list(islice((lfn for there in looks for lfn in there), _WITNESSES))

    def _require_root(self, se: str, seconds: float | None) -> None:
        if not self.storages.in_time(se, lambda storage: storage.has_directory(storage.element.lfn_prefix), seconds):
            raise StorageError(se, Why.NO_ROOT(se=se, root=self.storages.roots[se]))

    def _save(self, se: str, **columns: object) -> None:
        if self.writes:
            self.db.write(elements.save, se, **columns)


def _enough(listed: int) -> int:
    return min(_WITNESSES, (listed + 1) // 2)


def _there(lfns: Sequence[str], storage: Storage) -> list[str]:
    return [lfn for lfn in lfns if storage.look(lfn)]


def _new_id(storage: Storage) -> str | None:
    """Write an id file and return the id, or None if it cannot be written.

    If another process is first, its id holds.
    """
    with suppress(StorageError):
        storage.write_id(clock.new_id())
    with suppress(StorageError):
        return storage.read_id()
    return None
