"""What is known of each storage element: its id, and whether it answered as itself when it was last asked."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.database.schema import Cleanups, DamagedCopies, Scrubs, StorageElements
from parcelflow.database.tx import Tx
from parcelflow.model.reasons import NO_REASON, Reason

_e = StorageElements.c


class ElementRecord(NamedTuple):
    id: str | None = None
    witnesses: Sequence[str] = ()  # catalogued files that were found there, where it has no id
    outage: Reason = NO_REASON
    since: datetime | None = None
    prefix: str | None = None  # its lfn_prefix when it last answered as itself


def every(tx: Tx) -> dict[str, ElementRecord]:
    query = sa.select(_e.StorageElement, _e.ElementID, _e.Witnesses, _e.Outage, _e.Since, _e.Prefix)
    return {se: ElementRecord(id_, tuple(witnesses), *rest) for se, id_, witnesses, *rest in tx.execute(query)}


def save(tx: Tx, /, se: str, **columns: object) -> None:
    if not tx.execute(StorageElements.update().where(_e.StorageElement == se).values(columns)).rowcount:
        blank = {"StorageElement": se, "Witnesses": [], "Outage": NO_REASON}
        tx.execute(StorageElements.insert().values(blank | columns))


def forget(tx: Tx, se: str) -> None:
    for table in (StorageElements, DamagedCopies, Cleanups, Scrubs):
        tx.execute(table.delete().where(table.c.StorageElement == se))
