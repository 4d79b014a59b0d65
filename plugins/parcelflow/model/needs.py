"""What a goal needs of a file's copies, and whether a removal would leave that."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from parcelflow.model.elements import Element


class Need(NamedTuple):
    """So many copies among these storage elements."""

    ses: tuple[str, ...]
    copies: int
    distinct: str | None = None  # "site", if the copies at one site count as one
    policy: str = ""  # the transformation whose goal it is, when another one is told of it

    def met_by(self, ses: Iterable[str], elements: Mapping[str, Element]) -> int:
        """Return how many of the copies at `ses` count towards it."""
        return len(distinct_ones({*ses}.intersection(self.ses), self.distinct, elements))


def distinct_ones(ses: Iterable[str], distinct: str | None, elements: Mapping[str, Element]) -> list[str]:
    """Return those of `ses` that count as separate copies: all of them, or the first at each site."""
    if not distinct:
        return list(ses)
    first: dict[str | None, str] = {}
    for se in ses:
        first.setdefault(elements[se].site if se in elements else None, se)
    return [se for site, se in first.items() if site]


def at_stake(
    needs: Iterable[Need], good: Collection[str], freed: Collection[str], elements: Mapping[str, Element]
) -> list[Need]:
    """Return the needs that a removal at `freed` bears on, each lowered to what the `good` copies meet of it.

    A policy that is short of copies already does not hold up a removal that leaves it no worse off.
    """
    going = {*freed}.intersection(good)
    return [
        need._replace(copies=min(need.copies, need.met_by(good, elements)))
        for need in needs
        if not going.isdisjoint(need.ses)
    ]


def unmet(needs: Iterable[Need], ses: Collection[str], elements: Mapping[str, Element]) -> list[Need]:
    return [need for need in needs if need.met_by(ses, elements) < need.copies]
