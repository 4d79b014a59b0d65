"""Logical file names."""

import re
from datetime import UTC, datetime

from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason

MAX_LFN_BYTES, MAX_LOCATION_BYTES = 1000, 1500

TEMPORARY_PREFIX = ".parcelflow-"
"""Starts the name of a copy that is still being written."""

RELOCATED = f"{TEMPORARY_PREFIX}relocated"
"""The folder of the copies whose own names are taken by bad ones that cannot be moved."""
VERSION_MARK = f"/{TEMPORARY_PREFIX}version/"
_OLD_VERSION = re.compile(rf"(?<=.){re.escape(VERSION_MARK)}[0-9]{{8}}T[0-9]{{6}}\.[0-9]{{6}}Z\Z")
_SCRATCH = f"{TEMPORARY_PREFIX}scratch"
_PLAINLY_FINE = re.compile(
    rf"(?=.{{,{MAX_LFN_BYTES}}}\Z)(?:/[ -\-0-~][ -.0-~]*)+"
)  # ASCII, and no part starts with a dot
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")
_NOT_A_NAME = re.compile(r"/\.{0,2}(/|\Z)")


def lfn_problem(lfn: str) -> Reason | None:
    """Say why `lfn` cannot name a file, if it cannot. An LFN is never tidied into another name."""
    if _PLAINLY_FINE.fullmatch(lfn):
        return None
    if not lfn.startswith("/"):
        return Why.RELATIVE_LFN()
    if UNPRINTABLE.search(lfn):
        return Why.UNPRINTABLE_LFN()
    if len(lfn.encode()) > MAX_LFN_BYTES:
        return Why.LONG_LFN(limit=MAX_LFN_BYTES)
    if _NOT_A_NAME.search(lfn):
        return Why.INDIRECT_LFN()
    if f"/{TEMPORARY_PREFIX}" in _OLD_VERSION.sub("", lfn):
        return Why.RESERVED_LFN(prefix=TEMPORARY_PREFIX)
    return None


def quoted(text: str) -> str:
    """Put a bad LFN into a form that can be stored and shown, and that names no file."""
    return ascii(text)[:MAX_LFN_BYTES]


def as_stored(text: str) -> str:
    """Return the name under which `text` is stored as an input. A bad LFN may be given as it is, or as it is shown."""
    in_quotes = text[:1] in ("'", '"') and text.isascii() and text.isprintable()
    return quoted(text) if lfn_problem(text) and not in_quotes else text


def unwrapped(text: str) -> str:
    """Return a pasted name without the spaces, quotes, comma and `LFN:` that logs and lists put round it."""
    return re.sub(r"""(?i)\A[\s"'“‘`]*(LFN:[\s"'“‘`]*)?|[\s"'”’`,]+\Z""", "", text)  # noqa: RUF001


def is_shown(name: str) -> bool:
    """Say whether an input's name is a bad LFN in quotes."""
    return not name.startswith("/")


def is_under(lfn: str, directory: str) -> bool:
    return lfn.startswith(directory.rstrip("/") + "/")


def subdirectory_of(lfn: str, directory: str) -> str:
    """Return the subdirectory of `directory` that the file is below, or `directory` if it lies right there."""
    top = directory.rstrip("/")
    name, is_deeper, _ = lfn[len(top) + 1 :].partition("/")
    return f"{top}/{name}" if is_deeper else directory


def child_towards(lfn: str, directory: str) -> str:
    """Return `lfn` if it lies right in `directory`, or else the subdirectory that it is below, with a slash."""
    place = subdirectory_of(lfn, directory)
    return lfn if place == directory else f"{place}/"


def scratch_directory(lfn_prefix: str) -> str:
    """Return the directory where a storage element keeps intermediates. No input can have a name in it."""
    return f"{lfn_prefix.rstrip('/')}/{_SCRATCH}"


def is_scratch(lfn: str) -> bool:
    return f"/{_SCRATCH}/" in lfn


def version_name(lfn: str, version: str) -> str:
    """Return the name under which the catalogue has an old version of a file, or with no `version` the newest."""
    return f"{lfn}{VERSION_MARK}{version}" if version else lfn


def split_version(name: str) -> tuple[str, str]:
    """Undo `version_name`."""
    lfn, _, version = name.partition(VERSION_MARK)
    return lfn, version


def is_version(name: str) -> bool:
    return VERSION_MARK in name


def version_at(moment: datetime) -> str:
    """Return the version that began at that moment. Versions sort as their moments do."""
    return f"{moment.astimezone(UTC):%Y%m%dT%H%M%S.%fZ}"


def location_problem(name: str) -> bool:
    """Say whether `name` cannot be that of a copy on storage. That may be longer than an LFN, and be reserved."""
    is_indirect = not name.startswith("/") or _NOT_A_NAME.search(name)
    return bool(is_indirect or UNPRINTABLE.search(name) or len(name.encode()) > MAX_LOCATION_BYTES)
