"""Tags, and the conditions that select files by them. A folder's tags hold for all below it, and the nearest wins."""

import operator
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

from parcelflow.model.descriptors import Json
from parcelflow.model.lfn import UNPRINTABLE, split_version

Tags = Mapping[str, str]

MAX_KEY_BYTES, MAX_VALUE_BYTES = 64, 255
_KEY = re.compile(r"\w[\w.-]*")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")
_CONDITION = re.compile(r"([^!<>=]*)([!<>=]=?|=[<>]|<>)(?![<>=])(.*)", re.DOTALL)
_COMPARISONS: Mapping[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip


@lru_cache(maxsize=1024)
def parse_key(text: str) -> str:
    """Keys are kept in lower case, as the headings of a table are."""
    if not _KEY.fullmatch(key := text.strip().lower()) or len(key.encode()) > MAX_KEY_BYTES:
        raise ValueError(f"{text!r} is not a tag's key; use up to {MAX_KEY_BYTES} letters, digits, '_', '-' and '.'")
    return key


def parse_value(value: Json) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError(f"{value!r} is not a tag's value; give one text or number")
    text = str(value).lower() if isinstance(value, bool) else str(value).strip()
    text = text if text.isascii() else unicodedata.normalize("NFC", text.replace("\N{NO-BREAK SPACE}", " "))
    if not text or UNPRINTABLE.search(text) or len(text.encode()) > MAX_VALUE_BYTES:
        raise ValueError(f"{text[:50]!r} is not a tag's value; give 1 to {MAX_VALUE_BYTES} bytes of printable text")
    return text


def parse_tags(tags: Json) -> dict[str, str]:
    if not isinstance(tags, Mapping):
        raise ValueError("write tags as keys and values, such as {type: raw}")
    parsed = {parse_key(str(key)): parse_value(value) for key, value in tags.items()}
    if len(parsed) < len(tags):
        raise ValueError("two keys differ only in case, so they are one tag")
    return parsed


def parse_assignments(texts: Iterable[str]) -> dict[str, str | None]:
    """Read texts like KEY=VALUE. None stands for a tag that is to be taken off."""
    changes = dict[str, str | None]()
    for text in texts:
        name, equals, rest = text.partition("=")
        if not equals:
            raise ValueError(f"{text!r} is not a tag; write it like run=7")
        key, value = parse_key(name), parse_value(rest) if rest.strip() else None
        if changes.setdefault(key, value) != value:
            raise ValueError(f"{key} is given twice, and a tag has one value")
    return changes


def show_tags(tags: Tags) -> str:
    return ", ".join(f"{key}={value}" for key, value in sorted(tags.items()))


@lru_cache(maxsize=4096)
def as_number(value: str) -> Decimal | None:
    return Decimal(value) if _NUMBER.fullmatch(value) else None


def paths_to(name: str) -> list[str]:
    """Return what may give a file or a folder its tags, the nearest last. A folder's path ends with a slash."""
    path = split_version(name)[0]
    return [*_folders_to(path.rpartition("/")[0]), path]


@lru_cache(maxsize=4096)
def _folders_to(folder: str) -> tuple[str, ...]:
    return tuple(folder[: slash.start()] + "/" for slash in re.finditer("/", f"{folder}/"))


@dataclass(frozen=True)
class Condition:
    """A file without the key meets none, not even one with `!=`."""

    key: str
    comparison: str
    value: str

    @classmethod
    def parse(cls, text: object) -> "Condition":
        match = _CONDITION.fullmatch(text) if isinstance(text, str) else None
        if not match or match[2] not in _COMPARISONS or not match[3].strip():
            raise ValueError(f"{text!r} is not a condition; write it like run=7, with one of {' '.join(_COMPARISONS)}")
        if re.search(r"(,|&&|\s(and|or)\s)\s*\w[\w.-]*\s*([<>=]|!=)", match[3], re.IGNORECASE):
            raise ValueError(f"{text!r} looks like several conditions; give each apart, and all must hold")
        return cls(parse_key(match[1]), match[2], parse_value(match[3]))

    def __str__(self) -> str:
        return f"{self.key}{self.comparison}{self.value}"

    @cached_property
    def pieces(self) -> list[str] | None:
        """The texts between the stars, if the value is a pattern."""
        return self.value.split("*") if "*" in self.value and self.comparison in ("=", "!=") else None

    def holds_for(self, tags: Tags) -> bool:
        if (value := tags.get(self.key)) is None:
            return False
        if self.pieces:
            return _matches(value, self.pieces) == (self.comparison == "=")
        numbers = as_number(value), as_number(self.value)
        return _COMPARISONS[self.comparison](*((value, self.value) if None in numbers else numbers))


def all_hold(where: Iterable[Condition], tags: Tags) -> bool:
    return all(condition.holds_for(tags) for condition in where)


def _matches(value: str, pieces: list[str]) -> bool:
    first, *middle, last = pieces
    rest = value.removeprefix(first)
    for piece in filter(None, middle):
        _, found, rest = rest.partition(piece)
        if not found:
            return False
    return value.startswith(first) and rest.endswith(last)
