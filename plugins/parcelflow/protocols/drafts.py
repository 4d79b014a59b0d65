"""A copy on its way to its real name."""

import posixpath
import time
from contextlib import suppress
from datetime import datetime

import xxhash

from parcelflow.model.clock import Id
from parcelflow.model.errors import StorageError
from parcelflow.model.files import Stat
from parcelflow.model.lfn import TEMPORARY_PREFIX
from parcelflow.model.reason_codes import Why
from parcelflow.protocols import progress, reading
from parcelflow.protocols.folders import KnownFolders
from parcelflow.protocols.primitives import Primitives, Writer
from parcelflow.protocols.retries import PAUSES


def temporary_name(lfn: str, attempt: Id) -> str:
    return f"{lfn.rpartition('/')[0]}/{TEMPORARY_PREFIX}{attempt.hex()}-{xxhash.xxh3_64_hexdigest(lfn.encode())}"


class Draft:
    """A copy being written, under a name that belongs to one attempt and no other.

    It gets its bytes from `write`, or else from `copy_from`. It ends with `publish` or `discard`.
    """

    def __init__(self, storage: Primitives, lfn: str, attempt: Id, size: int, folders: KnownFolders | None) -> None:
        self.modified: datetime | None = None  # to be kept, where the storage can set it
        self.pace_of_reading_back: reading.Pace = reading.unpaced
        self._name = temporary_name(lfn, attempt)
        self._storage, self._lfn, self._size = storage, lfn, size
        self._prepare = folders.prepare if folders else storage._prepare_directory
        self._writer: Writer | None = None
        self._measured: tuple[int, int] | None = None
        self._begun = False

    def write(self, block: bytes) -> None:
        with self._storage._errors("write to"):
            self._open().write(block)

    def copy_from(self, source: Primitives, original: Stat) -> int | None:
        """Have the servers make the copy between themselves, and return its adler32.

        The result is None where the servers prove the copy equal to `original` by a digest of their own.
        """
        storage = self._storage
        source.used_for.add("read from")
        with storage._errors("write to"):
            path = self._begin()
            storage._copy_from(source, source._path(self._lfn), path)
            self._measured = storage._server_checksum(path)
        if not self._measured:
            raise storage.error(Why.NO_SERVER_CHECKSUM)
        return self._measured[1]

    def publish(self, checksum: int | None) -> Stat:
        """Verify the copy and, if it is right, give it its real name, unless something has that."""
        storage = self._storage
        with storage._errors("write to"):
            draft, path = storage._path(self._name), storage._path(self._lfn)
            if not self._measured:
                self._open().close()
                self._measured = storage._server_checksum(draft) or self._read_back(draft)
            self._verify(*self._measured, checksum)
            if self.modified:
                storage._set_modified(draft, self.modified)
            progress.current().check()
            storage._rename(draft, path)
            for pause in PAUSES:  # a redirector that has just been asked for the name takes a moment to learn of it
                with suppress(FileNotFoundError):
                    return storage._stat(path)
                time.sleep(pause)
            return storage._stat(path)

    def discard(self) -> None:
        """Delete the draft. Errors are ignored: a leftover wastes space, but is never taken for a file."""
        with suppress(Exception):  # whatever made us give up may well strike again
            if self._writer:
                self._writer.abort()
        with suppress(StorageError), self._storage._errors("write to"):
            if self._begun:
                self._storage._unlink(self._storage._path(self._name))

    def _begin(self) -> str:
        path = self._storage._path(self._name)
        self._prepare(posixpath.dirname(path))
        self._begun = True
        return path

    def _open(self) -> Writer:
        if self._writer is None:
            path = self._begin()
            try:
                self._writer = self._storage._create(path, self._size)
            except FileNotFoundError:  # its directory was known, and has been pruned since
                self._storage._prepare_directory(posixpath.dirname(path))
                self._writer = self._storage._create(path, self._size)
        return self._writer

    def _read_back(self, path: str) -> tuple[int, int]:
        return reading.measure(self._storage, path, self._size, self.pace_of_reading_back)

    def _verify(self, size: int, found: int, checksum: int | None) -> None:
        if (size, found) != (self._size, checksum):
            raise self._storage.error(Why.NOT_STORED, size=size, expected=self._size, found=found)
