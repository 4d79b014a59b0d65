"""What a new copy inherits: its file's date and permissions, and those of the folders above it."""

import posixpath
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from pathlib import PurePosixPath

from parcelflow.database.connection import Database
from parcelflow.model.clock import nanoseconds_of
from parcelflow.model.errors import StorageError
from parcelflow.model.files import File, Permissions, Stat
from parcelflow.model.lfn import split_version
from parcelflow.protocols.base import Storage
from parcelflow.protocols.drafts import Draft
from parcelflow.replicas import store

_MOST_REMEMBERED = 4096
_UNKNOWN_FOLDER = Permissions(0o700)


class Inheritance:
    """The catalogue has the original's permissions. If that or the source has been closed since, so is the copy."""

    def __init__(self, db: Database, directories: Collection[str], open_storage: Callable[[str], Storage]) -> None:
        """`directories` are the storage elements on this host, where a look at an original costs next to nothing."""
        self._db, self._directories, self._open_storage = db, set(directories), open_storage
        self._folders = lru_cache(_MOST_REMEMBERED)(self._look_up_folders)
        self._stored_folders = lru_cache(_MOST_REMEMBERED)(lambda folder: db.read(store.folders, _and_above(folder)))
        self._unsaved: dict[str, Permissions] = {}

    def pass_on(self, drafts: Collection[Draft], file: File, source: Storage, stat: Stat) -> None:
        """Prepare drafts of copies of `file`, whose copy at `source` looks like `stat`."""
        inherited = self.of_copy(file, source, stat) if drafts else (None, {})
        for draft in drafts:
            draft.modified = modification_time(file, stat)
            draft.permissions, draft.folder_permissions = inherited

    def of_derived(self, file: File, source: Storage, stat: Stat) -> Permissions | None:
        """Return those of a file that is made from `file`. It lands in other folders, so it keeps out whom these do."""
        permissions, folders = self.of_copy(file, source, stat)
        return permissions and permissions._replace(mode=permissions.mode & 0o666).behind(folders.values())

    def save(self) -> None:
        """Store what has been seen of the originals' folders, for copies that come from storage without modes."""
        if unsaved := dict(self._unsaved):
            self._db.write(store.save_folders, unsaved)
            for name in unsaved:
                self._unsaved.pop(name, None)

    def of_copy(self, file: File, source: Storage, stat: Stat) -> tuple[Permissions | None, dict[str, Permissions]]:
        """Return those of a new copy of the file, and of the folders above it."""
        lfn, version = split_version(file.lfn)
        folder, permissions = posixpath.dirname(lfn), _combined(file.permissions, stat.permissions, source)
        in_place = {se: replica for se, replica in file.replicas.items() if not (replica.location or version)}
        if source.name in in_place:
            folders = self._folders(folder, source, in_place[source.name].found)
        else:
            folders = self._stored_folders(folder)
            if not folders and permissions and permissions.owner is None and file.replicas[source.name].found:
                folders = {folder: _UNKNOWN_FOLDER}  # a dump has listed it, and says nothing of its folders
        originals = (se for se in file.good if se in in_place and in_place[se].found)
        for se in self._directories.intersection(originals) - {source.name}:
            try:
                if seen := (original := self._open_storage(se)).look(file.name_at(se)):
                    permissions = _combined(permissions, seen.permissions, original)
                    folders = _each_combined(folders, self._folders(folder, original, True), original)
            except StorageError as error:
                if error.outage:  # every further file would wait for it too
                    self._directories = self._directories - {se}
        return permissions, folders

    def _look_up_folders(self, folder: str, source: Storage, is_original: bool) -> dict[str, Permissions]:
        seen = source.folder_permissions(filter(source.element.can_hold, _and_above(folder)))
        if is_original and seen and not source.element.mode:
            self._unsaved.update(seen)
            return seen
        return _each_combined(self._stored_folders(folder), seen, source)


def modification_time(file: File, stat: Stat) -> int:
    """Return that of a new copy in nanoseconds, given how its source looks."""
    if file.modified:
        return nanoseconds_of(file.modified) + file.nanoseconds
    return nanoseconds_of(stat.modified) + stat.nanoseconds


def _and_above(folder: str) -> list[str]:
    return [str(path) for path in PurePosixPath(folder, "_").parents if path.name]


def _each_combined(
    known: Mapping[str, Permissions], seen: Mapping[str, Permissions], source: Storage
) -> dict[str, Permissions]:
    return {name: one for name in {*known, *seen} if (one := _combined(known.get(name), seen.get(name), source))}


def _combined(known: Permissions | None, seen: Permissions | None, source: Storage) -> Permissions | None:
    if not (known and seen):
        return known or seen
    # An element's `mode` is not the file's. Nor is that at a server, which cannot keep the group and so gets less.
    return known if source.element.mode or source.is_remote else known.within(seen)
