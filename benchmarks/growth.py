"""Whole commands, at one size and at ten times that: losses among many policies, and requests for the same files."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from benchmarks.common import PARCELFLOW, heading, row, timed
from tests.world import COPY, World

_REQUESTED = 200


@contextmanager
def _project():
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, PARCELFLOW_PROJECT=folder):
        yield World(Path(folder))


def _seconds(*arguments, code=0):
    return f"{timed(*PARCELFLOW, *arguments, code=code)[0]:.1f}"


def repairs(counts=(20, 200)):
    heading("Each policy loses a copy", "policies", "`scrub`, s", "one repair, s", "`status`, s")
    for count in counts:
        with _project() as world:
            world.configure(A={"scrub": {"every": "0s"}})
            for number in range(count):
                lfns = world.fill(5, directory=f"raw/{number}")
                feeder = f"{{type: scan, at: BUFFER, min_age: 0s, under: /exp/raw/{number}}}"
                world.define(name := f"t{number}", feeder, COPY, "maintain: true")
                world.cli("run", name)
                world.path("A", lfns[0]).unlink()
            row(count, _seconds("scrub", code=1), _seconds("run", name), _seconds("status"))


def requests(counts=(30, 300)):
    columns = "`run stage`", "`requests`", "one more request", "`release`", "`run release`"
    heading(f"{_REQUESTED} files are requested again and again", "requests", *(f"{one}, s" for one in columns))
    for count in counts:
        with _project() as world:
            world.listing(world.seed(_REQUESTED))
            world.define("stage", "{type: requests}", COPY)
            world.define("release", "{type: releases, of: stage}", "{type: place, free: {from: A}}")
            for number in range(count):
                world.cli("stage", "stage", world.folder / "list.txt", "--id", f"r{number}")
            times = [_seconds("run", "stage"), _seconds("requests", "stage")]
            world.cli("stage", "stage", world.folder / "list.txt", "--id", "last")
            times += [_seconds("run", "stage"), _seconds("release", "stage", "--id", "last")]
            for number in range(count):
                world.cli("release", "stage", "--id", f"r{number}")
            row(count, *times, _seconds("run", "release"))
            assert not world.held("A")
