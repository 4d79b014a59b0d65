"""`put`, and taking Rucio's replicas on under their logical names."""

import hashlib
import os

import pytest

from parcelflow.protocols.drafts import Draft
from tests.world import COPY


@pytest.fixture
def out(world):
    (folder := world.folder / "out/private").mkdir(parents=True, mode=0o700)
    (folder / "secret").write_text("secret")
    (folder.parent / "a.root").write_text("events")
    os.utime(folder.parent / "a.root", (1e9, 1e9))
    return folder.parent


def test_a_folder_is_put_with_its_tags_dates_and_modes_and_a_policy_protects_it(world, out):
    world.define("keep", "{type: catalogue, watch: true, where: type=reco}", COPY, "maintain: true")
    world.run("keep")
    arguments = "put", out, "--to", "/exp", "--at", "B", "--tag", "type=reco"
    assert [(one["put"], one["already_there"]) for one in (world.json(*arguments), world.json(*arguments))] == [
        (2, 0),
        (0, 2),
    ]
    world.run("keep")
    for se in "AB":
        assert world.held(se) == ["/exp/out/a.root", "/exp/out/private/secret"]
        assert world.path(se, "/exp/out/a.root").stat().st_mtime == 1e9
        assert world.path(se, "/exp/out/private").stat().st_mode & 0o777 == 0o700
    assert world.json("why", "/exp/out/a.root")["sha256"] == hashlib.sha256(b"events").hexdigest()
    assert "put at B" in world.cli("history", "/exp/out/a.root").out
    assert [(row["se"], row["files_added"]) for row in world.json("report")] == [("A", 2), ("B", 2)]
    world.cli("tag", "/exp/out/a.root", "type=keep")
    world.cli(*arguments)
    assert world.cli("ls", "--where", "type=keep").out == "/exp/out/a.root\n"
    world.cli("check", "--storage", "--checksums")


@pytest.mark.parametrize(("se", "is_known"), [("B", False), ("B", True), ("A", True)])
@pytest.mark.parametrize("content", [b"EVENTS", b"longer events"])
def test_nothing_is_overwritten(world, out, se, is_known, content):
    lfn = world.write(se, "/exp/a.root", content)
    if is_known:
        world.cli("scan", se)
    result = world.json("put", out / "a.root", "--to", "/exp", "--at", "B", "--tag", "x=1", code=1)
    assert "different file" in result["failures"][0]["cause"]
    assert (world.where(lfn), world.path(se, lfn).read_bytes(), world.cli("ls", "--where", "x=1").out) == (
        {se},
        content,
        "",
    )


@pytest.mark.parametrize("names", [["/exp/made"], ["data/B/exp/made"], ["data/B/exp/made/x", "--to", "/exp/made"]])
def test_what_a_task_wrote_at_an_element_is_verified_where_it_is(world, names):
    before = world.path("B", lfn := world.write("B", "/exp/made/x")).stat()
    assert world.json("put", *names, "--at", "B")["put"] == 1
    assert (world.path("B", lfn).stat().st_ino, world.json("why", lfn)["replicas"][0]["verified"]) == (
        before.st_ino,
        True,
    )


def test_what_cannot_be_put_is_named_and_the_rest_goes(world, out):
    (out / "link").symlink_to("a.root")
    (out / "bad\nname").touch()
    (out / "big").write_bytes(bytes(5000))
    world.configure(B={"capacity": "1 kB"})
    with (out / "open").open("w"):
        result = world.json("put", out, "--to", "/exp", "--at", "B", code=1)
    assert (result["put"], len(result["failures"])) == (2, 4)
    assert "no file or folder" in world.cli("put", "nope", "--to", "/exp", "--at", "B", code=2).err
    world.cli("put", out / "a.root", "--to", "/exp/out/a.root", "--at", "A", code=1)
    world.unmount("B")
    world.cli("put", out / "a.root", "--to", "/exp", "--at", "B", code=1)
    world.mount("B")


def test_the_draft_of_a_killed_put_is_deleted_in_the_end(world, out, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Draft, "discard", lambda _: None)
        patch.setattr(Draft, "_verify", lambda *_: [][0])
        world.cli("put", out / "a.root", "--to", "/exp", "--at", "B", code=1)
    assert (len(world.held("B")), world.cli("ls").out) == (1, "")
    world.wait(days=8)
    world.housekeeping()
    assert world.held("B") == []


def test_a_rucio_dump_gives_logical_names_and_the_hash_paths_never_become_files_of_their_own(world):
    path = world.write("B", "/exp/ab/cd/f1", b"events")
    (dump := world.folder / "dump").write_text(
        "RSE\texp\tf1\t\t6\t2024-01-01 00:00:00\texp/ab/cd/f1\t\t\tA\n".replace("\t\t\tA", "\t2024-01-01 00:00:00\tA")
    )
    world.cli("scan", "B", "--from", dump, "--logical-names")
    world.define("watch", "{type: scan, at: B, min_age: 0s, watch: true}", COPY)
    for command in (
        ["scan", "B"],
        ["scan", "B", "--from", dump],
        ["run", "watch"],
        ["check", "--storage", "--checksums"],
    ):
        world.cli(*command)
    world.cli("put", path, "--at", "B", code=1)
    assert world.cli("ls").out == "/exp/f1\n"
    world.write("B", "/exp/f1", b"another file")
    assert "uncatalogued" in world.attempt("check", "--storage", "--se", "B").out
    world.path("B", "/exp/f1").unlink()
    world.define("move", "{type: catalogue}", "{type: place, copy: [{to: A}], free: {from: B}}")
    world.run("move")
    assert (world.path("A", "/exp/f1").read_bytes(), world.held("B")) == (b"events", [])


def test_logical_names_are_refused_for_paths_that_the_catalogue_has_already(world):
    world.write("B", "/exp/ab/cd/f1", b"events")
    world.cli("scan", "B")
    (dump := world.folder / "dump").write_text("RSE\texp\tf1\t\t6\t2024-01-01 00:00:00\texp/ab/cd/f1\t\tA\n")
    assert "was not registered" in world.cli("scan", "B", "--from", dump, "--logical-names", code=1).out
    assert world.cli("ls").out == "/exp/ab/cd/f1\n"
