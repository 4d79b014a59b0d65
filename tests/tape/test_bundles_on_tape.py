"""A bundle migrates, is recalled and is released as one file, for all its members."""

import os

import pytest

from tests.bundles.runs import BUNDLE, RUN, TREE, bundles, destroy, members, snapshot, write_run
from tests.tape.conftest import DISTRIBUTE
from tests.world import content_of, wait_for

SERVED = [pytest.param(name, marks=pytest.mark.services) for name in ("xrootd_prepare", "dcache_tape", "glacier")]


@pytest.mark.parametrize("driver", ["command", *SERVED])
def test_a_run_goes_to_tape_and_comes_back_by_one_recall(driver, request, monkeypatch):
    world = (site := request.getfixturevalue(driver)).world
    monkeypatch.setattr("parcelflow.tape.queries.BATCH", 5)  # so that its members take several pages
    world.configure(TAPE={"bundle": BUNDLE | {"below": "1 MB"}})
    write_run(world)
    world.write("BUFFER", f"{RUN}/large enough for tape", bytes(200_000), modified=1e9)
    original = snapshot(world.path("BUFFER", RUN))
    world.define("archive", TREE, DISTRIBUTE)
    world.run("archive")
    if driver != "glacier":
        assert snapshot(world.path("BUFFER", RUN)) == original
    site.write_out()
    wait_for(lambda: world.run("archive")["status"] == "Completed")
    assert world.held("BUFFER") == []

    site.stage(world.cli("ls").out.splitlines())
    world.run("stage")
    site.library.finish_recalls()
    wait_for(lambda: world.run("stage") and world.json("status", "stage", "--id", "r")["ready"])
    assert snapshot(world.path("A", RUN)) == original
    if driver != "glacier":
        assert [len(paths) for paths in site.calls("recall")] == [1]
    if driver == "command":
        assert site.calls("release") == site.calls("recall")


def test_an_offline_bundle_keeps_a_destroyed_member_until_it_can_be_rewritten(command):
    world = command.world
    world.configure(TAPE={"bundle": BUNDLE})
    doomed, *rest = command.archive(3)
    health = destroy(world, [doomed], code=1)["health"]
    assert ("have to be rewritten" in health["cause"], rest[0] in health["remedy"]) == (True, True)

    command.stage(rest)
    world.run("stage")
    command.library.finish_recalls()
    world.run("stage")
    assert len(bundles(world)) == 2  # the old one stays until the new one is on tape
    bundles(world)[1].unlink()  # which the tape system's cache then loses
    world.housekeeping()
    command.library.migrate(command.root)
    world.housekeeping()
    assert (members(world), world.health("doom")["healthy"]) == ([rest], True)
    assert [world.states(lfn)["TAPE"] for lfn in rest] == ["Good", "Good"]


def test_an_offline_bundle_is_rewritten_from_other_copies_without_a_recall(command):
    world = command.world
    world.configure(TAPE={"bundle": BUNDLE})
    lfns = world.fill(3)
    world.define("t", packer="{type: place, copy: [{to: TAPE}]}")
    world.run("t")
    command.write_out()
    world.housekeeping()
    destroy(world, lfns[:1], code=1)
    command.library.migrate(command.root)
    world.housekeeping()
    assert (members(world), command.calls("recall")) == ([lfns[1:]], [])


def test_a_new_bundle_that_rots_while_it_waits_for_tape_does_not_replace_the_old_one(command):
    world = command.world
    world.configure(TAPE={"bundle": BUNDLE})
    doomed, *rest = command.archive(3)
    destroy(world, [doomed], code=1)
    command.stage(rest)
    world.run("stage")
    command.library.finish_recalls()
    world.run("stage")
    written = (new := bundles(world)[1]).stat()
    new.write_bytes(new.read_bytes().replace(content_of(rest[0]), bytes(1000)))
    os.utime(new, ns=(written.st_atime_ns, written.st_mtime_ns))
    command.library.migrate(command.root)
    world.housekeeping()
    assert new.name not in world.cli("ls", "--csv").out
