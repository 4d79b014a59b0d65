"""The `place` packer's goals, choices, limits and space."""

import os
from collections import Counter

import pytest

from tests.world import content_of

BY_RUN = r"{type: scan, at: BUFFER, min_age: 0s, watch: true, descriptor: {run: '/raw/(\d+)/'}}"
RAW = """{type: place, group_by: run, free: {from: BUFFER, keep: [{copies: 1, in: TAPE}]},
          copy: [{to: TAPE}, {name: disk, to: DISKS, pick: {share: {A: 70, B: 30}, by: bytes}},
                 {to: [A2, B2], from: disk, pick: {same_site_as: disk}}]}"""


def test_raw_data_goes_to_tape_and_one_site_per_run(on_any_database):
    world = on_any_database
    runs = [world.fill(3, directory=f"raw/{run}") for run in range(10)]
    world.define("raw", BY_RUN, RAW)

    assert world.run("raw")["inputs"] == {"Processed": 30}

    sites = Counter(frozenset(se for lfn in run for se in world.where(lfn)) for run in runs)
    assert sites == {frozenset({"TAPE", "A", "A2"}): 7, frozenset({"TAPE", "B", "B2"}): 3}
    assert world.path("TAPE", runs[0][0]).read_bytes() == content_of(runs[0][0])
    assert world.deltas("raw")["BUFFER"] == (0, 0, 30, 30_000)


def test_a_late_file_joins_its_run_even_after_the_shares_change(world):
    (first,) = world.fill(1)
    world.define("raw", BY_RUN, RAW)
    world.run("raw")
    late = world.write("BUFFER", "/exp/raw/1/late.raw", modified=1)
    world.define("raw", BY_RUN, RAW.replace("A: 70, B: 30", "A: 1, B: 99"))
    world.run("raw")
    assert world.where(late) == world.where(first) == {"TAPE", "A", "A2"}
    assert "packer changed" in world.cli("log", "raw").out


def test_plan_and_the_queued_counters_say_what_the_run_does(world):
    for run in range(7):
        world.fill(run + 1, directory=f"raw/{run}", size=100 * run)
    world.define("raw", BY_RUN, RAW)
    planned = {row.pop("se"): tuple(row.values()) for row in world.json("plan", "raw")["storage"]}
    assert world.status("raw")["status"] == "New"
    assert not any(row["files"] for row in world.json("space"))

    world.run("raw", "--steps", "feed,pack")
    assert world.deltas("raw", "Unassigned") == planned
    assert world.held("TAPE") == []

    world.run("raw")
    assert world.deltas("raw") == planned
    assert planned["TAPE"][:2] == (28, sum(world.path("TAPE", lfn).stat().st_size for lfn in world.held("TAPE")))


@pytest.mark.parametrize(("by", "expected"), [("files", (5, 5)), ("bytes", (1, 9))])
def test_shares_count_files_or_bytes(world, by, expected):
    world.fill(1, directory="a", size=9000)
    world.fill(9, directory="b", size=1000)
    world.define("t", packer=f"{{type: place, copy: [{{to: DISKS, pick: {{share: {{A: 1, B: 1}}, by: {by}}}}}]}}")
    world.run("t")
    assert (len(world.held("A")), len(world.held("B"))) == expected


def test_shares_since_a_date_forget_what_came_before(world):
    feeder = "{type: scan, at: BUFFER, min_age: 0s, watch: true}"
    world.fill(10, directory="old")
    world.define("t", feeder, "{type: place, copy: [{to: DISKS, pick: {share: {A: 1}}}]}")
    world.run("t")
    world.fill(10, directory="new")

    since = world.reason("/exp/old/0009.raw", "t")["since"]
    world.define(
        "t", feeder, f"{{type: place, copy: [{{to: DISKS, pick: {{share: {{A: 1, B: 1}}, since: '{since}'}}}}]}}"
    )
    world.run("t")
    assert (len(world.held("A")), len(world.held("B"))) == (15, 5)


def test_free_space_fills_the_emptier_element_first(world):
    world.configure(A={"capacity": 3000}, B={"capacity": 7000})
    world.fill(6)
    world.define("t", packer="{type: place, copy: [{to: DISKS, pick: free_space}]}")
    world.run("t")
    assert (len(world.held("A")), len(world.held("B"))) == (1, 5)


def test_only_the_difference_is_asked_for(world):
    lfns = world.seed(4, at="BUFFER B")
    world.define("t", world.listing(lfns), "{type: place, copy: [{to: DISKS, copies: 1}]}")
    status = world.run("t")
    assert (status["status"], status["parcels"], status["storage"]) == ("Completed", {"Done": 1}, [])


def test_masks_of_one_file_count_as_one_file(world):
    (lfn,) = world.seed(1)
    (world.folder / "masks.csv").write_text(f"lfn,stream\n{lfn},muon\n{lfn},electron\n")
    world.define("t", "{type: list, path: masks.csv}")
    assert world.run("t")["inputs"] == {"Processed": 2}
    assert world.deltas("t") == {"A": (1, 1000, 0, 0), "BUFFER": (0, 0, 1, 1000)}


def test_a_campaign_ten_times_its_limit_never_exceeds_it(world):
    world.fill(50)
    world.define("t", packer="{type: place, copy: [{to: A}], limits: {in_flight: 5 kB}}")
    for cycle in range(1, 4):
        world.run("t", "--steps", "feed,pack")
        world.run("t", "--steps", "pack")
        assert world.deltas("t", "Unassigned") == {"A": (5, 5000, 0, 0)}
        world.run("t", "--steps", "dispatch,transfer,poll")
        assert len(world.held("A")) == 5 * cycle
    assert world.run("t")["status"] == "Completed"


def test_shares_hold_while_a_limit_sets_the_pace(world):
    world.fill(40)
    pick = "{share: {A: 75, B: 25}}"
    world.define("t", packer=f"{{type: place, copy: [{{to: DISKS, pick: {pick}}}], limits: {{in_flight: 3 kB}}}}")
    world.run("t")
    assert (len(world.held("A")), len(world.held("B"))) == (30, 10)


def test_transformations_share_an_elements_space(world):
    world.configure(A={"capacity": 10_000, "min_free": 2000})
    for name in "xy":
        world.define(name, world.listing(world.seed(6, directory=name), name), "{type: place, copy: [{to: A}]}")
        world.run(name, "--steps", "feed,pack")
    assert [row["bytes_added"] for row in world.json("space") if row["se"] == "A"] == [8000]
    assert [(row["cause"], row["files"]) for row in world.status("y")["waiting"]] == [
        ("A has reached its `capacity`", 4)
    ]


def test_space_about_to_be_freed_is_not_spent_and_a_removal_needs_none(world):
    world.configure(A={"capacity": 3000})
    world.define("out", world.listing(world.seed(3, at="A TAPE", directory="old")), "{type: place, free: {from: A}}")
    world.fill(3)
    world.define("in")
    world.run("out", "--steps", "feed,pack")
    assert world.run("in")["inputs"] == {"Unassigned": 3}
    world.run("out")
    assert world.run("in")["status"] == "Completed"


@pytest.mark.parametrize(
    ("element", "limits"), [({"capacity": 999}, "{}"), ({"max_in_flight": 999}, "{}"), ({}, "{in_flight: {A: 999}}")]
)
def test_a_file_that_could_never_fit_says_so(world, element, limits):
    world.configure(A=element)
    world.fill(1)
    world.fill(1, directory="small", size=10)
    world.define("t", packer=f"{{type: place, copy: [{{to: A}}], limits: {limits}}}")
    status = world.run("t", code=1)
    assert status["inputs"] == {"Processed": 1, "Problematic": 1}
    assert status["quarantine"][0]["cause"] == "the file could never fit at A"


def test_total_is_a_quota(world):
    world.fill(5)
    world.define("t", packer="{type: place, copy: [{to: A}], limits: {total: 3 kB}}")
    assert world.run("t")["waiting"][0]["cause"] == "limits.total is reached at A"
    assert len(world.held("A")) == 3


def test_a_closed_element_gets_no_new_groups_and_its_own_wait(world):
    world.fill(1, directory="raw/1")
    world.define("raw", BY_RUN, RAW)
    world.run("raw")
    world.configure(A={"write": False})
    late = [world.write("BUFFER", f"/exp/raw/1/late{n}") for n in range(3)]
    others = [lfn for run in (2, 3) for lfn in world.fill(1, directory=f"raw/{run}")]

    assert world.run("raw")["inputs"] == {"Processed": 3, "Unassigned": 3}
    assert all("B" in world.where(lfn) for lfn in others)
    assert world.reason(late[0], "raw")["reason"] == "A is closed (write: false)"

    world.configure(A={"write": True})
    world.run("raw")
    assert all(world.where(lfn) == {"TAPE", "A", "A2"} for lfn in late)


def test_overflow_takes_what_the_choice_cannot(world):
    world.configure(A={"capacity": 2000})
    world.fill(5)
    world.define("t", packer="{type: place, group_by: directory, copy: [{to: A, pick: {overflow: B}}]}")
    assert world.run("t")["status"] == "Completed"
    assert (len(world.held("A")), len(world.held("B"))) == (2, 3)


def test_a_short_parcel_waits_to_fill_or_for_a_flush(world):
    world.fill(2)
    world.define("t", BY_RUN, "{type: place, copy: [{to: A}], parcel: {files: 3, max_wait: 1h}}")
    assert world.run("t")["waiting"][0]["cause"] == "its parcel is not full yet"
    world.fill(2, directory="raw/2")
    assert world.run("t")["inputs"] == {"Processed": 3, "Unassigned": 1}
    world.cli("flush", "t")
    assert world.run("t")["inputs"] == {"Processed": 4}


def test_parcels_are_bounded_by_files_and_size(world):
    world.fill(10)
    world.define("t", packer="{type: place, copy: [{to: A}], parcel: {files: 4, size: 3500}}")
    assert world.run("t")["parcels"] == {"Done": 4}


def test_waiting_inputs_never_starve_those_behind_them(world):
    world.configure(A={"write": False, "lfn_prefix": "/exp/a"}, B={"lfn_prefix": "/exp/b"})
    world.fill(2100, directory="a", size=1)
    world.fill(1, directory="b", size=1)
    world.define("t", packer="{type: place, copy: [{to: DISKS, copies: 1}]}")
    assert world.run("t")["inputs"] == {"Unassigned": 2100, "Processed": 1}
    assert sorted(os.listdir(world.root("B"))) == [".parcelflow-id", "0000.raw"]


def test_draining_makes_one_new_copy_for_each_old_one(world):
    alone, twice = world.seed(1, at="B", directory="x"), world.seed(1, at="A B", directory="y")
    packer = "{type: place, copy: [{to: [A, A2, B], replace: B}], free: {from: B}}"
    world.define("drain", "{type: catalogue, at: B}", packer)
    world.run("drain", "--steps", "feed,pack,dispatch")
    world.cli("ban", "B")  # the parcels come back untried, and are packed again
    world.run("drain")
    world.cli("unban", "B")
    assert world.run("drain")["status"] == "Completed"
    assert (len(world.where(*alone)), world.where(*twice), world.held("B")) == (1, {"A", "A2"}, [])


def test_a_second_hop_needs_its_source(world):
    world.define("t", world.listing(world.seed(1)), "{type: place, copy: [{to: A, from: TAPE}]}")
    assert world.run("t", code=1)["quarantine"][0]["cause"] == "it has no copy at TAPE to be read from"


def test_new_files_do_not_overtake_those_that_wait_for_a_budget(world):
    old = world.fill(2)
    world.define("t", BY_RUN, "{type: place, copy: [{to: A}], limits: {in_flight: 1 kB}}")
    for run in (2, 3):
        world.run("t", "--steps", "feed,pack,dispatch,transfer,poll")
        world.fill(1, directory=f"raw/{run}")
    assert world.held("A") == old
