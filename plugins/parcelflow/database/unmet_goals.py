"""The files whose goals no longer hold, for each transformation. Writers hold the transformation's lock."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.database.bulk import IsIn
from parcelflow.database.schema import DamagedCopies, Losses, UnmetGoals
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.batching import BATCH, batched
from parcelflow.model.clock import Id
from parcelflow.model.files import ReplicaState
from parcelflow.model.reasons import Reason

_d, _u = DamagedCopies.c, UnmetGoals.c
_HAS_A_COPY = sa.func.coalesce(_u.Copies, 1) > 0


class Unmet(NamedTuple):
    files: int
    lfn: str  # the first
    example: Reason
    since: datetime | None


class Shortfall(NamedTuple):
    """What is wrong with one file."""

    problem: Reason | str
    copies: int  # that are good
    is_new: bool  # something further has happened to the file, so a repair is worth another try


def among(tx: Tx, lfns: Collection[str]) -> dict[Id, set[str]]:
    found = defaultdict(set)
    for some in batched(lfns) if may_have(tx, lfns) else ():
        for tid, lfn in tx.execute(sa.select(_u.TransformationID, _u.LFN).where(IsIn(_u.LFN, some))):
            found[tid].add(lfn)
    return dict(found)


def may_have(tx: Tx, lfns: Collection[str]) -> bool:
    return tx.may_have(_u.LFN, lfns)


def save(tx: Tx, tid: Id, lfns: Collection[str], shortfalls: Mapping[str, Shortfall]) -> None:
    """Store the unmet goals of `lfns`. Those that are not in `shortfalls` have none."""
    before, rows = dict[str, tuple[datetime | None, bool]](), []
    for some in batched(lfns):
        chosen = _u.TransformationID == tid, IsIn(_u.LFN, some)
        before |= {
            lfn: (since, fed) for lfn, since, fed in tx.execute(sa.select(_u.LFN, _u.Since, _u.Fed).where(*chosen))
        }
        tx.execute(UnmetGoals.delete().where(*chosen))
    for lfn, (problem, copies, is_new) in shortfalls.items():
        since, fed = before.get(lfn, (None, False))
        progress = {"Since": since or clock.now(), "Fed": bool(fed) and not is_new}
        rows.append({"LFN": lfn, "Problem": problem, "Copies": copies, **progress})
    tx.insert(UnmetGoals, rows, TransformationID=tid)


def counts(tx: Tx) -> dict[Id, int]:
    return dict(tx.execute(sa.select(_u.TransformationID, sa.func.count()).group_by(_u.TransformationID)).all())


def summary(tx: Tx, tid: Id, *, has_a_copy: bool) -> Unmet | None:
    """Sum up the files that have a good copy left, or else those that have none."""
    query = sa.select(sa.func.count(), sa.func.min(_u.LFN), sa.func.min(_u.Problem), sa.func.min(_u.Since))
    found = Unmet(
        *tx.execute(query.where(_u.TransformationID == tid, _HAS_A_COPY if has_a_copy else ~_HAS_A_COPY)).one()
    )
    return found if found.files else None


def counts_after_losses_at(tx: Tx, se: str) -> dict[Id, int]:
    """Count each transformation's files that have had a copy damaged, or declared lost, at `se`."""
    is_damaged = sa.exists().where(_d.StorageElement == se, _d.LFN == _u.LFN)
    was_lost = sa.exists().where(Losses.c.StorageElement == se, Losses.c.LFN == _u.LFN)
    query = sa.select(_u.TransformationID, sa.func.count()).where(is_damaged | was_lost)
    return dict(tx.execute(query.group_by(_u.TransformationID)).all())


def count_unrepaired(tx: Tx, se: str) -> int:
    """Count the missing and corrupt copies at `se` whose files still have an unmet goal."""
    is_unmet = sa.exists().where(_u.LFN == _d.LFN)
    query = sa.select(sa.func.count()).where(_d.StorageElement == se, _d.State != ReplicaState.CONFLICTING.value)
    return int(tx.execute(query.where(is_unmet)).scalar_one())


def count_unclaimed_damage(tx: Tx) -> dict[str, int]:
    """Count each storage element's damaged copies that break no goal, so that no transformation answers for them."""
    query = sa.select(_d.StorageElement, sa.func.count()).where(~sa.exists().where(_u.LFN == _d.LFN))
    return dict(tx.execute(query.group_by(_d.StorageElement)).all())


def page(tx: Tx, tid: Id, after: str, *where: sa.ColumnElement[bool]) -> list[str]:
    query = sa.select(_u.LFN).where(_u.TransformationID == tid, after < _u.LFN, *where)
    return list(tx.execute(query.order_by(_u.LFN).limit(BATCH)).scalars())


def to_repair(tx: Tx, tid: Id, after: str, *, last_copy: bool) -> list[str]:
    """Return a page of the files that have not been fed since their loss: those with one copy at most, or the rest."""
    is_last = sa.func.coalesce(_u.Copies, 0) <= 1
    return page(tx, tid, after, _u.Fed.is_not(True), is_last if last_copy else ~is_last)


def mark_fed(tx: Tx, tid: Id, lfns: Collection[str]) -> None:
    tx.execute(UnmetGoals.update().where(_u.TransformationID == tid, IsIn(_u.LFN, lfns)).values(Fed=True))


def forget(tx: Tx, tid: Id) -> None:
    tx.execute(UnmetGoals.delete().where(_u.TransformationID == tid))
