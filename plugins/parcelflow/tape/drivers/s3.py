"""S3's archive classes. It has no bulk calls but the listing, so other requests are made side by side."""

import errno
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from parcelflow.contracts.tape import Location, TapeSystem
from parcelflow.model.files import Place
from parcelflow.protocols import progress
from parcelflow.protocols.s3_bucket import Bucket

T = TypeVar("T")

_COLD, _TIERING = ("GLACIER", "DEEP_ARCHIVE"), "INTELLIGENT_TIERING"
_SMALLEST_MOVED = 128 << 10
"""Lifecycle rules leave smaller objects in the class that they have."""
_REQUESTS_AT_ONCE = 32
_FILES_PER_PAGE = 12
"""A page of a listing costs as much as a look at this many objects."""


class Glacier(TapeSystem):
    def __init__(self, bucket: Bucket, tier: str, days: int) -> None:
        self._bucket, self._tier, self._days = bucket, tier, days
        self._lists_restores = False  # until a listing has shown one, since only Amazon's are known to

    def locate(self, paths: Sequence[str], ticket: str = "") -> dict[str, Location]:
        folders = defaultdict(list)
        for path in sorted(paths):
            folders[posixpath.dirname(path)].append(path)
        listed = {path: item for some in folders.values() for path, item in self._list(some)}
        self._lists_restores |= any("RestoreStatus" in item for item in listed.values())
        found = {path: self._as_listed(item) for path, item in listed.items()}
        found |= _for_each(self._look_at, [path for path in paths if not found.get(path)])
        return {path: location for path, location in found.items() if location}

    def recall(self, paths: Sequence[str]) -> str:
        _for_each(self._restore, paths)
        return ""

    def release(self, paths: Sequence[str], ticket: str) -> None:
        """Do nothing, because S3 cannot cancel a restore, and drops the restored copy by itself after `days`."""

    def _list(self, paths: Sequence[str]) -> Iterator[tuple[str, Any]]:
        """Yield the entries of some of the sorted `paths` of one folder, in as many pages as they are worth."""
        wanted, start = set(paths), {"StartAfter": paths[0][1:-1]}
        request = {"Prefix": paths[0][1 : paths[0].rindex("/") + 1], "OptionalObjectAttributes": ["RestoreStatus"]}
        with suppress(PermissionError):
            for _ in range(len(paths) // _FILES_PER_PAGE):
                page = self._bucket.call("list_objects_v2", Delimiter="/", **request, **start)
                items = {f"/{item['Key']}": item for item in page.get("Contents", ())}
                yield from ((path, item) for path, item in items.items() if path in wanted)
                progress.current().advance(0)
                if not page.get("IsTruncated") or max(items, default="") >= paths[-1]:
                    return
                start = {"ContinuationToken": page["NextContinuationToken"]}

    def _as_listed(self, item: Any) -> Location | None:
        """Return None where the listing does not tell. It never says in which tier Intelligent-Tiering has a file."""
        storage_class, restore = item.get("StorageClass"), item.get("RestoreStatus")
        if restore and restore.get("IsRestoreInProgress"):
            return Location(Place.TAPE, recalling=True)
        if storage_class not in _COLD:
            return None if storage_class == _TIERING else _online(storage_class, item["Size"])
        if restore:
            return Location(Place.BOTH)
        return Location(Place.TAPE, recalling=False) if self._lists_restores else None

    def _look_at(self, path: str) -> Location | None:
        try:
            head = self._bucket.call("head_object", Key=path[1:])
        except FileNotFoundError:
            return None
        if head.get("StorageClass") not in _COLD and "ArchiveStatus" not in head:
            return _online(head.get("StorageClass"), head["ContentLength"])
        if 'ongoing-request="false"' in head.get("Restore", ""):
            return Location(Place.BOTH)
        return Location(Place.TAPE, recalling="Restore" in head)

    def _restore(self, path: str) -> None:
        """Intelligent-Tiering moves an object back for good, so it refuses a request that says for how long."""
        restore, request = partial(self._bucket.call, "restore_object", Key=path[1:]), {"Tier": self._tier}
        with suppress(FileNotFoundError, BlockingIOError):  # it is gone, or is being restored already
            try:
                restore(RestoreRequest={"GlacierJobParameters": request, "Days": self._days})
            except OSError as error:
                if error.errno != errno.EINVAL:
                    raise
                restore(RestoreRequest={"GlacierJobParameters": request})


def _online(storage_class: str | None, size: int) -> Location:
    """An object that can be read counts as archived if no lifecycle rule is going to move it."""
    is_final = storage_class in ("GLACIER_IR", _TIERING) or size < _SMALLEST_MOVED
    return Location(Place.BOTH if size and is_final else Place.DISK)


def _for_each(call: Callable[[str], T], paths: Sequence[str]) -> dict[str, T]:
    """Leave out the names that the client refuses, so that they hold back no other."""
    usable, results = [path for path in paths if "\\" not in path], {}
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        for path, result in zip(usable, pool.map(call, usable), strict=True):
            results[path] = result
            progress.current().advance(0)
    return results
