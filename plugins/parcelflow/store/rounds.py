"""Rounds, and how far each has been fed."""

import sqlalchemy as sa

from parcelflow.model.clock import Id
from parcelflow.model.records import Json, Round
from parcelflow.store.schema import Rounds
from parcelflow.store.tx import Tx

_r = Rounds.c


def find(tx: Tx, tid: Id, key: str) -> Round | None:
    query = sa.select(_r.RoundKey, _r.Since, _r.Until).where(_r.TransformationID == tid, _r.RoundKey == key)
    row = tx.execute(query).first()
    return Round(*row) if row else None


def start(tx: Tx, tid: Id, round_: Round) -> None:
    dates = {"Since": round_.since, "Until": round_.until}
    tx.insert(Rounds, [{"TransformationID": tid, "RoundKey": round_.key, "Bookmark": {}, "Finished": False, **dates}])


def unfinished(tx: Tx, tid: Id) -> list[tuple[Round, Json]]:
    query = sa.select(_r.RoundKey, _r.Since, _r.Until, _r.Bookmark).where(_r.TransformationID == tid, ~_r.Finished)
    return [(Round(key, since, until), bookmark) for key, since, until, bookmark in tx.execute(query)]


def advance(tx: Tx, tid: Id, key: str, bookmark: Json, *, finished: bool) -> None:
    this = (_r.TransformationID == tid, _r.RoundKey == key, ~_r.Finished)
    tx.execute(Rounds.update().where(*this).values(Bookmark=bookmark, Finished=finished))
