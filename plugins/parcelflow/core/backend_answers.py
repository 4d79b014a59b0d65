"""Checking a backend's answers, so that a mistake in someone's backend is named instead of hanging a run."""

from collections.abc import Collection, Mapping
from typing import TypeVar

from parcelflow.model.clock import Id
from parcelflow.model.errors import ConfigError
from parcelflow.model.records import Parcel

T = TypeVar("T")


def checked(
    method: str, answers: Mapping[Id, T], asked: Collection[Parcel], *kinds: type, for_all: bool = False
) -> Mapping[Id, T]:
    """Return `answers` if they map ids of the parcels in `asked` to one of `kinds`. `for_all` requires every id."""
    ids = {parcel.id for parcel in asked}
    fits = isinstance(answers, Mapping) and (answers.keys() == ids if for_all else answers.keys() <= ids)
    if fits and all(isinstance(answer, kinds) for answer in answers.values()):
        return answers
    wanted = " or ".join(kind.__name__ for kind in kinds)
    raise ConfigError(
        f"the backend's `{method}` must return a dict from {'each ' * for_all}`parcel.id` to {wanted}, "
        f"but it returned {answers!r:.200}; correct the backend's code"
    )
