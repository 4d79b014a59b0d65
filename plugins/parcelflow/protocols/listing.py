"""Walking a storage element's tree, always in the same order."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial

from parcelflow.model.errors import StorageError
from parcelflow.model.files import Omission, Stat
from parcelflow.model.lfn import MAX_LFN_BYTES, TEMPORARY_PREFIX
from parcelflow.model.locations import MARKERS, FileType, typed_name
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.background import in_background
from parcelflow.protocols.drafts import HIDDEN_PREFIX
from parcelflow.protocols.primitives import Entry, Primitives

_LISTINGS_AHEAD = 8
_ENTRIES_AHEAD = 64
"""How far past the current entry to search for directories that can be listed meanwhile."""


def walk(
    storage: Primitives, directory: str, after: str | None, omit: Callable[[Omission], None] | None, *, tree: bool
) -> Iterator[tuple[str, Stat]]:
    last = after.split("/") if after else []
    todo = [Entry(directory.rstrip("/"), is_directory=True)]
    ahead: dict[str, Future[list[Entry]]] = {}
    while todo:
        name, is_directory, stat, is_link = todo.pop()
        if is_directory:
            for other in reversed(todo[-_ENTRIES_AHEAD:]) if storage.is_remote else ():
                if other.is_directory and other.name not in ahead and len(ahead) < _LISTINGS_AHEAD:
                    ahead[other.name] = in_background(partial(children, storage, other.name, last, tree=tree))
            try:
                todo += reversed(
                    ahead.pop(name).result() if name in ahead else children(storage, name, last, tree=tree)
                )
            except StorageError as error:
                if error.outage or not omit:
                    raise
                omit(Omission(name or "/", error.reason))
        elif stat:
            yield name, stat
        elif omit:
            omit(_omission(storage, name, is_link))


def one_directory(
    storage: Primitives, directory: str, omit: Callable[[Omission], None], *, tree: bool
) -> tuple[dict[str, Stat], list[str]]:
    files, directories = {}, []
    try:
        entries = children(storage, directory.rstrip("/"), [], tree=tree)
    except StorageError as error:
        if error.outage:
            raise
        omit(Omission(directory, error.reason))
        return {}, []
    for name, is_directory, stat, is_link in entries:
        if is_directory:
            directories.append(name)
        elif stat:
            files[name] = stat
        else:
            omit(_omission(storage, name, is_link))
    return files, directories


def _omission(storage: Primitives, name: str, is_link: bool) -> Omission:
    if f"/{HIDDEN_PREFIX}" in name:
        return Omission(name, Why.LEFT_HIDDEN(se=storage.name, prefix=HIDDEN_PREFIX))
    return Omission(name, None if is_link else Why.BEING_WRITTEN(se=storage.name))


def children(storage: Primitives, directory: str, last: list[str], *, tree: bool = False) -> list[Entry]:
    """Return a directory's entries after the file `last`, under their whole names and with their stats.

    Only a link, a directory, a file that is still being written and one that a removal has hidden have no stat.
    With `tree`, a link has one too, and an empty directory is its own only entry. So is one that stands for a link or
    an empty folder.
    """
    if len(directory.encode(errors="surrogateescape")) >= MAX_LFN_BYTES:
        raise StorageError(storage.name, Why.TOO_DEEP(limit=MAX_LFN_BYTES))
    with storage._errors("list"):
        try:
            entries = sorted(storage._list(storage._directory_path(directory)), key=lambda entry: entry[:2])
        except FileNotFoundError:  # it has gone since its parent was listed
            return []
        found = []
        if tree and not entries and directory != storage._prefix:
            entries = [Entry(f"{TEMPORARY_PREFIX}{FileType.FOLDER}", is_directory=False)]
        for name, is_directory, stat, is_link in entries:
            type_ = MARKERS.get(name) or (FileType.LINK if tree and is_link else FileType.FILE)
            lfn = directory if name in MARKERS else f"{directory}/{name}"
            parts = lfn.split("/") if last else []
            passed = last and (parts < last[: len(parts)] or (parts == last and not is_directory))
            if name.startswith(HIDDEN_PREFIX) and not passed:
                found.append(Entry(lfn, is_directory=False))
            if passed or (name.startswith(TEMPORARY_PREFIX) and name not in MARKERS):
                continue
            try:
                if type_ is not FileType.FILE:
                    stat = (stat or storage._stat(storage._directory_path(typed_name(lfn, type_))))._replace(type=type_)
                elif not (stat or is_directory or is_link):
                    stat = storage._stat(storage._directory_path(lfn))
            except FileNotFoundError:
                continue
            except StorageError as error:
                if error.reason.code != Why.BEING_WRITTEN.name:
                    raise
            found.append(Entry(lfn, is_directory, stat, is_link))
        return found
