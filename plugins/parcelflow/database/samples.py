"""Each transformation's progress and each storage element's space over time, in a bounded number of points."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.database import counters, transformations
from parcelflow.database.schema import Samples, SpaceSamples
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.statuses import InputStatus

MOST = 200

_s = Samples.c

_space = SpaceSamples.c


class Sample(NamedTuple):
    at: datetime
    files_fed: int
    bytes_fed: int
    files_processed: int
    bytes_processed: int


def current(tx: Tx, tid: Id) -> Sample:
    census = counters.census(tx, tid)
    return Sample(clock.now(), *census.files(*InputStatus), *census.files(InputStatus.PROCESSED))


def read(tx: Tx, tid: Id) -> list[Sample]:
    rows = tx.execute(sa.select(Samples).where(_s.TransformationID == tid).order_by(_s.At))
    return [Sample(*row[1:]) for row in rows]


def take(tx: Tx, tid: Id) -> None:
    """Add a point if anything has changed. Beyond `MOST`, the one that is closest to its neighbours goes."""
    transformations.lock(tx, tid)
    new, old = current(tx, tid), read(tx, tid)
    if old and (old[-1][1:] == new[1:] or old[-1].at >= new.at):
        return
    tx.insert(Samples, [dict(zip(_s.keys(), (tid, *new), strict=True))])
    if len(old) >= MOST:
        tx.execute(Samples.delete().where(_s.TransformationID == tid, _s.At == most_crowded([one.at for one in old])))


def most_crowded(times: Sequence[datetime]) -> datetime:
    return times[min(range(1, len(times) - 1), key=lambda index: times[index + 1] - times[index - 1])]


class SpaceSample(NamedTuple):
    at: datetime
    files: int
    bytes: int
    free: int | None  # None if the storage does not say
    total: int | None


def read_space(tx: Tx, se: str) -> list[SpaceSample]:
    rows = tx.execute(sa.select(SpaceSamples).where(_space.StorageElement == se).order_by(_space.At))
    return [SpaceSample(*row[1:]) for row in rows]


def latest_space(tx: Tx, se: str) -> SpaceSample | None:
    row = tx.execute(
        sa.select(SpaceSamples).where(_space.StorageElement == se).order_by(_space.At.desc()).limit(1)
    ).first()
    return SpaceSample(*row[1:]) if row else None


def add_space(tx: Tx, se: str, sample: SpaceSample) -> None:
    times = [old.at for old in read_space(tx, se)]
    if sample.at not in times:
        tx.insert(SpaceSamples, [dict(zip(_space.keys(), (se, *sample), strict=True))])
    if len(times) >= MOST:
        tx.execute(SpaceSamples.delete().where(_space.StorageElement == se, _space.At == most_crowded(times)))
