"""The copies that a tape system has only in its disk cache. The catalogue keeps this list in step with its entries."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

import sqlalchemy as sa

from parcelflow.database.bulk import IsIn
from parcelflow.database.schema import UnmigratedCopies
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.batching import BATCH, batched
from parcelflow.model.files import File, Place, ReplicaState
from parcelflow.model.records import Amount

_u = UnmigratedCopies.c


def note(tx: Tx, changes: Iterable[tuple[str, File | None, File | None]]) -> None:
    """Take account of catalogue entries that change, each given as its LFN and the entry before and after."""
    gone, new = defaultdict(list), []
    for lfn, before, after in changes:
        old_ses, new_ses = _unmigrated_at(before), _unmigrated_at(after)
        for se in old_ses - new_ses:
            gone[se].append(lfn)
        new += [{"StorageElement": se, "LFN": lfn, "Size": after.size} for se in new_ses - old_ses if after]
    for se, lfns in gone.items():
        for some in batched(lfns):
            tx.execute(UnmigratedCopies.delete().where(_u.StorageElement == se, IsIn(_u.LFN, some)))
    tx.insert(UnmigratedCopies, new, Since=clock.now())


def _unmigrated_at(file: File | None) -> set[str]:
    replicas = file.replicas.items() if file and file.size else ()
    return {se for se, replica in replicas if replica.place is Place.DISK and replica.state is ReplicaState.GOOD}


def page(tx: Tx, se: str, after: str) -> list[str]:
    query = sa.select(_u.LFN).where(_u.StorageElement == se, after < _u.LFN)
    return list(tx.execute(query.order_by(_u.LFN).limit(BATCH)).scalars())


def total(tx: Tx, se: str) -> tuple[Amount, datetime | None]:
    """Return how much waits at `se`, and since when the first has."""
    query = sa.select(sa.func.count(), sa.func.sum(_u.Size), sa.func.min(_u.Since)).where(_u.StorageElement == se)
    files, size, since = tx.execute(query).one()
    return Amount(files, int(size or 0)), since
