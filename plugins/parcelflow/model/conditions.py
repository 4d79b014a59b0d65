"""Conditions on a file's copies, by which `ls` and the `catalogue` feeder select files."""

from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

from parcelflow.model import clock
from parcelflow.model.elements import Element
from parcelflow.model.files import File, ReplicaState
from parcelflow.model.settings import unknown
from parcelflow.model.tags import Condition
from parcelflow.model.tape import awaits_migration


class Conditions(NamedTuple):
    at: Collection[str] = ()
    missing_at: Collection[str] = ()
    fewer_than: int | None = None
    state: ReplicaState | None = None
    unprotected: bool = False  # no policy covers it. A file's entry does not say, so `hold_for` passes over this
    where: Sequence[Condition] = ()  # on its tags, so `hold_for` passes over this too
    older_than: timedelta | None = None
    old_versions: bool = False  # they are looked at too

    def hold_for(self, file: File, elements: Mapping[str, Element]) -> bool:
        if self.older_than is not None and not is_older(file, self.older_than):
            return False
        if (self.at or self.state) and not self.copies_of(file):
            return False
        if any(_is_safe_at(file, se, elements) for se in self.missing_at):
            return False
        return self.fewer_than is None or len(file.good) < self.fewer_than

    def copies_of(self, file: File) -> list[str]:
        """Return the SEs of the copies that `at` and `state` ask about. `at` alone passes over a lost copy."""
        return sorted(
            se
            for se, replica in file.replicas.items()
            if not self.at or se in self.at
            if (replica.state is self.state if self.state else replica.is_present or not self.at)
        )


def is_older(file: File, age: timedelta) -> bool:
    return clock.now() - file.created >= age


def parse_state(value: object) -> ReplicaState:
    by_name = {state.lower(): state for state in ReplicaState}
    if (name := str(value).lower()) not in by_name:
        raise ValueError(unknown("state", str(value), by_name))
    return by_name[name]


def _is_safe_at(file: File, se: str, elements: Mapping[str, Element]) -> bool:
    return se in file.good and not (se in elements and awaits_migration(file, se, elements))
