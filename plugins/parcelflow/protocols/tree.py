"""A directory that keeps links and empty folders as what they are. No link is followed, or written through."""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress

from parcelflow.model.clock import Id
from parcelflow.model.files import Stat
from parcelflow.model.locations import FileType, split_type, typed_name
from parcelflow.protocols.directory import Directory, stat_from
from parcelflow.protocols.drafts import Draft, KnownFolders

_LINK_MODE = 0o644  # a link's own means nothing, and storage that keeps it as a file must not let everybody write


class Tree(Directory):
    """A directory with a tape system is not one of these, since tape takes only regular files."""

    has_links = True

    def draft(self, lfn: str, attempt: Id, size: int, folders: KnownFolders | None = None) -> Draft:
        if _is_regular(lfn):
            return super().draft(lfn, attempt, size, folders)
        return _LinkOrFolder(self, lfn, attempt, size, folders)

    def clear_leftovers(self, lfn: str, attempts: Collection[Id]) -> None:
        if _is_regular(lfn):
            super().clear_leftovers(lfn, attempts)

    def can_move(self, lfn: str) -> bool:
        return _is_regular(lfn) and super().can_move(lfn)

    def _folder_of(self, path: str) -> str:
        return super()._folder_of(split_type(path)[0])

    def _flush_file(self, path: str) -> None:
        if _is_regular(path):
            super()._flush_file(path)

    def _has_writer(self, lfn: str, name: str) -> bool:
        return _is_regular(name) and super()._has_writer(lfn, name)

    def _stat(self, path: str) -> Stat:
        path, type_ = split_type(path)
        if type_ is FileType.FILE:
            return super()._stat(path)
        info = os.lstat(path)
        if type_ is FileType.FOLDER and stat.S_ISDIR(info.st_mode):
            return stat_from(path, info, 0)
        if type_ is FileType.LINK and stat.S_ISLNK(info.st_mode):
            seen = stat_from(path, info, len(os.fsencode(os.readlink(path))))
            return seen._replace(permissions=seen.permissions and seen.permissions._replace(mode=_LINK_MODE))
        raise self._not_a_file()

    def _read(self, path: str, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        path, type_ = split_type(path)
        if type_ is FileType.FILE:
            return super()._read(path, start, stop)
        return iter([os.fsencode(os.readlink(path))[start:stop]] if type_ is FileType.LINK else [])

    def _unlink(self, path: str) -> None:
        """A folder that has got files since stays for their sake."""
        path, type_ = split_type(path)
        if type_ is FileType.FOLDER:
            self._remove_directory(path)
        else:
            super()._unlink(path)


class _LinkOrFolder(Draft):
    """One system call makes it whole, and fails if its name is taken. So it needs no temporary name."""

    _storage: Tree

    def __init__(self, storage: Tree, lfn: str, attempt: Id, size: int, folders: KnownFolders | None) -> None:
        lfn, self._type = split_type(lfn)
        super().__init__(storage, lfn, attempt, size, folders)
        self._target = b""

    def write(self, block: bytes) -> None:
        self._target += block

    def publish(self, checksum: int | None) -> Stat:
        storage, path = self._storage, self._storage._path(self._lfn)
        with storage._errors("write to"):
            self._make_folder()
            if self._type is FileType.LINK:
                self._make_link(path)
            else:
                storage._prepare_directory(path, {path: self.permissions} if self.permissions else {})
            if self.modified is not None:
                storage._set_modified(path, self.modified)
            return storage._stat(typed_name(path, self._type))._replace(type=self._type)

    def _make_link(self, path: str) -> None:
        self._storage._require_inside(os.path.dirname(path))
        try:
            os.symlink(self._target, os.fsencode(path))
        except FileExistsError:
            raise self._storage._name_taken() from None
        if self.permissions and self.permissions.owner is not None and self.permissions.group is not None:
            with suppress(OSError):
                self._storage._change_owner(path, self.permissions.owner, self.permissions.group)


def _is_regular(name: str) -> bool:
    return split_type(name)[1] is FileType.FILE
