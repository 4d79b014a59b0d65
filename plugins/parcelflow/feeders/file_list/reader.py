"""Reading a list as a stream of entries."""

import bz2
import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TextIO

import ijson
from pydantic import field_validator

from parcelflow.feeders.file_list.shapes import (
    CHECKSUM,
    DIGITS,
    FROM_ROOT,
    LFN,
    NO_LFN,
    SCOPED,
    UNUSED,
    Columns,
    Row,
    inventory_rows,
    rows,
)
from parcelflow.plugin import ConfigError, Reason
from parcelflow.plugin.helpers import (
    RESERVED_KEYS,
    Checksums,
    Descriptor,
    Json,
    Listed,
    Seen,
    Settings,
    Text,
    Why,
    lfn_problem,
    parse_checksum,
    quoted,
)

_SAMPLE = 50
_NO_CHECKSUM = ("", "-", "none", "null", "false", "n/a")


class Entry(NamedTuple):
    line: int  # in JSON, the item's number
    lfn: str
    fields: Descriptor
    checksums: Checksums
    problem: Reason | None
    cells: Mapping[str, Json] = {}  # all that its line says


class ListFormat(Settings):
    format: Literal["s3-inventory"] | None = None
    columns: dict[Text, Text] | Annotated[tuple[Text, ...], Listed] | None = None
    encoding: Text = "utf-8"
    strip_prefix: str = ""
    add_prefix: str = ""

    @field_validator("columns")
    @classmethod
    def _one_lfn(cls, columns: Columns) -> Columns:
        if isinstance(columns, tuple) and [name.lower() for name in columns].count(LFN) != 1:
            raise ValueError("call exactly one column lfn, as in [se, lfn, checksum, size]")
        return columns

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise ValueError(f"unknown encoding {encoding!r}; write it like utf-16 or cp1252") from None
        return encoding

    def read(self, path: Path) -> Iterator[Entry]:
        """Yield a list's entries, without its blank lines, comments and directories."""
        try:
            with self._open(path) as text:
                entries = (self._entry(row) for row in self._rows(text) if not row.is_directory)
                first = list(islice(entries, _SAMPLE))
                if first and not any(entry.lfn.startswith("/") for entry in first):
                    raise ValueError(
                        f"line {first[0].line}: {quoted(first[0].lfn)[:100]} does not start with /; "
                        "for relative paths set `add_prefix`, and for a table name its `columns`"
                    )
                yield from chain(first, entries)
        except UnicodeError:
            raise ConfigError(
                f"{path}: not {self.encoding} text; save it so, or set `encoding` in a feeder "
                "(a gzip file's name must end in .gz)"
            ) from None
        except (OSError, EOFError, zlib.error) as error:
            raise ConfigError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
        except ijson.JSONError as error:
            raise ConfigError(f"{path}: not valid JSON: {str(error).splitlines()[0]}") from None
        except (ValueError, csv.Error) as error:
            raise ConfigError(f"{path}: {error}") from None

    def names(self, path: Path) -> Iterator[str]:
        """Yield the names of inputs: the LFNs, and the bad names that `as_line` wrote as comments."""
        yield from self.lfns(path)
        with self._open(path) as text:
            yield from (line.rstrip().removeprefix(NO_LFN) for line in text if line.startswith(NO_LFN))

    def _open(self, path: Path) -> TextIO:
        match path.suffix.lower():
            case ".gz":
                return gzip.open(path, "rt", encoding=self.encoding)
            case ".bz2":
                return bz2.open(path, "rt", encoding=self.encoding)
        return path.open(encoding=self.encoding)

    def lfns(self, path: Path) -> Iterator[str]:
        """Yield each LFN once. The whole list is checked first, so that a bad line stops a command before it acts."""
        bad = list(islice((entry for entry in self.read(path) if entry.problem), 10))
        if bad:
            raise ConfigError("\n".join(f"{path}:{e.line}: {e.problem}: {quoted(e.lfn)}" for e in bad))
        with closing(Seen()) as seen:
            yield from (entry.lfn for entry in self.read(path) if seen.add(entry.lfn))

    def _rows(self, text: TextIO) -> Iterator[Row]:
        return inventory_rows(text) if self.format else rows(text, self.columns)

    def _entry(self, row: Row) -> Entry:
        name, problem = row.fields.get(LFN), row.problem
        if not isinstance(name, str) or not name:
            return Entry(row.line, f"(line {row.line})", {}, Checksums(), problem or Why.LINE_WITHOUT_LFN())
        name = name[4:].lstrip() if name[:4].upper() == "LFN:" else name
        if self.strip_prefix and name.startswith(self.strip_prefix):
            name = name.removeprefix(self.strip_prefix)
        elif self.strip_prefix:
            problem = problem or Why.LINE_WITHOUT_PREFIX()
        elif row.fields.get(SCOPED):
            name = name.partition(":")[2]
        is_relative = self.add_prefix or self.format or row.fields.get(FROM_ROOT)
        lfn = f"{self.add_prefix.rstrip('/')}/{name.removeprefix('/')}" if is_relative else name
        fields = {key: value for key, value in row.fields.items() if key not in UNUSED and value not in ("", None)}
        if reserved := fields.keys() & RESERVED_KEYS:
            raise ValueError(f"the column name {reserved.pop()!r} is reserved; rename the column")
        checksums, flaw = _checksums(row.fields)
        return Entry(row.line, lfn, fields, checksums, problem or flaw or lfn_problem(lfn), row.fields)


def _checksums(cells: Mapping[str, Json]) -> tuple[Checksums, Reason | None]:
    """Return the checksums that a line gives, or what is wrong with one."""
    texts = {kind: str(cells.get(kind) or "").strip().lower() for kind in (CHECKSUM, *DIGITS)}
    given = {kind: text for kind, text in texts.items() if text not in _NO_CHECKSUM}
    adler32 = parse_checksum(listed := given.pop(CHECKSUM, None))
    if listed and adler32 is None:
        return Checksums(), Why.NOT_ADLER32()
    digests = {kind: text.removeprefix(f"{kind}:") for kind, text in given.items()}
    for kind, digest in digests.items():
        if not re.fullmatch(f"[0-9a-f]{{{DIGITS[kind]}}}", digest):
            return Checksums(), Why.NOT_A_DIGEST(kind=kind, digits=DIGITS[kind])
    return Checksums(adler32, **digests), None
