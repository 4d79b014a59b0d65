"""No file is lost: the ways in which that has happened to people, each with the right result."""

import os
import shutil

import pytest

from tests.world import content_of

FREE = "{{type: place, free: {{from: {}, keep: [{}]}}}}"


def test_two_names_for_one_directory_are_refused(world):
    (lfn,) = world.fill(1)
    world.define("t")
    world.root("A").rmdir()
    world.root("A").symlink_to(world.root("BUFFER"))
    assert "overlap" in world.cli("run", "t", code=2).err
    assert world.path("BUFFER", lfn).read_bytes() == content_of(lfn)


@pytest.mark.parametrize("link", ["directory", "symbolic", "hard"])
def test_a_link_back_to_the_source_is_not_a_copy(world, link):
    (lfn,) = world.fill(1)
    if link == "directory":
        world.path("A", "/exp").symlink_to(world.path("BUFFER", "/exp"))
    else:
        world.path("A", lfn).parent.mkdir(parents=True)
        (os.symlink if link == "symbolic" else os.link)(world.path("BUFFER", lfn), world.path("A", lfn))
    world.define("t")
    assert world.run("t", code=1)["inputs"] == {"Problematic": 1}
    assert world.path("BUFFER", lfn).read_bytes() == content_of(lfn)


def test_a_different_file_at_the_destination_is_never_overwritten(world):
    lfn, other = world.fill(2)
    world.write("A", lfn, b"x" * 1000)
    world.define("t")
    status = world.run("t", code=1)
    assert [(row["cause"], row["files"]) for row in status["quarantine"]] == [
        ("a different file has this name at A", 1)
    ]
    assert world.path("A", lfn).read_bytes() == b"x" * 1000
    assert world.path("BUFFER", lfn).read_bytes() == content_of(lfn)
    assert world.where(other) == {"A"}

    world.path("A", lfn).unlink()
    world.cli("retry", "t", "--se", "A")
    assert world.run("t")["status"] == "Completed"


def test_a_matching_file_left_by_a_crash_is_adopted(world):
    (lfn,) = world.fill(1, at="BUFFER A")
    inode = world.path("A", lfn).stat().st_ino
    world.define("t")
    world.run("t")
    assert (world.where(lfn), world.path("A", lfn).stat().st_ino) == ({"A"}, inode)


def test_a_source_stays_while_a_copy_from_it_is_live(world, impatient):
    feeder = world.listing(lfns := world.seed(1, at="A TAPE"))
    world.define("copy", feeder, "{type: place, copy: [{to: B, from: A}]}")
    world.define("free", feeder, FREE.format("A", ""))
    world.run("copy", "--steps", "feed,pack,dispatch")
    world.run("free", code=1)
    assert world.reason(*lfns, "free")["reason"] == "copy has the file in a parcel"
    assert world.where(*lfns) == {"A", "TAPE"}
    world.run("copy")
    world.run("free")
    assert world.where(*lfns) == {"B", "TAPE"}


def test_of_two_removers_of_the_last_two_copies_one_wins(on_any_database):
    world = on_any_database
    feeder = world.listing(lfns := world.seed(20, at="A B"))
    for se in "AB":
        world.define(f"free{se}", feeder, FREE.format(se, ""))
    for process in [world.spawn("run", f"free{se}") for se in "AB"]:
        assert process.wait() == 0, process.stdout.read()
    for se in "AB":
        world.run(f"free{se}")
    assert [len(world.where(lfn)) for lfn in lfns] == [1] * 20


def test_keep_two_of_three_removes_one(world):
    world.define("t", world.listing(lfns := world.seed(2, at="A B TAPE")), FREE.format("[B, A, TAPE]", "{copies: 2}"))
    assert world.run("t")["status"] == "Completed"
    assert [world.where(lfn) for lfn in lfns] == [{"A", "TAPE"}] * 2


def test_a_removal_waits_until_every_keep_holds(world):
    world.define("t", world.listing(lfns := world.seed(1, at="A B")), FREE.format("A", "{in: TAPE}, {copies: 2}"))
    assert world.run("t")["waiting"][0]["cause"] == "freeing it would not leave 1 copy in TAPE"
    world.seed(1, at="TAPE")
    world.run("t")
    assert world.where(*lfns) == {"B", "TAPE"}


def test_a_copy_that_only_the_catalogue_has_protects_nothing(on_any_backend):
    world = on_any_backend
    feeder = world.listing(lfns := world.seed(1, at="BUFFER A"))
    world.path("A", *lfns).unlink()
    world.define("free", feeder, FREE.format("BUFFER", ""))
    assert world.run("free")["inputs"] == {"Unassigned": 1}
    assert world.where(*lfns) == {"BUFFER"}

    world.define("move", feeder)
    world.run("move")
    assert world.where(*lfns) == {"A"}
    assert world.path("A", *lfns).read_bytes() == content_of(*lfns)


def test_a_copy_that_has_rotted_since_it_was_verified_protects_nothing(world):
    feeder = world.listing(lfns := world.seed(1))
    world.define("copy", feeder, "{type: place, copy: [{to: A}]}")
    world.run("copy")
    before = world.path("A", *lfns).stat()
    world.path("A", *lfns).write_bytes(b"x" * 1000)
    os.utime(world.path("A", *lfns), ns=(before.st_atime_ns, before.st_mtime_ns))
    world.define("free", feeder, FREE.format("BUFFER", ""))
    world.run("free")
    assert world.path("BUFFER", *lfns).read_bytes() == content_of(*lfns)
    assert {r["se"]: r["state"] for r in world.json("why", *lfns)["replicas"]} == {"A": "Corrupt", "BUFFER": "Good"}


def test_unverified_copies_that_differ_are_both_kept(world):
    (lfn,) = world.seed(1, at="A")
    world.write("B", lfn, b"x" * 1000)
    world.cli("scan", "B")
    world.define("t", world.listing([lfn]), FREE.format("A", ""))
    assert "its copies differ" in world.run("t", code=1)["quarantine"][0]["cause"]
    assert world.where(lfn) == {"A", "B"}


def test_an_unmounted_disk_is_neither_empty_nor_written_to(world):
    feeder = world.listing(lfns := world.seed(1, at="BUFFER A") + world.seed(1, directory="new"))
    shutil.move(world.root("A"), world.folder / "elsewhere")
    world.define("t", feeder)
    world.configure(backend={"retry_delay": "1h"})
    world.run("t", "--steps", "feed,pack,dispatch,transfer,poll", code=1)
    assert world.json("alarms", code=1)[0]["cause"] == "the root directory of A is missing"
    assert not world.root("A").exists()
    assert world.held("BUFFER") == sorted(lfns)
    copy = world.json("why", lfns[0])["replicas"][0]
    assert (copy["se"], copy["state"], copy["evidence"], copy["verified"]) == ("A", "Good", "seen", False)


def test_one_corrupt_source_among_a_hundred_holds_nobody_up(world):
    lfns = world.fill(100)
    world.define("t")
    world.run("t", "--steps", "feed,pack")
    world.rot("BUFFER", lfns[40], b"cut short")
    report = world.cli("run", "t", code=1).out
    assert "Made 99 copies" in report
    assert world.status("t")["inputs"] == {"Processed": 99, "Problematic": 1}
    assert world.reason(lfns[41], "t")["errors"] == 0
    assert world.deltas("t") == {"A": (99, 99_000, 0, 0), "BUFFER": (0, 0, 99, 99_000)}
    assert not any(row["files_added"] or row["files_freed"] for row in world.json("space"))
    assert world.held("BUFFER") == [lfns[40]]


def test_a_corrupt_source_is_flagged_and_another_is_used(world):
    feeder = world.listing(lfns := world.seed(1))
    world.define("first", feeder, "{type: place, copy: [{to: A}]}")
    world.run("first")
    world.rot("A", *lfns)
    world.define("second", feeder, "{type: place, copy: [{to: A2}]}")
    world.run("second")
    assert world.path("A2", *lfns).read_bytes() == content_of(*lfns)
    assert world.json("why", *lfns)["replicas"][0]["state"] == "Corrupt"


def test_a_repaired_source_goes_after_a_retry(world):
    feeder = world.listing(lfns := world.seed(1))
    world.define("first", feeder)
    world.run("first")
    world.write("A", *lfns, b"x" * 1000)
    world.define("second", feeder, "{type: place, copy: [{to: B}]}")
    world.run("second", code=1)
    world.write("A", *lfns)
    world.cli("retry", "second", "--all")
    assert world.run("second")["status"] == "Completed"


@pytest.mark.parametrize("content", [b"longer " * 500, b"x" * 1000])
def test_a_rewritten_file_is_reported_and_neither_copied_nor_freed(world, content):
    (lfn,) = world.fill(1)
    world.define("t", "{type: scan, at: BUFFER, min_age: 0s, watch: true}")
    world.run("t")
    world.write("BUFFER", lfn, content)
    for _ in range(2):
        assert world.run("t", code=1)["inputs"] == {"Processed": 1, "Problematic": 1}
    assert "rewritten" in world.reason(lfn, "t")["reason"]
    assert (world.path("A", lfn).read_bytes(), world.path("BUFFER", lfn).read_bytes()) == (content_of(lfn), content)


def test_an_lfn_is_a_name_and_nothing_else(world):
    awkward = ["*", "a?", "[ab]", "a::b", "a b ", "%41", "#1", "é\u0301", "a,b", "~", "{x}", "-rf", "$(x)", "'\""]
    moved = [world.write("BUFFER", f"/exp/{name}") for name in awkward]
    bystanders = [world.write("BUFFER", f"/exp/{name}") for name in ("a", "ab", "b", "A")]
    world.define("t", "{type: scan, at: BUFFER, min_age: 0s, exclude: [a, ab, b, A]}")
    world.run("t")
    assert (world.held("A"), world.held("BUFFER")) == (sorted(moved), sorted(bystanders))


@pytest.mark.parametrize("lfn", ["/../A/exp/raw/1/0000.raw", "/exp//raw", "/exp/./a", "/" + "x" * 1000, "/a\x1bb"])
def test_a_name_that_leads_elsewhere_is_quarantined_and_the_rest_proceed(world, lfn):
    world.define("t", world.listing([*world.seed(1), lfn]))
    assert world.run("t", code=1)["inputs"] == {"Processed": 1, "Problematic": 1}
    world.cli("skip", "t", lfn)
    assert world.run("t")["status"] == "Completed"


def test_names_that_are_not_text_are_quarantined(world):
    for name in ("\udcff.raw", "line\nbreak.raw", "good.raw"):
        world.write("BUFFER", f"/exp/{name}")
    world.define("t")
    assert world.run("t", code=1)["inputs"] == {"Processed": 1, "Problematic": 2}
    assert len(world.cli("files", "t").out.splitlines()) == 3


def test_an_empty_file_is_a_file(world):
    (lfn,) = world.fill(1, size=0)
    world.define("t")
    world.run("t")
    assert world.deltas("t")["A"] == (1, 0, 0, 0)
    assert world.json("why", lfn)["checksum"] == "00000001"


def test_a_removal_with_an_empty_list_removes_nothing(world):
    lfns = world.seed(2, at="A B")
    world.define("t", world.listing([]), FREE.format("A", ""))
    assert world.run("t")["status"] == "Completed"
    assert world.held("A") == lfns
