"""`scan`: registering what a storage element holds, by walking it or from a dump."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from parcelflow.model.batching import batched
from parcelflow.model.checksums import NO_CHECKSUMS, Checksums, show_checksum
from parcelflow.model.errors import StorageError, UsageError
from parcelflow.model.files import File, Omission, Sighting, Stat, names_at
from parcelflow.model.lfn import is_under, is_version, lfn_problem, quoted
from parcelflow.model.locations import VERSIONS, lfn_of_member
from parcelflow.model.tags import Tags
from parcelflow.protocols.base import Storage
from parcelflow.replicas import store, tagging
from parcelflow.replicas.inspection import Inspection
from parcelflow.replicas.review import review_queue, wake_waiters
from parcelflow.runtime import Runtime

_MOST_NAMED = 20
_READS_AT_ONCE = 8
_SPOT_CHECKS = 10


class Claim(NamedTuple):
    """What a listing or a dump says of a copy."""

    lfn: str
    size: int
    checksums: Checksums = NO_CHECKSUMS


class DumpedFile(NamedTuple):
    """A line of a dump."""

    file: File
    tags: Tags


@dataclass
class Scanned:
    registered: int = 0
    already_known: int = 0
    differing: int = 0
    problems: list[str] = field(default_factory=list)  # the first few files and folders that were not registered
    links: int = 0
    first_links: list[str] = field(default_factory=list)

    def omit(self, omission: Omission) -> None:
        if omission.problem:
            self.note(f"{omission.name} was not scanned: {omission.problem}")
        else:
            self.links += 1
            self.first_links = [*self.first_links, omission.name][:_MOST_NAMED]

    def note(self, problem: str) -> None:
        self.problems = [*self.problems, problem][:_MOST_NAMED]


def scan(runtime: Runtime, se: str, under: str = "/", *, checksums: bool = False, tree: bool = False) -> Scanned:
    """Register what `se` holds below `under`. Rewritten files are read, and with `checksums` all unverified ones."""
    storage, result = open_for_scan(runtime, se), Scanned()
    root = max(under, storage.element.lfn_prefix, key=len)
    if not (is_under(f"{root}/", min(under, storage.element.lfn_prefix, key=len)) and storage.has_directory(root)):
        raise UsageError(f"there is no directory {under} at {se}")
    for listing in batched(
        chain(storage.walk(root, omit=result.omit, tree=tree), _old_versions(storage, root, result))
    ):
        stats = {}
        for lfn, stat in listing:
            if problem := lfn_problem(lfn):
                result.note(f"{quoted(lfn)}: {problem}")
            else:
                stats[lfn] = stat
        for name in runtime.catalogue.of_other_files(se, stats):
            result.already_known += 1
            del stats[name]
        before = runtime.catalogue.files(stats)
        runtime.catalogue.record([Sighting(lfn, se, stat, found=True) for lfn, stat in stats.items()])
        read_unverified(runtime, storage, stats if checksums else _rewritten(before, se, stats), result)
        old = runtime.db.read(store.with_own_names, before.values())
        count(
            runtime, se, [Claim(lfn, stat.size) for lfn, stat in stats.items() if (lfn, se) not in old], before, result
        )
    runtime.identities.confirm(se)
    review_queue(runtime)
    return result


def register_listed(runtime: Runtime, se: str, path: Path, files: Iterator[DumpedFile], under: str) -> Scanned:
    """Register the copies that a dump lists. Only the first few are looked at, to catch the wrong dump or prefix."""
    storage, result = open_for_scan(runtime, se), Scanned()
    if not (first := list(islice(files, _SPOT_CHECKS))):
        raise UsageError(f"{path} lists no good copy at {se} under {max(under, storage.element.lfn_prefix, key=len)}")
    if not any(storage.look(file.name_at(se)) for file, _ in first):
        raise UsageError(
            f"{se} has none of the first files of {path}, such as {first[0].file.lfn}; "
            "give its own dump, whose relative names start at its root"
        )
    for rows in batched(chain(first, files)):
        some = _with_names_of_their_own(runtime, se, [file for file, _ in rows], result)
        before = runtime.catalogue.files({file.lfn for file in some})
        new = {file.lfn for file in some if not is_version(file.lfn)} - before.keys()
        if tags := {file.lfn: own for file, own in rows if own and file.lfn in new}:
            runtime.db.write(tagging.note_listed, tags, runtime.author)
        runtime.catalogue.add_listed(some)  # last, since a file that is known gets no tags when the scan is repeated
        count(runtime, se, [Claim(file.lfn, file.size, file.checksums) for file in some], before, result)
    review_queue(runtime)
    return result


def _with_names_of_their_own(runtime: Runtime, se: str, files: Sequence[File], result: Scanned) -> list[File]:
    """Leave out the files whose names on storage the catalogue has for other files."""
    names = {file.lfn: file.name_at(se) for file in files if not (is_version(file.lfn) or file.replicas[se].member)}
    owners = {
        name: lfn for (name, at), lfn in runtime.db.read(store.of_other_files, [*names.values()]).items() if at == se
    }
    at_home = runtime.catalogue.files([name for lfn, name in names.items() if name != lfn]).values()
    owners |= {file.lfn: file.lfn for file in at_home if se in file.replicas and file.name_at(se) == file.lfn}
    taken = {lfn: owner for lfn, name in names.items() if (owner := owners.setdefault(name, lfn)) != lfn}
    for lfn, owner in taken.items():
        if lfn == names[lfn]:
            result.already_known += 1
        else:
            result.note(f"{lfn} was not registered: the catalogue has {names[lfn]} at {se} as {owner}")
    return [file for file in files if file.lfn not in taken]


def open_for_scan(runtime: Runtime, se: str) -> Storage:
    runtime.require_se(se)
    runtime.storages.require_distinct()
    if not runtime.catalogue.registers_sightings:
        raise UsageError(f"the {runtime.installation.backend.type} backend has its own catalogue; register files there")
    storage = runtime.open_storage(se)
    if not storage.has_directory(storage.element.lfn_prefix):
        raise UsageError(f"the root directory of {se} ({storage.element.url}) does not exist")
    return storage


def _old_versions(storage: Storage, root: str, result: Scanned) -> Iterator[tuple[str, Stat]]:
    prefix = storage.element.lfn_prefix.rstrip("/")
    if storage.has_directory(folder := f"{prefix}/{VERSIONS}{root[len(prefix) :]}".rstrip("/")):
        for name, stat in storage.walk(folder, omit=result.omit):
            yield prefix + lfn_of_member(name[len(prefix) + 1 :]), stat


def _rewritten(before: Mapping[str, File], se: str, stats: Mapping[str, Stat]) -> list[str]:
    """Return the files whose copies were verified under another modification time."""
    copies = {lfn: file.replicas[se] for lfn, file in before.items() if se in file.replicas}
    return [lfn for lfn, copy in copies.items() if copy.was_verified and copy.modified != stats[lfn].modified]


def read_unverified(runtime: Runtime, storage: Storage, lfns: Collection[str], result: Scanned) -> None:
    def read(inspection: Inspection) -> None:
        try:
            inspection.read(storage)
        except StorageError as error:
            result.note(f"{inspection.file.lfn} was not read: {error}")

    files = [file for file in runtime.catalogue.files(lfns).values() if storage.name in file.good]
    inspections = [Inspection(file) for file in files if not file.replicas[storage.name].verified]
    storage.expect_reads(names_at((inspection.file for inspection in inspections), storage.name))
    if not inspections:
        return
    with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
        list(pool.map(read, inspections))
    runtime.identities.confirm(storage.name)
    runtime.catalogue.record([sighting for inspection in inspections for sighting in inspection.sightings])


def count(runtime: Runtime, se: str, claims: Sequence[Claim], before: Mapping[str, File], result: Scanned) -> None:
    new, after = set(), runtime.catalogue.files({claim.lfn for claim in claims})
    for claim in (claim for claim in claims if claim.lfn in after):
        file = after[claim.lfn]
        if se in file.changed:  # its feeder takes it as a new version
            result.already_known += 1
        elif se not in file.good or file.differs_from(claim.size, claim.checksums):
            result.differing += 1
            result.note(_difference(file, se, claim))
        elif file.lfn in before and se in before[file.lfn].good:
            result.already_known += 1
        else:
            new.add(file.lfn)
    result.registered += len(new)
    runtime.progress("files scanned", len(claims))
    wake_waiters(runtime, sorted(new))


def _difference(file: File, se: str, claim: Claim) -> str:
    if claim.size != file.size:
        return f"{file.lfn} has {claim.size:,} bytes at {se}, and {file.size:,} in the catalogue"
    for kind, theirs, ours in zip(Checksums._fields, claim.checksums, file.checksums, strict=True):
        if None not in (theirs, ours) and theirs != ours:
            shown = [show_checksum(value) if isinstance(value, int) else value for value in (theirs, ours)]
            return f"{file.lfn} has the {kind} {shown[0]} at {se}, and {shown[1]} in the catalogue"
    return f"{file.lfn} is {file.replicas[se].state if se in file.replicas else 'gone'} at {se}"
