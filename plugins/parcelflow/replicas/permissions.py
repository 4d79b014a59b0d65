"""What a new copy inherits: its file's date and permissions, and those of the folders above it."""

import posixpath
from collections.abc import Mapping
from functools import lru_cache
from pathlib import PurePosixPath

from parcelflow.database.connection import Database
from parcelflow.model.files import File, Permissions, Stat
from parcelflow.protocols.base import Storage
from parcelflow.protocols.drafts import Draft
from parcelflow.replicas import store

_MOST_REMEMBERED = 4096


class Inheritance:
    """The catalogue has the original's permissions. Where the source has been closed further since, so is the copy."""

    def __init__(self, db: Database) -> None:
        self._db, self._unsaved = db, dict[str, Permissions]()
        self._folders = lru_cache(_MOST_REMEMBERED)(self._look_up_folders)

    def pass_on(self, draft: Draft, file: File, source: Storage, stat: Stat) -> None:
        """Prepare a draft of a copy of `file`, whose copy at `source` looks like `stat`."""
        draft.modified = file.modified or stat.modified
        draft.permissions = _combined(file.permissions, stat.permissions, source)
        draft.folder_permissions = self._folders_of(file, source)

    def of_derived(self, file: File, source: Storage, stat: Stat) -> Permissions | None:
        """Return those of a file that is made from `file`. It lands in other folders, so it keeps out whom these do."""
        if not (permissions := _combined(file.permissions, stat.permissions, source)):
            return None
        kept_out = permissions.kept_out_by(self._folders_of(file, source).values())
        return permissions._replace(mode=permissions.mode & 0o666 & ~kept_out)

    def _folders_of(self, file: File, source: Storage) -> Mapping[str, Permissions]:
        return self._folders(posixpath.dirname(file.lfn), source, file.replicas[source.name].found)

    def save(self) -> None:
        """Store what has been seen of the originals' folders, for copies that come from storage without modes."""
        if unsaved := dict(self._unsaved):
            self._db.write(store.save_folders, unsaved)
            for name in unsaved:
                self._unsaved.pop(name, None)

    def _look_up_folders(self, folder: str, source: Storage, is_original: bool) -> dict[str, Permissions]:
        names = [str(path) for path in PurePosixPath(folder, "_").parents if path.name]
        seen = source.folder_permissions(filter(source.element.can_hold, names))
        if is_original and seen:
            self._unsaved.update(seen)
            return seen
        known = self._db.read(store.folders, names)
        return {name: one for name in names if (one := _combined(known.get(name), seen.get(name), source))}


def _combined(known: Permissions | None, seen: Permissions | None, source: Storage) -> Permissions | None:
    if not (known and seen):
        return known or seen
    # An element's `mode` is not the file's. Nor is that at a server, which cannot keep the group and so gets less.
    return known if source.element.mode or source.is_remote else known.within(seen)
