"""The operator's moves, finalizing, rounds and downtimes."""

import getpass
import time
from datetime import UTC, datetime

import pytest

from parcelflow.database.schema import metadata
from parcelflow.health.announcements import in_words, take_news
from parcelflow.service.running.housekeeping import Holding, keep_house
from tests.world import content_of

WATCH = "{type: scan, at: BUFFER, min_age: 0s, watch: true}"
SHARED = "{type: place, group_by: directory, copy: [{to: DISKS, pick: {share: {A: 99, B: 1}}}]}"


def test_a_pause_stops_new_work_and_lets_submitted_work_finish(world):
    world.fill(1)
    world.define("t", WATCH)
    world.run("t", "--steps", "feed,pack,dispatch")
    world.fill(1, directory="later")
    world.cli("pause", "t")
    assert world.run("t")["inputs"] == {"Processed": 1}
    world.cli("resume", "t")
    world.cli("drain", "t")
    assert world.run("t")["status"] == "Completed"
    moves = [entry["message"] for entry in world.json("log", "t") if entry["author"] == getpass.getuser()]
    assert moves == ["Active -> Paused", "Paused -> Active", "drain: the feeder is off"]
    assert "cannot be paused" in world.cli("pause", "t", code=2).err


def test_archiving_deletes_the_rows_and_no_file(on_any_database):
    world = on_any_database
    lfns = world.fill(3)
    world.define("t", packer=SHARED)
    assert "until it is Completed" in world.cli("archive", "t", code=2).err
    world.run("t")
    assert world.cli("archive", "t").out == "t is Archived\n"
    assert world.held("A") == lfns
    with world.runtime() as runtime:
        kept = {
            name
            for name, table in metadata.tables.items()
            if runtime.db.read(lambda tx, t=table: tx.execute(t.select()).first())
        }
    assert kept == {
        "Folders",
        "Transformations",
        "TransformationLog",
        "Definitions",
        "Actions",
        "Files",
        "Replicas",
        "StorageUsage",
        "Receipts",
        "ReceiptIndex",
        "StorageElements",
    }


def test_cancelling_in_mid_flight_ends_cleaned_with_every_file_whole(on_any_backend):
    world = on_any_backend
    lfns = world.seed(12)
    packer = "{type: place, copy: [{to: A}], free: {from: BUFFER}, parcel: {files: 2}, limits: {in_flight: 8 kB}}"
    world.define("t", world.listing(lfns), packer)
    world.run("t", "--steps", "feed,pack,dispatch")
    world.cli("cancel", "t")
    assert world.run("t")["status"] == "Cleaned"
    for lfn in lfns:
        listed = {replica["se"] for replica in world.json("why", lfn)["replicas"]}
        assert any(world.path(se, lfn).read_bytes() == content_of(lfn) for se in listed & world.where(lfn))


def test_a_lost_copy_blocks_finalizing_until_a_round_restores_it(world):
    world.define("t", world.listing(lfns := world.seed(2)), "{type: place, copy: [{to: A}]}")
    world.run("t", "--steps", "feed,pack,dispatch,transfer,poll")
    world.path("A", lfns[0]).unlink()
    world.listing(lfns[:1], "lost.txt")
    world.cli("lost", "A", "lost.txt")
    status = world.run("t", code=1)
    assert status["status"] == "FinalizingBlocked"
    assert f"{lfns[0]} has 0 of 1 wanted at A" in status["note"]
    assert "FinalizingBlocked" in world.cli("retry", "t", code=1).out
    assert world.run("t", "--round", "repair")["status"] == "Completed"
    assert world.held("A") == lfns


def test_a_missed_file_blocks_finalizing_until_forced(world):
    world.fill(1)
    world.define("t")
    world.run("t", "--steps", "feed")
    world.write("BUFFER", "/exp/moved-in", modified=1)
    world.write("BUFFER", "/exp/a-new-arrival")
    assert "/exp/moved-in was never fed" in world.run("t", code=1)["note"]
    assert world.cli("force", "t").out == "t is Completed\n"
    assert "It had finished already; `--check-again`" in world.cli("run", "t").out
    assert [action["status"] for action in world.status("t")["actions"]] == ["Forced", "Passed"]


def test_finalizing_allows_for_a_later_removal(world):
    feeder = world.listing(world.seed(1))
    world.define("copy", feeder, "{type: place, copy: [{to: A}]}")
    world.define("free", feeder, "{type: place, free: {from: A}}")
    world.run("copy", "--steps", "feed,pack,dispatch,transfer,poll")
    world.run("free")
    assert world.run("copy")["status"] == "Completed"


def test_a_round_restores_a_deleted_copy_though_the_buffer_is_long_freed(on_any_backend):
    world = on_any_backend
    packer = "{type: place, copy: [{to: TAPE}, {to: A, from: BUFFER}], free: {from: BUFFER}}"
    world.define("t", world.listing(lfns := world.seed(3)), packer)
    world.run("t")
    world.path("A", lfns[1]).unlink()
    for _ in range(2):
        assert world.run("t", "--round", "again")["inputs"] == {"Processed": 6}
    assert world.held("A") == lfns
    assert world.deltas("t")["A"] == (4, 4000, 0, 0)


def test_a_dated_round_feeds_exactly_its_days_even_before_since(world):
    days = [
        world.write("BUFFER", f"/exp/{d}", modified=datetime(2026, 6, d, 12, tzinfo=UTC).timestamp())
        for d in range(1, 6)
    ]
    world.define("t", "{type: scan, at: BUFFER, watch: true, min_age: 0s, since: 2026-06-05}")
    world.run("t", "--since", "2026-06-02", "--until", "2026-06-04")
    assert world.held("A") == days[1:3]
    world.run("t")
    assert world.held("A") == [*days[1:3], days[4]]


def test_scan_does_not_finish_while_it_has_left_a_young_file(world):
    old, young = world.write("BUFFER", "/exp/old"), world.write("BUFFER", "/exp/young", modified=time.time() + 90)
    world.wait(minutes=2)
    world.define("t", "{type: scan, at: BUFFER}")
    assert "left 1 file changed in the last 1m" in world.cli("run", "t").err
    assert (world.status("t")["status"], world.held("A")) == ("Active", [old])
    world.write("BUFFER", young, modified=1)
    assert world.run("t")["status"] == "Completed"


def test_a_file_that_does_not_match_the_descriptor_is_quarantined(world):
    world.write("BUFFER", "/exp/raw/calibration/a")
    world.define("t", r"{type: scan, at: BUFFER, min_age: 0s, descriptor: {run: '/raw/(\d+)/'}}")
    assert world.run("t", code=1)["quarantine"][0]["cause"] == "the LFN does not match the pattern for 'run'"


def test_a_site_down_for_days_needs_no_redeploy(on_any_database):
    world = on_any_database
    flying = world.fill(2)
    world.define("t", WATCH, SHARED)
    world.run("t", "--steps", "feed,pack,dispatch")
    world.cli("ban", "A", "--until", "3d")
    waiting = world.write("BUFFER", "/exp/raw/1/late")
    world.run("t", "--steps", "feed,pack")
    assert world.reason(waiting, "t")["reason"] == f"A is banned: by {getpass.getuser()}"

    world.cli("reassign", "t", "--from", "A")
    world.cli("unban", "A")
    world.run("t")
    assert world.held("B") == [*flying, waiting]
    assert world.reason(flying[0], "t")["errors"] == 0


def test_lost_names_the_files_that_have_no_copy_left(on_any_backend):
    world = on_any_backend
    safe, alone = world.seed(1, at="A B"), world.seed(1, at="A", directory="x")
    world.listing(safe + alone)
    assert world.cli("lost", "A", "list.txt", code=1).out.split() == alone
    assert [replica["se"] for replica in world.json("why", *safe)["replicas"]] == ["B"]
    assert world.where(*safe) == {"A", "B"}


@pytest.mark.parametrize("cap", ["3", "3.5 kB"])
def test_remove_at_most_pauses_the_transformation(world, cap):
    feeder = world.listing(world.seed(5, at="A B"))
    world.define("t", feeder, f"{{type: place, free: {{from: A}}, limits: {{remove_at_most: {cap}}}}}")
    for _ in range(2):
        assert world.run("t", code=1)["status"] == "Paused"
        assert len(world.held("A")) == 2
        world.cli("resume", "t")
    world.define("t", feeder, "{type: place, free: {from: A}, limits: {remove_at_most: 5}}")
    assert world.run("t")["status"] == "Completed"


def test_housekeeping_settles_the_work_of_a_file_that_is_gone_and_starts_none(world):
    world.fill(4)
    world.define("t", packer="{type: place, copy: [{to: A}], limits: {in_flight: 2 kB}}")
    world.run("t", "--steps", "feed,pack,dispatch,transfer")
    world.define("u", packer="{type: place, copy: [{to: B}]}")
    world.run("u", "--steps", "feed")
    (world.folder / "dags/transformations/t.yaml").unlink()
    with world.runtime() as runtime:
        assert keep_house(runtime).holding == {}
        world.run("u", "--steps", "pack")
        assert keep_house(runtime).holding == {"u": Holding(status="Active", parcels=2, bytes={"B": 4000})}
    assert world.status("t")["inputs"] == {"Processed": 2, "Unassigned": 2}


def test_a_person_is_called_once_for_each_new_trouble(world):
    world.define("t", world.listing(["/exp/unknown"]))
    with world.runtime() as runtime:
        for _ in range(2):
            world.run("t", code=1)
            assert "1 input in quarantine" in in_words(take_news(runtime, "t"))
            assert not take_news(runtime, "t")
            world.cli("retry", "t", "--cause", "CATALOGUE")


def test_retry_and_skip_need_to_be_told_which(world):
    world.define("t", world.listing(["/exp/unknown"]))
    world.run("t", code=1)
    world.cli("skip", "t", code=2)
    world.cli("skip", "t", "--cause", "", code=2)
    world.listing([], "empty")
    assert world.cli("skip", "t", "--files", "empty").out == "skipped 0 inputs\n"
    assert world.json("files", "t", "--status", "problematic") == ["/exp/unknown"]
