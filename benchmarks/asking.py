"""`ls` and `du` as whole commands, on a catalogue of made-up files with two copies each."""

import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks.bookkeeping import mariadb
from benchmarks.common import PARCELFLOW, heading, in_turn, row, timed
from parcelflow.database import tags as stored_tags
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


def _tag(world, count):
    with world.runtime() as runtime:
        for files in batched(_files(range(count))):
            runtime.catalogue.add_listed(files)
            tags = {
                file.lfn: {
                    "type": f"t{n % 3}",
                    "run": str(n // 1000),
                    "calib": str(n % 10),
                    "stream": f"s{n // 10 % 10}",
                    "sample": f"x{n % 9973}",
                }
                for file in files
                for n in [file.size]
            }
            runtime.db.write(stored_tags.change, tags, replace=False)


def by_tags(count=1_000_000):
    questions = {
        "start-up": ["log"],
        "a run, 333 files": ["ls", "--where", "run=700", "--where", "type=t1"],
        "a pattern": ["ls", "--where", "sample=x77*", "--where", "run>=990", "--where", "calib<=9"],
        "three wide tags, 3,333 files": ["ls", "--where", "type=t1", "--where", "calib=3", "--where", "stream=s4"],
        "`du --by`": ["du", "--by", "calib"],
        "tag 100 files' folder": ["tag", "/exp/00/50", "a={}"],
        "tag `/exp`": ["tag", "/exp", "b={}"],
    }
    heading(f"{count:,} files of five tags each, s", "database", *questions)

    def measure(name):
        with tempfile.TemporaryDirectory() as folder:
            world = World(Path(folder))

            def seconds(*arguments):
                return timed(*PARCELFLOW, *(word.format(clock.new_id().hex()) for word in arguments), cwd=folder)[0]

            seconds("db", "upgrade")
            with ProcessPoolExecutor(1) as child:
                child.submit(_tag, world, count).result()
            row(name, *(f"{one:.2f}" for one in in_turn(*(partial(seconds, *one) for one in questions.values()))))

    measure("SQLite")
    with mariadb() as server, mock.patch.dict(os.environ, PARCELFLOW_DATABASE_URL=server.new_database()):
        measure("MariaDB")
