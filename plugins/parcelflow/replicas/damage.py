"""Copies that were found missing or different, and the queue of files whose copies have changed.

A change puts its file in the queue, in the transaction that records it. A review then works out whose goals it broke.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable

import sqlalchemy as sa

from parcelflow.database import losses, transformations, unmet_goals
from parcelflow.database.bulk import IsIn
from parcelflow.database.schema import DamagedCopies, Inputs, Reviews, UnmetGoals
from parcelflow.database.tx import Tx
from parcelflow.model import trust
from parcelflow.model.batching import BATCH, batched
from parcelflow.model.clock import Id
from parcelflow.model.files import DAMAGED, File, ReplicaState

_d, _r, _u = DamagedCopies.c, Reviews.c, UnmetGoals.c


def note(tx: Tx, changes: Iterable[tuple[str, File | None, File | None]]) -> None:
    """Take account of catalogue entries that change, each given as its LFN and the entry before and after."""
    harmed, mended, freed, grown = list[str](), list[str](), list[str](), list[str]()
    found = defaultdict[tuple[str, str], list[str]](list)
    for lfn, before, after in changes:
        old, new, had, has = _damage(before), _damage(after), _standing(before), _standing(after)
        if old != new:
            (harmed if new.keys() - old.keys() else mended).append(lfn)
            for se in new.keys() - old.keys():
                found[se, new[se]].append(lfn)
            tx.execute(DamagedCopies.delete().where(_d.StorageElement.in_([*old, *new]), IsIn(_d.LFN, [lfn])))
            tx.insert(DamagedCopies, [{"StorageElement": se, "State": state} for se, state in new.items()], LFN=lfn)
        elif had - has:
            (harmed if after and (had - has).intersection(after.good) else freed).append(lfn)
        elif has - had:
            grown.append(lfn)
    for (se, state), lfns in found.items():
        losses.add(tx, se, state, lfns)
    queue_losses(tx, harmed)
    queue_changes(tx, [*mended, *(grown if unmet_goals.may_have(tx, grown) else ())])
    queue_freed(tx, freed)


def _standing(file: File | None) -> set[str]:
    return set(trust.standing(file)) if file else set()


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


def queue_freed(tx: Tx, lfns: Collection[str]) -> None:
    """Queue files that have had a copy removed on purpose. That matters only to a policy, or where a goal is unmet."""
    if lfns and (transformations.any_maintained(tx) or unmet_goals.may_have(tx, lfns)):
        queue_changes(tx, lfns)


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


def queued_among(tx: Tx, lfns: Collection[str]) -> set[str]:
    return set(tx.execute(sa.select(_r.LFN).where(IsIn(_r.LFN, lfns))).scalars())


def dequeue(tx: Tx, ids: Collection[int]) -> None:
    tx.execute(Reviews.delete().where(IsIn(_r.ReviewID, ids)))


def has_unreviewed_loss(tx: Tx, tid: Id) -> bool:
    is_input = sa.exists().where(Inputs.c.TransformationID == tid, Inputs.c.LFN == _r.LFN)
    return tx.execute(sa.select(_r.ReviewID).where(_r.Loss, is_input).limit(1)).first() is not None
