"""`after`: the transformations that must complete before this one packs anything."""

from collections.abc import Collection, Sequence

from parcelflow.database import plugin_state, transformations
from parcelflow.database.plugin_state import ADDED_AFTER
from parcelflow.database.tx import Tx
from parcelflow.model.clock import Id
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.statuses import CANCELLED, SUCCEEDED, Status


def activate(tx: Tx, tid: Id, after: Sequence[str]) -> None:
    """Start a new transformation if its predecessors have completed, and pause it if one never will."""
    transformation = transformations.lock(tx, tid)
    if transformation.status is not Status.NEW:
        return
    if not (reason := _first_unfinished(tx, after)):
        transformations.move(tx, transformation, Status.ACTIVE)
    elif reason.code == Why.AFTER_CANCELLED.name:
        transformations.move(tx, transformation, Status.PAUSED, reason)
    else:
        transformations.update(tx, tid, Note=reason)


def note_added(tx: Tx, tid: Id, names: Collection[str]) -> None:
    """Remember the predecessors that an edit has added, since the transformation may have started already."""
    if names:
        plugin_state.remember(tx, tid, {ADDED_AFTER: sorted({*_added(tx, tid), *names})})


def awaited(tx: Tx, tid: Id, after: Sequence[str]) -> Reason | None:
    """Return why packing must wait for a predecessor that an edit added, if it must."""
    return _first_unfinished(tx, [name for name in _added(tx, tid) if name in after]) if after else None


def _added(tx: Tx, tid: Id) -> list[str]:
    return list(plugin_state.recall(tx, tid, [ADDED_AFTER]).get(ADDED_AFTER, ()))


def _first_unfinished(tx: Tx, names: Sequence[str]) -> Reason | None:
    for name in names:
        other = transformations.find(tx, name)
        if other and other.status in CANCELLED:
            return Why.AFTER_CANCELLED(name=name)
        if not other or other.status not in SUCCEEDED:
            return Why.AFTER(name=name)
    return None
