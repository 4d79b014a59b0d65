"""What a new copy inherits: its file's date and permissions, and those of the folders above it."""

import posixpath
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from pathlib import PurePosixPath

from parcelflow.database.connection import Database
from parcelflow.model.errors import StorageError
from parcelflow.model.files import File, Permissions, Stat
from parcelflow.protocols.base import Storage
from parcelflow.protocols.drafts import Draft
from parcelflow.replicas import store

_MOST_REMEMBERED = 4096


class Inheritance:
    """The catalogue has the original's permissions. If that or the source has been closed since, so is the copy."""

    def __init__(self, db: Database, directories: Collection[str], open_storage: Callable[[str], Storage]) -> None:
        """`directories` are the storage elements on this host, where a look at an original costs next to nothing."""
        self._db, self._directories, self._open_storage = db, set(directories), open_storage
        self._folders = lru_cache(_MOST_REMEMBERED)(self._look_up_folders)
        self._unsaved: dict[str, Permissions] = {}

    def pass_on(self, drafts: Collection[Draft], file: File, source: Storage, stat: Stat) -> None:
        """Prepare drafts of copies of `file`, whose copy at `source` looks like `stat`."""
        inherited = self._inherited(file, source, stat) if drafts else (None, {})
        for draft in drafts:
            draft.modified = file.modified or stat.modified
            draft.permissions, draft.folder_permissions = inherited

    def of_derived(self, file: File, source: Storage, stat: Stat) -> Permissions | None:
        """Return those of a file that is made from `file`. It lands in other folders, so it keeps out whom these do."""
        permissions, folders = self._inherited(file, source, stat)
        return permissions and permissions._replace(mode=permissions.mode & 0o666).behind(folders.values())

    def save(self) -> None:
        """Store what has been seen of the originals' folders, for copies that come from storage without modes."""
        if unsaved := dict(self._unsaved):
            self._db.write(store.save_folders, unsaved)
            for name in unsaved:
                self._unsaved.pop(name, None)

    def _inherited(self, file: File, source: Storage, stat: Stat) -> tuple[Permissions | None, dict[str, Permissions]]:
        folder = posixpath.dirname(file.lfn)
        permissions = _combined(file.permissions, stat.permissions, source)
        folders = self._folders(folder, source, file.replicas[source.name].found)
        for se in self._directories.intersection(se for se in file.good if file.replicas[se].found) - {source.name}:
            try:
                if seen := (original := self._open_storage(se)).look(file.name_at(se)):
                    permissions = _combined(permissions, seen.permissions, original)
                    folders = _each_combined(folders, self._folders(folder, original, True), original)
            except StorageError as error:
                if error.outage:  # every further file would wait for it too
                    self._directories = self._directories - {se}
        return permissions, folders

    def _look_up_folders(self, folder: str, source: Storage, is_original: bool) -> dict[str, Permissions]:
        names = [str(path) for path in PurePosixPath(folder, "_").parents if path.name]
        seen = source.folder_permissions(filter(source.element.can_hold, names))
        if is_original and seen and not source.element.mode:
            self._unsaved.update(seen)
            return seen
        return _each_combined(self._db.read(store.folders, names), seen, source)


def _each_combined(
    known: Mapping[str, Permissions], seen: Mapping[str, Permissions], source: Storage
) -> dict[str, Permissions]:
    return {name: one for name in {*known, *seen} if (one := _combined(known.get(name), seen.get(name), source))}


def _combined(known: Permissions | None, seen: Permissions | None, source: Storage) -> Permissions | None:
    if not (known and seen):
        return known or seen
    # An element's `mode` is not the file's. Nor is that at a server, which cannot keep the group and so gets less.
    return known if source.element.mode or source.is_remote else known.within(seen)
