"""A copy on its way to its real name, and the directories that it goes to."""

import os
import posixpath
import threading
from collections.abc import Callable, Generator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import lru_cache

import xxhash

from parcelflow.model.clock import Id
from parcelflow.model.errors import StorageError
from parcelflow.model.files import Permissions, Stat
from parcelflow.model.lfn import TEMPORARY_PREFIX, is_version
from parcelflow.model.locations import VERSIONS
from parcelflow.model.reason_codes import Why
from parcelflow.protocols import progress, reading
from parcelflow.protocols.primitives import Primitives, Writer

HIDDEN_PREFIX = f"{TEMPORARY_PREFIX}going-"

PRIVATE = Permissions(0o700)
"""Of the folders whose files have left their own folders, and those folders' permissions, behind."""
_LONGEST_NAME = 255  # bytes, on most file systems
_MOST_REMEMBERED = 4096


@dataclass
class _Folder:
    lock: threading.Lock = field(default_factory=threading.Lock)
    is_new: bool | None = None
    is_prepared: bool = False


class KnownFolders:
    """What it knows may be out of date. That is safe, because publishing a copy never replaces a file."""

    def __init__(self, storage: Primitives) -> None:
        self._storage = storage
        self._folder = lru_cache(_MOST_REMEMBERED)(lambda _path: _Folder())

    def is_in_new_folder(self, lfn: str) -> bool:
        """Say whether the file's directory was absent when it was first asked about. The name is then free."""
        path = posixpath.dirname(self._storage._path(lfn))
        if (folder := self._folder(path)).is_new is None:
            with self._storage._errors("look at"), folder.lock:
                if folder.is_new is None:
                    folder.is_new = not self._storage._is_directory(path)
        return folder.is_new

    def prepare(self, path: str, make: Callable[[], None]) -> None:
        """Call `make`, unless that has been done for this directory."""
        if not (folder := self._folder(path)).is_prepared:
            with folder.lock:
                if not folder.is_prepared:
                    make()
                    folder.is_prepared = True


def temporary_name(lfn: str, attempt: Id) -> str:
    return f"{lfn.rpartition('/')[0]}/{TEMPORARY_PREFIX}{attempt.hex()}-{xxhash.xxh3_64_hexdigest(lfn.encode())}"


def hidden_name(lfn: str, attempt: Id) -> str:
    """Return the name that a copy has for a moment before it is deleted. Unlike a draft, it may have to be put back."""
    folder, _, name = lfn.rpartition("/")
    start = f"{HIDDEN_PREFIX}{attempt.hex()}-"
    if len(f"{start}{name}".encode()) > _LONGEST_NAME:
        name = xxhash.xxh3_64_hexdigest(name.encode())
    return f"{folder}/{start}{name}"


class Draft:
    """A copy being written, under a name that belongs to one attempt and no other.

    It gets its bytes from `write`, or else from `copy_from`. It ends with `publish` or `discard`.
    """

    def __init__(self, storage: Primitives, lfn: str, attempt: Id, size: int, folders: KnownFolders | None) -> None:
        self.modified: int | None = None  # in nanoseconds. To be kept, where the storage can set it
        self.permissions: Permissions | None = None  # likewise. They must be given before the first byte
        self.folder_permissions: Mapping[str, Permissions] = {}  # for the folders that it has to make, by their LFNs
        self.sha256: str | None = None  # to be stored with the file, where the storage can, if it is known in time
        self.pace_of_reading_back: reading.Pace = reading.unpaced
        self._storage, self._lfn, self._size, self._folders = storage, lfn, size, folders or KnownFolders(storage)
        self._name = temporary_name(lfn, attempt)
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
            if self.modified is not None:
                storage._set_modified(draft, self.modified)
            storage._set_permissions(draft, self._safe_permissions())
            progress.current().check()
            before = None if storage.is_remote else storage._stat(draft)
            storage._rename(draft, path)
            stat = storage._stat_after_rename(path)
        if stat.size != self._size or (before and stat.modified != before.modified):
            raise storage.error(Why.CHANGING)  # somebody wrote to it the moment it had its name
        return stat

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
        self._folders.prepare(path.rpartition("/")[0], self._make_folder)
        self._begun = True
        return path

    def _open(self) -> Writer:
        if self._writer is None:
            storage, path = self._storage, self._begin()
            create = storage._create_private if self.permissions or storage.element.mode else storage._create
            try:
                self._writer = create(path, self._size)
            except FileNotFoundError:  # its directory was known, and has been pruned since
                self._make_folder()
                self._writer = create(path, self._size)
        return self._writer

    def _safe_permissions(self) -> Permissions | None:
        """Keep out whom the source's folders do, in case ours were there already and let them in."""
        if is_version(self._lfn):  # its folder is private
            return self.permissions
        if not (self.permissions and (kept_out := self.permissions.kept_out_by(self.folder_permissions.values()))):
            return self.permissions
        ours = self._storage.folder_permissions(filter(self._storage.element.can_hold, self.folder_permissions))
        alike = (
            p for name, p in ours.items() if not p.admits_strangers_to(self.folder_permissions[name], os.geteuid())
        )
        let_in = kept_out & ~self.permissions.kept_out_by(alike)
        return self.permissions._replace(mode=self.permissions.mode & ~let_in)

    def _make_folder(self) -> None:
        storage = self._storage
        held = filter(storage.element.can_hold, self.folder_permissions)
        permissions = {storage._directory_path(folder): self.folder_permissions[folder] for folder in held}
        permissions[storage._path(f"{storage._prefix}/{VERSIONS}")] = PRIVATE
        storage._prepare_directory(posixpath.dirname(storage._path(self._name)), permissions)

    def _read_back(self, path: str) -> tuple[int, int]:
        return reading.measure(self._storage, path, self._size, self.pace_of_reading_back)

    def _verify(self, size: int, found: int, checksum: int | None) -> None:
        if (size, found) != (self._size, checksum):
            raise self._storage.error(Why.NOT_STORED, size=size, expected=self._size, found=found)


def fill(
    drafts: Mapping[str, Draft], blocks: Generator[bytes], publish: Callable[[str], object]
) -> dict[str, StorageError]:
    """Write the blocks to each draft, and `publish` it by its key. Every draft that is not published is discarded.

    A draft that fails stops no other, and its error is returned. An error of the blocks is raised.
    """
    errors, published = dict[str, StorageError](), set[str]()
    try:
        with closing(blocks):
            for block in blocks:
                for key in drafts.keys() - errors.keys():
                    try:
                        drafts[key].write(block)
                    except StorageError as error:
                        errors[key] = error
                if drafts and len(errors) == len(drafts):
                    break
        for key in [key for key in drafts if key not in errors]:
            try:
                publish(key)
                published.add(key)
            except StorageError as error:
                errors[key] = error
    finally:
        for key in drafts.keys() - published:
            drafts[key].discard()
    return errors
