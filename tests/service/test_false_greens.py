"""What is left behind, kept or not run shows in the verdict, and the numbers that people see count files."""

import re
import shutil

import pytest

from parcelflow.health.announcements import in_words
from parcelflow.service.running import monitoring
from tests.policies.test_maintain import BOTH, MAINTAIN
from tests.world import COPY, WATCH

MARKED = WATCH.replace("}", ", ready_when: {file: End.txt}}")


def _no_marker(world):
    world.write("BUFFER", "/exp/runs/1/End.txt", modified=2e9)
    world.write("BUFFER", "/exp/runs/2/lane/a")
    return MARKED, "/exp/runs/2 at BUFFER has no marker", lambda: world.write("BUFFER", "/exp/runs/2/End.txt")


def _no_folder(world):
    lfn = world.write("BUFFER", "/exp/in/a")
    world.define("t", feeder := WATCH.replace("}", ", under: /exp/in}"), COPY)
    world.run("t")
    shutil.rmtree(world.path("BUFFER", lfn).parent)
    return feeder, "there is no folder /exp/in at BUFFER", world.path("BUFFER", lfn).parent.mkdir


def _link(world):
    (link := world.path("BUFFER", "/exp/link")).parent.mkdir()
    link.symlink_to(world.folder / "include/installation.yaml")
    return WATCH, "symbolic links at BUFFER are not fed: /exp/link", link.unlink


@pytest.mark.parametrize("case", [_no_marker, _no_folder, _link])
def test_what_is_left_behind_shows_and_in_the_end_needs_a_person(world, case):
    feeder, cause, mend = case(world)
    world.define("t", feeder, COPY)
    report = world.run("t")
    assert (report["health"]["state"], cause in world.cli("status", "t").out) == ("Waiting", True)
    world.wait(hours=7)
    assert cause in world.run("t", code=1)["health"]["cause"]
    mend()
    assert world.run("t")["health"]["state"] == "Up to date"


def test_a_run_that_is_still_being_written_is_not_stuck_and_hides_none_that_is(world, monkeypatch):
    _no_marker(world)
    world.write("BUFFER", "/exp/runs/3/cycle1/a")
    world.define("t", MARKED, COPY)
    world.wait(hours=7)
    world.write("BUFFER", "/exp/runs/3/cycle2/a", modified=world._now().timestamp())
    problems = world.run("t", code=1)["health"]["problems"]
    assert [problem["cause"].split()[0] for problem in problems] == ["/exp/runs/2"]


def test_a_campaign_that_completes_still_names_the_links_that_it_passed_over(world):
    _link(world)
    world.fill(1)
    world.define("t")
    assert (world.run("t")["status"], "/exp/link" in world.cli("status", "t").out) == ("Completed", True)


@pytest.mark.parametrize("then", ["files come", "a drain"])
def test_a_scan_that_finds_no_file_needs_a_person(world, then):
    world.define("t")
    assert "finds no file under / at BUFFER" in world.run("t", code=1)["health"]["cause"]
    world.fill(1) if then == "files come" else world.cli("drain", "t")
    assert world.run("t")["status"] == "Completed"


def test_free_says_that_it_has_kept_a_last_copy(world):
    world.define("t", world.listing(lfns := world.seed(2, at="A")), "{type: place, free: {from: [A, B]}}")
    out = world.cli("run", "t").out
    assert ("Kept the copies of 2 files" in out, "already in place" in out) == (True, False)
    assert "Copies kept: 2, because freeing it would not leave 1 copy" in out
    assert (world.reason(lfns[0], "t")["reason"], world.held("A")) == ("freeing it would not leave 1 copy", lfns)


@pytest.mark.parametrize("ours", [2, 0])
def test_a_cache_that_cannot_get_below_its_mark_needs_a_person(world, ours):
    world.configure(A={"capacity": 10_000})
    world.seed(ours, at="BUFFER A")
    theirs = world.seed(9, at="A", directory="theirs")
    packer = "{type: place, free: {from: A, above: 80%, down_to: 50%}}"
    world.define("t", "{type: catalogue, at: A, watch: true, include: '/exp/raw/*'}", packer)
    assert "A cannot be brought down to 50%" in world.run("t", code=1)["health"]["cause"]
    assert world.held("A") == theirs
    world.configure(A={"capacity": 100_000})
    assert world.run("t")["health"]["state"] == "Up to date"


@pytest.mark.parametrize("to", ["A", "[A, A2], copies: 1"])
def test_a_staged_copy_that_is_lost_is_staged_again(on_any_database, to):
    world = on_any_database
    world.listing(lfns := world.seed(2))
    world.define("stage", "{type: requests}", f"{{type: place, copy: [{{to: {to}}}]}}")
    world.define("release", "{type: releases, of: stage}", "{type: place, free: {from: [A, A2]}}")
    for request in ("one", "two"):
        world.cli("stage", "stage", "list.txt", "--id", request)
    world.run("stage")
    (se,) = world.where(lfns[0]) - {"BUFFER"}
    world.path(se, lfns[0]).unlink()
    world.cli("check", "--se", se, code=1)
    assert (world.json("status", "stage", "--id", "one")["ready"], world.health("stage")["healthy"]) == (False, False)
    world.configure(**{se: {"write": to == "A"}})
    report = world.run("stage")
    assert (report["files"]["fed"], report["files"]["copies_restored"], len(world.where(lfns[0]))) == (2, 1, 2)
    assert [row["state"] for row in world.json("requests", "stage")] == ["ready"] * 2
    for request, copies in (("one", 2), ("two", 1)):
        world.cli("release", "stage", "--id", request)
        world.run("stage")
        world.run("release")
        assert [len(world.where(lfn)) for lfn in lfns] == [copies] * 2


def test_a_request_that_has_ended_is_not_staged_again(world):
    world.listing(lfns := world.seed(1))
    world.define("stage", "{type: requests}", COPY)
    world.cli("stage", "stage", "list.txt", "--id", "r", "--for", "1h")
    world.run("stage")
    world.path("A", lfns[0]).unlink()
    world.cli("lost", "A", "list.txt")
    world.wait(hours=2)
    assert (world.run("stage")["health"]["state"], world.held("A")) == ("Up to date", [])


def verdict_of(world, se):
    return next(row["health"] for row in world.json("space") if row["se"] == se)


def test_a_scrub_that_never_runs_needs_a_person(world):
    world.configure(A={"scrub": {"every": "30d"}})
    world.fill(1)
    world.define("t")
    world.run("t")
    world.wait(days=8)
    assert "the scrub of A does not run" in verdict_of(world, "A")["cause"]
    world.cli("scrub")
    assert verdict_of(world, "A")["healthy"]


@pytest.mark.parametrize("every", ["0s", "1d"])
def test_a_scrub_goes_on_after_the_clock_is_set_back(world, every):
    world.configure(A={"scrub": {"every": every}})
    lfns = world.seed(2, at="A")
    for days in (3650, 1, 1):
        world.wait(days=days)
        world.cli("scrub")
    world.path("A", lfns[0]).unlink()
    world.wait(days=-3652)
    assert "1 lost" in world.cli("scrub", code=1).out


def test_the_broken_file_of_a_completed_campaign_shows(world):
    world.fill(1)
    world.define("t")
    world.run("t")
    world.define("t", packer="{type: plaice}")
    assert "unknown type 'plaice'" in world.json("alarms", code=1)[0]["cause"]
    (world.folder / "dags/transformations/t.yaml").unlink()
    assert world.health("t")["healthy"]


@pytest.mark.parametrize("loss", ["found by the check", "declared"])
def test_restored_files_count_once_everywhere_and_against_no_quota(on_any_database, loss):
    lfns = (world := on_any_database).fill(6)
    world.define("t", packer="{type: place, copy: [{to: [A, B]}], free: {from: BUFFER}, limits: {total: 6500}}")
    world.run("t")
    for lfn in lfns[:2]:
        world.path("A", lfn).unlink()
    if loss == "declared":
        world.listing(lfns[:2])
        world.cli("lost", "A", "list.txt")
    out = world.cli("run", "t", "--round", "again").out
    assert ("Took on" in out, "6 of 6 processed; 2 copies restored" in out, world.held("A")) == (False, True, lfns)
    assert re.search(r"A +Done +8 \(8.0 kB\) +- +2", out)
    assert sorted(world.json("files", "t", "--status", "Processed")) == sorted(world.json("files", "t")) == lfns
    assert ("6 Processed" in world.cli("status").out, world.status("t")["inputs"]) == (True, {"Processed": 12})
    world.cli("archive", "t")
    assert re.search("totals: 6 Processed; .*2 of the copies at A restored", world.cli("log", "t").out)


def test_a_restore_leaves_the_rest_of_the_quota(world):
    lfns = world.fill(2)
    world.define("t", WATCH, "{type: place, copy: [{to: A}], limits: {total: 3000}}")
    world.run("t")
    world.path("A", lfns[0]).unlink()
    world.run("t", "--check-again")
    world.fill(2, directory="raw/2")
    assert (world.run("t")["files"]["by_status"], len(world.held("A"))) == ({"Processed": 3, "Unassigned": 1}, 3)


def test_a_file_that_is_lost_everywhere_counts_once_and_as_not_processed(world):
    lfn, *_ = world.fill(10)
    world.define("t", packer=BOTH)
    world.run("t")
    for se in "AB":
        world.path(se, lfn).unlink()
    for key in ("one", "two"):
        out = world.cli("run", "t", "--round", key, code=1).out
    assert "9 of 10 processed, 1 in quarantine" in out
    assert "In quarantine: 1, because no copy of the file is left" in out
    world.write("A", lfn)
    world.cli("retry", "t", "--all")
    assert (world.run("t")["files"]["processed"], world.where(lfn)) == (10, {"A", "B"})


@pytest.mark.parametrize("capacity", [500, 4500])
def test_the_capacity_that_is_advised_works(world, capacity):
    world.seed(3, at="A", directory="there")
    lfns = world.fill(4)
    world.configure(A={"capacity": capacity, "min_free": 100})
    world.define("t")
    world.attempt("run", "t")
    advised = re.search(r"`storage.A.capacity` in installation.yaml to (\d+)", world.health("t")["remedy"])
    world.configure(A={"capacity": int(advised[1])})
    assert (world.run("t")["status"], world.held("A")[:4]) == ("Completed", lfns)


@pytest.mark.parametrize("bad", ["a\x01b", "unnumbered"])
def test_a_file_that_is_renamed_and_retried_is_fed_under_its_new_name(world, bad):
    old = world.write("BUFFER", f"/exp/{bad}")
    world.define("t", "{type: scan, at: BUFFER, min_age: 0s, descriptor: {n: '/(\\d+|a.b)$'}}")
    world.run("t", code=1)
    world.path("BUFFER", old).rename(world.path("BUFFER", "/exp/1"))
    world.cli("retry", "t", "--all")
    assert (world.run("t")["status"], world.json("files", "t"), world.held("A")) == ("Completed", *[["/exp/1"]] * 2)


def test_the_plan_shows_what_is_freed_later(world):
    world.fill(2)
    world.define("t", packer="{type: place, copy: [{to: A}], free: {from: BUFFER}, wait_for: {processed_by: reco}}")
    assert world.json("plan", "t")["freed_later"] == [{"se": "BUFFER", "files": 2, "bytes": 2000}]
    assert "Freed later" in world.cli("plan", "t").out


def test_notes_do_not_outlive_their_cause(world):
    world.fill(2)
    world.define("t", packer="{type: place, copy: [{to: A}], limits: {in_flight: 1000}}")
    assert "in_flight is reached" in world.run("t", "--steps", "feed,pack")["waiting"][0]["cause"]
    assert "have landed" in world.run("t", "--steps", "dispatch,transfer,poll")["health"]["cause"]
    world.cli("cancel", "t")
    assert "it was cancelled, and its records were deleted" in world.cli("status", "t").out


def test_a_hold_of_no_length_is_refused_and_a_run_id_is_a_request_id(world):
    world.listing(world.seed(1))
    world.define("t", "{type: requests}", COPY)
    assert "must last for some time" in world.cli("stage", "t", "list.txt", "--id", "r", "--for", "0d", code=2).err
    world.cli("stage", "t", "list.txt", "--id", "manual__2026-06-01T08:00:00.1+00:00")


def told(world):
    """What housekeeping's alert would say now."""
    world.housekeeping()
    with world.runtime() as runtime:
        return in_words(monitoring.watch(runtime, {}).news)


def test_housekeeping_tells_each_new_cause_once(on_any_database):
    lfns = (world := on_any_database).fill(3)
    world.define("t", packer=BOTH)
    world.run("t")
    assert told(world) == ""
    for _ in range(2):
        world.unmount("A")
        assert (told(world).split(";")[0], told(world)) == ("A needs a person: A has no .parcelflow-id in its root", "")
        world.mount("A")
        assert told(world) == ""
    for count, lfn in enumerate(lfns[:2], 1):
        world.path("A", lfn).unlink()
        world.cli("check", "--se", "A", code=1)
        (line,) = told(world).splitlines()
        assert (f"t needs a person: its goals no longer hold for {count} file" in line, told(world)) == (True, "")
    world.cli("archive", "t")
    assert (told(world).split(";")[0], told(world)) == ("A needs a person: A is missing 2 copies", "")


def test_housekeeping_leaves_a_problem_to_a_scheduled_run_for_a_while_and_a_repair_for_good(world):
    mended, hopeless = world.fill(2)
    world.define("t", WATCH, BOTH, MAINTAIN)
    world.run("t")
    world.path("A", mended).unlink()
    world.cli("check", "--storage", code=1)
    assert told(world) == ""
    for se in "AB":
        world.path(se, hopeless).unlink()
    world.cli("check", "--storage", code=1)
    assert told(world) == ""
    world.wait(minutes=20)
    assert (told(world).count("\n"), told(world)) == (0, "")
    with world.runtime() as runtime:
        gauges = monitoring.watch(runtime, {}).gauges
    assert (gauges["t.needs_person"], gauges["t.unmet_goals"]) == (1, 2)
    shared = {name.removeprefix("parcelflow_housekeeping."): value for name, value in gauges.items()}
    assert (shared["damaged_copies.A"], shared["healthy.A"], shared["free_bytes.A"] > 0) == (2, 0, True)
