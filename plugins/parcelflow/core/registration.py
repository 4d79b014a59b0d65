"""Making a transformation known, taking on an edited definition, and starting it once its `after` allows."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from parcelflow.config.definition import Definition
from parcelflow.database import actions, counters, plugin_state, rounds, transformations
from parcelflow.database.plugin_state import ADDED_AFTER
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.errors import ConfigError
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Round, RoundKind, Transformation
from parcelflow.model.statuses import CANCELLED, MOVES, SUCCEEDED, WORKING, FeederStatus, InputStatus, Status
from parcelflow.model.units import counted
from parcelflow.receipts import versions
from parcelflow.replicas import damage
from parcelflow.runtime import Runtime

log = logging.getLogger(__name__)


def register(runtime: Runtime, name: str, definition: Definition) -> Transformation:
    """Return the transformation, with `definition` as its current one. It is created if it is new."""
    known = runtime.db.read(transformations.find, name)
    if known and known.definition == definition.hash:
        return known
    refeed = known is not None and not is_unedited(runtime, known.definition, definition, "feeder")
    new_goals = known is not None and bool(definition.maintain) and _has_new_goals(runtime, known, definition)
    runtime.db.write(_register, name, definition, refeed, new_goals)
    if known and not definition.maintain and not is_unedited(runtime, known.definition, definition, "packer"):
        _warn_of_finished_files(runtime, known)
    if known and refeed and known.feeder is FeederStatus.DRAINED:
        log.warning("the edit to the feeder of %s has no effect: it was drained, which is for good", name)
    return runtime.transformation(name)


def is_unedited(runtime: Runtime, stored: str, definition: Definition, part: Literal["feeder", "packer"]) -> bool:
    """Compare a part of the definition with that of the stored one that has this hash.

    The stored one is read back first, so that a new key's default does not pass for an edit.
    """
    try:
        return bool(
            getattr(runtime.definition_by_hash(stored), part).model_dump() == getattr(definition, part).model_dump()
        )
    except ConfigError:
        return False


def _has_new_goals(runtime: Runtime, known: Transformation, definition: Definition) -> bool:
    """One that is maintained only from now on may have missed any edit before."""
    try:
        return not known.maintains or runtime.stored_definition(known).packer.goals() != definition.packer.goals()
    except ConfigError:
        return True


def _warn_of_finished_files(runtime: Runtime, transformation: Transformation) -> None:
    if finished := runtime.db.read(counters.census, transformation.id).files(InputStatus.PROCESSED).files:
        log.warning(
            "the edit to the packer does not reach the %s that %s has finished; `--check-again` applies it",
            counted(finished, "file"),
            transformation.name,
        )


def _register(tx: Tx, name: str, definition: Definition, refeed: bool, new_goals: bool) -> None:
    transformations.save_definition(tx, definition.hash, definition.body)
    known = transformations.find(tx, name)
    if not known:
        new = transformations.not_yet_run(name, definition.hash, definition.depends_on)
        transformations.create(tx, replace(new, maintains=bool(definition.maintain)))
        versions.adopt(tx, new.id, name, definition)
        transformations.log(tx, new.id, f"created with definition {definition.hash[:12]}")
    elif (known := transformations.lock(tx, known.id)).definition != definition.hash:
        before = transformations.definition(tx, known.definition)
        changed = sorted(key for key in {*before, *definition.body} if before.get(key) != definition.body.get(key))
        columns = {"DependsOn": definition.depends_on, "Maintains": bool(definition.maintain)}
        transformations.update(tx, known.id, DefinitionHash=definition.hash, **columns)
        transformations.mark_work(tx, known.id)
        versions.adopt(tx, known.id, name, definition)
        what = ", ".join(changed) or "a plugin's version"
        transformations.log(tx, known.id, f"definition is now {definition.hash[:12]}: {what} changed")
        damage.queue_unmet(tx, known.id)
        note_added(tx, known.id, set(definition.after) - set(before.get("after", ())))
        if refeed:
            _feed_again(tx, known)
            _retag(tx, known.id, before["feeder"].get("tags") or {})
        if new_goals:
            _bring_all_round(tx, transformations.lock(tx, known.id))


def _bring_all_round(tx: Tx, transformation: Transformation) -> None:
    tid, status = transformation.id, transformation.status
    if status not in WORKING:
        if transformation.feeder is FeederStatus.DRAINED or not MOVES.allows(status, Status.ACTIVE):
            return
        actions.clear(tx, tid, Status.FINALIZING)
        transformations.move(tx, transformation, Status.ACTIVE)
    if counters.census(tx, tid).inputs(InputStatus.PROCESSED).files:
        rounds.start(tx, tid, Round(f"goals-{clock.new_id().hex()}", kind=RoundKind.GOALS))
        transformations.log(tx, tid, "all its files are checked again, to meet the goals as they are now")


def with_new_feeder(transformation: Transformation) -> Transformation:
    """Return the transformation as it is after an edit of its feeder, which starts again even if it had finished."""
    reopens = transformation.status not in WORKING and MOVES.allows(transformation.status, Status.ACTIVE)
    if transformation.feeder is FeederStatus.DRAINED or not (reopens or transformation.may_work):
        return transformation
    status = Status.ACTIVE if reopens else transformation.status
    return replace(transformation, status=status, feeder=FeederStatus.ON, bookmark=None)


def _feed_again(tx: Tx, old: Transformation) -> None:
    new = with_new_feeder(old)
    transformations.update(tx, old.id, Bookmark=new.bookmark, FeederStatus=new.feeder.value)
    plugin_state.remember(tx, old.id, {plugin_state.RECHECK: {"retry": clock.new_id().hex(), "bookmark": None}})
    rounds.restart_feeders(tx, old.id)
    if new.status is not old.status:
        actions.clear(tx, old.id, Status.FINALIZING)
        transformations.move(tx, old, new.status)


def _retag(tx: Tx, tid: Id, former: Mapping[str, str]) -> None:
    """Have the next pass tag the earlier files too, and remember which of their tags the feeder gave them."""
    pending = plugin_state.recall(tx, tid, [plugin_state.RETAGGING]).get(plugin_state.RETAGGING) or []
    plugin_state.remember(tx, tid, {plugin_state.RETAGGING: [*pending, dict(former)]})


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
