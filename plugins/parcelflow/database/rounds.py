"""Rounds: how far each has been fed, and the copies that they have restored between them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.database import plugin_state
from parcelflow.database.schema import Rounds
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.descriptors import Json
from parcelflow.model.records import Amount, Round, RoundKind

_r = Rounds.c
_ROUND = _r.RoundKey, _r.Since, _r.Until, _r.Kind


def _record(key: str, since: datetime | None, until: datetime | None, kind: str) -> Round:
    return Round(key, since, until, RoundKind(kind))


def find(tx: Tx, tid: Id, key: str) -> Round | None:
    query = sa.select(*_ROUND).where(_r.TransformationID == tid, _r.RoundKey == key)
    row = tx.execute(query).first()
    return _record(*row) if row else None


def start(tx: Tx, tid: Id, round_: Round) -> None:
    row = {"RoundKey": round_.key, "Since": round_.since, "Until": round_.until, "Kind": round_.kind.value}
    tx.insert(Rounds, [row], TransformationID=tid, Bookmark={}, Finished=False)


def unfinished(tx: Tx, tid: Id) -> list[tuple[Round, Json]]:
    query = sa.select(_r.Bookmark, *_ROUND).where(_r.TransformationID == tid, ~_r.Finished)
    return [(_record(*fields), bookmark) for bookmark, *fields in tx.execute(query)]


def advance(tx: Tx, tid: Id, key: str, bookmark: Json, *, finished: bool) -> None:
    this = (_r.TransformationID == tid, _r.RoundKey == key, ~_r.Finished)
    tx.execute(Rounds.update().where(*this).values(Bookmark=bookmark, Finished=finished))


def restart_feeders(tx: Tx, tid: Id) -> None:
    """Drop the bookmarks of unfinished rounds, because an edited feeder may not understand them."""
    for round_, bookmark in unfinished(tx, tid):
        if "feeder" in bookmark:
            advance(tx, tid, round_.key, {"feeder": None}, finished=False)


class Restoration(NamedTuple):
    """A copy that took the place of one that was lost."""

    se: str
    lost_at: str
    size: int


class Tally(NamedTuple):
    """Files and bytes, by day and storage element."""

    restored: Mapping[str, Mapping[str, Sequence[int]]]
    replaced: Mapping[str, Mapping[str, Sequence[int]]]  # the lost copies. Less these, the counters say what is there

    def restored_at(self) -> dict[str, Amount]:
        return _by_element(self.restored, None)

    def replaced_at(self, since: datetime | None = None) -> dict[str, Amount]:
        return _by_element(self.replaced, since)


def _by_element(days: Mapping[str, Mapping[str, Sequence[int]]], since: datetime | None) -> dict[str, Amount]:
    first, amounts = since.astimezone(UTC).date().isoformat() if since else "", defaultdict[str, Amount](Amount)
    for day, by_se in days.items():
        for se, amount in by_se.items() if day >= first else ():
            amounts[se] = amounts[se].plus(*amount)
    return dict(amounts)


def tally(tx: Tx, tid: Id) -> Tally:
    return tallies(tx, [tid])[tid]


def tallies(tx: Tx, tids: Collection[Id]) -> dict[Id, Tally]:
    stored = plugin_state.recall_for_each(tx, tids, plugin_state.ROUNDS)
    return {tid: _tally(stored.get(tid, {})) for tid in tids}


def _tally(stored: Json) -> Tally:
    """Version 0.1.0 took each restored copy to have been lost at the same storage element."""
    return Tally(stored.get("restored", {}), stored.get("replaced", stored.get("restored", {})))


def count(tx: Tx, tid: Id, restorations: Sequence[Restoration]) -> None:
    """Add to the tally. The caller holds the transformation's lock."""
    old, day = tally(tx, tid), clock.now().date().isoformat()
    restored, replaced = dict(old.restored.get(day, {})), dict(old.replaced.get(day, {}))
    for se, lost_at, size in restorations:
        restored[se] = Amount(*restored.get(se, ())).plus(1, size)
        replaced[lost_at] = Amount(*replaced.get(lost_at, ())).plus(1, size)
    new = Tally({**old.restored, day: restored}, {**old.replaced, day: replaced})
    plugin_state.remember(tx, tid, {plugin_state.ROUNDS: new._asdict()})
