"""Close: take a transformation that has nothing left to do through its actions to its end."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from parcelflow.contracts.action import Action, Job, Result
from parcelflow.core.recount import fold
from parcelflow.database import actions, counters, inputs, parcels, rounds, samples, transformations, unmet_goals
from parcelflow.database.schema import PluginState, Rounds, Samples, StandingAlarms
from parcelflow.database.tx import Tx
from parcelflow.health import alarms
from parcelflow.health.alarms import record_findings, recording_failure
from parcelflow.model.batching import BATCH
from parcelflow.model.clock import Id, Timer
from parcelflow.model.errors import ParcelflowError, StorageError, UnavailableError
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Transformation
from parcelflow.model.results import StepResult
from parcelflow.model.statuses import BLOCKED_TWIN, ActionStatus, InputStatus, ParcelStatus, Status
from parcelflow.model.units import show_size
from parcelflow.receipts.writing import keep_input_counts
from parcelflow.replicas.review import review_queue
from parcelflow.runtime import STEP_SECONDS, Runtime
from parcelflow.runtime.context import RuntimeContext

log = logging.getLogger(__name__)

DELETING = "delete_rows"
"""Recorded like an action once deleting has begun, when there is no way back."""

_PARCEL_STEPS = ("dispatch", "transfer", "poll")
_ENDS = {Status.FINALIZING: Status.COMPLETED, Status.ARCHIVING: Status.ARCHIVED, Status.CANCELLING: Status.CLEANED}


def close(runtime: Runtime, name: str, seconds: float = STEP_SECONDS) -> StepResult:
    tid, timer = runtime.transformation(name).id, Timer(seconds)
    with recording_failure(runtime, name, "close"):
        review_queue(runtime, seconds)
        runtime.db.write(_finalize_if_done, tid)
        if runtime.transformation(name).status in _ENDS:
            runtime.db.if_free(
                f"close-{tid.hex()}", lambda _: _Phase(runtime, runtime.transformation(name), timer).run()
            )
        fold(runtime, timer)
    return StepResult()


def _finalize_if_done(tx: Tx, tid: Id) -> None:
    transformation = transformations.lock(tx, tid)
    if transformation.may_work:
        samples.take(tx, tid)
        alarms.set_for_step(tx, tid, "close", alarms.FINDING, [])  # it may have been reopened while an action waited
    if not counters.census(tx, tid).live_parcels:  # nothing is left for those steps to fail at, on any queue
        alarms.silence(tx, tid, [a for a in alarms.of_steps(tx, tid) if a.step and a.step.startswith(_PARCEL_STEPS)])
    drained = transformation.status is Status.ACTIVE and not transformation.is_open_ended
    if drained and not rounds.unfinished(tx, tid) and counters.census(tx, tid).all_final:
        transformations.move(tx, transformation, Status.FINALIZING)


@dataclass
class _Phase:
    runtime: Runtime
    transformation: Transformation
    timer: Timer

    def run(self) -> None:
        db, phase, tid = self.runtime.db, self.transformation.status, self.transformation.id
        if phase not in _ENDS:
            return None
        if live := db.read(counters.census, tid).live_parcels:
            return db.write(transformations.update, tid, Note=Why.PARCELS_STOPPING(count=live))
        while phase is Status.CANCELLING and db.write(self._skip_some):
            if self.timer.expired:
                return db.write(transformations.mark_work, tid)
        if not self._actions_pass():
            return None
        if phase is not Status.FINALIZING:
            db.write(self._log_totals)
            while db.write(self._purge_some):
                if self.timer.expired:
                    db.write(transformations.update, tid, Note=Why.DELETING_ROWS())
                    return db.write(transformations.mark_work, tid)
        db.write(self._end)

    def _actions_pass(self) -> bool:
        phase = self.transformation.status
        results = self.runtime.db.read(actions.results, self.transformation.id, phase)
        if DELETING in results:
            return True
        definition = self.runtime.stored_definition(self.transformation)
        for action in definition.actions(phase):
            earlier = results.get(action.type, Result(ActionStatus.PENDING))
            if earlier.status in (ActionStatus.PASSED, ActionStatus.FORCED):
                continue
            context, unseen = RuntimeContext(self.runtime, self.transformation), list[Reason]()
            was_just_fed = not self.runtime.fresh_feeds.get(self.transformation.id, Timer(0)).expired
            job = Job(context, definition.feeder, definition.packer, earlier.bookmark, self.timer, was_just_fed)
            result = _run(action, job, unseen)
            record_findings(self.runtime, self.transformation.id, "close", unseen)
            if not self.runtime.db.write(self._record, action.type, result):
                return False
        return True

    def _lock(self, tx: Tx) -> bool:
        """Lock the transformation, and say whether it has stayed in this phase all along."""
        current = transformations.lock(tx, self.transformation.id)
        return (current.status, current.since) == (self.transformation.status, self.transformation.since)

    def _record(self, tx: Tx, name: str, result: Result) -> bool:
        if not self._lock(tx):
            return False
        tid, phase = self.transformation.id, self.transformation.status
        note = Why.ACTION(action=name, message=result.message)
        actions.save(tx, tid, phase, name, result)
        if result.status is ActionStatus.FAILED:
            transformations.move(tx, self.transformation, BLOCKED_TWIN[phase], note)
        elif result.status is ActionStatus.PENDING:
            transformations.update(tx, tid, Note=note)
            transformations.mark_work(tx, tid, has_work=result.bookmark is not None)
        return result.status is ActionStatus.PASSED

    def _skip_some(self, tx: Tx) -> bool:
        self._lock(tx)
        tid = self.transformation.id
        for lane in counters.census(tx, tid).lanes:
            if lane.status in (InputStatus.UNASSIGNED, InputStatus.PROBLEMATIC):
                some = inputs.head(tx, tid, lane)
                inputs.move(tx, tid, some, InputStatus.NOT_PROCESSED)
                return bool(some)
        return False

    def _log_totals(self, tx: Tx) -> None:
        tid, phase = self.transformation.id, self.transformation.status
        if self._lock(tx) and DELETING not in actions.results(tx, tid, phase):
            census = counters.census(tx, tid)
            totals = [f"{census.files(s).files:,} {s}" for s in (InputStatus.PROCESSED, InputStatus.NOT_PROCESSED)]
            totals += [
                f"{se} +{d.files_added:,} ({show_size(d.bytes_added)}) -{d.files_freed:,} ({show_size(d.bytes_freed)})"
                for se, d in counters.traffic(tx, tid).by_se([ParcelStatus.DONE]).items()
            ]
            restored = rounds.tally(tx, tid).restored_at()
            totals += [f"{amount.files:,} of the copies at {se} restored" for se, amount in sorted(restored.items())]
            transformations.log(tx, tid, f"totals: {'; '.join(totals)}")
            keep_input_counts(tx, tid, census.inputs_by_status)
            actions.save(tx, tid, phase, DELETING, Result(ActionStatus.PASSED))

    def _purge_some(self, tx: Tx) -> bool:
        return self._lock(tx) and purge_some(tx, self.transformation.id, self.runtime.holds.TABLES)

    def _end(self, tx: Tx) -> None:
        if self._lock(tx):
            tid = self.transformation.id
            alarms.silence(tx, tid, [alarm for alarm in alarms.of_steps(tx, tid) if alarm.kind != alarms.LEFT])
            transformations.move(tx, self.transformation, _ENDS[self.transformation.status])


def _run(action: Action, job: Job, unseen: list[Reason]) -> Result:
    """Run an action. If it needs an SE that is closed or down, the reason is added to `unseen` and the action waits."""
    try:
        return action.run(job)
    except UnavailableError:
        raise  # an outage says nothing about the transformation
    except ParcelflowError as error:
        if isinstance(error, StorageError) and error.outage and error.se in job.context.elements:
            unseen.append(Why.WAITS(what=action.type, reason=error.reason))
            return Result(ActionStatus.PENDING, error.reason)
        return Result(ActionStatus.FAILED, str(error))
    except Exception as error:  # a plugin's bug blocks the transformation, where an operator can force it
        log.exception("the action %s failed", action.type)
        return Result(ActionStatus.FAILED, repr(error))


def purge_some(tx: Tx, tid: Id, further: Sequence[sa.Table]) -> bool:
    """Delete one batch, and say whether there was any. `further` are the tables of features outside the core."""
    if parcels.purge(tx, tid):
        return True
    for table in (*further, PluginState, Rounds, StandingAlarms, Samples):
        if _delete_some(tx, table, tid):
            return True
    unmet_goals.forget(tx, tid)
    return bool(inputs.purge(tx, tid))


def _delete_some(tx: Tx, table: sa.Table, tid: Id) -> int:
    owner, *rest = table.primary_key.columns
    query = sa.select(*rest).where(owner == tid).order_by(*rest)
    edge: Sequence[Any] | None = tx.execute(query.offset(BATCH).limit(1)).first()
    delete = table.delete().where(owner == tid)
    if edge:
        bound = sa.tuple_(*(sa.literal(value, column.type) for column, value in zip(rest, edge, strict=True)))
        delete = delete.where(rest[0] <= edge[0], sa.tuple_(*rest) < bound)
    return tx.execute(delete).rowcount
