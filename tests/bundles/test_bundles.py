"""Members behave like any other copy, and bundles come and go by themselves."""

import shutil
import stat
import zipfile

import pytest

from parcelflow.bundles.bundler import cut
from parcelflow.bundles.writing import Planned
from parcelflow.model.locations import FileType
from parcelflow.service.data.copies import FileReader
from tests.bundles.runs import ARCHIVE, BUNDLE, RUN, TREE, bundles, destroy, members, snapshot, spoil, write_run
from tests.killer import killing
from tests.world import WATCH, content_of

KEEP = "{type: place, copy: [{to: [TAPE, A]}], free: {from: BUFFER}}"


@pytest.fixture(autouse=True)
def bundling(world):
    world.configure(TAPE={"bundle": BUNDLE})


def archived(world, count=10, packer=KEEP, more=""):
    lfns = world.fill(count)
    world.define("t", packer=packer, more=more)
    world.run("t")
    return lfns


def free(world, lfns, name="free"):
    world.define(name, world.listing(lfns, f"{name}.txt"), "{type: place, free: {from: TAPE}}")
    return world.run(name)


@pytest.mark.parametrize(
    ("sizes", "usual", "counts"),
    [
        ([1] * 10, 100, [10]),
        ([10] * 12, 100, [12]),
        ([10] * 13, 100, [7, 6]),
        ([10] * 30, 100, [10, 10, 10]),
        ([500, 1, 1], 100, [1, 2]),
        ([0] * 100_001, 100, [50_001, 50_000]),
    ],
)
def test_files_are_cut_into_bundles_of_much_the_same_size(sizes, usual, counts):
    assert [len(some) for some in cut([Planned("/f", size, FileType.FILE) for size in sizes], usual)] == counts


def test_a_run_comes_back_identical_by_get_and_by_staging(world):
    lfns = write_run(world)
    original = snapshot(world.path("BUFFER", RUN))
    world.configure(BUFFER={"prune": "0s"})
    world.define("t", TREE, ARCHIVE)
    assert "12 files" in world.cli("plan", "t").out
    assert world.run("t")["status"] == "Completed"
    assert not world.path("BUFFER", RUN).exists()
    assert (world.held("TAPE"), len(members(world)[0])) == ([f"{RUN}/movie.tif"], 12)
    assert stat.S_IMODE(bundles(world)[0].stat().st_mode) == 0o600
    assert world.deltas("t")["TAPE"][0] == 13
    space = next(row for row in world.json("space") if row["se"] == "TAPE")
    assert (space["files"], space["bytes"], space["bundles"]) == (13, 9000 + bundles(world)[0].stat().st_size, 1)

    world.cli("get", RUN, "--to", "back")
    assert snapshot(world.folder / "back/7") == original
    assert "13 already there" in world.cli("get", RUN, "--to", "back").out
    world.define("stage", "{type: requests}", "{type: place, copy: [{to: A}]}")
    world.cli("stage", "stage", "--under", RUN, "--id", "r")
    world.run("stage")
    assert snapshot(world.path("A", RUN)) == original
    world.cli("check", "--storage", "--checksums")
    with world.runtime() as runtime:
        file = runtime.catalogue.files(lfns[:1])[lfns[0]].without(["A"])
        assert FileReader(runtime, file).read(10, 20) == content_of(lfns[0], 300)[10:20]


def test_a_short_bundle_waits_for_its_group_to_fill_it(world):
    world.configure(TAPE={"bundle": BUNDLE | {"size": "5 kB", "max_wait": "1d"}})
    world.define("t", WATCH, KEEP.replace("copy:", "group_by: directory, copy:"))
    first, second = world.fill(3), world.fill(3, directory="raw/2")
    assert "to fill a bundle for TAPE" in world.run("t")["health"]["cause"]
    assert (members(world), world.held("A"), world.held("BUFFER")) == ([], first + second, first + second)
    first = world.fill(5)
    world.run("t")
    assert (members(world), world.held("BUFFER")) == ([first], second)
    world.wait(days=1, minutes=1)
    world.run("t")
    third = world.fill(1, directory="raw/3")
    world.run("t")
    assert members(world) == [first, second]
    world.cli("flush", "t")
    assert world.run("t")["health"]["state"] == "Up to date"
    assert (members(world), world.held("BUFFER")) == ([first, second, third], [])


def test_a_bundle_spans_parcels_and_a_parcel_spans_bundles(world):
    world.configure(TAPE={"bundle": BUNDLE | {"size": "10 kB"}})
    lfns = archived(world, 30, ARCHIVE.replace("copy:", "parcel: {files: 20}, copy:"))
    assert members(world) == [lfns[:10], lfns[10:20], lfns[20:]]


@pytest.mark.parametrize("count", [3, 30])
def test_a_file_that_cannot_be_read_holds_back_no_other(world, count):
    gone, *rest = world.seed(count)
    world.path("BUFFER", gone).unlink()
    world.define("t", world.listing([gone, *rest]), ARCHIVE)
    assert world.run("t", code=1)["inputs"] == {"Problematic": 1, "Processed": count - 1}
    assert members(world) == [rest]


@pytest.mark.parametrize("keep_date", [True, False])
def test_a_rotten_member_is_repaired_in_a_new_bundle_and_the_others_stay_good(world, keep_date):
    world.configure(TAPE={"scrub": {"every": "0s"}})
    bad, *rest = archived(world, more="maintain: true")
    spoil(world, bad, keep_date=keep_date)
    world.cli("scrub", code=1)
    assert [world.states(lfn)["TAPE"] for lfn in (bad, rest[0], rest[-1])] == ["Corrupt", "Good", "Good"]
    assert world.run("t")["health"]["state"] == "Up to date"
    assert zipfile.ZipFile(bundles(world)[1]).read(bad[1:]) == content_of(bad)
    world.cli("check", "--storage", "--checksums")


@pytest.mark.parametrize("harm", ["lose", "cut short"])
def test_a_lost_or_shortened_bundle_is_made_again(world, harm):
    lfns = archived(world, more="maintain: true")
    if harm == "lose":
        bundles(world)[0].unlink()
    else:
        bundles(world)[0].write_bytes(bundles(world)[0].read_bytes()[:-50])
    world.attempt("check", "--storage")
    assert world.run("t")["health"]["state"] == "Up to date"
    assert members(world) == [lfns]
    assert next(row for row in world.json("space") if row["se"] == "TAPE")["bundles"] == 1


def test_a_bundle_is_rewritten_when_mostly_freed_and_deleted_with_its_last_member(world):
    lfns = archived(world)
    free(world, lfns[:4])
    assert members(world) == [lfns]
    world.cli("scan", "TAPE")
    assert "TAPE" not in world.states(lfns[0])
    free(world, lfns[4:6], "more")
    assert members(world) == [lfns[6:]]
    world.cli("check", "--storage", "--checksums")
    free(world, lfns[6:], "rest")
    assert bundles(world) == []


def test_a_destroyed_member_does_not_linger_even_if_it_was_freed_before(world):
    lfns = archived(world)
    free(world, lfns[:1])
    assert destroy(world, lfns[:2])["health"]["healthy"]
    assert members(world) == [lfns[2:]]


def test_declaring_members_lost_deletes_nothing_and_a_scan_undoes_it(world):
    lfns = archived(world, packer=ARCHIVE)
    world.listing(lfns)
    world.attempt("lost", "TAPE", "list.txt")
    world.housekeeping()
    assert "registered 10 files" in world.cli("scan", "TAPE").out
    world.cli("get", "/exp", "--to", "back")


def test_a_member_is_repaired_as_a_plain_file_once_bundling_is_off(world):
    bad, *_ = archived(world, more="maintain: true")
    spoil(world, bad)
    world.configure(TAPE={"bundle": None})
    world.cli("check", "--storage", "--checksums", code=1)
    assert world.run("t")["health"]["state"] == "Up to date"
    assert world.held("TAPE") == [bad]


@pytest.mark.parametrize("way", [(), ("--from", "saved.csv")])
def test_the_catalogue_is_rebuilt_from_the_bundles_or_from_a_listing(world, way):
    write_run(world)
    original = snapshot(world.path("BUFFER", RUN))
    world.define("t", TREE, ARCHIVE)
    world.run("t")
    (world.folder / "saved.csv").write_text(world.cli("ls", "--csv").out)
    shutil.rmtree(world.folder / ".parcelflow")
    if not way:
        assert "uncatalogued" in world.cli("check", "--storage", "--se", "TAPE", code=1).out
    assert "registered 13 files" in world.cli("scan", "TAPE", *way).out
    world.housekeeping()
    world.cli("get", RUN, "--to", "back")
    restored = snapshot(world.folder / "back/7")
    assert {path: seen[1] for path, seen in restored.items()} == {path: seen[1] for path, seen in original.items()}
    assert all(abs(restored[path][2] - seen[2]) < (1000 if way else 1) for path, seen in original.items())
    assert [restored[path][0] for path in ("private/key", "tiles/0001.raw")] == ["0o100600", "0o100755"]


def foreign(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("../../escaped", "x")


def escaping(path):
    path.write_bytes(path.read_bytes().replace(b"exp/raw/1/0000.raw", b"../../../../../raw"))


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (foreign, "another program"),
        (escaping, "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-200]), "damaged, or no ZIP file"),
        (lambda path: path.write_bytes(b""), "damaged, or no ZIP file"),
        (lambda path: path.rename(path.with_name("mine.zip")), "such a name"),
    ],
)
def test_a_damaged_or_foreign_zip_gets_a_clear_error_and_stays(world, harm, words):
    archived(world, 2, ARCHIVE)
    harm(bundles(world)[0])
    shutil.rmtree(world.folder / ".parcelflow")
    out = world.cli("scan", "TAPE", code=1).out
    assert "is not one of our bundles" in out
    assert words in out
    world.housekeeping()
    assert (world.cli("ls").out, len(bundles(world))) == ("", 1)


def test_dirac_refuses_bundles(world):
    world.configure(backend={"type": "dirac", "conn_id": "dirac"})
    assert "cannot list a member" in world.cli("validate", code=2).err


@pytest.mark.parametrize("step", [pytest.param(7, marks=pytest.mark.long), pytest.param(1, marks=pytest.mark.chaos)])
def test_a_kill_at_any_point_of_bundling_and_rewriting_ends_rightly(world, step):
    def kill_at_each_point(name, lfns, expected):
        shutil.copytree(world.folder, saved := world.folder.parent / f"{world.folder.name}-{name}")
        with killing("run", name) as killed_at:
            for number in range(8, 1000, step):
                if not killed_at(number):
                    return
                for lfn in lfns:
                    assert world.where(lfn) or any(lfn in some for some in whole_bundles()), number
                world.run(name)
                assert (members(world), world.held("TAPE"), world.held("BUFFER")) == (expected, [], []), number
                assert all(world.states(lfn) == {"TAPE": "Good"} for lfn in expected[0]), number
                for folder in ("data", ".parcelflow"):
                    shutil.rmtree(world.folder / folder)
                    shutil.copytree(saved / folder, world.folder / folder)

    def whole_bundles():
        paths = (path for path in bundles(world) if path.suffix == ".zip")
        return [[f"/{name}" for name in zipfile.ZipFile(path).namelist()] for path in paths]

    lfns = world.seed(3)
    world.define("t", world.listing(lfns), ARCHIVE)
    kill_at_each_point("t", lfns, [lfns])
    world.define("doom", feeder := world.listing(lfns[:1], "doom.txt"), "{type: destroy, expect: 1}")
    world.define(
        "doom", feeder, f"{{type: destroy, expect: 1, confirm: {world.json('plan', 'doom')['remarks']['confirm']}}}"
    )
    kill_at_each_point("doom", lfns[1:], [lfns[1:]])


def test_a_member_that_a_person_has_ruled_against_is_kept_like_a_copy_that_is_set_aside(world):
    (lfn,) = archived(world, 1, "{type: place, copy: [{to: TAPE}]}", "maintain: true")
    (first,) = bundles(world)
    world.write("BUFFER", lfn, b"second")
    world.attempt("scan", "BUFFER")
    world.listing([lfn])
    world.cli("resolve", "list.txt", "--trust", "BUFFER")
    world.run("t")
    assert (len(bundles(world)), first.exists()) == (2, True)
    world.wait(days=31)
    world.housekeeping()
    assert (len(bundles(world)), first.exists()) == (1, False)


def test_a_loose_file_with_a_members_name_is_taken_on_or_refused_and_a_later_one_is_reported(world):
    same, other, bundled = world.fill(3)
    world.write("TAPE", same)
    world.write("TAPE", other, b"somebody's")
    world.define("t", packer=ARCHIVE)
    world.run("t", code=1)
    assert (members(world), world.held("BUFFER"), world.states(same)) == ([[bundled]], [other], {"TAPE": "Good"})
    world.write("TAPE", bundled, b"later")
    assert bundled in world.cli("check", "--storage", code=1).out


@pytest.mark.parametrize("name", ["bagit.txt", "data", "manifest-sha256.txt"])
def test_a_bag_is_not_written_through_a_link_or_over_a_strangers_file(world, name):
    archived(world, 1)
    (bag := world.folder / "bag").mkdir()
    (theirs := world.folder / "theirs").mkdir()
    if name.startswith("manifest"):
        (bag / name).write_text("mine")
    else:
        (bag / name).symlink_to(theirs if name == "data" else theirs / "x")
    assert name in world.cli("get", "/exp", "--to", bag, "--bag", code=2).err
    assert ([*theirs.iterdir()], [path.name for path in bag.iterdir()]) == ([], [name])
    for _ in range(2):
        world.cli("get", "/exp", "--to", "new", "--bag")
    assert stat.S_IMODE((world.folder / "new/manifest-sha256.txt").stat().st_mode) == 0o600
