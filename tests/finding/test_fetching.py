"""`get`, and reading through `parcelflow://`."""

import errno

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.tape.conftest import command  # noqa: F401
from tests.world import content_of


def tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_files_and_directories_are_fetched_once_and_named_as_by_cp(on_any_backend):
    world, mine = on_any_backend, on_any_backend.folder / "mine"
    (first, second), (single,) = world.seed(2, "A"), world.seed(1, "B", directory="other")
    arguments = "get", f"{world.vo}/raw", single, "--to", mine
    assert world.json(*arguments) == {"fetched": 3, "bytes": 3000, "already_there": 0, "failures": []}
    names = {"raw/1/0000.raw": first, "raw/1/0001.raw": second, "0000.raw": single}
    assert tree(mine) == {name: content_of(lfn) for name, lfn in names.items()}
    assert world.json(*arguments) == {"fetched": 0, "bytes": 0, "already_there": 3, "failures": []}


@pytest.mark.parametrize("content", [b"mine", b"x" * 1000])
def test_a_different_file_is_never_overwritten(world, content):
    world.seed(2)
    (mine := world.folder / "mine/1").mkdir(parents=True)
    (mine / "0000.raw").write_bytes(content)
    assert "never overwritten" in world.cli("get", "/exp/raw/1", "--to", "mine", code=1).out
    assert tree(mine) == {"0000.raw": content, "0001.raw": content_of("/exp/raw/1/0001.raw")}


def test_two_files_that_would_get_one_name_are_refused(world):
    first, second = *world.seed(1, directory="x"), *world.seed(1, directory="y")
    assert f"{first} and {second} would both become" in world.cli("get", first, second, "--to", "mine", code=2).err


def test_a_rewritten_copy_of_a_file_without_a_checksum_is_not_delivered(world):
    (lfn,) = world.seed(1, "A B")
    world.write("A", lfn, b"x" * 1000, modified=1e9)
    world.cli("get", lfn, "--to", "mine")
    assert tree(world.folder / "mine") == {"0000.raw": content_of(lfn)}


def test_a_bad_copy_is_recorded_and_the_next_is_tried(world):
    gone, rotten, hopeless = world.seed(3, "A B")
    for se in "AB":
        world.cli("scan", se, "--checksums")
        world.rot(se, hopeless)
    world.path("A", gone).unlink()
    world.rot("A", rotten)
    assert [failure["example"] for failure in world.json("get", "/exp", "--to", "mine", code=1)["failures"]] == [
        hopeless
    ]
    assert tree(world.folder / "mine") == {lfn[1:]: content_of(lfn) for lfn in (gone, rotten)}
    assert [world.states(lfn)["A"] for lfn in (gone, rotten)] == ["Lost", "Corrupt"]


def test_an_element_that_the_reader_has_not_mounted_loses_nothing(world):
    (lfn,) = world.seed(1, "A B")
    world.unmount("A")
    assert world.json("get", lfn, "--to", "mine")["fetched"] == 1
    assert world.states(lfn) == {"A": "Good", "B": "Good"}
    assert "no alarms" in world.cli("alarms").out


def test_a_file_that_is_only_on_tape_is_not_opened_and_the_remedy_works(command):  # noqa: F811
    world, (lfn,) = command.world, command.archive(1)
    world.define("bring", "{type: requests}", "{type: place, copy: [{to: A}]}")
    assert "parcelflow stage bring --under DIR --id ID" in world.cli("get", lfn, "--to", "mine", code=1).out
    with pytest.raises(OSError, match="only on tape"):
        fsspec.filesystem("parcelflow").open(lfn)
    assert command.calls("recall") == []

    world.cli("stage", "bring", "--under", "/exp/raw", "--id", "r")
    world.run("bring")
    command.library.finish_recalls()
    world.run("bring")
    assert world.json("get", lfn, "--to", "mine")["fetched"] == 1


def test_an_unknown_name_or_a_target_in_an_element_is_refused_before_anything_is_fetched(world):
    (lfn,) = world.seed(1)
    assert "no file or directory /exp/ra" in world.cli("get", lfn, "/exp/ra", "--to", "mine", code=2).err
    assert "overlaps the storage element A" in world.cli("get", lfn, "--to", "data/A/mine", code=2).err
    world.seed(1, directory="A")
    assert "overlaps the storage element A" in world.cli("get", "/exp/A", "--to", "data", code=2).err
    assert [(world.folder / name).exists() for name in ("mine", "data/A/mine")] == [False, False]


def test_the_file_system_lists_and_reads_ranges(on_any_backend):
    world, fs = on_any_backend, fsspec.filesystem("parcelflow")
    lfns = world.seed(2, "A")
    assert fs.ls(f"parcelflow://{world.vo}/raw", detail=False) == [f"{world.vo}/raw/1"]
    assert fs.find(world.vo) == fs.glob(f"{world.vo}/raw/*/*.raw") == lfns
    assert (fs.size(lfns[0]), fs.isdir(world.vo), fs.exists(f"{world.vo}/ra")) == (1000, True, False)
    assert fs.cat_file(lfns[0], 10, 20) == content_of(lfns[0])[10:20]
    with fsspec.open(f"parcelflow://{lfns[1]}") as file:
        file.seek(-5, 2)
        assert file.read() == content_of(lfns[1])[-5:]


def test_a_read_goes_on_from_another_copy_when_its_own_vanishes(world):
    (lfn,) = world.seed(1, "A B")
    with fsspec.filesystem("parcelflow").open(lfn, cache_type="none") as file:
        start = file.read(10)
        world.path("A", lfn).unlink()
        assert start + file.read(10) == content_of(lfn)[:20]
        world.path("B", lfn).unlink()
        with pytest.raises(OSError, match="missing"):
            file.read(10)


def test_nothing_can_be_written_through_the_file_system(world):
    (lfn,), fs = world.seed(1), fsspec.filesystem("parcelflow")
    for change in (lambda: fs.open(lfn, "wb"), lambda: fs.rm(lfn), lambda: fs.mv(lfn, "/x"), lambda: fs.pipe(lfn, b"")):
        with pytest.raises(OSError, match="read-only") as raised:
            change()
        assert raised.value.errno == errno.EROFS
    assert world.read("BUFFER", lfn) == content_of(lfn)


def test_pyarrow_and_airflow_read_by_lfn(world):
    from airflow.sdk import ObjectStoragePath

    for number in range(2):
        pq.write_table(pa.table({"n": [number]}), sink := pa.BufferOutputStream())
        world.write("A", f"/exp/events/{number}.parquet", sink.getvalue().to_pybytes())
    world.cli("scan", "A")
    assert pq.read_table("/exp/events", filesystem=fsspec.filesystem("parcelflow"))["n"].to_pylist() == [0, 1]
    assert pq.read_table("fsspec+parcelflow:///exp/events/1.parquet")["n"].to_pylist() == [1]
    paths = sorted(ObjectStoragePath("parcelflow:///exp/events").iterdir(), key=str)
    assert [path.read_bytes() for path in paths] == [world.read("A", f"/exp/events/{n}.parquet") for n in range(2)]
