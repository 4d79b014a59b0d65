"""Telling a list's shape from its first lines, and cutting it into rows. Raises ValueError rather than guess."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from types import SimpleNamespace
from typing import NamedTuple, TextIO
from urllib.parse import unquote_plus

import ijson

from parcelflow.plugin import Reason
from parcelflow.plugin.helpers import Json, Why, is_shown

Columns = Mapping[str, str] | tuple[str, ...] | None
"""Our name for each of the list's own headings, or for each position."""
Line = tuple[int, str]

LFN, CHECKSUM, SCOPED, SKIP = "lfn", "checksum", ":scoped", "-"
SIZE, SE, STATE, MODIFIED, CREATED = "size", ":se", ":state", ":modified", ":created"
SHA256, MD5, FROM_ROOT, MODE = "sha256", "md5", ":from_root", ":mode"
TYPE, LOCATION, DATED, TAGS = ":type", ":location", ":dated", ":tags"
SCOPE, NAME = ":scope", ":name"
DIGITS = {SHA256: 64, MD5: 32}
UNUSED = (
    LFN,
    CHECKSUM,
    SHA256,
    MD5,
    FROM_ROOT,
    MODE,
    SCOPED,
    SKIP,
    SIZE,
    SE,
    STATE,
    MODIFIED,
    CREATED,
    TYPE,
    LOCATION,
    DATED,
    TAGS,
    SCOPE,
    NAME,
    "",
)
"""Columns that stay out of the descriptor. A listed size may be rounded, so the catalogue's is used."""

LISTING = {
    "lfn": LFN,
    "se": SE,
    "state": STATE,
    "size": SIZE,
    "adler32": CHECKSUM,
    "created": CREATED,
    "arrived": MODIFIED,
    "sha256": SHA256,
    "mode": MODE,
    "type": TYPE,
    "location": LOCATION,
    "modified": DATED,
    "tags": TAGS,
}
"""The headings of `parcelflow ls --csv`, each with our name for its column. New ones are only ever added at the end."""
_SHORTEST_LISTING = 7

NO_LFN = "# not an LFN: "

_MAX_LINE = 100_000
_SAMPLE = 50
_DELIMITERS = ",;\t|"
_LFN_HEADINGS = (LFN, "lfns", "logical_file_name", "path", "file_path", "file", "filename", "file_name", "name")
_SYNONYMS = {"adler32": CHECKSUM, "bytes": "size"}
_DIGEST_HEADING = re.compile(
    r"(?:(?:checksum|file|hash)[_-]?)?(md|sha)[_-]?(5|256)[_-]?(?:sum|checksum|hash|hex|digest)?"
)
_MANIFEST_LINES = (
    re.compile(r"(?P<escaped>\\?)(?P<digest>[0-9a-fA-F]{32,128})(?: [ *]|[ \t])(?P<name>.+)"),
    re.compile(r"(?P<escaped>\\?)(?P<kind>\w[\w-]*) ?\((?P<name>.+)\) ?= (?P<digest>[0-9a-fA-F]{32,128})"),
)
"""What `md5sum` and `sha256sum` print, without `--tag` and with it."""
_DUMPS = {
    re.compile(r"[^/|]+\|/[^|]*\|[^|]*\|\d*"): ("|", (SE, LFN, CHECKSUM, SIZE)),
    re.compile(r"[\w.-]+:[^,]+,[^,]*,[\w:]*,[\d.]+ ?\w*,\w*"): (",", (LFN, SKIP, CHECKSUM, SKIP, SKIP)),
}
"""DIRAC's SE dump, and `rucio list-files --csv`."""
_RUCIO_REPLICA = re.compile(r"([^\t/]+\t){2}[^\t]+\t[^\t]*\t\d+\t\d{4}-\d\d-\d\d[^\t]*(\t[^\t]*){2,}")
_INVENTORY_LINE = re.compile(r'"[a-z0-9][a-z0-9.-]{2,62}","[^"/ ][^" ]*"(,"[^"]*")*')
_NOT_CURRENT = (("false", "false"), ("false", "true"), ("true", "true"))
"""An inventory of versions says whether each is the latest, and whether it marks a deletion."""
_OTHER_FIELD = re.compile(r"/.*|(ad:)?[0-9a-fA-F-]+|[\d.]+ ?[kKMGT]?i?B")


class Row(NamedTuple):
    line: int
    fields: dict[str, Json]
    problem: Reason | None = None

    @property
    def is_directory(self) -> bool:
        return str(self.fields.get(LFN)).endswith("/")


def rows(text: TextIO, columns: Columns) -> Iterator[Row]:
    if start := _json_start(text):
        return _json_rows(text, columns, array=start == "[")
    lines = _lines(text)
    if not (sample := _sample(lines)):
        return iter(())
    if _is_inventory(sample):
        return _unless_encoded(chain(sample, lines), columns)
    if not columns and 2 * sum(bool(_manifest_line(line)) for _, line in sample) > len(sample):
        return _manifest(chain(sample, lines))
    if not columns and all(_RUCIO_REPLICA.fullmatch(line) for _, line in sample):
        return _rucio_replicas(chain(sample, lines))
    if isinstance(columns, tuple):
        names = [_heading(name) for name in columns]
        delimiter = _delimiter_for(len(names), sample) if len(names) > 1 else None
        return _table(chain(sample, lines), delimiter, names) if delimiter else _plain(chain(sample, lines))
    if header := _header(sample, columns or {}):
        index, delimiter, names = header
        rest = chain(sample[index + 1 :], lines)
        if names == [*map(_heading, LISTING)][: max(len(names), _SHORTEST_LISTING)] and not columns:
            return _table(rest, delimiter, [*LISTING.values()], exact=True)
        return _table(rest, delimiter, names) if len(names) > 1 else _plain(rest)
    if columns:
        raise ValueError(f"no header among the first lines has the columns {', '.join(columns.values())}")
    return _headless(sample, chain(sample, lines))


def is_inventory(text: TextIO) -> bool:
    sample = [] if _json_start(text) else _sample(_lines(text))
    text.seek(0)
    return bool(sample) and _is_inventory(sample)


def _json_start(text: TextIO) -> str | None:
    """Return the bracket or brace that a JSON list starts with, or None if the list is no JSON."""
    start = text.read(4096).lstrip("\ufeff \t\n")
    text.seek(0)
    return start[0] if re.match(r'\[\s*(["{\]]|\Z)|\{\s*"', start) else None


def _sample(lines: Iterable[Line]) -> list[Line]:
    return list(islice(((number, line) for number, line in lines if not _is_blank(line)), _SAMPLE))


def _is_inventory(sample: Sequence[Line]) -> bool:
    return all(_INVENTORY_LINE.fullmatch(line.strip()) for _, line in sample) and not _header(sample, {})


def _manifest_line(line: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(line.strip()) for pattern in _MANIFEST_LINES)), None)


def _manifest(lines: Iterable[Line]) -> Iterator[Row]:
    """Read the output of `md5sum` or `sha256sum`. A relative name is taken to start at the root of the LFNs."""
    kinds = {digits: kind for kind, digits in DIGITS.items()}
    for number, line in (one for one in lines if not _is_blank(one[1])):
        match = _manifest_line(line)
        kind = kinds.get(len(match["digest"])) if match else None
        if not (match and kind) or _heading(match.groupdict().get("kind", kind)) != kind:
            raise ValueError(
                f"line {number} is not an MD5 or a SHA-256 with a name, as md5sum and sha256sum print them"
            )
        name = match["name"]
        if match["escaped"]:
            name = re.sub(r"\\(.)", lambda escape: {"n": "\n", "r": "\r"}.get(escape[1], escape[1]), name)
        yield Row(number, {LFN: name.removeprefix("./"), kind: match["digest"], FROM_ROOT: True})


def _rucio_replicas(lines: Iterable[Line]) -> Iterator[Row]:
    """Read a dump of an RSE's replicas. A path is relative to the RSE, and only state A is that of a whole copy."""
    names = [SE, SCOPE, NAME, CHECKSUM, SIZE, MODIFIED, LFN, SKIP, "availability"]
    for line, cells, _ in _table(lines, "\t", names):
        if cells.pop("availability", "A") in ("A", "AVAILABLE"):
            yield Row(line, cells | {LFN: cells.get(LFN, "").lstrip("/")})


def inventory_rows(text: TextIO) -> Iterator[Row]:
    """Read an S3 Inventory. It has no header, and its first columns are the bucket and the URL-encoded key."""
    first, names = None, ["bucket", LFN, "version", "latest", "deleted", "next", "last"]
    for line, cells, _ in _table(_lines(text), ",", names):
        first, problem = first or cells["bucket"], None
        if (cells.get("latest"), cells.get("deleted")) in _NOT_CURRENT:
            continue
        key = unquote_plus(cells.get(LFN, ""), errors="surrogateescape")
        if cells["bucket"] != first:
            problem = Why.MIXED_BUCKETS()
        has_versions = {cells.get("latest"), cells.get("deleted")} <= {"true", "false"}
        size, following = (cells.get(name) for name in (("next", "last") if has_versions else ("version", "latest")))
        date = following if re.match(r"\d{4}-\d\d-\d\dT", following or "") else None  # that field is optional
        yield Row(line, {LFN: key, SIZE: size, MODIFIED: date}, problem)


def _unless_encoded(lines: Iterable[Line], columns: Columns) -> Iterator[Row]:
    """Read a list that looks like an S3 Inventory by its `columns`, and raise at a key that would need decoding."""
    advice = "looks like an S3 Inventory, whose keys are URL-encoded; give the list feeder `format: s3-inventory`"
    if not isinstance(columns, tuple):
        raise ValueError(f"it {advice}")
    for row in _table(lines, ",", [_heading(name) for name in columns]):
        if re.search("[%+]", row.fields.get(LFN, "")):
            raise ValueError(f"line {row.line} {advice}")
        yield row


def _lines(text: TextIO) -> Iterator[Line]:
    for number, line in enumerate(iter(lambda: text.readline(_MAX_LINE), ""), start=1):
        if len(line) == _MAX_LINE:
            raise ValueError(f"line {number} has over {_MAX_LINE:,} characters; put one file on each line")
        if "\0" in line:
            raise UnicodeError
        yield number, line.lstrip("\ufeff").rstrip("\n")  # joining two lists leaves a BOM in the middle


def _is_blank(line: str) -> bool:
    return not line.strip().strip(_DELIMITERS + ' "') or line.lstrip().startswith("#")


def _is_quoted(text: str) -> bool:
    return bool(re.fullmatch(r'"([^"]|"")*"', text))


def _split(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _heading(text: str) -> str:
    name = re.sub(r"\s+", "_", text.strip().lower())
    digest = _DIGEST_HEADING.fullmatch(name)
    return "".join(digest.groups()) if digest else _SYNONYMS.get(name, name)


def _names(headings: Iterable[str], columns: Mapping[str, str]) -> list[str] | None:
    """Return our names for `headings`, or None if none of them is the LFN's."""
    ours = {_heading(theirs): _heading(name) for name, theirs in columns.items()}
    names = [_heading(heading) for heading in headings]
    if not ours.keys() <= set(names):
        return None
    names = [ours.get(name, SKIP if name in ours.values() else name) for name in names]
    for heading in _LFN_HEADINGS:
        if heading in names:
            return [LFN if name == heading else name for name in names]
    return None


def _header(sample: Sequence[Line], columns: Mapping[str, str]) -> tuple[int, str, list[str]] | None:
    """Find the header line. Whatever stands above it is a title, unless that already names a file."""
    for index, (number, line) in enumerate(sample):
        if re.search(r'(^|[,;\t|])[\s"]*(LFN:)?/', line):
            break
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            if names := _names(_split(line, delimiter), columns):
                # Alone on its line, `name` or `file` may well be a file in a list of relative paths.
                absolute = any(text.lstrip('" ').startswith("/") for _, text in sample)
                if not (len(names) > 1 or columns or absolute or _heading(line) == LFN):
                    continue
                if twice := [name for name in names if name not in (SKIP, "") and names.count(name) > 1]:
                    raise ValueError(f"line {number}: two columns are called {twice[0]!r}; rename one")
                return index, delimiter, names
    return None


def _delimiter_for(width: int, sample: Sequence[Line]) -> str:
    fits = {d: sum(len(_split(line, d)) == width for _, line in sample) for d in _DELIMITERS}
    if not any(fits.values()):
        raise ValueError(f"`columns` names {width} columns, but no line has that many, separated by , ; | or a tab")
    return max(fits, key=fits.__getitem__)


def _headless(sample: Sequence[Line], lines: Iterator[Line]) -> Iterator[Row]:
    for pattern, (delimiter, names) in _DUMPS.items():
        if 2 * sum(bool(pattern.fullmatch(line.strip())) for _, line in sample) > len(sample):
            table = _table(lines, delimiter, names)
            return _one_scope(table) if names[0] == LFN else table
    for delimiter in "" if all(_is_quoted(line.strip()) for _, line in sample) else _DELIMITERS:
        table_ = [_split(line.strip(), delimiter) for _, line in sample]
        if all(len(cells) > 1 for cells in table_):
            if not any(cell for cells in table_ for cell in cells[1:]):
                return _table(lines, delimiter, [LFN])  # a spreadsheet's empty columns
            if all(any(map(_OTHER_FIELD.fullmatch, cells[1:])) for cells in table_):
                raise ValueError(
                    f"line {sample[0][0]} looks like a table without a header; add one, or set `columns`, "
                    "such as [lfn, size], or [lfn] if each whole line is an LFN"
                )
    return _plain(lines)


def _plain(lines: Iterable[Line]) -> Iterator[Row]:
    for number, line in lines:
        if not _is_blank(line):
            text = line.strip()
            yield Row(number, {LFN: text[1:-1].replace('""', '"') if _is_quoted(text) else text})


def _table(lines: Iterable[Line], delimiter: str, names: Sequence[str], *, exact: bool = False) -> Iterator[Row]:
    """Cut lines into cells, without the spaces around them unless they are `exact`."""
    numbers: list[int] = []  # of the row being read: a quoted cell may span lines

    def texts() -> Iterator[str]:
        for number, line in lines:
            if numbers or not _is_blank(line):
                numbers.append(number)
                yield line + "\n"

    try:
        for raw in csv.reader(texts(), delimiter=delimiter, skipinitialspace=True, strict=True):
            cells = raw if exact else [cell.strip() for cell in raw]
            problem = Why.LINE_TOO_WIDE() if any(cells[len(names) :]) else None
            fields = dict(zip(names, cells, strict=False))
            if _heading(fields.get(LFN, "")) != LFN:  # the header again, where two tables were joined
                yield Row(numbers[0], fields, problem)
            numbers.clear()
    except csv.Error as error:
        raise ValueError(f"line {numbers[0]}: a quote is misplaced or never closed ({error})") from None


def _one_scope(table: Iterable[Row]) -> Iterator[Row]:
    """Drop the Rucio scope from each row, and raise if that could give two files one name."""
    first = None
    for row in table:
        scope, _, name = row.fields[LFN].partition(":")
        first = first or scope
        mixed = scope != first and not name.startswith("/")
        yield Row(row.line, row.fields | {SCOPED: True}, Why.MIXED_SCOPES() if mixed else row.problem)


def _json_rows(text: TextIO, columns: Columns, *, array: bool) -> Iterator[Row]:
    if text.read(1) != "\ufeff":
        text.seek(0)
    number = unparsed = 0

    def read(size: int) -> bytes:
        nonlocal unparsed
        if unparsed > _MAX_LINE + size:
            raise ValueError(f"item {number + 1} has over {_MAX_LINE:,} characters; put one file in each item")
        unparsed += size
        return text.read(size).encode()

    items = ijson.items(SimpleNamespace(read=read), "item" if array else "", multiple_values=True, use_float=True)
    for number, item in enumerate(items, start=1):
        unparsed = 0
        if not isinstance(item, dict):
            yield Row(number, {LFN: item})
        elif "IsDir" in item:  # rclone's other keys describe its listing, not the data
            if not item["IsDir"]:
                hashes = {_heading(kind): value for kind, value in dict(item.get("Hashes") or {}).items()}
                cells = {LFN: item.get("Path"), SIZE: item.get("Size"), MODIFIED: item.get("ModTime")}
                yield Row(number, cells | {kind: hashes.get(kind) for kind in (CHECKSUM, *DIGITS)})
        elif names := _names(item, columns if isinstance(columns, Mapping) else {}):
            yield Row(number, dict(zip(names, item.values(), strict=True)))
        else:
            raise ValueError(f"item {number} has no key `lfn` or `path`; set `columns`: {json.dumps(list(item))[:100]}")


def as_line(lfn: str) -> str:
    """Return `lfn` as a line of a plain list, in quotes if it would be trimmed or taken for a row of a table.

    A name that is no LFN becomes a comment, or it would have the whole list refused.
    """
    if is_shown(lfn):
        return NO_LFN + lfn
    return '"' + lfn.replace('"', '""') + '"' if re.search(r"[,;|]|\s\Z", lfn) else lfn
