"""What is to be deleted from storage later. An entry is made before the thing is left there, so none is forgotten."""

from collections.abc import Collection
from datetime import datetime
from enum import StrEnum

import sqlalchemy as sa

from parcelflow.database.bulk import IsIn
from parcelflow.database.schema import Cleanups
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.batching import BATCH, batched

_c = Cleanups.c


class Kind(StrEnum):
    ASIDE = "Aside"  # a corrupt copy that was moved out of the way
    DIRECTORY = "Directory"  # one that a removal may have emptied
    LEFTOVER = "Leftover"  # a dead attempt's temporary file, which could not be deleted at the time


def add(tx: Tx, se: str, kind: Kind, names: Collection[str]) -> None:
    """List names to be cleaned up later. A name that is listed already starts its wait again."""
    drop(tx, se, kind, names)
    tx.insert_columns(Cleanups, {"Name": sorted(set(names))}, StorageElement=se, Kind=kind.value, At=clock.now())


def oldest(tx: Tx) -> dict[tuple[str, Kind], datetime]:
    query = sa.select(_c.StorageElement, _c.Kind, sa.func.min(_c.At)).group_by(_c.StorageElement, _c.Kind)
    return {(se, Kind(kind)): at for se, kind, at in tx.execute(query)}


def due(tx: Tx, se: str, kind: Kind, before: datetime) -> list[str]:
    query = sa.select(_c.Name).where(_c.StorageElement == se, _c.Kind == kind.value, _c.At <= before)
    return list(tx.execute(query.order_by(_c.At).limit(BATCH)).scalars())


def drop(tx: Tx, se: str, kind: Kind, names: Collection[str]) -> None:
    for some in batched(names):
        tx.execute(Cleanups.delete().where(_c.StorageElement == se, _c.Kind == kind.value, IsIn(_c.Name, some)))
