"""Which live parcel has each file."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.database.bulk import IsIn
from parcelflow.database.schema import FileClaims, Transformations
from parcelflow.database.tx import Tx
from parcelflow.model.batching import batched
from parcelflow.model.clock import Id

LOCK = "pack"
"""Held for each batch that is packed, across the installation: nobody else claims a file or spends space meanwhile."""

_c = FileClaims.c


class Claim(NamedTuple):
    transformation: str
    parcel: Id


def on(tx: Tx, lfns: Collection[str]) -> dict[str, Claim]:
    if not tx.may_have(_c.LFN, lfns):
        return {}
    owner = Transformations.c
    query = sa.select(_c.LFN, owner.Name, _c.ParcelID).join(
        Transformations, owner.TransformationID == _c.TransformationID
    )
    return {
        lfn: Claim(name, parcel)
        for some in batched(lfns)
        for lfn, name, parcel in tx.execute(query.where(IsIn(_c.LFN, some)))
    }


def take(tx: Tx, tid: Id, parcels: Mapping[str, Id]) -> None:
    lfns = sorted(parcels)
    tx.insert_columns(FileClaims, {"LFN": lfns, "ParcelID": map(parcels.get, lfns)}, TransformationID=tid)


def release(tx: Tx, lfns: Iterable[str]) -> None:
    for some in batched(sorted(lfns)):
        tx.expect(len(some), FileClaims.delete().where(IsIn(_c.LFN, some)))
