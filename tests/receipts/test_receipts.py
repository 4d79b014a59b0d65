"""What is known about a file and a transformation once their rows are gone."""

import json
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from zlib import adler32

import google.protobuf
import pytest
from google.protobuf import descriptor_pb2

from parcelflow.database import receipts
from parcelflow.receipts import receipt_pb2, timing
from tests.killer import killing
from tests.world import CHECKOUT, content_of

DISTRIBUTE = "{type: place, copy: [{to: TAPE}, {to: A}], free: {from: BUFFER}, parcel: {files: 2}}"


def story(world, lfn):
    return [
        (event["transformation"], [("+" if c["added"] else "-") + c["se"] for c in event["changes"]], event["left"])
        for event in world.json("history", lfn)["events"]
    ]


def test_history_outlives_the_archiving_of_every_transformation(on_any_backend):
    world = on_any_backend
    lfns = world.seed(3)
    world.define("spread", world.listing(lfns), DISTRIBUTE)
    world.define("clean", world.listing(lfns), "{type: place, free: {from: A, keep: {in: TAPE}}}")
    for name in ("spread", "clean"):
        world.run(name)
    before = world.json("history", lfns[0])
    for name in ("spread", "clean"):
        assert "Archived" in world.cli("archive", name).out

    assert world.json("history", lfns[0]) == before
    assert story(world, lfns[0]) == [("spread", ["+TAPE", "+A", "-BUFFER"], ["A", "TAPE"]), ("clean", ["-A"], ["TAPE"])]
    first = before["events"][0]
    assert first["checksum"] == f"{adler32(content_of(lfns[0])):08x}"
    assert first["definition"] == world.json("receipt", "spread")["definitions"][0]["hash"]
    assert all(first["packed"] <= change["at"] <= first["settled"] for change in first["changes"])
    assert "removed from A\n  copies left: TAPE" in world.cli("history", lfns[0]).out


def test_history_tells_of_failures_losses_rounds_and_the_end(on_any_database):
    world = on_any_database
    (lfn,) = world.seed(1)
    world.write("A", lfn, b"a stranger")
    world.define("t", world.listing([lfn]), DISTRIBUTE, "on_failure: {max_errors: 1}")
    world.run("t", code=1)
    world.path("A", lfn).unlink()
    world.cli("retry", "t", "--all")
    world.run("t")
    world.run("t", "--round", "again")
    world.cli("lost", "A", "list.txt")
    world.define("end", world.listing([lfn]), "{type: destroy, expect: 1}")
    confirm = world.json("plan", "end")["remarks"]["confirm"]
    world.define("end", world.listing([lfn]), f"{{type: destroy, expect: 1, confirm: {confirm}}}")
    world.run("end")
    world.cli("archive", "t")

    assert story(world, lfn) == [
        ("t", ["+TAPE"], ["BUFFER", "TAPE"]),
        ("t", ["+A", "-BUFFER"], ["A", "TAPE"]),
        ("t", [], ["A", "TAPE"]),
        (None, ["-A"], ["TAPE"]),
        ("end", ["-TAPE"], []),
    ]
    events = world.json("history", lfn)["events"]
    assert events[0]["error"].startswith("a different file has this name at A")
    assert {event["checksum"] for event in events} == {f"{adler32(content_of(lfn)):08x}"}


def test_history_reads_only_the_chunks_that_name_the_file(world, monkeypatch):
    lfns = world.fill(6)
    world.define("t", packer="{type: place, copy: [{to: A}], limits: {in_flight: 1 kB}}")
    world.run("t")
    world.cli("archive", "t")
    keys, get = [], receipts.get
    monkeypatch.setattr(receipts, "get", lambda tx, *key: keys.append(key) or get(tx, *key))
    assert story(world, lfns[3]) == [("t", ["+A"], ["A", "BUFFER"])]
    assert len(keys) == 1
    assert story(world, "/exp/never") == []


@pytest.mark.parametrize("ending", ["archive", "cancel"])
def test_an_export_is_read_with_protobuf_alone_and_equals_the_counters(world, ending):
    lfns = world.fill(5)
    world.write("A", lfns[0], b"a stranger")
    world.define("t", packer=DISTRIBUTE)
    world.run("t", code=1)
    counted = world.deltas("t")
    if ending == "archive":
        world.cli("skip", "t", "--all")
        world.run("t")
    world.cli(ending, "t")
    assert world.deltas("t") == {}

    summary = world.json("receipt", "t", "--export", "t.receipt")
    assert {row.pop("se"): tuple(row.values()) for row in summary["storage"]} == counted
    assert summary["inputs"] == {"NotProcessed": 1, "Processed": 4}
    assert {se: seen["count"] for se, seen in summary["destinations"].items()} == {"A": 4, "TAPE": 5}
    assert list(summary["steps"]) == ["pack", "dispatch", "transfer", "poll"]
    parcels = json.loads(world.cli("receipt", "t", "--parcels").out)
    assert len(parcels) == sum(summary["parcels"].values())

    (alone := world.folder / "packages").mkdir()
    (alone / "google").symlink_to(Path(google.protobuf.__file__).parents[1])
    command = [sys.executable, "-S", CHECKOUT / "docs/examples/read_receipt.py", "t.receipt"]
    totals = json.loads(subprocess.check_output(command, env={"PYTHONPATH": alone}))
    assert {se: tuple(figures) for se, figures in totals.items()} == counted
    assert "File exists" in world.cli("receipt", "t", "--export", "t.receipt", code=2).err


@pytest.mark.long
def test_archiving_killed_again_and_again_keeps_the_whole_history(on_any_database):
    world = on_any_database
    lfns = world.seed(2500, at="A", size=1)
    world.define("t", world.listing(lfns), "{type: place, copy: [{to: A}]}")
    world.run("t")
    with killing("archive", "t") as killed_at:
        kills = next(kills for kills in range(100) if not killed_at(12 + kills))
    assert kills > 3
    assert world.status("t")["status"] == "Archived"
    assert world.json("receipt", "t")["inputs"] == {"Processed": 2500}
    assert all(story(world, lfn) == [("t", [], ["A"])] for lfn in lfns[::499])


def test_a_replayed_definition_gives_the_same_plan(world):
    world.fill(9)
    feeder = r"{type: scan, at: BUFFER, min_age: 0s, since: 2020-01-01, descriptor: {run: '/raw/(\d+)/'}}"
    packer = """{type: place, group_by: run, free: {from: BUFFER, keep: {in: TAPE}}, limits: {total: {A: 5 kB}},
                 copy: [{to: TAPE}, {name: disk, to: DISKS, pick: {share: {A: 7, B: 3}}}]}"""
    more = 'description: "no: # é\\n 010"\ntags: ["1e3", "null", "2026-01-01", "0o7"]\ntimezone: Asia/Tokyo'
    world.define("t", feeder, packer, more)
    world.cli("pause", "t")
    world.cli("resume", "t")
    planned = world.json("plan", "t")
    (path := world.folder / "dags/transformations/t.yaml").unlink()
    world.cli("replay", "t", "--out", path)
    assert world.json("plan", "t") == planned
    assert planned["storage"]
    world.run("t", "--steps", "feed")
    assert len(world.json("receipt", "t")["definitions"]) == 1


def test_each_version_is_kept_with_what_it_depends_on(world):
    world.fill(1)
    for name, more in (("first", ""), ("second", "after: first"), ("idle", ""), ("t", "after: [second, idle]")):
        world.define(name, more=more)
    for name in ("first", "second", "t"):
        world.run(name, "--steps", "feed")
    assert "one definition only" in world.cli("diff", "t").out
    world.define("t", more="workers: 3")
    world.run("t", "--steps", "feed")

    old, new = world.json("receipt", "t")["definitions"]
    assert [(o["name"], bool(o["hash"])) for o in old["upstream"]] == [("first", 1), ("second", 1), ("idle", 0)]
    assert new["plugins"]["packers.place"].startswith("parcelflow ")
    assert {"-workers: 1", "+workers: 3"} <= set(world.json("diff", "t")["diff"])
    assert "+workers: 1" in world.cli("diff", "t", "2", old["hash"][:8]).out
    assert "workers: 1" in world.cli("replay", "t", "1").out
    assert "is not one version of t" in world.cli("replay", "t", "3", code=2).err
    assert "never run" in world.cli("receipt", "idle", code=2).err


def test_a_distribution_bounds_its_percentiles():
    seen = receipt_pb2.Distribution()
    for milliseconds, times in ((-5, 1), (100, 89), (3000, 10)):
        timing.observe(seen, [milliseconds] * times)
    figures = timing.describe(seen)
    assert [figures[key] for key in ("count", "mean", "p50", "p95", "max")] == [100, 0.389, 0.128, 3.0, 3.0]


def test_the_generated_code_matches_the_proto_file(tmp_path):
    root, out = Path(str(files("parcelflow"))).parent, tmp_path / "schema"
    command = ["-m", "grpc_tools.protoc", f"--proto_path={root}", f"--descriptor_set_out={out}"]
    subprocess.check_call([sys.executable, *command, "parcelflow/receipts/receipt.proto"])
    (compiled,) = descriptor_pb2.FileDescriptorSet.FromString(out.read_bytes()).file
    for field in (f for message in compiled.message_type for m in (message, *message.nested_type) for f in m.field):
        field.ClearField("json_name")  # protoc leaves the default ones out of generated code
    assert compiled == descriptor_pb2.FileDescriptorProto.FromString(receipt_pb2.DESCRIPTOR.serialized_pb)
