"""Walking a tree without listing the directories that have not changed since all their files were fed."""

import posixpath
from collections.abc import Callable, Iterator
from typing import NamedTuple

from parcelflow.plugin import Context, Reader, Stat
from parcelflow.plugin.helpers import Json, Omission, batched


class _Known(NamedTuple):
    stamp: str | None  # None: it has to be listed again
    subdirectories: list[str]  # by their own names


class ChangedFolders:
    """The walk goes level by level, so that one query recalls what is known of thousands of directories."""

    def __init__(self, context: Context, storage: Reader, *, lists_all: bool, tree: bool) -> None:
        self._context, self._storage, self._lists_all, self._tree = context, storage, lists_all, tree
        self._listed: dict[str, tuple[Json, _Known]] = {}  # as each was remembered, and as it is now
        self._unfinished: set[str] = set()

    def walk(self, root: str, after: str | None, omit: Callable[[Omission], None]) -> Iterator[tuple[str, Stat]]:
        level, start = [root], _position(posixpath.dirname(after)) if after else (0, "")
        if after:
            self.list_again(posixpath.dirname(after))
        while level:
            following = list[str]()
            for some in batched(sorted(level)):
                remembered = self._context.recall([*map(_key, some)])
                for folder in some:
                    old, stamp = remembered.get(_key(folder)), self._storage.directory_stamp(folder)
                    is_passed, is_unchanged = _position(folder) < start, stamp and old and old[0] == stamp
                    if old and (is_passed or (is_unchanged and not self._lists_all)):
                        following += (posixpath.join(folder, name) for name in _Known(*old).subdirectories)
                        continue
                    files, subdirectories = self._storage.list_directory(folder, omit, tree=self._tree)
                    last = after if after and _position(folder) == start else ""
                    yield from ((lfn, stat) for lfn, stat in files.items() if lfn > last and not is_passed)
                    names = [*map(posixpath.basename, subdirectories)]
                    self._listed[folder] = old, _Known(None if is_passed else stamp, names)
                    following += subdirectories
            level = following

    def list_again(self, folder: str) -> None:
        """Have the next pass list a directory in any case, because something in it was left."""
        self._unfinished.add(folder)

    def take_news(self) -> dict[str, Json]:
        """Return what to remember of the directories whose files have all been yielded since the last call."""
        news = {}
        for folder, (old, known) in self._listed.items():
            if (new := [None if folder in self._unfinished else known.stamp, known.subdirectories]) != old:
                news[_key(folder)] = new
        self._listed.clear()
        return news


def _key(folder: str) -> str:
    return f"folder:{folder}"


def _position(folder: str) -> tuple[int, str]:
    return folder.rstrip("/").count("/"), folder
