"""What a plugin's arguments are declared with, and what they may refer to."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from parcelflow.model.elements import Element
from parcelflow.model.settings import Listed, Settings, unknown
from parcelflow.model.units import parse_moment


class Plugin(Settings):
    """Something found by its `type` through an entry point. Its fields are its arguments."""

    type: str

    def depends_on(self) -> Iterable[str]:
        """Name the transformations whose records it reads. They are not archived until this one ends."""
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
    makes_files: bool = False  # whether the backend can make new files from old ones
    has_metadata: bool = False  # whether the catalogue can be searched by metadata
    keeps_tags: bool = False


def scope_of(info: ValidationInfo) -> Scope:
    assert isinstance(info.context, Scope)
    return info.context


def _known_se(name: str, info: ValidationInfo) -> str:
    if name not in scope_of(info).elements:
        raise ValueError(unknown("storage element", name, scope_of(info).elements))
    return name


def expand(names: Iterable[str], scope: Scope) -> tuple[str, ...]:
    """Replace groups by their storage elements. The order is kept, and each is named once."""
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


Moment = Annotated[datetime, BeforeValidator(lambda value, info: parse_moment(value, scope_of(info).timezone))]
SE = Annotated[str, AfterValidator(_known_se)]
SEs = Annotated[tuple[str, ...], Listed, AfterValidator(lambda names, info: expand(names, scope_of(info)))]
TransformationName = Annotated[str, AfterValidator(_known_transformation)]
