"""The names that copies have on storage, where those are not simply their LFNs. No input can have such a name."""

import re
from enum import StrEnum
from typing import NamedTuple

from parcelflow.model.clock import Id
from parcelflow.model.lfn import RELOCATED, TEMPORARY_PREFIX, VERSION_MARK, is_version, split_version, version_name

BUNDLES = f"{TEMPORARY_PREFIX}bundles"
"""The folder, in a storage element's root, that holds its bundles."""
VERSIONS = f"{TEMPORARY_PREFIX}versions"
"""The folder, in a storage element's root, that holds the old versions of files."""
MANIFEST = "manifest-sha256.txt"
"""The last member of every bundle."""
MOST_MEMBERS = 100_000

_BUNDLE = re.compile(rf".*/{re.escape(BUNDLES)}/(?:.*/)?([0-9a-f]{{32}})\.zip")
_RANGE = re.compile(r"([0-9]{1,18})\+([0-9]{1,18})")


class FileType(StrEnum):
    FILE = "file"
    LINK = "link"  # a symbolic link. Its bytes are the path that it points to
    FOLDER = "folder"  # one that was empty. It has no bytes


MARKERS = {f"{TEMPORARY_PREFIX}{type_}": type_ for type_ in (FileType.LINK, FileType.FOLDER)}
"""Storage without links or empty folders keeps each as a folder that holds one small file of such a name."""


def typed_name(lfn: str, type_: FileType) -> str:
    return lfn if type_ is FileType.FILE else f"{lfn}/{TEMPORARY_PREFIX}{type_}"


def split_type(name: str) -> tuple[str, FileType]:
    """Undo `typed_name`, for a name or a path."""
    rest, _, last = name.rpartition("/")
    return (rest, MARKERS[last]) if last in MARKERS else (name, FileType.FILE)


class Member(NamedTuple):
    """Where a file's bytes lie in a bundle."""

    bundle: str
    start: int
    size: int

    @property
    def name(self) -> str:
        return f"{self.bundle}#{self.start}+{self.size}"


def member_at(name: str) -> Member | None:
    if BUNDLES not in name:
        return None
    bundle, _, rest = name.rpartition("#")
    span = _RANGE.fullmatch(rest) if bundle.endswith(".zip") else None
    return Member(bundle, int(span[1]), int(span[2])) if span else None


def stored_file(name: str) -> str:
    """Return the name of the file on storage that holds the copy with this name."""
    return member.bundle if (member := member_at(name)) else name


def bundles_folder(lfn_prefix: str) -> str:
    return f"{lfn_prefix.rstrip('/')}/{BUNDLES}"


def member_path(lfn: str) -> str:
    """Return a file's name within a bundle. An old version has the one that it would have on a disk."""
    lfn, version = split_version(lfn)
    return f"{VERSIONS}{lfn}/{version}" if version else lfn[1:]


def lfn_of_member(path: str) -> str:
    """Undo `member_path`."""
    if not path.startswith(f"{VERSIONS}/"):
        return f"/{path}"
    lfn, _, version = path.removeprefix(VERSIONS).rpartition("/")
    return version_name(lfn, version)


def on_storage(name: str, lfn_prefix: str) -> str:
    """Return where a name really lies. Old versions are kept out of the users' folders, below `VERSIONS`."""
    prefix = lfn_prefix.rstrip("/")
    lfn, mark, rest = f"{name}/".partition(VERSION_MARK)
    is_in_place = mark and f"/{TEMPORARY_PREFIX}" not in lfn  # and not set aside or relocated
    return f"{prefix}/{VERSIONS}{lfn[len(prefix) :]}/{rest}"[:-1] if is_in_place else name


def bundle_id(name: str) -> Id | None:
    """Return the id in a bundle's name, or None if we give no bundle such a name."""
    return bytes.fromhex(match[1]) if (match := _BUNDLE.fullmatch(name)) else None


def holds_data(name: str) -> bool:
    """Say whether a name is that of a copy or a bundle, and not of a small file that has to stay readable."""
    return (
        f"/{TEMPORARY_PREFIX}" not in name
        or any(f"/{folder}/" in name for folder in (RELOCATED, BUNDLES))
        or is_version(name)
    )
