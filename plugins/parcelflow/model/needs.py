"""What a goal needs of a file's copies, and whether a removal would leave that."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from parcelflow.model.elements import Element


class Need(NamedTuple):
    """So many copies among these storage elements."""

    ses: tuple[str, ...]
    copies: int
    distinct: str | None = None  # "site", if the copies at one site count as one
    beside: tuple[str, ...] = ()  # if the file is at any of these, a copy counts only at the site of one that has it
    overflow: tuple[str, ...] = ()  # those of `ses` that count at whatever site
    policy: str = ""  # the transformation whose goal it is, when another one is told of it

    @property
    def concerns(self) -> set[str]:
        """The storage elements at which a removal can break it."""
        return {*self.ses, *self.beside}

    def places(self, ses: Collection[str], elements: Mapping[str, Element]) -> Sequence[str]:
        """Return where a copy counts, for a file that is at `ses`."""
        if not (anchors := [se for se in self.beside if se in ses]):
            return self.ses
        return [*at_sites_of(anchors, [se for se in self.ses if se not in self.overflow], elements), *self.overflow]

    def met_by(self, ses: Collection[str], elements: Mapping[str, Element]) -> int:
        """Return how many of the copies at `ses` count towards it."""
        return len(distinct_ones([se for se in self.places(ses, elements) if se in ses], self.distinct, elements))


def at_sites_of(anchors: Iterable[str], ses: Iterable[str], elements: Mapping[str, Element]) -> list[str]:
    sites = {elements[se].site for se in anchors if se in elements} - {None}
    return [se for se in ses if se in elements and elements[se].site in sites]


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
        if not going.isdisjoint(need.concerns)
    ]


def unmet(needs: Iterable[Need], ses: Collection[str], elements: Mapping[str, Element]) -> list[Need]:
    return [need for need in needs if need.met_by(ses, elements) < need.copies]
