"""The copies that have lately been found damaged, whether or not they have been repaired since."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.database.bulk import IsIn
from parcelflow.database.schema import DamagedCopies, Losses, UnmetGoals
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.batching import BATCH, batched
from parcelflow.model.files import ReplicaState

_CONFIRMED = "Confirmed"  # by a person

_l = Losses.c


class Loss(NamedTuple):
    lfn: str
    se: str
    state: str


def add(tx: Tx, se: str, state: str, lfns: Collection[str]) -> None:
    _forget(tx, se, lfns)
    tx.insert_columns(Losses, {"LFN": lfns}, StorageElement=se, State=state, At=clock.now(), Logged=state == _CONFIRMED)


def confirm(tx: Tx, se: str, lfns: Collection[str]) -> None:
    """Note that a person says that these copies are gone."""
    add(tx, se, _CONFIRMED, lfns)


def count_unconfirmed(tx: Tx, se: str, since: datetime) -> int:
    states = [ReplicaState.LOST.value, ReplicaState.CORRUPT.value]
    query = sa.select(sa.func.count()).where(_l.StorageElement == se, _l.At >= since, _l.State.in_(states))
    return int(tx.execute(query).scalar_one())


def dates(tx: Tx, lfns: Collection[str]) -> dict[str, dict[str, datetime]]:
    """Return when each of these files' copies was found damaged or declared lost, by LFN and storage element."""
    query, found = sa.select(_l.LFN, _l.StorageElement, _l.At), dict[str, dict[str, datetime]]()
    for some in batched(lfns) if tx.may_have(_l.LFN, lfns) else ():
        for lfn, se, at in tx.execute(query.where(IsIn(_l.LFN, some))):
            found.setdefault(lfn, {})[se] = at
    return found


def unlogged(tx: Tx) -> list[Loss]:
    query = sa.select(_l.LFN, _l.StorageElement, _l.State).where(_l.Logged == sa.false())
    return sorted(Loss(*row) for row in tx.execute(query.limit(BATCH)))


def mark_logged(tx: Tx, se: str, lfns: Collection[str]) -> None:
    tx.execute(Losses.update().where(_l.StorageElement == se, IsIn(_l.LFN, lfns)).values(Logged=True))


def expire(tx: Tx, before: datetime) -> None:
    """Forget the old losses, except those that may still be made up for."""
    is_damaged = sa.exists().where(DamagedCopies.c.StorageElement == _l.StorageElement, DamagedCopies.c.LFN == _l.LFN)
    is_unmet = sa.exists().where(UnmetGoals.c.LFN == _l.LFN)
    tx.execute(Losses.delete().where(_l.At < before, _l.Logged, ~is_damaged, ~is_unmet))


def _forget(tx: Tx, se: str, lfns: Collection[str]) -> None:
    for some in batched(lfns):
        tx.execute(Losses.delete().where(_l.StorageElement == se, IsIn(_l.LFN, some)))
