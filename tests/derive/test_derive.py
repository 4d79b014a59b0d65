"""The `derive` packer, from its YAML file to the files on storage."""

from zlib import adler32

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from parcelflow.core.steps.dispatch import transfer
from parcelflow.service.running.housekeeping import keep_house
from tests.killer import killing
from tests.world import ID_FILE, SITES, WATCH

PACKER = """{type: derive, from: BUFFER, parcel: {files: 2}, sinks: {
    analysis: {to: A, under: /exp/slim, where: "pt > 20", columns: {pt: pt / 1000, event: event}, estimate: 0.5},
    monitor: {to: A2, under: /exp/mon, where: "pt > 20 and run = 7", columns: [event]}}}"""


def events(world, count):
    lfns = [f"/exp/raw/{number}.parquet" for number in range(count)]
    for lfn in lfns:
        table = pa.table({"event": range(50), "pt": range(50), "run": [7, 8] * 25, "waveform": [lfn * 9] * 50})
        pq.write_table(table, world.path("BUFFER", world.write("BUFFER", lfn)))
    return lfns


def on_storage(world):
    paths = {se: [path for path in world.root(se).rglob("*") if path.name != ID_FILE] for se in SITES}
    found = {se: [path.stat().st_size for path in paths[se] if path.is_file()] for se in SITES}
    return {se: (len(sizes), sum(sizes)) for se, sizes in found.items()}


def intermediates(world):
    return [path for se in SITES for path in world.root(se).rglob(".parcelflow-*/*")]


def assert_exact(world, lfns):
    for lfn in lfns:
        assert pq.read_table(world.path("A2", f"/exp/mon{lfn}")).to_pydict() == {"event": list(range(22, 50, 2))}
        assert pq.read_table(world.path("A", f"/exp/slim{lfn}")).to_pylist()[0] == {"pt": 0.021, "event": 21}
    stored = on_storage(world)
    assert {row["se"]: (row["files"], row["bytes"]) for row in world.json("space")} == stored
    assert world.deltas("t") == {se: (len(lfns), stored[se][1], 0, 0) for se in ("A", "A2")}


def test_derived_files_are_files_of_their_own_with_their_real_sizes(on_any_database):
    world = on_any_database
    lfns = events(world, 3)
    world.define("t", packer=PACKER)
    assert world.json("plan", "t")["routes"] == [{"route": "BUFFER -> A; A -> A, A2", "files": 3}]
    assert "    output.analysis:pt: double\n" in world.cli("plan", "t").out
    world.run("t", "--steps", "feed,pack")
    size = world.path("BUFFER", lfns[0]).stat().st_size
    assert world.deltas("t", "Unassigned")["A2"] == (3, 3 * size, 0, 0)
    assert world.run("t")["status"] == "Completed"
    assert_exact(world, lfns)

    world.cli("archive", "t")
    slim = f"/exp/slim{lfns[0]}"
    assert [replica["se"] for replica in world.json("why", lfns[0])["replicas"]] == ["BUFFER"]
    assert world.json("why", slim)["checksum"] == f"{adler32(world.path('A', slim).read_bytes()):08x}"
    assert f"made from {lfns[0]} at A" in world.cli("history", slim).out
    assert f"the source of {slim}" in world.cli("history", lfns[0]).out


def test_each_hop_runs_on_the_queue_that_it_reads_and_intermediates_take_space(world):
    world.configure(A={"queue": "ral"})
    lfns = events(world, 2)
    world.define("t", packer=PACKER)
    world.run("t", "--steps", "feed,pack,dispatch")
    with world.runtime() as runtime:
        assert not transfer(runtime, "t", "ral").counts()
        assert transfer(runtime, "t", "").copies_made == 2
        keep_house(runtime)
        assert {row["se"]: (row["files"], row["bytes"]) for row in world.json("space")} == on_storage(world)
        assert (on_storage(world)["A"][0], world.held("A")) == (2, [])
        assert transfer(runtime, "t", "ral").copies_made == 4
    world.run("t")
    assert_exact(world, lfns)


def test_a_file_that_does_not_fit_fails_alone(world):
    lfns = events(world, 2)
    text, cut = world.write("BUFFER", "/exp/raw/0.csv"), world.write("BUFFER", "/exp/raw/0.cut")
    world.write("BUFFER", cut, b"PAR1" + bytes(300) + world.path("BUFFER", lfns[0]).read_bytes()[304:])
    pq.write_table(pa.table({"pt": [1], "event": [1]}), world.path("BUFFER", older := "/exp/raw/0.older"))
    world.define("t", packer=PACKER)
    world.cli("plan", "t")
    assert world.run("t", code=1)["inputs"] == {"Processed": 2, "Problematic": 3}
    assert all("not Parquet, or is damaged" in world.reason(lfn, "t")["reason"] for lfn in (text, cut))
    assert world.reason(older, "t")["reason"] == "the file has no column 'run': it has pt, event"
    assert_exact(world, lfns)


@pytest.mark.long
@pytest.mark.parametrize("ending", ["run", "cancel"])
def test_crashes_leave_no_intermediate_behind(world, ending):
    lfns = events(world, 4)
    world.define("t", packer=PACKER)
    world.run("t", "--steps", "feed,pack,dispatch")
    interrupted = False
    with killing("run", "t") as killed_at:
        for fuse in range(25, 200, 5):
            if not killed_at(fuse):
                break
            world.cli("check")
            interrupted = interrupted or bool(intermediates(world))
            if interrupted and ending == "cancel":
                break
    assert interrupted
    world.cli(ending, "t")
    assert not intermediates(world)
    if ending == "run":
        assert_exact(world, lfns)


def test_a_round_makes_a_lost_file_again_and_an_edited_query_overwrites_nothing(world):
    (lfn,) = events(world, 1)
    world.define("t", packer=PACKER.replace("to: A2", "to: [A2, B]"))
    world.run("t")
    original = (lost := world.path("A2", f"/exp/mon{lfn}")).read_bytes()
    lost.unlink()
    world.run("t", "--round", "1")
    assert lost.read_bytes() == original == world.path("B", f"/exp/mon{lfn}").read_bytes()

    world.define("t", packer=PACKER.replace("run = 7", "run = 8"))
    world.run("t", "--round", "2", code=1)
    assert "this query did not make" in world.reason(lfn, "t")["reason"]
    assert lost.read_bytes() == original


def test_plan_reports_an_unknown_column_and_a_type_error(world):
    events(world, 1)
    for wrong, message in (("pT2 / 1000", "no column 'pt2'"), ("sqrt(waveform)", "cannot evaluate sqrt(waveform)")):
        world.define("t", packer=PACKER.replace("pt / 1000", f'"{wrong}"'))
        assert message in world.cli("plan", "t", code=2).err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("run = 7", "run = (select 7)", "t.yaml:2: packer.sinks.monitor.where: an expression may use only its own row"),
        ("/exp/mon", "/exp/slim/mon", "could take the names of analysis's"),
        ("[event]", "[event, event]", "each column's name once"),
    ],
)
def test_validate_refuses(world, old, new, message):
    world.define("t", packer=PACKER.replace(old, new))
    assert message in world.cli("validate", code=2).err


def test_validate_refuses_derive_on_dirac(world):
    world.configure(backend={"type": "dirac"})
    world.define("t", "{type: catalogue}", PACKER)
    assert "derive needs one like builtin" in world.cli("validate", code=2).err


def test_a_replayed_sink_keeps_the_order_of_its_columns(world):
    lfns = events(world, 1)
    world.define("t", packer=PACKER)
    world.run("t", "--steps", "feed")
    (path := world.folder / "dags/transformations/t.yaml").write_text(world.cli("replay", "t").out)
    world.run("t")
    assert path.read_text() == world.cli("replay", "t").out
    assert pq.read_schema(world.path("A", f"/exp/slim{lfns[0]}")).names == ["pt", "event"]


def test_a_derived_file_of_an_earlier_version_is_not_taken_to_be_in_place(world):
    (lfn,) = events(world, 1)
    world.define("t", WATCH, PACKER)
    world.run("t")
    pq.write_table(pq.read_table(world.path("BUFFER", lfn))[:30], world.path("BUFFER", lfn))
    world.run("t", code=1)
    world.listing([lfn])
    world.cli("resolve", "list.txt", "--trust", "BUFFER")
    assert "made from an earlier version" in world.run("t", code=1)["quarantine"][0]["cause"]
