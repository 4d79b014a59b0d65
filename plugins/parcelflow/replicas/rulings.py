"""A person's word on copies: `lost` says that they are gone, and `resolve` which is right. No file is touched."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from typing import NamedTuple

from parcelflow.contracts.backend import Effect, Outcome
from parcelflow.database import bundles, claims, elements, losses, marks, transformations, unmet_goals
from parcelflow.database.connection import Session
from parcelflow.database.transformations import INSTALLATION
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.batching import batched
from parcelflow.model.clock import Id, Timer
from parcelflow.model.errors import StorageError, UsageError
from parcelflow.model.files import Evidence, File, Replica, ReplicaState, names_at
from parcelflow.model.reason_codes import Why
from parcelflow.model.units import counted
from parcelflow.protocols.base import Storage
from parcelflow.receipts.writing import CONFIRMED, LOST, Chunk, Origin
from parcelflow.replicas import damage, review
from parcelflow.replicas.inspection import Inspection
from parcelflow.replicas.review import wake_waiters
from parcelflow.runtime import Runtime

_FILES_AT_ONCE = 100


class DeclaredLoss(NamedTuple):
    unregistered: int
    not_there: int  # listed, but the catalogue had no such replica
    no_copy_left: int
    broken: dict[str, int]  # for how many of the files each transformation's goals no longer hold


def lost(runtime: Runtime, se: str, lfns: Iterable[str] | None, orphaned: Callable[[str], None]) -> DeclaredLoss:
    """Unregister these copies, or else all at `se` and its id. `orphaned` gets each file that has none left."""
    runtime.require_se_ever(se)
    if lfns is None:
        _refuse_if_irreparable(runtime, se)
    catalogue, unregistered, listed, orphans = runtime.catalogue, 0, 0, 0

    def unregister(some: list[str], session: Session) -> tuple[int, list[str]]:
        review.log_losses(runtime, session)  # what was found before must stand before this
        files = catalogue.files(some).values()
        there = [file for file in files if se in file.replicas]
        session.write(_note_loss, runtime, se, there)  # first, so that a crash cannot hide it
        catalogue.unregister(se, [file.lfn for file in there])
        review.review_under_lock(runtime, session, Timer(math.inf))
        return len(there), [file.lfn for file in files if set(file.good) <= {se}]

    for some in batched(_all_at(runtime, se) if lfns is None else lfns):
        count, alone = runtime.db.locked(review.LOCK, partial(unregister, some))
        wake_waiters(runtime, some)
        runtime.progress("copies unregistered", count)
        for lfn in alone:
            orphaned(lfn)
        unregistered, listed, orphans = unregistered + count, listed + len(some), orphans + len(alone)
    if lfns is None:
        runtime.db.write(elements.forget, se)
        runtime.db.write(bundles.forget_all, se)
    message = f"declared {counted(unregistered, 'replica')} lost at {se}" + (
        ", and forgot its id" if lfns is None else ""
    )
    runtime.db.write(transformations.log, INSTALLATION, message, runtime.author)
    return DeclaredLoss(unregistered, listed - unregistered, orphans, review.broken_by_losses_at(runtime, se))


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
    return (file.lfn for files in catalogue.find_every_version(under, [se]) for file in files)


def _note_loss(tx: Tx, runtime: Runtime, se: str, files: Sequence[File]) -> None:
    if files:
        author = runtime.author
        chunk, left = Chunk(tx, INSTALLATION, author), {file.lfn: file.without([se]) for file in files}
        by_outcome = defaultdict(list)
        for file in files:
            outcome = LOST if file.replicas[se].is_present and not file.replicas[se].is_faulty else CONFIRMED
            by_outcome[outcome].append(Effect(file.lfn, se, False, file.size, file.checksum, clock.now()))
        for outcome, effects in by_outcome.items():
            chunk.add(Origin(clock.new_id(), "", author), outcome, [], Outcome(effects=effects, files=left))
        chunk.save()
        runtime.holds.note_settled(tx, [], [(file.lfn, se) for file in files])
        losses.confirm(tx, se, left)
        damage.queue_losses(tx, left)


class Resolution(NamedTuple):
    resolved: int
    left: int
    condemned: int  # copies that had been verified, and are corrupt now
    retried: int  # inputs that were in quarantine
    broken: dict[str, int]  # for how many of the files each transformation's goals no longer hold


def resolve(
    runtime: Runtime,
    lfns: Iterable[str],
    trusted: str,
    leave: Callable[[str, str], None],
    retry: Callable[[Sequence[str]], int],
    *,
    even_if_corrupt: bool,
) -> Resolution:
    """Read every copy, and mark those unlike the one at `trusted` as corrupt.

    `leave` gets each file that is left, and why. `retry` takes the others' inputs out of quarantine, and counts them.
    """
    runtime.require_se(trusted)
    catalogue, resolved, left, condemned, retried = runtime.catalogue, 0, 0, 0, 0
    if not catalogue.registers_sightings:
        raise UsageError(
            f"on {runtime.installation.backend.type}, the catalogue's checksum decides; correct the entry there"
        )
    broken = Counter[Id]()
    for some in batched(lfns, _FILES_AT_ONCE):
        storage, files = cache(runtime.open_storage), catalogue.files(some)
        storage(trusted)
        for se, expected in runtime.storages.expected.items():
            expected.add(names_at(files.values(), se))
        problems, entries = {lfn: "the catalogue does not know it" for lfn in some if lfn not in files}, {}
        for lfn, file in files.items():
            try:
                entries[lfn] = _as_at(trusted, file, storage, even_if_corrupt=even_if_corrupt)
            except StorageError as error:
                problems[lfn] = str(error)
        problems |= runtime.db.locked(claims.LOCK, partial(_store, runtime, files, entries))
        for lfn, entry in entries.items():
            for se in entry.conflicting:
                problems.setdefault(lfn, f"its copy at {se} has been written to too, and cannot be read; look at it")
        for lfn, problem in problems.items():
            leave(lfn, problem)
        if done := [lfn for lfn in entries if lfn not in problems]:
            message = f"trusted {trusted} for {counted(len(done), 'file')}, starting with {done[0]}"
            runtime.db.write(transformations.log, transformations.INSTALLATION, message, runtime.author)
            condemned += sum(_condemned(files[lfn], entries[lfn]) for lfn in done)
            wake_waiters(runtime, done)
            retried += retry(done)
            broken.update({tid: len(lfns) for tid, lfns in runtime.db.read(unmet_goals.among, done).items()})
        runtime.progress("files read", len(some))
        resolved, left = resolved + len(done), left + len(problems)
    return Resolution(resolved, left, condemned, retried, review.by_name(runtime, broken))


def _as_at(trusted: str, file: File, storage: Callable[[str], Storage], *, even_if_corrupt: bool) -> File:
    """Return the file's entry as it is if the bytes at `trusted` are right."""
    if not (stat := storage(trusted).look(file.name_at(trusted))):
        raise StorageError(trusted, Why.MISSING(se=trusted))
    if storage(trusted).is_offline(file.name_at(trusted)):
        raise StorageError(trusted, Why.TRUSTS_OFFLINE(se=trusted))
    (inspection := Inspection(file)).read_through(storage(trusted), stat)
    checksums, seen = inspection.sightings[-1].checksums, inspection.file.replicas[trusted]
    if seen.is_faulty and seen.evidence is not Evidence.REJECTED and not even_if_corrupt:
        raise StorageError(trusted, Why.TRUSTS_CORRUPT(se=trusted))
    own = seen._replace(state=ReplicaState.GOOD, evidence=Evidence.VERIFIED, checked=clock.now())
    truth = file._replace(replicas={trusted: own._replace(modified=stat.modified, stamp=stat.stamp)})
    if is_new := file.differs_from(stat.size, checksums):
        old, new = file.permissions, stat.permissions
        permissions = old.within(new) if old and new else old or new
        truth = truth._replace(size=stat.size, created=max(file.created, stat.modified), permissions=permissions)
        truth = truth._replace(modified=stat.modified, nanoseconds=stat.nanoseconds)
    truth = truth.with_checksums(checksums if is_new else checksums.plus(file.checksums))
    replicas = {se: _judge(truth, file, se, storage) for se in file.replicas if se != trusted} | dict(truth.replicas)
    if is_new:  # it counts as having arrived now
        good = {se: replica for se, replica in replicas.items() if replica.state is ReplicaState.GOOD}
        replicas |= {se: replica._replace(registered=clock.now()) for se, replica in good.items()}
    return truth._replace(replicas=replicas)


def _is_new_version(old: File, new: File) -> bool:
    return old.differs_from(new.size, new.checksums)


def _condemned(old: File, new: File) -> int:
    return sum(old.replicas[se].verified and new.replicas[se].state is ReplicaState.CORRUPT for se in old.good)


def _judge(truth: File, file: File, se: str, storage: Callable[[str], Storage]) -> Replica:
    """Return the copy at `se` as good if it is the `truth`, and otherwise as ruled against.

    One that cannot be read is judged by what was known of it. If it has been written to since, it is a new conflict.
    """
    old, stat, is_read = file.replicas[se], None, False
    inspection = Inspection(truth.with_replica(se, old._replace(state=ReplicaState.GOOD, evidence=Evidence.LISTED)))
    with suppress(StorageError):
        if not (stat := inspection.look(storage(se))):
            return old._replace(state=ReplicaState.LOST)
        inspection.read_through(storage(se), stat)
        is_read = True
    seen = inspection.file.replicas[se]
    if is_read:
        by_former_checksums = file.after(inspection.sightings[-1]._replace(listed=None), clock.now()).replicas[se]
        return seen if se in inspection.file.good else _rejected(seen, by_former_checksums)
    if stat and old.stamp and (stat.size, stat.modified) != (old.size, old.modified):
        return seen._replace(state=ReplicaState.CONFLICTING)
    if (se in file.good and not _is_new_version(file, truth)) or not old.is_present:
        return old
    return _rejected(seen if stat else old, old)


def _rejected(replica: Replica, before: Replica) -> Replica:
    """A later ruling may take this one back, so what was known of rot is kept."""
    has_rotted = before.state is ReplicaState.CORRUPT and before.evidence is not Evidence.REJECTED
    return replica._replace(state=ReplicaState.CORRUPT, evidence=Evidence.ROTTEN if has_rotted else Evidence.REJECTED)


def _store(runtime: Runtime, read: Mapping[str, File], entries: Mapping[str, File], session: Session) -> dict[str, str]:
    """Store the entries under the pack lock, so that no parcel is made from the old ones. Return why any was left."""
    problems = {
        lfn: f"{claim.transformation} has it in a parcel; try again when that has ended"
        for lfn, claim in session.read(claims.on, entries).items()
    }
    changes = [(read[lfn], entry) for lfn, entry in entries.items() if lfn not in problems]
    renewed = [old.lfn for old, new in changes if _is_new_version(old, new)]
    session.write(marks.forget, runtime.installation.consumers, renewed)
    stale = runtime.catalogue.replace(changes)
    return problems | dict.fromkeys(stale, "its entry changed while it was read; try again")
