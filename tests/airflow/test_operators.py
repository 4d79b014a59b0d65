"""Each operator, run by `airflow dags test`. `live` has the scheduler, the triggerer and the DAGs that we generate."""

import os
import subprocess
import sys

import pytest

from parcelflow import airflow
from parcelflow.service.campaigns.staging import latest_requests
from tests.world import COPY, WATCH

DAG = """
from airflow.sdk import DAG, chain
from parcelflow.airflow import *
from parcelflow.airflow.operators import HousekeepingOperator

with DAG("by_hand", schedule=None):
    chain(
        FeedOperator(task_id="feed", transformation="t"),
        PackOperator(task_id="pack", transformation="t"),
        DispatchOperator(task_id="dispatch", transformation="t"),
        TransferOperator(task_id="transfer", transformation="t"),
        PollSensor(task_id="poll", transformation="t"),
        CloseOperator(task_id="close", transformation="t"),
        AlertOperator(task_id="alert", transformation="t"),
        ReplicaSensor(task_id="landed", files=FILES, at="A", timeout=0),
        ReplicaSensor(task_id="tagged", where="type=raw", at="A", timeout=0),
        PutOperator(task_id="put", paths=__file__, to="/code", at="A2", tags={"run": 7}),
        MarkOperator(task_id="mark", consumer="reco", files=FILES),
        StageOperator(task_id="stage", transformation="stage", files=FILES, request_id="r"),
        ReleaseOperator(task_id="release", transformation="stage", request_id="r"),
        HousekeepingOperator(task_id="keep_house"),
    )
"""


@pytest.mark.long
def test_every_operator_runs(world):
    assert [name for name in airflow.__all__ if name.endswith(("Operator", "Sensor")) and name not in DAG] == []
    lfns = world.fill(2)
    world.define("t", WATCH.replace("}", ", tags: {type: raw}}"), COPY)
    world.define("stage", "{type: requests}", "{type: place, copy: [{to: B}]}")
    world.define(
        "clean", "{type: catalogue, under: /exp}", "{type: place, wait_for: {processed_by: reco}, free: {from: BUFFER}}"
    )
    (world.folder / "dags/by_hand.py").write_text(f"FILES = {lfns}\n{DAG}")

    home = {"AIRFLOW_HOME": str(world.folder), "AIRFLOW__CORE__DAGS_FOLDER": str(world.folder / "dags")}
    for arguments in (["db", "migrate"], ["dags", "test", "by_hand"]):
        command = [sys.executable, "-m", "airflow", *arguments]
        done = subprocess.run(command, env=os.environ | home, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    assert world.status("t")["inputs"] == {"Processed": 2}
    with world.runtime() as runtime:
        assert [(r.name, bool(r.released)) for r in latest_requests(runtime, "stage", 9, 0)] == [("r", True)]
    assert world.cli("ls", "--where", "run=7").out == "/code/by_hand.py\n"
    world.run("clean")
    assert (world.held("A"), world.held("BUFFER")) == (lfns, [])
