"""Copies that were found missing or different, and the goals that no longer hold because of a loss.

A loss puts its file in a queue, in the transaction that records it. A review then works out whose goals it broke.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.database import losses
from parcelflow.database.bulk import IsIn
from parcelflow.database.schema import DamagedCopies, Inputs, Reviews, UnmetGoals
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.batching import BATCH, batched
from parcelflow.model.clock import Id
from parcelflow.model.files import DAMAGED, File, ReplicaState
from parcelflow.model.reasons import Reason

_d, _r, _u = DamagedCopies.c, Reviews.c, UnmetGoals.c


class Unmet(NamedTuple):
    files: int
    example: Reason
    since: datetime | None


class Shortfall(NamedTuple):
    """What is wrong with one file."""

    problem: Reason | str
    copies: int  # that are good
    is_new_loss: bool


def note(tx: Tx, changes: Iterable[tuple[str, File | None, File | None]]) -> None:
    """Take account of catalogue entries that change, each given as its LFN and the entry before and after."""
    harmed, repairs, found = list[str](), list[str](), defaultdict[tuple[str, str], list[str]](list)
    for lfn, before, after in changes:
        old, new = _damage(before), _damage(after)
        if old != new:
            (harmed if new.keys() - old.keys() else repairs).append(lfn)
            for se in new.keys() - old.keys():
                found[se, new[se]].append(lfn)
            tx.execute(DamagedCopies.delete().where(_d.StorageElement.in_([*old, *new]), IsIn(_d.LFN, [lfn])))
            tx.insert(DamagedCopies, [{"StorageElement": se, "State": state} for se, state in new.items()], LFN=lfn)
    for (se, state), lfns in found.items():
        losses.add(tx, se, state, lfns)
    queue_losses(tx, harmed)
    queue_changes(tx, repairs)


def _damage(file: File | None) -> dict[str, str]:
    return {se: r.state.value for se, r in file.replicas.items() if r.state in DAMAGED} if file else {}


def states(tx: Tx, ses: Collection[str], lfns: Collection[str]) -> dict[tuple[str, str], ReplicaState]:
    """Return the states of the damaged copies, by LFN and storage element."""
    query = sa.select(DamagedCopies).where(_d.StorageElement.in_(ses))
    rows = (row for some in batched(lfns) for row in tx.execute(query.where(IsIn(_d.LFN, some))))
    return {(lfn, se): ReplicaState(state) for se, lfn, state in rows}


def at(tx: Tx, se: str, after: str = "") -> list[str]:
    query = sa.select(_d.LFN).where(_d.StorageElement == se, after < _d.LFN)
    return list(tx.execute(query.order_by(_d.LFN).limit(BATCH)).scalars())


def forget(tx: Tx, se: str, lfns: Collection[str]) -> None:
    for some in batched(lfns):
        tx.execute(DamagedCopies.delete().where(_d.StorageElement == se, IsIn(_d.LFN, some)))


def counts(tx: Tx) -> dict[str, dict[ReplicaState, int]]:
    found: dict[str, dict[ReplicaState, int]] = defaultdict(dict)
    query = sa.select(_d.StorageElement, _d.State, sa.func.count()).group_by(_d.StorageElement, _d.State)
    for se, state, count in tx.execute(query):
        found[se][ReplicaState(state)] = count
    return found


def queue_losses(tx: Tx, lfns: Collection[str]) -> None:
    tx.insert_columns(Reviews, {"LFN": lfns}, Loss=True)


def may_be_unmet(tx: Tx, lfns: Collection[str]) -> bool:
    return tx.may_have(_u.LFN, lfns)


def queue_changes(tx: Tx, lfns: Collection[str]) -> None:
    """Queue these files for a check of their goals, because something has happened to them."""
    tx.insert_columns(Reviews, {"LFN": lfns}, Loss=False)


def queue_unmet(tx: Tx, tid: Id) -> None:
    unmet = sa.select(_u.LFN, sa.false()).where(_u.TransformationID == tid)
    tx.execute(Reviews.insert().from_select([_r.LFN, _r.Loss], unmet))


def queued(tx: Tx) -> dict[int, tuple[str, bool]]:
    """Return a batch of the queue: each file's LFN, and whether it is there for a loss."""
    query = sa.select(_r.ReviewID, _r.LFN, _r.Loss).order_by(_r.ReviewID).limit(BATCH)
    return {id_: (lfn, is_loss) for id_, lfn, is_loss in tx.execute(query)}


def dequeue(tx: Tx, ids: Collection[int]) -> None:
    tx.execute(Reviews.delete().where(IsIn(_r.ReviewID, ids)))


def has_unreviewed_loss(tx: Tx, tid: Id) -> bool:
    is_input = sa.exists().where(Inputs.c.TransformationID == tid, Inputs.c.LFN == _r.LFN)
    return tx.execute(sa.select(_r.ReviewID).where(_r.Loss, is_input).limit(1)).first() is not None


def set_unmet(tx: Tx, tid: Id, lfns: Collection[str], shortfalls: Mapping[str, Shortfall]) -> None:
    """Store the unmet goals of `lfns`. Those that are not in `shortfalls` have none."""
    before, rows = dict[str, tuple[datetime | None, bool]](), []
    for some in batched(lfns):
        chosen = _u.TransformationID == tid, IsIn(_u.LFN, some)
        before |= {
            lfn: (since, fed) for lfn, since, fed in tx.execute(sa.select(_u.LFN, _u.Since, _u.Fed).where(*chosen))
        }
        tx.execute(UnmetGoals.delete().where(*chosen))
    for lfn, (problem, copies, is_new_loss) in shortfalls.items():
        since, fed = before.get(lfn, (None, False))
        progress = {"Since": since or clock.now(), "Fed": bool(fed) and not is_new_loss}
        rows.append({"LFN": lfn, "Problem": problem, "Copies": copies, **progress})
    tx.insert(UnmetGoals, rows, TransformationID=tid)


def unmet(tx: Tx, tid: Id) -> Unmet | None:
    query = sa.select(sa.func.count(), sa.func.min(_u.Problem), sa.func.min(_u.Since))
    found = Unmet(*tx.execute(query.where(_u.TransformationID == tid)).one())
    return found if found.files else None


def without_a_copy(tx: Tx, tid: Id) -> tuple[int, str | None]:
    """Count the files with unmet goals that have no good copy left, and name the first."""
    query = sa.select(sa.func.count(), sa.func.min(_u.LFN)).where(_u.TransformationID == tid, _u.Copies == 0)
    count, first = tx.execute(query).one()
    return count, first


def count_unrepaired(tx: Tx, se: str) -> int:
    """Count the missing and corrupt copies at `se` whose files still have an unmet goal."""
    is_unmet = sa.exists().where(_u.LFN == _d.LFN)
    query = sa.select(sa.func.count()).where(_d.StorageElement == se, _d.State != ReplicaState.CONFLICTING.value)
    return int(tx.execute(query.where(is_unmet)).scalar_one())


def has_unmet_at(tx: Tx, tid: Id, se: str) -> bool:
    is_damaged = sa.exists().where(_d.StorageElement == se, _d.LFN == _u.LFN)
    return tx.execute(sa.select(_u.LFN).where(_u.TransformationID == tid, is_damaged).limit(1)).first() is not None


def to_repair(tx: Tx, tid: Id, after: str, *, last_copy: bool) -> list[str]:
    """Return a page of the files that have not been fed since their loss: those with one copy at most, or the rest."""
    is_last = sa.func.coalesce(_u.Copies, 0) <= 1
    query = sa.select(_u.LFN).where(_u.TransformationID == tid, _u.Fed.is_not(True), after < _u.LFN)
    return list(tx.execute(query.where(is_last if last_copy else ~is_last).order_by(_u.LFN).limit(BATCH)).scalars())


def mark_fed(tx: Tx, tid: Id, lfns: Collection[str]) -> None:
    tx.execute(UnmetGoals.update().where(_u.TransformationID == tid, IsIn(_u.LFN, lfns)).values(Fed=True))


def forget_unmet(tx: Tx, tid: Id) -> None:
    tx.execute(UnmetGoals.delete().where(_u.TransformationID == tid))
