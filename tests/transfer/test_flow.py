"""No file waits for another, and links keep to their limits."""

import signal
import threading
import time

import pytest

from parcelflow.database import elements
from parcelflow.model.errors import UnavailableError
from parcelflow.protocols.directory import Directory
from parcelflow.protocols.drafts import Draft
from parcelflow.protocols.primitives import BLOCK
from parcelflow.service.running import cycle
from parcelflow.transfer import scheduler
from parcelflow.transfer.removal import Freeing
from tests.transfer.test_faults import SUBMIT, inject
from tests.world import COPY, content_of, wait_for

pytestmark = pytest.mark.long

SLOW_LINK = [{"from": "CERN", "to": "RAL", "rate": "4 MB/s"}]


@pytest.fixture
def hang(monkeypatch):
    """A function that makes a call to a directory hang for one file, until the event that it returns is set."""
    wake = threading.Event()

    def hang_(method, ending):
        inject(monkeypatch, Directory, method, lambda _, *paths: str(paths).count(ending) and not wake.wait(60))
        return wake

    yield hang_
    wake.set()


def in_thread(call):
    (thread := threading.Thread(target=call, daemon=True)).start()
    return thread


def keep_moving(world, name, queue=None):
    with world.runtime() as runtime:
        return cycle.keep_moving(runtime, name, queue)


@pytest.mark.parametrize("method", ["_read", "_stat", "_rename", "_move"])
def test_a_call_that_hangs_times_out_and_the_other_files_go_on(world, hang, method):
    world.configure(backend={"retry_delay": "1h"}, BUFFER={"timeout": "1s"}, A={"timeout": "1s"})
    first, *others = world.fill(20)
    world.define("t")
    world.run("t", *SUBMIT)
    wake = hang(method, first)
    world.run("t", "--steps", "transfer,poll", code=1)
    assert [world.states(lfn) for lfn in others] == [{"A": "Good"}] * 19
    assert "did not answer within 1s" in world.json("alarms", "t", code=1)[0]["cause"]
    threads = threading.active_count()
    wake.set()
    wait_for(lambda: threading.active_count() < threads)
    assert world.path("BUFFER", first).read_bytes() == content_of(first)


def test_parcels_settle_and_further_ones_are_packed_while_one_file_is_still_on_its_way(world, hang):
    first, *others = world.fill(10)
    world.define("t", packer="{type: place, copy: [{to: A}], limits: {in_flight: 3 kB}, parcel: {files: 1}}")
    world.run("t", *SUBMIT)
    wake = hang("_read", first)
    worker = in_thread(lambda: keep_moving(world, "t"))
    wait_for(lambda: world.held("A") == others)
    wake.set()
    worker.join()
    assert world.status("t")["inputs"] == {"Processed": 10}


def test_the_workers_of_two_queues_hand_files_to_each_other_within_one_run(world, hang):
    world.configure(A={"queue": "ral"})
    first, *others = world.fill(3)
    world.define("t", packer="{type: place, copy: [{to: [A, A2]}], free: {from: BUFFER}, parcel: {files: 1}}")
    world.run("t", *SUBMIT)
    wake = hang("_read", f"BUFFER{first}")
    workers = [in_thread(lambda: keep_moving(world, "t", ""))]
    wait_for(lambda: world.held("A") == others)
    workers.append(in_thread(lambda: keep_moving(world, "t", "ral")))
    wait_for(lambda: world.held("BUFFER") == [first])
    wake.set()
    for worker in workers:
        worker.join()
    assert world.run("t")["inputs"] == {"Processed": 3}


def test_the_running_copies_keep_within_their_memory(world, monkeypatch):
    monkeypatch.setitem(scheduler.MEMORY, scheduler.Size.LARGE, 4 * BLOCK)
    world.fill(8, size=3 * BLOCK)
    world.define("t", packer=COPY)
    world.run("t", *SUBMIT)
    drafts = []
    inject(monkeypatch, Draft, "publish", lambda *_: drafts.append(sum("parcelflow-" in n for n in world.held("A"))))
    world.run("t")
    assert max(drafts) <= 2


def test_an_element_that_hangs_leaves_memory_for_the_others(world, monkeypatch, hang):
    monkeypatch.setitem(scheduler.MEMORY, scheduler.Size.LARGE, 8 * BLOCK)
    world.configure(TAPE={"site": "ELSEWHERE"})
    stuck, healthy = (world.seed(6, at=se, directory=se, size=2 * BLOCK + 1) for se in ("BUFFER", "TAPE"))
    world.define("t", world.listing(stuck + healthy), COPY)
    world.run("t", *SUBMIT)
    wake = hang("_read", "/exp/BUFFER/")
    worker = in_thread(lambda: keep_moving(world, "t"))
    wait_for(lambda: world.held("A") == healthy, 30)
    wake.set()
    worker.join()


@pytest.mark.parametrize("meanwhile", ["the survivor is lost", "the source is banned"])
def test_a_deletion_that_has_had_to_wait_checks_again(world, monkeypatch, meanwhile):
    world.define("t", world.listing(lfns := world.seed(1, at="BUFFER A")))
    delete, once = Freeing.delete, [meanwhile]

    def late(self, attempt):
        if once and once.pop() == "the survivor is lost":
            world.path("A", *lfns).unlink()
        elif meanwhile == "the source is banned":
            assert world.spawn("ban", "BUFFER").wait() == 0
            wait_for(lambda: not self._storages.allows("BUFFER"))
        delete(self, attempt)

    monkeypatch.setattr(Freeing, "delete", late)
    world.attempt("run", "t", "--steps", "feed,pack,dispatch,transfer")
    survivor = "Lost" if "lost" in meanwhile else "Good"
    assert (world.held("BUFFER"), world.states(*lfns)) == (lfns, {"BUFFER": "Good", "A": survivor})


def test_a_copy_in_flight_is_finished_when_the_database_goes_away(world, monkeypatch):
    (lfn,) = world.fill(1, size=5 * BLOCK)
    world.define("t", packer=COPY)
    world.run("t", *SUBMIT)
    copying, failed = threading.Event(), threading.Event()

    def unavailable(*_):
        if copying.is_set():
            failed.set()
            raise UnavailableError("the database is away")

    def outlast_the_fault(*_):
        copying.set()
        assert failed.wait(30)
        time.sleep(0.05)

    with monkeypatch.context() as patch:
        inject(patch, elements, "bans", unavailable)
        inject(patch, Draft, "write", lambda draft, _: outlast_the_fault() if draft._lfn == lfn else None)
        assert world.attempt("run", "t", "--steps", "transfer").code == 1
    assert world.states(lfn) == {"BUFFER": "Good", "A": "Good"}


def test_a_worker_that_may_start_no_more_threads_makes_do(world, monkeypatch):
    start, started = threading.Thread.start, []

    def two_at_most(thread):
        if "_work" in thread.name:
            if sum(other.is_alive() for other in started) >= 2:
                raise RuntimeError("can't start new thread")
            started.append(thread)
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", two_at_most)
    lfns = world.fill(8, size=2 * BLOCK)
    world.define("t", packer=COPY)
    assert (world.run("t")["status"], world.held("A")) == ("Completed", lfns)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_a_slow_copy_registers_what_is_finished_and_leaves_no_draft(world, number):
    world.configure(links=SLOW_LINK)
    small = world.fill(3, directory="small")
    world.fill(1, directory="slow", size=200 * BLOCK)
    world.define("t", packer=COPY)
    run = world.spawn("run", "t")
    wait_for(lambda: len(world.held("A")) == 4 and set(small) < set(world.held("A")))
    run.send_signal(number)
    assert ("stopping" in run.communicate()[0], run.returncode) == (True, 130)
    assert (world.held("A"), world.states(small[0])) == (small, {"BUFFER": "Good", "A": "Good"})


def test_status_shows_a_link_and_the_urgent_campaign_on_it_goes_first(on_any_database):
    world = on_any_database
    world.configure(links=[SLOW_LINK[0] | {"max_transfers": 8}])
    for name, count, priority in (("bulk", 60, 2), ("urgent", 4, 9)):
        feeder = world.listing(world.seed(count, directory=name, size=2 * BLOCK), name)
        world.define(name, feeder, COPY, f"priority: {priority}")
    bulk = world.spawn("run", "bulk")
    try:
        (link,) = wait_for(lambda: [link for link in world.status("bulk")["links"] if link["bytes_per_second"]])
        assert (link["source"], link["target"], link["rate"], 0 < link["files"] <= 8) == ("CERN", "RAL", 4e6, True)
        assert "B/s of 4.0 MB/s" in world.cli("status").out
        assert world.run("urgent")["status"] == "Completed"
        assert (bulk.poll(), world.status("urgent")["links"]) == (None, [])
    finally:
        bulk.kill()
        bulk.communicate()
    world.configure(links=[{"from": "CERN", "to": "RAL", "max_transfers": 1}])  # the dead worker's slots are freed
    assert world.run("bulk")["status"] == "Completed"


def test_a_small_file_that_has_grown_since_it_was_scanned_is_not_copied_short(world):
    (lfn,) = world.fill(1)
    world.define("t")
    world.run("t", *SUBMIT)
    world.write("BUFFER", lfn, content_of(lfn, 2000))
    world.run("t")
    assert world.path("A", lfn).read_bytes() == content_of(lfn, 2000)


def test_a_stranger_s_file_in_a_directory_that_we_have_just_made_is_not_replaced(world, monkeypatch):
    first, second = world.fill(2)
    world.configure(backend={"threads": 1, "retry_delay": "0s"})
    world.define("t")
    world.cli("doctor")
    inject(monkeypatch, Draft, "publish", lambda *_: world.write("A", second, b"a stranger's") and None)
    assert world.run("t", code=1)["quarantine"][0]["cause"] == "a different file has this name at A"
    assert (world.path("A", second).read_bytes(), world.held("BUFFER")) == (b"a stranger's", [second])
    assert world.where(first) == {"A"}


@pytest.mark.parametrize("url", ["http://127.0.0.1:1/data", "gs://bucket/data", "abfs://container/data"])
def test_a_protocol_that_cannot_work_is_refused_and_the_other_elements_still_work(world, url):
    world.configure(B={"url": url})
    lfns = world.fill(1)
    world.define("t")
    assert f"B has a {url.partition('//')[0]}// url, which is not supported; " in world.cli("validate", code=2).err
    world.run("t")
    assert world.held("A") == lfns


@pytest.mark.parametrize("rate", [500, "500 MB", "500 Mb/s", "500/s", "0 MB/s", "1 Gbps", "5 MB/h"])
def test_a_rate_that_could_be_misread_is_refused(world, rate):
    world.configure(links=[SLOW_LINK[0] | {"rate": rate}])
    assert "write it in bytes a second, like 500 MB/s" in world.cli("validate", code=2).err
