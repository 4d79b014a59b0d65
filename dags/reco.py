"""A hand-written compute DAG that meets parcelflow at both ends."""

from airflow.sdk import DAG, task

from parcelflow.airflow import MarkOperator, ReplicaSensor

FILES = "include/lists/run_101.txt"

with DAG("reco", description="Reconstruct run 101 once it is in a cache", schedule=None):

    @task
    def reconstruct() -> None:
        print("the experiment's own software runs here")

    arrived = ReplicaSensor(task_id="arrived", files=FILES, at="CACHES", poke_interval=5)
    arrived >> reconstruct() >> MarkOperator(task_id="mark", consumer="reco", files=FILES)
