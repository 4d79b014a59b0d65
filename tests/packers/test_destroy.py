"""The only way to zero copies."""

import pytest

LIST = "{type: list, path: list.txt}"


def confirmed(world, lfns):
    world.define("d", world.listing(lfns), f"{{type: destroy, expect: {len(lfns)}}}")
    digest = world.json("plan", "d")["remarks"]["confirm"]
    world.define("d", LIST, f"{{type: destroy, expect: {len(lfns)}, confirm: {digest}}}")


def test_a_confirmed_list_loses_every_copy_and_nothing_else_does(on_any_backend):
    world = on_any_backend
    *doomed, spared = world.seed(3, at="A TAPE")
    confirmed(world, doomed)
    world.listing([*reversed(doomed), doomed[0]])
    assert world.run("d")["status"] == "Completed"
    assert world.held("A") == world.held("TAPE") == [spared]
    assert world.deltas("d") == {"A": (0, 0, 2, 2000), "TAPE": (0, 0, 2, 2000)}
    assert world.json("why", doomed[0])["size"] is None
    assert "no rounds" in world.cli("run", "d", "--round", "again", code=2).err


@pytest.mark.parametrize(("kept", "message"), [(slice(1, 3), "not the one"), (slice(0, 3), "`expect` says 2")])
def test_an_edited_list_is_refused_before_feeding(world, kept, message):
    lfns = world.seed(3)
    confirmed(world, lfns[:2])
    world.listing(lfns[kept])
    assert message in world.cli("run", "d", code=2).err
    assert (world.status("d")["inputs"], world.held("BUFFER")) == ({}, lfns)


def test_nothing_goes_without_a_confirmation(world):
    world.define("d", world.listing(lfns := world.seed(1)), "{type: destroy, expect: 1}")
    assert "`confirm` is missing" in world.cli("run", "d", code=2).err
    assert world.held("BUFFER") == lfns


def test_inputs_fed_under_another_packer_are_not_destroyed(world):
    lfns = world.seed(3)
    world.define("d", world.listing(lfns))
    world.run("d", "--steps", "feed")
    confirmed(world, lfns[:1])
    assert world.run("d", code=1)["status"] == "Paused"
    assert world.held("BUFFER") == lfns


def test_an_empty_list_means_no_files(world):
    lfns = world.seed(1)
    confirmed(world, [])
    assert (world.run("d")["status"], world.held("BUFFER")) == ("Completed", lfns)


def test_a_held_copy_is_not_destroyed(world):
    confirmed(world, lfns := world.seed(1))
    world.define("stage", "{type: requests}", "{type: place, copy: [{to: A}]}")
    world.cli("stage", "stage", "list.txt", "--id", "one")
    world.run("stage")
    assert world.run("d")["inputs"] == {"Unassigned": 1}
    assert world.where(*lfns) == {"BUFFER", "A"}
