"""`get`: copying files out of the installation, to a directory of the caller's."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from zlib_ng import zlib_ng

from parcelflow.core.runtime import Runtime
from parcelflow.model import clock
from parcelflow.model.batching import batched
from parcelflow.model.elements import Element
from parcelflow.model.errors import StorageError, UsageError
from parcelflow.model.files import File
from parcelflow.model.reason_codes import Why
from parcelflow.model.records import Amount
from parcelflow.protocols.base import Storage
from parcelflow.protocols.directory import Directory
from parcelflow.service import browsing
from parcelflow.service.copies import Copies

_FILES_AT_ONCE = 16


class _Wanted(NamedTuple):
    file: File
    name: str  # below the target directory


@dataclass
class Failure:
    """Files that could not be fetched, for one cause."""

    cause: str
    remedy: str
    example: str
    detail: str
    files: int = 0


@dataclass
class Fetched:
    fetched: int = 0
    bytes: int = 0
    already_there: int = 0
    failures: list[Failure] = field(default_factory=list)


def total(runtime: Runtime, names: Sequence[str]) -> Amount:
    amount = Amount()
    for file, _ in _wanted(runtime, names):
        amount = amount.plus(1, file.size)
    return amount


def get(runtime: Runtime, names: Sequence[str], to: Path, advance: Callable[[int], None] = lambda _: None) -> Fetched:
    """Fetch files and directories into `to`, as `cp -r` would name them. `advance` is told of the bytes dealt with."""
    copies, result, failures = Copies(runtime), Fetched(), dict[str, Failure]()
    target = _target(runtime, names, to)
    fetcher = _Fetcher(copies, target, advance)
    with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
        try:
            for some in batched(_wanted(runtime, names)):
                copies.expect([wanted.file for wanted in some])
                outcomes = list(zip(some, pool.map(fetcher.fetch, some), strict=True))
                target.sync(new := [wanted.name for wanted, outcome in outcomes if outcome is True])
                result.fetched += len(new)
                for (file, _), outcome in outcomes:
                    if isinstance(outcome, StorageError):
                        reason = outcome.reason
                        failures.setdefault(
                            reason.key, Failure(reason.cause, reason.remedy, file.lfn, reason.detail)
                        ).files += 1
                    else:
                        result.bytes += file.size * outcome
                        result.already_there += not outcome
        finally:
            fetcher.is_stopped = True  # or Ctrl-C would wait for every file that has begun
    result.failures = list(failures.values())
    return result


def _wanted(runtime: Runtime, names: Sequence[str]) -> Iterator[_Wanted]:
    for name in dict.fromkeys(names):
        parent = posixpath.dirname(name).rstrip("/")
        yield from (_Wanted(file, file.lfn[len(parent) :]) for file in browsing.files(runtime, name))


def _target(runtime: Runtime, names: Sequence[str], to: Path) -> Directory:
    """Make the target directory, unless the names would land on each other or in a storage element."""
    root, taken = to.resolve(), dict[Path, str]()
    for name in names:
        path = (root / posixpath.basename(name)).resolve()
        if (other := taken.setdefault(path, name)) != name:
            raise UsageError(
                f"{other} and {name} would both become {path}; fetch a directory above them, or each apart"
            )
        for se, theirs in runtime.storages.roots.items():
            if path.is_relative_to(theirs) or Path(theirs).is_relative_to(path):
                raise UsageError(f"{path} overlaps the storage element {se}; fetch to a directory of your own")
    (target := Directory(str(root), Element(url=str(root)), str(root))).create_root()
    return target


@dataclass
class _Fetcher:
    copies: Copies
    target: Directory
    advance: Callable[[int], None]
    is_stopped: bool = False

    def fetch(self, wanted: _Wanted) -> bool | StorageError:
        """Say whether the file had to be fetched, or return why it could not be."""
        file, name = wanted
        try:
            if not (stat := self.target.look(name)):
                self.copies.from_any(file, partial(self._copy, file, name))
                return True
            if stat.size != file.size or self.target.checksum(name)[0] != self._checksum(file):
                raise self.target.error(Why.DIFFERENT_FILE_HERE)
        except StorageError as error:
            return error
        self.advance(file.size)
        return False

    def _checksum(self, file: File) -> int:
        if file.checksum is None:
            return self.copies.from_any(file, lambda source: source.checksum(file.lfn)[0])
        return file.checksum

    def _copy(self, file: File, name: str, source: Storage) -> None:
        draft, before = self.target.draft(name, clock.new_id(), file.size), source.look(file.lfn)
        checksum, size = 1, 0
        try:
            for block in source.read(file.lfn, file.size):
                if self.is_stopped:
                    raise InterruptedError
                draft.write(block)
                checksum, size = zlib_ng.adler32(block, checksum), size + len(block)
                self.advance(len(block))
            if not before or source.look(file.lfn) != before:
                raise source.error(Why.CHANGING)
            if file.checksum not in (None, checksum):
                self.copies.report(file, source.name, before, checksum)
                raise source.error(Why.OTHER_BYTES, found=checksum, expected=file.checksum)
            draft.modified = before.modified
            draft.publish(checksum)
        except BaseException:
            self.advance(-size)
            draft.discard()
            raise
