"""Asking the catalogue what is where. The fields of each result are the keys that `--json` prints."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain, islice

from parcelflow.contracts.settings import expand
from parcelflow.model.batching import batched
from parcelflow.model.checksums import manifest_line, show_checksum
from parcelflow.model.clock import Timer
from parcelflow.model.conditions import Conditions, parse_state
from parcelflow.model.errors import NotFoundError, UsageError
from parcelflow.model.files import File
from parcelflow.model.lfn import is_under, quoted
from parcelflow.model.locations import FileType, member_at, on_storage
from parcelflow.model.settings import check_directory
from parcelflow.model.tags import Condition, all_hold
from parcelflow.model.units import parse_duration
from parcelflow.replicas import policies
from parcelflow.runtime import Runtime
from parcelflow.service.data.copies import Copies

SEARCH_SECONDS = 0.08
"""A search that no index serves stops after this long, and says where it would go on."""

_ANY = Conditions()


@dataclass(frozen=True)
class ListedCopy:
    se: str
    state: str
    place: str | None  # at a tape system
    arrived: datetime | None
    location: str | None  # its name on storage, if that is not its LFN


@dataclass(frozen=True)
class ListedFile:
    lfn: str
    size: int
    checksum: str | None
    created: datetime
    copies: list[ListedCopy]  # those that `at` and `state` ask about, or else all
    url: str | None  # of the best of them that can be read now, if that was asked for
    sha256: str | None
    mode: str | None  # of the original, in octal
    type: str
    modified: datetime | None  # of the original
    tags: dict[str, str]


@dataclass(frozen=True)
class Listing:
    directories: list[str]
    files: list[ListedFile]
    go_on_after: str | None  # None at the end


def directory(text: str) -> str:
    """Return the name of a directory or file without a slash at its end, or raise if it can be neither."""
    try:
        return check_directory(text)
    except ValueError as error:
        raise UsageError(f"{quoted(text)}: {error}") from None


def existing(runtime: Runtime, text: str) -> str:
    """Do as `directory`, and refuse a name with no files, since an empty answer about a typo reads as an all-clear."""
    name, catalogue = directory(text), runtime.catalogue
    if name != "/" and not (catalogue.files([name]) or any(catalogue.children(name))):
        raise NotFoundError(f"the catalogue has no file or directory {name}")
    return name


def conditions(
    runtime: Runtime,
    at: Iterable[str],
    missing_at: Iterable[str],
    fewer_than: int | None,
    state: str | None,
    *,
    unprotected: bool = False,
    where: Iterable[str] = (),
    older_than: str | timedelta | None = None,
) -> Conditions:
    try:
        ses = _elements(runtime, at), _elements(runtime, missing_at)
        age = parse_duration(older_than) if older_than else None
        return Conditions(
            *ses, fewer_than, parse_state(state) if state else None, unprotected, by_tags(where).where, age
        )
    except ValueError as error:
        raise UsageError(str(error)) from None


def by_tags(where: Iterable[str]) -> Conditions:
    try:
        return Conditions(where=(*map(Condition.parse, [where] if isinstance(where, str) else where),))
    except ValueError as error:
        raise UsageError(str(error)) from None


def _elements(runtime: Runtime, names: Iterable[str]) -> list[str]:
    """Expand groups. An element that has left the installation may be named while the catalogue has copies there."""
    departed, scope = runtime.catalogue.elements(), runtime.installation.scope(None)
    return [se for name in names for se in ([name] if name in departed else expand([name], scope))]


def _matching(runtime: Runtime, some: Iterable[File], wanted: Conditions) -> Iterator[File]:
    found = (file for file in some if wanted.hold_for(file, runtime.installation.storage))
    return policies.unprotected(runtime, found) if wanted.unprotected else found


def files(runtime: Runtime, name: str, wanted: Conditions = _ANY) -> Iterator[File]:
    """Yield the file of this name if there is one, and then the files below the directory of this name."""
    below = runtime.catalogue.stretches(name, wanted.where, [*wanted.at], old_versions=wanted.old_versions)
    return _matching(runtime, chain(_itself(runtime, name, wanted), (f for some, _ in below for f in some)), wanted)


def _itself(runtime: Runtime, name: str, wanted: Conditions) -> list[File]:
    found = [] if name == "/" else [*runtime.catalogue.files([name]).values()]
    if found and wanted.where and not runtime.catalogue.keeps_tags:
        raise UsageError(f"{name} is a file, and this catalogue searches only folders")
    return [file for file in found if all_hold(wanted.where, runtime.catalogue.tags([name]).get(name, {}))]


def ls(runtime: Runtime, name: str, wanted: Conditions, *, urls: bool) -> Iterator[ListedFile]:
    return _listed(runtime, files(runtime, name, wanted), wanted, urls=urls)


def ls_page(
    runtime: Runtime,
    top: str,
    wanted: Conditions,
    after: str,
    size: int,
    *,
    urls: bool = False,
    all_copies: bool = False,
) -> Listing:
    """Look for a moment for the next of `files`. A page may be short, or empty, before the end."""
    timer, found, go_on_after = Timer(SEARCH_SECONDS), list[File](), None
    found += _matching(runtime, [] if after else _itself(runtime, top, wanted), wanted)
    for some, last in runtime.catalogue.stretches(top, wanted.where, after=after):
        found += _matching(runtime, some, wanted)
        if len(found) > size or timer.expired:
            go_on_after = found[size - 1].lfn if len(found) > size else last
            break
    return Listing([], [*_listed(runtime, found[:size], _ANY if all_copies else wanted, urls=urls)], go_on_after)


def folder_page(runtime: Runtime, top: str, after: str, size: int) -> Listing:
    """Return the next subdirectories and files that lie right in a directory."""
    names = list(islice(runtime.catalogue.children(top, after), size + 1))
    shown, go_on_after = names[:size], names[size - 1] if len(names) > size else None
    found = runtime.catalogue.files([name for name in shown if not name.endswith("/")])
    listed = _listed(runtime, (found[lfn] for lfn in sorted(found)), _ANY, urls=False)
    return Listing([name[:-1] for name in shown if name.endswith("/")], [*listed], go_on_after)


def _listed(runtime: Runtime, found: Iterable[File], wanted: Conditions, *, urls: bool) -> Iterator[ListedFile]:
    reader, elements = Copies(runtime) if urls else None, runtime.installation.storage
    tapes = {se for se, element in elements.items() if element.asks_tape}
    for file, tags in with_tags(runtime, found):
        replicas = ((se, file.replicas[se]) for se in wanted.copies_of(file))
        copies = [
            ListedCopy(se, r.state.value, r.place if se in tapes else None, r.arrived, r.location) for se, r in replicas
        ]
        checksum = None if file.checksum is None else show_checksum(file.checksum)
        url, mode = reader.url(file, wanted.at) if reader else None, file.permissions and f"{file.permissions.mode:03o}"
        yield ListedFile(
            file.lfn,
            file.size,
            checksum,
            file.created,
            copies,
            url,
            file.sha256,
            mode or None,
            file.type,
            file.modified,
            tags,
        )


def with_tags(runtime: Runtime, found: Iterable[File]) -> Iterator[tuple[File, dict[str, str]]]:
    for some in batched(found):
        tags = runtime.catalogue.tags([file.lfn for file in some])
        yield from ((file, tags.get(file.lfn, {})) for file in some)


def manifest(runtime: Runtime, name: str, wanted: Conditions) -> Iterator[tuple[str, str | None]]:
    """Yield each regular file's LFN, and its line for `sha256sum -c` in an SE's root if its SHA-256 is known."""
    elements = runtime.installation.storage
    prefixes = {element.lfn_prefix.rstrip("/") for se, element in elements.items() if se in (wanted.at or elements)}
    if len(prefixes := {prefix for prefix in prefixes if is_under(f"{name}/", prefix) or is_under(prefix, name)}) > 1:
        raise UsageError("the storage elements have different `lfn_prefix`es; say with --at whose root it is for")
    skipped, only = len(min(prefixes, default="")) + 1, min(wanted.at) if len(wanted.at) == 1 else ""
    for file in (file for file in files(runtime, name, wanted) if file.type is FileType.FILE):
        path = file.lfn if member_at(stored := file.name_at(only)) else on_storage(stored, min(prefixes, default=""))
        yield file.lfn, file.sha256 and manifest_line(file.sha256, path[skipped:])
