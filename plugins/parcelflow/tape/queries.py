"""The tables and rows of recalls and polls. Writers hold the lock of the storage element's tape system."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.database import inputs
from parcelflow.database.bulk import IsIn
from parcelflow.database.schema import (
    ID,
    KEY_BYTES,
    LFN,
    NAME,
    FileClaims,
    Inputs,
    Replicas,
    column,
    key,
    optional,
    table,
)
from parcelflow.database.tx import Tx
from parcelflow.database.types import Prose, ReasonText, Utc, exact
from parcelflow.model import clock
from parcelflow.model.batching import BATCH
from parcelflow.model.clock import EPOCH, Id
from parcelflow.model.files import ReplicaState
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import NO_REASON, Reason
from parcelflow.model.statuses import InputStatus

# A row stays from just before a file is asked for until it has been released.
Recalls = table(
    "Recalls",
    key("StorageElement", NAME),
    key("LFN", LFN),
    column("TransformationID", ID),  # of one that needs the file
    column("Size", sa.BigInteger),  # of the file, or of its bundle
    column("Since", Utc),
    optional("Asked", Utc),  # or when it came online. None: it is to be asked for
    column("Ticket", Prose),
    column("Online", sa.Boolean),
    column("Failures", sa.Integer),
    optional("Bundle", exact(KEY_BYTES)),  # that holds the file. It is asked for and released once for all its members
    sa.Index("RecallsByBundle", "StorageElement", "Bundle"),
)

TapeSystems = table(
    "TapeSystems",
    key("StorageElement", NAME),
    column("Polled", Utc),
    column("Bookmark", LFN),
    column("Outage", ReasonText),
    optional("Since", Utc),
)

# What the last poll was told of the files that wait, besides their places.
TapeErrors = table("TapeErrors", key("StorageElement", NAME), key("LFN", LFN), column("Message", Prose))


_e, _r, _s, _i = TapeErrors.c, Recalls.c, TapeSystems.c, Inputs.c


_RECALLS = sa.select(_r.LFN, _r.Asked, _r.Ticket, _r.Online, _r.Failures, _r.Bundle)


class Recall(NamedTuple):
    lfn: str
    asked: datetime | None
    ticket: str
    online: bool
    failures: int
    bundle: str | None


class PollState(NamedTuple):
    polled: datetime = EPOCH
    bookmark: str = ""  # the last LFN of a poll that ran out of time
    outage: Reason = NO_REASON
    since: datetime | None = None  # when the outage began


def poll_state(tx: Tx, se: str) -> PollState:
    row = tx.execute(sa.select(_s.Polled, _s.Bookmark, _s.Outage, _s.Since).where(_s.StorageElement == se)).first()
    return PollState(*row or ())


def save_poll_state(tx: Tx, se: str, state: PollState) -> None:
    tx.execute(TapeSystems.delete().where(_s.StorageElement == se))
    tx.execute(TapeSystems.insert().values((se, *state)))


class Errors(NamedTuple):
    files: int
    lfn: str  # the first
    message: str  # that file's


def save_errors(tx: Tx, se: str, after: str, last: str | None, messages: Mapping[str, str]) -> None:
    """Replace the errors of the files beyond `after`, up to and with `last` if that is given."""
    polled = _e.StorageElement == se, after < _e.LFN, sa.true() if last is None else last >= _e.LFN
    tx.execute(TapeErrors.delete().where(*polled))
    tx.insert_columns(TapeErrors, {"LFN": messages, "Message": messages.values()}, StorageElement=se)


def errors(tx: Tx, se: str, tid: Id | None = None) -> Errors | None:
    """Sum up the errors at `se`, of all files or of one transformation's."""
    is_input = sa.exists().where(_i.TransformationID == tid, _i.LFN == _e.LFN)
    chosen = _e.StorageElement == se, is_input if tid else sa.true()
    if not (first := tx.execute(sa.select(_e.LFN, _e.Message).where(*chosen).order_by(_e.LFN).limit(1)).first()):
        return None
    return Errors(tx.execute(sa.select(sa.func.count()).where(*chosen)).scalar_one(), *first)


def errors_of(tx: Tx, lfn: str, ses: Collection[str]) -> dict[str, str]:
    query = sa.select(_e.StorageElement, _e.Message).where(_e.StorageElement.in_(ses), IsIn(_e.LFN, [lfn]))
    return dict(tx.execute(query).all())


def recalls(tx: Tx, se: str, after: str, *where: sa.ColumnElement[bool]) -> list[Recall]:
    """Return a page of recalls, in path order."""
    query = _RECALLS.where(_r.StorageElement == se, after < _r.LFN, *where)
    return [Recall(*row) for row in tx.execute(query.order_by(_r.LFN).limit(BATCH))]


def to_ask_for(tx: Tx, se: str, after: str) -> list[Recall]:
    return recalls(tx, se, after, _r.Asked.is_(None))


def unneeded(tx: Tx, se: str, after: str, unused_since: datetime) -> list[Recall]:
    """Return recalls whose transformation is done with the file, has made a copy of it, or has left it lying."""
    live = _i.Status.in_([InputStatus.UNASSIGNED.value, InputStatus.ASSIGNED.value])
    # Hiding the status from the planner keeps it on the index of LFNs.
    is_input = sa.exists().where(
        _i.TransformationID == _r.TransformationID, _i.LFN == _r.LFN, sa.case((live, 1), else_=0) == 1
    )
    copy = Replicas.c
    was_copied = sa.exists().where(
        copy.LFN == _r.LFN, copy.StorageElement != se, copy.State == ReplicaState.GOOD.value, copy.Registered > _r.Since
    )
    is_unused = _r.Online & (_r.Asked < unused_since)
    return recalls(tx, se, after, ~is_input | was_copied | is_unused, ~sa.exists().where(FileClaims.c.LFN == _r.LFN))


def wanted(tx: Tx, se: str, tid: Id, after: str, limit: int) -> dict[str, int]:
    """Return the sizes, in path order, of the files that a transformation waits for and that have no recall yet."""
    has_recall = sa.exists().where(_r.StorageElement == se, _r.LFN == _i.LFN)
    query = sa.select(_i.LFN, _i.LFNSize).where(*inputs.waiting_for(tid, Why.RECALLING(se=se).key), after < _i.LFN)
    return dict(tx.execute(query.where(~has_recall).order_by(_i.LFN).limit(limit)).all())


def bytes_recalled(tx: Tx, se: str) -> int:
    files = sa.select(sa.func.sum(_r.Size)).where(_r.StorageElement == se, _r.Bundle.is_(None))
    return int(tx.execute(files).scalar() or 0) + sum(bundles_recalled(tx, se).values())


def bundles_recalled(tx: Tx, se: str) -> dict[str, int]:
    """Return the size of each bundle that has a member with a recall."""
    query = sa.select(_r.Bundle, sa.func.max(_r.Size)).where(_r.StorageElement == se, _r.Bundle.is_not(None))
    return dict(tx.execute(query.group_by(_r.Bundle)).all())


def asked_with(tx: Tx, se: str, bundle: str, besides: Collection[str] = ()) -> Recall | None:
    """Return the recall of another member of the bundle, if one has been asked for."""
    query = _RECALLS.where(_r.StorageElement == se, _r.Bundle == bundle, _r.Asked.is_not(None), ~IsIn(_r.LFN, besides))
    return Recall(*row) if (row := tx.execute(query.limit(1)).first()) else None


def add(tx: Tx, se: str, tid: Id, sizes: Mapping[str, int], bundles: Mapping[str, str]) -> None:
    fresh = {"Since": clock.now(), "Ticket": "", "Online": False, "Failures": 0}
    own: dict[str, list[object]] = {"LFN": [*sizes], "Size": [*sizes.values()], "Bundle": [*map(bundles.get, sizes)]}
    tx.insert_columns(Recalls, own, StorageElement=se, TransformationID=tid, **fresh)


def update(tx: Tx, /, se: str, lfns: Collection[str], **columns: object) -> None:
    if lfns:
        tx.execute(Recalls.update().where(_r.StorageElement == se, IsIn(_r.LFN, lfns)).values(columns))


def count_failure(tx: Tx, se: str, lfns: Collection[str]) -> None:
    """Count a failure, and have the files asked for again."""
    update(tx, se, lfns, Asked=None, Failures=_r.Failures + 1)


def delete(tx: Tx, se: str, lfns: Collection[str]) -> None:
    if lfns:
        tx.execute(Recalls.delete().where(_r.StorageElement == se, IsIn(_r.LFN, lfns)))
