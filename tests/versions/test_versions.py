"""A file that changes becomes a new version, and the old one is kept like any file."""

import shutil
import stat

import pytest

from tests.bundles.runs import BUNDLE, bundles, destroy
from tests.killer import killing
from tests.versions.edits import CONTENTS, EXPIRING, LOG, VERSIONING, edit, fetched, go_through, old_contents
from tests.world import COPY, MOVE, WATCH

TWO = "{type: place, copy: [{to: [A, B]}]}"


def policy(world, packer=COPY, feeder=VERSIONING):
    world.define("t", feeder, packer, "maintain: true")


def old_names(world):
    return [version["name"] for version in world.json("history", LOG)["versions"] if version["until"]]


@pytest.mark.parametrize(
    "kind",
    [
        "directory",
        "bundles",
        "moved",
        "both ways",
        "no removals",
        *(pytest.param(name, marks=pytest.mark.services) for name in ("webdav", "s3")),
    ],
)
def test_each_version_is_fetched_by_its_date(world, kind, request, monkeypatch):
    if kind in ("webdav", "s3"):
        world.attach("A", request.getfixturevalue(kind), monkeypatch)
    world.configure(A={"bundles": {"bundle": BUNDLE}, "no removals": {"remove": False}}.get(kind, {}))
    policy(world, {"moved": MOVE, "both ways": "{type: place, copy: [{to: [BUFFER, A]}]}"}.get(kind, COPY))
    moments = go_through(world)
    assert [fetched(world, moment) for moment in (*moments, None)] == [*CONTENTS, CONTENTS[-1]]
    assert (world.health("t")["state"], world.cli("ls").out) == ("Up to date", f"{LOG}\n")
    (row,) = world.json("du")
    assert (row["files"], row["bytes"], row["old_versions"]["files"], row["old_versions"]["bytes"]) == (1, 8, 4, 31)
    assert [row["old_bytes"] for row in world.json("space") if row["se"] == "A"] == [31]
    world.cli("check", "--storage", "--checksums", "--se", "A", "--se", "BUFFER")
    world.cli("scan", "A")
    assert "no alarms" in world.cli("alarms").out
    if kind in ("directory", "moved", "both ways"):
        assert (world.path("A", LOG).read_bytes(), old_contents(world, "A")) == (CONTENTS[-1], CONTENTS[:-1])
        assert stat.S_IMODE((world.root("A") / ".parcelflow-versions").stat().st_mode) == 0o700


def test_an_old_version_is_scrubbed_and_repaired(world):
    world.configure(A={"scrub": {"every": "0s"}})
    policy(world, TWO)
    go_through(world, CONTENTS[:2])
    next(path for path in (world.root("A") / ".parcelflow-versions").rglob("*") if path.is_file()).unlink()
    world.cli("scrub", code=1)
    assert (world.run("t")["health"]["state"], old_contents(world, "A")) == ("Up to date", CONTENTS[:1])


def test_a_change_that_a_scrub_finds_first_needs_no_person_and_one_elsewhere_does(world):
    world.configure(BUFFER={"scrub": {"every": "0s"}})
    policy(world, "{type: place, copy: [{to: [BUFFER, A]}]}")
    go_through(world, CONTENTS[:1])
    edit(world, CONTENTS[1])
    world.cli("scrub")
    assert (world.states(LOG)["BUFFER"], "no alarms" in world.cli("alarms").out) == ("Changed", True)
    world.run("t")
    edit(world, b"at the backup", se="A")
    edit(world, CONTENTS[2])
    assert "written to the old version at A" in str(world.run("t", code=1)["health"])
    assert world.path("A", LOG).read_bytes() == b"at the backup"


def test_a_removal_never_misses_a_change(world):
    policy(world)
    go_through(world, CONTENTS[:2])
    edit(world, CONTENTS[2])
    world.define("free", world.listing([LOG]), "{type: place, free: {from: BUFFER}}")
    assert "is to become a new version" in world.run("free")["health"]["cause"]
    world.run("t")
    assert (world.run("free")["status"], fetched(world), world.where(LOG)) == ("Completed", CONTENTS[2], {"A"})


def test_a_change_waits_for_a_person_again_once_versions_are_off_and_goes_on_once_they_are_on(world):
    policy(world, feeder=WATCH)
    go_through(world, CONTENTS[:1])
    edit(world, CONTENTS[1])
    world.run("t", code=1)
    policy(world)
    assert (world.run("t")["health"]["state"], old_contents(world, "A")) == ("Up to date", CONTENTS[:1])
    policy(world, feeder=WATCH)
    edit(world, CONTENTS[2])
    world.attempt("run", "t")
    assert (world.run("t", code=1)["health"]["healthy"], world.states(LOG)["BUFFER"]) == (False, "Conflicting")


def test_a_file_that_never_settles_shows_and_then_needs_a_person(world):
    policy(world, feeder=VERSIONING.replace("0s", "1d"))
    world.write("BUFFER", LOG)
    assert "keeps changing" in str(world.run("t"))
    world.wait(hours=7)
    assert f"{LOG} at BUFFER keeps changing" in world.run("t", code=1)["health"]["cause"]


def test_an_old_version_goes_only_after_its_time_and_while_the_newest_is_safe(world):
    policy(world, feeder=EXPIRING)
    first, _ = go_through(world, CONTENTS[:2])
    world.wait(days=89)
    world.cli("ban", "A")
    edit(world, CONTENTS[2])
    world.run("t")
    world.wait(days=100)
    world.run("t")
    assert len(old_names(world)) == 2
    world.cli("unban", "A")
    for _ in range(2):
        world.run("t")
    assert (old_contents(world, "A"), fetched(world)) == (CONTENTS[1:2], CONTENTS[2])
    assert "no version of that moment" in world.cli("get", LOG, "--to", "x", "--as-of", first.isoformat(), code=1).out
    world.wait(days=91)
    assert (world.run("t")["health"]["state"], old_names(world), world.where(LOG)) == (
        "Up to date",
        [],
        {"A", "BUFFER"},
    )


def test_nothing_expires_after_a_mass_change_until_a_person_has_looked(world):
    world.configure(BUFFER={"heal_at_most": 2})
    policy(world, feeder=EXPIRING)
    lfns = world.fill(3)
    world.run("t")
    for lfn in lfns:
        edit(world, b"encrypted", lfn)
    world.run("t", code=1)
    world.wait(days=400)
    remedy = world.run("t", code=1)["health"]["remedy"]
    assert len(old_contents(world, "A")) == 3
    world.cli("approve", "t", "--digest", "changes-0", code=2)
    world.cli(*remedy.split("`")[1].split()[1:])
    world.run("t")
    assert old_contents(world, "A") == []


@pytest.mark.parametrize("staged_first", [True, False])
def test_a_staging_request_holds_the_version_that_it_was_made_for(world, staged_first):
    policy(world, feeder=EXPIRING)
    go_through(world, CONTENTS[:1])
    world.define("stage", "{type: requests}", "{type: place, copy: [{to: B}]}")
    world.define("release", "{type: releases, of: stage}", "{type: place, free: {from: B}}")
    world.cli("stage", "stage", "--under", "/exp", "--id", "old")
    if staged_first:
        world.run("stage")
    go_through(world, CONTENTS[1:2])
    world.run("stage")
    world.cli("stage", "stage", "--under", "/exp", "--id", "new")
    world.wait(days=100)
    for name in ("stage", "t"):
        world.run(name)
    assert [world.json("status", "stage", "--id", id_)["ready"] for id_ in ("old", "new")] == [True, False]
    assert world.path("B", LOG).read_bytes() == CONTENTS[0]
    world.cli("release", "stage", "--id", "old")
    for name in ("stage", "release", "stage", "t"):
        world.run(name)
    assert (world.path("B", LOG).read_bytes(), old_contents(world, "B"), old_names(world)) == (CONTENTS[1], [], [])


def test_another_policy_keeps_both_versions_too(world):
    policy(world)
    world.define("far", "{type: catalogue, watch: true}", "{type: place, copy: [{to: B}]}", "maintain: true")
    go_through(world, CONTENTS[:2], between=lambda: world.run("far"))
    assert (world.path("B", LOG).read_bytes(), old_contents(world, "B")) == (CONTENTS[1], CONTENTS[:1])
    assert world.health("far")["state"] == "Up to date"


def test_destroy_takes_every_version_and_its_plan_says_so(world):
    world.configure(B={"bundle": BUNDLE})
    policy(world, TWO)
    go_through(world, CONTENTS[:3])
    world.define("doom", world.listing([LOG], "doom.txt"), "{type: destroy, expect: 1}")
    assert "also takes 2 old versions" in world.cli("plan", "doom").out
    assert destroy(world, [LOG])["status"] == "Completed"
    assert (world.where(LOG), old_contents(world, "A"), bundles(world, "B")) == (set(), [], [])
    assert world.run("t")["health"]["state"] == "Up to date"


@pytest.mark.parametrize(("way", "bundle"), [((), None), ((), BUNDLE), (("--from", "saved.csv"), None)])
def test_the_versions_are_found_again_when_the_catalogue_is_rebuilt(world, way, bundle):
    world.configure(A={"bundle": bundle})
    policy(world)
    moments = go_through(world, CONTENTS[:3])
    (world.folder / "saved.csv").write_text(world.cli("ls", "--csv", "--versions").out)
    shutil.rmtree(world.folder / ".parcelflow")
    world.cli("scan", "A", *way)
    world.cli("get", old_names(world)[1], "--to", "back")
    assert ((world.folder / "back/log").read_bytes(), fetched(world)) == (CONTENTS[1], CONTENTS[2])
    assert not way or fetched(world, moments[0]) == CONTENTS[0]


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_policy_repairs_the_old_versions_of_a_rebuilt_catalogue(world, is_moved):
    policy(world, TWO)
    go_through(world, CONTENTS[:2])
    (world.folder / "saved.csv").write_text(world.cli("ls", "--csv", "--versions").out)
    shutil.rmtree(world.folder / ".parcelflow")
    for se in "AB":
        world.cli("scan", se, "--from", "saved.csv")
    if is_moved:
        world.path("BUFFER", LOG).unlink()
    world.run("t", *["--adopt"] * is_moved)
    next(path for path in (world.root("A") / ".parcelflow-versions").rglob("*") if path.is_file()).unlink()
    world.cli("check", "--storage", code=1)
    assert (world.run("t")["health"]["state"], old_contents(world, "A")) == ("Up to date", CONTENTS[:1])


def test_a_rebuild_names_and_keeps_a_bundled_version_that_is_later_than_the_plain_file(world):
    world.configure(A={"bundle": BUNDLE | {"below": 10}})
    policy(world)
    go_through(world, [b"too large for a bundle", b"small"])
    world.write("A", LOG, b"too large for a bundle", modified=1e9)
    shutil.rmtree(world.root("A") / ".parcelflow-versions", ignore_errors=True)
    shutil.rmtree(world.folder / ".parcelflow")
    assert f"later contents of {LOG}" in world.cli("scan", "A", code=1).out
    world.cli("get", *old_names(world), "--to", "back")
    assert (world.folder / "back/log").read_bytes() == b"small"


def test_an_old_version_cannot_be_tagged_but_can_be_destroyed_by_itself(world):
    policy(world)
    go_through(world, CONTENTS[:2])
    (old,) = old_names(world)
    assert f"has the tags of {LOG}" in world.cli("tag", old, "type=tmp", code=2).err
    world.define("d", world.listing([old]), "{type: destroy}")
    world.cli("approve", "d", "--digest", world.json("plan", "d")["remarks"]["digest"])
    world.run("d")
    assert (old_contents(world, "A"), world.where(LOG)) == ([], {"BUFFER", "A"})


def test_dirac_refuses_versions(world):
    world.configure(backend={"type": "dirac"})
    policy(world)
    assert "keeps no versions" in world.cli("validate", code=2).err


@pytest.mark.parametrize("step", [pytest.param(5, marks=pytest.mark.long), pytest.param(1, marks=pytest.mark.chaos)])
def test_a_kill_at_any_point_loses_neither_version(world, step):
    policy(world)
    moments, contents = go_through(world, [b"0"]), [b"0"]
    with killing("run", "t") as killed_at:
        for number in range(3, 1000, step):
            edit(world, content := b"%d" % number)
            was_killed = killed_at(number)
            assert world.run("t")["health"]["state"] == "Up to date", number
            assert (old_contents(world, "A"), world.held("A"), fetched(world)) == (contents, [LOG], content), number
            contents.append(content)
            if not was_killed:
                break
    assert fetched(world, moments[0]) == b"0"
    world.cli("check", "--storage", "--checksums")


def moved_twice(world, keys=""):
    feeder = f"{{type: scan, at: BUFFER, min_age: 0s, watch: true, on_change: version{keys}}}"
    world.define("t", feeder, "{type: place, copy: [{to: A}], free: {from: BUFFER}}")
    for content in (b"first", b"second"):
        lfn = world.write("BUFFER", "/exp/log", content)
        world.run("t")
    return lfn


@pytest.mark.parametrize("harm", ["gone", "rotten"])
def test_an_old_version_stays_if_the_newest_is_damaged_unnoticed(world, harm):
    lfn = moved_twice(world, ", keep_versions: 1d")
    world.path("A", lfn).unlink() if harm == "gone" else world.rot("A", lfn)
    world.wait(days=2)
    world.run("t", code=1)
    assert b"first" in [path.read_bytes() for path in world.root("A").rglob("*") if path.is_file()]


def test_a_scan_does_not_take_a_newest_version_that_lies_apart_for_an_old_one(world):
    world.configure(A={"remove": False})
    moved_twice(world)
    assert "registered 0 files" in world.cli("scan", "A").out
    assert len(world.cli("ls", "--versions").out.split()) == 2


def test_a_drain_moves_the_old_versions_too(world):
    moved_twice(world)
    world.define("drain", "{type: catalogue, at: A}", "{type: place, copy: [{to: B, replace: A}], free: {from: A}}")
    assert world.run("drain")["status"] == "Completed"
    assert [len(world.cli("ls", "--versions", "--at", se).out.split()) for se in "AB"] == [0, 2]
