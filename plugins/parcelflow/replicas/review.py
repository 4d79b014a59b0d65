"""Reviewing the files whose copies have changed: logging losses, judging goals, and waking the inputs that wait."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache

from parcelflow.contracts.backend import Effect, Outcome
from parcelflow.contracts.packer import Packer
from parcelflow.database import counters, inputs, losses, transformations
from parcelflow.database.connection import Session
from parcelflow.database.transformations import INSTALLATION, SYSTEM
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id, Timer
from parcelflow.model.errors import ConfigError, UnavailableError
from parcelflow.model.files import File
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Transformation
from parcelflow.model.statuses import WORKING, InputStatus, Status
from parcelflow.model.units import counted
from parcelflow.receipts.writing import FOUND, Chunk, Origin
from parcelflow.replicas import damage
from parcelflow.replicas.damage import Shortfall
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
    @cache
    def packer_of(name: str) -> Packer | ConfigError:
        try:
            return runtime.stored_definition(runtime.transformation(name)).packer
        except ConfigError as error:
            return error

    while not timer.expired and (queued := session.read(damage.queued)):
        log_losses(runtime, session)
        changed, damaged = {lfn for lfn, _ in queued.values()}, {lfn for lfn, is_loss in queued.values() if is_loss}
        for transformation in session.read(transformations.every):
            if transformation.status in HAVE_GOALS:
                context = RuntimeContext(runtime, transformation)
                lfns, problems = _audit(context, packer_of(transformation.name), changed)
                if lfns:
                    session.write(_save, transformation.id, lfns, _shortfalls(context, problems, damaged))
        session.write(damage.dequeue, queued)


def review_everything_unmet(runtime: Runtime) -> None:
    """Check every unmet goal again, in case one has come to hold without our being told."""
    if not runtime.db.read(damage.queued):
        for transformation in runtime.db.read(transformations.every):
            if runtime.db.read(damage.unmet, transformation.id):
                runtime.db.write(damage.queue_unmet, transformation.id)
    review_queue(runtime)


def broken(runtime: Runtime) -> dict[str, int]:
    """Count, for each transformation, the files whose goals no longer hold."""
    everyone: list[Transformation] = runtime.db.read(transformations.every)
    return {t.name: unmet.files for t in everyone if (unmet := runtime.db.read(damage.unmet, t.id))}


def _audit(
    context: RuntimeContext, packer: Packer | ConfigError, changed: Collection[str]
) -> tuple[list[str], dict[str, Reason | str]]:
    """Return the transformation's own files among those that changed, and what is wrong with each."""
    lfns = set(changed) if isinstance(packer, ConfigError) else {s for lfn in changed for s in packer.sources_of(lfn)}
    known, standing = context.inputs_for(lfns), []
    for some in known.values():
        if some[-1].status is not InputStatus.NOT_PROCESSED:  # skipping a file in a later round accepts its loss
            standing += [input_ for input_ in some if input_.status is InputStatus.PROCESSED][-1:]
    try:
        if isinstance(packer, ConfigError):
            raise packer
        return list(known), dict(packer.unmet_goals(context, standing) if standing else ())
    except UnavailableError:
        raise
    except Exception as error:  # one plugin's bug must not hide what the others have lost
        log.exception("cannot check the goals of %s", context.transformation.name)
        return list(known), {i.lfn: Why.GOALS_UNCHECKED(lfn=i.lfn, error=error) for i in standing}


def _shortfalls(
    context: RuntimeContext, problems: Mapping[str, Reason | str], damaged: Collection[str]
) -> dict[str, Shortfall]:
    files = context.catalogue.files(problems)
    return {
        lfn: Shortfall(problem, len(files[lfn].good) if lfn in files else 0, lfn in damaged)
        for lfn, problem in problems.items()
    }


def _save(tx: Tx, tid: Id, lfns: Collection[str], shortfalls: Mapping[str, Shortfall]) -> None:
    if transformations.lock(tx, tid).status in HAVE_GOALS:
        damage.set_unmet(tx, tid, lfns, shortfalls)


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
    if lfns:
        # A copy may have been lost while its file was in a parcel, when no goal was there to be broken yet.
        if runtime.db.read(damage.may_be_unmet, lfns) or runtime.db.read(losses.dates, lfns):
            runtime.db.write(damage.queue_changes, lfns)
            review_queue(runtime)
        for tid, census in runtime.db.read(counters.censuses).items():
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
