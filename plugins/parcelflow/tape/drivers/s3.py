"""S3's Glacier Flexible Retrieval and Deep Archive. They have no bulk calls, so requests are made side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from parcelflow.contracts.tape import Location, TapeSystem
from parcelflow.model.files import Place
from parcelflow.protocols import progress
from parcelflow.protocols.s3_bucket import Bucket

T = TypeVar("T")

_COLD = ("GLACIER", "DEEP_ARCHIVE")
_REQUESTS_AT_ONCE = 32


class Glacier(TapeSystem):
    def __init__(self, bucket: Bucket, tier: str, days: int) -> None:
        self._bucket, self._request = bucket, {"Days": days, "GlacierJobParameters": {"Tier": tier}}

    def locate(self, paths: Sequence[str], ticket: str = "") -> dict[str, Location]:
        return {path: location for path, location in _for_each(self._locate, paths).items() if location}

    def recall(self, paths: Sequence[str]) -> str:
        _for_each(self._restore, paths)
        return ""

    def release(self, paths: Sequence[str], ticket: str) -> None:
        """Do nothing, because S3 cannot cancel a restore, and drops the restored copy by itself after `days`."""

    def _locate(self, path: str) -> Location | None:
        try:
            head = self._bucket.call("head_object", Key=path[1:])
        except FileNotFoundError:
            return None
        if head.get("StorageClass") not in _COLD:
            return Location(Place.DISK)
        if 'ongoing-request="false"' in head.get("Restore", ""):
            return Location(Place.BOTH)
        return Location(Place.TAPE, recalling="Restore" in head)

    def _restore(self, path: str) -> None:
        with suppress(FileNotFoundError, BlockingIOError):  # it is gone, or is being restored already
            self._bucket.call("restore_object", Key=path[1:], RestoreRequest=self._request)


def _for_each(call: Callable[[str], T], paths: Sequence[str]) -> dict[str, T]:
    """Leave out the names that the client refuses, so that they hold back no other."""
    usable, results = [path for path in paths if "\\" not in path], {}
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        for path, result in zip(usable, pool.map(call, usable), strict=True):
            results[path] = result
            progress.current().advance(0)
    return results
