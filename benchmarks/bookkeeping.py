"""Bookkeeping on MariaDB: beside DIRAC's TransformationDB, and as the campaign grows."""

import json
import statistics
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from operator import itemgetter
from pathlib import Path

from benchmarks.common import heading, row, runs_in_turn
from tests.servers import databases
from tests.servers.dirac.configuration import as_cfg, options
from tests.servers.process import INSTALLED, program

CAMPAIGNS = ((20_000, 100), (4000, 1))
"""Files, and files a parcel."""


@contextmanager
def mariadb():
    with databases.running("mariadb") as server:
        # DIRAC stages LFNs in a MEMORY table, which they overflow at the default size.
        server.sql("SET GLOBAL innodb_buffer_pool_size = 512 << 20", "SET GLOBAL max_heap_table_size = 256 << 20")
        server.sql("CREATE USER dirac@'127.0.0.1' IDENTIFIED BY 'dirac'", "GRANT ALL ON *.* TO dirac@'127.0.0.1'")
        yield server


@contextmanager
def _database(server):
    """A function that runs one of our modules on a new database, and gives its figures."""
    url = server.new_database()

    def run(module, *arguments):
        command = [sys.executable, "-m", f"benchmarks.{module}", url, *map(str, arguments)]
        return json.loads(subprocess.check_output(command).splitlines()[-1])

    yield run
    server.sql(f"DROP DATABASE {url.rpartition('/')[2]}")


def _ours(server, *arguments):
    with _database(server) as run:
        return run("books", *arguments)


def _dirac(server, *arguments):
    server.sql("DROP DATABASE IF EXISTS TransformationDB", "CREATE DATABASE TransformationDB")
    (schema,) = INSTALLED.glob("dirac/lib/*/site-packages/DIRAC/TransformationSystem/DB/TransformationDB.sql")
    server.run_script(schema)
    login = {"Host": "127.0.0.1", "Port": server.port, "User": "dirac", "Password": "dirac"}
    (settings := server.folder / "dirac.cfg").write_text(as_cfg(options(server.folder, 1, login, [])))
    command = [program("python", INSTALLED / "dirac/bin"), Path(__file__).with_name("dirac_books.py")]
    return json.loads(subprocess.check_output([*command, *map(str, arguments)], env={"DIRACSYSCONFIG": settings}))


def _median(runs):
    return sorted(runs, key=itemgetter("seconds"))[len(runs) // 2]


def beside_dirac():
    heading("Bookkeeping", "files", "a parcel", "DIRAC, files/s", "parcelflow, files/s", "ratio", "ours, µs a file")
    with mariadb() as server:
        for count, each in CAMPAIGNS:
            peer, median = map(_median, runs_in_turn(*(partial(side, server, count, each) for side in (_dirac, _ours))))
            theirs, ours = peer["seconds"], median["seconds"]
            parts = {**median["steps"], "of which in statements": median["server"]}
            profile = ", ".join(f"{name} {seconds / count * 1e6:.0f}" for name, seconds in parts.items())
            row(f"{count:,}", each, f"{count / theirs:,.0f}", f"{count / ours:,.0f}", f"{theirs / ours:.1f}", profile)


def receipts():
    """The difference between two runs is noisy, so the time inside the receipts' writer is given too."""
    heading("Receipts", "a parcel", "without, µs a file", "with, µs a file", "rate lost", "time in the writer")
    with mariadb() as server:
        for count, each in CAMPAIGNS:
            run = partial(_ours, server, count, each)
            bare, whole = runs_in_turn(partial(run, "no-receipts"), run, repeats=21)
            without, with_ = (_median(runs)["seconds"] / count * 1e6 for runs in (bare, whole))
            share = statistics.median(figures["receipts"] / figures["seconds"] for figures in whole)
            row(each, f"{without:.0f}", f"{with_:.0f}", f"{1 - without / with_:.1%}", f"{share:.1%}")


def scaling(counts=(1000, 10_000, 100_000, 1_000_000)):
    columns = ("idle cycle, ms", "status, ms", "all waiting: cycle, ms", "archive, s", "its peak MB")
    heading("Growth", "inputs", "µs a file", "peak MB", *columns)
    with mariadb() as server:
        for count in counts:
            with _database(server) as run:
                done = run("books", count, 100)
                archive = run("archiving", count)
            waiting = _ours(server, count, 100, "waiting")
            times = (done["cycle"], done["status"], waiting["cycle"])
            figures = (done["seconds"] / count * 1e6, done["megabytes"], *(1000 * seconds for seconds in times))
            row(*(f"{figure:,.0f}" for figure in (count, *figures, archive["seconds"], archive["megabytes"])))


def five_million():
    heading("Five million", "inputs", "seconds", "µs a file", "peak MB")
    with mariadb() as server:
        for count in (100_000, 5_000_000):
            done = _ours(server, count, 100)
            figures = (count, done["seconds"], done["seconds"] / count * 1e6, done["megabytes"])
            row(*(f"{figure:,.0f}" for figure in figures))
