"""Goals that lapse, and destroying what a person has approved."""

import time

import pytest

from parcelflow.replicas import tagging
from tests.world import SCAN, WATCH

EXPIRE = "{type: catalogue, watch: true, where: [type=reco], older_than: 1y}"
YEAR = 366 * 86400


def test_free_waits_for_a_goal_to_lapse_and_the_copy_is_repaired_meanwhile(world):
    (lfn,) = world.fill(1)
    packer = "{type: place, copy: [{to: TAPE}, {to: DISKS, copies: 1, for: 180d}], free: {from: [BUFFER, A, B]}}"
    world.define("t", WATCH, packer, "maintain: true")
    world.run("t")
    (disk,) = world.where(lfn) - {"TAPE"}
    assert (disk in "AB", "for 180d" in world.reason(lfn, "t")["reason"]) == (True, True)
    world.wait(days=179)
    world.path(disk, lfn).unlink()
    world.cli("check", "--storage", code=1)
    world.run("t")
    assert world.where(lfn) == {"TAPE", disk}
    world.wait(days=2)
    assert (world.run("t")["health"]["state"], world.where(lfn)) == ("Up to date", {"TAPE"})


def test_a_lapsed_goal_protects_nothing_but_the_last_copy_stays(world):
    (lfn,) = world.fill(1)
    world.define("t", SCAN, "{type: place, copy: [{to: A, for: 1y}]}", "maintain: true")
    world.define("free", "{type: catalogue}", "{type: place, free: {from: A}}")
    world.define("last", "{type: catalogue}", "{type: place, free: {from: BUFFER}}")
    for name in ("t", "free"):
        world.run(name)
    assert (world.where(lfn), world.cli("ls", "--unprotected").out) == ({"BUFFER", "A"}, "")
    world.wait(days=366)
    for name in ("free", "last", "t"):
        world.run(name)
    assert (world.where(lfn), world.cli("ls", "--unprotected").out) == ({"BUFFER"}, f"{lfn}\n")


@pytest.mark.parametrize(
    ("feeder", "packer", "message"),
    [
        (SCAN, "{type: place, copy: [{name: g, to: A, for: 1d}, {to: B, from: g}]}", "lapses before"),
        ("{type: requests}", "{type: place, copy: [{to: A, for: 1d}]}", "remove `for`"),
        ("{type: catalogue, where: []}", "{type: destroy}", "where"),
        ("{type: catalogue, where: {type: raw}}", "{type: destroy}", "not a condition"),
        (EXPIRE, "{type: destroy, expect: 3}", "closed list"),
    ],
)
def test_what_cannot_work_is_refused(world, feeder, packer, message):
    world.define("t", feeder, packer)
    assert message in "".join(vars(world.cli("validate", code=2))[stream] for stream in ("out", "err"))


@pytest.fixture
def due(world):
    """Two files that are due, and a third that will be in ten days."""
    ages = {"a": YEAR + 99, "b": YEAR, "c": YEAR - 10 * 86400}
    lfns = [world.write("A", f"/exp/reco/{name}", modified=time.time() - age) for name, age in ages.items()]
    world.write("A", "/exp/raw", modified=1e9)
    world.cli("scan", "A")
    world.cli("tag", "/exp/reco", "type=reco")
    world.define("d", EXPIRE, "{type: destroy}")
    return lfns


def digest(world):
    return world.json("plan", "d")["remarks"]["digest"]


def test_only_the_set_that_was_shown_goes_and_only_once_it_is_approved(world, due):
    assert (world.run("d")["inputs"], len(world.held("A"))) == ({"Unassigned": 2}, 4)
    shown = world.cli("plan", "d").out
    assert [lfn in shown for lfn in due] == [True, True, False]
    world.wait(days=11)
    assert "approved 2 files" in world.cli(*shown.splitlines()[-1].split()[1:]).out
    assert (world.run("d")["inputs"], world.held("A")) == ({"Processed": 2, "Unassigned": 1}, ["/exp/raw", due[2]])
    world.cli(*shown.splitlines()[-1].split()[1:], code=2)


@pytest.mark.parametrize("change", [("/exp/raw", "type=reco"), ("/exp/reco/a", "type=keep")])
def test_a_digest_is_refused_once_the_set_has_changed(world, due, change):
    before = digest(world)
    world.cli("tag", *change)
    assert "not those of that digest" in world.cli("approve", "d", "--digest", before, code=2).err
    world.run("d")
    assert len(world.held("A")) == 4


@pytest.mark.parametrize("since", ["retagged", "rewritten", "found elsewhere", "put elsewhere", "a month has passed"])
def test_an_approved_file_stays_if_something_has_happened_since(world, due, since):
    world.run("d")
    world.cli("approve", "d", "--digest", digest(world))
    if since == "retagged":
        world.cli("tag", due[0], "type=keep")
    elif since == "rewritten":
        world.write("A", due[0], b"new work")
    elif since == "found elsewhere":
        world.write("B", due[0])
        world.cli("scan", "B")
    elif since == "put elsewhere":
        world.cli("scan", "A", "--checksums")
        world.cli("put", world.path("A", due[0]), "--to", "/exp/reco", "--at", "B")
    else:
        world.wait(days=31)
    world.attempt("run", "d")
    assert (due[0] in world.held("A"), due[1] in world.held("A")) == (True, since == "a month has passed")


@pytest.mark.parametrize("steps", ["feed,pack", "feed,pack,dispatch"])
@pytest.mark.parametrize("name", ["/exp/reco/a", "/exp/reco"])
def test_a_file_that_is_retagged_is_spared_though_its_parcel_is_under_way(world, due, steps, name):
    world.cli("approve", "d", "--digest", digest(world))
    world.cli("run", "d", "--steps", steps)
    world.cli("tag", name, "type=keep")
    world.attempt("run", "d", "--steps", "transfer")
    world.run("d")
    assert (due[0] in world.held("A"), due[1] in world.held("A")) == (True, name == "/exp/reco")


def test_a_parcel_is_not_dispatched_if_the_command_that_retagged_its_file_was_killed(world, due):
    world.cli("approve", "d", "--digest", digest(world))
    world.cli("run", "d", "--steps", "feed,pack")
    with world.runtime() as runtime:
        runtime.db.write(tagging.change, {due[0]: {"type": "keep"}}, "ada")
    world.run("d")
    assert (due[0] in world.held("A"), due[1] in world.held("A")) == (True, False)


def test_a_file_is_young_again_once_a_person_has_accepted_its_new_contents(world, due):
    world.cli("scan", "A", "--checksums")
    world.write("A", due[0], b"written today")
    world.attempt("scan", "A")
    world.listing(due[:1])
    world.cli("resolve", "list.txt", "--trust", "A")
    assert world.cli("ls", "/exp/reco", "--older-than", "1y").out.split() == due[1:2]


def test_an_approval_does_not_reach_the_same_file_when_it_is_delivered_again(world, due):
    date = world.path("A", due[0]).stat().st_mtime
    world.cli("approve", "d", "--digest", digest(world))
    world.run("d")
    world.write("A", due[0], modified=date)
    world.cli("scan", "A")
    assert (world.run("d")["inputs"], due[0] in world.held("A")) == ({"Processed": 2, "Unassigned": 1}, True)
    world.cli("approve", "d", "--digest", digest(world))
    world.run("d")
    assert due[0] not in world.held("A")


def test_the_old_versions_go_with_an_approved_file(world):
    lfn = world.write("BUFFER", "/exp/reco/log", b"one")
    world.define(
        "t",
        WATCH.replace("}", ", on_change: version, tags: {type: reco}}"),
        "{type: place, copy: [{to: A}]}",
        "maintain: true",
    )
    world.run("t")
    world.write("BUFFER", lfn, b"second")
    world.run("t")
    assert len(world.cli("ls", "--versions", "--where", "type=reco").out.split()) == 2
    world.wait(days=366)
    world.define("d", EXPIRE, "{type: destroy, parcel: {files: 1}}")
    assert "with 1 old version" in world.cli("plan", "d").out
    world.cli("approve", "d", "--digest", digest(world))
    world.run("d")
    assert world.cli("ls", "--versions").out == ""
    assert [path for path in world.root("A").rglob("*") if path.is_file() and path.name != ".parcelflow-id"] == []
