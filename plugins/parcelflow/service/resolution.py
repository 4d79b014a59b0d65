"""`resolve`: where a file's copies differ, a person says whose bytes are right. No file is touched."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

from parcelflow.core import goals, quarantine
from parcelflow.core.runtime import Runtime
from parcelflow.core.steps import pack
from parcelflow.core.wake import wake_waiters
from parcelflow.database import claims, marks, transformations
from parcelflow.database.connection import Session
from parcelflow.model import clock
from parcelflow.model.batching import batched
from parcelflow.model.errors import StorageError, UsageError
from parcelflow.model.files import File, Replica, ReplicaState
from parcelflow.model.reason_codes import Why
from parcelflow.model.units import counted
from parcelflow.protocols.base import Storage

_FILES_AT_ONCE = 100


class Resolution(NamedTuple):
    resolved: int
    left: int
    condemned: int  # copies that had been verified, and are corrupt now
    retried: int  # inputs that were in quarantine
    broken: dict[str, int]  # for how many files each transformation's goals no longer hold


def resolve(runtime: Runtime, lfns: Iterable[str], trusted: str, leave: Callable[[str, str], None]) -> Resolution:
    """Read every copy, and mark those unlike the one at `trusted` as corrupt. `leave` gets each file left, and why."""
    runtime.require_se(trusted)
    catalogue, resolved, left, condemned, retried = runtime.catalogue, 0, 0, 0, 0
    if not catalogue.registers_sightings:
        raise UsageError(
            f"on {runtime.installation.backend.type}, the catalogue's checksum decides; correct the entry there"
        )
    for some in batched(lfns, _FILES_AT_ONCE):
        storage, files = cache(runtime.open_storage), catalogue.files(some)
        storage(trusted)
        for se, expected in runtime.storages.expected.items():
            expected.add(lfn for lfn, file in files.items() if se in file.replicas)
        problems, entries = {lfn: "the catalogue does not know it" for lfn in some if lfn not in files}, {}
        for lfn, file in files.items():
            try:
                entries[lfn] = _as_at(trusted, file, storage)
            except StorageError as error:
                problems[lfn] = str(error)
        problems |= runtime.db.locked(pack.LOCK, partial(_store, runtime, files, entries))
        for lfn, problem in problems.items():
            leave(lfn, problem)
        if done := [lfn for lfn in entries if lfn not in problems]:
            message = f"trusted {trusted} for {counted(len(done), 'file')}, starting with {done[0]}"
            runtime.db.write(transformations.log, transformations.INSTALLATION, message, runtime.author)
            condemned += sum(_condemned(files[lfn], entries[lfn]) for lfn in done)
            retried += _let_go_on(runtime, done)
        runtime.progress("files read", len(some))
        resolved, left = resolved + len(done), left + len(problems)
    goals.review(runtime)
    return Resolution(resolved, left, condemned, retried, goals.broken(runtime))


def _as_at(trusted: str, file: File, storage: Callable[[str], Storage]) -> File:
    if not storage(trusted).look(file.lfn):
        raise StorageError(trusted, Why.MISSING(se=trusted))
    (checksum, stat), now = storage(trusted).checksum(file.lfn), clock.now()
    listed = file.replicas.get(trusted, Replica(registered=now))
    replicas = {trusted: Replica(ReplicaState.GOOD, listed.registered, stat.modified, stat.stamp, verified=True)}
    truth = File(file.lfn, stat.size, checksum, file.created, {})
    for se, old in file.replicas.items():
        if se != trusted:
            replicas[se] = _judge(truth, file, se, old, storage)
    if _is_new_version(file, truth):  # it counts as having arrived now
        replicas |= {se: r._replace(registered=now) for se, r in replicas.items() if r.state is ReplicaState.GOOD}
    return truth._replace(replicas=replicas)


def _is_new_version(old: File, new: File) -> bool:
    return new.size != old.size or old.checksum not in (None, new.checksum)


def _condemned(old: File, new: File) -> int:
    return sum(old.replicas[se].verified and new.replicas[se].state is ReplicaState.CORRUPT for se in old.good)


def _judge(truth: File, file: File, se: str, old: Replica, storage: Callable[[str], Storage]) -> Replica:
    with suppress(StorageError):
        if not (stat := storage(se).look(file.lfn)):
            return old._replace(state=ReplicaState.LOST)
        if se in file.good and storage(se).is_offline(file.lfn) and not _is_new_version(file, truth):
            kept, _ = storage(se).checksum_without_recall(file.lfn, is_trusted=True)
            if stat.size == truth.size and kept in (None, truth.checksum):
                return old
        checksum, stat = storage(se).checksum(file.lfn) if stat.size == truth.size else (None, stat)
        state = ReplicaState.GOOD if (stat.size, checksum) == (truth.size, truth.checksum) else ReplicaState.CORRUPT
        return Replica(state, old.registered, stat.modified, stat.stamp, verified=True)
    # It cannot be read now. Unless it is known to be right, it is bad until it has been read.
    unchanged = (file.size, file.checksum) == (truth.size, truth.checksum)
    if old.state is ReplicaState.LOST or (unchanged and old.state is ReplicaState.GOOD):
        return old
    return old._replace(state=ReplicaState.CORRUPT, stamp="", verified=False)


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


def _let_go_on(runtime: Runtime, lfns: Sequence[str]) -> int:
    wake_waiters(runtime, lfns)
    working = [other.name for other in runtime.db.read(transformations.every) if other.may_work]
    return sum(quarantine.retry(runtime, name, quarantine.Selection(lfns), runtime.author) for name in working)
