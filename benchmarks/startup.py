"""Parsing many files into DAGs, and starting the command line."""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.common import PARCELFLOW, heading, in_turn, row, timed
from parcelflow.sandbox.samples import write_project

DAGS = 500

FROM_YAML = "from parcelflow.airflow import load_dags\nload_dags(globals())\n"
BY_HAND = f"""
from datetime import timedelta
from airflow.sdk import DAG, Param, chain
from parcelflow import airflow as pf

STEPS = "FeedOperator PackOperator DispatchOperator TransferOperator PollSensor CloseOperator AlertOperator".split()
for number in range({DAGS + 1}):
    params = {{name: Param(None, type=["null", "string"]) for name in ("round", "since", "until", "flush")}}
    with DAG(f"t{{number}}", schedule=timedelta(minutes=5), params=params, tags=["parcelflow"]):
        chain(*(getattr(pf, step)(task_id=step, transformation=f"t{{number}}") for step in STEPS))
"""

# What Airflow's DAG processor does with a file, once Airflow itself is imported.
PARSE = f"""
import sys, time
from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.serialized_objects import DagSerialization
import parcelflow.airflow.factory

started = time.perf_counter()
bag = DagBag(sys.argv[1])
assert len([DagSerialization.to_dict(dag) for dag in bag.dags.values()]) == {DAGS + 1}, bag.import_errors
print(time.perf_counter() - started)
"""


def _parse(path):
    return float(subprocess.check_output([sys.executable, "-c", PARSE, path], text=True).split()[-1])


def starting():
    heading("Starting", "work", "peer", "peer, s", "parcelflow, s", "ours over theirs")
    with tempfile.TemporaryDirectory() as name:
        write_project(folder := Path(name), every_example=False)
        timed(*PARCELFLOW, "run", "raw_distribution", cwd=folder)
        theirs, ours = in_turn(
            lambda: timed(sys.executable, "-c", "from airflow.sdk import DAG")[0],
            lambda: timed(*PARCELFLOW, "status", cwd=folder)[0],
            repeats=7,
        )
        row(
            "`parcelflow status`",
            "`from airflow.sdk import DAG`",
            f"{theirs:.2f}",
            f"{ours:.2f}",
            f"{ours / theirs:.2f}",
        )

        example = folder / "dags/transformations/raw_distribution.yaml"
        for number in range(1, DAGS):
            shutil.copy(example, example.with_stem(f"t{number}"))
        for file, text in (("by_hand.py", BY_HAND), ("from_yaml.py", FROM_YAML)):
            (folder / "dags" / file).write_text(text)
        theirs, ours = in_turn(
            partial(_parse, folder / "dags/by_hand.py"), partial(_parse, folder / "dags/from_yaml.py")
        )
        row(
            f"{DAGS} YAML files into DAGs",
            "as many hand-built DAGs",
            f"{theirs:.2f}",
            f"{ours:.2f}",
            f"{ours / theirs:.2f}",
        )
