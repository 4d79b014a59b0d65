"""`ls` and `du` as whole commands, on a catalogue of made-up files with two copies each."""

import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks.bookkeeping import mariadb
from benchmarks.common import PARCELFLOW, heading, in_turn, row, timed
from parcelflow.model import clock
from parcelflow.model.batching import batched
from parcelflow.model.files import Evidence, File, Replica, ReplicaState
from tests.world import World


def _files(numbers):
    now = clock.now()
    replicas = dict.fromkeys(
        ("A", "TAPE"), Replica(ReplicaState.GOOD, now, now, evidence=Evidence.VERIFIED, checked=now)
    )
    for number in numbers:
        yield File(f"/exp/{number // 10_000:02}/{number // 100 % 100:02}/{number:07}.raw", number, 1, now, replicas)


def register(world, numbers):
    with world.runtime() as runtime:
        for files in batched(_files(numbers)):
            runtime.catalogue.add_listed(files)


def _measure(name, counts):
    with tempfile.TemporaryDirectory() as folder:
        world = World(Path(folder))

        def seconds(*arguments):
            return timed(*PARCELFLOW, *arguments, cwd=folder)[0]

        seconds("db", "upgrade")
        for start, count in zip((0, *counts), counts, strict=False):
            with ProcessPoolExecutor(1) as child:  # or the commands would inherit its peak of memory
                child.submit(register, world, range(start, count)).result()
            questions = ("log",), ("ls", "/exp/00/50"), ("du", "/")
            medians = in_turn(*(partial(seconds, *question) for question in questions))
            whole, megabytes = timed(*PARCELFLOW, "ls", "--csv", cwd=folder)
            row(name, f"{count:,}", *(f"{one:.2f}" for one in medians), f"{whole:.1f}", f"{megabytes:.0f}")


def ls_and_du(counts=(10_000, 300_000, 1_000_000)):
    columns = "start-up, s", "`ls` of a folder, s", "`du /`, s", "`ls --csv` of all, s", "its peak MB"
    heading("Asking the catalogue", "database", "files", *columns)
    _measure("SQLite", counts)
    with mariadb() as server, mock.patch.dict(os.environ, PARCELFLOW_DATABASE_URL=server.new_database()):
        _measure("MariaDB", counts)
