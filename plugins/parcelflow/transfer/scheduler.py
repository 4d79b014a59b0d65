"""Running a worker's jobs in threads.

A job is one phase of one file. Jobs of one phase on the same storage elements form a channel. Each channel finds its
own number of jobs to run at once, so a slow or dead element holds up only the channels that use it. The jobs that a
channel has finished are gathered for a moment, and their results are recorded together.

There is one kind of thread, which runs whatever may start next: a job, or the recording of a batch. Small files on a
fast disk are all Python, and two threads that share the interpreter's lock take twice as long over them as one. Their
channel runs one job at a time and pauses while it records, so a single thread works through them in a plain loop.
"""

import itertools
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from parcelflow.protocols.progress import Stopped, ThreadProgress
from parcelflow.transfer.attempt import Attempt
from parcelflow.transfer.concurrency import Concurrency, Load
from parcelflow.transfer.links import LinkUse


class Size(Enum):
    SMALL = auto()  # read and written in one block
    LARGE = auto()


MEMORY = {Size.SMALL: 64 << 20, Size.LARGE: 96 << 20}
"""The bytes that the running jobs on files of each size may hold."""

_GREED = 3
"""A channel may hold this many times the memory that it leaves free, so one that is stuck shuts out no other."""

_GATHERING, _MOST_GATHERED = 0.5, 1000


@dataclass(frozen=True, eq=False)
class Handler:
    act: Callable[[Attempt], None]  # works on one file, on storage
    record: Callable[[Sequence[Attempt]], None]  # then stores what was done to many
    must_run: bool = False  # even when time is up, or the request is cancelled


@dataclass(eq=False)
class Channel:
    handler: Handler
    size: Size
    links: Collection[LinkUse]
    concurrency: Concurrency
    waiting: deque["FileJob"] = field(default_factory=deque)
    running: set["FileJob"] = field(default_factory=set)
    gathered: list["FileJob"] = field(default_factory=list)
    memory: int = 0
    gathered_since: float = 0.0
    is_recording: bool = False

    @property
    def is_idle(self) -> bool:
        return not (self.waiting or self.running)

    @property
    def is_full(self) -> bool:
        is_paused = self.is_recording and self.size is Size.SMALL and self.concurrency.limit == 1
        return is_paused or len(self.running) >= self.concurrency.limit

    def has_batch(self, now: float) -> bool:
        is_due = self.is_idle or now - self.gathered_since >= _GATHERING or len(self.gathered) >= _MOST_GATHERED
        return is_due and bool(self.gathered) and not self.is_recording

    @property
    def is_short(self) -> bool:
        """Whether it may run out of jobs before more are taken on. Small files go quickly."""
        return len(self.waiting) < self.concurrency.limit + (250 if self.size is Size.SMALL else 0)


@dataclass(eq=False, slots=True)
class FileJob:
    attempt: Attempt
    channel: Channel
    memory: int
    may_start: Callable[[], bool]
    progress: ThreadProgress
    number: int = 0
    counted: int = 0  # the bytes of its progress that its channel knows of
    ran: bool = False  # to its end


class _Batch(NamedTuple):
    channel: Channel
    jobs: list[FileJob]


class Scheduler:
    """Its methods are called by one thread, the engine's. The lock guards the channels against the jobs' threads."""

    def __init__(self, most_jobs: int) -> None:
        self.closed = False  # no job may start
        self.stopping = False  # nor should those that are running go on
        self._most_jobs, self._jobs = most_jobs, 0
        self._memory = dict(MEMORY)
        self._channels: set[Channel] = set()  # those that have any job
        self._recorded: list[FileJob] = []
        self._records, self._load = True, Load()
        self._numbers = itertools.count()
        self._lock, self._changed = threading.Lock(), threading.Event()
        self._fault: BaseException | None = None

    @property
    def is_busy(self) -> bool:
        return self._jobs > 0

    def submit(self, jobs: Sequence[FileJob]) -> None:
        with self._lock:
            for job in jobs:
                job.number = next(self._numbers)
                job.channel.waiting.append(job)
                self._channels.add(job.channel)
            self._note_wanted_slots()
            self._start_threads()

    def wait(self, seconds: float) -> None:
        """Wait until a channel has run out of work or has recorded some, or for that long."""
        self._changed.wait(seconds)
        self._changed.clear()

    def collect(self) -> list[FileJob]:
        """Adjust each channel, and return the jobs whose results have been recorded. A job's fault is raised here."""
        if self._fault:
            raise self._fault
        now = time.monotonic()
        with self._lock:
            for channel in list(self._channels):
                self._review(channel, now)
                if channel.is_idle and not (channel.gathered or channel.is_recording):
                    self._channels.remove(channel)
            self._note_wanted_slots()
            self._start_threads()
            recorded, self._recorded = self._recorded, []
        return recorded

    def withdraw_unwanted(self) -> list[FileJob]:
        """Take out the waiting jobs that may no longer start."""
        withdrawn = list[FileJob]()
        with self._lock:
            for channel in self._channels:
                for _ in range(len(channel.waiting)):
                    job = channel.waiting.popleft()
                    (channel.waiting if job.may_start() else withdrawn).append(job)
        return withdrawn

    def abandon(self, replacement: Callable[[FileJob], Attempt | None]) -> None:
        """Give up each running job for which there is a `replacement` of its attempt. Its thread is left behind."""
        with self._lock:
            for job in [job for channel in self._channels for job in channel.running]:
                if attempt := replacement(job):
                    job.progress.abandoned = job.progress.overloaded = job.ran = True
                    job.attempt = attempt
                    self._end(job)

    def stop(self, seconds: float, *, record: bool) -> None:
        """Start nothing more, and give the running jobs that long to end. Then perhaps record what has been done."""
        self.closed = self.stopping = True
        self._records = False
        _wait_while(lambda: self.is_busy, seconds)
        _wait_while(self._is_recording, seconds)
        with self._lock:
            self._records = record
            for channel in self._channels:
                channel.gathered_since = -math.inf
            self._start_threads()
            self._records = False
        _wait_while(self._is_recording, seconds)

    def _is_recording(self) -> bool:
        with self._lock:
            return any(channel.is_recording for channel in self._channels)

    def _work(self, task: FileJob | _Batch | None) -> None:
        """Run jobs and record batches, for as long as there is one that may start."""
        while task:
            ran = self._run(task) if isinstance(task, FileJob) else self._record(task)
            with self._lock:
                if isinstance(task, _Batch):
                    task.channel.is_recording = False
                    self._recorded += task.jobs if ran else ()
                    self._changed.set()
                elif task.progress.abandoned:
                    return
                else:
                    task.ran = ran
                    self._end(task)
                task = self._next()
                self._start_threads()

    def _run(self, job: FileJob) -> bool:
        attempt = job.attempt
        try:
            if not job.may_start():
                return False
            with attempt.catching():
                job.progress.run(lambda: job.channel.handler.act(attempt))
        except Stopped:
            return False
        except BaseException as fault:  # noqa: BLE001 - `collect` raises it again
            self._fail(fault)
            return False
        return True

    def _record(self, batch: _Batch) -> bool:
        try:
            batch.channel.handler.record([job.attempt for job in batch.jobs])
        except BaseException as fault:  # noqa: BLE001 - `collect` raises it again
            self._fail(fault)
            return False
        return True

    def _fail(self, fault: BaseException) -> None:
        self.closed, self._fault = True, self._fault or fault
        self._changed.set()

    def _start_threads(self) -> None:
        while task := self._next():
            try:
                threading.Thread(target=self._work, args=[task], daemon=True).start()
            except RuntimeError:  # the process may have no more threads, so those that it has must do
                self._put_back(task)
                if not (self.is_busy or any(channel.is_recording for channel in self._channels)):
                    raise
                self._most_jobs = max(self._jobs, 1)
                return

    def _next(self) -> FileJob | _Batch | None:
        """Take a batch that is due, or else the next job for which its channel, its links and the memory have room."""
        now = time.monotonic()
        for due in (channel for channel in self._channels if self._records and channel.has_batch(now)):
            batch, due.gathered, due.is_recording = _Batch(due, due.gathered), [], True
            return batch
        if self.closed or self._jobs >= self._most_jobs:
            return None
        if not (channel := min(filter(self._has_room, self._channels), key=_turn, default=None)):
            return None
        channel.running.add(job := channel.waiting.popleft())
        self._occupy(job, +1)
        return job

    def _put_back(self, task: FileJob | _Batch) -> None:
        if isinstance(task, _Batch):
            task.channel.gathered, task.channel.is_recording = task.jobs, False
        else:
            task.channel.running.remove(task)
            task.channel.waiting.appendleft(task)
            self._occupy(task, -1)

    def _has_room(self, channel: Channel) -> bool:
        if not channel.waiting or channel.is_full:
            return False
        needed, free = min(channel.waiting[0].memory, MEMORY[channel.size]), self._memory[channel.size]
        fits = not needed or (needed <= free and channel.memory <= _GREED * free)
        return fits and all(link.files < link.slots for link in channel.links)

    def _occupy(self, job: FileJob, sign: int) -> None:
        self._jobs += sign
        self._memory[job.channel.size] -= sign * job.memory
        job.channel.memory += sign * job.memory
        for link in job.channel.links:
            link.files += sign

    def _end(self, job: FileJob) -> None:
        channel = job.channel
        channel.running.remove(job)
        self._occupy(job, -1)
        self._count(job, files=1)
        if not channel.gathered:
            channel.gathered_since = time.monotonic()
        channel.gathered.append(job)

    def _count(self, job: FileJob, files: int = 0) -> None:
        moved, concurrency = job.progress.bytes, job.channel.concurrency
        concurrency.count(moved - job.counted, files)
        job.counted = moved
        if job.progress.overloaded:
            job.progress.overloaded = False
            concurrency.cut(time.monotonic())

    def _review(self, channel: Channel, now: float) -> None:
        for job in channel.running:
            self._count(job)
        is_full = bool(channel.waiting) and len(channel.running) == channel.concurrency.limit
        channel.concurrency.review(now, is_full=is_full, may_grow=channel.size is Size.LARGE or not self._load.is_high)

    def _note_wanted_slots(self) -> None:
        for link in {link for channel in self._channels for link in channel.links}:
            channels = (channel for channel in self._channels if link in channel.links)
            link.files_wanted = sum(min(len(one.running) + len(one.waiting), one.concurrency.limit) for one in channels)


def _wait_while(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while condition() and time.monotonic() < deadline:
        time.sleep(0.01)


def _turn(channel: Channel) -> tuple[bool, int, int]:
    """Deletions go first, while what they rely on is fresh. Then the channel with the fewest jobs, then the oldest."""
    return not channel.handler.must_run, len(channel.running), channel.waiting[0].number
