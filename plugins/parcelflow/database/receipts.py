"""Receipts as compressed bytes under a key, and the index from a file to the chunks that name it.

A Processed input points to its own chunk, which costs no further row. Its pointer moves here when it is deleted.
"""

from collections.abc import Collection
from enum import StrEnum

import sqlalchemy as sa
from zlib_ng import zlib_ng

from parcelflow.database.bulk import IsIn
from parcelflow.database.schema import Inputs, ReceiptIndex, Receipts, Transformations
from parcelflow.database.tx import Tx
from parcelflow.model.batching import batched
from parcelflow.model.clock import Id

_r, _x, _i = Receipts.c, ReceiptIndex.c, Inputs.c


class Part(StrEnum):
    DEFINITION = "Definition"
    PROCESSING = "Processing"
    SUMMARY = "Summary"
    MONTHS = "Months"  # sums for the report, as JSON. They can be worked out again from the chunks


def _key(tid: Id, part: Part, number: int) -> sa.ColumnElement[bool]:
    return sa.and_(_r.TransformationID == tid, _r.Part == part.value, _r.Number == number)


def get(tx: Tx, tid: Id, part: Part, number: int = 0) -> bytes:
    """Return a stored part of the receipts, or empty bytes if there is none."""
    body = tx.execute(sa.select(_r.Body).where(_key(tid, part, number))).scalar()
    return zlib_ng.decompress(body) if body else b""


def add(tx: Tx, tid: Id, part: Part, number: int, body: bytes) -> None:
    row = {"TransformationID": tid, "Part": part.value, "Number": number, "Body": zlib_ng.compress(body, 2)}
    tx.insert(Receipts, [row])


def get_for_each(tx: Tx, tids: Collection[Id], part: Part) -> dict[Id, bytes]:
    """Return the part, of which there is only one, of each transformation that has it."""
    query = sa.select(_r.TransformationID, _r.Body).where(IsIn(_r.TransformationID, tids), _r.Part == part.value)
    return {tid: zlib_ng.decompress(body) for tid, body in tx.execute(query)}


def replace(tx: Tx, tid: Id, part: Part, body: bytes) -> None:
    if not tx.execute(Receipts.update().where(_key(tid, part, 0)).values(Body=zlib_ng.compress(body))).rowcount:
        add(tx, tid, part, 0, body)


def index(tx: Tx, tid: Id, entries: Collection[tuple[str, int]]) -> None:
    """Note that each LFN is in that chunk."""
    for some in batched(set(entries)):
        query = sa.select(_x.LFN, _x.Number).where(IsIn(_x.LFN, {lfn for lfn, _ in some}), _x.TransformationID == tid)
        new = set(some).difference(map(tuple, tx.execute(query)))
        tx.insert(ReceiptIndex, [{"LFN": lfn, "Number": number} for lfn, number in sorted(new)], TransformationID=tid)


def keep_pointers(tx: Tx, tid: Id, input_ids: Collection[Id]) -> None:
    """Keep the links from LFNs to receipts, for inputs that are about to be deleted."""
    query = sa.select(_i.LFN, _i.Receipt).where(_i.TransformationID == tid, IsIn(_i.InputID, input_ids))
    index(tx, tid, [(lfn, number) for lfn, number in tx.execute(query) if number])


def chunks_naming(tx: Tx, lfn: str) -> set[tuple[Id, int]]:
    """Find the chunks that name `lfn`. Inputs are read first, so a pointer that moves is seen twice, not missed."""
    everyone = tx.execute(sa.select(Transformations.c.TransformationID)).scalars().all()
    live = sa.select(_i.TransformationID, _i.Receipt).where(IsIn(_i.TransformationID, everyone), IsIn(_i.LFN, [lfn]))
    kept = sa.select(_x.TransformationID, _x.Number).where(IsIn(_x.LFN, [lfn]))
    return {(tid, number) for query in (live, kept) for tid, number in tx.execute(query) if number}
