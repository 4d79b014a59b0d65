"""Green means true: whatever could not be seen or done shows in the one verdict."""

import errno
import os
import time

import pytest

from parcelflow.health.announcements import in_words, take_news
from parcelflow.protocols.directory import Directory
from tests.transfer.test_faults import failing, inject
from tests.world import COPY, WATCH


def assert_unhealthy(world, name, words):
    """The exit status, `status`, `alarms` and the alert task's source all say so."""
    world.attempt("run", name).code or pytest.fail("`run` reported success")
    health = world.health(name)
    assert (health["healthy"], words in health["cause"], bool(health["remedy"])) == (False, True, True), health
    assert health["cause"] in world.cli("status", name).out
    assert any(words in row["cause"] for row in world.json("alarms", name, code=1))
    with world.runtime() as runtime:
        assert words in in_words(take_news(runtime, name))
        assert not take_news(runtime, name)


def test_a_feeder_that_fails_leaves_an_alarm_until_it_works(on_any_database):
    world = on_any_database
    world.define("t", "{type: list, path: list.txt}")
    assert_unhealthy(world, "t", "list.txt: No such file")
    world.listing(world.seed(1))
    assert world.run("t")["health"]["state"] == "Completed"
    assert world.json("alarms") == []


def test_a_bug_in_a_packer_leaves_an_alarm(world, monkeypatch):
    monkeypatch.setattr("parcelflow.packers.place.packing.pack", lambda *_: 1 / 0)
    world.fill(1)
    world.define("t")
    with pytest.raises(ZeroDivisionError):
        world.attempt("run", "t")
    assert "ZeroDivisionError" in world.health("t")["cause"]


@pytest.mark.parametrize("ran", [True, False])
def test_a_broken_file_is_not_up_to_date(world, ran):
    world.define("t", WATCH)
    if ran:
        world.run("t")
    world.define("t", WATCH, "{type: plaice}")
    assert "unknown type 'plaice'" in world.health("t")["cause"]
    assert [row["kind"] for row in world.json("alarms", code=1)] == ["definition"]


def test_a_round_waits_for_the_feeders_banned_element(world):
    world.fill(1)
    world.define("t")
    world.run("t")
    missed = world.write("BUFFER", "/exp/missed", modified=1)
    world.cli("ban", "BUFFER")
    assert world.run("t", "--round", "repair", code=1)["status"] == "Active"
    assert_unhealthy(world, "t", "BUFFER is banned")
    world.cli("unban", "BUFFER")
    assert (world.run("t")["status"], world.where(missed)) == ("Completed", {"A"})


def test_check_fed_waits_for_the_feeders_banned_element(world):
    world.fill(1)
    world.define("t")
    world.run("t", "--steps", "feed,pack,dispatch,transfer,poll")
    world.cli("ban", "BUFFER")
    assert world.run("t", code=1)["status"] == "Finalizing"
    world.cli("unban", "BUFFER")
    assert world.run("t")["status"] == "Completed"


def test_a_round_waits_to_look_at_a_banned_destination(world):
    (lfn,) = world.fill(1)
    world.define("t", packer=COPY)
    world.run("t")
    world.path("A", lfn).unlink()
    world.cli("ban", "A")
    assert world.run("t", "--round", "repair")["health"]["state"] == "Waiting"
    world.cli("unban", "A")
    assert (world.run("t")["status"], world.held("A")) == ("Completed", [lfn])


def test_a_round_of_a_paused_transformation_says_that_it_waits(world):
    (lfn,) = world.fill(1)
    world.define("t", WATCH, COPY)
    world.run("t")
    world.path("A", lfn).unlink()
    world.cli("pause", "t")
    world.run("t", "--round", "repair", code=1)
    assert_unhealthy(world, "t", "checking again waits")
    world.cli("resume", "t")
    assert (world.run("t")["health"]["healthy"], world.held("A")) == (True, [lfn])


def test_lost_names_the_campaigns_whose_goals_it_breaks(on_any_backend):
    world = on_any_backend
    feeder = world.listing(lfns := world.seed(2))
    for name, se in (("to_a", "A"), ("to_b", "B")):
        world.define(name, feeder, f"{{type: place, copy: [{{to: {se}}}]}}")
        world.run(name)
    world.path("A", lfns[0]).unlink()
    world.listing(lfns[:1], "lost.txt")
    said = world.cli("lost", "A", "lost.txt").err
    assert ("to_a no longer meets its goals for 1 file" in said, "to_b" in said) == (True, False)
    assert_unhealthy(world, "to_a", f"{lfns[0]} has 0 of 1 wanted at A")
    assert world.health("to_b")["healthy"]

    world.define("again", "{type: list, path: lost.txt}", COPY)
    world.run("again")
    assert world.health("to_a")["state"] == "Completed"


def test_a_loss_for_good_is_accepted_by_skipping(world):
    world.define("t", world.listing(lfns := world.seed(1)))
    world.run("t")
    world.path("A", *lfns).unlink()
    world.cli("lost", "A", "list.txt", code=1)
    world.run("t", "--round", "repair", code=1)
    world.cli("skip", "t", "--all")
    assert world.run("t")["health"]["state"] == "Completed"


def test_a_folder_that_cannot_be_read_is_reported_and_the_rest_is_fed(world, monkeypatch):
    lfns = [*world.fill(1, directory="a"), *world.fill(1, directory="z")]
    world.path("BUFFER", "/exp/lost+found").mkdir()
    inject(monkeypatch, Directory, "_list", failing(PermissionError(errno.EACCES, "Permission denied"), "lost+found"))
    world.define("t")
    assert_unhealthy(world, "t", "/exp/lost+found")
    assert (world.status("t")["status"], world.held("A")) == ("Active", lfns)
    assert "/exp/lost+found" in world.cli("scan", "BUFFER", code=1).out
    assert world.json("check", "--se", "BUFFER", code=1)["storage"][0]["fault"] == "unreadable"

    world.define("t", "{type: scan, at: BUFFER, min_age: 0s, exclude: '/exp/lost+found/*'}")
    assert world.run("t")["status"] == "Completed"


def test_a_folder_that_lies_too_deep_is_reported_and_the_rest_is_fed(world):
    lfns, folders = world.fill(1), [f"{world.path('BUFFER', '/exp')}{'/d' * depth}" for depth in range(1, 1101)]
    world.define("t")
    for folder in folders:
        os.mkdir(folder)
    try:
        assert_unhealthy(world, "t", "/exp/d/d/d")
    finally:
        for folder in reversed(folders):  # because shutil.rmtree would recurse too deep
            os.rmdir(folder)
    assert (world.status("t")["status"], world.held("A")) == ("Active", lfns)


def test_symbolic_links_are_counted_and_named(world):
    (lfn,) = world.fill(1)
    world.path("BUFFER", "/exp/latest").symlink_to(world.path("BUFFER", lfn))
    assert "1 link passed over" in world.cli("scan", "BUFFER").out
    world.define("t")
    result = world.cli("run", "t")
    assert ("1 link passed over" in result.out, "/exp/latest" in result.err) == (True, True)


def test_a_file_dated_in_the_future_is_named_with_its_date(world):
    moment = time.time() + 2 * 86400
    lfn = world.write("BUFFER", "/exp/ahead", modified=moment)
    world.define("t", "{type: scan, at: BUFFER}")
    assert_unhealthy(world, "t", f"{lfn} is dated {time.strftime('%Y-%m-%d', time.gmtime(moment))}")
    world.write("BUFFER", lfn, modified=1)
    world.wait(minutes=2)
    assert world.run("t")["status"] == "Completed"


def test_restored_copies_are_not_counted_as_files_or_twice_in_a_share(world):
    world.fill(8)
    world.define("t", WATCH, "{type: place, copy: [{to: DISKS, pick: {share: {A: 1, B: 1}}}]}")
    world.run("t")
    for lfn in world.held("A"):
        world.path("A", lfn).unlink()
    assert "8 of 8 processed; 4 copies restored" in world.cli("run", "t", "--round", "repair").out
    assert (world.status("t")["inputs"], world.deltas("t")["A"][0]) == ({"Processed": 16}, 8)
    world.fill(8, directory="later")
    world.run("t")
    assert (len(world.held("A")), len(world.held("B"))) == (8, 8)
