"""What each storage element has held, and the space that it has reported, in a bounded number of points."""

from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.database.samples import MOST, most_crowded
from parcelflow.database.schema import SpaceSamples
from parcelflow.database.tx import Tx

_s = SpaceSamples.c


class SpaceSample(NamedTuple):
    at: datetime
    files: int
    bytes: int
    free: int | None  # None if the storage does not say
    total: int | None


def read(tx: Tx, se: str) -> list[SpaceSample]:
    rows = tx.execute(sa.select(SpaceSamples).where(_s.StorageElement == se).order_by(_s.At))
    return [SpaceSample(*row[1:]) for row in rows]


def latest(tx: Tx, se: str) -> SpaceSample | None:
    row = tx.execute(sa.select(SpaceSamples).where(_s.StorageElement == se).order_by(_s.At.desc()).limit(1)).first()
    return SpaceSample(*row[1:]) if row else None


def add(tx: Tx, se: str, sample: SpaceSample) -> None:
    times = [old.at for old in read(tx, se)]
    if sample.at not in times:
        tx.insert(SpaceSamples, [dict(zip(_s.keys(), (se, *sample), strict=True))])
    if len(times) >= MOST:
        tx.execute(SpaceSamples.delete().where(_s.StorageElement == se, _s.At == most_crowded(times)))
