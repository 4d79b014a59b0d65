"""A storage element is the place that it was, and only a copy that can be had counts."""

import shutil

import pytest

from parcelflow.protocols.directory import Directory
from tests.transfer.test_faults import SUBMIT, failing, inject
from tests.world import COPY, ID_FILE, WATCH

MOVE_TO_B = "{type: place, copy: [{to: B}], free: {from: BUFFER}}"
FREE_BUFFER = "{type: place, free: {from: BUFFER}}"


def health_of(world, se):
    return next(row["health"] for row in world.json("space") if row["se"] == se)


def test_nothing_lands_below_an_empty_mount_point(on_any_database):
    world = on_any_database
    old = world.fill(2)
    world.define("t", WATCH)
    world.run("t")
    world.unmount("A")
    new = world.fill(1, directory="new")
    status = world.run("t", code=1)
    assert (world.held("A"), world.held("BUFFER")) == ([], new)
    assert status["health"]["cause"] == health_of(world, "A")["cause"] == "A has no .parcelflow-id in its root"
    assert "lost A --all" in status["health"]["remedy"]

    assert [row["fault"] for row in world.json("check", "--storage", code=1)["storage"]] == ["not checked"]
    world.run("t", "--round", "meanwhile", code=1)
    assert world.states(old[0]) == {"A": "Good"}

    world.mount("A")
    assert world.run("t")["health"]["state"] == "Up to date"
    assert (world.held("A"), world.held("BUFFER"), world.json("alarms")) == (new + old, [], [])


@pytest.mark.parametrize("method", ["_prepare_directory", "sync"], ids=["during the copy", "after it"])
def test_a_disk_that_goes_in_the_middle_of_a_batch_costs_no_source(world, monkeypatch, method):
    world.configure(backend={"retry_delay": "1h"})
    (lfn,) = world.fill(1)
    world.define("t")
    world.run("t", *SUBMIT)
    once = ["A"]
    inject(monkeypatch, Directory, method, lambda *_: (once and world.unmount(once.pop())) or None)
    world.run("t", "--steps", "transfer,poll", code=1)
    assert (world.held("BUFFER"), world.states(lfn)) == ([lfn], {"BUFFER": "Good"})


def test_an_unmounted_buffer_does_not_complete_a_campaign(world):
    world.seed(2)
    world.unmount("BUFFER")
    world.define("t")
    assert world.run("t", code=1)["status"] == "Active"
    assert "BUFFER has no .parcelflow-id" in world.cli("scan", "BUFFER", code=1).err
    world.mount("BUFFER")
    assert world.run("t")["inputs"] == {"Processed": 2}


def test_another_disk_at_the_same_path_is_an_outage(world):
    world.seed(1, at="BUFFER")
    world.cli("doctor")
    (world.root("A") / ID_FILE).write_text("0" * 32)
    world.define("t")
    assert world.run("t", code=1)["health"]["cause"] == "A is not the storage that it was"
    assert world.held("A") == []


def test_two_elements_with_one_id_are_one_place(world):
    feeder = world.listing(lfns := world.seed(1))
    shutil.copytree(world.root("BUFFER"), world.root("A"), dirs_exist_ok=True)  # as a second mount would look
    world.define("t", feeder)
    assert world.run("t", code=1)["health"]["cause"] == "A and BUFFER are one place"
    assert world.held("BUFFER") == lfns


def test_where_no_id_can_be_written_the_catalogued_copies_stand_in(world):
    world.configure(A={"write": False})
    feeder = world.listing(lfns := world.seed(8, at="BUFFER A"))
    assert not (world.root("A") / ID_FILE).exists()
    world.unmount("A")
    assert world.json("check", "--se", "A", code=1)["storage"][0]["fault"] == "not checked"
    world.mount("A")
    world.path("A", lfns[0]).unlink()
    assert world.json("check", "--se", "A", code=1)["storage"][0]["files"] == 1
    world.define("t", feeder, FREE_BUFFER)
    world.run("t")
    assert world.held("BUFFER") == lfns[:1]


def test_storage_that_refuses_the_id_file_is_still_scanned(world, monkeypatch):
    inject(monkeypatch, Directory, "_prepare_directory", failing(PermissionError(), at="BUFFER"))
    lfns = world.fill(2)
    world.define("t")
    assert (world.run("t")["status"], world.held("A")) == ("Completed", lfns)


def test_a_plan_writes_no_id(world):
    world.fill(1)
    world.define("t")
    world.cli("plan", "t")
    assert list(world.folder.rglob(ID_FILE)) == []


def test_a_new_disk_is_taken_on_after_lost_all(on_any_database):
    world = on_any_database
    lfns = world.fill(3)
    world.define("t", packer=COPY)
    world.run("t")
    world.unmount("A")
    said = world.cli("lost", "A", "--all").err
    assert "unregistered 3 replicas at A" in said
    assert "t no longer meets its goals for 3 files" in said
    assert world.run("t", "--round", "new-disk")["health"]["healthy"]
    assert world.held("A") == lfns


def test_lost_needs_either_a_list_or_all(world):
    world.listing(lfns := world.seed(1, at="A"))
    world.cli("lost", "A", code=2)
    world.cli("lost", "A", "list.txt", "--all", code=2)
    assert world.states(*lfns) == {"A": "Good"}


def test_copies_at_an_element_that_has_left_do_not_count(world):
    lfns = world.fill(2)
    world.define("t", packer=COPY)
    world.run("t")
    world.retire("A")
    assert world.states(lfns[0]) == {"A": "Undeclared", "BUFFER": "Good"}
    assert "`parcelflow lost A --all`" in world.health("t")["remedy"] == health_of(world, "A")["remedy"]
    world.define("free", world.listing(lfns), FREE_BUFFER)
    assert world.run("free")["inputs"] == {"Unassigned": 2}

    world.cli("lost", "A", "--all")
    assert "A" not in [row["se"] for row in world.json("space")]
    assert not world.health("t")["healthy"]
    world.cli("cancel", "free")
    assert world.cli("archive", "t").out == "t is Archived\n"
    assert world.json("alarms") == []


@pytest.mark.parametrize("steps", ["feed,pack", "feed,pack,dispatch"])
@pytest.mark.parametrize("reassign", [True, False])
def test_live_work_at_an_element_that_has_left_goes_elsewhere(world, steps, reassign):
    lfns = world.fill(2)
    world.define("t")
    world.run("t", "--steps", steps)
    world.retire("A")
    if reassign:
        world.cli("reassign", "t", "--from", "A")
    world.define("t", packer=MOVE_TO_B)
    assert world.run("t")["status"] == "Completed"
    assert (world.held("B"), world.reason(lfns[0], "t")["errors"]) == (lfns, 0)
