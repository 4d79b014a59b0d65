"""The real path at size: real files, the built-in catalogue and backend on SQLite, and whole commands."""

import random
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.common import PARCELFLOW, heading, in_turn, row, timed
from parcelflow.protocols.reading import unpaced
from parcelflow.replicas import checking
from tests.world import COPY, WATCH, World

LOSSES = 100


def _lfn(number):
    return f"/exp/{number // 10_000:02}/{number // 100 % 100:02}/{number:07}.raw"


def _repair(world, count, generator):
    """Seconds for one `run` to restore copies whose loss a scrub has just recorded."""
    lfns = [_lfn(number) for number in generator.sample(range(count), LOSSES)]
    for lfn in lfns:
        world.path("A", lfn).unlink()
    with world.runtime() as runtime:
        checking.read_copies(runtime, "A", [*runtime.catalogue.files(lfns).values()], unpaced)
    seconds = _seconds(world, "scan")
    assert all(world.path("A", lfn).exists() for lfn in lfns)
    return seconds


def real_files(counts=(10_000, 1_000_000)):
    columns = "files/s", "peak MB", "idle `scan` watch, s", "idle `catalogue` watch, s", f"{LOSSES} repairs, s"
    heading("A million real files", "files", *columns)
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            world = World(Path(folder))
            for number in range(count):
                world.write("BUFFER", _lfn(number), number.to_bytes(100))
            world.define("scan", WATCH, COPY, "maintain: true")
            world.define("catalogue", "{type: catalogue, watch: true}", COPY)
            seconds, megabytes = timed(*PARCELFLOW, "run", "scan", cwd=world.folder)
            assert world.path("A", _lfn(count - 1)).exists()
            time.sleep(60)  # until the last copies are older than a catalogue watch reads back
            _seconds(world, "catalogue")
            idle = in_turn(*(partial(_seconds, world, name) for name in ("scan", "catalogue")))
            (repair,) = in_turn(partial(_repair, world, count, random.Random(0)))
            row(f"{count:,}", f"{count / seconds:,.0f}", f"{megabytes:.0f}", *(f"{one:.2f}" for one in (*idle, repair)))


def _seconds(world, name):
    return timed(*PARCELFLOW, "run", name, cwd=world.folder)[0]
