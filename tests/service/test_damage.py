"""Copies that rot, differ or grow: what is seen is recorded, and bad bytes are set aside."""

import os

import pytest

from tests.transfer.test_faults import SUBMIT
from tests.world import COPY, WATCH, content_of

TO_TAPE = "{type: place, copy: [{to: TAPE}]}"


def copied(world, count=1):
    world.define("t", world.listing(lfns := world.seed(count)), COPY)
    world.run("t")
    return lfns


def test_a_short_copy_that_was_scanned_first_is_not_the_truth(on_any_database):
    world = on_any_database
    lfn = world.write("BUFFER", "/exp/a", b"short")
    world.cli("scan", "BUFFER")
    for se in "AB":
        world.write(se, lfn)
        assert f"{lfn} has 1,000 bytes at {se}, and 5 in the catalogue" in world.cli("scan", se, code=1).out
    world.define("t", world.listing([lfn]), "{type: place, copy: [{to: TAPE}], free: {from: [BUFFER, B]}}")
    assert "resolve" in world.run("t", code=1)["quarantine"][0]["remedy"]
    world.cli("retry", "t", "--all")
    world.run("t", code=1)
    assert world.where(lfn) == {"BUFFER", "A", "B"}

    world.cli("resolve", "list.txt", "--trust", "A")
    assert world.states(lfn) == {"A": "Good", "B": "Good", "BUFFER": "Corrupt"}
    assert world.run("t")["bytes"] == {"Processed": 1000}
    assert (world.where(lfn), world.aside("BUFFER")) == ({"A", "TAPE"}, [b"short"])
    assert world.path("TAPE", lfn).read_bytes() == content_of(lfn)


def test_copies_of_one_size_and_other_bytes_stop_further_copies(world):
    (lfn,) = world.seed(1, at="A")
    world.write("B", lfn, b"x" * 1000)
    world.cli("scan", "B")
    world.define("t", world.listing([lfn]), TO_TAPE)
    world.run("t", *SUBMIT)
    (row,) = world.json("check", "--storage", "--checksums", code=1)["storage"]
    assert (row["fault"], row["example"]) == ("conflicting", lfn)
    os.utime(world.path("B", lfn))
    world.cli("scan", "B", code=1)
    assert world.run("t", code=1)["inputs"] == {"Problematic": 1}
    assert world.held("TAPE") == []

    world.cli("resolve", row["list"], "--trust", "B")
    world.run("t")
    assert world.path("TAPE", lfn).read_bytes() == b"x" * 1000
    assert world.states(lfn) == {"A": "Corrupt", "B": "Good", "TAPE": "Good"}


def test_resolve_leaves_what_it_cannot_settle(world):
    (lfn,) = world.seed(1)
    world.listing([lfn, "/exp/unknown"])
    said = world.cli("resolve", "list.txt", "--trust", "A", code=1).out
    assert f"{lfn}: the file is missing from A" in said
    assert "/exp/unknown: the catalogue does not know it" in said
    world.define("t")
    world.run("t", *SUBMIT)
    assert "t has it in a parcel" in world.cli("resolve", "list.txt", "--trust", "BUFFER", code=1).out
    assert world.states(lfn) == {"BUFFER": "Good"}


def test_rot_that_a_check_finds_is_recorded_and_protects_nothing(on_any_backend):
    world = on_any_backend
    world.path("A", world.vo).mkdir(parents=True)
    world.configure(A={"url": str(world.path("A", world.vo)), "lfn_prefix": world.vo})
    (lfn,) = copied(world)
    world.rot("A", lfn)
    world.cli("check", "--se", "A", "--checksums", code=1)
    assert world.states(lfn) == {"A": "Corrupt", "BUFFER": "Good"}
    assert f"{lfn} has 0 of 1 wanted at A" in world.health("t")["cause"]
    world.define("free", "{type: list, path: list.txt}", "{type: place, free: {from: BUFFER}}")
    assert world.run("free")["parcels"] == {}

    world.write("A", lfn)
    world.cli("check", "--se", "A", "--checksums")
    assert (world.states(lfn)["A"], world.health("t")["healthy"]) == ("Good", True)


def test_a_copy_that_a_check_misses_is_recorded_as_lost(world):
    (lfn,) = copied(world)
    world.path("A", lfn).unlink()
    world.cli("check", "--storage", code=1)
    assert world.states(lfn) == {"A": "Lost", "BUFFER": "Good"}
    assert {(row["transformation"], row["kind"]) for row in world.json("alarms", code=1)} == {
        ("t", "goals"),
        (None, "damage"),
    }


def test_a_round_sets_a_corrupt_copy_aside_until_keep_aside_is_over(world):
    (lfn,) = copied(world)
    world.rot("A", lfn)
    world.cli("check", "--storage", "--checksums", code=1)
    assert world.run("t", "--round", "repair")["health"]["healthy"]
    world.housekeeping()
    assert (world.path("A", lfn).read_bytes(), world.aside("A")) == (content_of(lfn), [b"x" * 1000])
    world.cli("check", "--storage", "--checksums")
    assert "set aside" in world.cli("log").out

    world.configure(A={"keep_aside": "0s"})
    world.housekeeping()
    assert (world.aside("A"), world.held("A")) == ([], [lfn])


def test_a_corrupt_copy_stays_where_it_is_while_no_good_one_can_be_read(world):
    (lfn,) = copied(world)
    world.rot("A", lfn)
    world.cli("check", "--se", "A", "--checksums", code=1)
    world.path("BUFFER", lfn).write_bytes(b"y" * 1000)
    world.run("t", "--round", "repair", code=1)
    assert (world.path("A", lfn).read_bytes(), world.aside("A")) == (b"x" * 1000, [])


def test_a_strangers_file_is_not_set_aside_though_it_was_scanned(world):
    (lfn,) = copied(world)
    world.write("B", lfn, b"a stranger's")
    world.cli("scan", "B", code=1)
    world.define("u", "{type: list, path: list.txt}", "{type: place, copy: [{to: B}]}")
    world.run("u", code=1)
    assert (world.path("B", lfn).read_bytes(), world.aside("B")) == (b"a stranger's", [])

    world.path("B", lfn).unlink()
    world.cli("retry", "u", "--all")
    assert world.run("u")["status"] == "Completed"


def test_scanning_again_does_not_bless_a_truncated_file(world):
    world.register("BUFFER", lfn := world.write("BUFFER", "/exp/a", modified=1))
    world.write("BUFFER", lfn, b"cut short", modified=1)
    world.cli("scan", "BUFFER", code=1)
    assert world.json("why", lfn)["size"] == 1000


@pytest.mark.parametrize("steps", ["feed", "feed,pack,dispatch"])
def test_a_file_that_was_catalogued_half_written_goes_on(world, steps):
    lfn = world.write("BUFFER", "/exp/a", b"half")
    world.define("t")
    world.run("t", "--steps", steps)
    world.write("BUFFER", lfn)
    assert world.run("t")["bytes"] == {"Processed": 1000}
    assert (world.path("A", lfn).read_bytes(), world.deltas("t")["A"]) == (content_of(lfn), (1, 1000, 0, 0))


def test_a_file_that_is_growing_waits_out_min_age_again(world):
    lfn = world.write("BUFFER", "/exp/a", b"half", modified=1)
    world.define("t", "{type: scan, at: BUFFER}")
    world.wait(minutes=2)
    world.run("t", *SUBMIT)
    world.write("BUFFER", lfn)
    assert "still being written" in world.run("t")["waiting"][0]["cause"]
    assert world.where(lfn) == {"BUFFER"}


def test_a_file_that_grows_after_it_was_copied_needs_resolving(world):
    lfn = world.write("BUFFER", "/exp/a", b"half")
    world.define("t", WATCH, COPY)
    world.run("t")
    world.write("BUFFER", lfn)
    world.run("t", code=1)
    world.cli("retry", "t", "--all")
    assert world.run("t", code=1)["inputs"] == {"Processed": 1, "Problematic": 1}

    world.listing([lfn])
    world.cli("resolve", "list.txt", "--trust", "BUFFER")
    assert world.run("t")["inputs"] == {"Processed": 2}
    assert (world.path("A", lfn).read_bytes(), world.aside("A")) == (content_of(lfn), [b"half"])
