"""Links and empty folders, sizes as conditions, and what an auditor gets."""

import subprocess

import bagit
import pytest

from parcelflow.bundles.zip_format import Entry, Metadata, ZipWriter, read_directory
from parcelflow.model.checksums import Hasher
from parcelflow.model.clock import now
from tests.bundles.runs import ARCHIVE, BUNDLE, ODD_NAMES, RUN, TREE, bundles, snapshot, write_run
from tests.servers.process import program
from tests.world import COPY, MOVE, content_of

WATCHED_TREE = TREE.replace("}", ", watch: true}")


def odd_files(world):
    return [world.write("BUFFER", f"{RUN}/{name}") for name in ODD_NAMES]


@pytest.mark.parametrize("tape", [False, True])
def test_links_and_empty_folders_move_with_their_run(world, tape):
    world.configure(A={"tape": tape})
    write_run(world)
    original = snapshot(world.path("BUFFER", RUN))
    world.define("t", WATCHED_TREE, MOVE, "maintain: true")
    world.run("t")
    assert not world.path("BUFFER", f"{RUN}/latest").is_symlink()
    assert world.path("A", f"{RUN}/latest").is_symlink() != tape
    world.cli("get", RUN, "--to", "back")
    assert snapshot(world.folder / "back/7") == original
    status = world.run("t")  # the folders that it has emptied are no new data
    assert (status["inputs"], status["health"]["state"]) == ({"Processed": 13}, "Up to date")
    world.cli("check", "--storage", "--checksums")


def test_nothing_is_written_through_a_link(world):
    (outside := world.folder / "outside").mkdir()
    world.path("BUFFER", RUN).mkdir(parents=True)
    world.path("BUFFER", f"{RUN}/d").symlink_to(outside)
    world.define("t", WATCHED_TREE, MOVE)
    world.run("t")
    world.write("BUFFER", f"{RUN}/d/deep/file")
    assert world.run("t", code=1)["inputs"] == {"Processed": 1, "Problematic": 1}
    world.attempt("get", RUN, "--to", "back")
    assert ([*outside.iterdir()], world.held("BUFFER")) == ([], [f"{RUN}/d/deep/file"])


def test_a_link_that_takes_the_name_of_a_file_waits_for_a_person(world):
    (lfn,) = world.fill(1)
    world.define("t", WATCHED_TREE, MOVE)
    world.run("t")
    world.path("BUFFER", lfn).symlink_to("elsewhere")
    assert "it is a link now" in world.run("t", code=1)["health"]["cause"]
    assert (world.states(lfn), world.path("BUFFER", lfn).is_symlink()) == ({"A": "Good"}, True)


def test_a_feeder_takes_only_the_sizes_that_it_is_given(world):
    lfns = [world.write("BUFFER", f"/exp/{size}", bytes(size)) for size in (999, 1000, 2000, 2001)]
    world.define("t", "{type: scan, at: BUFFER, min_age: 0s, min_size: 1 kB, max_size: 2 kB}", COPY)
    assert (world.run("t")["status"], world.held("A")) == ("Completed", lfns[1:3])
    world.define("u", world.listing([lfns[2], "/exp/unknown"]).replace("}", ", min_size: 1}"), COPY)
    assert world.run("u", code=1)["inputs"] == {"Processed": 1, "Problematic": 1}


def test_the_manifest_is_one_that_sha256sum_reads(world):
    write_run(world)
    odd_files(world)
    world.cli("scan", "BUFFER", "--tree")
    assert "22 files whose SHA-256 is not known" in world.cli("ls", "--sha256", code=1).err
    world.define("t", TREE, COPY)
    world.run("t")
    manifest = world.cli("ls", "--sha256").out
    checked = subprocess.run(
        ["sha256sum", "-c", "--strict"], input=manifest, text=True, cwd=world.root("A"), stdout=-1, check=True
    )
    assert checked.stdout.count(": OK") == 22


def test_a_bag_is_valid(world):
    world.configure(TAPE={"bundle": BUNDLE})
    write_run(world)
    odd_files(world)
    world.define("t", TREE, ARCHIVE)
    world.run("t")
    for _ in range(2):
        world.cli("get", RUN, "--to", "bag", "--bag")
        bagit.Bag(str(world.folder / "bag")).validate()
    assert '"data/7/latest": "tiles/0000.raw"' in (world.folder / "bag/symbolic-links.json").read_text()
    assert "other files too" in world.cli("get", f"{RUN}/movie.tif", "--to", "bag", "--bag", code=2).err


def unpack(archive, folder, *names):
    folder.mkdir()
    subprocess.run([program("unzip"), "-q", archive, *names], cwd=folder, env={"LC_ALL": "C.UTF-8"}, check=True)
    checking = ["sha256sum", "-c", "--strict", "--ignore-missing" if names else "--warn", "manifest-sha256.txt"]
    return subprocess.run(checking, cwd=folder, stdout=-1, check=True).stdout.count(b": OK")


@pytest.mark.services
def test_unzip_and_sha256sum_restore_a_bundle(world):
    world.configure(TAPE={"bundle": BUNDLE | {"below": "1 MB"}})
    write_run(world)
    odd_files(world)
    original = snapshot(world.path("BUFFER", RUN))
    world.define("t", TREE, ARCHIVE)
    world.run("t")
    assert unpack(bundles(world)[0], world.folder / "unpacked") == 22
    restored = snapshot(world.folder / f"unpacked{RUN}")
    assert {path: seen[:2] for path, seen in restored.items() if seen[1] is not True} == {
        path: seen[:2] for path, seen in original.items() if seen[1] is not True
    }
    assert restored["movie.tif"][2] // 10**9 == original["movie.tif"][2] // 10**9


@pytest.mark.services
def test_unzip_opens_a_bundle_of_over_4_gib_and_65_535_members(tmp_path):
    """The large member is a hole, and is left out of the check."""
    small = [Entry(f"d{number // 1000}/{number}", 10) for number in range(66_000)]
    large, zeros = Entry("large", (4 << 30) + (1 << 20)), bytes(1 << 20)
    with (path := tmp_path / "bundle.zip").open("wb") as file:
        writer = ZipWriter(
            [large, *small], lambda block: file.seek(len(block), 1) if block is zeros else file.write(block)
        )
        writer.add(large, Metadata(now()), [zeros] * (large.size >> 20), lambda: "0" * 64)
        for entry in small:
            (hasher := Hasher()).add(content := content_of(entry.path, 10))
            writer.add(entry, Metadata(now()), [content], lambda hasher=hasher: hasher.checksums.sha256)
        writer.finish(now())
        writer.close()
    assert path.stat().st_size == writer.size
    assert unpack(path, tmp_path / "unpacked", "d0/*", "d65/*", "manifest-sha256.txt") == 2000
    with path.open("rb") as file:
        last = read_directory(lambda start, stop: (file.seek(start), file.read(stop - start))[1], writer.size)[-1]
        assert (file.seek(last.start), file.read(10))[1] == content_of(small[-1].path, 10)
