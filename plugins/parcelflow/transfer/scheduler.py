"""Running a worker's jobs in threads.

A job is one phase of one file. Jobs of one phase on the same storage elements form a lane. Each lane finds its own
number of jobs to run at once, so a slow or dead element holds up only the lanes that use it. The jobs that a lane has
finished are gathered for a moment, and their results are recorded together while its next jobs run.
"""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field

from parcelflow.protocols.background import in_background
from parcelflow.protocols.progress import Progress, Stopped
from parcelflow.transfer.attempt import Attempt
from parcelflow.transfer.concurrency import Concurrency
from parcelflow.transfer.links import LinkUse

MEMORY = {False: 64 << 20, True: 96 << 20}
"""The bytes that the running jobs on small files, and those on large files, may hold. Neither can starve the other."""

_GATHERING, _MOST_GATHERED = 0.5, 1000


@dataclass(frozen=True, eq=False)
class Phase:
    act: Callable[[Attempt], None]  # works on one file, on storage
    record: Callable[[Sequence[Attempt]], None]  # then stores what was done to many
    must_run: bool = False  # even when time is up, or the request is cancelled


@dataclass(eq=False)
class Lane:
    phase: Phase
    is_large: bool
    links: Collection[LinkUse]
    concurrency: Concurrency
    waiting: deque["Job"] = field(default_factory=deque)
    running: set["Job"] = field(default_factory=set)
    gathered: list["Job"] = field(default_factory=list)
    gathered_since: float = 0.0
    recording: Future[list["Job"]] | None = None

    @property
    def is_short(self) -> bool:
        """Whether it may run out of jobs before more are taken on. Small files go quickly."""
        return len(self.waiting) < self.concurrency.limit + (0 if self.is_large else 250)


@dataclass(eq=False, slots=True)
class Job:
    attempt: Attempt
    lane: Lane
    memory: int
    may_start: Callable[[], bool]
    progress: Progress
    number: int = 0
    counted: int = 0  # the bytes of its progress that its lane knows of
    ran: bool = False  # to its end


class Scheduler:
    """Its methods are called by one thread, the engine's. The lock guards the lanes against the jobs' threads."""

    def __init__(self, most_jobs: int) -> None:
        self.stopping = False
        self._most_jobs, self._jobs = most_jobs, 0
        self._memory = dict(MEMORY)
        self._lanes: set[Lane] = set()  # those that have any job
        self._numbers = itertools.count()
        self._lock, self._changed = threading.Lock(), threading.Event()
        self._fault: BaseException | None = None

    def submit(self, jobs: Sequence[Job]) -> None:
        with self._lock:
            for job in jobs:
                job.number = next(self._numbers)
                job.lane.waiting.append(job)
                self._lanes.add(job.lane)
            self._note_wanted_slots()
            self._start_threads()

    def wait(self, seconds: float) -> None:
        """Wait until a lane has run out of work or has recorded some, or for that long."""
        self._changed.wait(seconds)
        self._changed.clear()

    def collect(self) -> list[Job]:
        """Adjust each lane, and return the jobs whose results have been recorded. A job's fault is raised here."""
        if self._fault:
            raise self._fault
        recorded, now = [], time.monotonic()
        with self._lock:
            for lane in list(self._lanes):
                if lane.recording and lane.recording.done():
                    recording, lane.recording = lane.recording, None
                    recorded += recording.result()
                self._review(lane, now)
                is_idle = not (lane.waiting or lane.running)
                if is_idle or now - lane.gathered_since >= _GATHERING or len(lane.gathered) >= _MOST_GATHERED:
                    self._record(lane)
                if is_idle and not lane.recording:
                    self._lanes.remove(lane)
            self._note_wanted_slots()
            self._start_threads()
        return recorded

    def withdraw_unwanted(self) -> list[Job]:
        """Take out the waiting jobs that may no longer start."""
        withdrawn = list[Job]()
        with self._lock:
            for lane in self._lanes:
                for _ in range(len(lane.waiting)):
                    job = lane.waiting.popleft()
                    (lane.waiting if job.may_start() else withdrawn).append(job)
        return withdrawn

    def abandon(self, replacement: Callable[[Job], Attempt | None]) -> list[Job]:
        """Give up each running job for which there is a `replacement` of its attempt. Its thread is left behind."""
        abandoned = []
        with self._lock:
            for job in [job for lane in self._lanes for job in lane.running]:
                if attempt := replacement(job):
                    job.progress.abandoned = job.progress.overloaded = job.ran = True
                    job.attempt = attempt
                    self._end(job)
                    abandoned.append(job)
        return abandoned

    def stop(self, seconds: float, *, record: bool) -> None:
        """Start nothing more, and give the running jobs that long to end. Then perhaps record what has been done."""
        self.stopping, deadline = True, time.monotonic() + seconds
        while self._jobs and time.monotonic() < deadline:
            time.sleep(0.01)
        wait([lane.recording for lane in self._lanes if lane.recording], seconds)
        if record:
            with self._lock:
                last = [self._in_background(lane) for lane in self._lanes if lane.gathered]
            wait(last, seconds)

    def _work(self, job: Job | None) -> None:
        """Run jobs for as long as there is one that may start."""
        while job:
            ran = self._run(job)
            with self._lock:
                if job.progress.abandoned:
                    return
                job.ran = ran
                self._end(job)
                job = self._next()
                self._start_threads()

    def _run(self, job: Job) -> bool:
        attempt = job.attempt
        try:
            if not job.may_start():
                return False
            with attempt.catching():
                job.progress.run(lambda: job.lane.phase.act(attempt))
        except Stopped:
            return False
        except BaseException as fault:  # noqa: BLE001 - `collect` raises it again
            self.stopping, self._fault = True, self._fault or fault
            self._changed.set()
            return False
        return True

    def _start_threads(self) -> None:
        while job := self._next():
            threading.Thread(target=self._work, args=[job], daemon=True).start()

    def _next(self) -> Job | None:
        """Take the oldest job for which its lane, its links and the memory have room."""
        if self.stopping or self._jobs >= self._most_jobs:
            return None
        lane = min(filter(self._has_room, self._lanes), key=lambda lane: lane.waiting[0].number, default=None)
        if not lane:
            return None
        lane.running.add(job := lane.waiting.popleft())
        self._occupy(job, +1)
        return job

    def _has_room(self, lane: Lane) -> bool:
        if not lane.waiting or len(lane.running) >= lane.concurrency.limit:
            return False
        fits = min(lane.waiting[0].memory, MEMORY[lane.is_large]) <= self._memory[lane.is_large]
        return fits and all(link.files < link.slots for link in lane.links)

    def _occupy(self, job: Job, sign: int) -> None:
        self._jobs += sign
        self._memory[job.lane.is_large] -= sign * job.memory
        for link in job.lane.links:
            link.files += sign

    def _end(self, job: Job) -> None:
        lane = job.lane
        lane.running.remove(job)
        self._occupy(job, -1)
        self._count(job, files=1)
        if not lane.gathered:
            lane.gathered_since = time.monotonic()
        lane.gathered.append(job)
        if not (lane.waiting or lane.running):
            self._changed.set()

    def _count(self, job: Job, files: int = 0) -> None:
        moved, concurrency = job.progress.bytes, job.lane.concurrency
        concurrency.count(moved - job.counted, files)
        job.counted = moved
        if job.progress.overloaded:
            job.progress.overloaded = False
            concurrency.cut(time.monotonic())

    def _review(self, lane: Lane, now: float) -> None:
        for job in lane.running:
            self._count(job)
        lane.concurrency.review(now, is_full=bool(lane.waiting) and len(lane.running) == lane.concurrency.limit)

    def _note_wanted_slots(self) -> None:
        for link in {link for lane in self._lanes for link in lane.links}:
            lanes = (lane for lane in self._lanes if link in lane.links)
            link.files_wanted = sum(min(len(one.running) + len(one.waiting), one.concurrency.limit) for one in lanes)

    def _record(self, lane: Lane) -> None:
        if lane.gathered and not lane.recording:
            lane.recording = self._in_background(lane)
            lane.recording.add_done_callback(lambda _: self._changed.set())

    def _in_background(self, lane: Lane) -> Future[list[Job]]:
        jobs, lane.gathered = lane.gathered, []

        def record() -> list[Job]:
            lane.phase.record([job.attempt for job in jobs])
            return jobs

        return in_background(record)
