"""Parcels, with their requests and deltas. Writers hold the transformation's lock."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.packer import DataParcel
from parcelflow.model.records import Amount, Delta, Parcel, Request
from parcelflow.model.states import LIVE_PARCELS, PARCEL_MOVES, ParcelStatus
from parcelflow.store.counters import PARCEL, DataParcelsCounters, TransformationCounters
from parcelflow.store.schema import DELTA_COLUMNS, DataParcelDeltas, DataParcels, ParcelInputs, Parcels, RMSIDs
from parcelflow.store.tx import Tx

PAGE = 500

_p, _d = Parcels.c, DataParcelDeltas.c


class NewParcel(NamedTuple):
    id: Id
    status: ParcelStatus
    content: DataParcel
    definition: str
    recovery_of: Id | None = None


class Content(NamedTuple):
    request: Request
    touches: Sequence[str]
    temporary: bool


def _count(tx: Tx, tid: Id, status: ParcelStatus, deltas: Mapping[str, Delta], sign: int) -> None:
    TransformationCounters.add(tx, (tid, PARCEL, status.value, "", ""), (1, 0), sign)
    for se, delta in deltas.items():
        DataParcelsCounters.add(tx, (tid, status.value, se), delta, sign)


def create(tx: Tx, tid: Id, backend: str, parcels: Sequence[NewParcel]) -> None:
    shared = {"TransformationID": tid, "Backend": backend, "Submissions": 0, "Overdue": False, "Since": clock.now()}
    rows: dict[sa.Table, list[dict[str, Any]]] = {Parcels: [], DataParcels: [], DataParcelDeltas: [], ParcelInputs: []}
    for id_, status, content, definition, recovery_of in parcels:
        own = {"Status": status.value, "DefinitionHash": definition, "Temporary": content.temporary}
        rows[Parcels].append({"ParcelID": id_, "RecoveryOf": recovery_of, **own, **shared})
        rows[DataParcels].append({"ParcelID": id_, "Request": dict(content.request), "Touches": list(content.touches)})
        rows[DataParcelDeltas] += [
            {"ParcelID": id_, "StorageElement": se, **dict(zip(DELTA_COLUMNS, delta, strict=True))}
            for se, delta in content.deltas.items()
        ]
        rows[ParcelInputs] += [{"TransformationID": tid, "ParcelID": id_, "InputID": i.id} for i in content.inputs]
        _count(tx, tid, status, content.deltas, +1)
    for table, new in rows.items():
        tx.insert(table, new)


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
    )
    query = sa.select(_p.ParcelID, _p.TransformationID, _p.Status, *columns).outerjoin_from(Parcels, RMSIDs)
    rows = tx.execute(query.where(*where).order_by(_p.ParcelID).limit(limit))
    return [Parcel(id_, tid, ParcelStatus(status), *rest) for id_, tid, status, *rest in rows]


def page(tx: Tx, tid: Id, status: ParcelStatus, after: Id = b"", limit: int = PAGE) -> list[Parcel]:
    return _select(tx, _p.TransformationID == tid, _p.Status == status.value, _p.ParcelID > after, limit=limit)


def by_id(tx: Tx, ids: Collection[Id]) -> list[Parcel]:
    return _select(tx, _p.ParcelID.in_(ids))


def unchanged(tx: Tx, parcels: Collection[Parcel]) -> list[Parcel]:
    """Those that nobody has moved since they were read."""
    read = set(parcels)
    return [parcel for parcel in by_id(tx, [parcel.id for parcel in parcels]) if parcel in read]


def contents(tx: Tx, ids: Collection[Id]) -> dict[Id, Content]:
    query = sa.select(_p.ParcelID, DataParcels.c.Request, DataParcels.c.Touches, _p.Temporary)
    rows = tx.execute(query.join_from(Parcels, DataParcels).where(_p.ParcelID.in_(ids)))
    return {id_: Content(*content) for id_, *content in rows}


def sizes(tx: Tx, tid: Id, ids: Collection[Id]) -> dict[Id, int]:
    """How many inputs each has."""
    link = ParcelInputs.c
    query = sa.select(link.ParcelID, sa.func.count()).where(link.TransformationID == tid, link.ParcelID.in_(ids))
    return dict(tx.execute(query.group_by(link.ParcelID)).all())


def deltas(tx: Tx, ids: Collection[Id]) -> dict[Id, dict[str, Delta]]:
    found: dict[Id, dict[str, Delta]] = defaultdict(dict)
    for id_, se, *measures in tx.execute(sa.select(DataParcelDeltas).where(_d.ParcelID.in_(ids))):
        found[id_][se] = Delta(*measures)
    return found


def move(tx: Tx, parcels: Collection[Parcel], *path: ParcelStatus, **columns: object) -> None:
    """Take parcels, which must still be as they were read, along `path`."""
    declared = deltas(tx, [parcel.id for parcel in parcels]) if parcels else {}
    by_status = defaultdict(list)
    for parcel in parcels:
        by_status[parcel.status].append(parcel.id)
        _count(tx, parcel.transformation, parcel.status, declared[parcel.id], -1)
        _count(tx, parcel.transformation, path[-1], declared[parcel.id], +1)
    for old, ids in by_status.items():
        PARCEL_MOVES.check(old, *path)
        update = Parcels.update().where(_p.ParcelID.in_(ids), _p.Status == old.value)
        tx.expect(len(ids), update.values(Status=path[-1].value, Since=clock.now(), **columns))


def reserve(tx: Tx, parcels: Collection[Parcel]) -> list[Parcel]:
    move(tx, parcels, ParcelStatus.RESERVED, Submissions=_p.Submissions + 1)
    return by_id(tx, [parcel.id for parcel in parcels])


def unreserve(tx: Tx, parcels: Collection[Parcel]) -> None:
    move(tx, parcels, ParcelStatus.UNASSIGNED, Submissions=_p.Submissions - 1)


def save_request_ids(tx: Tx, request_ids: Mapping[Id, int | None]) -> None:
    tx.insert(RMSIDs, [{"ParcelID": id_, "RequestID": number} for id_, number in request_ids.items() if number])


def note_stopped(tx: Tx, ids: Collection[Id]) -> None:
    tx.execute(Parcels.update().where(_p.ParcelID.in_(ids), _p.Stopped.is_(None)).values(Stopped=clock.now()))


def set_deadline(tx: Tx, ids: Collection[Id], deadline: datetime) -> None:
    tx.execute(Parcels.update().where(_p.ParcelID.in_(ids)).values(Deadline=deadline))


def added_since(tx: Tx, tid: Id, moment: datetime) -> dict[str, Amount]:
    counted = _p.Status.in_([status.value for status in (*LIVE_PARCELS, ParcelStatus.DONE)])
    query = (
        sa.select(_d.StorageElement, sa.func.sum(_d.LFNCountAdded), sa.func.sum(_d.LFNSizeAdded))
        .join_from(Parcels, DataParcelDeltas)
        .where(_p.TransformationID == tid, counted, _p.ParcelID >= clock.first_id_at(moment))
    )
    return {se: Amount(int(files), int(size)) for se, files, size in tx.execute(query.group_by(_d.StorageElement))}


def purge(tx: Tx, tid: Id) -> int:
    """Delete a few parcels. They must all be final."""
    doomed = [parcel for status in ParcelStatus for parcel in page(tx, tid, status, limit=50)]
    ids = [parcel.id for parcel in doomed]
    declared = deltas(tx, ids)
    for parcel in doomed:
        _count(tx, tid, parcel.status, declared[parcel.id], -1)
    tx.execute(ParcelInputs.delete().where(ParcelInputs.c.TransformationID == tid, ParcelInputs.c.ParcelID.in_(ids)))
    tx.expect(len(ids), Parcels.delete().where(_p.ParcelID.in_(ids)))
    return len(ids)
