"""Transformations that wait for one another, and for consumers outside."""

import pytest

from tests.world import wait_for

COPY = "{type: place, copy: [{to: TAPE}]}"


def cleaner(wait):
    return f"{{type: place, wait_for: {wait}, free: {{from: BUFFER}}}}"


def test_a_buffer_is_freed_as_its_consumers_finish(on_any_database):
    world = on_any_database
    first, second = world.fill(2)
    world.define("up", packer=COPY)
    world.define("clean", "{type: same_as, transformation: up}", cleaner("{processed_by: [up, reco]}"))
    world.run("up", "--steps", "feed")
    assert world.run("clean")["waiting"][0]["cause"] == "up has not processed it yet"
    world.run("up")
    world.listing([first])
    world.cli("mark", "reco", "list.txt")
    world.run("clean")
    assert world.held("BUFFER") == [second]
    why = world.reason(second, "clean")
    assert why["reason"] == "reco has not processed it yet"
    assert "parcelflow mark reco" in why["remedy"]

    world.listing([first, second])
    assert "1 file newly marked" in world.cli("mark", "reco", "list.txt").out
    assert world.run("clean")["status"] == "Completed"


def test_failed_or_skipped_upstream_is_not_processed(world):
    (lfn,) = world.seed(1, at="BUFFER A")
    world.write("TAPE", lfn, b"in the way")
    world.define("up", packer=COPY)
    world.define("clean", world.listing([lfn]), cleaner("{processed_by: up}"))
    world.run("up", code=1)
    assert world.run("clean")["waiting"][0]["cause"] == "up has the file in quarantine"
    world.cli("skip", "up", "--all")
    assert world.run("clean", code=1)["quarantine"][0]["cause"] == "up skipped the file, and will never process it"
    assert "BUFFER" in world.where(lfn)


@pytest.mark.parametrize(("move", "cause"), [("run", "never had the file"), ("cancel", "was cancelled")])
def test_a_wait_that_can_never_end_is_quarantined(world, move, cause):
    world.define("up", world.listing([], "empty"), COPY)
    world.define("clean", world.listing(world.seed(1, at="BUFFER A")), cleaner("{processed_by: up}"))
    world.cli(move, "up")
    assert cause in world.run("clean", code=1)["quarantine"][0]["cause"]


def test_grace_runs_from_when_the_copy_arrived(world):
    feeder = world.listing(world.seed(1, at="BUFFER A"))
    world.define("clean", feeder, cleaner("{replica_at: TAPE, grace: 1h}"))
    assert world.run("clean")["waiting"][0]["cause"] == "it has no copy at TAPE yet"
    world.seed(1, at="TAPE")
    assert world.run("clean")["waiting"][0]["cause"] == "its grace of 1h is not over"
    world.define("clean", feeder, cleaner("{replica_at: TAPE, grace: 0.1s}"))
    wait_for(lambda: world.run("clean")["status"] == "Completed")


def test_follow_goes_where_the_leader_sent_the_group(world):
    feeder = r"{{type: scan, at: BUFFER, min_age: 0s, under: /exp/{}, descriptor: {{run: '/(\d+)/'}}}}"
    packer = "{{type: place, group_by: run, copy: [{{name: disk, to: {}, pick: {}}}]}}"
    raw, log = ([world.fill(1, directory=f"{kind}/{run}")[0] for run in range(4)] for kind in ("raw", "log"))
    world.define("raw", feeder.format("raw"), packer.format("DISKS", "{share: {A: 1, B: 1}}"))
    world.define("log", feeder.format("log"), packer.format("[A, B2]", "{follow: raw.disk}"))
    assert world.run("log")["waiting"][0]["cause"] == "raw has not chosen for the group yet"
    world.run("raw")
    world.run("log")
    pairs = [
        (*world.where(one) - {"BUFFER"}, *world.where(other) - {"BUFFER"}) for one, other in zip(raw, log, strict=True)
    ]
    assert sorted(pairs) == [("A", "A")] * 2 + [("B", "B2")] * 2


def test_after_holds_a_transformation_until_the_other_completes(world):
    world.fill(1)
    world.define("z_first", packer=COPY)
    world.define("a_second", more="after: z_first")
    assert world.json("validate")["valid"] == ["z_first", "a_second"]
    assert world.run("a_second")["note"] == "waiting for z_first to complete"
    world.run("z_first")
    assert world.run("a_second")["status"] == "Completed"


def test_archiving_waits_for_dependants(world):
    world.fill(1)
    world.define("up", packer=COPY)
    world.define("down", "{type: same_as, transformation: up}")
    world.run("up")
    world.run("down", "--steps", "feed")
    assert "waiting for down" in world.cli("archive", "up").out
    world.run("down")
    assert world.run("up")["status"] == "Archived"
