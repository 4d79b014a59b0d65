"""`put`: bringing files into the catalogue, from a local path or from where a task has written them."""

import posixpath
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from parcelflow.contracts.backend import Effect, Outcome
from parcelflow.core.steps.batches import SpaceMeter
from parcelflow.database import claims, elements
from parcelflow.database.transformations import INSTALLATION
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.batching import batched
from parcelflow.model.elements import Element, why_closed
from parcelflow.model.errors import StorageError, UsageError
from parcelflow.model.files import File, Omission, Permissions, Place, Sighting, Stat
from parcelflow.model.lfn import as_stored, is_version, lfn_problem, quoted
from parcelflow.model.locations import FileType
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.tags import paths_to
from parcelflow.protocols.base import Storage
from parcelflow.protocols.directory import Directory
from parcelflow.protocols.drafts import fill, temporary_name
from parcelflow.receipts.writing import PUT, Chunk, Origin
from parcelflow.replicas import review, store, tagging
from parcelflow.replicas.inspection import Inspection
from parcelflow.replicas.permissions import modification_time
from parcelflow.runtime import Runtime
from parcelflow.service.data import browsing
from parcelflow.service.data.fetching import Failures
from parcelflow.service.data.tagging import require_tags
from parcelflow.transfer import cleanup
from parcelflow.transfer.access import CheckedStorages

_FILES_AT_ONCE, _BATCH = 16, 500


@dataclass
class Put(Failures):
    put: int = 0
    bytes: int = 0
    already_there: int = 0


class _Item(NamedTuple):
    source: Storage
    name: str  # at the source
    lfn: str
    stat: Stat


class _Landed(NamedTuple):
    original: File  # under its LFN, with the checksums, date and permissions that it has at the source
    sighting: Sighting | None  # None if the catalogue had this copy already


def put(runtime: Runtime, paths: Sequence[str], to: str | None, se: str, tags: Mapping[str, str | None]) -> Put:
    """Copy local files and folders into the folder `to`. Without that, `paths` are at `se` already."""
    require_tags(runtime)
    runtime.require_se(se)
    if not paths:
        raise UsageError("say which files to put")
    runtime.storages.require_distinct()
    if reason := why_closed(
        se, "write" if to else "read", runtime.installation.storage, runtime.db.read(elements.bans)
    ):
        raise StorageError(se, reason)
    if to:
        CheckedStorages(runtime.identities).create_root_if_new(se)
    putter = _Putter(runtime, runtime.open_storage(se), tags)
    tops = [_local(path, browsing.directory(to)) if to else _at_element(runtime, putter.target, path) for path in paths]
    if len({lfn for *_, lfn in tops}) < len(tops):
        raise UsageError("two of the paths would get the same name; put a folder above them, or each apart")
    with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
        try:
            for items in batched((item for top in tops for item in putter.walk(*top)), _BATCH):
                putter.put_batch(items, pool)
        finally:
            putter.is_stopped = True  # or Ctrl-C would wait for every file that has begun
    if not (putter.result.put or putter.result.already_there or putter.result.failures):
        raise UsageError(f"{paths[0]} holds no file, so nothing was put")
    return putter.result


def _local(path: str, to: str) -> tuple[Storage, str, str]:
    """Return a source, the name there, and the LFN. A link is followed only if it is named itself."""
    given = Path(path)
    if not (real := given.resolve()).exists() or not real.name:
        raise UsageError(f"there is no file or folder {path} to put")
    source = Directory(str(real.parent), Element(url=str(real.parent)), str(real.parent))
    return source, f"/{real.name}", f"{to.rstrip('/')}/{given.name if given.is_symlink() else real.name}"


def _at_element(runtime: Runtime, target: Storage, name: str) -> tuple[Storage, str, str]:
    """Take an LFN, or a path below the root of a directory."""
    root = runtime.storages.directories().get(target.name)
    if root and (real := Path(name).resolve()).is_relative_to(root[0]):
        name = posixpath.normpath(posixpath.join(target.element.lfn_prefix, real.relative_to(root[0])))
    missing = UsageError(f"{target.name} has no file or folder {name}; to copy a local one there, say where with --to")
    if not name.startswith("/") or not target.element.can_hold(f"{(lfn := browsing.directory(name)).rstrip('/')}/"):
        raise missing
    if not (target.has_directory(lfn) or target.look(lfn)):
        raise missing
    return target, lfn, lfn


@dataclass
class _Putter:
    runtime: Runtime
    target: Storage
    tags: Mapping[str, str | None]
    result: Put = field(default_factory=Put)
    is_stopped: bool = False

    def walk(self, source: Storage, top: str, lfn: str) -> Iterator[_Item]:
        def omit(omission: Omission) -> None:
            self.result.fail(quoted(omission.name), omission.problem or Why.LINK_NOT_PUT())

        if source.has_directory(top):
            yield from (_Item(source, name, lfn + name[len(top) :], stat) for name, stat in source.walk(top, omit=omit))
        elif stat := source.look(top):
            yield _Item(source, top, lfn, stat)

    def put_batch(self, items: Sequence[_Item], pool: ThreadPoolExecutor) -> None:
        runtime, se, attempt = self.runtime, self.target.name, clock.new_id()
        items, known = self._usable(items)
        drafts = [temporary_name(item.lfn, attempt) for item in items if item.source is not self.target]
        runtime.db.write(cleanup.postpone, se, cleanup.Kind.DRAFT, drafts)

        def land(item: _Item) -> _Landed | StorageError:
            try:
                return self._land(item, known.get(item.lfn), attempt)
            except StorageError as error:
                return error

        landed, unsure = list[_Landed](), set[str]()
        for item, outcome in zip(items, pool.map(land, items), strict=True):
            if isinstance(outcome, StorageError):
                self.result.fail(item.lfn, outcome.reason)
                unsure.add(temporary_name(item.lfn, attempt))
            else:
                landed.append(outcome)
        self.target.sync([one.original.lfn for one in landed if one.sighting])
        runtime.identities.confirm(se)
        folders = {name: one for item in items for name, one in self._folders(item).items()}
        good = runtime.db.locked(review.LOCK, lambda session: session.write(self._register, landed, folders))
        runtime.db.write(cleanup.drop, se, cleanup.Kind.DRAFT, {*drafts} - unsure)
        review.wake_waiters(runtime, sorted(good))
        for original, sighting in landed:
            if original.lfn not in good:
                self.result.fail(original.lfn, Why.NAME_IN_CATALOGUE())
            elif sighting:
                self.result.put, self.result.bytes = self.result.put + 1, self.result.bytes + original.size
            else:
                self.result.already_there += 1
        runtime.progress("files put", len(items))

    def _usable(self, items: Sequence[_Item]) -> tuple[list[_Item], dict[str, File]]:
        """Return the items that may be put, and the entries that the catalogue has under their names."""
        runtime, se, element = self.runtime, self.target.name, self.target.element
        lfns = [item.lfn for item in items if not lfn_problem(item.lfn)]
        above = {path[:-1] for lfn in lfns for path in paths_to(lfn)[1:-1]}
        known, busy = runtime.catalogue.files({*lfns, *above}), runtime.db.read(claims.on, lfns)
        taken = runtime.catalogue.of_other_files(se, lfns)
        being_written = {
            (source, name)
            for source in {item.source for item in items}
            for name in source.open_for_writing([item.name for item in items if item.source is source])
        }
        space, usable = SpaceMeter(runtime)(se), []
        room = None if space.free is None else space.free - element.min_free - space.in_flight
        for item in items:
            needed = (
                0
                if item.source is self.target or (item.lfn in known and se in known[item.lfn].good)
                else item.stat.size
            )
            problem: Reason | None = None
            if lfn_problem(item.lfn):
                problem = lfn_problem(item.lfn)
            elif not element.can_hold(item.lfn):
                problem = Why.OUTSIDE_PREFIX(se=se)
            elif is_version(item.lfn) or item.lfn in taken or _is_below_a_file(item.lfn, known):
                problem = Why.NAME_IN_CATALOGUE()
            elif item.lfn in busy and not (item.lfn in known and se in known[item.lfn].good):
                problem = Why.CLAIMED(holder=busy[item.lfn].transformation)
            elif (item.source, item.name) in being_written:
                problem = Why.BEING_WRITTEN(se=item.source.name)
            elif room is not None and needed > max(room, 0):
                problem = Why.FULL(se=se)
            if problem:
                self.result.fail(as_stored(item.lfn), problem)
            else:
                usable.append(item)
                room = room and room - needed
        return usable, known

    def _land(self, item: _Item, known: File | None, attempt: bytes) -> _Landed:
        """Copy the file, unless it is there. Whatever has its name, there or in the catalogue, must be the same."""
        target, se, lfn = self.target, self.target.name, item.lfn
        original = Inspection(File.first_seen(item.name, item.stat))
        is_listed = known is not None and se in known.replicas and known.replicas[se].is_present
        there = target.look(known.name_at(se) if known and is_listed else lfn)
        if known or there:
            original.read_through(item.source, item.stat)
        if known and not self._is_same(known, original.file):
            raise StorageError(se, Why.NAME_IN_CATALOGUE())
        if known and se in known.replicas and (known.replicas[se].location or is_listed):
            if not (se in known.good and there and there.size == known.size):
                raise StorageError(se, Why.BAD_COPY_IN_THE_WAY(se=se))
            if known.replicas[se].verified and known.replicas[se].stamp == there.stamp:
                return _Landed(known, None)

        place = Place.DISK if target.tape else None
        if not there:
            there = self._write(item, original, attempt)
        elif item.source is not target:
            (copy := Inspection(known or File.first_seen(lfn, there))).read_through(target, there)
            if original.file.differs_from(there.size, copy.sightings[-1].checksums):
                raise target.error(Why.NAME_TAKEN)
            place = target.tape.place(copy.file.name_at(se)) if target.tape else None
        file = original.file._replace(
            lfn=lfn, permissions=item.stat.permissions, modified=item.stat.modified, nanoseconds=item.stat.nanoseconds
        )
        location = known.replicas[se].location if known and is_listed else None
        return _Landed(file, Sighting(lfn, se, there, *file.checksums, place=place, location=location))

    def _is_same(self, known: File, original: File) -> bool:
        if known.checksums or known.size != original.size:
            return not known.differs_from(original.size, original.checksums)
        return [*known.replicas] == [self.target.name]  # that copy is compared next, and no other has been read

    def _write(self, item: _Item, original: Inspection, attempt: bytes) -> Stat:
        draft, stats = self.target.draft(item.lfn, attempt, item.stat.size), []
        draft.modified = modification_time(File.first_seen(item.name, item.stat), item.stat)
        draft.permissions, draft.folder_permissions = item.stat.permissions, self._folders(item)
        expected = original.file.checksums

        def blocks() -> Generator[bytes]:
            for block in original.blocks(item.source, item.stat):
                if self.is_stopped:
                    raise InterruptedError
                yield block
            if expected.contradicts(original.sightings[-1].checksums):
                raise item.source.error(Why.CHANGING)
            draft.sha256 = original.file.sha256

        for error in fill(
            {"": draft}, blocks(), lambda _: stats.append(draft.publish(original.file.checksum))
        ).values():
            raise error
        return stats[0]

    def _folders(self, item: _Item) -> dict[str, Permissions]:
        """Return the permissions of the folders that are put with the file, by their LFNs."""
        names = [path[:-1] for path in paths_to(item.name)[1:-1] if item.source.element.can_hold(path[:-1])]
        return {
            item.lfn.removesuffix(item.name[len(name) :]): one
            for name, one in item.source.folder_permissions(names).items()
        }

    def _register(self, tx: Tx, landed: Sequence[_Landed], folders: Mapping[str, Permissions]) -> set[str]:
        """Enter the copies, their tags and the receipt together. Return the files that the catalogue agrees with."""
        se, author, originals = (
            self.target.name,
            self.runtime.author,
            {one.original.lfn: one.original for one in landed},
        )
        before = store.read(tx, originals)
        store.record(tx, [one.sighting for one in landed if one.sighting])

        def as_original(file: File) -> File:
            one = originals[file.lfn]
            return file._replace(modified=one.modified, nanoseconds=one.nanoseconds, permissions=one.permissions)

        store.edit(tx, originals.keys() - before.keys(), as_original)
        store.save_folders(tx, {name: folders[name] for name in folders.keys() - store.folders(tx, folders).keys()})
        files = store.read(tx, originals)
        good = {
            lfn
            for lfn, file in files.items()
            if se in file.good and not file.differs_from(originals[lfn].size, originals[lfn].checksums)
        }
        repeated = good.intersection(one.original.lfn for one in landed if not one.sighting)
        tagging.change(tx, dict.fromkeys(good - repeated, self.tags), author)
        tagging.change(tx, dict.fromkeys(repeated, self.tags), author, replace=False)  # a person may have retagged it
        new = (one.original for one in landed if one.sighting and one.original.lfn in good)
        if effects := [Effect(file.lfn, se, True, file.size, file.checksum, clock.now()) for file in new]:
            chunk = Chunk(tx, INSTALLATION, author)
            chunk.add(Origin(clock.new_id(), "", author), PUT, [], Outcome(effects=effects, files=files))
            chunk.save()
        return good


def _is_below_a_file(lfn: str, known: Mapping[str, File]) -> bool:
    return any(path[:-1] in known and known[path[:-1]].type is not FileType.FOLDER for path in paths_to(lfn)[1:-1])
