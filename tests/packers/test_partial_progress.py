"""A closed or full storage element holds back only its own copy, and what depends on that."""

import pytest

SPREAD = "{type: place, copy: [{to: TAPE}, {name: disk, to: A}, {to: A2, from: disk}], free: {from: BUFFER}}"


@pytest.mark.parametrize("cause", ["A is banned", "A has reached its `capacity`"])
def test_the_tape_copy_is_made_while_the_disk_waits(on_any_backend, cause):
    world = on_any_backend
    world.define("t", world.listing(lfns := world.seed(3)), SPREAD)
    if cause == "A is banned":
        world.cli("ban", "A")
    else:
        world.seed(1, at="A", directory="filler")
        world.configure(A={"capacity": 1500})
    status = world.run("t")
    assert (status["inputs"], status["waiting"][0]["cause"]) == ({"Unassigned": 3}, cause)
    assert [world.where(lfn) for lfn in lfns] == [{"BUFFER", "TAPE"}] * 3
    assert world.deltas("t") == {"TAPE": (3, 3000, 0, 0)}
    assert "copied to TAPE" in world.cli("history", lfns[0]).out

    world.cli("unban", "A")
    world.configure(A={"capacity": None})
    assert world.run("t")["status"] == "Completed"
    assert [world.where(lfn) for lfn in lfns] == [{"TAPE", "A", "A2"}] * 3
    assert world.reason(lfns[0], "t")["errors"] == 0


@pytest.mark.parametrize("goal", ["{to: DISKS}", "{to: [A, B, A2], copies: 2, pick: free_space}"])
def test_one_goal_is_met_as_far_as_it_can_be(world, goal):
    (lfn,) = world.fill(1)
    world.define("t", packer=f"{{type: place, copy: [{goal}], free: {{from: BUFFER}}}}")
    for se in ("A", "A2"):
        world.cli("ban", se)
    assert (world.run("t")["inputs"], world.where(lfn)) == ({"Unassigned": 1}, {"BUFFER", "B"})
    world.cli("unban", "A")
    assert (world.run("t")["status"], world.where(lfn)) == ("Completed", {"A", "B"})


def test_a_partly_staged_request_is_not_ready_and_its_copy_is_freed_by_the_release(world):
    world.listing(lfns := world.seed(1, at="TAPE"))
    world.define("stage", "{type: requests}", "{type: place, copy: [{to: DISKS}]}")
    world.define("release", "{type: releases, of: stage}", "{type: place, free: {from: DISKS}}")
    world.cli("ban", "B")
    world.cli("stage", "stage", "list.txt", "--id", "one")
    world.run("stage")
    assert (world.json("status", "stage", "--id", "one")["ready"], world.where(*lfns)) == (False, {"TAPE", "A"})
    world.cli("release", "stage", "--id", "one")
    world.run("stage"), world.run("release")
    assert world.where(*lfns) == {"TAPE"}
