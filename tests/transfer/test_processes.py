"""A worker's helper processes, and the steps that run beside each other."""

import signal
import subprocess
import sys
import threading
from contextlib import suppress
from datetime import timedelta

import psutil
import pytest

from parcelflow.feeders.scan.walk import Walk
from parcelflow.model import clock
from parcelflow.model.errors import ConfigError
from parcelflow.model.records import Amount
from parcelflow.protocols import host
from parcelflow.protocols.directory import Directory
from parcelflow.service.running import processes
from parcelflow.transfer import queue
from parcelflow.transfer.concurrency import Load
from parcelflow.transfer.landing import Landing
from parcelflow.transfer.worker import _processes_that_fit
from tests.world import COPY, content_of, wait_for

SMALL_PARCELS = "{type: place, copy: [{to: A}], parcel: {files: 10}}"
_EAGER = """
from parcelflow.cli import main
from parcelflow.service.running import processes
processes.Load.is_high, processes._FILES_PER_HELPER = True, 100
main()
"""


def run_with_helpers(name):
    """Start a run that takes helpers even on a busy host, where it would get too little of a core to want any."""
    command = [sys.executable, "-c", _EAGER, "run", name]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def helpers_of(process):
    return [child for child in process.children() if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]


def has_a_lease(pid):
    with suppress(psutil.Error):
        return any(".locks/lease-" in file.path for file in psutil.Process(pid).open_files())


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def started(world, monkeypatch):
    """The helpers of a worker that takes one request, and does not finish it until a helper has ended."""
    helpers, start, copy = [], processes._Crew._start_helper, Landing.copy

    def start_helper(crew):
        start(crew)
        helpers.append(crew._helpers[-1])

    def slow_copy(landing, attempt):
        wait_for(lambda: any(helper.poll() is not None for helper in helpers))
        copy(landing, attempt)

    world.configure(backend={"processes": 2})
    monkeypatch.setattr(processes, "_FILES_PER_HELPER", 20)
    monkeypatch.setattr(processes._Crew, "_start_helper", start_helper)
    monkeypatch.setattr("parcelflow.transfer.channels._MOST_JOBS", 1)
    monkeypatch.setattr("parcelflow.transfer.worker._LIGHT", Amount(1, 1))
    monkeypatch.setattr(Load, "is_high", True)
    monkeypatch.setattr(Landing, "copy", slow_copy)
    return helpers


def test_a_helper_takes_the_queued_files_and_its_copies_are_counted(world, started):
    lfns = world.fill(50)
    world.define("t", packer=SMALL_PARCELS)
    assert "Made 50 copies" in world.cli("run", "t").out
    assert ([helper.returncode for helper in started], world.held("A")) == ([0, 0], lfns)


@pytest.mark.services
@pytest.mark.xdist_group("storage")
def test_a_helper_is_given_the_connections(world, started, webdav, monkeypatch):
    url, lfns = world.attach("A", webdav, monkeypatch), world.fill(50)
    world.configure(B={"url": "dav://127.0.0.1:1/unused", "conn_id": "absent"})
    world.define("t", packer=SMALL_PARCELS)
    assert world.run("t")["parcels"] == {"Done": 5}
    assert ([helper.returncode for helper in started], webdav.path(url, lfns[-1]).exists()) == ([0, 0], True)


def test_a_helper_that_is_killed_is_not_replaced_and_its_files_are_finished(world, started):
    def kill():
        wait_for(lambda: [helper for helper in started if has_a_lease(helper.pid)])[0].kill()

    lfns = world.fill(600)
    world.define("t", packer=SMALL_PARCELS.replace("parcel:", "free: {from: BUFFER}, parcel:"))
    threading.Thread(target=kill, daemon=True).start()
    assert "a helper process ended with -9" in world.cli("run", "t").err
    assert (len(started), world.held("A"), world.held("BUFFER"), world.deltas("t")["A"][0]) == (2, lfns, [], 600)


@pytest.mark.parametrize(("settings", "is_busy"), [({"processes": 1}, True), ({"processes": 4}, False)])
def test_no_helper_is_started_where_it_is_forbidden_or_would_not_help(world, monkeypatch, settings, is_busy):
    started = []
    world.configure(backend=settings)
    monkeypatch.setattr(processes, "_FILES_PER_HELPER", 0)
    monkeypatch.setattr(processes, "_TICK", 0.001)
    monkeypatch.setattr(processes._Crew, "_start_helper", started.append)
    monkeypatch.setattr(Load, "is_high", is_busy)
    world.fill(50)
    world.define("t")
    assert (world.run("t")["status"], started) == ("Completed", [])


def test_the_requests_of_a_dead_worker_count_as_work_for_helpers(world):
    world.fill(50)
    world.define("t", packer=SMALL_PARCELS)
    world.cli("run", "t", "--steps", "feed,pack,dispatch")
    with world.runtime() as runtime:
        worker, tid = runtime.backend.worker, runtime.transformation("t").id
        taken = runtime.db.write(queue.take, worker.available(tid), clock.new_id(), clock.now() + timedelta(hours=1))
        assert (len(taken), worker.files_queued(tid, None)) == (5, 50)


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_the_end_of_a_worker_ends_its_helpers_and_loses_nothing(world, number):
    world.configure(backend={"processes": 3, "lease": "1h"})
    lfns = world.fill(4000, size=20)
    world.define("t")
    run = run_with_helpers("t")
    wait_for(lambda: any(has_a_lease(helper.pid) for helper in helpers_of(psutil.Process(run.pid))))
    helpers = helpers_of(psutil.Process(run.pid))
    run.send_signal(number)
    assert "Traceback" not in run.communicate()[0]
    wait_for(lambda: all(map(is_gone, helpers)))
    assert (world.run("t")["status"], world.held("A"), world.held("BUFFER")) == ("Completed", lfns, [])
    assert all(world.path("A", lfn).read_bytes() == content_of(lfn, 20) for lfn in lfns)


@pytest.mark.parametrize(("cores", "memory", "fit"), [(2, 23e9, 2), (32, 256e9, 8), (32, 1.7e9, 2), (4, 3e8, 1)])
def test_there_is_a_process_for_each_core_that_has_memory_for_one(monkeypatch, cores, memory, fit):
    monkeypatch.setattr(host, "cores", lambda: cores)
    monkeypatch.setattr(host, "memory", lambda: int(memory))
    assert _processes_that_fit() == fit


@pytest.mark.parametrize("fails", [False, True])
def test_copying_starts_while_the_listing_goes_on(world, monkeypatch, fails):
    def last_page_after_a_copy(walk):
        wait_for(lambda: world.held("A"))
        if fails:
            raise ConfigError("the feeder is broken")
        return last_page(walk)

    last_page, lfns = Walk._last_page, world.fill(20)
    monkeypatch.setattr("parcelflow.service.running.cycle.BATCH", 20)
    monkeypatch.setattr(Walk, "_last_page", last_page_after_a_copy)
    world.define("t", packer=SMALL_PARCELS)
    result = world.cli("run", "t", code=2 * fails)
    assert "the feeder is broken" in result.err if fails else world.held("A") == lfns


@pytest.mark.parametrize(("steps", "listings"), [([], 1), (["--steps", "feed"], 2)])
def test_the_closing_check_lists_again_unless_this_run_has_just_done_so(world, monkeypatch, steps, listings):
    listed, list_ = [], Directory._list
    monkeypatch.setattr(Directory, "_list", lambda storage, path: listed.append(path) or list_(storage, path))
    world.fill(2)
    world.define("t", packer=COPY)
    world.run("t", *steps)
    assert (world.run("t")["status"], listed.count(str(world.path("BUFFER", "/exp/raw/1")))) == ("Completed", listings)
