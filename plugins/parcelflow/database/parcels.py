"""Parcels, with their requests and deltas. Writers hold the transformation's lock."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from operator import itemgetter
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.contracts.packer import DataParcel
from parcelflow.database.bulk import IsIn
from parcelflow.database.counters import PARCEL, DataParcelsCounters, TransformationCounters
from parcelflow.database.schema import DELTA_COLUMNS, DataParcelDeltas, DataParcels, ParcelInputs, Parcels, RMSIDs
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.batching import BATCH, by_weight
from parcelflow.model.clock import Id
from parcelflow.model.records import Amount, Delta, Parcel, Request
from parcelflow.model.statuses import LIVE_PARCELS, PARCEL_MOVES, ParcelStatus

_p, _d = Parcels.c, DataParcelDeltas.c
_STATUS = {status.value: status for status in ParcelStatus}


class NewParcel(NamedTuple):
    id: Id
    status: ParcelStatus
    content: DataParcel
    inputs: Sequence[Id]
    definition: str
    recovery_of: Id | None = None


class Content(NamedTuple):
    touches: Sequence[str]
    temporary: bool
    packed_by: str
    partial: bool | None


def _count(tx: Tx, tid: Id, status: ParcelStatus, count: int, deltas: Mapping[str, Delta], sign: int) -> None:
    TransformationCounters.add(tx, (tid, PARCEL, status.value, "", ""), (count, 0), sign)
    for se, delta in deltas.items():
        DataParcelsCounters.add(tx, (tid, status.value, se), delta, sign)


def _totals(tx: Tx, ids: Collection[Id]) -> dict[str, Delta]:
    query = sa.select(_d.StorageElement, *(sa.func.sum(_d[name]) for name in DELTA_COLUMNS))
    rows = tx.execute(query.where(IsIn(_d.ParcelID, ids)).group_by(_d.StorageElement))
    return {se: Delta(*map(int, sums)) for se, *sums in rows}


def create(tx: Tx, tid: Id, backend: str, author: str, parcels: Sequence[NewParcel]) -> None:
    rows: dict[str, Sequence[object]] = {
        "ParcelID": (ids := [parcel.id for parcel in parcels]),
        "Status": [str(parcel.status) for parcel in parcels],
        "DefinitionHash": [parcel.definition for parcel in parcels],
        "Temporary": [parcel.content.temporary for parcel in parcels],
        "Partial": [parcel.content.partial for parcel in parcels],
        "Inputs": [len(parcel.inputs) for parcel in parcels],
        "RecoveryOf": [parcel.recovery_of for parcel in parcels],
    }
    bodies: dict[str, Sequence[object]] = {
        "ParcelID": ids,
        "Request": [dict(parcel.content.request) for parcel in parcels],
        "Touches": [list(parcel.content.touches) for parcel in parcels],
    }
    changes = [(parcel.id, se, *delta) for parcel in parcels for se, delta in parcel.content.deltas.items()]
    links = {
        "ParcelID": [parcel.id for parcel in parcels for _ in parcel.inputs],
        "InputID": [input_id for parcel in parcels for input_id in parcel.inputs],
    }
    now = clock.now()
    tx.insert_columns(Parcels, rows, TransformationID=tid, Backend=backend, Submissions=0, Overdue=False, Since=now)
    tx.insert_columns(DataParcels, bodies, PackedBy=author)
    tx.insert_columns(DataParcelDeltas, {name: map(itemgetter(n), changes) for n, name in enumerate(_d.keys())})
    tx.insert_columns(ParcelInputs, links, TransformationID=tid)
    for status, count in Counter(parcel.status for parcel in parcels).items():
        totals = defaultdict(list)
        for parcel in parcels:
            for se, delta in parcel.content.deltas.items() if parcel.status is status else ():
                totals[se].append(delta)
        _count(tx, tid, status, count, {se: Delta.total(some) for se, some in totals.items()}, +1)


def _select(tx: Tx, *where: sa.ColumnElement[bool], limit: int | None = None) -> list[Parcel]:
    columns = (
        _p.DefinitionHash,
        _p.Backend,
        _p.Submissions,
        _p.Since,
        _p.Stopped,
        RMSIDs.c.RequestID,
        _p.Deadline,
        _p.Overdue,
        _p.Inputs,
    )
    query = sa.select(_p.ParcelID, _p.TransformationID, _p.Status, *columns).outerjoin_from(Parcels, RMSIDs)
    rows = tx.execute(query.where(*where).order_by(_p.ParcelID).limit(limit))
    return [Parcel(id_, tid, _STATUS[status], *rest) for id_, tid, status, *rest in rows.all()]


def page(tx: Tx, tid: Id, status: ParcelStatus, after: Id = b"", limit: int = BATCH) -> list[Parcel]:
    return _select(tx, _p.TransformationID == tid, _p.Status == status.value, _p.ParcelID > after, limit=limit)


def by_id(tx: Tx, ids: Collection[Id]) -> list[Parcel]:
    return _select(tx, IsIn(_p.ParcelID, ids))


def unchanged(tx: Tx, parcels: Collection[Parcel]) -> list[Parcel]:
    """Return the parcels that nobody has moved since they were read."""
    query = sa.select(_p.ParcelID, _p.Status, _p.Submissions, _p.Deadline).where(
        IsIn(_p.ParcelID, [p.id for p in parcels])
    )
    current = set(map(tuple, tx.execute(query).all()))
    return [p for p in parcels if (p.id, p.status, p.submissions, p.deadline) in current]


def requests(tx: Tx, ids: Collection[Id]) -> dict[Id, Request]:
    query = sa.select(DataParcels.c.ParcelID, DataParcels.c.Request).where(IsIn(DataParcels.c.ParcelID, ids))
    return dict(tx.execute(query).all())


def contents(tx: Tx, ids: Collection[Id]) -> dict[Id, Content]:
    query = sa.select(_p.ParcelID, DataParcels.c.Touches, _p.Temporary, DataParcels.c.PackedBy, _p.Partial)
    rows = tx.execute(query.join_from(Parcels, DataParcels).where(IsIn(_p.ParcelID, ids)))
    return {id_: Content(*content) for id_, *content in rows.all()}


def deltas(tx: Tx, ids: Collection[Id]) -> dict[Id, dict[str, Delta]]:
    found: dict[Id, dict[str, Delta]] = defaultdict(dict)
    for row in tx.execute(sa.select(DataParcelDeltas).where(IsIn(_d.ParcelID, ids))).all():
        found[row[0]][row[1]] = Delta._make(row[2:])
    return found


def move(tx: Tx, parcels: Collection[Parcel], *path: ParcelStatus, **columns: object) -> datetime:
    """Take parcels, which must still be as they were read, along `path`, and say when."""
    alike, now = defaultdict(list), clock.now()
    for parcel in parcels:
        alike[parcel.transformation, parcel.status].append(parcel.id)
    for (tid, old), ids in alike.items():
        PARCEL_MOVES.check(old, *path)
        update = Parcels.update().where(IsIn(_p.ParcelID, ids), _p.Status == old.value)
        tx.expect(len(ids), update.values(Status=path[-1].value, Since=now, **columns))
        totals = _totals(tx, ids)
        _count(tx, tid, old, len(ids), totals, -1)
        _count(tx, tid, path[-1], len(ids), totals, +1)
    return now


def reserve(tx: Tx, parcels: Collection[Parcel]) -> list[Parcel]:
    now = move(tx, parcels, ParcelStatus.RESERVED, Submissions=_p.Submissions + 1)
    return [p._replace(status=ParcelStatus.RESERVED, submissions=p.submissions + 1, since=now) for p in parcels]


def unreserve(tx: Tx, parcels: Collection[Parcel]) -> None:
    move(tx, parcels, ParcelStatus.UNASSIGNED, Submissions=_p.Submissions - 1)


def save_request_ids(tx: Tx, request_ids: Mapping[Id, int | None]) -> None:
    tx.insert(RMSIDs, [{"ParcelID": id_, "RequestID": number} for id_, number in request_ids.items() if number])


def note_stopped(tx: Tx, ids: Collection[Id]) -> None:
    """Note when these parcels' requests stopped. A time that lies ahead is replaced: the clock has been set back."""
    unset = _p.Stopped.is_(None) | (_p.Stopped > clock.now())
    tx.execute(Parcels.update().where(IsIn(_p.ParcelID, ids), unset).values(Stopped=clock.now()))


def set_deadline(tx: Tx, ids: Collection[Id], deadline: datetime) -> None:
    tx.execute(Parcels.update().where(IsIn(_p.ParcelID, ids)).values(Deadline=deadline))


def added_since(tx: Tx, tid: Id, moment: datetime) -> dict[str, Amount]:
    counted = _p.Status.in_([status.value for status in (*LIVE_PARCELS, ParcelStatus.DONE)])
    query = (
        sa.select(_d.StorageElement, sa.func.sum(_d.LFNCountAdded), sa.func.sum(_d.LFNSizeAdded))
        .join_from(Parcels, DataParcelDeltas)
        .where(_p.TransformationID == tid, counted, _p.ParcelID >= clock.first_id_at(moment))
    )
    return {se: Amount(int(files), int(size)) for se, files, size in tx.execute(query.group_by(_d.StorageElement))}


def purge(tx: Tx, tid: Id) -> int:
    """Delete a batch of parcels. They must all be final."""
    doomed = next(by_weight(parcel for status in ParcelStatus for parcel in page(tx, tid, status)), [])
    ids = [parcel.id for parcel in doomed]
    declared = deltas(tx, ids)
    for parcel in doomed:
        _count(tx, tid, parcel.status, 1, declared[parcel.id], -1)
    tx.execute(ParcelInputs.delete().where(ParcelInputs.c.TransformationID == tid, IsIn(ParcelInputs.c.ParcelID, ids)))
    tx.expect(len(ids), Parcels.delete().where(IsIn(_p.ParcelID, ids)))
    return len(ids)
