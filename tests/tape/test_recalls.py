"""Staging from tape."""

import time
from datetime import timedelta
from itertools import chain

import pytest

from parcelflow.packers.place import Place
from parcelflow.plugin import DataParcel, Delta, replicate, request_of
from parcelflow.protocols.directory import Directory
from tests.world import COPY, content_of

pytestmark = pytest.mark.long


def errors(world, lfns, name="stage"):
    return sum(world.reason(lfn, name)["errors"] for lfn in lfns)


def test_files_are_recalled_once_in_path_order_copied_and_released(on_any_database, command):
    world, lfns = command.world, command.archive(5)
    command.stage(lfns[::-1])
    assert "being recalled from tape at TAPE" in world.cli("plan", "stage").out
    for _ in range(2):
        report = world.run("stage")
    assert (command.calls("recall"), report["health"]["state"], report["parcels"]) == ([lfns], "Waiting", {})
    assert [(q["kind"], q["files"], q["bytes"]) for q in world.json("space")[1]["tape"]] == [("recall", 5, 5000)]

    command.library.cancel([command.root + lfn for lfn in lfns[2:]])
    command.library.finish_recalls()
    assert (world.run("stage")["inputs"], world.held("A")) == ({"Processed": 2, "Unassigned": 3}, lfns[:2])
    assert command.calls("release") == [lfns[:2]]

    command.library.recall([command.root + lfn for lfn in lfns[2:]])
    command.library.finish_recalls()
    world.run("stage")
    assert (world.json("status", "stage", "--id", "r")["ready"], command.calls("recall")) == (True, [lfns])
    assert [world.read("A", lfn) for lfn in lfns] == [*map(content_of, lfns)]
    assert {command.place(lfn) for lfn in lfns} == {"tape"}


def test_many_files_take_few_calls(command):
    world, lfns = command.world, command.world.seed(1200, at="TAPE", size=10)
    command.set(poll="1h")
    command.write_out()
    command.stage(lfns)
    world.run("stage")
    command.library.finish_recalls()
    command.set(poll="0s")
    world.housekeeping()
    command.set(poll="1h")
    assert world.run("stage")["inputs"] == {"Processed": 1200}
    assert (len(command.calls("recall")), sorted(chain(*command.calls("release")))) == (1, lfns)
    assert len(command.calls("state")) < 15


def test_max_recall_bounds_what_is_recalled_and_not_yet_released(command):
    world, lfns = command.world, command.archive(5)
    command.set(max_recall=2500)
    command.stage(lfns)
    for start in (0, 2, 4):
        world.run("stage")
        assert command.pending() == lfns[start : start + 2]
        command.library.finish_recalls()
    assert world.run("stage")["inputs"] == {"Processed": 5}


def test_a_file_larger_than_max_recall_goes_alone(command):
    lfns = command.archive(2)
    command.set(max_recall=10)
    command.stage(lfns)
    command.world.run("stage")
    assert command.pending() == lfns[:1]


@pytest.mark.parametrize("end", ["release", "expire", "cancel", "skip"])
def test_whatever_ends_the_wait_cancels_the_recall(command, end):
    world, lfns = command.world, command.archive(2)
    command.set(poll="1h")
    command.stage(lfns, "r", *(["--for", "2s"] if end == "expire" else []))
    world.run("stage")
    assert command.pending() == lfns
    if end == "expire":
        time.sleep(2)
    else:
        world.cli(end, "stage", *{"release": ["--id", "r"], "cancel": [], "skip": lfns}[end])
    assert (world.run("stage")["tape"], command.pending()) == ([], [])


def test_two_transformations_share_a_recall(command):
    world, lfns = command.world, command.archive(1)
    command.stage(lfns)
    command.stage(lfns, name="other", to="B")
    world.run("stage")
    world.run("other")
    world.cli("release", "stage", "--id", "r")
    world.run("stage")
    assert (command.pending(), command.calls("release")) == (lfns, [])
    command.library.finish_recalls()
    world.run("other")
    assert (world.held("B"), command.calls("recall"), command.calls("release")) == (lfns, [lfns], [lfns])


def test_a_forgotten_recall_is_asked_for_again(command):
    world, lfns = command.world, command.archive(1)
    command.stage(lfns)
    world.run("stage")
    command.library.forget_recalls()
    world.run("stage")
    assert (command.pending(), errors(world, lfns)) == (lfns, 0)

    command.library.cancel([command.root + lfns[0]])  # and this time it does not say so
    world.run("stage")
    assert command.pending() == []
    command.set(stuck_after="0s")
    world.run("stage", "--steps", "pack")
    assert command.pending() == lfns


def test_a_recall_that_keeps_failing_ends_in_quarantine(command):
    world, lfns = command.world, command.archive(1)
    command.stage(lfns)
    for _ in range(3):
        assert (world.run("stage")["inputs"], command.pending()) == ({"Unassigned": 1}, lfns)
        command.library.fail_recalls()
    (cause,) = world.run("stage", code=1)["quarantine"]
    assert (cause["cause"], cause["detail"]) == ("TAPE has failed to recall it 3 times", "the tape is stuck")
    world.cli("retry", "stage", "--all")
    world.run("stage")
    command.library.finish_recalls()
    assert world.run("stage")["inputs"] == {"Processed": 1}


def test_a_file_that_is_evicted_before_it_is_copied_is_recalled_again(command):
    world, lfns = command.world, command.archive(2)
    command.stage(lfns)
    world.run("stage")
    command.library.finish_recalls()
    world.run("stage", "--steps", "pack,dispatch")
    command.library.release([command.root + lfns[0]])
    world.run("stage")
    assert (world.held("A"), command.pending(), errors(world, lfns)) == (lfns[1:], lfns[:1], 0)
    command.library.finish_recalls()
    assert world.run("stage")["inputs"] == {"Processed": 2}


@pytest.mark.parametrize("steps_before", ["feed", "feed,pack"])
def test_a_system_that_is_down_charges_nobody(command, steps_before):
    world, lfns = command.world, command.archive(2)
    command.stage(lfns)
    world.run("stage", "--steps", steps_before)
    command.library.go_down()
    assert "the robot is being serviced" in world.run("stage", code=1)["health"]["cause"]
    command.library.come_up()
    assert world.run("stage")["health"]["healthy"]
    command.library.finish_recalls()
    assert (world.run("stage")["inputs"], errors(world, lfns)) == ({"Processed": 2}, 0)
    assert (command.calls("recall"), world.json("alarms")) == ([lfns], [])


def test_a_worker_waits_out_a_system_that_is_down(command):
    world, lfns = command.world, command.archive(1)
    command.stage(lfns)
    world.run("stage")
    command.library.finish_recalls()
    world.run("stage", "--steps", "pack,dispatch")
    command.library.go_down()
    for _ in range(3):
        world.attempt("run", "stage", "--steps", "transfer,poll")
    command.library.come_up()
    assert (world.run("stage")["inputs"], errors(world, lfns)) == ({"Processed": 1}, 0)


def test_a_file_that_is_lost_during_its_recall_goes_into_quarantine(command):
    world, lfns = command.world, command.archive(1)
    command.stage(lfns)
    world.run("stage")
    command.library.lose(command.root + lfns[0])
    assert (
        world.run("stage", code=1)["quarantine"][0]["cause"] == "no copy of the file is left; it is missing from TAPE"
    )
    assert (world.states(lfns[0]), command.pending()) == ({"TAPE": "Lost"}, [])


def test_a_disk_that_is_down_is_waited_for_until_it_is_banned(command):
    world = command.world
    lfns = world.seed(1, at="TAPE B")
    command.write_out()
    command.stage(lfns)
    world.unmount("B")
    world.run("stage", code=1)
    assert command.pending() == []
    world.cli("ban", "B")
    world.run("stage")
    assert command.pending() == lfns
    world.mount("B")


def test_a_disk_copy_is_tried_again_before_tape_is_recalled(command, monkeypatch):
    world, read, tries = command.world, Directory._read, []
    lfns = world.seed(1, at="TAPE B")
    command.write_out()

    def failing(storage, path, *arguments):
        if storage.name == "B" and path.endswith(".raw"):
            tries.append(command.pending())
            raise OSError(5, "Input/output error")
        return read(storage, path, *arguments)

    monkeypatch.setattr(Directory, "_read", failing)
    monkeypatch.setattr("parcelflow.transfer.journey._LEAST_DELAY_BEFORE_TAPE", timedelta(0))
    world.define("t", world.listing(lfns), COPY)
    world.run("t")
    assert (len(tries) > 1, any(tries), command.pending()) == (True, False, lfns)
    command.library.finish_recalls()
    assert (world.run("t")["status"], world.held("A")) == ("Completed", lfns)


def test_a_disk_copy_that_is_found_missing_leads_to_a_recall_at_no_charge(command):
    world = command.world
    lfns = world.seed(1, at="TAPE B")
    command.write_out()
    world.path("B", lfns[0]).unlink()
    world.define("t", world.listing(lfns), COPY)
    world.run("t")
    assert (command.pending(), errors(world, lfns, "t")) == (lfns, 0)


def test_a_packer_that_knows_nothing_of_tape_has_its_files_recalled(command, monkeypatch):
    def copy_all(self, batch):
        files = list(batch.files.values())
        yield DataParcel(batch.inputs, request_of(replicate(files, ["A"])), {"A": Delta(len(files), 1000 * len(files))})

    world, offline = command.world, command.archive(1)
    online = world.seed(1, directory="zzz")
    monkeypatch.setattr(Place, "pack", copy_all)
    world.define("t", world.listing([*offline, *online]), COPY)
    world.run("t")
    assert (command.pending(), world.held("A")) == (offline, online)
    command.library.finish_recalls()
    assert world.run("t")["status"] == "Completed"


@pytest.mark.parametrize("end", ["eviction", "time"])
def test_a_file_that_cannot_be_copied_does_not_keep_its_room_for_ever(command, end):
    world, lfns = command.world, command.archive(2)
    command.set(max_recall=1000)
    command.stage(lfns[:1])
    command.stage(lfns[1:], name="other", to="B")
    world.run("stage")
    world.cli("ban", "A")
    command.library.finish_recalls()
    world.run("stage")
    if end == "eviction":
        command.write_out()
    else:
        command.set(stuck_after="0s")
    world.run("other", "--steps", "feed,pack")
    assert command.calls("recall") == [lfns[:1], lfns[1:]]


def test_a_lost_copy_that_is_a_named_source_is_repaired_and_not_recalled(command):
    world = command.world
    (lfn,) = world.seed(1, at="BUFFER TAPE")
    world.path("TAPE", lfn).unlink()
    world.cli("check", "--storage", code=1)
    world.define("t", packer="{type: place, copy: [{to: TAPE}, {to: A, from: TAPE}]}")
    assert (world.run("t")["status"], command.calls("recall")) == ("Completed", [])


def test_the_end_of_a_disk_s_ban_ends_the_recall(command):
    world = command.world
    lfns = world.seed(1, at="TAPE B")
    command.write_out()
    command.stage(lfns)
    world.cli("ban", "B")
    world.run("stage")
    world.cli("unban", "B")
    assert (world.run("stage")["inputs"], command.pending()) == ({"Processed": 1}, [])
