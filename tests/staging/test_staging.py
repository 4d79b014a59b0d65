"""Staging on request, holds and releases."""

from datetime import datetime, timedelta

import pytest

from parcelflow.model import clock
from tests.world import wait_for


def prepare(world, count=1):
    world.listing(lfns := world.seed(count, at="TAPE"))
    world.define("stage", "{type: requests}", "{type: place, copy: [{to: A}]}")
    world.define("release", "{type: releases, of: stage}", "{type: place, free: {from: A, keep: {in: TAPE}}}")
    return lfns


def stage(world, request, *options, code=0):
    world.cli("stage", "stage", "list.txt", "--id", request, *options)
    world.run("stage", code=code)


def release(world, request, code=0):
    world.cli("release", "stage", "--id", request)
    world.run("release", code=code)


def test_one_file_is_staged_and_released_three_times(on_any_backend):
    world = on_any_backend
    (lfn,) = prepare(world)
    stage(world, "first")
    assert world.where(lfn) == {"TAPE", "A"}
    release(world, "first")
    assert world.where(lfn) == {"TAPE"}

    stage(world, "second")
    inode = world.path("A", lfn).stat().st_ino
    stage(world, "third")
    release(world, "second")
    assert world.path("A", lfn).stat().st_ino == inode
    assert world.json("status", "stage", "--id", "third")["ready"]
    release(world, "third")

    assert world.where(lfn) == {"TAPE"}
    assert [world.status(name)["inputs"] for name in ("stage", "release")] == [{"Processed": 3}] * 2
    assert (world.deltas("stage"), world.deltas("release")) == ({"A": (2, 2000, 0, 0)}, {"A": (0, 0, 2, 2000)})


def test_repeating_an_id_changes_nothing(on_any_database):
    world = on_any_database
    prepare(world, 3)
    for move in (stage, stage, release, release):
        move(world, "one")
    assert "needs a new id" in world.cli("stage", "stage", "list.txt", "--id", "one", code=2).err
    assert (world.status("stage")["inputs"], world.held("A")) == ({"Processed": 3}, [])
    assert "did you mean 'one'" in world.cli("release", "stage", "--id", "onw", code=2).err


def test_an_id_is_refused_for_other_files(world):
    first, second = prepare(world, 2)
    world.listing([first])
    stage(world, "one")
    world.listing([first, second])
    assert f"requested before, without {second}" in world.cli("stage", "stage", "list.txt", "--id", "one", code=2).err


def test_a_request_that_has_lost_a_copy_is_not_ready_until_it_is_staged_again(world):
    lfns = prepare(world, 2)
    stage(world, "one")
    world.path("A", lfns[0]).unlink()
    world.listing(lfns[:1], "lost.txt")
    world.cli("lost", "A", "lost.txt")
    assert "one is not ready: 1 of 2 files staged\n1 lost since" in world.cli("status", "stage", "--id", "one").out
    stage(world, "two")
    assert world.json("status", "stage", "--id", "one")["ready"]


def test_a_request_is_ready_only_once_staged(world):
    prepare(world)
    world.cli("stage", "stage", "list.txt", "--id", "one")
    assert "one is not ready: 0 of 1" in world.cli("status", "stage", "--id", "one").out


def test_a_request_arriving_during_the_removal_gets_a_fresh_copy(world, impatient):
    (lfn,) = prepare(world)
    stage(world, "one")
    world.cli("release", "stage", "--id", "one")
    world.run("release", "--steps", "feed,pack,dispatch")
    stage(world, "two", code=1)
    assert not world.json("status", "stage", "--id", "two")["ready"]
    world.run("release")
    world.run("stage")
    assert world.where(lfn) == {"TAPE", "A"}


def test_a_release_waits_for_its_own_staging(world, impatient):
    (lfn,) = prepare(world)
    world.cli("stage", "stage", "list.txt", "--id", "one")
    world.run("stage", "--steps", "feed,pack,dispatch")
    release(world, "one", code=1)
    world.run("stage")
    world.run("release")
    assert world.where(lfn) == {"TAPE"}


def test_a_request_released_before_it_is_packed_copies_nothing(world):
    prepare(world)
    world.cli("stage", "stage", "list.txt", "--id", "one")
    release(world, "one")
    assert world.run("stage")["storage"] == []


def test_a_release_leaves_a_copy_that_staging_did_not_place(world):
    (lfn,) = prepare(world)
    world.seed(1, at="A")
    stage(world, "one")
    release(world, "one")
    assert world.where(lfn) == {"TAPE", "A"}


@pytest.mark.parametrize("packer", ["{type: place, copy: [{to: A}]}", "{type: place, free: {from: B, keep: {in: A}}}"])
def test_a_staged_copy_that_another_comes_to_rely_on_stays(world, packer):
    (lfn,) = prepare(world)
    world.seed(1, at="B")
    stage(world, "one")
    world.define("other", "{type: list, path: list.txt}", packer)
    world.run("other")
    release(world, "one")
    assert "A" in world.where(lfn)


def test_nobody_frees_a_held_copy_until_the_hold_expires(world):
    (lfn,) = prepare(world)
    world.define("sweep", "{type: list, path: list.txt}", "{type: place, free: {from: A}}")
    stage(world, "long")
    assert world.run("sweep")["waiting"][0]["cause"] == "the staging request long holds the copy at A"
    stage(world, "short", "--for", "2s")
    release(world, "long")
    wait_for(lambda: not world.json("status", "stage", "--id", "short")["held"])
    world.run("release")
    assert world.where(lfn) == {"TAPE"}


def test_cleaning_up_waits_for_live_holds_and_for_the_release(world):
    (lfn,) = prepare(world)
    stage(world, "one")
    world.run("release")
    assert "waiting for the release of one" in world.cli("cancel", "stage").out
    release(world, "one")
    assert (world.status("release")["status"], world.run("stage")["status"]) == ("Completed", "Cleaned")
    assert world.where(lfn) == {"TAPE"}


def test_a_bad_line_refuses_the_whole_request(world):
    world.listing([*prepare(world), "/a/../b"])
    assert "list.txt:2:" in world.cli("stage", "stage", "list.txt", "--id", "one", code=2).err
    assert world.run("stage")["inputs"] == {}


@pytest.mark.parametrize("staged", [True, False])
def test_a_request_that_has_ended_is_over(world, staged):
    prepare(world)
    world.cli("stage", "stage", "list.txt", "--id", "one")
    if staged:
        world.run("stage")
    release(world, "one")
    assert world.run("stage")["inputs"] == ({"Processed": 1} if staged else {})
    said = world.cli("status", "stage", "--id", "one").out
    assert (said.startswith("one is over: it was released"), "staged" in said) == (True, False)


def test_an_empty_request_is_refused(world):
    prepare(world)
    world.listing([])
    assert "names no file" in world.cli("stage", "stage", "list.txt", "--id", "one", code=2).err
    world.cli("status", "stage", "--id", "one", code=2)


@pytest.mark.parametrize("end", ["release", "expiry"])
def test_a_typo_is_quarantined_once_and_cleared_when_the_request_ends(world, monkeypatch, end):
    world.listing([*prepare(world), "/exp/typo"])
    world.cli("stage", "stage", "list.txt", "--id", "one", "--for", "1h")
    assert world.run("stage", code=1)["inputs"] == {"Processed": 1, "Problematic": 1}
    if end == "release":
        world.cli("release", "stage", "--id", "one")
    else:
        now = clock.now
        monkeypatch.setattr(clock, "now", lambda: now() + timedelta(hours=2))
        world.run("stage")
    assert (world.run("release")["inputs"], world.held("A")) == ({"Processed": 2}, [])
    assert world.json("alarms") == []


def test_a_directory_is_staged_and_its_request_is_listed_and_extended(on_any_backend):
    world = on_any_backend
    wanted = world.seed(2, "TAPE", directory="raw/1")
    world.seed(1, "TAPE", directory="raw/10")
    world.define("bring", "{type: requests}", "{type: place, copy: [{to: B}]}")
    assert "no file under" in world.cli("stage", "bring", "--under", f"{world.vo}/ra", "--id", "r", code=2).err
    world.cli("stage", "bring", "--under", f"{world.vo}/raw/1", "--id", "r", "--for", "1d")
    (before,) = world.json("requests", "bring")
    world.run("bring")
    world.cli("extend", "bring", "--id", "r", "--by", "7d")
    (after,) = world.json("requests", "bring")
    assert world.held("B") == wanted
    assert [(row["state"], row["files"], row["staged"]) for row in (before, after)] == [
        ("staging", 2, 0),
        ("ready", 2, 2),
    ]
    assert datetime.fromisoformat(after["expires"]) - datetime.fromisoformat(before["expires"]) == timedelta(days=7)

    world.cli("release", "bring", "--id", "r")
    assert "released" in world.cli("requests", "bring").out
    assert "is over" in world.cli("extend", "bring", "--id", "r", "--by", "7d", code=2).err
