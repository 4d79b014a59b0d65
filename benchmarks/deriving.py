"""Three sinks beyond one shared link: `derive`, beside full copies and beside one query for each sink."""

import json
import shutil
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

from benchmarks.common import PARCELFLOW, heading, in_turn, row, timed
from tests.world import World

LFN = "/exp/events.parquet"
LINKS = [{"from": "CERN", "to": "RAL"}, {"from": "RAL", "to": "PIC"}, {"from": "CERN", "to": "PIC", "cost": 5}]
R = "sqrt(x*x + y*y)"
SINKS = {
    "A": ("pt > 20", {"event": "event", "pt": "pt / 1000", "r": R, "c0": "c0"}),
    "B": ("pt > 20", {"event": "event", "r": R, "c0": "c0"}),
    "B2": ("pt > 20 and run = 7", {"r": R, "c1": "c1"}),
}


def _sql(*statements):
    return timed(sys.executable, "-c", "import duckdb, sys; duckdb.execute(sys.argv[1])", ";".join(statements))[0]


def _world(folder, rows):
    world = World(Path(folder))
    world.configure(links=LINKS, **{se: {"queue": se.lower()} for se in SINKS})
    noise = ", ".join(f"random() as {name}" for name in ("x", "y", *(f"c{number}" for number in range(8))))
    query = f"select range as event, range % 10 as run, random() * 50 as pt, {noise} from range({rows})"
    _sql("select setseed(0)", f"copy ({query}) to '{world.path('BUFFER', world.write('BUFFER', LFN))}'")
    sinks = {se: {"to": se, "under": f"/exp/{se}", "where": w, "columns": c} for se, (w, c) in SINKS.items()}
    world.define("derive", packer=json.dumps({"type": "derive", "from": "BUFFER", "sinks": sinks}))
    world.define("copy", packer="{type: place, copy: [{to: [A, B, B2]}]}")
    return world


def _afresh(world):
    for path in (world.folder / ".parcelflow", *(world.path(se, "/exp") for se in SINKS)):
        shutil.rmtree(path, ignore_errors=True)
    timed(*PARCELFLOW, "db", "upgrade", cwd=world.folder)


def _run(world, name):
    _afresh(world)
    return timed(*PARCELFLOW, "run", name, cwd=world.folder)


def _queries(world):
    source, statements = world.path("BUFFER", LFN), []
    for se, (where, columns) in SINKS.items():
        select = ", ".join(f"{expression} as {name}" for name, expression in columns.items())
        statements.append(f"copy (select {select} from '{source}' where {where}) to '{world.folder / se}.parquet'")
    return _sql(*(f"{statement} (compression zstd)" for statement in statements)) + timed("sync")[0]


def _arrivals(world):
    """The bytes that reach each site from elsewhere, seen by running one hop at a time."""
    from parcelflow.core.steps.dispatch import transfer

    _afresh(world)
    timed(*PARCELFLOW, "run", "derive", "--steps", "feed,pack,dispatch", cwd=world.folder)
    arrived = Counter()
    with world.runtime() as runtime:
        for queue, far_end in (("", ["A"]), ("a", ["B", "B2"])):
            transfer(runtime, "derive", queue)
            arrived[queue] = sum(p.stat().st_size for se in far_end for p in world.root(se).rglob("*") if p.is_file())
    return arrived[""], arrived["a"]


def beside_copies_and_queries():
    heading("Derived files", "way", "CERN to RAL, MB", "RAL to PIC, MB", "seconds")
    with tempfile.TemporaryDirectory() as folder:
        world = _world(folder, 5_000_000)
        times = in_turn(lambda: _run(world, "copy")[0], partial(_queries, world), lambda: _run(world, "derive")[0])
        whole, alone = (
            world.path("BUFFER", LFN).stat().st_size,
            [Path(folder, f"{se}.parquet").stat().st_size for se in SINKS],
        )
        carried = [(whole, whole), (sum(alone), sum(alone[1:])), _arrivals(world)]
        for way, sizes, seconds in zip(("full copies", "one query a sink", "`derive`"), carried, times, strict=True):
            row(way, *(f"{size / 1e6:.0f}" for size in sizes), f"{seconds:.1f}")

    heading("Deriving: peak memory", "rows", "file, MB", "peak MB")
    for rows in (1_000_000, 10_000_000):
        with tempfile.TemporaryDirectory() as folder:
            world = _world(folder, rows)
            row(f"{rows:,}", f"{world.path('BUFFER', LFN).stat().st_size / 1e6:.0f}", f"{_run(world, 'derive')[1]:.0f}")
