"""A check is never passed by being repeated, and an edit or a new delivery is never ignored."""

import time

import pytest

from parcelflow.protocols.directory import Directory
from tests.packers.test_destroy import confirmed
from tests.transfer.test_faults import SUBMIT, inject
from tests.world import COPY, WATCH, content_of

DESCRIBED = "{{type: scan, at: BUFFER, min_age: 0s, watch: true, descriptor: {{run: '{}'}}}}"
NARROW, WIDE = (DESCRIBED.format(pattern) for pattern in (r"/raw/(\d+)/", "/raw/([^/]+)/"))
BY_RUN = "{type: place, group_by: run, copy: [{to: A}], free: {from: BUFFER}}"


def list_with_checksum(world, lfn, checksum):
    (world.folder / "list.txt").write_text(f"lfn,adler32\n{lfn},{checksum}\n")


def test_retrying_does_not_destroy_a_file_that_its_checksum_saved(on_any_database):
    world = on_any_database
    (lfn,) = world.fill(1)
    world.define("move")
    world.run("move")
    confirmed(world, [lfn])
    list_with_checksum(world, lfn, "0badc0de")
    for _ in range(2):
        assert world.run("d", code=1)["quarantine"][0]["cause"] == "the list's checksum is not the catalogue's"
        world.cli("retry", "d", "--all")
    assert world.where(lfn) == {"A"}

    list_with_checksum(world, lfn, world.json("why", lfn)["checksum"])
    assert (world.run("d")["inputs"], world.where(lfn)) == ({"Processed": 1}, set())


@pytest.mark.parametrize("destroy", [True, False])
def test_a_listed_checksum_is_checked_though_the_catalogue_had_none(world, destroy):
    (lfn,) = world.seed(1)
    confirmed(world, [lfn]) if destroy else world.define("d", "{type: list, path: list.txt}")
    list_with_checksum(world, lfn, "0badc0de")
    assert world.run("d", code=1)["quarantine"][0]["cause"] == "the list's checksum is not the catalogue's"
    assert (world.where(lfn), world.states(lfn)) == ({"BUFFER"}, {"BUFFER": "Good"})


@pytest.mark.parametrize("edit", ["none", "line removed", "list removed"])
def test_a_rejected_line_is_rejected_again(world, edit):
    (lfn,) = world.seed(1)
    list_with_checksum(world, lfn, "d41d8cd98f00b204e9800998ecf8427e")
    world.define("t", "{type: list, path: list.txt}")
    world.run("t", code=1)
    if edit != "none":
        world.listing([]) if edit == "line removed" else (world.folder / "list.txt").unlink()
    world.cli("retry", "t", "--all")
    assert (world.run("t", code=1)["inputs"], world.where(lfn)) == ({"Problematic": 1}, {"BUFFER"})


def test_a_column_that_is_added_to_the_list_is_applied_on_retry(world):
    world.define("t", world.listing(lfns := world.seed(1)), BY_RUN)
    world.run("t", code=1)
    (world.folder / "list.txt").write_text(f"lfn,run\n{lfns[0]},7\n")
    world.cli("retry", "t", "--all")
    assert world.run("t")["inputs"] == {"Processed": 1}
    assert world.run("t", "--round", "again")["inputs"] == {"Processed": 2}


def test_a_file_that_does_not_match_the_descriptor_is_checked_on_every_retry(world):
    lfn, _ = world.write("BUFFER", "/exp/raw/calibration/a"), world.fill(1)
    world.define("t", NARROW)
    world.run("t", code=1)
    world.cli("retry", "t", "--all")
    assert world.run("t", code=1)["inputs"] == {"Processed": 1, "Problematic": 1}
    assert world.where(lfn) == {"BUFFER"}

    world.define("t", WIDE, BY_RUN)
    world.cli("retry", "t", "--all")
    assert world.run("t")["inputs"] == {"Processed": 2}
    assert world.reason(lfn, "t")["descriptor"] == {"run": "calibration"}


@pytest.mark.parametrize("feeder", [WIDE, WATCH])
def test_a_skipped_file_stays_skipped_when_the_pattern_changes(world, feeder):
    lfn, _ = world.write("BUFFER", "/exp/raw/calibration/a"), world.fill(1)
    world.define("t", NARROW, COPY)
    world.run("t", code=1)
    world.cli("skip", "t", "--all")
    world.define("t", feeder, COPY)
    assert (world.run("t")["inputs"], world.where(lfn)) == ({"Processed": 1, "NotProcessed": 1}, {"BUFFER"})


@pytest.mark.parametrize("steps", ["feed,pack", "feed,pack,dispatch"])
@pytest.mark.parametrize(
    ("se", "access", "left"),
    [("BUFFER", "remove", {"BUFFER", "A"}), ("BUFFER", "read", {"BUFFER"}), ("A", "write", {"BUFFER"})],
)
def test_what_an_element_allows_is_checked_when_we_act(world, steps, se, access, left):
    world.define("t", world.listing(lfns := world.seed(1)))
    world.run("t", "--steps", steps)
    world.configure(**{se: {access: False}})
    assert world.run("t")["waiting"][0]["cause"] == f"{se} is closed ({access}: false)"
    assert (world.where(*lfns), world.reason(*lfns, "t")["errors"]) == (left, 0)


def test_a_run_that_is_under_way_obeys_an_edit(world, monkeypatch):
    (lfn,) = world.fill(1)
    world.define("t")
    world.run("t", *SUBMIT)
    inject(monkeypatch, Directory, "sync", lambda *_: world.configure(BUFFER={"remove": False}) or time.sleep(0.3))
    assert world.run("t")["waiting"][0]["cause"] == "BUFFER is closed (remove: false)"
    assert world.where(lfn) == {"BUFFER", "A"}


@pytest.mark.parametrize("edit", ["under: /exp/b", "under: /exp/a, watch: true"])
def test_a_feeder_that_is_edited_after_it_finished_feeds_again(world, edit):
    world.fill(1, directory="a/1")
    world.define("t", "{type: scan, at: BUFFER, min_age: 0s, under: /exp/a}")
    assert world.run("t")["status"] == "Completed"
    world.fill(1, directory="a/2"), world.fill(1, directory="b")
    world.define("t", f"{{type: scan, at: BUFFER, min_age: 0s, {edit}}}")
    assert world.json("plan", "t")["inputs"] == {"to move": 1}
    assert world.run("t")["inputs"] == {"Processed": 2}


def test_an_edit_to_a_drained_feeder_says_that_it_has_no_effect(world):
    world.define("t", WATCH)
    world.cli("drain", "t")
    world.define("t")
    assert "it was drained" in world.cli("run", "t").err


def test_a_list_that_is_fed_before_its_files_are_catalogued_gets_their_sizes(on_any_database):
    world = on_any_database
    world.define("t", world.listing(world.fill(3)))
    world.run("t", code=1)
    world.cli("scan", "BUFFER")
    world.cli("retry", "t", "--all")
    assert world.run("t")["bytes"] == {"Processed": 3000}


@pytest.mark.parametrize("scanned", [False, True])
def test_a_file_that_is_delivered_again_is_a_new_input(world, scanned):
    world.define("t", WATCH)
    for deliveries in (1, 2, 3):
        lfn = world.write("BUFFER", "/exp/a", modified=1)
        if scanned:
            world.cli("scan", "BUFFER")
        world.run("t")
        assert (world.run("t")["inputs"], world.where(lfn)) == ({"Processed": deliveries}, {"A"})


def test_a_new_file_under_a_destroyed_name_is_new_to_everyone(world):
    (lfn,) = world.fill(1)
    world.define("t", WATCH, COPY)
    cleaner = "{type: place, wait_for: {processed_by: [t, reco]}, free: {from: BUFFER}}"
    world.define("clean", "{type: same_as, transformation: t}", cleaner)
    confirmed(world, [lfn])
    world.cli("mark", "reco", "list.txt")
    for name in ("t", "clean", "d"):
        world.run(name)
    world.write("BUFFER", lfn, b"made again")
    assert world.run("t")["inputs"] == {"Processed": 2}
    assert world.path("A", lfn).read_bytes() == b"made again"
    assert world.run("clean")["waiting"][0]["cause"] == "reco has not processed it yet"


def test_a_destroyed_file_leaves_a_release_and_a_round_nothing_to_do(world):
    doomed, spared = lfns = world.seed(2)
    world.define("t", world.listing(lfns, "both"), "{type: place, copy: [{to: TAPE}]}")
    world.define("stage", "{type: requests}", COPY)
    world.define("release", "{type: releases, of: stage}", "{type: place, free: {from: A}}")
    world.cli("stage", "stage", "both", "--id", "one")
    world.run("t"), world.run("stage")
    world.cli("release", "stage", "--id", "one")
    confirmed(world, [doomed])
    world.run("d")
    world.cli("archive", "d")
    assert world.run("release")["inputs"] == {"Processed": 2}
    assert world.run("t", "--round", "again")["status"] == "Completed"
    assert world.path("TAPE", spared).read_bytes() == content_of(spared)
