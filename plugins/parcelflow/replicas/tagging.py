"""Changing tags, so that the policies which select by them learn of it."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import sqlalchemy as sa

from parcelflow.contracts.feeder import Candidate, Feeder
from parcelflow.database import tags, transformations
from parcelflow.database.bulk import IsIn
from parcelflow.database.schema import Files
from parcelflow.database.tags import Change
from parcelflow.database.tx import Tx
from parcelflow.model.batching import batched
from parcelflow.model.descriptors import DELIVERED_AGAIN, RESERVED_KEYS
from parcelflow.model.lfn import is_version
from parcelflow.model.tags import parse_key, parse_value
from parcelflow.model.units import counted
from parcelflow.replicas import damage

_FED_AGAIN = {*RESERVED_KEYS} - {DELIVERED_AGAIN}
_MOST_LOGGED = 20


def change(
    tx: Tx, wanted: Mapping[str, Mapping[str, str | None]], author: str, *, replace: bool = True
) -> list[Change]:
    """Set tags by path, or with None take them off, and log that."""
    if changes := _change(tx, wanted, replace=replace):
        told = "; ".join(map(_in_words, changes[:_MOST_LOGGED]))
        rest = f"; and {counted(more, 'further change')}" if (more := max(len(changes) - _MOST_LOGGED, 0)) else ""
        transformations.log(tx, transformations.INSTALLATION, f"tagged {told}{rest}", author)
    return changes


def note_listed(tx: Tx, listed: Mapping[str, Mapping[str, str]], author: str) -> None:
    """Give new files the tags that a listing shows, but for those that their folders give them already."""
    held = tags.of(tx, listed)
    change(tx, {lfn: dict(some.items() - held[lfn].items()) for lfn, some in listed.items()}, author)


def note_fed(tx: Tx, feeder: Feeder, fed: Sequence[Candidate], former: Collection[tuple[str, str]] = ()) -> None:
    """Give files their feeder's tags and descriptor keys. Of a file's own, only the feeder's `former` are replaced.

    A list's column does not replace a folder's tag, since whoever made the list may have meant something else by it.
    """
    fresh = {c.lfn: c for c in fed if (c.descriptor or feeder.tags) and _is_first(c)}
    query, own = sa.select(Files.c.LFN), {*feeder.descriptor}
    known = [lfn for some in batched(fresh) for lfn in tx.execute(query.where(IsIn(Files.c.LFN, some))).scalars()]
    inherited, wanted = tags.of(tx, [lfn for lfn in known if fresh[lfn].descriptor.keys() - own]), {}
    for lfn in known:
        wanted[lfn] = dict(feeder.tags or {})
        for name, value in fresh[lfn].descriptor.items():
            with suppress(ValueError):  # not everything in a descriptor can be a tag
                if name in own or not (name == DELIVERED_AGAIN or parse_key(name) in inherited[lfn]):
                    wanted[lfn].setdefault(parse_key(name), parse_value(value))
    _change(tx, wanted, replace=False)
    if outdated := {(k, v) for k, v in former if (feeder.tags or {}).get(k, v) != v}:
        stored = tags.own(tx, known).items()
        _change(tx, {lfn: {k: wanted[lfn][k] for k, _ in outdated & own.items()} for lfn, own in stored}, replace=True)


def _is_first(candidate: Candidate) -> bool:
    return not (candidate.problem or is_version(candidate.lfn)) and _FED_AGAIN.isdisjoint(candidate.descriptor)


def _change(tx: Tx, wanted: Mapping[str, Mapping[str, str | None]], *, replace: bool) -> list[Change]:
    """The files are queued for review. A folder's change has the policies judge all their files again."""
    changes = tags.change(tx, wanted, replace=replace)
    if changes and transformations.any_maintained(tx):
        damage.queue_changes(tx, {one.path for one in changes if not one.path.endswith("/")})
    return changes


def _in_words(change: Change) -> str:
    return f"{change.path} {change.key}={change.new or ''}" + (f" (was {change.old})" if change.old else "")
