"""The few calls that each kind of storage supplies, and the translation of their paths and errors."""

import errno
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import ClassVar, NamedTuple, Protocol

from parcelflow.model.elements import Element
from parcelflow.model.errors import StorageError
from parcelflow.model.files import Permissions, Stat
from parcelflow.model.lfn import TEMPORARY_PREFIX
from parcelflow.model.locations import on_storage
from parcelflow.model.reason_codes import Why
from parcelflow.protocols import progress
from parcelflow.protocols.retries import PAUSES, BusyError

BLOCK = 1 << 20

_PERMANENT = (PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError)
_PERMANENT_ERRNOS = (errno.ENAMETOOLONG, errno.EFBIG, errno.ELOOP, errno.EILSEQ)
_UNREACHABLE = (TimeoutError, ConnectionError)
_OUTAGE_ERRNOS = (
    *(errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EAGAIN, errno.EMFILE),
    *(errno.ESTALE, errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETUNREACH, errno.ENOTCONN),
)
_RESPITE = 1.0
"""For this many seconds after an element did not answer, it is not asked: each file would wait out a timeout."""


class Writer(Protocol):
    def write(self, block: bytes, /) -> object: ...

    def close(self) -> None:
        """Finish the file."""

    def abort(self) -> None:
        """Stop writing, without waiting for what is still on its way."""


class Entry(NamedTuple):
    name: str
    is_directory: bool
    stat: Stat | None = None  # where the listing gives it
    is_link: bool = False


class NoRangesError(OSError):
    """The server has answered a request for a range with the whole file."""


class Primitives(ABC):
    """The names with an underscore are for this package alone. They take paths, use no cache, and raise OSError."""

    is_remote: ClassVar[bool] = True
    has_timeouts: ClassVar[bool] = True
    """Whether its calls fail by themselves after `timeout` without progress. If not, the worker watches them."""
    reads_ranges = True
    """Whether its server gives ranges, so that they are worth fetching side by side."""
    seeks: ClassVar[bool] = False
    """Whether a read can start anywhere, though it has no such server."""
    most_files: ClassVar[int] = 256
    """The most files that one process should work on at once."""
    read_buffer: ClassVar[int] = 2 * BLOCK
    """The most bytes that one read holds, besides the ranges that are read ahead."""
    write_buffer: ClassVar[int] = 2 * BLOCK
    """The most bytes that one upload holds."""
    keeps_modes: ClassVar[bool] = False
    """Whether its files and folders have permissions."""
    stamp_is_digest: ClassVar[bool] = False
    """Whether two files of this kind that have one stamp have the same bytes."""

    def __init__(self, name: str, element: Element, root: str) -> None:
        self.name = name
        self.element = element
        self.used_for: set[str] = set()  # the verbs of its error messages
        self._root = root.rstrip("/")
        self._prefix = element.lfn_prefix.rstrip("/")
        self._unreachable: tuple[float, StorageError] | None = None

    def error(self, why: Why, *, permanent: bool = False, outage: bool = False, **fields: object) -> StorageError:
        return StorageError(self.name, why(se=self.name, **fields), permanent=permanent, outage=outage)

    def folder_permissions(self, folders: Iterable[str]) -> dict[str, Permissions]:
        """Return the permissions of folders below the root, where the storage has any."""
        return {}

    @abstractmethod
    def _stat(self, path: str) -> Stat: ...

    @abstractmethod
    def _is_directory(self, path: str) -> bool: ...

    @abstractmethod
    def _list(self, path: str) -> list[Entry]: ...

    @abstractmethod
    def _read(self, path: str, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        """Yield blocks of at most `BLOCK` bytes. A range is asked only of a kind that `reads_ranges` or `seeks`."""

    @abstractmethod
    def _make_directories(self, path: str) -> None: ...

    @abstractmethod
    def _create(self, path: str, size: int) -> Writer: ...

    @abstractmethod
    def _rename(self, draft: str, path: str) -> None:
        """Rename the draft to `path`, without replacing a file that is there."""

    @abstractmethod
    def _unlink(self, path: str) -> None: ...

    # A kind overrides these where it can do better.

    def _move(self, path: str, new: str) -> None:
        """Rename a file to a name that is known to be free."""
        self._rename(path, new)

    def _remove_directory(self, path: str) -> bool:
        """Remove it only if it is empty at that moment. False if it stays, as where there is no such call."""
        return False

    def _create_private(self, path: str, size: int) -> Writer:
        """Create a file that nobody else may open before `_set_permissions`."""
        return self._create(path, size)

    def _set_permissions(self, path: str, permissions: Permissions | None) -> None:  # noqa: B027
        """Give a new file its source's permissions. This does nothing, because most protocols have none."""

    def _set_modified(self, path: str, nanoseconds: int) -> None:  # noqa: B027
        """Set a file's modification time. This does nothing, because most protocols have no way to."""

    def _server_checksum(self, path: str) -> tuple[int, int] | None:
        """Return a file's size and adler32 as its server gives them, or None if it offers no checksum.

        The server may have remembered the value, so it proves nothing unless the file was just written.
        """
        return None

    def _copy_from(self, source: "Primitives", original: str, path: str) -> None:
        """Have the server fetch the file at `original` of `source`, and store it at `path`."""
        raise NotImplementedError

    # These are the same for every kind.

    def _path(self, lfn: str) -> str:
        if not lfn.startswith(f"{self._prefix}/") or "/../" in f"{lfn}/":
            raise self.error(Why.OUTSIDE_PREFIX, permanent=True)
        return self._root + (on_storage(lfn, self._prefix) if TEMPORARY_PREFIX in lfn else lfn)[len(self._prefix) :]

    def _directory_path(self, directory: str) -> str:
        return (self._root + directory.removeprefix(self._prefix)).rstrip("/") or "/"

    def _require_root(self) -> None:
        """Raise if the root is missing, so that an unmounted disk does not pass for one that has lost every file."""
        if not self._is_directory(self._root or "/"):
            raise self.error(Why.NO_ROOT, root=self._root, outage=True)

    def _prepare_directory(self, path: str, permissions: Mapping[str, Permissions] = {}) -> None:
        """Make a directory, and those above it up to the root. `permissions` has theirs, by path."""
        if not self._is_directory(path):
            self._require_root()
            self._make_directories(path)

    def _stat_after_rename(self, path: str) -> Stat:
        for pause in PAUSES:  # a redirector that has just been asked for the name takes a moment to learn of it
            with suppress(FileNotFoundError):
                return self._stat(path)
            time.sleep(pause)
        return self._stat(path)

    def _require_absent(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._stat(path)
            raise self._name_taken()

    def _name_taken(self) -> StorageError:
        return self.error(Why.APPEARED)

    def _not_a_file(self) -> StorageError:
        return self.error(Why.NOT_A_FILE, permanent=True)

    @contextmanager
    def _errors(self, verb: str) -> Iterator[None]:
        """Surround a call to the storage. It shows in the thread's progress, and raises only StorageError."""
        self.used_for.add(verb)
        if (down := self._unreachable) and time.monotonic() < down[0]:
            raise StorageError(self.name, down[1].reason, outage=True)
        own = progress.current()
        outer, own.last, own.waiting_on = own.waiting_on, time.monotonic(), self.name
        try:
            yield
        except StorageError:
            raise
        except Exception as error:  # each library raises its own kinds
            own.overloaded |= isinstance(error, BusyError | TimeoutError) or getattr(error, "errno", 0) == errno.EMFILE
            raise self._failure(verb, error) from error
        finally:
            own.last, own.waiting_on = time.monotonic(), outer

    def _failure(self, verb: str, error: Exception) -> StorageError:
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
        if isinstance(error, _UNREACHABLE) and not isinstance(error, ConnectionResetError):
            self._unreachable = time.monotonic() + _RESPITE, failure
        return failure
