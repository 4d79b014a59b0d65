"""How well workers fill a link, keep to its rate and give way to each other, and what they hold in memory."""

import os
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from benchmarks.common import PARCELFLOW, heading, row, write_files
from parcelflow.sandbox.launcher import LocalAirflow, free_port
from parcelflow.sandbox.rest import Rest
from tests.servers import storage_servers
from tests.servers.relay import Relay
from tests.world import CHECKOUT, COPY, World, wait_for

MB = 1_000_000


@contextmanager
def _behind_relays(*ses, **link):
    """A project whose elements `ses` are on one WebDAV server, each through a relay that keeps its own count."""
    with ExitStack() as stack:
        world = World(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        server = stack.enter_context(storage_servers.rclone_webdav(world.folder / "server"))
        relays = [stack.enter_context(Relay(server.port, **link).running()) for _ in ses]
        for se, relay in zip(ses, relays, strict=True):
            world.configure(**{se: {"url": server.through(relay).new_url()}})
        yield world, *relays


def _rate(relay, start, end, direction=None):
    return sum(size for at, size, way in relay.passed if start <= at < end and direction in (None, way)) / (end - start)


def _span(relay):
    """From the first large chunk to the last."""
    moments = [at for at, size, _ in relay.passed if size > 10_000]
    return moments[0], moments[-1]


def _start(world, name):
    return subprocess.Popen([*PARCELFLOW, "run", name], cwd=world.folder, stdout=subprocess.DEVNULL)


def under_airflow():
    heading("One trigger on a link of 8 MB/s", "files", "in_flight", "runs", "seconds", "link busy")
    with _behind_relays("A", rate=8 * MB, round_trip=0.02) as (world, relay):
        for loader in CHECKOUT.glob("dags/parcelflow_*.py"):
            (world.folder / "dags" / loader.name).write_text(loader.read_text())
        write_files(world, 180, 2 * MB)
        world.define("t", packer="{type: place, copy: [{to: A}], limits: {in_flight: 40 MB}}")
        airflow = LocalAirflow(world.project, free_port())
        with airflow.running(), closing(Rest(airflow)) as rest:
            rest.wait("the DAG", lambda: any(dag["dag_id"] == "t" for dag in rest.call("GET", "/dags")["dags"]))
            rest.trigger("t")
            runs = rest.settle("t")
        start, end = _span(relay)
        assert relay.up > 360 * MB
        row("180 of 2 MB", "40 MB", len(runs), f"{end - start:.0f}", f"{_rate(relay, start, end) / (8 * MB):.0%}")


def rate():
    heading("Two workers and a `rate` of 20 MB/s", "files", "measured, MB/s", "off by")
    for count, size in ((120, 4 * MB), (4, 120 * MB)):
        with _behind_relays("A") as (world, relay):
            world.configure(links=[{"from": "CERN", "to": "RAL", "rate": "20 MB/s"}])
            write_files(world, count, size)
            world.define("t", packer="{type: place, copy: [{to: A}], parcel: {files: 2}}")
            subprocess.run(
                [*PARCELFLOW, "run", "t", "--steps=feed,pack,dispatch"],
                cwd=world.folder,
                check=True,
                stdout=subprocess.DEVNULL,
            )
            assert [worker.wait() for worker in [_start(world, "t"), _start(world, "t")]] == [0, 0]
            sent = [at for at, size, way in relay.passed if size > 10_000 and way == "up"]
            measured = _rate(relay, sent[0], sent[-1], "up") / MB
            row(f"{count} of {size // MB} MB", f"{measured:.1f}", f"{measured / 20 - 1:+.1%}")


def priority():
    heading(
        "An urgent campaign joins a bulk one", "the link", "seconds until it has most of the link", "its share then"
    )
    for label, declared, physical in (("has a `rate`", {"rate": "20 MB/s"}, None), ("is simply full", {}, 20 * MB)):
        with _behind_relays("A", "A2", rate=physical) as (world, bulk, urgent):
            urgent.shares_with = bulk
            world.configure(links=[{"from": "CERN", "to": "RAL", **declared}])
            write_files(world, 40, 50 * MB)
            world.define("bulk", packer=COPY)
            for number in range(4):
                world.write("B", f"/exp/urgent/{number}", os.urandom(50 * MB))
            world.configure(B={"site": "CERN"})
            world.define("urgent", "{type: scan, at: B, min_age: 0s}", "{type: place, copy: [{to: A2}]}", "priority: 8")
            behind = _start(world, "bulk")
            wait_for(lambda: bulk.up > 100 * MB)
            joined, ahead = time.monotonic(), _start(world, "urgent")
            assert ahead.wait() == 0
            behind.terminate(), behind.wait()
            start, end = _span(urgent)
            seconds = (start + tenth / 10 for tenth in range(int(10 * (end - start))))
            won = next(at for at in seconds if _rate(urgent, at, at + 1) > 2 * _rate(bulk, at, at + 1))
            share = _rate(urgent, won, end) / (_rate(urgent, won, end) + _rate(bulk, won, end))
            row(label, f"{won - joined:.1f}", f"{share:.0%}")
