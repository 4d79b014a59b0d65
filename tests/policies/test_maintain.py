"""`maintain`: the goals stay true with nobody watching."""

import time

import pytest

from parcelflow.database import inputs
from tests.world import WATCH, content_of

MAINTAIN = "maintain: true\nschedule: 1h"
TWO_SITES = "{type: place, copy: [{to: [A, A2, B, B2], copies: 2, distinct: site}], free: {from: BUFFER}}"
BOTH = "{type: place, copy: [{to: [A, B]}], free: {from: BUFFER}}"
ALWAYS = {"scrub": {"every": "0s"}}


def kept(world, count=4, packer=BOTH):
    world.configure(**dict.fromkeys(("A", "A2", "B", "B2"), ALWAYS))
    lfns = world.fill(count)
    world.define("t", packer=packer, more=MAINTAIN)
    assert world.run("t")["status"] == "Active"
    return lfns


def test_lost_and_rotten_copies_are_found_and_restored(on_any_database):
    world = on_any_database
    gone, rotten, *_ = kept(world)
    world.path("A", gone).unlink()
    world.rot("B", rotten)
    assert "A: checked 4 copies (4.0 kB); 1 lost" in world.cli("scrub", code=1).out
    assert world.health("t")["state"] == "Has alarms"

    report = world.run("t")
    assert (report["health"]["state"], report["inputs"]) == ("Up to date", {"Processed": 6})
    assert (report["files"]["fed"], report["files"]["copies_restored"]) == (4, 2)
    assert (world.read("A", gone), world.read("B", rotten)) == (content_of(gone), content_of(rotten))
    assert (world.aside("B"), world.json("alarms")) == ([b"x" * 1000], [])
    assert f"found 1 copy corrupt at B, starting with {rotten}" in world.cli("log").out
    assert f"restored 1 copy at A, starting with {gone}" in world.cli("log", "t").out
    history = world.cli("history", gone).out
    assert history.index("found lost at A") < history.rindex("copied to A")

    world.path("A", gone).unlink()  # and again
    world.cli("scrub", "A", code=1)
    assert world.run("t")["files"]["copies_restored"] == 3


def test_a_copy_that_a_person_declares_lost_is_restored(on_any_backend):
    world = on_any_backend
    world.define("t", world.listing(lfns := world.seed(2)), "{type: place, copy: [{to: A}]}", MAINTAIN)
    world.run("t")
    world.path("A", lfns[0]).unlink()
    world.listing(lfns[:1], "gone.txt")
    world.cli("lost", "A", "gone.txt")
    assert (world.run("t")["inputs"], world.held("A")) == ({"Processed": 3}, lfns)


def test_a_retired_element_is_made_up_for(world):
    world.configure(groups={"ALL": ["A", "A2", "B", "B2"]})
    lfns = kept(world, packer=TWO_SITES.replace("[A, A2, B, B2]", "ALL"))
    assert world.held("B")
    world.settings["groups"]["ALL"].remove("B")
    world.retire("B")
    assert (world.run("t")["health"]["state"], world.held("B2")) == ("Up to date", lfns)


def test_it_completes_only_after_a_drain(world):
    kept(world)
    assert world.run("t")["status"] == "Active"
    world.cli("drain", "t")
    assert world.run("t")["status"] == "Completed"


def test_a_completed_transformation_can_be_maintained_from_now_on(world):
    (lfn,) = world.fill(1)
    world.define("t", packer=BOTH)
    assert world.run("t")["status"] == "Completed"
    world.path("A", lfn).unlink()
    world.define("t", packer=BOTH, more=MAINTAIN)
    assert (world.run("t")["status"], world.where(lfn)) == ("Active", {"A", "B"})


def test_a_file_with_no_good_copy_needs_a_person_at_once_and_is_not_touched(world):
    lfn, *_ = kept(world)
    for se in "AB":
        world.rot(se, lfn)
    assert f"no good copy is left of 1 file, such as {lfn}" in world.cli("scrub", code=1).out
    assert (world.health("t")["state"], world.health("t")["cause"]) == (
        "Needs a person",
        f"no good copy is left of 1 file: such as {lfn}",
    )
    for _ in range(2):
        assert world.run("t", code=1)["inputs"] == {"Processed": 4, "Problematic": 1}
    assert ([world.path(se, lfn).read_bytes() for se in "AB"], world.aside("A")) == ([b"x" * 1000] * 2, [])


def test_files_that_are_down_to_their_last_copy_go_first(world):
    lfns = kept(world, 6, "{type: place, copy: [{to: [A, B, TAPE]}], free: {from: BUFFER}}")
    for lfn in lfns:
        world.path("A", lfn).unlink()
    for lfn in lfns[4:]:
        world.path("B", lfn).unlink()
    world.cli("scrub", code=1)
    world.configure(A={"max_in_flight": 1000})
    for done in (lfns[4:5], lfns[4:]):
        world.attempt("run", "t", "--steps", "feed,pack,dispatch,transfer,poll")
        assert world.held("A") == done
    assert world.run("t")["health"]["state"] == "Up to date"


def test_an_unmounted_element_causes_no_repair(world):
    lfns = kept(world, packer=TWO_SITES)
    before = [world.where(lfn) for lfn in lfns]
    world.unmount("A")
    assert "has no .parcelflow-id" in world.cli("scrub", "A", code=1).out
    assert world.run("t")["inputs"] == {"Processed": 4}
    world.mount("A")
    assert [world.where(lfn) for lfn in lfns] == before


@pytest.mark.parametrize("end", ["it comes back", "a person confirms"])
def test_a_mass_loss_waits(world, end):
    lfns = kept(world)
    world.configure(A={"heal_at_most": 2})
    for lfn in lfns[:3]:
        world.path("A", lfn).unlink()
    world.rot("B", lfns[3])
    world.cli("scrub", code=1)
    report = world.run("t", code=1)
    assert "A seems to have lost more than its heal_at_most of 2 files" in report["health"]["cause"]
    assert (world.held("A"), world.held("B"), report["files"]["copies_restored"]) == (lfns[3:], lfns, 1)
    if end == "it comes back":
        for lfn in lfns[:3]:
            world.write("A", lfn)
        world.configure(A={"scrub": {"every": "300d"}})
        world.cli("scrub", "A")
    else:
        world.cli("check", "--se", "A", code=1)
        world.cli("lost", "A", "check/A.lost.txt")
    assert (world.run("t")["health"]["state"], world.held("A")) == ("Up to date", lfns)


def test_losses_that_were_repaired_count_towards_the_day_s_limit(world):
    lfns = kept(world)
    world.configure(A={"heal_at_most": 2})
    for some, code in ((lfns[:2], 0), (lfns[2:3], 1)):
        for lfn in some:
            world.path("A", lfn).unlink()
        world.cli("scrub", code=1)
        world.run("t", code=code)
    assert world.held("A") == [*lfns[:2], lfns[3]]


def test_a_loss_during_the_file_s_first_parcel_is_not_missed(world):
    (lfn,) = world.seed(1, at="BUFFER A")
    world.configure(A=ALWAYS)
    world.define("t", packer="{type: place, copy: [{to: [A, B]}]}", more=MAINTAIN)
    world.run("t", "--steps", "feed,pack,dispatch,transfer")
    world.path("A", lfn).unlink()
    world.cli("scrub", code=1)
    assert (world.run("t")["health"]["healthy"], world.where(lfn)) == (True, {"BUFFER", "A", "B"})


def test_a_repair_that_cannot_be_made_needs_a_person_in_the_end(world):
    lfn, *_ = kept(world)
    world.path("A", lfn).unlink()
    world.cli("scrub", code=1)
    world.configure(A={"write": False})
    assert world.run("t", code=1)["health"]["state"] == "Has alarms"
    world.define("t", packer=BOTH, more=f"{MAINTAIN}\nstuck_after: 0s")
    report = world.run("t", code=1)
    assert (report["health"]["state"], report["inputs"]) == ("Needs a person", {"Processed": 4, "Unassigned": 1})


def test_more_copies_bring_the_old_files_along_and_fewer_remove_nothing(world):
    def with_copies(count, more=""):
        packer = f"{{type: place, copy: [{{to: DISKS, copies: {count}}}], {more}}}"
        world.define("t", WATCH, packer, MAINTAIN)
        return world.run("t")["inputs"]["Processed"], [len(world.where(lfn)) for lfn in lfns]

    lfns = world.fill(3)
    assert with_copies(1) == (3, [2] * 3)
    assert with_copies(2) == (6, [3] * 3)
    assert with_copies(2, "limits: {in_flight: 1 TB}") == (6, [3] * 3)
    assert with_copies(1) == (9, [3] * 3)
    assert with_copies(1, "free: {from: BUFFER}") == (12, [2] * 3)


def test_a_file_that_is_in_a_parcel_during_an_edit_comes_round_too(world):
    (lfn,) = world.fill(1)
    world.define("t", packer="{type: place, copy: [{to: A}]}", more=MAINTAIN)
    world.run("t", "--steps", "feed,pack,dispatch")
    world.define("t", packer="{type: place, copy: [{to: DISKS}]}", more=MAINTAIN)
    world.run("t")
    assert world.where(lfn) == {"BUFFER", "A", "B"}


@pytest.mark.parametrize(
    ("under", "more", "warning"),
    [("/exp/a", "", "back and forth"), ("/exp/ab", "", None), ("/exp/ab", "maintain: true", "no `schedule`")],
)
def test_validate_warns_of_files_that_would_go_back_and_forth(world, under, more, warning):
    move = "{{type: place, copy: [{{to: {1}}}], free: {{from: {0}}}}}".format
    world.define("there", "{type: scan, at: A, watch: true, under: /exp/a}", move("A", "B"))
    world.define("back", f"{{type: scan, at: B, watch: true, under: {under}}}", move("B", "A"), more)
    assert [warning in line for line in world.json("validate")["warnings"]] == [True] * bool(warning)


@pytest.mark.parametrize(
    ("feeder", "packer", "message"),
    [
        ("{type: requests}", "{type: place, copy: [{to: A}]}", "cannot come round again"),
        ("{type: list, path: x}", "{type: destroy, expect: 1}", "no goals to maintain"),
    ],
)
def test_what_cannot_be_maintained_is_refused(world, feeder, packer, message):
    world.define("t", feeder, packer, MAINTAIN)
    assert message in world.cli("validate", code=2).err


def test_a_copy_that_was_moved_elsewhere_does_not_count_twice(world):
    (lfn,) = kept(world, 1, "{type: place, copy: [{to: [A, B, B2], copies: 2}], free: {from: BUFFER}}")
    world.define("move", world.listing([lfn]), "{type: place, copy: [{to: B2}], free: {from: A}}")
    world.run("move")
    world.path("B", lfn).unlink()
    world.cli("scrub", code=1)
    world.run("t")
    assert world.where(lfn) == {"B", "B2"}


def test_a_loss_is_not_excused_by_an_earlier_freeing(world):
    (lfn,) = world.seed(1, at="BUFFER A")
    world.define("old", world.listing([lfn]), "{type: place, free: {from: A}}")
    world.run("old")
    kept(world, 0)
    world.path("A", lfn).unlink()
    world.cli("lost", "A", "list.txt")
    world.run("t")
    assert world.where(lfn) == {"A", "B"}


@pytest.mark.parametrize("known", [True, False])
def test_an_edit_of_the_goals_does_not_get_round_a_mass_loss(world, known):
    lfns = kept(world, packer="{type: place, copy: [{to: [A, B]}]}")
    world.configure(A={"heal_at_most": 1})
    for lfn in lfns[:3]:
        world.path("A", lfn).unlink()
    if known:
        world.cli("scrub", code=1)
    world.define("t", packer=BOTH, more=MAINTAIN)
    assert "heal_at_most" in world.run("t", code=1)["health"]["cause"]
    assert (world.held("A"), world.held("BUFFER")) == (lfns[3:], lfns[:3])


def test_a_new_version_of_a_user_s_file_is_not_taken_for_rot(world):
    (lfn,) = kept(world, 1, "{type: place, copy: [{to: [BUFFER, A]}]}")
    world.configure(BUFFER=ALWAYS)
    world.write("BUFFER", lfn, b"new", modified=time.time() + 1)
    world.cli("scrub", code=1)
    assert "its copies differ" in world.run("t", code=1)["quarantine"][0]["cause"]
    assert world.read("BUFFER", lfn) == b"new"


def test_a_declared_loss_wakes_an_input_that_waits_for_a_watermark(world, monkeypatch):
    head = inputs.head
    monkeypatch.setattr(inputs, "head", lambda tx, tid, lane, limit=2, after=None: head(tx, tid, lane, limit, after))
    world.configure(BUFFER={"capacity": 10**6})
    lfns = kept(world, 5, "{type: place, copy: [{to: A}], free: {from: BUFFER, above: 80%, down_to: 60%}}")
    world.path("A", lfns[-1]).unlink()
    world.listing(lfns[-1:])
    world.cli("lost", "A", "list.txt")
    world.run("t")
    assert world.held("A") == lfns
