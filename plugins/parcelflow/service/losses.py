"""`lost`: a person says that copies are gone. No storage is touched."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import NamedTuple

from parcelflow.contracts.backend import Effect, Outcome
from parcelflow.core import goals, loss_log
from parcelflow.core.runtime import Runtime
from parcelflow.core.wake import wake_waiters
from parcelflow.database import damage, elements, losses, transformations
from parcelflow.database.connection import Session
from parcelflow.database.transformations import INSTALLATION
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.batching import batched
from parcelflow.model.clock import Timer
from parcelflow.model.errors import StorageError, UsageError
from parcelflow.model.files import File, ReplicaState
from parcelflow.model.units import counted
from parcelflow.receipts.writing import CONFIRMED, LOST, Chunk, Origin
from parcelflow.staging import queries


class Loss(NamedTuple):
    unregistered: int
    not_there: int  # listed, but the catalogue had no such replica
    no_copy_left: int
    broken: dict[str, int]  # for how many files each transformation's goals no longer hold


def lost(runtime: Runtime, se: str, lfns: Iterable[str] | None, orphaned: Callable[[str], None]) -> Loss:
    """Unregister these copies, or else all at `se` and its id. `orphaned` gets each file that has none left."""
    runtime.require_se_ever(se)
    if lfns is None:
        _refuse_if_irreparable(runtime, se)
    catalogue, unregistered, listed, orphans = runtime.catalogue, 0, 0, 0

    def unregister(some: list[str], session: Session) -> tuple[int, list[str]]:
        loss_log.write_up(runtime, session)  # what was found before must stand before this
        files = catalogue.files(some).values()
        there = [file for file in files if se in file.replicas]
        session.write(_note_loss, se, there, runtime.author)  # first, so that a crash cannot hide it
        catalogue.unregister(se, [file.lfn for file in there])
        goals.review_under_lock(runtime, session, Timer(math.inf))
        return len(there), [file.lfn for file in files if set(file.good) <= {se}]

    for some in batched(_all_at(runtime, se) if lfns is None else lfns):
        count, alone = runtime.db.locked(goals.LOCK, partial(unregister, some))
        wake_waiters(runtime, some)
        runtime.progress("copies unregistered", count)
        for lfn in alone:
            orphaned(lfn)
        unregistered, listed, orphans = unregistered + count, listed + len(some), orphans + len(alone)
    if lfns is None:
        runtime.db.write(elements.forget, se)
    message = f"declared {counted(unregistered, 'replica')} lost at {se}" + (
        ", and forgot its id" if lfns is None else ""
    )
    runtime.db.write(transformations.log, INSTALLATION, message, runtime.author)
    return Loss(unregistered, listed - unregistered, orphans, goals.broken(runtime))


def first_registered_after(runtime: Runtime, se: str, lfns: Iterable[str] | None, moment: datetime) -> str | None:
    """Return one of these files, or else of all, whose copy at `se` is newer than what a person saw at `moment`."""
    runtime.require_se_ever(se)
    for some in batched(_all_at(runtime, se) if lfns is None else lfns):
        for file in runtime.catalogue.files(some).values():
            if se in file.good and (file.replicas[se].registered or moment) > moment:
                return file.lfn
    return None


def damaged(runtime: Runtime, se: str, after: str = "") -> Iterator[tuple[str, ReplicaState]]:
    """Yield the files whose copies at `se` were found missing, corrupt or in conflict, in the order of their names."""
    while lfns := runtime.db.read(damage.at, se, after):
        states, after = runtime.db.read(damage.states, [se], lfns), lfns[-1]
        yield from ((lfn, states[lfn, se]) for lfn in lfns if (lfn, se) in states)


def _refuse_if_irreparable(runtime: Runtime, se: str) -> None:
    """Refuse to empty another system's catalogue of an SE that answers. A scan can undo that only in our own."""
    if not runtime.catalogue.registers_sightings and se in runtime.installation.storage:
        with suppress(StorageError):
            runtime.open_storage(se)
            raise UsageError(
                f"{se} still answers, and this would take all its copies out of the "
                f"{runtime.installation.backend.type} catalogue; if you mean that, ban it first"
            )


def _all_at(runtime: Runtime, se: str) -> Iterator[str]:
    catalogue, element = runtime.catalogue, runtime.installation.storage.get(se)
    under = element.lfn_prefix if element and not catalogue.registers_sightings else "/"
    return (file.lfn for files in catalogue.find(under, [se]) for file in files)


def _note_loss(tx: Tx, se: str, files: Sequence[File], author: str) -> None:
    if files:
        chunk, left = Chunk(tx, INSTALLATION, author), {file.lfn: file.without([se]) for file in files}
        by_outcome = defaultdict(list)
        for file in files:
            outcome = CONFIRMED if file.replicas[se].state in (ReplicaState.LOST, ReplicaState.CORRUPT) else LOST
            by_outcome[outcome].append(Effect(file.lfn, se, False, file.size, file.checksum, clock.now()))
        for outcome, effects in by_outcome.items():
            chunk.add(Origin(clock.new_id(), "", author), outcome, [], Outcome(effects=effects, files=left))
        chunk.save()
        queries.unmark_temporary(tx, [(file.lfn, se) for file in files])
        losses.confirm(tx, se, left)
        damage.queue_losses(tx, left)
