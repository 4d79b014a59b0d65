"""Recording how parcels ended, so that Done counts exactly what landed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from parcelflow.contracts.action import FailurePolicy
from parcelflow.contracts.backend import AlarmKind, Effect, Outcome, Symptom
from parcelflow.contracts.packer import DataParcel
from parcelflow.database import claims, counters, inputs, losses, marks, parcels, rounds, transformations
from parcelflow.database.inputs import Member
from parcelflow.database.parcels import Content, NewParcel
from parcelflow.database.rounds import Restoration
from parcelflow.database.tx import Tx
from parcelflow.health import alarms
from parcelflow.health.alarms import Alarm
from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.descriptors import is_from_round
from parcelflow.model.files import Copy
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import NO_REASON, Reason
from parcelflow.model.records import Delta, Input, Parcel, Transformation
from parcelflow.model.results import StepResult
from parcelflow.model.statuses import InputStatus, ParcelStatus, Status
from parcelflow.model.units import counted
from parcelflow.receipts.writing import Chunk, Origin
from parcelflow.replicas import damage
from parcelflow.replicas.review import wake_waiters
from parcelflow.runtime import Runtime

_WINDOW = 1000
"""The failure rate is taken over about this many of the latest files."""

_PROCESSED = (InputStatus.PROCESSED,)
_UNTRIED = (InputStatus.UNASSIGNED,)
_RETRIED = (InputStatus.FAILED, InputStatus.UNASSIGNED)
_QUARANTINED = (InputStatus.FAILED, InputStatus.PROBLEMATIC)


def settle(runtime: Runtime, outcomes: Mapping[Parcel, Outcome]) -> StepResult:
    """Settle parcels of one transformation together. Those that have moved since they were read are left."""
    if not outcomes:
        return StepResult()
    policies = {digest: runtime.stored_policy(digest) for digest in {parcel.definition for parcel in outcomes}}
    settlement = runtime.db.write(_settle, runtime, outcomes, policies)
    wake_waiters(runtime, settlement.lfns)
    return settlement.result


def _settle(
    tx: Tx, runtime: Runtime, outcomes: Mapping[Parcel, Outcome], policies: Mapping[str, FailurePolicy]
) -> "_Settlement":
    first = next(iter(outcomes))
    transformation = transformations.lock(tx, first.transformation)
    tid, settlement = transformation.id, _Settlement()
    current = parcels.unchanged(tx, outcomes)
    ids = [parcel.id for parcel in current]
    members, declared, contents = (inputs.members(tx, tid, ids), parcels.deltas(tx, ids), parcels.contents(tx, ids))
    done = {parcel.id: set(outcomes[parcel].done) for parcel in current}
    undone = inputs.by_id(tx, tid, (m.id for id_ in ids for m in members[id_] if m.lfn not in done[id_]))
    last_alarms = {alarm.parcel: alarm for alarm in alarms.of_parcels(tx, tid, [p.id for p in current if p.overdue])}
    alarms.clear(tx, tid, ids)
    effects = [effect for parcel in current for effect in outcomes[parcel].effects]
    restorations = _restorations(tx, tid, members, effects)
    chunk = Chunk(tx, tid, runtime.author, {effect.source or effect.lfn for effect in restorations})
    for parcel in current:
        finished = [member for member in members[parcel.id] if member.id not in undone]
        rest = [undone[member.id] for member in members[parcel.id] if member.id in undone]
        outcome = _with_failures_assigned(outcomes[parcel], rest, parcel, last_alarms.get(parcel.id))
        # A policy's file that was packed before an edit has yet to meet the new goals.
        is_outdated = transformation.is_policy and parcel.definition != transformation.definition
        partial = bool(contents[parcel.id].partial) or is_outdated
        settlement.judge_inputs(finished, rest, outcome, policies[parcel.definition], partial)
        status = settlement.judge_parcel(parcel, outcome, finished, declared[parcel.id], partial)
        submitted = parcel.since if parcel.status is ParcelStatus.ASSIGNED else None
        origin = Origin(parcel.id, parcel.definition, contents[parcel.id].packed_by, submitted, parcel.request_id)
        chunk.add(origin, status, members[parcel.id], outcome, partial=partial)
        settlement.note_files(members[parcel.id], contents[parcel.id], outcome.effects)
        if outcome.alarm:
            alarms.sound(tx, parcel, Symptom(AlarmKind.FATAL, outcome.alarm))
        if outcome.notice:
            alarms.sound(tx, parcel, Symptom(AlarmKind.NOTICE, outcome.notice))

    for path, ended in settlement.parcels.items():
        parcels.move(tx, ended, *path)
    parcels.create(tx, tid, first.backend, runtime.author, settlement.recoveries)
    for (input_path, reason), moved in settlement.inputs.items():
        inputs.move(tx, tid, moved, *input_path, reason=reason, receipt=chunk.number if input_path == _PROCESSED else 0)
    chunk.save()
    _note_restorations(tx, tid, restorations)
    if transformation.is_policy:  # it answers for these files from now on, whatever the packer believed
        damage.queue_changes(tx, [input_.lfn for input_ in settlement.inputs[_PROCESSED, NO_REASON]])
    if not runtime.catalogue.registers_sightings:  # another system's catalogue does not tell us of changes
        damage.queue_freed(tx, {effect.lfn for effect in effects if not effect.added})
    if consumers := runtime.installation.consumers:  # a new file of that name has not been processed by anyone
        marks.forget(tx, consumers, [lfn for parcel in current for lfn in _destroyed(outcomes[parcel])])
    runtime.holds.note_settled(tx, settlement.temporary, settlement.lasting)
    claims.release(tx, settlement.lfns)
    _watch_failure_rate(tx, transformation, settlement, policies[first.definition])
    return settlement


def _restorations(
    tx: Tx, tid: Id, members: Mapping[Id, Sequence[Member]], effects: Sequence[Effect]
) -> dict[Effect, Restoration]:
    """Return the new copies that take the place of lost ones. Each lost copy is made up for once."""
    added = [effect for effect in effects if effect.added]
    if not (lost := losses.dates(tx, {effect.lfn for effect in added})):
        return {}
    sources = {effect.source or effect.lfn for effect in added if effect.lfn in lost}
    own = inputs.by_id(tx, tid, (member.id for some in members.values() for member in some if member.lfn in sources))
    again, found = {input_.lfn for input_ in own.values() if is_from_round(input_)}, {}
    done = counters.traffic(tx, tid).by_se([ParcelStatus.DONE])
    for effect in sorted(added, key=lambda one: one.se not in lost.get(one.lfn, ())):
        dates = lost.get(effect.lfn, {}) if (effect.source or effect.lfn) in again else {}
        ours = [se for se in dates if se in done and done[se].files_added]
        if lost_at := effect.se if effect.se in dates else max(ours, key=dates.__getitem__, default=None):
            found[effect] = Restoration(effect.se, lost_at, effect.size)
            del dates[lost_at]
    return found


def _note_restorations(tx: Tx, tid: Id, restorations: Mapping[Effect, Restoration]) -> None:
    if restorations:
        rounds.count(tx, tid, [*restorations.values()])
    for se in sorted({effect.se for effect in restorations}):
        there = [effect.lfn for effect in restorations if effect.se == se]
        transformations.log(tx, tid, f"restored {counted(len(there), 'copy')} at {se}, starting with {min(there)}")


def _destroyed(outcome: Outcome) -> list[str]:
    return [] if outcome.files is None else [lfn for lfn in outcome.done if lfn not in outcome.files]


def _with_failures_assigned(outcome: Outcome, rest: Sequence[Input], parcel: Parcel, alarm: Alarm | None) -> Outcome:
    """Charge a failure that names no file to all unfinished files. Otherwise the request would be repeated for ever."""
    if parcel.overdue:
        reason = Why.OVERDUE(alarm=alarm.reason if alarm else "").at(*([alarm.se] if alarm and alarm.se else []))
    elif outcome == Outcome() and parcel.status is ParcelStatus.ASSIGNED:
        reason = Why.NO_OUTCOME()
    elif outcome.error and not any(input_.lfn in outcome.failed for input_ in rest):
        reason = outcome.error
    else:
        return outcome
    return outcome._replace(failed={input_.lfn: reason for input_ in rest} | dict(outcome.failed))


@dataclass
class _Settlement:
    parcels: dict[tuple[ParcelStatus, ...], list[Parcel]] = field(default_factory=lambda: defaultdict(list))
    inputs: dict[tuple[tuple[InputStatus, ...], Reason], list[Input | Member]] = field(
        default_factory=lambda: defaultdict(list)
    )
    recoveries: list[NewParcel] = field(default_factory=list)
    lfns: set[str] = field(default_factory=set)
    temporary: list[Copy] = field(default_factory=list)
    lasting: list[Copy] = field(default_factory=list)  # freed, or added for good
    result: StepResult = field(default_factory=StepResult)
    first_attempts: int = 0
    first_failures: int = 0

    def judge_inputs(
        self, finished: Sequence[Member], rest: Sequence[Input], outcome: Outcome, policy: FailurePolicy, partial: bool
    ) -> None:
        if partial:
            self.inputs[_UNTRIED, Why.PARTLY_DONE()] += finished
            self.result.inputs_partly_done += len(finished)
        else:
            self.inputs[_PROCESSED, NO_REASON] += finished
            self.result.inputs_processed += len(finished)
        self.first_attempts += len(finished)
        for input_ in rest:
            reason = outcome.failed.get(input_.lfn)
            if reason is None:
                self.inputs[_UNTRIED, NO_REASON].append(input_)
                self.result.inputs_returned_untried += 1
                continue
            if policy.gives_up(input_, reason):
                self.inputs[_QUARANTINED, reason].append(input_)
                self.result.inputs_quarantined += 1
            else:
                self.inputs[_RETRIED, Why.FAILED_BEFORE(failure=reason)].append(input_)
                self.result.inputs_failed += 1
            if not input_.errors:
                self.first_attempts += 1
                self.first_failures += 1

    def judge_parcel(
        self, parcel: Parcel, outcome: Outcome, finished: Sequence[Member], declared: Mapping[str, Delta], partial: bool
    ) -> ParcelStatus:
        real = _as_deltas(outcome.effects)
        if len(finished) == parcel.inputs and real == {se: delta for se, delta in declared.items() if any(delta)}:
            status = ParcelStatus.DONE
        else:
            status = ParcelStatus.FAILED
            if real or finished:
                status, recovery = ParcelStatus.PARTIALLY_DONE, DataParcel([], deltas=real, partial=partial)
                ids = [member.id for member in finished]
                self.recoveries += [
                    NewParcel(clock.new_id(), ParcelStatus.DONE, recovery, ids, parcel.definition, parcel.id)
                ]
            if outcome.cancelled or parcel.status is ParcelStatus.COMPLETING:
                status = ParcelStatus.CANCELLED
        path = (status,) if parcel.status is ParcelStatus.COMPLETING else (ParcelStatus.COMPLETING, status)
        self.parcels[path].append(parcel)
        self.result.parcels_ended[status] += 1
        return status

    def note_files(self, members: Sequence[Member], content: Content, effects: Iterable[Effect]) -> None:
        self.lfns.update((input_.lfn for input_ in members), content.touches)
        for effect in effects:
            (self.temporary if effect.added and content.temporary else self.lasting).append((effect.lfn, effect.se))


def _as_deltas(effects: Iterable[Effect]) -> dict[str, Delta]:
    added: dict[str, list[int]] = defaultdict(list)
    freed: dict[str, list[int]] = defaultdict(list)
    for effect in effects:
        (added if effect.added else freed)[effect.se].append(effect.size)
    return {se: Delta(len(added[se]), sum(added[se]), len(freed[se]), sum(freed[se])) for se in {*added, *freed}}


def _watch_failure_rate(tx: Tx, transformation: Transformation, settlement: _Settlement, policy: FailurePolicy) -> None:
    """Pause a transformation that mostly fails. Retries do not count, or a few bad files would look like an outage."""
    files = transformation.recent_files + settlement.first_attempts
    failures = transformation.recent_failures + settlement.first_failures
    if transformation.status is Status.ACTIVE and settlement.first_failures and policy.excessive(files, failures):
        transformations.move(tx, transformation, Status.PAUSED, Why.MOSTLY_FAILING(failures=failures, files=files))
    scale = min(1, _WINDOW / max(files, 1))
    recent = {"RecentFiles": round(files * scale), "RecentFailures": int(failures * scale)}
    transformations.update(tx, transformation.id, **recent)
    transformations.mark_work(tx, transformation.id)
