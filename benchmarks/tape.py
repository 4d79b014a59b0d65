"""What waiting for tape costs, and how many calls staging makes. The library is scripted, behind `command`."""

import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.common import PARCELFLOW, heading, in_turn, row, timed, write_files
from parcelflow.service.running import cycle
from tests.servers.robot import Library
from tests.world import COPY, World


def _on_tape(folder, count):
    world, library = World(Path(folder)), Library.create(Path(folder, "library"))
    world.configure(TAPE={"url": str(world.root("BUFFER"))}, BUFFER={"url": "unused"})
    write_files(world, count, 100)
    library.migrate(world.root("BUFFER"))
    library.evict(world.root("BUFFER"))
    _poll_every(world, library, "1h")
    run = partial(timed, *PARCELFLOW, cwd=world.folder)
    run("scan", "TAPE")
    world.listing(f"/exp/{number // 500}/{number}.raw" for number in range(count))
    for name in ("stage", "idle"):
        world.define(name, "{type: requests}", COPY)
    run("stage", "stage", "list.txt", "--id", "all")
    return world, library, run


def _poll_every(world, library, interval):
    world.configure(TAPE={"tape": {"via": "command", "command": library.command, "poll": interval}})


def _cycle_seconds(world, name):
    with world.runtime() as runtime:
        started = time.perf_counter()
        list(cycle.run_steps(runtime, name, cycle.STEPS))
        return time.perf_counter() - started


def staging(count=10_000):
    heading("Staging from tape", "files", "`recall` calls", "`state` calls", "`release` calls")
    with tempfile.TemporaryDirectory() as folder:
        world, library, run = _on_tape(folder, count)
        run("run", "stage")
        library.finish_recalls()
        _poll_every(world, library, "0s")
        run("run", "stage", "--steps", "pack")
        _poll_every(world, library, "1h")
        run("run", "stage")
        assert len(world.held("A")) == count
        row(f"{count:,}", *(len(library.calls(verb)) for verb in ("recall", "state", "release")))


def waiting(count=100_000):
    heading("Waiting for tape", "files that wait", "idle cycle, ms", "waiting cycle, ms", "with a poll, s")
    with tempfile.TemporaryDirectory() as folder:
        world, library, run = _on_tape(folder, count)
        run("run", "stage")
        idle, waits = in_turn(*(partial(_cycle_seconds, world, name) for name in ("idle", "stage")), repeats=9)
        _poll_every(world, library, "0s")
        row(
            f"{len(library.pending()):,}",
            f"{1000 * idle:.0f}",
            f"{1000 * waits:.0f}",
            f"{_cycle_seconds(world, 'stage'):.1f}",
        )
