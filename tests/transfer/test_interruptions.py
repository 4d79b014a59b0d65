"""Workers that are stopped, frozen or kept waiting."""

import os
import threading
import time
from datetime import timedelta

import pytest

from parcelflow.model import clock
from parcelflow.model.files import ReplicaState
from parcelflow.protocols.base import Storage
from parcelflow.protocols.directory import Directory
from parcelflow.protocols.drafts import Draft
from parcelflow.replicas import store
from parcelflow.transfer.lease import Lease
from tests.killer import killing
from tests.transfer.test_faults import SUBMIT, failing, inject
from tests.world import COPY, content_of, wait_for


def catalogued_at(world, se):
    return next(row["files"] for row in world.json("space") if row["se"] == se)


def test_ctrl_c_registers_the_copies_that_are_whole(world, monkeypatch):
    world.configure(backend={"threads": 1})
    world.fill(40)
    world.define("t")
    world.run("t", *SUBMIT)

    def interrupt(*_):
        if len(world.held("A")) > 15:
            raise KeyboardInterrupt

    inject(monkeypatch, Draft, "publish", interrupt)
    assert world.attempt("run", "t").code == 130
    assert catalogued_at(world, "A") == len(world.held("A")) == 15


@pytest.mark.parametrize("moment", [40, 85], ids=["copying", "removing"])
def test_cancelling_after_a_kill_records_what_the_dead_worker_did(world, moment):
    lfns = world.fill(30)
    world.define("t")
    world.run("t", *SUBMIT)
    with killing("run", "t", "--steps", "transfer") as killed_at:
        assert killed_at(moment)
    assert world.cli("cancel", "t").out == "t is Cleaned\n"
    assert len(world.held("A")) % 30 + len(world.held("BUFFER")) % 30 > 0, "the kill came at no interesting moment"
    assert [catalogued_at(world, se) for se in ("A", "BUFFER")] == [len(world.held(se)) for se in ("A", "BUFFER")]
    assert all(world.where(lfn) for lfn in lfns)
    assert world.cli("ls", "--state", "removing").out == ""


@pytest.mark.parametrize("is_in_a_parcel", [False, True])
def test_check_takes_the_mark_of_a_removal_off_unless_a_parcel_may_go_on_with_it(world, is_in_a_parcel):
    (lfn,) = world.seed(1)
    world.define("t", world.listing([lfn]), COPY)
    if is_in_a_parcel:
        world.run("t", *SUBMIT)
    with world.runtime() as runtime:
        runtime.db.write(store.edit, [lfn], lambda file: file.with_state("BUFFER", ReplicaState.REMOVING))
    world.cli("check", "--storage")
    assert world.states(lfn) == {"BUFFER": "Removing" if is_in_a_parcel else "Good"}


def test_a_copy_that_has_changed_under_the_mark_of_a_removal_does_not_become_good(world):
    (lfn,) = world.seed(1, "BUFFER A")
    with world.runtime() as runtime:
        runtime.db.write(store.edit, [lfn], lambda file: file.with_state("A", ReplicaState.REMOVING))
    world.write("A", lfn, b"somebody's new work")
    world.cli("check", "--storage", code=1)
    assert world.states(lfn) == {"BUFFER": "Good", "A": "Conflicting"}


@pytest.mark.long
def test_six_runs_over_the_same_files_all_do_their_work(world):
    feeder, ses = world.listing(lfns := world.seed(50)), ["TAPE", "A", "A2", "B", "B2", "C"]
    world.configure(C={"url": str(world.root("C"))})
    for se in ses:
        world.define(se, feeder, f"{{type: place, copy: [{{to: {se}}}]}}")
    world.run("TAPE", *SUBMIT)
    waiting = [world.spawn("run", se) for se in ses[1:]]
    wait_for(lambda: all(world.status(se)["waiting"] for se in ses[1:]))
    world.run("TAPE")
    for process in waiting:
        assert process.wait() == 0, process.stdout.read()
    assert [world.held(se) for se in ses] == [lfns] * 6


@pytest.mark.long
def test_run_gives_up_on_a_parcel_that_nobody_is_working_on(world, impatient):
    feeder = world.listing(world.seed(1))
    world.define("first", feeder, COPY)
    world.define("second", feeder, "{type: place, copy: [{to: B}]}")
    world.run("first", *SUBMIT)
    assert "`parcelflow run first`" in world.run("second", code=1)["health"]["remedy"]
    world.run("first")
    assert world.run("second")["health"]["healthy"]


def test_a_banned_element_gets_no_request_at_all(world, monkeypatch):
    world.configure(backend={"retry_delay": "0.1s"})
    lfns = world.fill(2)
    world.define("t")
    world.run("t", *SUBMIT)
    with monkeypatch.context() as patch:
        inject(patch, Directory, "_rename", failing(OSError(28, "No space left on device")))
        inject(patch, Directory, "_unlink", failing(OSError(5, "Input/output error")))
        world.attempt("run", "t", "--steps", "transfer")
    assert len(world.held("A")) == 2
    world.cli("ban", "A")
    asked = set()
    with monkeypatch.context() as patch:
        inject(patch, Storage, "_errors", lambda storage, _: asked.add(storage.name))
        for command in (["run", "t"], ["space"], ["doctor"], ["scan", "A"], ["check", "--storage"], ["plan", "t"]):
            world.attempt(*command)
        world.housekeeping()
    assert "A" not in asked
    world.cli("unban", "A")
    world.run("t")
    assert world.held("A") == lfns


def test_a_clock_that_is_set_back_delays_nothing(world, monkeypatch):
    world.configure(backend={"retry_delay": "1s"})
    (lfn,) = world.fill(1)
    world.define("t")
    world.run("t", *SUBMIT)
    now = clock.now
    with monkeypatch.context() as patch:
        patch.setattr(clock, "now", lambda: now() + timedelta(hours=1))
        inject(patch, Directory, "_prepare_directory", failing(TimeoutError()))
        world.attempt("run", "t", "--steps", "transfer")
    world.run("t", "--steps", "transfer,poll")
    assert world.where(lfn) == {"A"}


def test_a_worker_that_wakes_after_its_last_check_leaves_a_new_copy_alone(world, monkeypatch):
    world.configure(backend={"lease": "1s", "retry_delay": "0s", "threads": 1})
    feeder = world.listing(lfns := world.seed(1, at="A B"))
    world.define("free", feeder, "{type: place, free: {from: A}}")
    world.define("back", feeder, "{type: place, copy: [{to: A}], free: {from: B}}")
    world.run("free", *SUBMIT)
    frozen, wake, beat = threading.Event(), threading.Event(), Lease._beat

    def freeze(path, *_):
        if str(path) == str(world.path("A", *lfns)) and not frozen.is_set():
            frozen.set()
            assert wake.wait(60)

    def work():
        with world.runtime() as runtime:
            runtime.backend.worker.work(runtime.transformation("free").id, clock.Timer(60))

    monkeypatch.setattr(Lease, "_beat", lambda lease: frozen.is_set() and beat(lease))
    for call in ("unlink", "rename"):
        inject(monkeypatch, os, call, freeze)
    (worker := threading.Thread(target=work, daemon=True)).start()
    assert frozen.wait(60)
    world.run("free"), world.run("back")
    wake.set()
    worker.join()
    assert (world.held("A"), world.held("B")) == (lfns, [])
    assert world.path("A", *lfns).read_bytes() == content_of(*lfns)


def test_a_move_keeps_the_modification_time(world):
    lfn = world.write("BUFFER", "/exp/a", modified=1234567890.5)
    world.define("t")
    world.run("t")
    assert world.path("A", lfn).stat().st_mtime == 1234567890.5


def test_prune_removes_only_the_directories_that_our_removals_emptied(world):
    world.configure(BUFFER={"prune": "1h"})
    world.fill(1, directory="raw/1/deep"), world.fill(1, directory="raw/2"), world.fill(1, directory="other/1")
    world.write("BUFFER", "/exp/raw/2/notes.txt")
    world.path("BUFFER", "/exp/raw/3").mkdir()
    world.define("t", "{type: scan, at: BUFFER, min_age: 0s, include: '*.raw'}")
    world.run("t")
    world.housekeeping()
    assert world.path("BUFFER", "/exp/raw/1/deep").is_dir()

    world.configure(BUFFER={"prune": "0.01s"})
    time.sleep(0.01)
    world.housekeeping()
    folders = [path for path in world.root("BUFFER").rglob("*") if path.is_dir()]
    assert sorted(str(path.relative_to(world.root("BUFFER"))) for path in folders) == [
        "exp",
        "exp/raw",
        "exp/raw/2",
        "exp/raw/3",
    ]


def test_pruning_the_scanned_directory_does_not_block_completion(world):
    world.configure(BUFFER={"prune": "0s"})
    world.fill(1)
    world.define("t", "{type: scan, at: BUFFER, min_age: 0s, under: /exp/raw}")
    assert (world.run("t")["status"], world.path("BUFFER", "/exp").exists()) == ("Completed", False)
