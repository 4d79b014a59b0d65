"""Pack: let the packer turn waiting inputs into parcels."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

from parcelflow.config.definition import Definition
from parcelflow.contracts.backend import Outcome
from parcelflow.contracts.packer import Delay, Remember
from parcelflow.core import registration
from parcelflow.core.registration import register
from parcelflow.core.steps import batches, recheck
from parcelflow.core.steps.decisions import (
    Decisions,
    ask,
    obey_closures,
    one_parcel_per_file,
    store_delays,
    wait_for_parcel,
    wait_for_recalls,
)
from parcelflow.database import claims, counters, inputs, parcels, plugin_state, transformations
from parcelflow.database.connection import Session
from parcelflow.database.counters import FRESH, Lane
from parcelflow.database.parcels import NewParcel
from parcelflow.database.tx import Tx
from parcelflow.health import alarms
from parcelflow.health.alarms import PACKER, record_findings, recording_failure
from parcelflow.model import clock
from parcelflow.model.clock import EPOCH, Id, Timer
from parcelflow.model.errors import StaleError
from parcelflow.model.files import File
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.records import URGENT, Amount, Input, Transformation
from parcelflow.model.results import StepResult
from parcelflow.model.statuses import InputStatus, ParcelStatus, Status
from parcelflow.model.tape import BUNDLE_WAITS, waits_for_bundle, waits_for_tape
from parcelflow.model.units import counted
from parcelflow.receipts.writing import Chunk, Origin
from parcelflow.replicas import damage, places, repairs
from parcelflow.replicas.review import review_queue, wake_waiters
from parcelflow.runtime import STEP_SECONDS, Runtime
from parcelflow.runtime.context import RuntimeContext
from parcelflow.versions import steps as versions
from parcelflow.versions.expiry import Expiry


def pack(runtime: Runtime, name: str, definition: Definition, seconds: float = STEP_SECONDS) -> StepResult:
    """Try each lane of waiting inputs for as long as that gets anywhere, then pack every fresh input.

    Inputs in one lane wait for the same thing, so a batch from its head stands for them all, and a
    million waiting inputs cost no more than a few thousand.
    """
    with recording_failure(runtime, name, "pack"):
        transformation = register(runtime, name, definition)
        run = _Pass(runtime, name, definition, Timer(seconds), clock.now(), StepResult())
        if transformation.status is Status.ACTIVE:
            _pack_lanes(run, transformation)
    record_findings(runtime, transformation.id, "pack", [*run.outages.values()] if run.result.inputs_waiting else [])
    return run.result


def check_packer(runtime: Runtime, transformation: Transformation, definition: Definition) -> None:
    """Record the packer's own troubles. They begin only when it has done all that it can, and end at any time."""
    if transformation.status is not Status.ACTIVE or not definition.packer.frees_from():
        return
    census = runtime.db.read(counters.census, tid := transformation.id)
    has_more = census.live_parcels or any(lane == FRESH or lane.is_for(Why.BELOW_MARK) for lane in census.lanes)
    if has_more and not any(alarm.step == PACKER for alarm in runtime.db.read(alarms.of_steps, tid)):
        return
    found = [*definition.packer.troubles(batches.gather(runtime, RuntimeContext(runtime, transformation), [], {}))]
    if state := {one.key: one.value for one in found if isinstance(one, Remember)}:
        runtime.db.write(plugin_state.remember, tid, state)
    record_findings(runtime, tid, PACKER, [one for one in found if isinstance(one, Reason)])


def _pack_lanes(run: "_Pass", transformation: Transformation) -> None:
    runtime = run.runtime
    runtime.storages.require_distinct()
    runtime.db.write(transformations.mark_work, transformation.id, has_work=False)
    finished = False
    try:
        if runtime.db.read(counters.census, transformation.id).inputs(InputStatus.UNASSIGNED).files:
            run.definition.packer.approve_packing(RuntimeContext(runtime, transformation), run.definition.feeder)
        checked = recheck.recheck(runtime, transformation, run.definition.feeder, run.timer)
        lanes = (lane for lane in _lanes(runtime, transformation) if lane != recheck.LANE)
        finished = all(map(run.pack_lane, lanes)) and checked
    finally:
        if not finished:
            runtime.db.write(transformations.mark_work, transformation.id)
    if finished and transformation.flush:
        runtime.db.write(transformations.update, transformation.id, Flush=False)
    run.result.inputs_waiting = runtime.db.read(counters.census, transformation.id).inputs(InputStatus.UNASSIGNED).files


def _lanes(runtime: Runtime, transformation: Transformation) -> Iterator[Lane]:
    """Yield the lanes, oldest first, so that a steady stream of new files cannot take every budget.

    Files that are down to their last copy come before all others. Those that take turns come last, when every input
    that can has joined them. Those that wait for tape are woken when their files move, and those that wait for a bundle
    when it grows, so they are not tried unless something else has happened.
    """
    tid, now = transformation.id, clock.now()
    if any(head.priority == URGENT for head in runtime.db.read(inputs.head, tid, FRESH, limit=1)):
        yield FRESH
    before = runtime.db.read(counters.census, tid)
    heads = [
        (head.priority != URGENT, head.id, lane)
        for lane in before.waiting
        for head in runtime.db.read(inputs.head, tid, lane, limit=1)
        if transformation.has_work
        or head.is_due(now)
        or not (waits_for_tape(head.reason) or waits_for_bundle(head.reason))
    ]
    yield from (lane for *_, lane in sorted(heads) if not lane.is_for(Why.BELOW_MARK))
    between = runtime.db.read(counters.census, tid)
    yield FRESH
    after = runtime.db.read(counters.census, tid)  # newcomers may have filled a short parcel
    grown = [lane for lane in between.waiting if after.lanes.get(lane, Amount()) > between.lanes[lane]]
    filling = [lane for lane in after.waiting if any(map(lane.is_for, BUNDLE_WAITS))]
    grown += [lane for lane in filling if lane not in grown and after.lanes[lane] != before.lanes.get(lane)]
    yield from (lane for lane in grown if not lane.is_for(Why.BELOW_MARK))
    yield from (lane for lane in after.waiting if lane.is_for(Why.BELOW_MARK))


@dataclass
class _Pass:
    runtime: Runtime
    name: str
    definition: Definition
    timer: Timer
    started: datetime
    result: StepResult
    outages: dict[str, Reason] = field(default_factory=dict)

    def pack_lane(self, lane: Lane) -> bool:
        """Pack a lane's inputs. Return False if time ran out first."""
        while self.runtime.db.locked(claims.LOCK, partial(self._batch, lane)):
            if self.timer.expired:
                return False
        return True

    def _batch(self, lane: Lane, session: Session) -> bool:
        """Pack the head of a lane, and say whether the next batch is worth a try."""
        transformation = self.runtime.transformation(self.name)
        head = session.read(inputs.head, transformation.id, lane)
        if transformation.status is not Status.ACTIVE or not head:
            return False

        if reason := session.read(registration.awaited, transformation.id, self.definition.after):
            session.write(self._commit, transformation.id, Decisions(delays=[Delay(head, reason)]), {})
            return head[-1].is_due(self.started)

        claimed = session.read(claims.on, {input_.lfn for input_ in head})
        # Only now are the replicas read: an unclaimed file cannot change until the lock is released.
        context = RuntimeContext(self.runtime, transformation, self.outages)
        if dropped := batches.deselected(context, self.definition.feeder, head):
            session.write(_withdraw, transformation.id, dropped)
            return True
        unclaimed = [input_ for input_ in head if input_.lfn not in claimed]
        listed = context.catalogue.files({input_.lfn for input_ in unclaimed})
        files = places.for_packing(context, unclaimed, listed)
        places.record(self.runtime, listed, files)
        usable, rejections = batches.screen(self.runtime, self.definition.feeder, unclaimed, files)
        held_back = repairs.await_confirmation(self.runtime, transformation, usable)
        usable = _without(usable, held_back)
        held_back += session.read(batches.hold_markers, transformation.id, self.definition.feeder, usable)
        held_back += versions.await_new_versions(self.definition.packer, _without(usable, held_back), files)
        usable = _without(usable, held_back)
        expired, usable = versions.expired_and_others(usable)
        ready, growing = self._with_true_sizes(session, transformation.id, usable, files)
        decisions = ask(self.definition.packer, batches.gather(self.runtime, context, ready, files))
        decisions.add(Expiry(self.runtime, context, self.definition).pack(expired, files) if expired else ())
        decisions.add([*rejections, *growing, *held_back])
        decisions.add(wait_for_parcel(claimed[i.lfn].transformation, [i]) for i in head if i.lfn in claimed)
        obey_closures(decisions, context, files)
        wait_for_recalls(decisions, context, files)
        touched = session.read(claims.on, {lfn for parcel in decisions.parcels for lfn in parcel.touches})
        one_parcel_per_file(decisions, {lfn: claim.transformation for lfn, claim in touched.items()}, self.name)

        self.runtime.catalogue.record(decisions.sightings)
        if decisions.sightings and repairs.await_confirmation(self.runtime, transformation, ready):
            review_queue(self.runtime)
            return True  # this batch has just come upon a mass loss, so it is decided again
        session.write(self._commit, transformation.id, decisions, files)
        in_place = [input_.lfn for parcel in decisions.parcels if not parcel.request for input_ in parcel.inputs]
        kept = sum(len(parcel.inputs) for parcel in decisions.parcels if parcel.kept.cause)
        wake_waiters(self.runtime, in_place)
        self.result += StepResult(
            parcels_packed=len(decisions.parcels),
            inputs_packed=sum(len(parcel.inputs) for parcel in decisions.parcels),
            inputs_already_in_place=len(in_place) - kept,
            inputs_left_as_they_are=kept,
            inputs_quarantined=sum(len(rejection.inputs) for rejection in decisions.rejections),
        )
        return _has_new_head(lane, decisions) or head[-1].is_due(self.started)

    def _with_true_sizes(
        self, session: Session, tid: Id, some: Sequence[Input], files: Mapping[str, File]
    ) -> tuple[list[Input], list[Delay]]:
        """Give inputs their files' sizes, which may be unknown or out of date. A file that has just changed waits."""
        ready, growing, sizes, quiet, now = [], [], {}, self.definition.feeder.quiet_period, clock.now()
        for input_ in some:
            file = files.get(input_.lfn)
            if file and (until := _quiet_from(file, input_, quiet)) > now:
                growing.append(Delay([input_], Why.GROWING(), until))
            elif file and file.size != input_.size:
                sizes[input_.id] = file.size
                ready.append(input_._replace(size=file.size))
            else:
                ready.append(input_)
        if sizes:
            session.write(_resize, tid, sizes)
        return ready, growing

    def _commit(self, tx: Tx, tid: Id, decisions: Decisions, files: Mapping[str, File]) -> None:
        transformation = transformations.lock(tx, tid)
        if transformation.status is not Status.ACTIVE:
            raise StaleError(f"{self.name} became {transformation.status}")
        statuses = (ParcelStatus.UNASSIGNED if p.request else ParcelStatus.DONE for p in decisions.parcels)
        new = [
            NewParcel(id_, status, parcel, [input_.id for input_ in parcel.inputs], self.definition.hash)
            for id_, status, parcel in zip(
                clock.new_ids(len(decisions.parcels)), statuses, decisions.parcels, strict=True
            )
        ]
        live = [parcel for parcel in new if parcel.content.request]
        parcels.create(tx, tid, self.runtime.installation.backend.type, self.runtime.author, new)
        claims.take(tx, tid, {lfn: parcel.id for parcel in live for lfn in parcel.content.lfns})
        inputs.move(tx, tid, (i for parcel in live for i in parcel.content.inputs), InputStatus.ASSIGNED)
        if empty := [parcel for parcel in new if not parcel.content.request]:
            self._finish(tx, transformation, empty, files)

        store_delays(tx, tid, decisions.delays)
        refused = defaultdict[Reason, list[Input]](list)
        for rejection in decisions.rejections:
            refused[rejection.reason] += rejection.inputs
        for reason, alike in refused.items():
            inputs.move(tx, tid, alike, InputStatus.PROBLEMATIC, reason=reason)

        self.runtime.holds.note_packed(tx, tid, decisions.parcels)
        plugin_state.remember(tx, tid, decisions.state)
        if decisions.pause:
            transformations.move(tx, transformation, Status.PAUSED, decisions.pause)

    def _finish(
        self, tx: Tx, transformation: Transformation, empty: Sequence[NewParcel], files: Mapping[str, File]
    ) -> None:
        tid, by_reason = transformation.id, defaultdict[Reason, list[Input]](list)
        chunk = Chunk(tx, tid, self.runtime.author)
        for parcel in empty:
            origin = Origin(parcel.id, parcel.definition, self.runtime.author)
            chunk.add(origin, parcel.status, parcel.content.inputs, Outcome(parcel.content.lfns, files=files))
            by_reason[parcel.content.kept] += parcel.content.inputs
        for reason, some in by_reason.items():
            inputs.move(tx, tid, some, InputStatus.ASSIGNED, InputStatus.PROCESSED, reason=reason, receipt=chunk.number)
            if transformation.is_policy:
                damage.queue_changes(tx, {input_.lfn for input_ in some})
        chunk.save()


def _without(some: Sequence[Input], delays: Sequence[Delay]) -> list[Input]:
    delayed = {input_.id for delay in delays for input_ in delay.inputs}
    return [input_ for input_ in some if input_.id not in delayed]


def _quiet_from(file: File, input_: Input, period: timedelta) -> datetime:
    """Return when a file that nobody has read, and that has changed since it was fed, will count as finished."""
    copies = file.replicas.values()
    is_as_fed = file.size == input_.size and any(copy.modified in (None, input_.appeared) for copy in copies)
    if not period or file.checksums or is_as_fed:
        return EPOCH
    return max((copy.checked or EPOCH for copy in copies), default=EPOCH) + period


def _withdraw(tx: Tx, tid: Id, some: Sequence[Input]) -> None:
    transformations.lock(tx, tid)
    current = inputs.by_id(tx, tid, [input_.id for input_ in some]).values()
    inputs.withdraw(tx, tid, [input_ for input_ in current if input_.status is InputStatus.UNASSIGNED])
    damage.queue_changes(tx, {input_.lfn for input_ in some})
    message = f"dropped {counted(len(some), 'waiting file')} that it no longer selects, starting with {some[0].lfn}"
    transformations.log(tx, tid, message)


def _resize(tx: Tx, tid: Id, sizes: Mapping[Id, int]) -> None:
    transformations.lock(tx, tid)
    inputs.resize(tx, tid, sizes)


def _has_new_head(lane: Lane, decisions: Decisions) -> bool:
    """Say whether so much has changed that the lane's next batch may fare otherwise."""
    stay = [delay for delay in decisions.delays if inputs.lane_of(lane.status, delay.reason).cause == lane.cause]
    takes_turn = any(delay.turn and not input_.has_turn for delay in stay for input_ in delay.inputs)
    return bool(decisions.parcels or decisions.rejections) or takes_turn or not stay
