"""Taking a file that has changed on as a new version. One transaction does it, and no file on storage is touched."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from parcelflow.config.definition import Definition
from parcelflow.contracts.feeder import Candidate
from parcelflow.database import claims, inputs, marks, transformations, versions
from parcelflow.database.connection import Session
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id, Timer
from parcelflow.model.descriptors import DELIVERED_AGAIN, RESERVED_KEYS, without
from parcelflow.model.errors import ConfigError, StorageError
from parcelflow.model.files import Evidence, File, OldVersion, Replica, ReplicaState, Stat
from parcelflow.model.lfn import lfn_problem, version_at, version_name
from parcelflow.model.locations import typed_name
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Input, Transformation
from parcelflow.model.results import StepResult
from parcelflow.model.statuses import INPUT_MOVES, InputStatus
from parcelflow.model.units import counted
from parcelflow.replicas import damage, store
from parcelflow.replicas.inspection import Inspection
from parcelflow.replicas.review import wake_waiters
from parcelflow.runtime import Runtime
from parcelflow.runtime.context import RuntimeContext

_TICK = timedelta(microseconds=1)
_LAG = timedelta(milliseconds=10)  # by which the times that Linux gives to files may trail its clock
_ENDED_BY_A_VERSION = {why.name for why in (Why.CONFLICT, Why.REWRITTEN, Why.CHANGED, Why.OTHER_SIZE, Why.OTHER_BYTES)}
"""An input may have been quarantined for these before its feeder took versions."""


def working(runtime: Runtime) -> Iterator[tuple[Transformation, Definition]]:
    """Yield the transformations that may still work, with the definitions that they last ran with."""
    for transformation in runtime.db.read(transformations.every):
        with suppress(ConfigError):
            if transformation.may_work and transformation.definition:
                yield transformation, runtime.stored_definition(transformation)


def covered(runtime: Runtime, tid: Id, definition: Definition, lfns: Collection[str]) -> list[str]:
    """Return those of the files whose changes the transformation takes as versions."""
    latest = runtime.db.read(inputs.latest, tid, [*filter(definition.feeder.wants, lfns)])
    return [input_.lfn for input_ in latest if input_.status is not InputStatus.NOT_PROCESSED]


def ask_about_the_rest(runtime: Runtime) -> None:
    """Turn into conflicts the changes that no transformation takes as versions any more, or that none can."""
    for se in runtime.db.read(versions.elements_with_changes):
        takers = [
            (one, its) for one, its in working(runtime) if its.feeder.versioning and its.feeder.versioning.se == se
        ]
        after = ""
        while page := runtime.db.read(versions.changed_at, se, after):
            after, taken = max(page), {lfn for one, its in takers for lfn in covered(runtime, one.id, its, page)}
            rest = [lfn for lfn in page if lfn not in taken or lfn_problem(version_name(lfn, version_at(clock.now())))]
            if rest:
                runtime.db.write(store.edit, rest, partial(_as_conflict, se))
                wake_waiters(runtime, rest)


def _as_conflict(se: str, file: File) -> File:
    if se not in file.changed:
        return file
    return file.with_replica(se, file.replicas[se]._replace(state=ReplicaState.CONFLICTING, versioned=False))


@dataclass
class Taker:
    runtime: Runtime
    transformation: Transformation
    definition: Definition
    se: str

    def run(self, timer: Timer) -> tuple[StepResult, list[Reason]]:
        """Take on the finished changes, and name some files that have not settled for longer than `stuck_after`."""
        runtime, result, unsettled, after = self.runtime, StepResult(), list[Reason](), ""
        while not timer.expired and (page := runtime.db.read(versions.changed_at, self.se, after)):
            after, own = max(page), covered(runtime, self.transformation.id, self.definition, page)
            stats = self._finished(own) if own else {}
            if taken := runtime.db.locked(claims.LOCK, partial(self._take, stats)) if stats else []:
                wake_waiters(runtime, taken)
                size = sum(stats[lfn].size for lfn in taken)
                result += StepResult(inputs_fed=len(taken), bytes_fed=size, versions_taken=len(taken))
            late = (lfn for lfn in {*own}.difference(taken) if clock.now() - page[lfn] > self.definition.stuck_after)
            unsettled += [Why.UNSETTLED(lfn=lfn, se=self.se) for lfn in sorted(late)[: not unsettled]]
        return result, unsettled

    def _finished(self, lfns: Sequence[str]) -> dict[str, Stat]:
        """Look at the changed copies again, and return those that are finished. One may be as it was before."""
        context = RuntimeContext(self.runtime, self.transformation)
        files = {lfn: file for lfn, file in context.catalogue.files(lfns).items() if self.se in file.changed}
        stats = context.look(self.se, [file.name_at(self.se) for file in files.values()])
        present = {lfn: stat for lfn, file in files.items() if (stat := stats[file.name_at(self.se)])}
        finished, sightings = self.definition.feeder.finished(context, present), []
        for lfn, file in files.items():
            inspection = Inspection(file, is_scan=True)
            if lfn not in present:
                inspection.see(self.se, None)
            elif lfn in finished and present[lfn].stamp != file.replicas[self.se].stamp:
                with suppress(StorageError):
                    inspection.read(context.storage(self.se))
            sightings += inspection.sightings
        context.catalogue.record(sightings)
        wake_waiters(self.runtime, [sighting.lfn for sighting in sightings])
        return {lfn: present[lfn] for lfn in finished}

    def _take(self, stats: Mapping[str, Stat], session: Session) -> list[str]:
        """The pack lock is held, so no parcel is made from the old entries meanwhile."""
        files = session.read(store.read, stats.keys() - session.read(claims.on, stats).keys())
        earlier, changes = session.read(versions.of, files), []
        for lfn, file in files.items():
            if self.se in file.changed and file.replicas[self.se].stamp == stats[lfn].stamp:
                changes.append((file, *superseded(file, self.se, stats[lfn], earlier.get(lfn, ()), clock.now())))
        return session.write(self._store, changes, [*working(self.runtime)])

    def _store(
        self,
        tx: Tx,
        changes: Sequence[tuple[File, File, File | None]],
        everyone: Sequence[tuple[Transformation, Definition]],
    ) -> list[str]:
        for tid in sorted(one.id for one, _ in everyone):
            transformations.lock(tx, tid)
        stored = {*store.supersede(tx, changes)}
        newest = {new.lfn: new for _, new, _ in changes if new.lfn in stored}
        names = {new.lfn: old.lfn for _, new, old in changes if old and new.lfn in stored}
        versions.note_taken(tx, self.transformation.id, self.se, {names[lfn]: newest[lfn].created for lfn in names})
        marks.rename(tx, names)
        marks.forget(tx, self.runtime.installation.consumers, newest)
        staged = self.runtime.holds.note_versions(tx, names)
        for one, its in everyone:
            if its.feeder.takes_requests or its.feeder.type == "releases":
                _hand_over(tx, one.id, staged.get(one.id, {}) if its.feeder.takes_requests else names)
            elif one.id == self.transformation.id or (one.is_open_ended and its.packer.keeps_versions):
                _feed_again(tx, one.id, newest, names if its.packer.keeps_versions else {})
        damage.queue_changes(tx, [*names.values()])
        if newest:
            message = f"took on new versions of {counted(len(newest), 'file')}, starting with {min(newest)}"
            transformations.log(tx, self.transformation.id, message)
        return sorted(newest)


def superseded(
    file: File, se: str, stat: Stat, earlier: Sequence[OldVersion], now: datetime
) -> tuple[File, File | None]:
    """Return the entries of the new version, which looks like `stat` at `se`, and of the old one if a copy is left.

    The old copies keep their places on storage. The new version began at its last change, which no `mv` sets back.
    """
    began = max([file.created, *(version.until for version in earlier)])
    name = version_name(file.lfn, version_at(began))
    created, first = max(min(stat.last_touched + _LAG, now), began + _TICK), file.first_created or file.created
    replica = Replica(ReplicaState.GOOD, now, stat.modified, stat.stamp, Evidence.SEEN, now, found=True, versioned=True)
    new = File.first_seen(file.lfn, stat)._replace(created=created, replicas={se: replica}, first_created=first)
    new = new._replace(modified=stat.modified, nanoseconds=stat.nanoseconds, permissions=stat.permissions)
    copies = {other: _as_old(file, other, name) for other in file.replicas if other != se}
    has_copy = any(copy.is_present for copy in copies.values())
    return new, file._replace(lfn=name, created=began, replicas=copies, first_created=first) if has_copy else None


def _as_old(file: File, se: str, name: str) -> Replica:
    replica = file.replicas[se]
    is_at_home = file.name_at(se) == typed_name(name, file.type)
    state = ReplicaState.CONFLICTING if replica.state is ReplicaState.CHANGED else replica.state
    return replica._replace(state=state, location=None if is_at_home else file.name_at(se), versioned=False)


def _hand_over(tx: Tx, tid: Id, names: Mapping[str, str]) -> list[Input]:
    """Give the inputs of files to their old versions, for which they were fed. Return them under their former names."""
    some = inputs.for_lfns(tx, tid, names)
    _retry(tx, tid, some)
    inputs.rename(tx, tid, some, names)
    if inputs.wake(tx, tid, names.values()):
        transformations.mark_work(tx, tid)
    return some


def _feed_again(tx: Tx, tid: Id, newest: Mapping[str, File], names: Mapping[str, str]) -> None:
    """Give the new versions inputs. A file that the transformation has skipped stays skipped."""
    latest = [one for one in inputs.latest(tx, tid, newest) if one.status is not InputStatus.NOT_PROCESSED]
    _hand_over(tx, tid, {input_.lfn: names[input_.lfn] for input_ in latest if input_.lfn in names})
    _retry(tx, tid, [input_ for input_ in latest if input_.lfn not in names])
    candidates = []
    for input_ in latest:
        file, descriptor = newest[input_.lfn], without(input_.descriptor, RESERVED_KEYS)
        if input_.lfn not in names and INPUT_MOVES.is_final(input_.status):
            descriptor[DELIVERED_AGAIN] = file.created.isoformat()
        if input_.lfn in names or INPUT_MOVES.is_final(input_.status):
            candidates.append(Candidate(file.lfn, file.size, file.modified or file.created, descriptor))
    inputs.add(tx, tid, candidates)


def _retry(tx: Tx, tid: Id, some: Sequence[Input]) -> None:
    quarantined = (input_ for input_ in some if input_.status is InputStatus.PROBLEMATIC)
    freed = [input_ for input_ in quarantined if input_.reason.code in _ENDED_BY_A_VERSION]
    inputs.move(tx, tid, freed, InputStatus.UNASSIGNED, reset_errors=True)
