"""Transformations, their definitions and their log.

Every write to a transformation's inputs or parcels starts with `lock`. That one row orders them all.
"""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from parcelflow.database.schema import Definitions, TransformationLog, Transformations
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.descriptors import Json
from parcelflow.model.reasons import NO_REASON, Reason
from parcelflow.model.records import Transformation
from parcelflow.model.statuses import MOVES, FeederStatus, Status
from parcelflow.model.units import parse_duration

SYSTEM = "parcelflow"
"""The author of what no person did."""

INSTALLATION = bytes(16)
"""Stands for the transformation in log entries that concern them all."""

_DEFAULT_PRIORITY = 5

_t = Transformations.c


class LogEntry(NamedTuple):
    at: datetime
    author: str
    message: str


def _record(row: Any) -> Transformation:
    return Transformation(
        id=row.TransformationID,
        name=row.Name,
        status=Status(row.Status),
        reason=row.Note,
        since=row.Since,
        definition=row.DefinitionHash,
        depends_on=tuple(row.DependsOn),
        feeder=FeederStatus(row.FeederStatus),
        bookmark=row.Bookmark,
        fed_at=row.FedAt,
        flush=row.Flush,
        has_work=row.HasWork,
        recent_files=row.RecentFiles,
        recent_failures=row.RecentFailures,
        maintains=bool(row.Maintains),
    )


def find(tx: Tx, name: str) -> Transformation | None:
    row = tx.execute(sa.select(Transformations).where(_t.Name == name)).first()
    return _record(row) if row else None


def get(tx: Tx, tid: Id) -> Transformation:
    return _record(tx.execute(sa.select(Transformations).where(Transformations.c.TransformationID == tid)).one())


def every(tx: Tx) -> list[Transformation]:
    return [_record(row) for row in tx.execute(sa.select(Transformations).order_by(_t.Name))]


def policies(tx: Tx) -> list[Transformation]:
    maintained = map(_record, tx.execute(sa.select(Transformations).where(_t.Maintains).order_by(_t.Name)))
    return [one for one in maintained if one.is_policy]


def any_maintained(tx: Tx) -> bool:
    return tx.execute(sa.select(_t.Name).where(_t.Maintains).limit(1)).first() is not None


def lock(tx: Tx, tid: Id) -> Transformation:
    return _record(tx.execute(sa.select(Transformations).where(_t.TransformationID == tid).with_for_update()).one())


def not_yet_run(name: str, definition: str, depends_on: tuple[str, ...]) -> Transformation:
    """Return a transformation as it is before its first run. Nothing is stored."""
    return Transformation(
        clock.new_id(), name, Status.NEW, NO_REASON, clock.now(), definition, depends_on, FeederStatus.ON,
        bookmark=None, fed_at=None, flush=False, has_work=False, recent_files=0, recent_failures=0,
    )  # fmt: skip


def create(tx: Tx, new: Transformation) -> None:
    tx.execute(
        Transformations.insert().values(
            TransformationID=new.id,
            Name=new.name,
            Status=new.status.value,
            Note=new.reason,
            Since=new.since,
            DefinitionHash=new.definition,
            DependsOn=new.depends_on,
            FeederStatus=new.feeder.value,
            Bookmark=new.bookmark,
            Flush=new.flush,
            HasWork=new.has_work,
            RecentFiles=new.recent_files,
            RecentFailures=new.recent_failures,
            Maintains=new.maintains,
        )
    )


def update(tx: Tx, /, tid: Id, **columns: object) -> None:
    """Set columns other than the status."""
    tx.execute(Transformations.update().where(_t.TransformationID == tid).values(columns))


def mark_work(tx: Tx, tid: Id, *, has_work: bool = True) -> None:
    """Record that something has happened which the next cycle should look at. Whatever looks takes the mark off."""
    update(tx, tid, HasWork=has_work)


def move(
    tx: Tx, transformation: Transformation, status: Status, reason: Reason = NO_REASON, author: str = SYSTEM
) -> None:
    MOVES.check(transformation.status, status)
    guard = (_t.TransformationID == transformation.id, _t.Status == transformation.status.value)
    tx.expect(1, Transformations.update().where(*guard).values(Status=status.value, Note=reason, Since=clock.now()))
    log(tx, transformation.id, f"{transformation.status} -> {status}" + (f": {reason}" if reason.cause else ""), author)


def log(tx: Tx, tid: Id, message: str, author: str = SYSTEM) -> None:
    tx.insert(TransformationLog, [{"TransformationID": tid, "At": clock.now(), "Author": author, "Message": message}])


def read_log(tx: Tx, tid: Id, limit: int, offset: int = 0) -> list[LogEntry]:
    """Return a page of the log, newest first."""
    entry = TransformationLog.c
    query = sa.select(entry.At, entry.Author, entry.Message).where(entry.TransformationID == tid)
    return [LogEntry(*row) for row in tx.execute(query.order_by(entry.LogID.desc()).limit(limit).offset(offset))]


def definition(tx: Tx, digest: str) -> Json:
    return tx.execute(sa.select(Definitions.c.Body).where(Definitions.c.DefinitionHash == digest)).scalar()


def priority(tx: Tx, tid: Id) -> int:
    digest = tx.execute(sa.select(_t.DefinitionHash).where(_t.TransformationID == tid)).scalar()
    return int(definition(tx, digest).get("priority", _DEFAULT_PRIORITY)) if digest else _DEFAULT_PRIORITY


def save_definition(tx: Tx, digest: str, body: Json) -> None:
    if definition(tx, digest) is None:
        tx.insert(Definitions, [{"DefinitionHash": digest, "Body": body}])


def allowance(tx: Tx, transformation: Transformation, key: str) -> timedelta | None:
    """Return one of the durations in the transformation's stored definition, such as `deadline`."""
    text = definition(tx, transformation.definition).get(key)
    return parse_duration(text) if text else None
