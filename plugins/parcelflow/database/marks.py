"""Files that a consumer outside parcelflow says it has processed."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime

import sqlalchemy as sa

from parcelflow.database.bulk import IsIn
from parcelflow.database.schema import Marks
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.batching import batched

_m = Marks.c


def find(tx: Tx, consumer: str, lfns: Iterable[str]) -> dict[str, datetime]:
    query = sa.select(_m.LFN, _m.At).where(_m.Consumer == consumer)
    return {lfn: at for some in batched(lfns) for lfn, at in tx.execute(query.where(IsIn(_m.LFN, some)))}


def add(tx: Tx, consumer: str, lfns: Collection[str]) -> int:
    new, now = sorted(set(lfns) - find(tx, consumer, lfns).keys()), clock.now()
    tx.insert(Marks, [{"Consumer": consumer, "LFN": lfn, "At": now} for lfn in new])
    return len(new)


def rename(tx: Tx, names: Mapping[str, str]) -> None:
    tx.rename(_m.LFN, names)


def forget(tx: Tx, consumers: Collection[str], lfns: Collection[str]) -> None:
    for some in batched(lfns):
        tx.execute(Marks.delete().where(_m.Consumer.in_(consumers), IsIn(_m.LFN, some)))
