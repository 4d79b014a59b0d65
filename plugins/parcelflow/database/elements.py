"""What is known of each storage element: its id, whether it last answered as itself, and its downtimes."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.database.schema import Bans, Cleanups, DamagedCopies, Scrubs, StorageElements
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.elements import Ban
from parcelflow.model.reasons import NO_REASON, Reason

_e = StorageElements.c

_b = Bans.c


class ElementRecord(NamedTuple):
    id: str | None = None
    witnesses: Sequence[str] = ()  # catalogued files that were found there, where it has no id
    outage: Reason = NO_REASON
    since: datetime | None = None
    prefix: str | None = None  # its lfn_prefix when it last answered as itself
    mounts: Sequence[str] = ()  # that have been seen below its root


def every(tx: Tx) -> dict[str, ElementRecord]:
    query = sa.select(_e.StorageElement, _e.ElementID, _e.Witnesses, _e.Outage, _e.Since, _e.Prefix)
    return {
        se: ElementRecord(id_, tuple(witnesses), outage, since, prefix, mounts or [])
        for se, id_, witnesses, outage, since, prefix, mounts in tx.execute(query.add_columns(_e.Mounts))
    }


def save(tx: Tx, /, se: str, **columns: object) -> None:
    if not tx.execute(StorageElements.update().where(_e.StorageElement == se).values(columns)).rowcount:
        blank = {"StorageElement": se, "Witnesses": [], "Outage": NO_REASON}
        tx.execute(StorageElements.insert().values(blank | columns))


def forget(tx: Tx, se: str) -> None:
    for table in (StorageElements, DamagedCopies, Cleanups, Scrubs):
        tx.execute(table.delete().where(table.c.StorageElement == se))


def bans(tx: Tx) -> dict[str, Ban]:
    rows = tx.execute(sa.select(Bans).where(_b.Until.is_(None) | (_b.Until > clock.now())))
    return {row.StorageElement: Ban(*row) for row in rows}


def impose_ban(tx: Tx, ban: Ban) -> None:
    lift_ban(tx, ban.se)
    tx.insert(Bans, [{"StorageElement": ban.se, "Since": ban.since, "Until": ban.until, "Author": ban.author}])


def lift_ban(tx: Tx, se: str) -> None:
    tx.execute(Bans.delete().where(_b.StorageElement == se))
