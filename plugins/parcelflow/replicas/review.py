"""Reviewing the files whose copies have changed: logging losses, judging goals, and waking the inputs that wait."""

import logging
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain

from parcelflow.contracts.backend import Effect, Outcome
from parcelflow.contracts.packer import Packer
from parcelflow.database import counters, inputs, losses, transformations, unmet_goals
from parcelflow.database.connection import Session
from parcelflow.database.transformations import INSTALLATION, SYSTEM
from parcelflow.database.tx import Tx
from parcelflow.database.unmet_goals import Shortfall
from parcelflow.model import clock
from parcelflow.model.clock import Id, Timer
from parcelflow.model.errors import ConfigError, UnavailableError
from parcelflow.model.files import File
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Input, Transformation
from parcelflow.model.statuses import WORKING, InputStatus, Status
from parcelflow.model.units import counted
from parcelflow.receipts.writing import FOUND, Chunk, Origin
from parcelflow.replicas import damage
from parcelflow.runtime import STEP_SECONDS, Runtime
from parcelflow.runtime.context import RuntimeContext

log = logging.getLogger(__name__)

LOCK = "review"
HAVE_GOALS = (*WORKING, Status.FINALIZING, Status.FINALIZING_BLOCKED, Status.COMPLETED)


def review_queue(runtime: Runtime, seconds: float = STEP_SECONDS) -> None:
    """Work through the files that are queued for review, unless another process is doing so."""
    if runtime.db.read(damage.queued):
        runtime.db.if_free(LOCK, lambda session: review_under_lock(runtime, session, Timer(seconds)))


def review_under_lock(runtime: Runtime, session: Session, timer: Timer) -> None:
    while not timer.expired and (queued := session.read(damage.queued)):
        log_losses(runtime, session)
        changed, harmed = {lfn for lfn, _ in queued.values()}, {lfn for lfn, is_loss in queued.values() if is_loss}
        _Review(runtime, session, sorted(changed), harmed).judge_for_everyone()
        session.write(damage.dequeue, queued)


def review_unmet(runtime: Runtime, tids: Collection[Id] | None = None) -> None:
    """Check the unmet goals of these transformations, or of all, in case one has come to hold unnoticed."""
    if not runtime.db.read(damage.queued):
        for tid in runtime.db.read(unmet_goals.counts):
            if tids is None or tid in tids:
                runtime.db.write(damage.queue_unmet, tid)
    review_queue(runtime)


def broken_by_losses_at(runtime: Runtime, se: str) -> dict[str, int]:
    """Count, for each transformation, the files that have lost a copy at `se` and do not meet its goals."""
    counts, found = runtime.db.read(unmet_goals.counts_after_losses_at, se), {}
    for one in runtime.db.read(transformations.every) if counts else ():
        if one.id in counts and _may_copy_to(stored_packer(runtime, one), se):
            found[one.name] = counts[one.id]
    return found


def _may_copy_to(packer: Packer | ConfigError, se: str) -> bool:
    return isinstance(packer, ConfigError) or se in (packer.copies_to() or [se])


def by_name(runtime: Runtime, counts: Mapping[Id, int]) -> dict[str, int]:
    return {one.name: counts[one.id] for one in runtime.db.read(transformations.every) if counts.get(one.id)}


def within(span: tuple[str, str], lfns: Sequence[str]) -> Sequence[str]:
    """Return the part of the sorted `lfns` that a transformation may have, given its first and last LFN."""
    return lfns[bisect_left(lfns, span[0]) : bisect_right(lfns, span[1])]


class _Review:
    """One batch of the queue.

    A policy answers for all its files. Any other transformation has made its copies once, and others may free them
    since, so it answers only for the files that have lost a copy where it puts them.
    """

    def __init__(self, runtime: Runtime, session: Session, changed: Sequence[str], harmed: Collection[str]) -> None:
        self._runtime, self._session, self._changed, self._harmed = runtime, session, changed, harmed
        self._losses = session.read(losses.dates, changed)
        self._unmet = session.read(unmet_goals.among, changed)

    def judge_for_everyone(self) -> None:
        read = self._session.read
        everyone = [one for one in read(transformations.every) if one.status in HAVE_GOALS]
        concerned = [one for one in everyone if one.is_policy or self._losses or one.id in self._unmet]
        spans, unheld = read(inputs.spans, [one.id for one in concerned]), self._unheld()
        for transformation in (one for one in concerned if one.id in spans):
            tid, context = transformation.id, RuntimeContext(self._runtime, transformation)
            own = within(spans[tid], self._changed)
            if not (own or self._losses):
                continue
            known = self._unmet.get(tid, set())
            judged, problems = self._audit(context, spans[tid], own if transformation.is_policy else known)
            problems |= unheld.get(tid, {})
            if lfns := {*problems, *known, *context.broken(judged.difference(self._changed))}:
                shortfalls = shortfalls_of(context, problems, self._harmed)
                self._session.write(save_shortfalls, tid, lfns, shortfalls)

    def _audit(
        self, context: RuntimeContext, span: tuple[str, str], lfns: Collection[str]
    ) -> tuple[set[str], dict[str, Reason | str]]:
        """Judge `lfns`, and the files that a loss bears on. Return all those, and what is wrong with each."""
        packer = stored_packer(self._runtime, context.transformation)
        asked, lost = set(lfns), self._lost(packer, span)
        judged, standing = {*asked, *lost}, list[Input]()
        broken = context.broken(judged)
        for lfn, some in context.inputs_for(judged).items():
            latest, processed = some[-1], [input_ for input_ in some if input_.status is InputStatus.PROCESSED]
            if latest.status is InputStatus.NOT_PROCESSED:  # to skip a file that came round accepts its loss
                continue
            if processed:
                if lfn in asked or lfn in broken or lost[lfn] >= processed[-1].fed:
                    standing.append(processed[-1])
            elif context.transformation.is_policy:  # it may have made its copies, and wait for years to be freed
                has_lost_a_copy = lfn in lost and lost[lfn] >= latest.fed
                if lfn in broken or (has_lost_a_copy and latest.status is not InputStatus.PROBLEMATIC):
                    standing.append(latest)
        return judged, problems_of(context, packer, still_selected(self._runtime, context.transformation, standing))

    def _lost(self, packer: Packer | ConfigError, span: tuple[str, str]) -> dict[str, datetime]:
        """Return when each input in the span last lost a copy of the kind that the packer makes."""
        lost: dict[str, datetime] = {}
        for lfn, dates in self._losses.items():
            if latest := max((at for se, at in dates.items() if _may_copy_to(packer, se)), default=None):
                for source in [lfn] if isinstance(packer, ConfigError) else packer.sources_of(lfn):
                    if span[0] <= source <= span[1]:
                        lost[source] = max(latest, lost.get(source, latest))
        return lost

    def _unheld(self) -> dict[Id, dict[str, Reason | str]]:
        """Return the files that have lost a copy which a live staging request holds, by transformation."""
        suspects = {*self._losses, *chain.from_iterable(self._unmet.values())}
        holds = self._session.read(self._runtime.holds.every_live_hold, suspects, clock.now())
        found = defaultdict[Id, dict[str, Reason | str]](dict)
        files = self._runtime.catalogue.files({lfn for lfn, *_ in holds})
        for lfn, se, _, tid in holds:
            if lfn in files and se not in files[lfn].good:
                found[tid][lfn] = Why.STAGED_COPY_LOST(lfn=lfn, se=se)
        return found


def stored_packer(runtime: Runtime, transformation: Transformation) -> Packer | ConfigError:
    try:
        return runtime.stored_definition(transformation).packer
    except ConfigError as error:
        return error


def still_selected(runtime: Runtime, transformation: Transformation, some: Sequence[Input]) -> Sequence[Input]:
    """Leave out the inputs whose files have lost the tags for which they were fed."""
    with suppress(ConfigError):  # whoever asks its packer reports that
        if some and (feeder := runtime.stored_definition(transformation).feeder).is_selective:
            selected = feeder.selected(RuntimeContext(runtime, transformation), {input_.lfn for input_ in some})
            return [input_ for input_ in some if input_.lfn in selected]
    return some


def problems_of(
    context: RuntimeContext, packer: Packer | ConfigError, some: Sequence[Input]
) -> dict[str, Reason | str]:
    """Ask the packer which of these inputs' files do not meet its goals."""
    try:
        if isinstance(packer, ConfigError):
            raise packer
        return dict(packer.unmet_goals(context, some) if some else ())
    except UnavailableError:
        raise
    except Exception as error:  # one plugin's bug must not hide what the others have lost
        log.exception("cannot check the goals of %s", context.transformation.name)
        return {input_.lfn: Why.GOALS_UNCHECKED(lfn=input_.lfn, error=error) for input_ in some}


def shortfalls_of(
    context: RuntimeContext, problems: Mapping[str, Reason | str], new: Collection[str]
) -> dict[str, Shortfall]:
    files = context.catalogue.files(problems)
    return {
        lfn: Shortfall(problem, len(files[lfn].good) if lfn in files else 0, lfn in new)
        for lfn, problem in problems.items()
    }


def save_shortfalls(tx: Tx, tid: Id, lfns: Collection[str], shortfalls: Mapping[str, Shortfall]) -> None:
    if transformations.lock(tx, tid).status in HAVE_GOALS:
        unmet_goals.save(tx, tid, lfns, shortfalls)


def log_losses(runtime: Runtime, session: Session) -> None:
    while page := session.read(losses.unlogged):
        files, alike = runtime.catalogue.files({loss.lfn for loss in page}), defaultdict(list)
        for loss in page:
            alike[loss.se, loss.state].append(loss.lfn)
        for (se, state), lfns in alike.items():
            session.write(_log_losses, se, state.lower(), lfns, files)


def _log_losses(tx: Tx, se: str, state: str, lfns: Sequence[str], files: Mapping[str, File]) -> None:
    transformations.log(
        tx, INSTALLATION, f"found {counted(len(lfns), 'copy')} {state} at {se}, starting with {lfns[0]}"
    )
    known = [files[lfn] for lfn in lfns if lfn in files]
    effects = [Effect(file.lfn, se, False, file.size, file.checksum, clock.now()) for file in known]
    chunk = Chunk(tx, INSTALLATION, SYSTEM)
    chunk.add(Origin(clock.new_id(), "", SYSTEM), f"{FOUND} {state}", [], Outcome(effects=effects, files=files))
    chunk.save()
    losses.mark_logged(tx, se, lfns)


def wake_waiters(runtime: Runtime, lfns: Collection[str]) -> None:
    """Make the inputs that wait for these files due now. An input that is missed is still packed when it falls due."""
    # A copy may have been lost while its file was in a parcel, when no goal was there to be broken yet.
    if runtime.db.read(unmet_goals.may_have, lfns) or runtime.db.read(losses.dates, lfns):
        runtime.db.write(damage.queue_changes, lfns)
    review_queue(runtime)
    for tid, census in runtime.db.read(counters.censuses).items() if lfns else ():
        if census.waiting:
            runtime.db.write(_wake, tid, lfns)


def _wake(tx: Tx, tid: Id, lfns: Collection[str]) -> None:
    transformations.lock(tx, tid)
    if inputs.wake(tx, tid, lfns):
        transformations.mark_work(tx, tid)


def wake_all(runtime: Runtime) -> None:
    """Have each transformation try all its lanes at its next pack, because something has changed for every file."""
    for tid, census in runtime.db.read(counters.censuses).items():
        if census.waiting:
            runtime.db.write(transformations.mark_work, tid)
