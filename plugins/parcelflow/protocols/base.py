"""What every kind of storage element does alike. A kind supplies the few primitives at the end of `Storage`."""

import errno
import posixpath
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, Protocol

import xxhash
from zlib_ng import zlib_ng

from parcelflow.model.clock import Id, new_id, time_of
from parcelflow.model.elements import Element
from parcelflow.model.errors import StorageError
from parcelflow.model.files import Omission, Stat
from parcelflow.model.lfn import MAX_LFN_BYTES, TEMPORARY_PREFIX, is_under
from parcelflow.model.reason_codes import Why

BLOCK = 1 << 20
ID_FILE = f"{TEMPORARY_PREFIX}id"
ASIDE = f"{TEMPORARY_PREFIX}aside"

_PERMANENT = (PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError)
_PERMANENT_ERRNOS = (errno.ENAMETOOLONG, errno.EFBIG, errno.ELOOP, errno.EILSEQ)
_UNREACHABLE = (TimeoutError, ConnectionError)
_OUTAGE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.ESTALE, errno.EHOSTDOWN, errno.EHOSTUNREACH)
_WORTH_A_LISTING, _LOOKS_AT_ONCE = 16, 16
_RESPITE = 1.0
"""For this many seconds after an element did not answer, it is not asked: each file would wait out a timeout."""


class Writer(Protocol):
    def write(self, block: bytes, /) -> object: ...

    def close(self) -> None: ...


class Entry(NamedTuple):
    name: str
    is_directory: bool
    stat: Stat | None = None  # where the listing gives it
    is_link: bool = False


class Storage(ABC):
    """Every public method raises StorageError, and nothing else, when the storage does not do as asked."""

    def __init__(self, name: str, element: Element, root: str) -> None:
        self.name = name
        self.element = element
        self.used_for: set[str] = set()  # the verbs of its error messages
        self._root = root.rstrip("/")
        self._prefix = element.lfn_prefix.rstrip("/")
        self._unreachable: tuple[float, StorageError] | None = None

    def look(self, lfn: str) -> Stat | None:
        with self._errors("look at"):
            try:
                return self._stat(self._path(lfn))
            except (FileNotFoundError, NotADirectoryError):
                self._require_root()
                return None

    def look_at_many(self, lfns: Collection[str], *, expected: bool) -> dict[str, Stat | None]:
        """Look at many files.

        One listing answers for a directory with many of them, and the rest are asked in parallel.

        A listing can be incomplete, so a file that is `expected` is looked at before it is called missing.
        """
        found: dict[str, Stat | None] = {}
        for directory, some in groupby(sorted(lfns, key=posixpath.dirname), posixpath.dirname):
            if len(wanted := set(some)) >= _WORTH_A_LISTING:
                listed = {entry.name: entry.stat for entry in self._children(directory.rstrip("/"), [])}
                found |= {lfn: listed.get(lfn) for lfn in wanted if listed.get(lfn) or not (expected or lfn in listed)}
        with ThreadPoolExecutor(_LOOKS_AT_ONCE) as pool:
            rest = [lfn for lfn in lfns if lfn not in found]
            return found | dict(zip(rest, pool.map(self.look, rest), strict=True))

    def error(self, why: Why, *, permanent: bool = False, outage: bool = False, **fields: object) -> StorageError:
        return StorageError(self.name, why(se=self.name, **fields), permanent=permanent, outage=outage)

    def read(self, lfn: str) -> Iterator[bytes]:
        with self._errors("read from"):
            yield from self._read(self._path(lfn))

    def as_file(self, lfn: str, folder: Path) -> Path:
        """Return a local path at which to read the file. If need be, it is fetched into `folder`."""
        with (path := folder / "fetched").open("wb") as file:
            file.writelines(self.read(lfn))
        return path

    def checksum(self, lfn: str) -> tuple[int, Stat]:
        """Read the file and return its adler32 and stat. Raises if it changes while it is read."""
        before = self.look(lfn)
        with self._errors("read from"):
            value = self._read_checksum(self._path(lfn))
        if before is None or self.look(lfn) != before:
            raise self.error(Why.CHANGING)
        return value, before

    def has_directory(self, directory: str) -> bool:
        with self._errors("look at"):
            return self._is_directory(self._directory_path(directory))

    def walk(
        self, directory: str, after: str | None = None, omit: Callable[[Omission], None] | None = None
    ) -> Iterator[tuple[str, Stat]]:
        """Yield the regular files below `directory` and beyond `after`, always in the same order.

        `omit` is told of each link, and of each directory that cannot be read. Without it, the latter is an error.
        """
        last = after.split("/") if after else []
        todo = [Entry(directory.rstrip("/"), is_directory=True)]
        while todo:
            name, is_directory, stat, is_link = todo.pop()
            if is_directory:
                try:
                    todo += reversed(self._children(name, last))
                except StorageError as error:
                    if error.outage or not omit:
                        raise
                    omit(Omission(name or "/", error.reason))
            elif stat:
                yield name, stat
            elif is_link and omit:
                omit(Omission(name, None))

    def read_id(self) -> str | None:
        """Return what the id file in the root says, or None if there is none."""
        with self._errors("look at"):
            try:
                return next(self._read(self._path(self._id_file)), b"")[:100].decode(errors="replace").strip()
            except (FileNotFoundError, NotADirectoryError):
                return None

    def write_id(self, id_: Id) -> None:
        self.put(self._id_file, f"{id_.hex()}\n".encode())
        self.sync([self._id_file])

    def put(self, lfn: str, content: bytes) -> None:
        """Write a small file, unless something has its name."""
        draft = self.draft(lfn, new_id(), len(content))
        try:
            draft.write(content)
            draft.publish(zlib_ng.adler32(content))
        except StorageError:
            draft.discard()
            raise

    def draft(self, lfn: str, attempt: Id, size: int) -> "Draft":
        return Draft(self, lfn, attempt, size)

    def clear_leftovers(self, lfn: str, attempts: Collection[Id]) -> None:
        """Delete the temporary files that dead attempts left."""
        for attempt in attempts:
            self.delete(temporary_name(lfn, attempt))

    def sync(self, lfns: Collection[str]) -> None:  # noqa: B027
        """Make files durable. A server has done so before it acknowledges a write."""

    def delete(self, lfn: str) -> None:
        """Delete a file. It is no error if the file is already gone."""
        with self._errors("remove from"):
            try:
                self._unlink(self._path(lfn))
            except (FileNotFoundError, NotADirectoryError):
                self._require_root()

    def delete_if(self, lfn: str, attempt: Id, still_wanted: Callable[[], bool]) -> bool:
        """Delete a file unless `still_wanted` has become false by then, and say whether it went.

        A process can be frozen for any time between asking and deleting. So the file first gets a name of the
        attempt's own, and is put back if the answer is then no. Where renaming is refused, it is simply deleted.
        """
        hidden = temporary_name(lfn, attempt)
        if not still_wanted():
            return False
        if not self._hide(lfn, hidden):
            self.delete(lfn)
            return True
        deleted = False
        try:
            if still_wanted():
                self.delete(hidden)
                deleted = True
        finally:
            if not deleted:
                with self._errors("write to"):
                    self._rename(self._path(hidden), self._path(lfn))
        return deleted

    def aside_name(self, lfn: str, attempt: Id) -> str:
        return f"{self._prefix}/{ASIDE}/{time_of(attempt):%Y-%m-%d}-{attempt.hex()[-12:]}{lfn[len(self._prefix) :]}"

    def lfn_of_aside(self, name: str) -> str:
        """Return the LFN that `aside_name` made this name for."""
        return f"{self._prefix}/{name[len(self._prefix) :].split('/', 3)[3]}"

    def move(self, lfn: str, name: str) -> None:
        """Give a file a name that nothing else has or will be given."""
        with self._errors("remove from"):
            self._prepare_directory(posixpath.dirname(self._path(name)))
            self._move(self._path(lfn), self._path(name))

    def prune(self, directory: str) -> None:
        """Remove a directory if it is empty, and then each parent that this leaves empty. The root stays."""
        with self._errors("remove from"):
            while is_under(directory, self._prefix) and directory != "/":
                path = self._directory_path(directory)
                with suppress(FileNotFoundError):
                    if self._list(path) or not self._remove_directory(path):
                        return
                directory = posixpath.dirname(directory)

    def create_root(self) -> None:
        with self._errors("write to"):
            self._make_directories(self._root or "/")

    def space(self) -> tuple[int, int] | None:
        """Free and total bytes, where the storage reports them."""
        return None

    @property
    def volume(self) -> object:
        """Return a value that is equal for storage elements that draw on the same free space."""
        return self.name

    def close(self) -> None:  # noqa: B027
        """Release its connections."""

    @property
    def _id_file(self) -> str:
        return f"{self._prefix}/{ID_FILE}"

    def _children(self, directory: str, last: list[str]) -> list[Entry]:
        """Return a directory's entries after the file `last`, under their whole names and with their stats."""
        if len(directory.encode(errors="surrogateescape")) >= MAX_LFN_BYTES:
            raise StorageError(self.name, Why.TOO_DEEP(limit=MAX_LFN_BYTES))
        children = []
        with self._errors("list"), suppress(FileNotFoundError):  # it may have gone since its parent was listed
            for name, is_directory, stat, is_link in sorted(
                self._list(self._directory_path(directory)), key=lambda entry: entry[:2]
            ):
                lfn = f"{directory}/{name}"
                parts = lfn.split("/") if last else []
                passed = last and (parts < last[: len(parts)] or (parts == last and not is_directory))
                if not (passed or name.startswith(TEMPORARY_PREFIX)):
                    with suppress(FileNotFoundError):
                        stat = stat if stat or is_directory or is_link else self._stat(self._directory_path(lfn))
                        children.append(Entry(lfn, is_directory, stat, is_link))
        return children

    def _hide(self, lfn: str, name: str) -> bool:
        """Rename a file within its directory. False if it is gone, or the storage does not allow that."""
        try:
            with self._errors("remove from"), suppress(FileNotFoundError, NotImplementedError):
                self._move(self._path(lfn), self._path(name))
                return True
        except StorageError as error:
            if not error.permanent:
                raise
        return False

    def _move(self, path: str, new: str) -> None:
        self._rename(path, new)

    def _remove_directory(self, path: str) -> bool:
        """Remove it only if it is empty at that moment. False if it stays, as where there is no such call."""
        return False

    def _set_modified(self, path: str, moment: datetime) -> None:  # noqa: B027
        """Set a file's modification time. This does nothing, because most protocols have no way to."""

    def _path(self, lfn: str) -> str:
        if not lfn.startswith(f"{self._prefix}/") or "/../" in f"{lfn}/":
            raise self.error(Why.OUTSIDE_PREFIX, permanent=True)
        return self._root + lfn[len(self._prefix) :]

    def _directory_path(self, directory: str) -> str:
        return (self._root + directory.removeprefix(self._prefix)).rstrip("/") or "/"

    def _require_root(self) -> None:
        """Raise if the root is missing, so that an unmounted disk does not pass for one that has lost every file."""
        if not self._is_directory(self._root or "/"):
            raise self.error(Why.NO_ROOT, root=self._root, outage=True)

    def _prepare_directory(self, path: str) -> None:
        if not self._is_directory(path):
            self._require_root()
            self._make_directories(path)

    def _require_absent(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._stat(path)
            raise self._name_taken()

    def _name_taken(self) -> StorageError:
        return self.error(Why.APPEARED)

    def _not_a_file(self) -> StorageError:
        return self.error(Why.NOT_A_FILE, permanent=True)

    def _read_checksum(self, path: str) -> int:
        value = 1
        for block in self._read(path):
            value = zlib_ng.adler32(block, value)
        return value

    def _fresh_checksum(self, path: str) -> int:
        """Return the adler32 of a file that was just written.

        Only then can a server's own be trusted not to be stale.
        """
        return self._read_checksum(path)

    def _start_sync(self, path: str) -> None:  # noqa: B027
        """Ask the disk to start syncing a large file, so that it works while the next file is copied."""

    @contextmanager
    def _errors(self, verb: str) -> Iterator[None]:
        self.used_for.add(verb)
        if (down := self._unreachable) and time.monotonic() < down[0]:
            raise StorageError(self.name, down[1].reason, outage=True)
        try:
            yield
        except StorageError:
            raise
        except Exception as error:  # each library raises its own kinds
            number = getattr(error, "errno", None)
            permanent = isinstance(error, _PERMANENT) or number in _PERMANENT_ERRNOS
            failure = self.error(
                Why.STORAGE_REFUSED if permanent else Why.STORAGE_FAILED,
                action=verb,
                error=getattr(error, "strerror", None) or type(error).__name__,
                message=error,
                permanent=permanent,
                outage=isinstance(error, _UNREACHABLE) or number in _OUTAGE_ERRNOS,
            )
            if isinstance(error, _UNREACHABLE):
                self._unreachable = time.monotonic() + _RESPITE, failure
            raise failure from error

    # The primitives take paths, use no cache, and raise OSError's subclasses.

    @abstractmethod
    def _stat(self, path: str) -> Stat: ...

    @abstractmethod
    def _is_directory(self, path: str) -> bool: ...

    @abstractmethod
    def _list(self, path: str) -> list[Entry]: ...

    @abstractmethod
    def _read(self, path: str) -> Iterator[bytes]: ...

    @abstractmethod
    def _make_directories(self, path: str) -> None: ...

    @abstractmethod
    def _create(self, path: str, size: int) -> Writer: ...

    @abstractmethod
    def _rename(self, draft: str, path: str) -> None:
        """Rename the draft to `path`, without replacing a file that is there."""

    @abstractmethod
    def _unlink(self, path: str) -> None: ...


def temporary_name(lfn: str, attempt: Id) -> str:
    return f"{lfn.rpartition('/')[0]}/{TEMPORARY_PREFIX}{attempt.hex()}-{xxhash.xxh3_64_hexdigest(lfn.encode())}"


class Draft:
    """A copy being written, under a name that belongs to one attempt and no other."""

    def __init__(self, storage: Storage, lfn: str, attempt: Id, size: int) -> None:
        self.modified: datetime | None = None  # to be kept, where the storage can set it
        self._name = temporary_name(lfn, attempt)
        self._storage, self._lfn, self._size = storage, lfn, size
        self._writer: Writer | None = None

    def write(self, block: bytes) -> None:
        with self._storage._errors("write to"):
            self._open().write(block)

    def publish(self, checksum: int) -> Stat:
        """Verify the copy and, if it is right, give it its real name, unless something has that."""
        storage = self._storage
        with storage._errors("write to"):
            draft, path = storage._path(self._name), storage._path(self._lfn)
            self._open().close()
            self._verify(storage._stat(draft).size, storage._fresh_checksum(draft), checksum)
            if self.modified:
                storage._set_modified(draft, self.modified)
            if self._size > BLOCK:
                storage._start_sync(draft)
            storage._rename(draft, path)
            return storage._stat(path)

    def discard(self) -> None:
        """Delete the draft. Errors are ignored: a leftover wastes space, but is never taken for a file."""
        with suppress(Exception):  # whatever made us give up may well strike again
            if self._writer:
                self._writer.close()
        with suppress(StorageError):
            self._storage.delete(self._name)

    def _open(self) -> Writer:
        if self._writer is None:
            path = self._storage._path(self._name)
            self._storage._prepare_directory(posixpath.dirname(path))
            self._writer = self._storage._create(path, self._size)
        return self._writer

    def _verify(self, size: int, found: int, checksum: int) -> None:
        if (size, found) != (self._size, checksum):
            raise self._storage.error(Why.NOT_STORED, size=size, expected=self._size, found=found)
