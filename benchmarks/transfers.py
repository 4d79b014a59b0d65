"""Whole runs on directories beside rclone, and a copy's memory on each kind of storage."""

import os
import shutil
import statistics
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.common import PARCELFLOW, heading, in_turn, row, runs_in_turn, timed, write_files
from tests.servers import storage_servers, xrootd_servers
from tests.servers.process import INSTALLED, program
from tests.servers.relay import Relay
from tests.world import World

TARGETS = ("TAPE", "A", "B")
MIB = 1 << 20


def _afresh(world):
    for path in (world.folder / ".parcelflow", *(world.path(se, "/exp") for se in TARGETS)):
        shutil.rmtree(path, ignore_errors=True)
    timed(*PARCELFLOW, "db", "upgrade", cwd=world.folder)
    os.sync()


def _rclone(world):
    _afresh(world)
    copy = [program("rclone", INSTALLED / "conda/bin"), "--config=/dev/null", "copy", world.path("BUFFER", "/exp")]
    return sum(timed(*copy, world.path(se, "/exp"))[0] for se in TARGETS) + timed("sync")[0]


def _parcelflow(world):
    _afresh(world)
    return timed(*PARCELFLOW, "run", "t", cwd=world.folder)[0]


def _bare(world):
    _afresh(world)
    return timed(sys.executable, "-m", "benchmarks.bare_copy", *map(world.root, ("BUFFER", *TARGETS)))[0]


def _three_copies(folder, count, size):
    world = World(Path(folder))
    world.configure(TAPE={"site": "ELSEWHERE"})
    world.define("t", packer="{type: place, copy: [{to: [TAPE, A, B]}]}")
    write_files(world, count, size)
    return world


def processes(count=20_000):
    def run(number):
        world.configure(backend={"processes": number})
        _afresh(world)
        return timed(*PARCELFLOW, "run", "t", cwd=world.folder)

    heading(f"Three copies of {count:,} files of 16 KiB", "processes", "s", "the largest process, MB")
    with tempfile.TemporaryDirectory() as folder:
        world = _three_copies(folder, count, 16 << 10)
        for number, runs in enumerate(runs_in_turn(partial(run, 1), partial(run, 2)), start=1):
            row(number, f"{statistics.median(s for s, _ in runs):.1f}", f"{max(peak for _, peak in runs):.0f}")


def beside_rclone():
    heading("Three copies", "files", "rclone, s", "parcelflow, s", "ratio", "bare script, s")
    for label, count, size in (("48 of 64 MiB", 48, 64 * MIB), ("50,000 of 16 KiB", 50_000, 16 << 10)):
        with tempfile.TemporaryDirectory() as folder:
            world = _three_copies(folder, count, size)
            theirs, bare, ours = in_turn(*(partial(side, world) for side in (_rclone, _bare, _parcelflow)))
            assert all(len(world.held(se)) == count for se in TARGETS)
            row(label, f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.2f}", f"{bare:.1f}")


def memory():
    """Files go to each kind of server, and come back from it over a long link, where the most are in flight."""
    sizes = {"1 of 4 GiB": (1, 4096 * MIB), "60 of 32 MiB": (60, 32 * MIB), "1,000 of 1 MiB": (1000, MIB)}
    heading("A worker's peak memory in MB, sending / fetching", "server", *sizes)
    for start in (storage_servers.s3, storage_servers.rclone_webdav, xrootd_servers.xrootd):
        row(start.__name__, *(" / ".join(f"{peak:.0f}" for peak in _peaks(start, *work)) for work in sizes.values()))


def _peaks(start, count, size):
    with ExitStack() as stack:
        world = World(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        near = stack.enter_context(start(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        server = near.through(stack.enter_context(Relay(near.port, round_trip=0.02).running()))
        environment = os.environ | {"AIRFLOW_CONN_A": server.connection()}  # which imports Airflow, as a task has
        world.configure(A={"url": server.new_url(), "conn_id": "a", "timeout": "5m"})
        write_files(world, count, size)
        world.define("send")
        world.define("fetch", "{type: catalogue}", "{type: place, copy: [{to: B}]}")
        return [timed(*PARCELFLOW, "run", name, cwd=world.folder, env=environment)[1] for name in ("send", "fetch")]
