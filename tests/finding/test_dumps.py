"""`scan --under`, `--checksums` and `--from`."""

import bz2
import json
import shutil
import zlib

import pytest

from tests.tape.conftest import command  # noqa: F401
from tests.world import content_of

DATE = "2026-01-02 03:04:05"


def adler(lfn):
    return f"{zlib.adler32(content_of(lfn)):08x}"


def dirac(lfns, se="A"):
    return "".join(f"{se}|{lfn}|{adler(lfn)}|1000\n" for lfn in lfns)


def rucio(lfns):
    lines = [f"RAL_DISK\tdata\t{lfn[-8:]}\t{adler(lfn)}\t1000\t{DATE}\t{lfn[1:]}\t{DATE}\tA\n" for lfn in lfns]
    return "".join(lines) + f"RAL_DISK\tdata\tcoming\t00000001\t5\t{DATE}\texp/coming\t{DATE}\tC\n"


def rclone(lfns):
    files = [{"Path": lfn[1:], "Size": 1000, "ModTime": "2026-01-02T03:04:05.123456789+01:00"} for lfn in lfns]
    ours = {"Path": ".parcelflow-id", "Size": 33}
    return json.dumps([{"Path": "exp", "Size": -1, "IsDir": True}, *({**f, "IsDir": False} for f in [*files, ours])])


def inventory(lfns):
    return "".join(f'"bucket","{lfn[1:].replace(" ", "+")}","1000","2026-01-02T03:04:05.000Z"\n' for lfn in lfns)


def copies(world):
    return {lfn: world.json("why", lfn)["replicas"] for lfn in world.cli("ls").out.splitlines()}


@pytest.mark.parametrize("shape", [dirac, rucio, rclone, inventory])
def test_a_site_joins_from_its_dump_unverified_and_then_passes_a_check(world, shape):
    lfns = world.fill(3, "A", directory="raw 1")
    (world.folder / "dump.bz2").write_bytes(bz2.compress(shape(lfns).encode()))
    assert "registered 3 files" in world.cli("scan", "A", "--from", "dump.bz2").out
    assert "3 were known already" in world.cli("scan", "A", "--from", "dump.bz2").out
    assert {lfn: [copy["verified"] for copy in found] for lfn, found in copies(world).items()} == {
        lfn: [False] for lfn in lfns
    }
    world.cli("check", "--storage", "--checksums")
    assert all(copy["verified"] for (copy,) in copies(world).values())


def test_a_copy_that_only_a_dump_vouches_for_lets_no_other_go(world):
    here, phantom, different = lfns = world.seed(3)
    world.write("A", here)
    world.write("A", different, b"x" * 1000)
    (world.folder / "dump").write_text(dirac(lfns))
    world.cli("scan", "A", "--from", "dump")
    world.define("t", "{type: catalogue}", "{type: place, free: {from: BUFFER, keep: {in: A}}}")
    world.attempt("run", "t")
    assert world.held("BUFFER") == [phantom, different]


@pytest.mark.parametrize("checked_first", [False, True])
def test_nor_does_an_offline_one_until_it_has_been_recalled_and_read(command, checked_first):  # noqa: F811
    world = command.world
    lfns = world.fill(1, "BUFFER TAPE")
    command.write_out()
    (world.folder / "dump").write_text(dirac(lfns, "TAPE"))
    world.cli("scan", "TAPE", "--from", "dump")
    world.cli("scan", "BUFFER")
    assert world.cli("ls", "--missing-at", "TAPE").out.split() == lfns
    if checked_first:
        world.cli("check", "--storage")
    world.define("t", "{type: catalogue}", "{type: place, free: {from: BUFFER, keep: {in: TAPE}}}")
    assert "being recalled" in world.cli("run", "t").out
    assert world.held("BUFFER") == lfns

    command.library.finish_recalls()
    assert (world.run("t")["status"], world.held("BUFFER")) == ("Completed", [])


def test_a_wrong_checksum_in_a_dump_condemns_no_copy_that_was_seen(world):
    (lfn,) = world.fill(1, "A B")
    world.cli("scan", "B")
    (world.folder / "dump").write_text(f"A|{lfn}|deadbeef|1000\n")
    world.cli("scan", "A", "--from", "dump")
    world.cli("check", "--storage", "--checksums")
    assert world.states(lfn) == {"A": "Good", "B": "Good"}


def test_a_listing_that_was_edited_in_a_spreadsheet_keeps_its_meaning(world):
    good, lost, elsewhere = world.fill(3, "A")
    (world.folder / "dump").write_text(
        f"LFN;SE;State;Size\n{good};A; good ;1000\n{lost};A;Lost;1000\n{elsewhere};B;Good;1000"
    )
    world.cli("scan", "A", "--from", "dump")
    assert list(copies(world)) == [good]
    (world.folder / "dump").write_text(f"lfn,se,state,size\n{lost},A,Good.,1000")
    assert "dump:2: unknown state" in world.cli("scan", "A", "--from", "dump", code=2).err


def test_rows_that_contradict_each_other_are_named(world):
    (lfn,) = world.fill(1, "A")
    (world.folder / "dump").write_text(f"{dirac([lfn])}A|{lfn}||9\nA|{lfn}|deadbeef|1000\n")
    shown = world.cli("scan", "A", "--from", "dump", code=1).out
    assert ("has 9 bytes" in shown, "has the adler32 deadbeef" in shown) == (True, True)
    assert world.json("why", lfn)["size"] == 1000


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lambda lfns: "\n".join(lfns), "size"),
        (lambda lfns: dirac(lfns) + "A|/exp/../x|00000001|1\n", "dump:3"),
        (lambda lfns: dirac([f"/elsewhere{lfn}" for lfn in lfns]), "none of the first files"),
        (lambda lfns: dirac(lfns, "B") + dirac(lfns, "TAPE"), "none at A"),
        (lambda _: "", "no good copy"),
    ],
)
def test_a_wrong_dump_is_refused_whole(world, text, cause):
    (world.folder / "dump").write_text(text(world.fill(2, "A")))
    assert cause in world.cli("scan", "A", "--from", "dump", code=2).err
    assert copies(world) == {}


def test_a_dump_that_differs_from_the_catalogue_changes_nothing(world):
    lfn, _ = world.fill(2, "A B")
    world.cli("scan", "B", "--checksums")
    before = copies(world)
    (world.folder / "dump").write_text(f"A|{lfn}|00000001|1000\n")
    assert lfn in world.cli("scan", "A", "--from", "dump", code=1).out
    assert copies(world) == before


def test_part_of_an_element_is_scanned_and_read(world):
    wanted = world.fill(2, "A", directory="raw/1")
    world.fill(1, "A", directory="raw/10")
    world.cli("scan", "A", "--under", "/exp/raw/1/", "--checksums")
    assert {file["lfn"]: file["checksum"] for file in world.json("ls")} == {lfn: adler(lfn) for lfn in wanted}
    assert "no directory /exp/ra at A" in world.cli("scan", "A", "--under", "/exp/ra", code=2).err


def test_a_saved_listing_rebuilds_the_catalogue(world):
    rotten, *_ = world.fill(3)
    world.write("BUFFER", '/exp/odd, "name" ')
    world.define("t", packer="{type: place, copy: [{to: A}, {to: B}], free: {from: BUFFER}}")
    world.run("t")
    world.rot("A", rotten)
    world.cli("check", "--storage", "--checksums", code=1)
    (world.folder / "saved.csv").write_text(world.cli("ls", "--csv").out)
    before = [(file["lfn"], file["size"], file["checksum"], file["created"]) for file in world.json("ls")]

    shutil.rmtree(world.folder / ".parcelflow")
    for se in "AB":
        world.cli("scan", se, "--from", "saved.csv")
    assert [(file["lfn"], file["size"], file["checksum"], file["created"]) for file in world.json("ls")] == before
    assert world.states(rotten) == {"B": "Good"}
    world.path("A", rotten).unlink()
    world.cli("check", "--storage", "--checksums")


@pytest.mark.services
@pytest.mark.xdist_group("dirac")
def test_dirac_refuses_a_dump_with_the_reason(dirac_world):
    (dirac_world.folder / "dump").write_text(dirac(dirac_world.fill(1, "A")))
    assert "has its own catalogue" in dirac_world.cli("scan", "A", "--from", "dump", code=2).err
