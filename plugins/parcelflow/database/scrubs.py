"""How far the scrub of each storage element has got."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.database.schema import Scrubs
from parcelflow.database.tx import Tx


class ScrubState(NamedTuple):
    started: datetime  # when this pass did, or when the next one will
    bookmark: str = ""  # the last LFN that it has read
    size: int = 0  # of the copies that it has read
    finished: datetime | None = None  # when the pass before it did
    unreadable: Sequence[str] = ()


def find(tx: Tx, se: str) -> ScrubState | None:
    row = tx.execute(sa.select(Scrubs).where(Scrubs.c.StorageElement == se)).first()
    return ScrubState(*row[1:]) if row else None


def save(tx: Tx, se: str, state: ScrubState) -> None:
    tx.execute(Scrubs.delete().where(Scrubs.c.StorageElement == se))
    tx.execute(Scrubs.insert().values((se, *state)))
