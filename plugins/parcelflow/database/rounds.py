"""Rounds: how far each has been fed, and what they have done between them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.contracts.backend import Effect
from parcelflow.database import plugin_state
from parcelflow.database.schema import Rounds
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.descriptors import Json
from parcelflow.model.records import Amount, Round

_r = Rounds.c
_ROUND = _r.RoundKey, _r.Since, _r.Until, _r.ByPolicy


def find(tx: Tx, tid: Id, key: str) -> Round | None:
    query = sa.select(*_ROUND).where(_r.TransformationID == tid, _r.RoundKey == key)
    row = tx.execute(query).first()
    return Round(*row) if row else None


def start(tx: Tx, tid: Id, round_: Round) -> None:
    row = {"RoundKey": round_.key, "Since": round_.since, "Until": round_.until, "ByPolicy": round_.by_policy}
    tx.insert(Rounds, [row], TransformationID=tid, Bookmark={}, Finished=False)


def unfinished(tx: Tx, tid: Id) -> list[tuple[Round, Json]]:
    query = sa.select(_r.Bookmark, *_ROUND).where(_r.TransformationID == tid, ~_r.Finished)
    return [(Round(*fields), bookmark) for bookmark, *fields in tx.execute(query)]


def advance(tx: Tx, tid: Id, key: str, bookmark: Json, *, finished: bool) -> None:
    this = (_r.TransformationID == tid, _r.RoundKey == key, ~_r.Finished)
    tx.execute(Rounds.update().where(*this).values(Bookmark=bookmark, Finished=finished))


def restart_feeders(tx: Tx, tid: Id) -> None:
    """Drop the bookmarks of unfinished rounds, because an edited feeder may not understand them."""
    for round_, bookmark in unfinished(tx, tid):
        if "feeder" in bookmark:
            advance(tx, tid, round_.key, {"feeder": None}, finished=False)


class Tally(NamedTuple):
    """Rounds make further inputs and copies of the same files. These are what to take off to count each once."""

    fed: Amount
    processed: Amount
    restored: Mapping[str, Mapping[str, Sequence[int]]]  # files and bytes, by day and storage element

    def restored_at(self, since: datetime | None = None) -> dict[str, Amount]:
        first, amounts = since.astimezone(UTC).date().isoformat() if since else "", defaultdict[str, Amount](Amount)
        for day, by_se in self.restored.items():
            for se, amount in by_se.items() if day >= first else ():
                amounts[se] = amounts[se].plus(*amount)
        return dict(amounts)


def tally(tx: Tx, tid: Id) -> Tally:
    return tallies(tx, [tid])[tid]


def tallies(tx: Tx, tids: Collection[Id]) -> dict[Id, Tally]:
    stored = plugin_state.recall_for_each(tx, tids, plugin_state.ROUNDS)
    return {tid: _tally(stored.get(tid, {})) for tid in tids}


def _tally(stored: Json) -> Tally:
    return Tally(Amount(*stored.get("fed", ())), Amount(*stored.get("processed", ())), stored.get("restored", {}))


def count(
    tx: Tx,
    tid: Id,
    *,
    fed: Sequence[int] = (),
    processed: Sequence[int] = (),
    restored: Sequence[Effect] = (),
    grown: int = 0,
) -> None:
    """Add to the tally. Inputs are given by their sizes. The caller holds the transformation's lock."""
    if fed or processed or restored or grown:
        old, day = tally(tx, tid), clock.now().date().isoformat()
        today = dict(old.restored.get(day, {}))
        for effect in restored:
            today[effect.se] = Amount(*today.get(effect.se, ())).plus(1, effect.size)
        new = Tally(
            old.fed.plus(len(fed), sum(fed) + grown),
            old.processed.plus(len(processed), sum(processed)),
            {**old.restored, day: today} if today else old.restored,
        )
        plugin_state.remember(tx, tid, {plugin_state.ROUNDS: new._asdict()})
