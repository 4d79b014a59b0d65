"""One Airflow, as `parcelflow ui` starts it, with the DAGs that the tests need. Each has a directory of its own."""

import json
import socketserver
import threading
from collections.abc import Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

from parcelflow.sandbox.launcher import LocalAirflow, free_port
from parcelflow.sandbox.rest import Rest
from tests.world import CHECKOUT, World

BY_HAND = """
from airflow.sdk import DAG, chain, task
from parcelflow import airflow as pf

with DAG("by_hand"):
    steps = [pf.FeedOperator, pf.PackOperator, pf.DispatchOperator, pf.PollSensor, pf.CloseOperator]
    chain(*(step(task_id=step.__name__, transformation="handmade") for step in steps))

with DAG("in_batches", max_active_runs=1):
    steps = [pf.FeedOperator, pf.PackOperator, pf.DispatchOperator, pf.TransferOperator, pf.PollSensor]
    close = pf.CloseOperator(task_id="close", transformation="batched", follow_up=True)
    chain(*(step(task_id=step.__name__, transformation="batched") for step in steps), close)

with DAG("analysis"):
    request = {"transformation": "stage", "request_id": "{{ run_id }}"}
    chain(
        pf.StageOperator(task_id="stage", files=["/exp/staged/0000.raw"], keep_for="1d", **request),
        pf.ReplicaSensor(task_id="arrived", files=["/exp/staged/0000.raw"], at="DISKS", poke_interval=2),
        pf.MarkOperator(task_id="mark", consumer="reco", files=["/exp/staged/0000.raw"]),
        pf.ReleaseOperator(task_id="release", **request),
    )

with DAG("reader"):

    @task
    def read():
        import pandas
        from airflow.sdk import ObjectStoragePath

        url = "parcelflow:///exp/events/0.parquet"
        assert pandas.read_parquet(url)["energy"].tolist() == [1, 2, 3]
        assert ObjectStoragePath(url).read_bytes().startswith(b"PAR1")
        assert [copy["state"] for copy in next(pf.ParcelflowHook().ls("/exp/events"))["copies"]] == ["Lost", "Good"]

    read()

with DAG("on_completion", schedule=pf.completed_asset("limited"), is_paused_upon_creation=False):
    task(lambda: None, task_id="react")()
"""


@dataclass
class Site:
    world: World
    airflow: LocalAirflow
    rest: Rest
    metrics: Sequence[str] = ()

    def task(self, dag_id, run_id, task_id):
        return self.rest.call("GET", f"/dags/{dag_id}/dagRuns/{run_id}/taskInstances/{task_id}")

    def wait_until_deferred(self, *task):
        self.rest.wait("a deferral", lambda: self.task(*task)["state"] == "deferred")


def scan(directory, more=""):
    return f"{{type: scan, at: BUFFER, min_age: 0s, under: /exp/{directory}, {more}}}"


@contextmanager
def statsd():
    """A port that takes StatsD datagrams, and the lines that have arrived."""
    lines = []

    class Handler(socketserver.DatagramRequestHandler):
        def handle(self):
            lines.extend(self.packet.decode().splitlines())

    with socketserver.UDPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address[1], lines
        server.shutdown()


@contextmanager
def running(folder):
    world = World(folder)
    for loader in CHECKOUT.glob("dags/parcelflow_*.py"):
        (folder / "dags" / loader.name).write_text(loader.read_text())
    (folder / "dags/by_hand.py").write_text(BY_HAND)
    world.define("web", scan("web"), more="on_failure: {max_errors: 1}")
    world.define("paused", scan("paused"))
    world.define("handmade", scan("handmade"))
    for name in ("limited", "batched"):
        world.define(name, scan(name), "{type: place, copy: [{to: A}], limits: {in_flight: 2 kB}}")
    world.define("stage", "{type: requests}", "{type: place, copy: [{to: B}]}")
    packer = "{type: place, copy: [{to: TAPE}, {to: A}], free: {from: BUFFER}}"
    world.define("daily", scan("daily", "watch: true, since: 2026-06-10"), packer, "schedule: 20s")
    disks = {"KEPT-1": "RAL", "KEPT-2": "PIC", "KEPT-3": "PIC"}
    kept = {se: {"url": str(world.root(se)), "site": site, "scrub": {"every": "0s"}} for se, site in disks.items()}
    world.configure(**kept, groups={"DISKS": ["A", "B"], "KEPT": list(disks)})
    packer = "{type: place, copy: [{to: KEPT, copies: 2, distinct: site}], free: {from: BUFFER}}"
    world.define("kept", scan("kept", "watch: true"), packer, "maintain: true\nschedule: 15s")
    world.define("broken", packer="{type: place, copy: [{to: NOWHERE}]}")

    transport = {"type": "file", "log_file_path": str(folder / "lineage.jsonl"), "append": True}
    with statsd() as (port, metrics):
        settings = {
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,viewer:viewer",
            "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps(transport),
            "AIRFLOW__METRICS__STATSD_ON": "true",
            "AIRFLOW__METRICS__STATSD_HOST": "127.0.0.1",
            "AIRFLOW__METRICS__STATSD_PORT": str(port),
        }
        airflow = LocalAirflow(world.project, free_port(), settings)
        with airflow.running(), closing(Rest(airflow)) as rest:
            rest.wait("the DAGs", lambda: rest.call("GET", "/dags")["total_entries"] == 15)
            yield Site(world, airflow, rest, metrics)
