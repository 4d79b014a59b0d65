"""Whole runs on directories beside rclone, and a copy's memory on each kind of storage."""

import os
import shutil
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.common import PARCELFLOW, heading, in_turn, row, timed, write_files
from tests.servers import storage_servers
from tests.servers.process import INSTALLED, program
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
    copy = [program("rclone", INSTALLED / "conda/bin"), "--config=/dev/null", "copy", world.root("BUFFER")]
    return sum(timed(*copy, world.root(se))[0] for se in TARGETS) + timed("sync")[0]


def _parcelflow(world):
    _afresh(world)
    return timed(*PARCELFLOW, "run", "t", cwd=world.folder)[0]


def _bare(world):
    _afresh(world)
    return timed(sys.executable, "-m", "benchmarks.bare_copy", *map(world.root, ("BUFFER", *TARGETS)))[0]


def beside_rclone():
    heading("Three copies", "files", "rclone, s", "parcelflow, s", "ratio", "bare script, s")
    for label, count, size in (("16 of 64 MiB", 16, 64 * MIB), ("5,000 of 16 KiB", 5000, 16 << 10)):
        with tempfile.TemporaryDirectory() as folder:
            world = World(Path(folder))
            world.configure(TAPE={"site": "ELSEWHERE"})
            world.define("t", packer="{type: place, copy: [{to: [TAPE, A, B]}]}")
            write_files(world, count, size)
            theirs, bare, ours = in_turn(*(partial(side, world) for side in (_rclone, _bare, _parcelflow)), repeats=5)
            assert all(len(world.held(se)) == count for se in TARGETS)
            row(label, f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.2f}", f"{bare:.1f}")


def memory():
    heading("A copy's peak memory", "destination", "100 MiB file, MB", "4 GiB file, MB", "ratio")
    for kind in ("directory", "s3", "webdav", "xrootd"):
        peaks = []
        for size in (100 * MIB, 4096 * MIB):
            with ExitStack() as stack:
                folder, environment = Path(stack.enter_context(tempfile.TemporaryDirectory())), dict(os.environ)
                world = World(folder)
                if kind != "directory":
                    (folder / kind).mkdir()
                    server = stack.enter_context(getattr(storage_servers, kind)(folder / kind))
                    environment["AIRFLOW_CONN_A"] = server.connection()
                    world.configure(A={"url": server.new_url(), "conn_id": "a", "timeout": "5m"})
                world.define("t", packer="{type: place, copy: [{to: A}]}")
                write_files(world, 1, size)
                peaks.append(timed(*PARCELFLOW, "run", "t", cwd=folder, env=environment)[1])
        row(kind, *(f"{peak:.0f}" for peak in peaks), f"{peaks[1] / peaks[0]:.2f}")
