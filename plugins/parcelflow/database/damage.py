"""Copies that were found missing or different, and the goals that no longer hold because of a loss.

A loss puts its file in a queue, in the transaction that records it. A review then works out whose goals it broke.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.database.bulk import IsIn
from parcelflow.database.schema import DamagedCopies, Inputs, Reviews, UnmetGoals
from parcelflow.database.tx import Tx
from parcelflow.model.batching import BATCH, batched
from parcelflow.model.clock import Id
from parcelflow.model.files import DAMAGED, File, ReplicaState
from parcelflow.model.reasons import Reason

_d, _r, _u = DamagedCopies.c, Reviews.c, UnmetGoals.c


class Unmet(NamedTuple):
    files: int
    example: Reason


def note(tx: Tx, changes: Iterable[tuple[str, File | None, File | None]]) -> None:
    """Take account of catalogue entries that change, each given as its LFN and the entry before and after."""
    losses, repairs = list[str](), list[str]()
    for lfn, before, after in changes:
        old, new = _damage(before), _damage(after)
        if old != new:
            (losses if new.keys() - old.keys() else repairs).append(lfn)
            tx.execute(DamagedCopies.delete().where(_d.StorageElement.in_([*old, *new]), IsIn(_d.LFN, [lfn])))
            tx.insert(DamagedCopies, [{"StorageElement": se, "State": state} for se, state in new.items()], LFN=lfn)
    queue_losses(tx, losses)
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


def queued(tx: Tx) -> dict[int, str]:
    return dict(tx.execute(sa.select(_r.ReviewID, _r.LFN).order_by(_r.ReviewID).limit(BATCH)).all())


def dequeue(tx: Tx, ids: Collection[int]) -> None:
    tx.execute(Reviews.delete().where(IsIn(_r.ReviewID, ids)))


def has_unreviewed_loss(tx: Tx, tid: Id) -> bool:
    is_input = sa.exists().where(Inputs.c.TransformationID == tid, Inputs.c.LFN == _r.LFN)
    return tx.execute(sa.select(_r.ReviewID).where(_r.Loss, is_input).limit(1)).first() is not None


def set_unmet(tx: Tx, tid: Id, lfns: Collection[str], problems: Mapping[str, Reason | str]) -> None:
    """Store the unmet goals of `lfns`. Those that are not in `problems` have none."""
    for some in batched(lfns):
        tx.execute(UnmetGoals.delete().where(_u.TransformationID == tid, IsIn(_u.LFN, some)))
    tx.insert_columns(UnmetGoals, {"LFN": problems, "Problem": problems.values()}, TransformationID=tid)


def unmet(tx: Tx, tid: Id) -> Unmet | None:
    query = sa.select(sa.func.count(), sa.func.min(_u.Problem)).where(_u.TransformationID == tid)
    found = Unmet(*tx.execute(query).one())
    return found if found.files else None


def forget_unmet(tx: Tx, tid: Id) -> None:
    tx.execute(UnmetGoals.delete().where(_u.TransformationID == tid))
