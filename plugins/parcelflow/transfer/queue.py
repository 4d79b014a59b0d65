"""The built-in backend's keys, and its queue of requests."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Annotated, NamedTuple

import sqlalchemy as sa
from pydantic import Field, TypeAdapter

from parcelflow.contracts.backend import AlarmKind
from parcelflow.contracts.request import FileOperation, file_operations, lfns_of
from parcelflow.database.bulk import IsIn
from parcelflow.database.schema import Parcels, Requests
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.batching import batched
from parcelflow.model.clock import EPOCH, Id
from parcelflow.model.descriptors import Json
from parcelflow.model.reason_codes import dump, load
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Parcel, Request
from parcelflow.model.settings import Count, Duration, Settings
from parcelflow.model.statuses import LIVE_PARCELS


class WorkerSettings(Settings):
    threads: Annotated[Count, Field(le=256)] = 256
    processes: Annotated[Count, Field(le=64)] | None = None
    max_attempts: Count = 10
    retry_delay: Duration = timedelta(seconds=2)
    lease: Annotated[Duration, Field(ge=timedelta(seconds=1))] = timedelta(minutes=2)


LONGEST_DELAY = timedelta(minutes=10)

Leftover = tuple[str, str, str]
"""A storage element, a kind of clean-up and a name."""

_q = Requests.c
# Every deletion asks this, and building the query costs more than running it.
_IS_HELD = sa.select(_q.Files).where(_q.ParcelID == sa.bindparam("id"), _q.Lease == sa.bindparam("lease"))


@dataclass(frozen=True, slots=True)
class Failure:
    reason: Reason
    attempts: int
    final: bool
    kind: AlarmKind
    outage: bool
    strikes: int  # the attempts that were not in an outage
    spares_tape: bool = False  # a source on disk has failed, and giving it up would mean a recall


_FAILURES = TypeAdapter(dict[str, Failure], config={"defer_build": True})


class State(NamedTuple):
    finished: bool
    cancelled: bool
    leased: bool
    not_before: datetime
    failures: dict[str, Failure]
    queue: str
    ended: datetime | None
    notice: Reason | None
    bundle: str | None


class Offer(NamedTuple):
    """A request that is due, and whoever last took it."""

    id: Id
    files: int
    size: int
    lease: Id | None
    lease_ends: datetime | None


class BundleShare(NamedTuple):
    """What a request has for one bundle. The engine leaves such a request alone, until the bundle has been written."""

    key: str  # the storage element, a space, and a hash of the group
    files: int
    size: int

    @property
    def se(self) -> str:
        return self.key.partition(" ")[0]


@dataclass
class LeasedRequest:
    """A leased request."""

    id: Id
    body: Request
    cancelled: bool
    failures: dict[str, Failure]
    draft_id: Id  # in the names of its temporary files. It is new each time that the request is taken
    old_draft_ids: list[Id]  # under which temporary files may still be lying about
    queue: str  # that of its next step
    notice: Reason | None  # what a person should know, though it did not keep the request from finishing
    uncleared: list[Leftover] = field(default_factory=list)  # what earlier attempts left, and has to be cleared later
    finished: bool = False
    share: BundleShare | None = None
    not_before: datetime = field(default=EPOCH)

    @cached_property
    def operations(self) -> dict[str, list[FileOperation]]:
        """Each file's operations, in their order."""
        by_file = defaultdict(list)
        for operation in file_operations(self.body):
            by_file[operation.lfn].append(operation)
        return by_file


def put(
    tx: Tx,
    requests: Mapping[Parcel, Request],
    queue_of: Callable[[Request], str],
    share_of: Callable[[Request], BundleShare | None],
) -> None:
    known = states(tx, requests)
    blank = {"Failures": {}, "Finished": False, "Cancelled": False, "NotBefore": EPOCH, "DeadLeases": []}
    rows = [
        {
            "ParcelID": p.id,
            "TransformationID": p.transformation,
            "Body": body,
            "Files": len(lfns_of(body)),
            "Size": sum({operation.lfn: operation.size for operation in file_operations(body)}.values()),
            "Queue": queue_of(body),
            **_share_row(share_of(body)),
            **blank,
        }
        for p, body in requests.items()
        if p.id not in known
    ]
    tx.insert(Requests, rows)


def states(tx: Tx, parcels: Collection[Parcel]) -> dict[Id, State]:
    query = sa.select(_q.ParcelID, _q.Finished, _q.Cancelled, _q.Lease, _q.NotBefore, _q.Failures, _q.Queue, _q.Ended)
    rows = tx.execute(
        query.add_columns(_q.Notice, _q.Bundle).where(IsIn(_q.ParcelID, [parcel.id for parcel in parcels]))
    )
    return {
        id_: State(
            finished,
            cancelled,
            lease is not None,
            not_before,
            _failures(failures),
            queue,
            ended,
            _notice(notice),
            bundle,
        )
        for id_, finished, cancelled, lease, not_before, failures, queue, ended, notice, bundle in rows
    }


def offers(tx: Tx, tid: Id, queue: str | None = None, *, cancelled_only: bool) -> list[Offer]:
    """Return the requests to try: every leased one, since its holder may be dead, and then the first free ones."""
    query = sa.select(_q.ParcelID, _q.Files, _q.Size, _q.Lease, _q.LeaseEnds).order_by(_q.ParcelID)
    query = query.where(_q.TransformationID == tid, _q.Finished == sa.false())
    query = query.where(_q.Cancelled if cancelled_only else _q.Cancelled | (_is_due() & _q.Bundle.is_(None)))
    query = query if queue is None else query.where(_q.Queue == queue)
    leased, free = query.where(_q.Lease.is_not(None)), query.where(_q.Lease.is_(None)).limit(500)
    return [Offer(*row) for part in (leased, free) for row in tx.execute(part)]


def shares(tx: Tx, tid: Id, queue: str | None = None) -> list[tuple[Offer, BundleShare]]:
    """Return the requests that wait for bundles."""
    query = sa.select(_q.ParcelID, _q.Files, _q.Size, _q.Lease, _q.LeaseEnds, _q.Bundle, _q.BundleFiles, _q.BundleSize)
    query = query.where(_q.TransformationID == tid, _q.Finished == sa.false(), ~_q.Cancelled, _q.Bundle.is_not(None))
    query = query if queue is None else query.where(_q.Queue == queue)
    return [(Offer(*row[:5]), BundleShare(*row[5:])) for row in tx.execute(query.order_by(_q.ParcelID))]


def _is_due() -> sa.ColumnElement[bool]:
    """A wait that is longer than any that is ever set means that the clock has been set back."""
    return (_q.NotBefore <= clock.now()) | (_q.NotBefore > clock.now() + LONGEST_DELAY)


def _share_row(share: BundleShare | None) -> dict[str, object]:
    return dict(zip(("Bundle", "BundleFiles", "BundleSize"), share or (None, None, None), strict=True))


def take(tx: Tx, wanted: Sequence[Offer], lease: Id, ends: datetime) -> list[LeasedRequest]:
    """Lease those that nobody else has taken since they were offered."""
    holders, draft_id, requests = {offer.id: offer.lease for offer in wanted}, clock.new_id(), []
    query = sa.select(Requests).where(IsIn(_q.ParcelID, holders)).order_by(_q.ParcelID).with_for_update()
    for row in tx.execute(query).all():
        if not row.Finished and row.Lease in (holders[row.ParcelID], lease):
            dead = row.DeadLeases
            if row.Lease not in (None, lease):
                dead = [*dead, (row.DraftID or row.Lease).hex()]  # earlier releases named drafts after the lease
                tx.execute(Requests.update().where(_q.ParcelID == row.ParcelID).values(DeadLeases=dead))
            drafts = draft_id, [*map(bytes.fromhex, dead)]
            state = row.Cancelled, _failures(row.Failures), *drafts, row.Queue, _notice(row.Notice)
            requests.append(LeasedRequest(row.ParcelID, row.Body, *state))
    tx.execute(
        Requests.update()
        .where(IsIn(_q.ParcelID, [request.id for request in requests]))
        .values(Lease=lease, LeaseEnds=ends, DraftID=draft_id)
    )
    return requests


def held(tx: Tx, ids: Collection[Id], lease: Id, *, lock: bool = False) -> dict[Id, bool]:
    """Return the requests that are still under `lease`, and whether each has been cancelled."""
    query = sa.select(_q.ParcelID, _q.Cancelled).where(IsIn(_q.ParcelID, ids), _q.Lease == lease).order_by(_q.ParcelID)
    return dict(tx.execute(query.with_for_update() if lock else query).all())


def is_held(tx: Tx, id_: Id, lease: Id) -> bool:
    return tx.execute(_IS_HELD, [{"id": id_, "lease": lease}]).first() is not None


def renew(tx: Tx, ids: Collection[Id], lease: Id, ends: datetime) -> int:
    return tx.execute(
        Requests.update().where(IsIn(_q.ParcelID, ids), _q.Lease == lease).values(LeaseEnds=ends)
    ).rowcount


def hand_back(tx: Tx, requests: Sequence[LeasedRequest], lease: Id) -> None:
    update = Requests.update().where(_q.ParcelID == sa.bindparam("id"), _q.Lease == lease)
    rows = [
        {
            "id": request.id,
            "Failures": {lfn: _stored(failure) for lfn, failure in request.failures.items()},
            "Finished": request.finished,
            "Ended": clock.now() if request.finished else None,
            "Queue": request.queue,
            **_share_row(request.share),
            "Notice": dump(request.notice) if request.notice else None,
            "DeadLeases": [dead.hex() for dead in request.old_draft_ids],
            "NotBefore": request.not_before,
        }
        for request in requests
    ]
    tx.execute(update.values(Lease=None, LeaseEnds=None), rows)


def cancel(tx: Tx, parcels: Collection[Parcel]) -> None:
    chosen = IsIn(_q.ParcelID, [parcel.id for parcel in parcels])
    tx.execute(Requests.update().where(chosen, ~_q.Finished).values(Cancelled=True))


def settled(tx: Tx, tid: Id) -> list[Id]:
    live = sa.exists().where(Parcels.c.ParcelID == _q.ParcelID, Parcels.c.Status.in_([s.value for s in LIVE_PARCELS]))
    query = sa.select(_q.ParcelID).where(_q.TransformationID == tid, _q.Finished == sa.true(), ~live)
    return list(tx.execute(query).scalars())


def delete(tx: Tx, ids: Collection[Id]) -> None:
    for some in batched(ids):
        tx.execute(Requests.delete().where(IsIn(_q.ParcelID, some)))


def _notice(stored: str | None) -> Reason | None:
    return load(stored) if stored else None


def _stored(failure: Failure) -> Json:
    reason = failure.reason
    return asdict(failure) | {"reason": Reason(ses=reason.ses, coded=reason.coded) if reason.coded else reason}


def _failures(stored: Json) -> dict[str, Failure]:
    failures = _FAILURES.validate_python(stored) if stored else {}
    return {
        lfn: replace(f, reason=load(f.reason.coded).at(*f.reason.ses)) if f.reason.coded else f
        for lfn, f in failures.items()
    }
