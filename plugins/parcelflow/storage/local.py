"""A storage element that is a directory, where the system can promise more than fsspec does."""

import errno
import os
import shutil
import stat
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path

from parcelflow.model.errors import StorageError
from parcelflow.model.files import Stat
from parcelflow.storage.base import Storage

_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EXDEV)


class Directory(Storage):
    def sync(self, lfns: Collection[str]) -> None:
        paths = [self._path(lfn) for lfn in lfns]
        parents = {str(parent) for path in {*map(os.path.dirname, paths)} for parent in Path(path, "_").parents}
        with self._errors("write to"):
            for path in (*paths, *(parent for parent in parents if len(parent) >= len(self._root))):
                descriptor = os.open(path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def space(self) -> tuple[int, int]:
        with self._errors("measure"):
            usage = shutil.disk_usage(self._nearest())
        return usage.free, usage.total

    @property
    def volume(self) -> object:
        with self._errors("measure"):
            return self._nearest().stat().st_dev

    def _nearest(self) -> Path:
        """The root, or where it will be made."""
        return next(path for path in Path(self._root, "_").parents if path.exists())

    def _stat(self, path: str) -> Stat:
        info = os.lstat(path)
        if not stat.S_ISREG(info.st_mode):
            raise self._not_a_file()
        # The change time gives away a rewrite that put the modification time back.
        stamp = f"{info.st_size}:{info.st_mtime_ns}:{info.st_ctime_ns}"
        return Stat(info.st_size, datetime.fromtimestamp(info.st_mtime, UTC), stamp, (info.st_dev, info.st_ino))

    def _list(self, path: str) -> list[tuple[str, bool]]:
        with os.scandir(path) as entries:
            return [
                (entry.name, is_directory)
                for entry in entries
                if (is_directory := entry.is_dir(follow_symlinks=False)) or entry.is_file(follow_symlinks=False)
            ]

    def _make_directory(self, path: str) -> None:
        self._require_inside(path)
        if not os.path.isdir(path):
            super()._make_directory(path)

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

    def _unlink(self, path: str) -> None:
        self._require_inside(os.path.dirname(path))
        os.unlink(path)

    def _require_inside(self, directory: str) -> None:
        """A link below the root could lead anywhere, another storage element included."""
        while len(directory) > len(self._root) + 1:
            if os.path.islink(directory):
                cause = f"a directory on the way is a symbolic link at {self.name}"
                raise StorageError(self.name, cause, directory, permanent=True)
            directory = os.path.dirname(directory)
