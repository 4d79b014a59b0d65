"""A compute DAG that selects its inputs by a tag, and puts its outputs where the policy keep_reco finds them."""

import tempfile
from pathlib import Path

from airflow.sdk import DAG, task

from parcelflow.airflow import ParcelflowHook, ReleaseOperator, StageOperator, landed_asset

REQUEST = {"transformation": "stage", "request_id": "{{ run_id }}"}

with DAG("reprocess", description="Reconstruct one run, wherever its files are", params={"run": "101"}):

    @task
    def reconstruct(run: str) -> None:
        hook = ParcelflowHook()
        with tempfile.TemporaryDirectory() as work:
            hook.get("/exp/raw", work, where=f"run={run}")
            output = Path(work, f"{run}.reco")  # the experiment's own software would write this
            output.write_bytes(b"".join(path.read_bytes()[:100] for path in sorted(Path(work).rglob("*.raw"))))
            hook.put(output, to="/exp/reco", at="DISK-A", tags={"type": "reco", "run": run})

    stage = StageOperator(
        task_id="stage", under="/exp/raw", where="run={{ params.run }}", wait=True, poke_interval=5, **REQUEST
    )
    stage >> reconstruct("{{ params.run }}") >> ReleaseOperator(task_id="release", **REQUEST)

with DAG("announce_reco", description="Name the files that keep_reco has copied", schedule=landed_asset("keep_reco")):

    @task
    def announce() -> list[str]:
        return [file["lfn"] for file in ParcelflowHook().landed("keep_reco")]

    announce()
