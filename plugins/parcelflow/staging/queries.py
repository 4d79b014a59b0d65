"""The tables of staging. A change here needs a migration."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime

import sqlalchemy as sa

from parcelflow.contracts.packer import DataParcel, Hold
from parcelflow.database.bulk import IsIn
from parcelflow.database.schema import ID, LFN, NAME, Inputs, column, key, optional, table
from parcelflow.database.tx import Tx
from parcelflow.database.types import Utc
from parcelflow.model import clock
from parcelflow.model.batching import BATCH, batched
from parcelflow.model.clock import Id
from parcelflow.model.descriptors import is_from_round
from parcelflow.model.files import Copy
from parcelflow.model.records import StagingRequest
from parcelflow.model.statuses import InputStatus

StagingRequests = table(
    "StagingRequests",
    key("TransformationID", ID),
    key("Request", NAME),
    column("Files", sa.BigInteger),
    column("Created", Utc),
    optional("Expires", Utc),
    optional("Released", Utc),
)

StagingFiles = table(
    "StagingFiles",
    key("TransformationID", ID),
    key("Request", NAME),
    key("LFN", LFN),
    sa.Index("StagingFilesByLFN", "LFN"),
)

Holds = table(
    "Holds",
    key("TransformationID", ID),
    key("InputID", ID),
    key("StorageElement", NAME),
    column("LFN", LFN),
    column("Request", NAME),
    sa.Index("HoldsByLFN", "LFN"),
    sa.Index("HoldsByRequest", "TransformationID", "Request", "LFN"),
)

TemporaryCopies = table("TemporaryCopies", key("LFN", LFN), key("StorageElement", NAME))


TABLES: Sequence[sa.Table] = (Holds, StagingFiles, StagingRequests)

_r, _f, _h, _t = StagingRequests.c, StagingFiles.c, Holds.c, TemporaryCopies.c
_OF_HOLD = (Inputs.c.TransformationID == _h.TransformationID) & (Inputs.c.InputID == _h.InputID)
_REQUESTS = sa.select(_r.Request, _r.Files, _r.Created, _r.Expires, _r.Released)


def latest_requests(tx: Tx, tid: Id, limit: int, offset: int) -> list[StagingRequest]:
    query = _REQUESTS.where(_r.TransformationID == tid).order_by(_r.Created.desc()).limit(limit).offset(offset)
    return [StagingRequest(*row) for row in tx.execute(query)]


def requests(tx: Tx, tid: Id, name: str | None = None) -> list[StagingRequest]:
    query = _REQUESTS.where(_r.TransformationID == tid)
    query = query if name is None else query.where(_r.Request == name)
    return [StagingRequest(*row) for row in tx.execute(query.order_by(_r.Created))]


def add_request(tx: Tx, tid: Id, name: str, lfns: Iterable[str], expires: datetime | None) -> int:
    """Store a request for `lfns`, which are distinct, and count them."""
    key, count = {"TransformationID": tid, "Request": name}, 0
    for some in batched(lfns):
        tx.insert(StagingFiles, [key | {"LFN": lfn} for lfn in some])
        count += len(some)
    tx.insert(StagingRequests, [{**key, "Files": count, "Created": clock.now(), "Expires": expires}])
    return count


def release_request(tx: Tx, tid: Id, name: str) -> None:
    tx.execute(
        StagingRequests.update().where(_r.TransformationID == tid, _r.Request == name).values(Released=clock.now())
    )


def set_expiry(tx: Tx, tid: Id, name: str, expires: datetime) -> None:
    tx.execute(StagingRequests.update().where(_r.TransformationID == tid, _r.Request == name).values(Expires=expires))


def files(tx: Tx, tid: Id, name: str, after: str = "") -> list[str]:
    query = sa.select(_f.LFN).where(_f.TransformationID == tid, _f.Request == name, after < _f.LFN)
    return list(tx.execute(query.order_by(_f.LFN).limit(BATCH)).scalars())


def first_not_requested(tx: Tx, tid: Id, name: str, lfns: Iterable[str]) -> str | None:
    """Return one of `lfns` that the request did not ask for, if there is one."""
    query = sa.select(_f.LFN).where(_f.TransformationID == tid, _f.Request == name)
    for some in batched(lfns):
        if extras := set(some).difference(tx.execute(query.where(IsIn(_f.LFN, some))).scalars()):
            return min(extras)
    return None


def note_packed(tx: Tx, tid: Id, parcels: Sequence[DataParcel]) -> None:
    """Replace the holds of the parcels' inputs. They take effect when the input is Processed."""
    unmark_temporary(tx, [copy for parcel in parcels for copy in parcel.keeps])
    holds = [hold for parcel in parcels for hold in parcel.holds]
    for some in batched({hold.input.id for hold in holds}):
        tx.execute(Holds.delete().where(_h.TransformationID == tid, IsIn(_h.InputID, some)))
    _drop_outdated(tx, tid, [hold for hold in holds if is_from_round(hold.input)])
    rows = [
        {
            "TransformationID": tid,
            "InputID": h.input.id,
            "StorageElement": h.se,
            "LFN": h.input.lfn,
            "Request": h.request,
        }
        for h in holds
    ]
    tx.insert(Holds, rows)


def _drop_outdated(tx: Tx, tid: Id, holds: Sequence[Hold]) -> None:
    """Drop the holds on the lost copies of files that are staged again elsewhere."""
    ses = defaultdict(list)
    for hold in holds:
        ses[hold.request, hold.input.lfn].append(hold.se)
    for (request, lfn), kept in ses.items():
        own = _h.TransformationID == tid, _h.Request == request, IsIn(_h.LFN, [lfn])
        tx.execute(Holds.delete().where(*own, _h.StorageElement.not_in(kept)))


def latest_unreleased(tx: Tx, tids: Collection[Id]) -> dict[Id, datetime]:
    """Return when each transformation was last given a request that has not been released."""
    query = sa.select(_r.TransformationID, sa.func.max(_r.Created)).group_by(_r.TransformationID)
    return dict(tx.execute(query.where(IsIn(_r.TransformationID, tids), _r.Released.is_(None))).all())


def live_holds(tx: Tx, lfns: Collection[str], now: datetime) -> dict[Copy, str]:
    """Return the copies that are held, each with one request that holds it."""
    query = _live(now).with_only_columns(_h.LFN, _h.StorageElement, sa.func.min(_h.Request))
    query, batches = query.group_by(_h.LFN, _h.StorageElement), batched(lfns) if tx.may_have(_h.LFN, lfns) else ()
    return {(lfn, se): name for some in batches for lfn, se, name in tx.execute(query.where(IsIn(_h.LFN, some)))}


def every_live_hold(tx: Tx, lfns: Collection[str], now: datetime) -> list[tuple[str, str, str, Id]]:
    """Return the LFN, the storage element, the request and the transformation of each hold."""
    if not tx.may_have(_h.LFN, lfns):
        return []
    return [tuple(row) for some in batched(lfns) for row in tx.execute(_live(now).where(IsIn(_h.LFN, some)))]


def _live(now: datetime) -> sa.Select[str, str, str, Id]:
    return (
        sa.select(_h.LFN, _h.StorageElement, _h.Request, _h.TransformationID)
        .join_from(Holds, Inputs, _OF_HOLD)
        .join(StagingRequests, (_r.TransformationID == _h.TransformationID) & (_r.Request == _h.Request))
        .where(Inputs.c.Status == InputStatus.PROCESSED.value, _r.Released.is_(None))
        .where(_r.Expires.is_(None) | (_r.Expires > now))
    )


def note_versions(tx: Tx, names: Mapping[str, str]) -> dict[Id, dict[str, str]]:
    """Give the holds and staged copies of files that have changed to their old versions, whose new names are given.

    Return the files of the requests that go with them, by transformation: those that are live, or have left a copy.
    """
    if not tx.may_have(_f.LFN, names):
        return {}
    is_live = _r.Released.is_(None) & (_r.Expires.is_(None) | (_r.Expires > clock.now()))
    of_request = (_r.TransformationID == _f.TransformationID) & (_r.Request == _f.Request)
    staged, moved = {lfn for lfn, _ in temporary(tx, names)}, defaultdict[Id, dict[str, str]](dict)
    query = sa.select(_f.TransformationID, _f.LFN).join_from(StagingFiles, StagingRequests, of_request).distinct()
    for tid, lfn in tx.execute(query.where(IsIn(_f.LFN, names), is_live | IsIn(_f.LFN, staged))).all():
        moved[tid][lfn] = names[lfn]
    for tid, own in moved.items():
        tx.rename(_f.LFN, own, _f.TransformationID == tid)
        tx.rename(_h.LFN, own, _h.TransformationID == tid)
    tx.rename(_t.LFN, names)
    return moved


def has_holds(tx: Tx, tid: Id) -> bool:
    return tx.execute(sa.select(_h.InputID).where(_h.TransformationID == tid).limit(1)).first() is not None


def held_by(tx: Tx, tid: Id, name: str, lfns: Collection[str]) -> dict[str, list[str]]:
    """Return the SEs at which a request holds each of these files, for those that have been staged."""
    query = sa.select(_h.LFN, _h.StorageElement, Inputs.c.Status).join_from(Holds, Inputs, _OF_HOLD)
    rows = tx.execute(query.where(_h.TransformationID == tid, _h.Request == name, IsIn(_h.LFN, lfns))).all()
    found: dict[str, list[str]] = {lfn: [] for lfn, _, status in rows if status == InputStatus.PROCESSED.value}
    for lfn, se, _ in rows:
        found.get(lfn, []).append(se)
    return found


def temporary(tx: Tx, lfns: Collection[str]) -> set[Copy]:
    if not tx.may_have(_t.LFN, lfns):
        return set()
    query = sa.select(TemporaryCopies)
    return {(lfn, se) for some in batched(lfns) for lfn, se in tx.execute(query.where(IsIn(_t.LFN, some)))}


def note_settled(tx: Tx, temporary: Collection[Copy], lasting: Collection[Copy]) -> None:
    """Note which copies are temporary now. `lasting` are those that were freed, or added for good."""
    unmark_temporary(tx, [*temporary, *lasting])
    tx.insert(TemporaryCopies, [{"LFN": lfn, "StorageElement": se} for lfn, se in temporary])


def unmark_temporary(tx: Tx, copies: Collection[Copy]) -> None:
    if not tx.may_have(_t.LFN, {lfn for lfn, _ in copies}):
        return
    by_se = defaultdict(list)
    for lfn, se in copies:
        by_se[se].append(lfn)
    for se, lfns in by_se.items():
        for some in batched(lfns):
            tx.execute(TemporaryCopies.delete().where(_t.StorageElement == se, IsIn(_t.LFN, some)))
