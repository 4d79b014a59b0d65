"""The vocabulary of the YAML files: base classes and field types for plugins' arguments."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from parcelflow.model.lfn import lfn_problem
from parcelflow.model.units import parse_duration, parse_moment, parse_size, show_duration

if TYPE_CHECKING:
    from parcelflow.model.elements import Element


class Settings(BaseModel):
    """A mapping in a YAML file. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, serialize_by_alias=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: object) -> object:
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            if key not in keys:
                raise mistake([key], unknown("key", key, keys))
        return data


class Plugin(Settings):
    """Something found by its `type` through an entry point. Its fields are its arguments."""

    type: str

    def depends_on(self) -> Iterable[str]:
        """The transformations whose records it reads. They are not archived until this one ends."""
        return ()

    def check_against(self, other: str, feeder: Plugin, packer: Plugin) -> None:
        """Raise ValueError if `other`, one of `depends_on`, is not what the arguments take it for."""


@dataclass(frozen=True)
class Scope:
    """What a transformation's file may refer to. Validators find it with `scope_of`."""

    elements: Mapping[str, Element]
    groups: Mapping[str, tuple[str, ...]]
    backend: str
    consumers: Collection[str]
    transformations: Collection[str] | None  # None: a stored definition, whose names were checked then
    timezone: str = "UTC"


def scope_of(info: ValidationInfo) -> Scope:
    assert isinstance(info.context, Scope)
    return info.context


def mistake(location: Iterable[str | int], message: str) -> ValidationError:
    """For a validator to raise about one key below it, so that the report has that key's line."""
    return ValidationError.from_exception_data(
        "settings",
        [{"type": "value_error", "loc": tuple(location), "input": None, "ctx": {"error": ValueError(message)}}],
    )


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """A message for a name that is not among `known`, with the likeliest correction."""
    by_case = {option.lower(): option for option in sorted(known)}
    if close := difflib.get_close_matches(name.lower(), by_case, n=1):
        return f"unknown {kind} {name!r}; did you mean {by_case[close[0]]!r}?"
    options = ", ".join(list(by_case.values())[:20])
    return f"unknown {kind} {name!r}; " + (f"use one of: {options}" if options else "none is defined")


def check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", name):
        raise ValueError(f"{name!r} is not a usable name; use up to 100 letters, digits, '_', '-' and '.'")
    return name


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _known_se(name: str, info: ValidationInfo) -> str:
    if name not in scope_of(info).elements:
        raise ValueError(unknown("storage element", name, scope_of(info).elements))
    return name


def expand(names: Iterable[str], scope: Scope) -> tuple[str, ...]:
    """Storage elements and groups as storage elements, in order, each once."""
    ses: list[str] = []
    for name in names:
        if name not in scope.elements and name not in scope.groups:
            raise ValueError(unknown("storage element or group", name, [*scope.elements, *scope.groups]))
        ses += scope.groups.get(name, [name])
    if not ses:
        raise ValueError("name at least one storage element")
    return tuple(dict.fromkeys(ses))


def _known_transformation(name: str, info: ValidationInfo) -> str:
    known = scope_of(info).transformations
    if known is not None and name not in known:
        raise ValueError(unknown("transformation", name, known))
    return name


def _directory(path: str) -> str:
    trimmed = path.removesuffix("/")
    if path != "/" and (problem := lfn_problem(trimmed)):
        raise ValueError(problem)
    return trimmed or "/"


Listed = BeforeValidator(_listed)
"""Lets one value stand for a list of one."""

Text = Annotated[str, Field(min_length=1)]
Name = Annotated[str, AfterValidator(check_name)]
Count = Annotated[int, Field(strict=True, ge=1)]
Size = Annotated[int, BeforeValidator(parse_size)]
Duration = Annotated[timedelta, BeforeValidator(parse_duration), PlainSerializer(show_duration)]
Moment = Annotated[datetime, BeforeValidator(lambda value, info: parse_moment(value, scope_of(info).timezone))]
Directory = Annotated[str, AfterValidator(_directory)]
SE = Annotated[str, AfterValidator(_known_se)]
SEs = Annotated[tuple[str, ...], Listed, AfterValidator(lambda names, info: expand(names, scope_of(info)))]
TransformationName = Annotated[str, AfterValidator(_known_transformation)]
