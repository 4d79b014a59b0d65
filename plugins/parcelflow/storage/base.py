"""A storage element behind any fsspec file system."""

import errno
import posixpath
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import IO, Any

import xxhash
from zlib_ng import zlib_ng

from parcelflow.model.clock import Id
from parcelflow.model.elements import Element
from parcelflow.model.errors import StorageError
from parcelflow.model.files import Stat
from parcelflow.model.lfn import TEMPORARY_PREFIX

BLOCK = 1 << 20

_PERMANENT = (PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError)
_PERMANENT_ERRNOS = (errno.ENAMETOOLONG, errno.EFBIG, errno.ELOOP, errno.EILSEQ)


class Storage:
    """Every method raises StorageError, and nothing else, when the storage does not answer.

    Only fsspec's single-file calls are used: `rm`, `copy` and `mv` expand patterns, and `exists`
    turns a timeout into False.
    """

    def __init__(self, name: str, element: Element, fs: Any, root: str) -> None:
        self.name = name
        self.element = element
        self._fs = fs
        self._root = root.rstrip("/")

    def look(self, lfn: str) -> Stat | None:
        with self._errors("look at"):
            try:
                return self._stat(self._path(lfn))
            except (FileNotFoundError, NotADirectoryError):
                self._require_root()
                return None

    def read(self, lfn: str) -> Iterator[bytes]:
        with self._errors("read from"), self._fs.open(self._path(lfn), "rb") as source:
            while block := source.read(BLOCK):
                yield block

    def checksum(self, lfn: str) -> tuple[int, Stat]:
        """The adler32 of a file that did not change while it was read."""
        before, value = self.look(lfn), 1
        for block in self.read(lfn):
            value = zlib_ng.adler32(block, value)
        if before is None or self.look(lfn) != before:
            raise StorageError(self.name, f"the file changed while it was read at {self.name}")
        return value, before

    def has_directory(self, directory: str) -> bool:
        with self._errors("list"):
            try:
                return bool(self._fs.info(self._directory_path(directory))["type"] == "directory")
            except FileNotFoundError:
                return False

    def walk(self, directory: str, after: str | None = None) -> Iterator[tuple[str, Stat]]:
        """The regular files below `directory` and beyond `after`, always in the same order."""
        with self._errors("list"):
            yield from self._walk(directory.rstrip("/"), after.split("/") if after else [])

    def draft(self, lfn: str, attempt: Id) -> "Draft":
        return Draft(self, lfn, attempt)

    def sync(self, lfns: Collection[str]) -> None:
        """Make files durable. A remote server has done so before it acknowledges a write."""

    def delete(self, lfn: str) -> None:
        """A file that is already gone is a success."""
        with self._errors("remove from"):
            try:
                self._unlink(self._path(lfn))
            except (FileNotFoundError, NotADirectoryError):
                self._require_root()

    def create_root(self) -> None:
        with self._errors("write to"):
            self._fs.makedirs(self._root or "/", exist_ok=True)

    def space(self) -> tuple[int, int] | None:
        """Free and total bytes, where the storage reports them."""
        return None

    @property
    def volume(self) -> object:
        """Equal for elements that draw on the same free space."""
        return self.name

    def _walk(self, directory: str, after: list[str]) -> Iterator[tuple[str, Stat]]:
        try:
            entries = self._list(self._directory_path(directory))
        except FileNotFoundError:  # removed since its parent was listed
            return
        for name, is_directory in sorted(entries):
            lfn = f"{directory}/{name}"
            parts = lfn.split("/") if after else []
            if name.startswith(TEMPORARY_PREFIX) or parts < after[: len(parts)]:
                continue
            if is_directory:
                yield from self._walk(lfn, after if parts == after[: len(parts)] else [])
            elif not after or parts != after:
                with suppress(FileNotFoundError):
                    yield lfn, self._stat(self._directory_path(lfn))

    def _path(self, lfn: str) -> str:
        if not self.element.can_hold(lfn) or "/../" in f"{lfn}/":
            raise StorageError(self.name, f"the LFN is outside the lfn_prefix of {self.name}", permanent=True)
        return self._directory_path(lfn)

    def _directory_path(self, directory: str) -> str:
        return (self._root + directory.removeprefix(self.element.lfn_prefix.rstrip("/"))).rstrip("/") or "/"

    def _require_root(self) -> None:
        """An unmounted disk must not pass for one that has lost every file."""
        if not self.has_directory(self.element.lfn_prefix):
            raise StorageError(self.name, f"the root directory of {self.name} is missing", self._root)

    def _stat(self, path: str) -> Stat:
        self._fs.invalidate_cache()
        info = self._fs.info(path)
        if info["type"] != "file" or info.get("islink"):
            raise self._not_a_file()
        when = info.get("mtime") or self._fs.modified(path)
        modified = when.astimezone(UTC) if isinstance(when, datetime) else datetime.fromtimestamp(when, UTC)
        return Stat(info["size"], modified, f"{info['size']}:{modified.timestamp()}")

    def _list(self, path: str) -> list[tuple[str, bool]]:
        self._fs.invalidate_cache()
        return [
            (posixpath.basename(entry["name"].rstrip("/")), entry["type"] == "directory")
            for entry in self._fs.ls(path, detail=True)
            if entry["type"] in ("file", "directory") and not entry.get("islink")
        ]

    def _make_directory(self, path: str) -> None:
        self._require_root()
        self._fs.makedirs(path, exist_ok=True)

    def _rename(self, draft: str, path: str) -> None:
        self._require_absent(path)
        self._fs.cp_file(draft, path)
        self._fs.rm_file(draft)

    def _require_absent(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._stat(path)
            raise self._name_taken()

    def _unlink(self, path: str) -> None:
        self._fs.rm_file(path)

    def _name_taken(self) -> StorageError:
        # Not permanent: the next attempt adopts that file if it matches.
        return StorageError(self.name, f"a file appeared at {self.name} during the copy")

    def _not_a_file(self) -> StorageError:
        return StorageError(self.name, f"a link or directory has this name at {self.name}", permanent=True)

    @contextmanager
    def _errors(self, verb: str) -> Iterator[None]:
        try:
            yield
        except StorageError:
            raise
        except Exception as error:  # each fsspec implementation raises its own kinds
            number = getattr(error, "errno", None)
            why = getattr(error, "strerror", None) or type(error).__name__
            permanent = isinstance(error, _PERMANENT) or number in _PERMANENT_ERRNOS
            cause = f"cannot {verb} {self.name}: {why}"
            raise StorageError(self.name, cause, str(error), permanent=permanent) from error


class Draft:
    """A copy being written, under a name that belongs to one attempt and no other."""

    def __init__(self, storage: Storage, lfn: str, attempt: Id) -> None:
        digest = xxhash.xxh3_64_hexdigest(lfn.encode())
        self._name = f"{posixpath.dirname(lfn).rstrip('/')}/{TEMPORARY_PREFIX}{attempt.hex()}-{digest}"
        self._storage = storage
        self._lfn = lfn
        self._file: IO[bytes] | None = None

    def write(self, block: bytes) -> None:
        storage = self._storage
        with storage._errors("write to"):
            if self._file is None:
                path = storage._path(self._name)
                storage._make_directory(posixpath.dirname(path))
                self._file = storage._fs.open(path, "wb")
            self._file.write(block)

    def publish(self, size: int, checksum: int) -> Stat:
        """Read the copy back and, if it is right, give it its real name, unless something has that."""
        storage = self._storage
        self.write(b"")
        with storage._errors("write to"):
            assert self._file is not None
            self._file.close()
            found, stat = storage.checksum(self._name)
            if (stat.size, found) != (size, checksum):
                detail = f"{stat.size:,} of {size:,} bytes, adler32 {found:08x} for {checksum:08x}"
                raise StorageError(storage.name, f"{storage.name} did not store what was written", detail)
            storage._rename(storage._path(self._name), storage._path(self._lfn))
            return storage._stat(storage._path(self._lfn))

    def discard(self) -> None:
        """As far as the storage allows: a leftover wastes space, but is never taken for a file."""
        with suppress(StorageError), self._storage._errors("write to"):
            if self._file is not None:
                self._file.close()
        with suppress(StorageError):
            self._storage.delete(self._name)
