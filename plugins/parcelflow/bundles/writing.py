"""Streaming one bundle to storage. Its members are entered before it gets its name, so a crash leaves no stranger."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from zlib_ng import zlib_ng

from parcelflow.bundles.zip_format import Entry, Metadata, ZipWriter
from parcelflow.database import bundles
from parcelflow.database.bundles import Bundle, BundleState, MemberRow
from parcelflow.database.connection import Database
from parcelflow.model import clock
from parcelflow.model.batching import batched
from parcelflow.model.clock import Id
from parcelflow.model.errors import StorageError
from parcelflow.model.files import File, Permissions, Stat
from parcelflow.model.lfn import is_under, split_version
from parcelflow.model.locations import FileType, bundles_folder, member_path
from parcelflow.model.reason_codes import Why
from parcelflow.protocols import progress
from parcelflow.protocols.base import Storage
from parcelflow.protocols.primitives import BLOCK
from parcelflow.protocols.reading import Pace, unpaced
from parcelflow.replicas.inspection import Inspection
from parcelflow.replicas.permissions import Inheritance

T = TypeVar("T", bound=Inspection)
Sink = Callable[[Storage, Stat, Iterable[bytes]], None]
"""Takes a source, how its copy looks, and blocks that raise at their end unless they were the file."""

_READS_AT_ONCE, _READ_AHEAD = 64, 32 << 20
_MOST_WASTED = 0.1
"""A bundle is begun again once the members that could not be read take more than this share of it."""
_LONGEST_FOLDER = 500  # bytes, which leaves room for the rest of a bundle's name in any key


class Planned(NamedTuple):
    lfn: str
    size: int
    type: FileType

    @property
    def entry(self) -> Entry:
        return Entry(member_path(self.lfn), self.size, self.type)


class Sources(ABC, Generic[T]):
    """Where a bundle's files come from."""

    inheritance: Inheritance

    @abstractmethod
    def inspect(self, lfns: Sequence[str]) -> list[T]:
        """Return an inspection for each of these files that is still wanted."""

    @abstractmethod
    def is_far(self, inspection: T) -> bool:
        """Say whether the file comes from a server, so that several are worth reading at once."""

    @abstractmethod
    def read(self, inspection: T, sink: Sink) -> None:
        """Call `sink` for one copy after another, until a call returns."""

    @abstractmethod
    def record(self, inspections: Sequence[T]) -> None:
        """Record what was seen. Raises StorageError if a source is down, which would fail all further files."""


def lock_of(se: str, id_: Id) -> str:
    """Return the name of the lock that is held by whoever writes the bundle, or looks after it."""
    return f"bundle-{se}-{id_.hex()}"


def write(
    db: Database,
    target: Storage,
    planned: Sequence[Planned],
    sources: Sources[T],
    then: Callable[[Bundle, Stat], object],
    *,
    replaces: Id | None = None,
    pace_of_reading_back: Pace = unpaced,
) -> bool:
    """Write a bundle of those files that can be read, and say whether there were any.

    Once it is verified and durable, `then` is called under its lock.
    """
    while planned:
        writer = _Writer(db, target, planned, sources, replaces, pace_of_reading_back)
        with db.try_lock(lock_of(target.name, writer.bundle.id)) as session:
            assert session
            with session.kept_alive():
                if stat := writer.run():
                    then(writer.bundle, stat)
                    return True
        planned = [one for one in planned if one.lfn not in writer.unread]
    return False


@dataclass
class _Content:
    """A small file that has been read whole."""

    source: Storage
    stat: Stat
    blocks: list[bytes] = field(default_factory=list)


class _Writer(Generic[T]):
    def __init__(
        self,
        db: Database,
        target: Storage,
        planned: Sequence[Planned],
        sources: Sources[T],
        replaces: Id | None,
        pace: Pace,
    ) -> None:
        self._db, self._target, self._planned, self._sources = db, target, planned, sources
        self._zip, id_ = ZipWriter((one.entry for one in planned), self._put), clock.new_id()
        name = f"{_folder_for(planned, target.element.lfn_prefix)}/{id_.hex()}.zip"
        self.bundle = Bundle(
            target.name, id_, name, BundleState.WRITING, self._zip.size, replaces=replaces, due=clock.now()
        )
        self.unread: dict[str, int] = {}
        self._draft = target.draft(name, id_, self._zip.size)
        self._draft.permissions, self._draft.pace_of_reading_back = Permissions(0o600), pace
        self._unsent, self._adler32 = bytearray(), 1
        self._error: StorageError | None = None
        self._readers = set[Permissions]()  # of the members, less those whom their folders keep out

    def run(self) -> Stat | None:
        """Return how the bundle looks, or None if it was given up for its unread members."""
        self._db.write(bundles.add, self.bundle)
        stat = None
        try:
            with closing(self._zip):
                stat = self._publish() if self._fill() else None
        finally:
            if not stat:
                self._draft.discard()
        if not stat:
            self._db.write(bundles.forget, self.bundle)
        return stat

    def _fill(self) -> bool:
        for some in batched(self._planned):
            inspections, planned = self._sources.inspect([one.lfn for one in some]), {one.lfn: one for one in some}
            inspections = [one for one in inspections if _is_as_planned(one.file, planned[one.file.lfn])]
            rows = [
                row
                for one, content in self._read_ahead(inspections)
                if (row := self._add(planned[one.file.lfn], one, content))
            ]
            self._sources.record(inspections)
            self._db.write(bundles.add_members, self.bundle, rows)
            self.unread |= {lfn: planned[lfn].size for lfn in planned.keys() - {row.lfn for row in rows}}
            if len(self.unread) == len(self._planned) or sum(self.unread.values()) > _MOST_WASTED * self.bundle.size:
                return False
        return True

    def _publish(self) -> Stat:
        self._zip.finish(clock.now())
        self._send()
        self._require_sent()
        self.bundle = self.bundle._replace(state=BundleState.FILLED, checksum=self._adler32)
        self._db.write(bundles.update, self.bundle, State=BundleState.FILLED.value, Checksum=self._adler32)
        self._draft.permissions = _for_all(self._readers)
        stat = self._draft.publish(self._adler32)
        self._target.sync([self.bundle.name])
        return stat

    def _read_ahead(self, inspections: Sequence[T]) -> Iterator[tuple[T, _Content | None]]:
        """Yield each file, with its content if it is small and could be read."""
        if not any(map(self._sources.is_far, inspections)):
            yield from ((one, self._content(one)) for one in inspections)
            return
        own = progress.current()
        with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
            for some in _within_memory(inspections):
                yield from zip(some, pool.map(lambda one: own.run(lambda: self._content(one)), some), strict=True)

    def _content(self, inspection: T) -> _Content | None:
        found = list[_Content]()
        if inspection.file.size <= BLOCK:
            self._sources.read(inspection, lambda source, stat, blocks: found.append(_Content(source, stat, [*blocks])))
        return found[0] if found else None

    def _add(self, planned: Planned, inspection: T, content: _Content | None) -> MemberRow | None:
        starts, begun = list[int](), list[str]()

        def sink(source: Storage, stat: Stat, blocks: Iterable[bytes]) -> None:
            # Once its room is used up, another copy has to wait for the next bundle.
            if begun or inspection.file.size != planned.size:
                raise source.error(Why.CHANGING)
            metadata = self._metadata(inspection.file, source, stat)
            begun.append(source.name)
            starts.append(self._zip.add(planned.entry, metadata, blocks, lambda: inspection.file.sha256 or ""))

        if planned.size > BLOCK:
            self._sources.read(inspection, sink)
        elif content:
            with suppress(StorageError):
                sink(content.source, content.stat, content.blocks)
        self._require_sent()
        return MemberRow(starts[0], planned.lfn, planned.size, inspection.file.sha256) if starts else None

    def _metadata(self, file: File, source: Storage, stat: Stat) -> Metadata:
        permissions, folders = self._sources.inheritance.of_copy(file, source, stat)
        if not self._draft.folder_permissions:
            self._draft.folder_permissions = _mirrored(folders, self.bundle.name, self._target.element.lfn_prefix)
        kept_out = permissions.kept_out_by(folders.values()) if permissions else 0
        if permissions:
            self._readers.add(permissions._replace(mode=permissions.mode & ~kept_out))
        return Metadata(file.modified or stat.modified, permissions, kept_out, file.nanoseconds)

    def _put(self, block: bytes) -> None:
        self._unsent += block
        if len(self._unsent) >= BLOCK:
            self._send()

    def _send(self) -> None:
        """An error of the target is kept for later, or it would be taken for one of the source that is being read."""
        block, self._unsent = bytes(self._unsent), bytearray()
        self._adler32 = zlib_ng.adler32(block, self._adler32)
        try:
            for start in range(0, len(block), BLOCK) if not self._error else ():
                self._draft.write(block[start : start + BLOCK])
        except StorageError as error:
            self._error = error

    def _require_sent(self) -> None:
        if self._error:
            raise self._error


def _is_as_planned(file: File, planned: Planned) -> bool:
    return (file.size, file.type) == (planned.size, planned.type)


def _within_memory(inspections: Iterable[T]) -> Iterator[list[T]]:
    some, size = list[T](), 0
    for inspection in inspections:
        some.append(inspection)
        if (size := size + min(inspection.file.size, BLOCK)) >= _READ_AHEAD:
            yield some
            some, size = [], 0
    yield some


def _folder_for(planned: Sequence[Planned], lfn_prefix: str) -> str:
    """Mirror the folder that all members share, so that a person can find a run's bundles without a catalogue."""
    shared = posixpath.commonpath({posixpath.dirname(split_version(one.lfn)[0]) for one in planned})
    while len(shared.encode()) > _LONGEST_FOLDER:
        shared = posixpath.dirname(shared)
    return (bundles_folder(lfn_prefix) + shared[len(lfn_prefix.rstrip("/")) :]).rstrip("/")


def _mirrored(folders: Mapping[str, Permissions], name: str, lfn_prefix: str) -> dict[str, Permissions]:
    """Return the permissions of a member's folders, for those above the bundle that mirror them."""
    top, skipped = bundles_folder(lfn_prefix), len(lfn_prefix.rstrip("/"))
    mirrors = {top + folder[skipped:]: one for folder, one in folders.items() if is_under(folder, lfn_prefix)}
    return {folder: one for folder, one in mirrors.items() if is_under(name, folder)}


def _for_all(members: set[Permissions]) -> Permissions:
    """Return permissions that let nobody read who could not read every member."""
    ids, mode = {(one.owner, one.group) for one in members}, 0o644
    for one in members:
        mode &= one.mode if len(ids) == 1 else one.mode_under_another_group
    return Permissions(mode | 0o600, *(ids.pop() if len(ids) == 1 else ()))
