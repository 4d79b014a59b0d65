"""Bookkeeping on MariaDB: beside DIRAC's TransformationDB, and as the campaign grows."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from benchmarks.common import heading, in_turn, row
from tests.services import databases
from tests.services.dirac.configuration import as_cfg, options
from tests.services.process import INSTALLED, program


@contextmanager
def _mariadb():
    with databases.running("mariadb") as server:
        # DIRAC stages LFNs in a MEMORY table, which they overflow at the default size.
        server.sql("SET GLOBAL innodb_buffer_pool_size = 512 << 20", "SET GLOBAL max_heap_table_size = 256 << 20")
        server.sql("CREATE USER dirac@'127.0.0.1' IDENTIFIED BY 'dirac'", "GRANT ALL ON *.* TO dirac@'127.0.0.1'")
        yield server


def _ours(server, *arguments):
    url = server.new_database()
    figures = json.loads(subprocess.check_output([sys.executable, "-m", "benchmarks.books", url, *map(str, arguments)]))
    server.sql(f"DROP DATABASE {url.rpartition('/')[2]}")
    return figures


def _dirac(server, *arguments):
    server.sql("DROP DATABASE IF EXISTS TransformationDB", "CREATE DATABASE TransformationDB")
    (schema,) = INSTALLED.glob("dirac/lib/*/site-packages/DIRAC/TransformationSystem/DB/TransformationDB.sql")
    server.run_script(schema)
    login = {"Host": "127.0.0.1", "Port": server.port, "User": "dirac", "Password": "dirac"}
    (settings := server.folder / "dirac.cfg").write_text(as_cfg(options(server.folder, 1, login, [])))
    command = [program("python", INSTALLED / "dirac/bin"), Path(__file__).with_name("dirac_books.py")]
    return json.loads(subprocess.check_output([*command, *map(str, arguments)], env={"DIRACSYSCONFIG": settings}))


def beside_dirac():
    heading("Bookkeeping", "files", "a parcel", "DIRAC, files/s", "parcelflow, files/s", "ratio", "ours, µs a file")
    with _mariadb() as server:
        for count, each in ((20_000, 100), (4000, 1)):
            runs = []
            theirs, ours = in_turn(
                lambda: _dirac(server, count, each)["seconds"],  # noqa: B023
                lambda: runs.append(_ours(server, count, each)) or runs[-1]["seconds"],  # noqa: B023
            )
            median = next(run for run in runs if run["seconds"] == ours)
            parts = {**median["steps"], "of which in statements": median["server"]}
            profile = ", ".join(f"{name} {seconds / count * 1e6:.0f}" for name, seconds in parts.items())
            row(f"{count:,}", each, f"{count / theirs:,.0f}", f"{count / ours:,.0f}", f"{theirs / ours:.1f}", profile)


def scaling(counts=(10_000, 100_000, 1_000_000)):
    heading("Growth", "inputs", "µs a file", "peak MB", "idle cycle, ms", "status, ms", "all waiting: cycle, ms")
    with _mariadb() as server:
        for count in counts:
            done = _ours(server, count, 100)
            waiting = _ours(server, count, 100, "waiting")["cycle"] if count in (10_000, 1_000_000) else None
            times = [f"{1000 * seconds:.0f}" if seconds else "" for seconds in (done["cycle"], done["status"], waiting)]
            row(f"{count:,}", f"{done['seconds'] / count * 1e6:.0f}", f"{done['megabytes']:.0f}", *times)


def five_million():
    scaling([5_000_000])
