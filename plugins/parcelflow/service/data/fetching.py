"""`get`: copying files out of the installation, to a directory of the caller's."""

import posixpath
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from parcelflow.model import clock
from parcelflow.model.batching import batched
from parcelflow.model.checksums import Hasher
from parcelflow.model.conditions import Conditions
from parcelflow.model.elements import Element
from parcelflow.model.errors import NotFoundError, StorageError, UsageError
from parcelflow.model.files import File, Stat
from parcelflow.model.lfn import split_version
from parcelflow.model.locations import split_type, typed_name
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.protocols.base import Storage
from parcelflow.protocols.directory import Directory
from parcelflow.protocols.drafts import fill
from parcelflow.protocols.tree import Tree
from parcelflow.replicas.inspection import Inspection
from parcelflow.replicas.permissions import Inheritance
from parcelflow.runtime import Runtime
from parcelflow.service.data import browsing, old_versions
from parcelflow.service.data.copies import Copies, require_good

_FILES_AT_ONCE = 16


class Wanted(NamedTuple):
    file: File
    name: str  # below the target directory


@dataclass
class Failure:
    """Files that could not be fetched or put, for one cause."""

    cause: str
    remedy: str
    example: str
    detail: str
    files: int = 0


@dataclass
class Failures:
    failures: list[Failure] = field(default_factory=list)

    def fail(self, lfn: str, reason: Reason) -> None:
        if not (alike := [one for one in self.failures if one.cause == reason.cause]):
            self.failures += (alike := [Failure(reason.cause, reason.remedy, lfn, reason.detail)])
        alike[0].files += 1


@dataclass
class Fetched(Failures):
    fetched: int = 0
    bytes: int = 0
    already_there: int = 0


@dataclass
class Selection:
    """Files and directories, named as `cp -r` would name them."""

    runtime: Runtime
    names: Sequence[str]
    conditions: Conditions = field(default_factory=Conditions)
    as_of: datetime | None = None
    not_kept: list[str] = field(default_factory=list)  # the files that had a version then, which is gone

    def __iter__(self) -> Iterator[Wanted]:
        self.not_kept.clear()
        for name in dict.fromkeys(self.names):
            parent, files = (
                posixpath.dirname(split_version(name)[0]).rstrip("/"),
                browsing.files(self.runtime, name, self.conditions),
            )
            if self.as_of:
                files = old_versions.as_of(self.runtime, files, self.as_of, self.not_kept.append)
            yield from (Wanted(file, split_version(file.lfn)[0][len(parent) :]) for file in files)

    def total(self) -> int:
        return sum(wanted.file.size for wanted in self)

    def note_gaps(self, result: Fetched) -> None:
        for lfn in self.not_kept:
            result.fail(lfn, Why.NO_VERSION_THEN())
        if not (result.fetched or result.already_there or result.failures) and (self.as_of or self.conditions.where):
            raise NotFoundError("no file matches, so nothing was fetched")


def get(selection: Selection, to: Path, advance: Callable[[int], None] = lambda _: None) -> Fetched:
    """Fetch files into `to`. `advance` is told of the bytes dealt with."""
    result = fetch(selection.runtime, selection, target_for(selection.runtime, selection.names, to), advance)
    selection.note_gaps(result)
    return result


def fetch(
    runtime: Runtime,
    files: Iterable[Wanted],
    target: Directory,
    advance: Callable[[int], None],
    landed: Callable[[Wanted], None] = lambda _: None,
) -> Fetched:
    """Fetch files into `target`. `landed` is told of each that is there, with the checksums that are known by then."""
    copies, result = Copies(runtime), Fetched()
    fetcher = _Fetcher(copies, Inheritance(runtime.db, runtime.storages.directories(), copies.open), target, advance)
    with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
        try:
            for some in batched(files):
                copies.expect([wanted.file for wanted in some])
                inspections = [Inspection(wanted.file) for wanted in some]
                names = [typed_name(name, file.type) for file, name in some]
                outcomes = list(pool.map(fetcher.fetch, inspections, names))
                copies.record(inspections)
                target.sync([name for name, outcome in zip(names, outcomes, strict=True) if outcome is True])
                for wanted, inspection, outcome in zip(some, inspections, outcomes, strict=True):
                    if isinstance(outcome, StorageError):
                        result.fail(wanted.file.lfn, outcome.reason)
                        continue
                    result.fetched, result.bytes = result.fetched + outcome, result.bytes + wanted.file.size * outcome
                    result.already_there += not outcome
                    landed(wanted._replace(file=inspection.file))
        finally:
            fetcher.is_stopped = True  # or Ctrl-C would wait for every file that has begun
    return result


def target_for(runtime: Runtime, names: Sequence[str], to: Path) -> Directory:
    """Make the target directory, unless the names would land on each other or in a storage element."""
    root, taken = to.resolve(), dict[Path, str]()
    for name in names:
        path = (root / posixpath.basename(split_version(name)[0])).resolve()
        if (other := taken.setdefault(path, name)) != name:
            raise UsageError(
                f"{other} and {name} would both become {path}; fetch a directory above them, or each apart"
            )
        for se, (theirs, _) in runtime.storages.directories().items():
            if path.is_relative_to(theirs) or Path(theirs).is_relative_to(path):
                raise UsageError(f"{path} overlaps the storage element {se}; fetch to a directory of your own")
    (target := Tree(str(root), Element(url=str(root)), str(root))).create_root()
    return target


@dataclass
class _Fetcher:
    copies: Copies
    inheritance: Inheritance
    target: Directory
    advance: Callable[[int], None]
    is_stopped: bool = False

    def fetch(self, inspection: Inspection, name: str) -> bool | StorageError:
        """Say whether the file had to be fetched, or return why it could not be."""
        try:
            if not (stat := self.target.look(name)):
                self.copies.from_any(inspection, partial(self._copy, inspection, name))
                return True
            if stat.size != inspection.file.size or not self._is_same(inspection, name):
                raise self.target.error(Why.DIFFERENT_FILE_HERE)
        except StorageError as error:
            return error
        self.advance(inspection.file.size)
        return False

    def _is_same(self, inspection: Inspection, name: str) -> bool:
        def read(source: Storage, stat: Stat) -> None:
            inspection.read_through(source, stat)
            require_good(inspection, source.name)

        if not inspection.file.checksums:
            self.copies.from_any(inspection, read)
        hasher = Hasher()
        for block in self.target.read(name):
            hasher.add(block)
        return not inspection.file.differs_from(hasher.size, hasher.checksums)

    def _copy(self, inspection: Inspection, name: str, source: Storage, stat: Stat) -> None:
        draft, done = self.target.draft(name, clock.new_id(), stat.size), 0
        self.inheritance.pass_on([draft], inspection.file, source, stat)
        above = split_version(inspection.file.lfn)[0].removesuffix(split_type(name)[0])
        inherited = draft.folder_permissions.items()
        draft.folder_permissions = {path[len(above) :]: one for path, one in inherited if len(path) > len(above)}
        if draft.permissions:  # the folders above what was asked for are not made, so the file keeps out whom they do
            draft.permissions = draft.permissions.behind(one for path, one in inherited if len(path) <= len(above))

        def blocks() -> Generator[bytes]:
            nonlocal done
            for block in inspection.blocks(source, stat):
                if self.is_stopped:
                    raise InterruptedError
                yield block
                done += len(block)
                self.advance(len(block))
            require_good(inspection, source.name)

        try:
            for error in fill({name: draft}, blocks(), lambda _: draft.publish(inspection.file.checksum)).values():
                raise error
        except BaseException:
            self.advance(-done)
            raise
