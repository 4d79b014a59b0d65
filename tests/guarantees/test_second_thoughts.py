"""An operator edits a list, a definition or the installation, or a file changes, while work is under way."""

import os
import time
import zlib

import pytest

from tests.world import COPY, MOVE, WATCH, content_of


def destroy(world, lfns, name="z"):
    """Define a confirmed `destroy` of these files."""
    feeder = world.listing(lfns)
    world.define(name, feeder, f"{{type: destroy, expect: {len(lfns)}}}")
    digest = world.json("plan", name)["remarks"]["confirm"]
    world.define(name, feeder, f"{{type: destroy, expect: {len(lfns)}, confirm: {digest}}}")


def copied(world, count=1):
    lfns = world.fill(count)
    world.define("copy", packer=COPY)
    world.run("copy")
    return lfns


@pytest.mark.parametrize("size", [500, 1000, 2000])
@pytest.mark.parametrize("when", ["before packing", "after packing", "before a check"])
def test_destroy_spares_a_file_that_was_rewritten(world, size, when):
    (lfn,) = copied(world)
    destroy(world, [lfn])
    if when == "after packing":
        world.run("z", "--steps", "feed,pack")
    world.write("BUFFER", lfn, b"n" * size)
    if when == "before a check":
        world.attempt("check", "--storage")
    assert world.run("z", code=1)["inputs"] == {"Problematic": 1}
    world.cli("retry", "z", "--all")
    assert world.run("z", code=1)["inputs"] == {"Problematic": 1}
    assert world.where(lfn) == {"BUFFER", "A"}
    assert world.states(lfn)["BUFFER"] != "Good"

    world.listing([lfn], "settle.txt")
    world.cli("resolve", "settle.txt", "--trust", "A")
    assert world.run("z")["status"] == "Completed"
    assert world.where(lfn) == set()


def test_destroy_takes_a_file_that_was_only_touched(world):
    (lfn,) = copied(world)
    destroy(world, [lfn])
    world.write("BUFFER", lfn, modified=1)
    assert (world.run("z")["status"], world.where(lfn)) == ("Completed", set())


def test_destroy_ends_when_a_conflict_has_been_deleted_by_hand(world):
    (lfn,) = world.seed(1)
    destroy(world, [lfn])
    world.run("z", "--steps", "feed,pack")
    world.write("A", lfn, b"another file")
    world.attempt("scan", "A")
    for se in ("A", "BUFFER"):
        world.path(se, lfn).unlink()
    run = world.spawn("run", "z")
    try:
        assert run.wait(60) == 0
    finally:
        run.kill()
    assert world.states(lfn) == {}


def test_a_file_that_is_taken_off_the_list_is_not_destroyed_on_retry(world):
    (first,), (second,) = world.seed(1), world.fill(1, directory="raw/2")
    destroy(world, [first, second])
    world.run("z", code=1)
    world.listing([first])
    world.cli("scan", "BUFFER")
    world.cli("retry", "z", "--all")
    assert "the list has 1 files, but `expect` says 2" in world.cli("run", "z", code=2).err
    assert (world.where(second), world.health("z")["healthy"]) == ({"BUFFER"}, False)


def test_a_list_that_is_corrected_during_a_pause_destroys_nothing_that_was_packed(world):
    lfns = world.seed(2)
    destroy(world, lfns)
    world.run("z", "--steps", "feed,pack")
    world.cli("pause", "z")
    destroy(world, lfns[:1])
    world.cli("resume", "z")
    assert "not the confirmed list" in world.run("z", code=1)["note"]
    assert world.held("BUFFER") == lfns


def test_an_unsent_destroy_is_withdrawn_when_the_packer_is_changed(world):
    lfns = world.seed(1)
    destroy(world, lfns)
    world.run("z", "--steps", "feed,pack")
    world.define("z", world.listing(lfns), COPY)
    assert (world.run("z")["status"], world.where(*lfns)) == ("Completed", {"BUFFER", "A"})


def test_a_stricter_keep_applies_to_parcels_that_were_not_sent(world):
    (lfn,) = world.fill(1)
    world.define("t")
    world.run("t", "--steps", "feed,pack")
    world.define("t", packer="{type: place, copy: [{to: A}], free: {from: BUFFER, keep: {copies: 2}}}")
    world.attempt("run", "t")
    assert "BUFFER" in world.where(lfn)


def test_an_exclude_that_is_added_spares_the_inputs_that_wait(world):
    lfns = world.fill(2)
    world.define("t", WATCH)
    world.cli("ban", "A")
    world.run("t")
    world.define("t", WATCH.replace("}", ", exclude: [0001.raw]}"))
    world.cli("unban", "A")
    assert "now leaves it out" in world.run("t", code=1)["quarantine"][0]["cause"]
    assert world.held("BUFFER") == lfns[1:]


def test_an_after_that_is_added_holds_back_what_is_not_packed(world):
    world.define("t", WATCH)
    world.run("t")
    world.define("first", packer="{type: place, copy: [{to: TAPE}]}")
    world.define("t", WATCH, more="after: [first]")
    (lfn,) = world.fill(1)
    assert world.run("t")["waiting"][0]["cause"] == "waiting for first to complete"
    assert world.where(lfn) == {"BUFFER"}
    world.run("first")
    world.run("t")
    assert world.where(lfn) == {"TAPE", "A"}


def test_an_edited_goal_says_that_finished_files_need_a_round(world):
    world.fill(2)
    world.define("t", WATCH, COPY)
    world.run("t")
    world.define("t", WATCH, "{type: place, copy: [{to: A}, {to: B}]}")
    assert "does not reach the 2 files that t has finished" in world.cli("run", "t").err


def test_a_mistyped_under_is_an_error_in_a_transformation_that_has_run(world):
    copied(world)
    world.define("copy", "{type: scan, at: BUFFER, under: /typo, min_age: 0s}", COPY)
    assert "there is no directory /typo" in world.cli("run", "copy", code=2).err


def test_a_scan_does_not_start_below_a_symbolic_link(world):
    world.fill(1, at="A")
    world.path("BUFFER", "/exp").symlink_to(world.path("A", "/exp"))
    world.define("t", "{type: scan, at: BUFFER, under: /exp/raw, min_age: 0s}", "{type: place, copy: [{to: B}]}")
    assert "symbolic link" in world.run("t", code=1)["health"]["cause"]
    assert world.held("B") == []


def test_a_new_lfn_prefix_does_not_make_one_file_stand_for_another(world):
    inner, outer = world.write("A", "/d/f", b"inner"), world.write("A", "/f", b"outer")
    world.cli("scan", "A")
    destroy(world, [inner])
    world.configure(A={"lfn_prefix": "/d"})
    world.configure(backend={"retry_delay": "1h"})
    world.attempt("run", "z", "--steps", "feed,pack,dispatch,transfer")
    assert world.where(inner) == world.where(outer) == {"A"}
    assert "the lfn_prefix of A was /" in world.cli("alarms", code=1).out.replace("\n", " ")
    world.configure(A={"lfn_prefix": None})


def test_a_new_lfn_prefix_with_a_url_to_match_is_the_same_place(world):
    (lfn,) = copied(world)
    (world.root("A") / ".parcelflow-id").rename(world.path("A", "/exp/.parcelflow-id"))
    world.configure(A={"lfn_prefix": "/exp", "url": str(world.path("A", "/exp"))})
    world.cli("check", "--storage")
    assert world.states(lfn) == {"BUFFER": "Good", "A": "Good"}


def test_a_renamed_destination_is_an_alarm_until_its_copies_are_registered_again(world):
    copied(world)
    world.storage["NEW"] = world.storage["A"]
    world.retire("A")
    world.define("copy", packer="{type: place, copy: [{to: NEW}]}")
    assert "A is not in the installation file" in world.run("copy", code=1)["health"]["cause"]
    world.cli("lost", "A", "--all")
    world.cli("scan", "NEW")
    assert world.run("copy")["health"]["healthy"]


def test_a_skipped_file_stays_skipped_when_it_is_registered_again(world):
    (lfn,) = world.fill(1)
    world.define("t", WATCH)
    world.cli("ban", "A")
    world.run("t")
    world.cli("skip", "t", lfn)
    world.cli("unban", "A")
    world.attempt("lost", "BUFFER", "--all")
    world.cli("scan", "BUFFER")
    assert (world.run("t")["inputs"], world.where(lfn)) == ({"NotProcessed": 1}, {"BUFFER"})


@pytest.mark.parametrize("other", ["reco", "tape"])
def test_a_new_version_does_not_inherit_what_was_processed(world, other):
    (lfn,) = world.fill(1)
    world.listing([lfn])
    world.define("tape", WATCH, "{type: place, copy: [{to: TAPE}]}")
    world.define("t", WATCH, MOVE[:-1] + f", wait_for: {{processed_by: [{other}]}}}}")

    def process():
        world.cli("mark", "reco", "list.txt") if other == "reco" else world.run("tape")

    process()
    world.run("t")
    world.write("BUFFER", lfn, b"a second version")
    world.run("t", code=1)
    world.cli("resolve", "list.txt", "--trust", "BUFFER")
    world.attempt("run", "t")
    assert "BUFFER" in world.where(lfn)
    process()
    world.run("t")
    assert ("BUFFER" in world.where(lfn), world.path("A", lfn).read_bytes()) == (False, b"a second version")


def test_resolve_warns_when_it_condemns_verified_copies_and_can_be_undone(world):
    (lfn,) = copied(world)
    world.write("A", lfn, b"")
    world.attempt("check", "--storage")
    world.listing([lfn])
    assert "this makes 1 verified copy corrupt" in world.cli("resolve", "list.txt", "--trust", "A").out
    world.cli("resolve", "list.txt", "--trust", "BUFFER")
    assert world.states(lfn) == {"BUFFER": "Good", "A": "Corrupt"}
    assert int(world.json("why", lfn)["checksum"], 16) == zlib.adler32(content_of(lfn))


def test_a_copy_that_was_set_aside_outlives_keep_aside_while_the_file_has_no_good_copy(world):
    (lfn,) = copied(world)
    world.rot("A", lfn, b"cut short")
    world.run("copy", "--round", "mend")
    for se in ("A", "BUFFER"):
        world.path(se, lfn).unlink()
    world.attempt("check", "--storage")
    world.configure(A={"keep_aside": "0s"})
    world.housekeeping()
    assert world.aside("A") == [b"cut short"]


def _redelivered(world, lfn):
    destroy(world, [lfn], "first")
    world.run("first")
    world.write("BUFFER", lfn, b"new", modified=1)
    world.cli("scan", "BUFFER")


def _found_elsewhere(world, lfn):
    world.write("A", lfn, b"n" * 1000)
    world.cli("scan", "A")


def _renamed_onto(world, lfn):
    before, other = world.path("BUFFER", lfn).stat(), world.path("BUFFER", world.write("BUFFER", "/exp/x", b"n" * 1000))
    os.utime(other, ns=(before.st_atime_ns, before.st_mtime_ns))
    other.rename(world.path("BUFFER", lfn))


def _rewritten(world, lfn):
    world.write("BUFFER", lfn, b"n" * 1000, modified=time.time() + 1)


def _rewritten_and_scanned(world, lfn):
    _rewritten(world, lfn)
    world.cli("scan", "BUFFER")


@pytest.mark.parametrize("known_by", ["a scan", "a dump"])
@pytest.mark.parametrize(
    ("event", "steps"),
    [
        (_redelivered, "feed"),
        (_found_elsewhere, "feed"),
        (_found_elsewhere, "feed,pack,dispatch"),
        (_renamed_onto, "feed"),
        (_rewritten, "feed"),
        (_rewritten_and_scanned, "feed"),
    ],
)
def test_destroy_spares_another_file_under_a_name_that_it_was_fed(world, known_by, event, steps):
    (lfn,) = world.fill(1)
    (world.folder / "dump").write_text(f"lfn,size\n{lfn},1000\n")
    world.cli("scan", "BUFFER", *(["--from", "dump"] if known_by == "a dump" else []))
    destroy(world, [lfn])
    world.run("z", "--steps", steps)
    time.sleep(0.01)  # the kernel's clock for files is coarser than ours
    event(world, lfn)
    assert world.run("z", code=1)["inputs"] == {"Problematic": 1}
    assert any(world.path(se, lfn).read_bytes().startswith(b"n") for se in world.where(lfn))


def test_destroy_takes_a_file_that_is_registered_after_its_refusal(world):
    (lfn,) = world.fill(1)
    destroy(world, [lfn])
    world.run("z", code=1)
    world.cli("scan", "BUFFER")
    world.cli("retry", "z", "--all")
    assert (world.run("z")["status"], world.where(lfn)) == ("Completed", set())


def test_destroy_compares_a_copy_that_a_scan_has_only_seen(world):
    (lfn,) = world.fill(1)
    world.cli("scan", "BUFFER", "--checksums")
    _found_elsewhere(world, lfn)
    destroy(world, [lfn])
    assert (world.run("z", code=1)["inputs"], world.where(lfn)) == ({"Problematic": 1}, {"BUFFER", "A"})
