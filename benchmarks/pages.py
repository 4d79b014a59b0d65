"""Every web page, fetched with a login from a real API server, for a million files and 200 transformations."""

import os
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path
from unittest import mock

from benchmarks.asking import register
from benchmarks.bookkeeping import mariadb
from benchmarks.common import PARCELFLOW, heading, row, timed
from parcelflow.packers.place.survey import Survey
from parcelflow.sandbox import launcher
from parcelflow.sandbox.rest import Rest
from tests.world import CHECKOUT, COPY, World

TRANSFORMATIONS = 200
_LFN = "/exp/00/50/0005000.raw"
_PAGES = [
    *("/", "/data?under=/exp/00/50", "/data?missing_at=A", "/data?at=A"),
    *(f"/file?lfn={_LFN}", "/file?lfn=nowhere", "/storage/A", "/links", "/report", "/log", "/api"),
    *(f"/dags/all/{view}" for view in ("summary", f"file?lfn={_LFN}", "file?lfn=nowhere", "days", "plan", "log")),
    *("/dags/all/receipt", "/dags/all/definition", "/dags/typos/quarantine", "/dags/typos/confirm/skip"),
    *("/api/v1/transformations", "/api/v1/files"),
    # These start counts that go on in the background. The overview comes again, to show what that does to it.
    *("/dags/stage/staging", "/data", "/"),
]
_PEER = "/api/v2/dags?limit=50"


def _fill(world, count):
    """The files are made up, and have their copies already. Nearly all are policies, and a third wait for a ban."""
    (world.folder / "dags/parcelflow_dags.py").write_text((CHECKOUT / "dags/parcelflow_dags.py").read_text())
    world.cli("db", "upgrade")
    world.cli("doctor")
    register(world, range(count))
    world.cli("ban", "B2")
    world.define("all", "{type: catalogue}", COPY, "maintain: true")
    world.define("typos", world.listing(f"/exp/typo/{number}" for number in range(10_000)), COPY)
    world.define("stage", "{type: requests}", COPY)
    world.cli("stage", "stage", "--under", "/exp/00", "--id", "analysis")
    for number in range(TRANSFORMATIONS - 3):
        feeder = f"{{type: catalogue, watch: true, under: /exp/{number // 100:02}/{number % 100:02}}}"
        world.define(f"t{number}", feeder, COPY if number % 3 else "{type: place, copy: [{to: B2}]}", "maintain: true")
    with mock.patch.object(Survey, "look"):  # storage does not have them
        for name in world.project.definitions.files:
            world.attempt("run", name)
    assert world.status("all")["inputs"] == {"Processed": count}
    world.housekeeping()


def _milliseconds(http, address):
    """Of seven calls: the first, which may start a slow count that goes on in the background, and the median."""
    times = []
    for _ in range(7):
        started = time.perf_counter()
        http.get(address).raise_for_status()
        times.append(1000 * (time.perf_counter() - started))
    return times[0], statistics.median(times)


def _measure(count):
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, PARCELFLOW_PROJECT=folder):
        _fill(world := World(Path(folder)), count)
        airflow = launcher.LocalAirflow(world.project, launcher.free_port())
        with airflow.running(), closing(Rest(airflow)) as rest:
            rest.wait("the DAGs", lambda: rest.call("GET", "/dags")["total_entries"] > TRANSFORMATIONS)
            launcher.stop([airflow.processes.pop(name) for name in ("scheduler", "dag-processor", "triggerer")])
            rest.http.get("/parcelflow/")  # the server imports the pages, and reads the YAML files
            addresses = [_PEER, *(f"/parcelflow{page}" for page in _PAGES)]
            pages = [_milliseconds(rest.http, address) for address in addresses]
        idle = [1000 * timed(*PARCELFLOW, "run", "t1")[0] for _ in range(7)]
        return [*pages, (idle[0], statistics.median(idle))]


def every_page(count=1_000_000):
    on_sqlite = _measure(count)
    with mariadb() as server, mock.patch.dict(os.environ, PARCELFLOW_DATABASE_URL=server.new_database()):
        on_mariadb = _measure(count)
    heading("Web pages", "page", "SQLite: first, ms", "median, ms", "MariaDB: first, ms", "median, ms")
    for page, *both in zip([f"Airflow's {_PEER}", *_PAGES, "an idle run"], on_sqlite, on_mariadb, strict=True):
        row(f"`{page}`", *(f"{figure:.0f}" for figures in both for figure in figures))
