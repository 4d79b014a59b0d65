"""The vocabulary of the YAML files: base classes and field types for plugins' arguments."""

import difflib
import re
from collections.abc import Iterable
from datetime import timedelta
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    model_validator,
)

from parcelflow.model.lfn import lfn_problem
from parcelflow.model.units import parse_duration, parse_percentage, parse_rate, parse_size, show_duration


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


def mistake(location: Iterable[str | int], message: str) -> ValidationError:
    """Return an error for a validator to raise about one key below it, so that the report has that key's line."""
    return ValidationError.from_exception_data(
        "settings",
        [{"type": "value_error", "loc": tuple(location), "input": None, "ctx": {"error": ValueError(message)}}],
    )


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Return a message for a name that is not among `known`, with the likeliest correction."""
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


def check_directory(path: str) -> str:
    trimmed = path.removesuffix("/")
    if path != "/" and (problem := lfn_problem(trimmed)):
        raise ValueError(str(problem))
    return trimmed or "/"


Listed = BeforeValidator(_listed)
"""Lets one value stand for a list of one."""

Text = Annotated[str, Field(min_length=1)]
Name = Annotated[str, AfterValidator(check_name)]
Count = Annotated[int, Field(strict=True, ge=1)]
Size = Annotated[int, BeforeValidator(parse_size)]
Rate = Annotated[int, BeforeValidator(parse_rate), PlainSerializer(lambda rate: f"{rate} B/s")]
Percentage = Annotated[float, BeforeValidator(parse_percentage), PlainSerializer(lambda value: f"{value:f}%")]
Duration = Annotated[timedelta, BeforeValidator(parse_duration), PlainSerializer(show_duration)]
Directory = Annotated[str, AfterValidator(check_directory)]
