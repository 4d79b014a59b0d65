"""In a real Airflow, each problem reaches a notifier once. Its database is reached through a connection."""

import sys
from contextlib import closing
from datetime import timedelta

import pytest
import sqlalchemy as sa

from parcelflow.database.schema import Scrubs
from parcelflow.model import clock
from parcelflow.sandbox.launcher import LocalAirflow, free_port
from parcelflow.sandbox.rest import Rest
from parcelflow.service.project import HOUSEKEEPING
from tests.servers import databases
from tests.servers.site import scan
from tests.world import CHECKOUT, COPY

pytestmark = [pytest.mark.services, pytest.mark.xdist_group("airflow")]

SCANNER = f"""
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG("scanner"):
    BashOperator(task_id="scan", bash_command="{sys.executable} -m parcelflow.cli scan TAPE")
"""


def test_a_notifier_is_called_once_for_each_problem(world, monkeypatch):
    pager = world.folder / "pager.txt"
    pager.touch()
    world.configure(airflow={"notify": [{"type": "tests.servers.notifier.FileNotifier", "path": str(pager)}]})
    world.configure(A2={"scrub": {"every": "1d"}})
    (world.folder / "dags/parcelflow_dags.py").write_text((CHECKOUT / "dags/parcelflow_dags.py").read_text())
    (world.folder / "dags/scanner.py").write_text(SCANNER)
    world.define("finished", scan("finished"), COPY)
    world.define(
        "kept", scan("kept", "watch: true"), "{type: place, copy: [{to: B}], free: {from: BUFFER}}", "maintain: true"
    )
    world.define("runs", scan("runs", "watch: true, ready_when: {file: End.txt}"), COPY, "stuck_after: 0s")
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT), prepend=":")

    with databases.running("postgresql") as server:
        monkeypatch.setenv("AIRFLOW_CONN_BOOKS", f"postgres://{server.new_database().partition('://')[2]}")
        world.configure(database={"conn_id": "books"})
        world.cli("db", "upgrade")
        (lfn,), _ = world.fill(1, directory="kept"), world.fill(1, directory="finished")
        for name in ("finished", "kept"):
            world.run(name)
        airflow = LocalAirflow(world.project, free_port())
        with airflow.running(), closing(Rest(airflow)) as rest:

            def calls_after(*dag_ids):
                before = len(pager.read_text().splitlines())
                for dag_id in dag_ids:
                    rest.trigger(dag_id)
                    rest.settle(dag_id)
                return [line.split(";")[0] for line in pager.read_text().splitlines()[before:]]

            assert calls_after(HOUSEKEEPING) == []
            world.unmount("A")
            assert calls_after(HOUSEKEEPING) == ["A needs a person: A has no .parcelflow-id in its root"]

            world.path("B", lfn).unlink()
            world.cli("check", "--se", "B", code=1)
            (call,) = calls_after("kept", HOUSEKEEPING)
            assert "no copy of the file is left" in call

            with world.runtime() as runtime, runtime.db.try_lock("scrub-A2"):  # as a scrub that hangs would
                long_ago = sa.update(Scrubs).values(Ran=clock.now() - timedelta(days=2))
                runtime.db.write(lambda tx: tx.execute(long_ago))
                (call,) = calls_after(HOUSEKEEPING, HOUSEKEEPING)
            assert call.startswith("A2 needs a person: the scrub of A2 does not run")

            world.write("BUFFER", "/exp/runs/7/data")
            assert calls_after("runs") == ["runs needs a person: /exp/runs/7 at BUFFER has no marker, so it is not fed"]

            assert calls_after("runs", "kept", HOUSEKEEPING) == []

            world.fill(1, at="TAPE", directory="scanned")
            assert (calls_after("scanner"), rest.runs("scanner")[0]["state"]) == ([], "success")
            assert world.cli("ls", "/exp/scanned").out
