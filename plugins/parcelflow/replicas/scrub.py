"""Scrubbing: reading each copy again once in every period, to find those that have rotted or gone.

A pass goes through the copies in the order of their names, always the same, so the longest unread is always next. It
keeps pace with the clock: half way through the period, half of the bytes have been read.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.database import link_users
from parcelflow.database.connection import Session
from parcelflow.database.schema import Scrubs
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Timer
from parcelflow.model.elements import ScrubPolicy, site_or_name
from parcelflow.model.errors import StorageError, UsageError
from parcelflow.model.files import File
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.units import counted, show_size
from parcelflow.protocols.reading import Throttle
from parcelflow.replicas import checking, damage, repairs, review
from parcelflow.replicas.checking import Fault
from parcelflow.runtime import Runtime

_BATCH_SECONDS = 10  # of reading, which a kill has to repeat
_USUAL_RATE = 100_000_000  # bytes a second, where no rate is given
_YIELDING = 10
"""While transfers use the element's site, the scrub reads this many times more slowly."""
_MOST_UNREADABLE = 20
_SLACK, _LONGEST_PAUSE = timedelta(hours=1), timedelta(days=7)


class ScrubState(NamedTuple):
    started: datetime  # when this pass did, or when the next one will
    bookmark: str = ""  # the last LFN that it has read
    size: int = 0  # of the copies that it has read
    finished: datetime | None = None  # when the pass before it did
    unreadable: Sequence[str] = ()
    ran: datetime | None = None  # when a scrubber last came, or else when we first saw that one should

    def as_of(self, now: datetime, every: timedelta) -> "ScrubState":
        """Allow for a period that has been shortened, and for a clock that has been set back."""
        if self.finished and self.finished <= now and not self.bookmark:
            return self._replace(started=min(self.started, self.finished + every))
        return self._replace(started=min(self.started, now))


def _read_state(tx: Tx, se: str) -> ScrubState | None:
    row = tx.execute(sa.select(Scrubs).where(Scrubs.c.StorageElement == se)).first()
    return ScrubState(*row[1:]) if row else None


def _save_state(tx: Tx, se: str, state: ScrubState) -> None:
    tx.execute(Scrubs.delete().where(Scrubs.c.StorageElement == se))
    tx.execute(Scrubs.insert().values((se, *state)))


def note_configured(runtime: Runtime) -> None:
    """Start the clock of each scrub that has never run, so that it shows if it never does."""

    def note(se: str, session: Session) -> None:
        if not session.read(_read_state, se):
            session.write(_save_state, se, ScrubState(clock.now(), ran=clock.now()))

    for se in scrubbed_elements(runtime):
        if not runtime.db.read(_read_state, se):
            runtime.db.if_free(_lock(se), partial(note, se))


def _lock(se: str) -> str:
    return f"scrub-{se}"


@dataclass
class Scrubbed:
    se: str
    files: int = 0
    bytes: int = 0
    faults: Counter[str] = field(default_factory=Counter)
    without_a_copy: list[str] = field(default_factory=list)  # the files whose last good copy this was
    error: str | None = None
    was_busy: bool = False  # another process was scrubbing it

    def __str__(self) -> str:
        parts = [f"checked {counted(self.files, 'copy')} ({show_size(self.bytes)})"] if self.files else []
        parts += [f"{count:,} {fault}" for fault, count in self.faults.items()]
        if alone := self.without_a_copy:
            parts.append(f"no good copy is left of {counted(len(alone), 'file')}, such as {alone[0]}")
        parts += [self.error] if self.error else []
        idle = "another process is scrubbing it" if self.was_busy else "nothing is due"
        return f"{self.se}: {'; '.join(parts) or idle}"


def scrubbed_elements(runtime: Runtime) -> list[str]:
    return [se for se, element in runtime.installation.storage.items() if element.scrub]


def scrub(runtime: Runtime, se: str, seconds: float = math.inf) -> Scrubbed:
    """Do the reading that is due at `se`, up to the end of the pass, and record what it finds."""
    runtime.require_se(se)
    if not (policy := runtime.installation.storage[se].scrub):
        raise UsageError(
            f"{se} has no `scrub` in the installation file; `check --se {se} --checksums` reads it all once"
        )
    scrubber = _Scrubber(runtime, se, policy, Timer(seconds, runtime.outdated))
    try:
        runtime.db.if_free(_lock(se), lambda _: scrubber.run())
    except StorageError as error:
        scrubber.result.error = f"{error}; {error.reason.remedy}"
    return scrubber.result


class _Scrubber:
    def __init__(self, runtime: Runtime, se: str, policy: ScrubPolicy, timer: Timer) -> None:
        self.result = Scrubbed(se, was_busy=True)  # until it has the lock
        self._runtime, self._se, self._policy, self._timer = runtime, se, policy, timer
        self._throttle, self._rate_checked = Throttle(), Timer(0)

    def run(self) -> None:
        runtime, se, self.result.was_busy = self._runtime, self._se, False
        state = runtime.db.read(_read_state, se) or ScrubState(clock.now())
        state = state.as_of(clock.now(), self._policy.every)._replace(ran=clock.now())
        runtime.db.write(_save_state, se, state)
        if se in repairs.mass_losses(runtime):
            self._look_for_lost_copies()
        if state.unreadable:
            state = state._replace(unreadable=self._read([*runtime.catalogue.files(state.unreadable).values()]))
            runtime.db.write(_save_state, se, state)
        total = runtime.catalogue.usage(se, runtime.installation.storage[se].lfn_prefix).bytes
        for files in self._batches(state.bookmark):
            if self._timer.expired or not (due := self._due(files, state, total)):
                return
            unreadable = sorted({*state.unreadable, *self._read(due)})[:_MOST_UNREADABLE]
            size = state.size + sum(file.size for file in due)
            state = state._replace(bookmark=due[-1].lfn, size=size, unreadable=unreadable, ran=clock.now())
            runtime.db.write(_save_state, se, state)
            if len(due) < len(files):
                return
        if state.started <= (now := clock.now()):
            following = ScrubState(max(state.started + self._policy.every, now), "", 0, now, state.unreadable, now)
            runtime.db.write(_save_state, se, following)

    def _batches(self, after: str) -> Iterator[list[File]]:
        most = _BATCH_SECONDS * (self._policy.rate or _USUAL_RATE)
        under = self._runtime.installation.storage[self._se].lfn_prefix
        for files in self._runtime.catalogue.find_every_version(under, [self._se], after):
            batch, size = list[File](), 0
            for file in files:
                batch.append(file)
                if (size := size + file.size) >= most or file is files[-1]:
                    yield batch
                    batch, size = [], 0

    def _due(self, files: Sequence[File], state: ScrubState, total: int) -> list[File]:
        elapsed, due, size = clock.now() - state.started, [], state.size
        if elapsed >= self._policy.every or not self._policy.every:
            return list(files)
        for file in files:
            if size > total * (elapsed / self._policy.every) or clock.now() < state.started:
                break
            due.append(file)
            size += file.size
        return due

    def _look_for_lost_copies(self) -> None:
        """See whether a server that had dropped out is back, so that nobody has to say so."""
        runtime, se, after = self._runtime, self._se, ""
        while not self._timer.expired and (lfns := runtime.db.read(damage.at, se, after)):
            files, after = runtime.catalogue.files(lfns).values(), lfns[-1]
            lost = [file for file in files if se in file.replicas and not file.replicas[se].is_present]
            checking.read_copies(runtime, se, lost, self._pace)

    def _read(self, files: Sequence[File]) -> list[str]:
        """Read the copies, and return the LFNs of those that could not be."""
        runtime, result = self._runtime, self.result
        faults = checking.read_copies(runtime, self._se, files, self._pace)
        result.files, result.bytes = result.files + len(files), result.bytes + sum(file.size for file in files)
        runtime.progress("copies checked", len(files))
        if faults:
            result.faults.update(fault.value for fault, _ in faults)
            now = runtime.catalogue.files([lfn for _, lfn in faults])
            result.without_a_copy += [
                file.lfn for file in files if file.good and file.lfn in now and not now[file.lfn].good
            ]
            review.review_queue(runtime)
        return [lfn for fault, lfn in faults if fault is Fault.UNREADABLE]

    def _pace(self, block: bytes) -> Iterator[bytes]:
        if self._rate_checked.expired:
            self._rate_checked, site = Timer(1), site_or_name(self._se, self._runtime.installation.storage)
            users = self._runtime.db.read(link_users.recent)
            is_busy = any(usage.files and site in way for user in users for way, usage in user.usage.items())
            rate = self._policy.rate
            self._throttle.rate = (rate or _USUAL_RATE) / _YIELDING if is_busy else rate or math.inf
        self._throttle.wait(len(block))
        yield block


@dataclass(frozen=True)
class ScrubStatus:
    done: float  # the share of this pass, by bytes
    due: datetime | None  # when it should end; None if its clock has not been started
    last_finished: datetime | None
    warning: str | None
    lag: float = 0  # the seconds by which it is behind its schedule


def status(runtime: Runtime, se: str, size: int) -> ScrubStatus | None:
    """`size` is that of all the copies at `se`."""
    element = runtime.installation.storage.get(se)
    if not element or not (policy := element.scrub):
        return None
    seconds = max(policy.every.total_seconds(), 1)
    is_slow = policy.rate and size / policy.rate > seconds and not element.tape_system  # most of a tape is never read
    slow = Why.SCRUB_TOO_SLOW(se=se, rate=size / seconds)
    warning = f"{slow}; {slow.remedy}" if is_slow else None
    if not (state := runtime.db.read(_read_state, se)):
        return ScrubStatus(0, None, None, warning)
    state = state.as_of(now := clock.now(), policy.every)
    if state.started > now:
        return ScrubStatus(1, state.started, state.finished, warning)
    done = min(state.size / max(size, 1), 1)
    lag = max((now - state.started - done * policy.every).total_seconds(), 0)
    return ScrubStatus(done, state.started + policy.every, state.finished, warning, lag)


def troubles(runtime: Runtime, se: str) -> Iterator[Reason]:
    if (policy := runtime.installation.storage[se].scrub) and (state := runtime.db.read(_read_state, se)):
        if state.unreadable:
            yield Why.SCRUB_UNREADABLE(se=se, lfn=state.unreadable[0])
        if state.ran and abs(clock.now() - state.ran) > min(policy.every, _LONGEST_PAUSE) + _SLACK:
            yield Why.SCRUB_NOT_RUN(se=se, since=state.ran)
        elif clock.now() > state.started + 2 * policy.every + _SLACK:
            yield Why.SCRUB_STALLED(se=se)
