"""What is known of the directories that copies go to, so that each is looked at and made once, not for every file."""

import posixpath
import threading
from dataclasses import dataclass, field
from functools import lru_cache

from parcelflow.protocols.primitives import Primitives

_MOST_REMEMBERED = 4096


@dataclass
class _Folder:
    lock: threading.Lock = field(default_factory=threading.Lock)
    is_new: bool | None = None
    is_prepared: bool = False


class KnownFolders:
    """What it knows may be out of date. That is safe, because publishing a copy never replaces a file."""

    def __init__(self, storage: Primitives) -> None:
        self._storage = storage
        self._folder = lru_cache(_MOST_REMEMBERED)(lambda _path: _Folder())

    def is_in_new_folder(self, lfn: str) -> bool:
        """Say whether the file's directory was absent when it was first asked about. The name is then free."""
        path = posixpath.dirname(self._storage._path(lfn))
        if (folder := self._folder(path)).is_new is None:
            with self._storage._errors("look at"), folder.lock:
                if folder.is_new is None:
                    folder.is_new = not self._storage._is_directory(path)
        return folder.is_new

    def prepare(self, path: str) -> None:
        if not (folder := self._folder(path)).is_prepared:
            with folder.lock:
                if not folder.is_prepared:
                    self._storage._prepare_directory(path)
                    folder.is_prepared = True
