"""A directory, where the system can promise more than fsspec does."""

import ctypes
import errno
import os
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from parcelflow.model.files import Omission, Stat
from parcelflow.model.lfn import is_under
from parcelflow.model.reason_codes import Why
from parcelflow.protocols import progress
from parcelflow.protocols.base import Storage
from parcelflow.protocols.primitives import BLOCK, Entry, Writer

_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EXDEV)
_SYNCFS = getattr(ctypes.CDLL(None, use_errno=True), "syncfs", None)
_WRITE_BEHIND = 8 * BLOCK
_COARSEST_CLOCK = 2.0  # seconds, of a file system's times
_MANY = 32
"""From this many files on, one sync of their file system costs less than one each, even though it flushes others'."""


class Directory(Storage):
    is_remote = has_timeouts = reads_ranges = False
    has_directory_stamps = True
    write_buffer = 0

    def look_at_many(self, lfns: Collection[str], *, expected: bool) -> dict[str, Stat | None]:
        return {lfn: self.look(lfn) for lfn in lfns}  # a listing would have to look at each of its files too

    def walk(
        self, directory: str, after: str | None = None, omit: Callable[[Omission], None] | None = None
    ) -> Iterator[tuple[str, Stat]]:
        if is_under(directory, self.element.lfn_prefix):
            self._require_inside(self._path(directory))
        yield from super().walk(directory, after, omit)

    def directory_stamp(self, directory: str) -> str | None:
        """One that has only just changed has no stamp, since a further change might leave its times as they are."""
        with self._errors("list"), suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            info = os.lstat(self._directory_path(directory))
            if time.time() - info.st_ctime > _COARSEST_CLOCK:
                return f"{info.st_ino}:{info.st_mtime_ns}:{info.st_ctime_ns}"
        return None

    def list_directory(self, directory: str, omit: Callable[[Omission], None]) -> tuple[dict[str, Stat], list[str]]:
        self._require_inside(self._directory_path(directory))
        return super().list_directory(directory, omit)

    def read_part(self, lfn: str, start: int, stop: int) -> bytes:
        self._require_online(lfn)
        with self._errors("read from"), open(self._path(lfn), "rb") as file:
            file.seek(start)
            return file.read(stop - start)

    def as_file(self, lfn: str, folder: Path) -> Path:
        self._require_online(lfn)
        with self._errors("read from"), (path := Path(self._path(lfn))).open("rb"):
            return path

    def sync(self, lfns: Collection[str]) -> None:
        paths = [self._path(lfn) for lfn in lfns]
        directories = {*map(os.path.dirname, paths)}
        parents = {str(parent) for path in directories for parent in Path(path, "_").parents}
        with self._errors("write to"):
            whole, own = len(paths) >= _MANY and _SYNCFS, progress.current()
            # Each file is synced in any case, to hear of its write errors. After syncfs, that costs no I/O.
            for path in {os.stat(directory).st_dev: directory for directory in directories}.values() if whole else ():
                _flush(path, whole=True)
            for path in (*paths, *(parent for parent in parents if len(parent) >= len(self._root))):
                _flush(path)
                own.advance(0)

    def space(self) -> tuple[int, int]:
        with self._errors("measure"):
            usage = shutil.disk_usage(self._nearest())
        return usage.free, usage.total

    @property
    def volume(self) -> object:
        with self._errors("measure"):
            return self._nearest().stat().st_dev

    def _nearest(self) -> Path:
        """Return the root or, if it is not made yet, the nearest directory above it."""
        return next(path for path in Path(self._root, "_").parents if path.exists())

    def _stat(self, path: str) -> Stat:
        info = os.lstat(path)
        if not stat.S_ISREG(info.st_mode):
            raise self._not_a_file()
        # The change time gives away a rewrite that put the modification time back.
        stamp = f"{info.st_size}:{info.st_mtime_ns}:{info.st_ctime_ns}"
        return Stat(info.st_size, datetime.fromtimestamp(info.st_mtime, UTC), stamp, (info.st_dev, info.st_ino))

    def _is_directory(self, path: str) -> bool:
        try:
            return stat.S_ISDIR(os.stat(path).st_mode)
        except (FileNotFoundError, NotADirectoryError):
            return False

    def _list(self, path: str) -> list[Entry]:
        with os.scandir(path) as entries:
            return [
                Entry(entry.name, is_directory, is_link=entry.is_symlink())
                for entry in entries
                if (is_directory := entry.is_dir(follow_symlinks=False)) or entry.is_symlink() or entry.is_file()
            ]

    def _read(self, path: str, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe in the file's place would block for ever
        try:
            while block := os.read(descriptor, BLOCK):
                yield block
        finally:
            os.close(descriptor)

    def _prepare_directory(self, path: str) -> None:
        self._require_inside(path)
        super()._prepare_directory(path)

    def _make_directories(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)

    def _create(self, path: str, size: int) -> Writer:
        self._require_inside(os.path.dirname(path))
        return _NewFile(path)

    def _rename(self, draft: str, path: str) -> None:
        try:
            os.link(draft, path)  # unlike a rename, this cannot replace a file
        except FileExistsError:
            raise self._name_taken() from None
        except OSError as error:
            if error.errno not in _NO_HARD_LINKS:
                raise
            self._require_absent(path)
            os.rename(draft, path)
        else:
            os.unlink(draft)

    def _move(self, path: str, new: str) -> None:
        self._require_inside(os.path.dirname(path))
        os.rename(path, new)

    def _remove_directory(self, path: str) -> bool:
        self._require_inside(path)
        try:
            os.rmdir(path)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.EBUSY):
                raise
            return False
        return True

    def _set_modified(self, path: str, moment: datetime) -> None:
        with suppress(OSError):  # some network file systems refuse, and the copy is no worse for it
            os.utime(path, (moment.timestamp(), moment.timestamp()))

    def _unlink(self, path: str) -> None:
        self._require_inside(os.path.dirname(path))
        os.unlink(path)

    def _require_inside(self, directory: str) -> None:
        """Raise if `directory` leads out of the root. A link could lead anywhere, even into another storage element."""
        while len(directory) > len(self._root) + 1:
            if os.path.islink(directory):
                raise self.error(Why.LINKED_DIRECTORY, path=directory, permanent=True)
            directory = directory.rpartition("/")[0]


class _NewFile:
    """Writes without Python's file objects, which make three further system calls for each file."""

    def __init__(self, path: str) -> None:
        self._descriptor: int | None = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
        self._size = self._on_its_way = 0

    def write(self, block: bytes) -> None:
        assert self._descriptor is not None
        self._size += len(block)
        while block:
            block = block[os.write(self._descriptor, block) :]
        if self._size - self._on_its_way >= _WRITE_BEHIND and hasattr(os, "posix_fadvise"):
            # Linux starts to write these bytes out, so the disk works meanwhile and the final sync is short.
            os.posix_fadvise(self._descriptor, self._on_its_way, self._size - self._on_its_way, os.POSIX_FADV_DONTNEED)
            self._on_its_way = self._size

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    abort = close


def _flush(path: str, *, whole: bool = False) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if not (whole and _SYNCFS):
            os.fsync(descriptor)
        elif _SYNCFS(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)
    finally:
        os.close(descriptor)
