"""`doctor --thorough`: trying all that we need of a storage element, in a folder of our own that is then removed."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from zlib_ng import zlib_ng

from parcelflow.model import clock
from parcelflow.model.errors import ParcelflowError, StorageError
from parcelflow.model.files import Place, Stat
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.background import PIECE
from parcelflow.protocols.base import TRIAL_PREFIX, Storage
from parcelflow.protocols.tape_client import TapeClient
from parcelflow.runtime import Runtime

_NAMES = ("a b", "a+b", "run=7", "a&b", "%41", "é", "'a'", "[a]", "#1", "a?b")
_REFUSED_BY_US = (Why.UNUSABLE_CHARACTER.name, Why.NAME_BEYOND_DOOR.name)
_SMALL = b"parcelflow doctor"
_COARSEST_CLOCK = 1.1  # seconds
_NEEDS_RIGHTS = "a token needs the scopes storage.read, storage.create and storage.modify"


class MisbehaviourError(ParcelflowError):
    """The storage has answered, and wrongly. The message says what to do about it."""


class Trial:
    """Each check returns what it has found, or raises. They are independent, so one that fails hides no other."""

    def __init__(self, runtime: Runtime, se: str) -> None:
        self._runtime, self._storage = runtime, runtime.open_storage(se)
        self._folder = f"{self._storage.element.lfn_prefix.rstrip('/')}/{TRIAL_PREFIX}{clock.new_id().hex()}"
        self._written: list[str] = []
        if self._storage.is_remote:  # as its first copy would
            runtime.storages.in_time(se, _create_root_if_new)

    def checks(self) -> Iterator[tuple[str, Callable[[], str]]]:
        yield "small files", self._small_files
        yield "large files", self._large_files
        yield "names", self._names
        yield "overwriting", self._overwriting
        yield "changes", self._changes
        yield "checksums", self._checksums
        yield "removal", self._removal
        for other, element in self._runtime.installation.storage.items() if self._storage.element.third_party else ():
            if element.third_party and element.url and other != self._storage.name:
                yield f"third-party copy from {other}", partial(self._third_party_copy, other)
        if self._storage.tape and self._storage.element.asks_tape:
            yield "places", partial(self._places, self._storage.tape)
            yield "recalls", partial(self._recalls, self._storage.tape)

    def clear_up(self) -> str:
        storage = self._storage
        try:
            for lfn in self._written:
                with suppress(StorageError):  # the folder then stays, which is reported
                    storage.delete(lfn)
            for folder in sorted({lfn.rpartition("/")[0] for lfn in self._written} | {self._folder}, reverse=True):
                with suppress(StorageError):
                    storage.prune(folder)
            _require(not storage.has_directory(self._folder), "it is still there")
        except ParcelflowError as error:
            raise MisbehaviourError(f"cannot remove {self._folder}: {error}; delete it by hand") from error
        return "the folder of these checks is gone"

    def _put(self, name: str, content: bytes = _SMALL) -> tuple[str, Stat]:
        self._written.append(lfn := f"{self._folder}/{name}")
        self._storage.put(lfn, content)
        self._storage.sync([lfn])
        if not (stat := self._storage.look(lfn)):
            raise MisbehaviourError("a file that was just written is not there; turn off any cache before the server")
        return lfn, stat

    def _round_trip(self, name: str, content: bytes) -> str:
        lfn, _ = self._put(name, content)
        _require(b"".join(self._storage.read(lfn, len(content))) == content, "a file came back with other bytes")
        return lfn

    def _small_files(self) -> str:
        self._round_trip("empty", b"")
        self._round_trip("small", _SMALL)
        return "they come back whole, empty ones too"

    def _large_files(self) -> str:
        lfn = self._round_trip("large", content := random.randbytes(PIECE + 1000))
        _require(self._storage.read_part(lfn, 5, 50) == content[5:50], "a part of a file came back with other bytes")
        is_slow = self._storage.is_remote and not self._storage.reads_ranges
        return "they come back whole" + ", but in one stream, because the server has no ranges" * is_slow

    def _names(self) -> str:
        written, refused = dict[str, Stat](), []
        for name in _NAMES:
            try:
                written.update([self._put(f"names/{name}/{name}")])
            except StorageError as error:
                if error.reason.code not in _REFUSED_BY_US:
                    raise
                refused.append(name)
        listed = dict(self._storage.walk(f"{self._folder}/names", omit=lambda _: None))
        if wrong := sorted(lfn.rpartition("/")[2] for lfn in listed.keys() ^ written.keys()):
            raise MisbehaviourError(f"its listing mistakes {', '.join(wrong)}; use another of the server's protocols")
        is_alike = all(listed[lfn].stamp == stat.stamp for lfn, stat in written.items())
        _require(is_alike, "a listing and a look disagree about a file; turn off any cache before the server")
        return "they are listed as they were written" + (
            f"; those like {' '.join(refused)} are refused" * bool(refused)
        )

    def _overwriting(self) -> str:
        lfn, _ = self._put("taken")
        with suppress(StorageError):
            self._storage.put(lfn, b"something else")
        _require(b"".join(self._storage.read(lfn)) == _SMALL, "a copy replaced a file; do not write to this storage")
        return "a copy does not replace a file"

    def _changes(self) -> str:
        lfn, before = self._put("changed")
        self._storage.delete(lfn)
        time.sleep(_COARSEST_CLOCK)
        is_seen = self._put("changed", _SMALL.upper())[1].stamp != before.stamp
        _require(is_seen, "a file that was rewritten looks as before; turn off any cache, or set `remove: false`")
        return "a file that is rewritten shows it"

    def _checksums(self) -> str:
        storage = self._storage
        if (found := storage.recorded_checksum(self._put("summed")[0])) is None:
            if storage.element.third_party and not storage.stamp_is_digest:
                raise storage.error(Why.NO_SERVER_CHECKSUM)
            return "copies are verified by their ETags" if storage.stamp_is_digest else "copies are read back"
        _require(found == zlib_ng.adler32(_SMALL), "the server gives a wrong adler32; have the site see to it")
        return "copies are verified by the server's adler32"

    def _removal(self) -> str:
        lfn, stat = self._put("removed")
        try:
            self._storage.delete_if(lfn, stat, clock.new_id(), lambda: None, zlib_ng.adler32(_SMALL))
        except StorageError as error:
            if not error.permanent:
                raise
            raise MisbehaviourError(f"{error}; {_NEEDS_RIGHTS}") from error
        _require(not self._storage.look(lfn), "a deleted file is still there; turn off any cache before the server")
        return "a file can be removed"

    def _third_party_copy(self, other: str) -> str:
        """The other element's id file is fetched, so that nothing has to be written there."""
        storage, source = self._storage, self._runtime.open_storage(other)
        if not storage.can_copy_from(source):
            return "files are streamed, because the servers cannot copy between themselves"
        original = source.has_directory(source.element.lfn_prefix) and source.look(source.id_file)
        if storage.stamp_is_digest or not original or source.id_file != storage.id_file:
            return "not tried, because its id file cannot serve as a sample"
        draft = storage.draft(source.id_file, clock.new_id(), original.size)
        try:
            _require(draft.copy_from(source, original) == source.checksum(source.id_file)[0], "the copy is different")
        finally:
            draft.discard()
        return "it works"

    def _places(self, tape: TapeClient) -> str:
        lfn, _ = self._put("located")
        found = tape.locate([lfn, absent := f"{self._folder}/absent"])
        if not (location := found.get(lfn)) or not (location.place and location.place.is_online):
            said = location and (location.failure or location.place)
            raise MisbehaviourError(f"of a new file it says: {said or 'nothing'}; try another driver, or ask the site")
        _require(absent in found and found[absent].place is Place.LOST, "it finds an absent file")
        return f"it says {location.place} of a new file; its migration is not waited for"

    def _recalls(self, tape: TapeClient) -> str:
        if self._storage.stamp_is_digest:
            return "not tried, because a cold object is paid for by the month"
        lfn, _ = self._put("recalled")
        try:
            asked, ticket = tape.recall([lfn])
            tape.locate(asked, ticket)
            tape.release(asked, ticket)
        except StorageError as error:
            raise MisbehaviourError(f"{error}; ask the site for the right to stage, such as storage.stage") from error
        return "a recall is accepted, followed and released"


def _create_root_if_new(storage: Storage) -> None:
    if not storage.has_directory(storage.element.lfn_prefix):
        storage.create_root()


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise MisbehaviourError(otherwise)
