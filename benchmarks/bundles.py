"""A run of many small files into a bundle: on one disk beside zstash, and over a long link beside rclone."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks.common import PARCELFLOW, heading, row, timed, write_files
from benchmarks.long_link import rclone_copy
from tests.servers import storage_servers
from tests.servers.process import INSTALLED
from tests.servers.relay import Relay
from tests.world import World

COUNT, SIZE = int(os.environ.get("BENCHMARK_FILES", 100_000)), 4096
_ZSTASH = INSTALLED / "zstash"


def _run(folder):
    world = World(Path(folder))
    world.configure(TAPE={"bundle": {}})
    world.define("t", packer="{type: place, copy: [{to: TAPE}]}")
    write_files(world, COUNT, SIZE)
    timed(*PARCELFLOW, "db", "upgrade", cwd=world.folder)
    os.sync()
    return world


def _zstash(world):
    if not _ZSTASH.exists():
        create = [
            "micromamba",
            "create",
            "-y",
            "-q",
            "-p",
            _ZSTASH,
            "--override-channels",
            "-c",
            "conda-forge",
            "zstash",
        ]
        subprocess.run([*create, "sqlite>=3.46"], check=True)  # the solver would pick one that its Python cannot load
    zstash, options = _ZSTASH / "bin/zstash", ["--hpss=none", f"--cache={world.folder / 'zstash'}"]
    quietly = {"cwd": world.root("BUFFER"), "stderr": subprocess.DEVNULL}
    seconds = timed(zstash, "create", *options, "exp", **quietly)[0] + timed("sync")[0]
    seconds += timed(zstash, "check", *options, **quietly)[0]
    shutil.rmtree(world.folder / "zstash")
    return seconds


def on_one_disk():
    heading(f"Bundling {COUNT:,} files of 4 KiB", "zstash, s", "parcelflow, s", "ratio", "MB")
    with tempfile.TemporaryDirectory() as folder:
        world = _run(folder)
        theirs, (ours, peak) = _zstash(world), timed(*PARCELFLOW, "run", "t", cwd=world.folder)
        assert len([*world.root("TAPE").rglob("*.zip")]) == 1
        row(f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.2f}", f"{peak:.0f}")


def over_a_long_link():
    heading(f"Sending {COUNT:,} files of 4 KiB over 100 ms", "rclone, s", "parcelflow, s", "ratio", "MB")
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryDirectory() as served,
        storage_servers.rclone_webdav(Path(served)) as near,
        Relay(near.port, round_trip=0.1).running() as relay,
    ):
        world, server = _run(folder), near.through(relay)
        world.configure(TAPE={"url": server.new_url()})
        ours, peak = timed(*PARCELFLOW, "run", "t", cwd=world.folder)
        theirs, _ = timed(*rclone_copy(server.new_url(), world.root("BUFFER"), "send"))
        row(f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.2f}", f"{peak:.0f}")
