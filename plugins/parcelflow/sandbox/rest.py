"""Just enough of Airflow's REST API to run DAGs and wait for them."""

import time
from collections.abc import Callable
from typing import TypeVar

import httpx

from parcelflow.model.clock import Timer
from parcelflow.model.descriptors import Json
from parcelflow.model.errors import UnavailableError
from parcelflow.sandbox.launcher import USER, LocalAirflow

T = TypeVar("T")


class Rest:
    def __init__(self, airflow: LocalAirflow, user: str = USER) -> None:
        self._airflow = airflow
        self.http = httpx.Client(base_url=airflow.url, timeout=60, trust_env=False)
        reply = self.http.post("/auth/token", json={"username": user, "password": airflow.passwords[user]})
        self.http.headers["Authorization"] = f"Bearer {reply.raise_for_status().json()['access_token']}"

    def call(self, method: str, path: str, body: Json = None) -> Json:
        reply = self.http.request(method, f"/api/v2{path}", json=body)
        if reply.is_error:
            raise UnavailableError(f"Airflow answered {method} {path} with {reply.status_code}: {reply.text}")
        return reply.json() if reply.content else None

    def unpause(self, dag_id: str) -> None:
        self.wait(f"the DAG {dag_id}", lambda: self.http.get(f"/api/v2/dags/{dag_id}").is_success)
        self.call("PATCH", f"/dags/{dag_id}", {"is_paused": False})

    def trigger(self, dag_id: str, **conf: Json) -> str:
        self.wait(f"the DAG {dag_id}", lambda: self.http.get(f"/api/v2/dags/{dag_id}").is_success)
        run = self.call("POST", f"/dags/{dag_id}/dagRuns", {"logical_date": None, "conf": conf})
        self.unpause(dag_id)
        return str(run["dag_run_id"])

    def runs(self, dag_id: str) -> list[Json]:
        return list(self.call("GET", f"/dags/{dag_id}/dagRuns?limit=100&order_by=-id")["dag_runs"])

    def settle(self, dag_id: str, seconds: float = 300) -> list[Json]:
        """Wait until none of the DAG's runs is queued or running, and return the latest ones."""

        def ended() -> list[Json]:
            runs = self.runs(dag_id)
            return runs if all(run["state"] in ("success", "failed") for run in runs) else []

        return self.wait(f"the runs of {dag_id}", ended, seconds)

    def wait(self, what: str, condition: Callable[[], T], seconds: float = 300) -> T:
        timer = Timer(seconds)
        while not (result := condition()):
            self._airflow.check()
            if timer.expired:
                raise UnavailableError(f"gave up waiting for {what}; see the logs in {self._airflow.home}")
            time.sleep(0.5)
        return result

    def close(self) -> None:
        self.http.close()
