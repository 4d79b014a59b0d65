"""A directory, where the system can promise more than fsspec does."""

import ctypes
import errno
import os
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path

from parcelflow.model.clock import Timer, nanoseconds_of
from parcelflow.model.files import Omission, Permissions, Stat
from parcelflow.model.lfn import TEMPORARY_PREFIX, is_under
from parcelflow.model.locations import member_at
from parcelflow.model.reason_codes import Why
from parcelflow.protocols import host, progress
from parcelflow.protocols.modes import KEPT_BITS, PRIVATE_FILE, StorageWithModes
from parcelflow.protocols.primitives import BLOCK, Entry, Writer

NO_MOUNT_FILE = f"{TEMPORARY_PREFIX}no-mount"

_ACL = "system.posix_acl_access"
_PAGE, _HOLE = bytes(4096), bytes(1 << 16)
_WRITERS_FRESH = 1.0  # seconds for which a search of all processes stands, where the kernel cannot be asked
_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EXDEV)
_NO_DIRECTORY_SYNC = (errno.EINVAL, errno.EBADF)  # as SMB and some others answer. PostgreSQL ignores the same two
_SYNCFS = getattr(ctypes.CDLL(None, use_errno=True), "syncfs", None)
_WRITE_BEHIND = 8 * BLOCK
_COARSEST_CLOCK = 2.0  # seconds, of a file system's times
_MANY = 32
"""From this many files on, one sync of their file system costs less than one each, even though it flushes others'."""


class Directory(StorageWithModes):
    is_remote = has_timeouts = reads_ranges = False
    has_directory_stamps = seeks = True
    write_buffer = 0
    _writers: tuple[Collection[str], Timer] = (), Timer(0)

    def look_at_many(self, lfns: Collection[str], *, expected: bool) -> dict[str, Stat | None]:
        return {lfn: self.look(lfn) for lfn in lfns}  # a listing would have to look at each of its files too

    def walk(
        self,
        directory: str,
        after: str | None = None,
        omit: Callable[[Omission], None] | None = None,
        *,
        tree: bool = False,
    ) -> Iterator[tuple[str, Stat]]:
        if is_under(directory, self.element.lfn_prefix):
            self._require_inside(self._path(directory))
        yield from super().walk(directory, after, omit, tree=tree)

    def directory_stamp(self, directory: str) -> str | None:
        """One that has only just changed has no stamp, since a further change might leave its times as they are."""
        with self._errors("list"), suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            info = os.lstat(self._directory_path(directory))
            if time.time() - info.st_ctime > _COARSEST_CLOCK:
                return f"{info.st_ino}:{info.st_mtime_ns}:{info.st_ctime_ns}"
        return None

    def list_directory(
        self, directory: str, omit: Callable[[Omission], None], *, tree: bool = False
    ) -> tuple[dict[str, Stat], list[str]]:
        self._require_inside(self._directory_path(directory))
        return super().list_directory(directory, omit, tree=tree)

    def as_file(self, lfn: str, folder: Path) -> Path:
        if member_at(lfn):
            return super().as_file(lfn, folder)
        self._require_online(lfn)
        with self._errors("read from"), (path := Path(self._path(lfn))).open("rb"):
            return path

    def sync(self, lfns: Collection[str]) -> None:
        paths = [self._path(lfn) for lfn in lfns]
        directories = {*map(self._folder_of, paths)}
        parents = {str(parent) for path in directories for parent in Path(path, "_").parents}
        with self._errors("write to"):
            whole, own = len(paths) >= _MANY and _SYNCFS, progress.current()
            # Each file is synced in any case, to hear of its write errors. After syncfs, that costs no I/O.
            for path in {os.stat(directory).st_dev: directory for directory in directories}.values() if whole else ():
                _flush_directory(path, whole=True)
            for path in paths:
                self._flush_file(path)
                own.advance(0)
            for path in (parent for parent in parents if len(parent) >= len(self._root)):
                _flush_directory(path)

    def open_for_writing(self, lfns: Collection[str], suspects: Collection[str] = ()) -> set[str]:
        paths = host.paths_open_for_writing() if lfns else set()
        found = {lfn for lfn in lfns if self.element.can_hold(lfn) and self._root + lfn[len(self._prefix) :] in paths}
        for lfn in suspects:
            with self._errors("look at"), suppress(FileNotFoundError):
                found.update([lfn] if self._has_writer(lfn, lfn) else [])
        return found

    def check_mounts(self, known: Collection[str]) -> list[str]:
        """Mounts at or above the root need no remembering, since the id in the root gives their absence away."""
        with self._errors("look at"):
            root = Path(self._root or "/")
            declared = (path for path in map(Path, host.declared_mounts()) if path != path.parent)
            expected = {path for path in declared if path.is_relative_to(root) or root.is_relative_to(path)}
            # Looking for that file also wakes an automounter, and resolving the path follows links in /etc/fstab.
            wanted = [path for path in expected.union(map(root.joinpath, known)) if not (path / NO_MOUNT_FILE).exists()]
            mounted = set(map(Path, host.mounts()))
            for path in sorted(wanted) if mounted else ():
                if path.resolve() not in mounted:
                    raise self.error(Why.NO_MOUNT, path=path, marker=NO_MOUNT_FILE, outage=True)
        below = (str(path.relative_to(root)) for path in mounted if root in path.parents)
        return sorted(name for name in below if "/." not in f"/{name}")  # hidden ones, such as snapshots, come and go

    def space(self) -> tuple[int, int]:
        with self._errors("measure"):
            self._require_root()
            usage = shutil.disk_usage(self._root or "/")
        return usage.free, usage.total

    @property
    def volume(self) -> object:
        with self._errors("measure"):
            self._require_root()
            return os.stat(self._root or "/").st_dev

    def _folder_of(self, path: str) -> str:
        return os.path.dirname(path)

    def _flush_file(self, path: str) -> None:
        _flush(path)

    def _has_writer(self, lfn: str, name: str) -> bool:
        # Opening a file might recall it from tape.
        if not self.element.tape and (answer := host.has_writer(self._path(name))) is not None:
            return answer
        if self._writers[1].expired:
            self._writers = host.paths_open_for_writing(), Timer(_WRITERS_FRESH)
        return self._path(lfn) in self._writers[0] or self._path(name) in self._writers[0]

    def _stat(self, path: str) -> Stat:
        info = os.lstat(path)
        if not stat.S_ISREG(info.st_mode):
            raise self._not_a_file()
        return stat_from(path, info, info.st_size)

    def _permissions_of(self, path: str) -> Permissions:
        return _permissions(path, os.stat(path))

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
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)  # a pipe would block for ever
        try:
            while block := os.pread(descriptor, BLOCK if stop is None else min(BLOCK, stop - start), start):
                start += len(block)
                yield block
        finally:
            os.close(descriptor)

    def _prepare_directory(self, path: str, permissions: Mapping[str, Permissions] = {}) -> None:
        self._require_inside(path)
        super()._prepare_directory(path, permissions)

    def _make_directory(self, path: str, mode: int) -> None:
        self._require_inside(os.path.dirname(path))
        os.mkdir(path, mode)

    def _change_mode(self, path: str, mode: int) -> None:
        if not (self.element.mode or mode & stat.S_IROTH):
            with suppress(OSError):  # a list that it has inherited from its folder would let further people in
                os.removexattr(path, _ACL)
        os.chmod(path, mode)

    def _change_owner(self, path: str, owner: int, group: int) -> None:
        os.chown(path, owner, group, follow_symlinks=False)

    @property
    def _may_do_anything(self) -> bool:
        return os.geteuid() == 0

    def _make_directories(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)

    def _create(self, path: str, size: int) -> Writer:
        self._require_inside(os.path.dirname(path))
        return _NewFile(path, 0o666)

    def _create_private(self, path: str, size: int) -> Writer:
        self._require_inside(os.path.dirname(path))
        return _NewFile(path, PRIVATE_FILE)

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

    def _set_modified(self, path: str, nanoseconds: int) -> None:
        with suppress(OSError):  # some network file systems refuse, and the copy is no worse for it
            os.utime(path, ns=(nanoseconds, nanoseconds), follow_symlinks=False)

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
    """Writes without Python's file objects, which make three further system calls for each file.

    Long runs of zeros become holes, so that a sparse file stays sparse whatever storage it has been through.
    """

    def __init__(self, path: str, mode: int) -> None:
        self._descriptor: int | None = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode)
        self._size = self._on_its_way = 0

    def write(self, block: bytes) -> None:
        assert self._descriptor is not None
        for is_hole, run in _runs(block) if _has_hole(block) else [(False, block)]:
            self._size += len(run)
            if is_hole:
                os.ftruncate(self._descriptor, self._size)
            unwritten = b"" if is_hole else run
            while unwritten:
                unwritten = unwritten[os.pwrite(self._descriptor, unwritten, self._size - len(unwritten)) :]
        if self._size - self._on_its_way >= _WRITE_BEHIND and hasattr(os, "posix_fadvise"):
            # Linux starts to write these bytes out, so the disk works meanwhile and the final sync is short.
            os.posix_fadvise(self._descriptor, self._on_its_way, self._size - self._on_its_way, os.POSIX_FADV_DONTNEED)
            self._on_its_way = self._size

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    abort = close


def _has_hole(block: bytes) -> bool:
    """A glance at a few bytes rules out nearly every block, which a search would take as long as a copy to do."""
    return bytes(2) in block[:: len(_HOLE) // 2] and _HOLE in block


def _runs(block: bytes) -> Iterator[tuple[bool, bytes]]:
    """Split a block into runs of pages, and say of each whether it is all zeros."""
    pages = (block[start : start + len(_PAGE)] for start in range(0, len(block), len(_PAGE)))
    return ((is_hole, b"".join(run)) for is_hole, run in groupby(pages, _PAGE.__eq__))


def stat_from(path: str, info: os.stat_result, size: int) -> Stat:
    # The change time gives away a rewrite that put the modification time back.
    stamp = f"{size}:{info.st_mtime_ns}:{info.st_ctime_ns}"
    modified, changed = datetime.fromtimestamp(info.st_mtime, UTC), datetime.fromtimestamp(info.st_ctime, UTC)
    return Stat(
        size,
        modified,
        stamp,
        (info.st_dev, info.st_ino),
        changed,
        _permissions(path, info),
        nanoseconds=info.st_mtime_ns - nanoseconds_of(modified),
    )


def _permissions(path: str, info: os.stat_result) -> Permissions:
    """Under an access control list, the group's bits are the most that any entry has, and not what the group has."""
    permissions = Permissions(info.st_mode & KEPT_BITS, info.st_uid, info.st_gid)
    if (permissions.mode >> 3) & ~permissions.mode & 0o5:  # the group may read or enter, and others may not
        with suppress(OSError):
            os.getxattr(path, _ACL)
            return permissions._replace(mode=permissions.mode_under_another_group)
    return permissions


def _flush_directory(path: str, *, whole: bool = False) -> None:
    try:
        _flush(path, whole=whole)
    except OSError as error:
        if error.errno not in _NO_DIRECTORY_SYNC:
            raise


def _flush(path: str, *, whole: bool = False) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if not (whole and _SYNCFS):
            os.fsync(descriptor)
        elif _SYNCFS(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)
    finally:
        os.close(descriptor)
