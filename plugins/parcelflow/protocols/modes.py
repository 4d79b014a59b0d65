"""Storage whose files and folders have permissions. What we make there is no more readable than its source."""

import errno
import posixpath
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress

from parcelflow.model.files import Permissions
from parcelflow.protocols.base import Storage

PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700
KEPT_BITS = 0o1777
"""Those of a mode that a copy gets: all but set-user-id and set-group-id."""

_NO_MODES = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)  # as FAT, SMB and many FUSE file systems answer


class StorageWithModes(Storage):
    keeps_modes = True

    def folder_permissions(self, folders: Iterable[str]) -> dict[str, Permissions]:
        with self._errors("look at"):
            return {folder: self._permissions_of(self._path(folder)) for folder in folders}

    @abstractmethod
    def _permissions_of(self, path: str) -> Permissions: ...

    @abstractmethod
    def _make_directory(self, path: str, mode: int) -> None:
        """Make one directory. The umask applies."""

    @abstractmethod
    def _change_mode(self, path: str, mode: int) -> None: ...

    def _change_owner(self, path: str, owner: int, group: int) -> None:
        """Do as `chown`, where -1 leaves an id as it is."""
        raise PermissionError("the ids of this host mean nothing there")

    def _set_permissions(self, path: str, permissions: Permissions | None) -> None:
        if self.element.mode:
            self._try_mode(path, int(self.element.mode, 8))
        elif permissions:
            self._pass_on(path, permissions, needed_by_us=0o400)

    def _prepare_directory(self, path: str, permissions: Mapping[str, Permissions] = {}) -> None:
        if len(path) <= len(self._root) + 1:
            return self._require_root()
        if self._is_directory(path):
            return None
        self._prepare_directory(posixpath.dirname(path), permissions)
        try:
            self._make_directory(path, PRIVATE_FOLDER if self.element.mode or path in permissions else 0o777)
        except OSError:
            if self._is_directory(path):  # another thread or worker was quicker
                return None
            raise
        if self.element.mode:
            mode = int(self.element.mode, 8)
            self._try_mode(path, mode | (mode & 0o444) >> 2 | PRIVATE_FOLDER)  # whoever may read may enter
        elif path in permissions:
            self._pass_on(path, permissions[path], needed_by_us=PRIVATE_FOLDER)

    def _pass_on(self, path: str, permissions: Permissions, *, needed_by_us: int) -> None:
        """Set the owner and the group as far as we may, and then the mode that is safe with those."""
        mode, owner, group = permissions
        if owner is not None and group is not None:
            with suppress(OSError):
                self._change_owner(path, owner, group)
                return self._try_mode(path, mode if self._may_do_anything else mode | needed_by_us)
            with suppress(OSError):
                self._change_owner(path, -1, group)
                return self._try_mode(path, mode | needed_by_us)
        return self._try_mode(path, permissions.mode_under_another_group | needed_by_us)

    @property
    def _may_do_anything(self) -> bool:
        return False

    def _try_mode(self, path: str, mode: int) -> None:
        try:
            self._change_mode(path, mode)
        except OSError as error:
            if error.errno not in _NO_MODES:
                raise
