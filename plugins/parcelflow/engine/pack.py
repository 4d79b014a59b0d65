"""Pack: let the packer turn waiting inputs into parcels."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

from parcelflow.config.definition import Definition
from parcelflow.engine import facts, recheck
from parcelflow.engine.context import View
from parcelflow.engine.decisions import Decisions, ask
from parcelflow.engine.runtime import STEP_SECONDS, Report, Runtime
from parcelflow.engine.step_alarms import record_findings, recording_failure
from parcelflow.engine.wake import wake_waiters
from parcelflow.engine.withdrawal import why_forbidden
from parcelflow.model import clock
from parcelflow.model.backend import Outcome
from parcelflow.model.clock import EPOCH, Id, Timer
from parcelflow.model.elements import why_closed
from parcelflow.model.errors import StaleError
from parcelflow.model.files import File
from parcelflow.model.packer import Delay
from parcelflow.model.records import ROUND, Amount, Input, Reason, Transformation
from parcelflow.model.states import InputStatus, ParcelStatus, Status
from parcelflow.receipts.writing import Chunk, Origin
from parcelflow.store import claims, counters, inputs, parcels, rounds, staging, state, transformations
from parcelflow.store.counters import FRESH, Lane
from parcelflow.store.database import Session
from parcelflow.store.parcels import NewParcel
from parcelflow.store.tx import Tx

LOCK = "pack"
"""Held for each batch, across the installation: nobody else claims a file or spends space meanwhile."""

_SOONEST, _LATEST = timedelta(minutes=10), timedelta(hours=2)
_GROWING = Reason("the file has grown, so it is perhaps still being written", remedy="only time; see `min_age`")


def pack(runtime: Runtime, name: str, definition: Definition, seconds: float = STEP_SECONDS) -> Report:
    """Try each lane of waiting inputs for as long as that gets anywhere, then pack every fresh input.

    Inputs in one lane wait for the same thing, so a batch from its head stands for them all, and a
    million waiting inputs cost no more than a few thousand.
    """
    with recording_failure(runtime, name, "pack"):
        transformation = runtime.register(name, definition)
        run = _Pass(runtime, name, definition, Timer(seconds), clock.now(), Report())
        if transformation.status is Status.ACTIVE:
            _pack_lanes(run, transformation)
    record_findings(runtime, transformation.id, "pack", [*run.outages.values()] if run.report["inputs waiting"] else [])
    return +run.report


def _pack_lanes(run: "_Pass", transformation: Transformation) -> None:
    runtime = run.runtime
    runtime.storages.require_distinct()
    runtime.db.write(transformations.update, transformation.id, Stirred=False)
    finished = False
    try:
        checked = recheck.recheck(runtime, transformation, run.definition.feeder, run.timer)
        lanes = (lane for lane in _lanes(runtime, transformation.id) if lane != recheck.LANE)
        finished = all(map(run.drain, lanes)) and checked
    finally:
        if not finished:
            runtime.db.write(transformations.update, transformation.id, Stirred=True)
    if finished and transformation.flush:
        runtime.db.write(transformations.update, transformation.id, Flush=False)
    run.report["inputs waiting"] = (
        runtime.db.read(counters.census, transformation.id).inputs(InputStatus.UNASSIGNED).files
    )


def _lanes(runtime: Runtime, tid: Id) -> Iterator[Lane]:
    """Oldest first, so that a steady stream of new files cannot take every budget."""
    before = runtime.db.read(counters.census, tid)
    heads = [(i.id, lane) for lane in before.waiting for i in runtime.db.read(inputs.head, tid, lane, limit=1)]
    yield from (lane for _, lane in sorted(heads))
    between = runtime.db.read(counters.census, tid)
    yield FRESH
    after = runtime.db.read(counters.census, tid)  # newcomers may have filled a short parcel
    yield from (lane for lane in between.waiting if after.lanes.get(lane, Amount()) > between.lanes[lane])


@dataclass
class _Pass:
    runtime: Runtime
    name: str
    definition: Definition
    timer: Timer
    started: datetime
    report: Report
    outages: dict[str, Reason] = field(default_factory=dict)

    def drain(self, lane: Lane) -> bool:
        """Whether the lane was dealt with in time."""
        while self.runtime.db.locked(LOCK, partial(self._batch, lane)):
            if self.timer.expired:
                return False
        return True

    def _batch(self, lane: Lane, session: Session) -> bool:
        """Pack the head of a lane, and say whether the next batch is worth a try."""
        transformation = self.runtime.transformation(self.name)
        head = session.read(inputs.head, transformation.id, lane)
        if transformation.status is not Status.ACTIVE or not head:
            return False

        claimed = session.read(claims.on, {input_.lfn for input_ in head})
        # Only now are the replicas read: an unclaimed file cannot change until the lock is released.
        view = View(self.runtime, transformation, self.outages)
        files = view.catalogue.files({input_.lfn for input_ in head if input_.lfn not in claimed})
        usable, rejections = facts.screen(self.runtime, [i for i in head if i.lfn not in claimed], files)
        ready, growing = self._with_true_sizes(session, transformation.id, usable, files)
        decisions = ask(self.definition.packer, facts.gather(self.runtime, view, ready, files))
        decisions.add([*rejections, *growing])
        decisions.add(_wait_for(claimed[i.lfn].transformation, [i]) for i in head if i.lfn in claimed)
        _obey_closures(decisions, view, files)
        touched = session.read(claims.on, {lfn for parcel in decisions.parcels for lfn in parcel.touches})
        _one_parcel_per_file(decisions, {lfn: claim.transformation for lfn, claim in touched.items()}, self.name)

        self.runtime.backend.catalogue.record(decisions.sightings)
        session.write(self._commit, transformation.id, decisions, files)
        in_place = [input_.lfn for parcel in decisions.parcels if not parcel.request for input_ in parcel.inputs]
        wake_waiters(self.runtime, in_place)
        self.report.update(
            {
                "parcels packed": len(decisions.parcels),
                "inputs packed": sum(len(parcel.inputs) for parcel in decisions.parcels),
                "inputs already in place": len(in_place),
                "inputs quarantined": sum(len(rejection.inputs) for rejection in decisions.rejections),
            }
        )
        return bool(decisions.parcels or decisions.rejections) or head[-1].due <= self.started

    def _with_true_sizes(
        self, session: Session, tid: Id, some: Sequence[Input], files: Mapping[str, File]
    ) -> tuple[list[Input], list[Delay]]:
        """Give inputs their files' sizes, which may be unknown or have changed since. A growing file waits."""
        ready, growing, sizes, quiet = [], [], {}, self.definition.feeder.quiet_period
        for input_ in some:
            file = files.get(input_.lfn)
            if not file or file.size == input_.size:
                ready.append(input_)
                continue
            until = max((replica.modified or EPOCH for replica in file.replicas.values()), default=EPOCH) + quiet
            if quiet and file.checksum is None and until > clock.now():
                growing.append(Delay([input_], _GROWING, until))
            else:
                sizes[input_.id] = file.size
                ready.append(input_._replace(size=file.size))
        if sizes:
            session.write(_resize, tid, sizes)
        return ready, growing

    def _commit(self, tx: Tx, tid: Id, decisions: Decisions, files: Mapping[str, File]) -> None:
        transformation = transformations.lock(tx, tid)
        if transformation.status is not Status.ACTIVE:
            raise StaleError(f"{self.name} became {transformation.status}")
        new = [
            NewParcel(
                id_,
                ParcelStatus.UNASSIGNED if p.request else ParcelStatus.DONE,
                p,
                [i.id for i in p.inputs],
                self.definition.hash,
            )
            for id_, p in zip(clock.new_ids(len(decisions.parcels)), decisions.parcels, strict=True)
        ]
        live = [parcel for parcel in new if parcel.content.request]
        parcels.create(tx, tid, self.runtime.backend.name, self.runtime.author, new)
        claims.take(tx, tid, {lfn: parcel.id for parcel in live for lfn in parcel.content.lfns})
        inputs.move(tx, tid, (i for parcel in live for i in parcel.content.inputs), InputStatus.ASSIGNED)
        if empty := [parcel for parcel in new if not parcel.content.request]:
            self._finish(tx, tid, empty, files)

        for (reason, due), waiting in _by_reason_and_time(decisions.delays).items():
            inputs.move(tx, tid, waiting, InputStatus.UNASSIGNED, reason=reason, due=due)
        refused = defaultdict[Reason, list[Input]](list)
        for rejection in decisions.rejections:
            refused[rejection.reason] += rejection.inputs
        for reason, alike in refused.items():
            inputs.move(tx, tid, alike, InputStatus.PROBLEMATIC, reason=reason)

        staging.place_holds(tx, tid, [hold for parcel in decisions.parcels for hold in parcel.holds])
        staging.unmark_temporary(tx, [copy for parcel in decisions.parcels for copy in parcel.keeps])
        state.remember(tx, tid, decisions.state)
        if decisions.pause:
            transformations.move(tx, transformation, Status.PAUSED, decisions.pause)

    def _finish(self, tx: Tx, tid: Id, empty: Sequence[NewParcel], files: Mapping[str, File]) -> None:
        chunk = Chunk(tx, tid, self.runtime.author)
        for parcel in empty:
            origin = Origin(parcel.id, parcel.definition, self.runtime.author)
            chunk.add(origin, parcel.status, parcel.content.inputs, Outcome(parcel.content.lfns, files=files))
        in_place = [input_ for parcel in empty for input_ in parcel.content.inputs]
        rounds.count(tx, tid, processed=[input_.size for input_ in in_place if ROUND in input_.descriptor])
        inputs.move(tx, tid, in_place, InputStatus.ASSIGNED, InputStatus.PROCESSED, receipt=chunk.number)
        chunk.save()


def _resize(tx: Tx, tid: Id, sizes: Mapping[Id, int]) -> None:
    transformations.lock(tx, tid)
    inputs.resize(tx, tid, sizes)


def claimed_by(holder: str) -> Reason:
    return Reason(f"{holder} has the file in a parcel", remedy="the end of that parcel")


def _wait_for(holder: str, waiting: Iterable[Input]) -> Delay:
    return Delay(list(waiting), claimed_by(holder))


def _obey_closures(decisions: Decisions, view: View, files: Mapping[str, File]) -> None:
    """Delay each parcel that a backend would hand straight back, in case its packer does not heed what is closed."""
    if not view.bans and all(element.read and element.write and element.remove for element in view.elements.values()):
        return
    proposed, decisions.parcels = decisions.parcels, []
    for parcel in proposed:
        reason = why_forbidden(parcel.deltas, view.elements, view.bans)
        for input_ in parcel.inputs if any(delta.files_added for delta in parcel.deltas.values()) else ():
            holders = files[input_.lfn].good if input_.lfn in files else []
            closures = [why_closed(se, "read", view.elements, view.bans) for se in holders]
            reason = reason or (closures[0] if closures and all(closures) else None)
        if reason:
            decisions.delays.append(Delay(parcel.inputs, reason))
        else:
            decisions.parcels.append(parcel)


def _one_parcel_per_file(decisions: Decisions, holders: Mapping[str, str], name: str) -> None:
    """Turn into a delay each parcel that wants a file that is claimed, or is in an earlier one."""
    taken, proposed, decisions.parcels = dict(holders), decisions.parcels, []
    for parcel in proposed:
        lfns = parcel.lfns
        if holder := next((taken[lfn] for lfn in lfns if lfn in taken), None):
            decisions.delays.append(_wait_for(holder, parcel.inputs))
        else:
            decisions.parcels.append(parcel)
            taken |= dict.fromkeys(lfns if parcel.request else (), name)


def _by_reason_and_time(delays: Iterable[Delay]) -> dict[tuple[Reason, datetime], list[Input]]:
    """The longer an input has waited, the longer until it must be looked at again."""
    now, grouped = clock.now(), defaultdict(list)
    for delay in delays:
        for input_ in delay.inputs:
            waited = now - input_.since if input_.reason.cause == delay.reason.cause else timedelta()
            due = now + min(max(waited // _SOONEST, 1) * _SOONEST, _LATEST)
            if delay.until:
                due = min(due, max(delay.until, now))
            grouped[delay.reason, due].append(input_)
    return grouped
