"""The scheduler by itself, with jobs that run until a test lets them end."""

import threading
import time
from types import SimpleNamespace

import pytest

from parcelflow.model.errors import StorageError
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.progress import ThreadProgress
from parcelflow.transfer.attempt import Attempt
from parcelflow.transfer.concurrency import Concurrency
from parcelflow.transfer.scheduler import MEMORY, Channel, FileJob, Handler, Scheduler, Size
from tests.world import wait_for


class Bench:
    """A job is known by its name, which stands where its attempt's file would."""

    def __init__(self, most_jobs=100):
        self.scheduler, self.started, self.recorded, self.gates = Scheduler(most_jobs), [], [], {}
        self.unwanted, self.faults = set(), {}

    def channel(self, limit, links=(), must_run=False):
        handler = Handler(self._act, lambda attempts: self.recorded.append([a.file for a in attempts]), must_run)
        return Channel(handler, Size.LARGE, links, Concurrency(limit, limit, time.monotonic()))

    def submit(self, channel, names, memory=0):
        self.gates |= {name: threading.Event() for name in names}
        self.scheduler.submit(
            [
                FileJob(Attempt(n, None, None), channel, memory, lambda n=n: n not in self.unwanted, ThreadProgress())
                for n in names
            ]
        )

    def running(self, *channels):
        return sorted(job.attempt.file for channel in channels for job in channel.running)

    def finish(self, names):
        """Let these jobs end, and return them once they have been recorded."""
        ended = []
        for name in names:
            self.gates[name].set()
        wait_for(lambda: ended.extend(self.scheduler.collect()) or len(ended) >= len(names))
        return sorted(ended, key=lambda job: job.attempt.file)

    def _act(self, attempt):
        self.started.append(attempt.file)
        assert self.gates[attempt.file].wait(30)
        if fault := self.faults.get(attempt.file):
            raise fault


def test_a_channel_runs_its_limit_at_once_in_order_and_records_each_job_once():
    bench = Bench()
    bench.submit(channel := bench.channel(2), "abcd")
    assert bench.running(channel) == ["a", "b"]
    assert [job.ran for job in bench.finish("abcd")] == [True] * 4
    assert (sorted(name for batch in bench.recorded for name in batch), bench.scheduler.is_busy) == ([*"abcd"], False)


def test_a_channel_that_is_stuck_holds_up_no_other():
    bench = Bench()
    bench.submit(stuck := bench.channel(50), "abcdefgh", memory=MEMORY[Size.LARGE] // 8)
    bench.submit(bench.channel(1), "xy", memory=MEMORY[Size.LARGE] // 8)
    assert len(bench.finish("xy")) == 2
    assert len(bench.running(stuck)) == 7
    bench.finish("abcdefgh")


def test_a_job_that_needs_more_than_all_the_memory_runs_alone():
    bench = Bench()
    bench.submit(channel := bench.channel(5), "ab", memory=2 * MEMORY[Size.LARGE])
    assert bench.running(channel) == ["a"]
    assert len(bench.finish("ab")) == 2


def test_channels_share_the_slots_of_a_link():
    bench, link = Bench(), type("Link", (), {"files": 0, "slots": 3, "files_wanted": 0})()
    channels = [bench.channel(5, [link]) for _ in range(2)]
    bench.submit(channels[0], "ab")
    bench.submit(channels[1], "xy")
    assert (bench.running(*channels), link.files_wanted) == (["a", "b", "x"], 4)
    bench.finish("abxy")
    assert link.files == 0


def test_deletions_go_first_when_a_thread_comes_free():
    bench = Bench(most_jobs=1)
    bench.submit(bench.channel(5), "ab")
    bench.submit(bench.channel(5, must_run=True), "x")
    bench.finish("abx")
    assert bench.started == ["a", "x", "b"]


def test_a_job_that_is_no_longer_wanted_does_not_start():
    bench = Bench()
    bench.submit(bench.channel(1), "abc")
    wait_for(lambda: bench.started)
    bench.unwanted.add("b")
    assert [(job.attempt.file, job.ran) for job in bench.scheduler.withdraw_unwanted()] == [("b", False)]
    bench.unwanted.add("c")
    assert ([job.ran for job in bench.finish("ac")], bench.started) == ([True, False], ["a"])


def test_a_job_that_hangs_is_replaced_and_its_late_result_ignored():
    bench = Bench()
    bench.submit(bench.channel(1), "ab")
    wait_for(lambda: bench.started)
    bench.scheduler.abandon(lambda _: SimpleNamespace(file="a, given up"))
    bench.gates["a, given up"] = bench.gates["a"]
    assert [job.attempt.file for job in bench.finish(["a, given up", "b"])] == ["a, given up", "b"]
    assert (bench.scheduler.collect(), bench.scheduler.is_busy) == ([], False)


def test_a_storage_error_belongs_to_its_job_and_a_bug_stops_everything():
    bench, error = Bench(), StorageError("A", Why.MISSING(se="A"))
    bench.faults = {"a": error, "b": ZeroDivisionError()}
    bench.submit(channel := bench.channel(1), "a")
    assert bench.finish("a")[0].attempt.errors == [error]
    bench.submit(channel, "bc")
    with pytest.raises(ZeroDivisionError):
        bench.finish("bc")
    assert (bench.scheduler.closed, bench.started) == (True, ["a", "b"])


@pytest.mark.parametrize("record", [True, False])
def test_stopping_starts_nothing_more_and_may_record_what_is_done(record):
    bench = Bench()
    bench.submit(bench.channel(1), "ab")
    wait_for(lambda: bench.started)
    threading.Timer(0.05, bench.gates["a"].set).start()
    bench.scheduler.stop(30, record=record)
    assert (bench.started, bench.recorded) == (["a"], [["a"]] * record)
