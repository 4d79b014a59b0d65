"""Reading what a storage element holds from a dump, for `scan --from`."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, TextIO
from urllib.parse import urlsplit

from parcelflow.feeders.file_list import shapes
from parcelflow.feeders.file_list.reader import Entry, ListFormat
from parcelflow.feeders.file_list.shapes import Row
from parcelflow.model import clock
from parcelflow.model.conditions import parse_state
from parcelflow.model.elements import Element
from parcelflow.model.errors import ConfigError
from parcelflow.model.files import Evidence, File, Permissions, Replica, ReplicaState
from parcelflow.model.lfn import TEMPORARY_PREFIX, is_under, location_problem, quoted, split_version
from parcelflow.model.locations import BUNDLES, FileType, bundle_id, member_at
from parcelflow.model.settings import unknown
from parcelflow.model.units import parse_moment
from parcelflow.replicas import scanning
from parcelflow.replicas.scanning import DumpedFile
from parcelflow.runtime import Runtime
from parcelflow.service.data import tagging

_TOTAL = re.compile(r"((grand|sub)[ -]?)?(totals?|sum|all):?", re.IGNORECASE)
"""What a spreadsheet or pandas calls the row with the sums. A file of such a name must be written with its slash."""
_ONLY_OURS = (shapes.TYPE, shapes.LOCATION, shapes.DATED, shapes.TAGS)
"""Other programs' tables have such headings too, for other things."""
_SIZE = re.compile(r"([0-9]{1,18})(\.0{1,2})?")  # one blank cell makes pandas write every size as a float


def scan(runtime: Runtime, se: str, path: Path, under: str = "/", *, logical_names: bool = False) -> scanning.Scanned:
    runtime.require_se(se)
    dump = Dump(path, se, runtime.installation.storage[se], under, logical_names)
    return scanning.register_listed(runtime, se, path, dump.files(), under)


class _DumpFormat(ListFormat):
    """A name that does not start with a slash is relative to the element's root. Our own files are passed over."""

    lfn_prefix: str
    key_prefix: str  # of the element's objects in their bucket
    logical_names: bool

    def _rows(self, text: TextIO) -> Iterator[Row]:
        is_inventory = shapes.is_inventory(text)
        skipped = self.key_prefix if is_inventory else ""
        for row in shapes.inventory_rows(text) if is_inventory else shapes.rows(text, None):
            if not isinstance(name := row.fields.get(shapes.LFN), str) or not name:
                yield row
            elif _TOTAL.fullmatch(name):
                continue
            elif name.startswith(skipped) and f"/{TEMPORARY_PREFIX}" not in f"/{split_version(name)[0]}":
                is_whole = name.upper().startswith(("/", "LFN:")) and not is_inventory
                lfn = name if is_whole else f"{self.lfn_prefix.rstrip('/')}/{name.removeprefix(skipped)}"
                # A listing that was edited is read as any table, but its headings must keep their meaning.
                is_ours = {"se", "state", "arrived"} <= row.fields.keys()
                headings = {k: v for k, v in shapes.LISTING.items() if is_ours or v not in _ONLY_OURS}
                fields = {headings.get(heading, heading): cell for heading, cell in row.fields.items()}
                names = self._logical(row, lfn) if self.logical_names else {shapes.LFN: lfn}
                yield row._replace(fields=fields | names)

    def _logical(self, row: Row, location: str) -> dict[str, str]:
        """Name a Rucio replica by its scope and name, and keep its path as its location."""
        if not (name := row.fields.get(shapes.NAME)):
            raise ValueError("--logical-names needs a Rucio replica dump, which has each file's scope and name")
        lfn = f"{self.lfn_prefix.rstrip('/')}/{row.fields[shapes.SCOPE]}/{name.lstrip('/')}"
        return {shapes.LFN: lfn, shapes.LOCATION: "" if lfn == location else location}


class Dump(NamedTuple):
    path: Path
    se: str
    element: Element
    under: str
    logical_names: bool = False

    def files(self) -> Iterator[DumpedFile]:
        """Yield a file with one listed copy for each line about this element. The whole dump is checked first."""
        named, is_ours = set[str](), False
        for entry in self._entries():
            self._file(entry)
            named.add(_element_of(entry))
            is_ours = is_ours or shapes.STATE in entry.cells
        # Another system may know the element by another name.
        if self.se not in named and (len(named) > 1 or (is_ours and any(named))):
            raise ConfigError(f"{self.path} lists copies at {', '.join(sorted(named)[:10])}, and none at {self.se}")
        for entry in self._entries():
            is_here = self.se not in named or _element_of(entry) == self.se
            is_good = _state(entry) is ReplicaState.GOOD
            if is_here and is_good and is_under(entry.lfn, self.under) and self.element.can_hold(entry.lfn):
                yield self._file(entry)

    def _entries(self) -> Iterator[Entry]:
        url = urlsplit(self.element.url or "")
        key_prefix = f"{url.path.strip('/')}/".lstrip("/") if url.scheme == "s3" else ""
        return _DumpFormat(
            lfn_prefix=self.element.lfn_prefix, key_prefix=key_prefix, logical_names=self.logical_names
        ).read(self.path)

    def _file(self, entry: Entry) -> DumpedFile:
        size, now = _SIZE.fullmatch(_text(entry, shapes.SIZE)), clock.now()
        try:
            if entry.problem:
                raise ValueError(f"{entry.problem}: {quoted(entry.lfn)}")
            if not size:
                raise ValueError("a dump must give each file's size as a whole number of bytes; or scan without --from")
            modified = _date(entry, shapes.MODIFIED) or now
            created = _date(entry, shapes.CREATED) or modified
            state, permissions, dated = _state(entry), _permissions(entry), _date(entry, shapes.DATED)
            type_, location, tags = _type(entry), _location(entry, int(size[1])), tagging.of_listing(entry)
        except ValueError as error:
            raise ConfigError(f"{self.path}:{entry.line}: {error}") from None
        replica = Replica(state, now, modified, evidence=Evidence.LISTED, found=True, location=location)
        file = File(entry.lfn, int(size[1]), None, created, {self.se: replica}, modified=dated, type=type_)
        return DumpedFile(file._replace(permissions=permissions).with_checksums(entry.checksums), tags)


def _type(entry: Entry) -> FileType:
    if (text := _text(entry, shapes.TYPE) or FileType.FILE) not in (types := [*map(str, FileType)]):
        raise ValueError(unknown("type", text, types))
    return FileType(text)


def _location(entry: Entry, size: int) -> str | None:
    if not (name := str(entry.cells.get(shapes.LOCATION) or "")):
        return None
    member = member_at(name)
    is_whole = BUNDLES not in name or (member and member.size == size and bundle_id(member.bundle))
    if not is_whole or location_problem(name):
        raise ValueError(f"{quoted(name)} is no location that we give a copy of {size:,} bytes")
    return name


def _element_of(entry: Entry) -> str:
    return _text(entry, shapes.SE).removeprefix("'")  # which keeps a name from passing for a number


def _state(entry: Entry) -> ReplicaState:
    """Only our own listing has states. It leaves the cell empty for a file that has no copy at all."""
    return parse_state(_text(entry, shapes.STATE) or "lost") if shapes.STATE in entry.cells else ReplicaState.GOOD


def _permissions(entry: Entry) -> Permissions | None:
    """Only our own listing's modes are taken. Another program's might be in decimal."""
    mode = re.fullmatch("0o(1?[0-7]{3})", _text(entry, shapes.MODE))
    return Permissions(int(mode[1], 8)) if mode else None


def _date(entry: Entry, column: str) -> datetime | None:
    return parse_moment(text) if (text := _text(entry, column)) else None


def _text(entry: Entry, column: str) -> str:
    return "" if (cell := entry.cells.get(column)) is None else str(cell).strip()
