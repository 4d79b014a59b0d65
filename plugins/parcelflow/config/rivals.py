"""Transformations that are each valid, but would work against one another."""

from collections.abc import Iterator, Mapping
from itertools import permutations
from typing import NamedTuple

from parcelflow.config.definition import Definition
from parcelflow.model.lfn import is_under


class Rivalry(NamedTuple):
    copier: str
    freer: str
    message: str


def rivalries(definitions: Mapping[str, Definition], involving: str | None = None) -> Iterator[Rivalry]:
    for (name, copier), (other, freer) in permutations(definitions.items(), 2):
        if involving not in (None, name, other) or not (copier.maintain or copier.feeder.watches):
            continue
        ses = sorted(set(copier.packer.copies_to()).intersection(freer.packer.frees_from()))
        if not (ses and freer.feeder.repeatable and _may_share_files(copier, freer)):  # a release frees only its own
            continue
        start = f"{name} copies to {', '.join(ses)}, where {other} frees"
        if copier.maintain:
            yield Rivalry(name, other, f"{start}; {other} waits wherever {name} needs the copy")
        elif name < other and _passes_files_to(copier, freer) and _passes_files_to(freer, copier):
            yield Rivalry(name, other, f"{start}, and the other way round; files would go back and forth for ever")


def _may_share_files(one: Definition, other: Definition) -> bool:
    shorter, longer = sorted((one.feeder.directory, other.feeder.directory), key=len)
    return is_under(f"{longer}/", shorter)


def _passes_files_to(one: Definition, other: Definition) -> bool:
    return bool(set(one.packer.copies_to()).intersection(other.feeder.watches, other.packer.frees_from()))
