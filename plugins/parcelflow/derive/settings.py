"""The `derive` packer's arguments."""

from functools import cached_property
from itertools import permutations
from typing import Annotated, Self

import xxhash
from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, ValidationInfo, model_validator

from parcelflow.derive import sql
from parcelflow.packers.place.settings import PerSE
from parcelflow.plugin import SEs
from parcelflow.plugin.helpers import (
    MAX_PARCEL_FILES,
    Count,
    Directory,
    Name,
    Settings,
    Text,
    canonical,
    is_under,
    mistake,
    scope_of,
)


def _scalar(text: str) -> str:
    sql.expression(text)
    return text


def _as_text(value: object) -> object:
    """Turn a value back into an expression, because YAML reads `1` and `true` as values."""
    return str(value) if isinstance(value, int | float) else value


def _as_mapping(columns: object) -> object:
    """Accept a list of columns to keep as they are, or the stored form, which is pairs so that the order lasts."""
    if not isinstance(columns, list):
        return columns
    pairs = [item if isinstance(item, list) else [item, '"' + str(item).replace('"', '""') + '"'] for item in columns]
    if not all(len(pair) == 2 and isinstance(pair[0], str) for pair in pairs) or len(dict(pairs)) < len(pairs):
        raise ValueError("list each column's name once, or write name: expression")
    return dict(pairs)


Sql = Annotated[Text, BeforeValidator(_as_text), AfterValidator(_scalar)]
Columns = Annotated[
    dict[Text, Sql],
    BeforeValidator(_as_mapping),
    Field(min_length=1),
    PlainSerializer(lambda columns: [[*pair] for pair in columns.items()]),
]


class Sink(Settings):
    to: SEs
    under: Directory
    where: Sql | None = None
    columns: Columns | None = None
    estimate: Annotated[float, Field(gt=0, le=1000, strict=True)] = 1

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.under == "/":
            raise mistake(["under"], "a derived file needs an LFN of its own; name a directory")
        if len({name.lower() for name in self.columns or ()}) < len(self.columns or ()):
            raise mistake(["columns"], "two names differ only in case, which SQL ignores; rename one")
        return self

    @property
    def query(self) -> tuple[str | None, list[tuple[str, str]]]:
        return self.where, list((self.columns or {}).items())

    @cached_property
    def digest(self) -> str:
        """A hash that is equal for sinks that select the same."""
        columns = [(name, sql.expression(text).sql) for name, text in self.query[1]]
        return xxhash.xxh3_64_hexdigest(canonical([self.where and sql.expression(self.where).sql, columns]).encode())


class _Limits(Settings):
    in_flight: PerSE = {}
    total: PerSE = {}


class _ParcelSize(Settings):
    files: Annotated[Count, Field(le=MAX_PARCEL_FILES)] = 10


class Rules(Settings):
    from_: SEs = Field(alias="from")
    sinks: Annotated[dict[Name, Sink], Field(min_length=1, max_length=100)]
    limits: _Limits = _Limits()
    parcel: _ParcelSize = _ParcelSize()

    @model_validator(mode="after")
    def _possible(self, info: ValidationInfo) -> Self:
        if not scope_of(info).makes_files:
            raise mistake(
                ["type"], f"the {scope_of(info).backend} backend only moves whole files; derive needs one like builtin"
            )
        for (name, sink), (other, theirs) in permutations(self.sinks.items(), 2):
            if is_under(f"{sink.under}/", theirs.under):
                raise mistake(["sinks", name, "under"], f"its files could take the names of {other}'s; choose another")
        return self
