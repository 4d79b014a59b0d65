"""Downtimes of storage elements."""

import sqlalchemy as sa

from parcelflow.database.schema import Bans
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.elements import Ban

_b = Bans.c


def current(tx: Tx) -> dict[str, Ban]:
    rows = tx.execute(sa.select(Bans).where(_b.Until.is_(None) | (_b.Until > clock.now())))
    return {row.StorageElement: Ban(*row) for row in rows}


def impose(tx: Tx, ban: Ban) -> None:
    lift(tx, ban.se)
    tx.insert(Bans, [{"StorageElement": ban.se, "Since": ban.since, "Until": ban.until, "Author": ban.author}])


def lift(tx: Tx, se: str) -> None:
    tx.execute(Bans.delete().where(_b.StorageElement == se))
