"""The pages, with Airflow's own database and login, but without its servers. `airflow/browser` has those too."""

import html
import re
from dataclasses import dataclass
from datetime import timedelta

import pytest

from tests.world import CHECKOUT, World

ROOT = "/airflow/parcelflow"
_ROLES = {"admin": "admin", "viewer": "viewer", "analyst": "user", "auditor": "user"}


@pytest.fixture(scope="session")
def auth_manager():
    from airflow.api_fastapi.app import create_auth_manager
    from airflow.dag_processing.bundles.manager import DagBundlesManager
    from airflow.utils.db import initdb

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AIRFLOW__CORE__AUTH_MANAGER", "tests.servers.auth_manager.PerDagAuthManager")
        initdb()
        DagBundlesManager().sync_bundles_to_db()
        return create_auth_manager()


@pytest.fixture
def web(world, auth_manager, monkeypatch):
    monkeypatch.setattr("parcelflow.web.slow.PATIENCE", timedelta(seconds=60))
    yield (web := Web(world, auth_manager))
    web.forget_dags()


def words(reply):
    """The text of a page, as a person reads it."""
    body = re.sub(r"</?(code|b|a)\b[^>]*>", "", reply.text.partition("to see why.")[2])  # after the hidden warning
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


@dataclass
class Web:
    world: World
    auth_manager: object

    def __post_init__(self):
        self.admin = self.client("admin")

    def client(self, user=None, seconds=3600):
        from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
        from fastapi import FastAPI
        from fastapi.testclient import TestClient

        from parcelflow.web.app import app

        server = FastAPI()
        server.mount(ROOT, app)
        client = TestClient(server, base_url=f"http://testserver{ROOT}")
        if user:
            known = SimpleAuthManagerUser(username=user, role=_ROLES[user])
            client.cookies["_token"] = self.auth_manager.generate_jwt(known, expiration_time_in_seconds=seconds)
        return client

    def read(self, address, code=200, **query):
        reply = self.admin.get(address, params=query or None)
        assert reply.status_code == code, words(reply)
        return words(reply)

    def post(self, address, code=200, **fields):
        """Send a form, and read the page that it leads to."""
        reply = self.admin.post(address, data=fields)
        assert (reply.status_code, [step.status_code for step in reply.history]) == (code, [303] * (code == 200))
        return words(reply)

    def load_dags(self, *, paused=()):
        """Store the DAGs, as Airflow's DAG processor does."""
        from airflow.dag_processing.dagbag import DagBag, sync_bag_to_db
        from airflow.models.dag import DagModel
        from airflow.utils.session import create_session

        loader = self.world.folder / "dags/parcelflow_dags.py"
        loader.write_text((CHECKOUT / "dags/parcelflow_dags.py").read_text())
        sync_bag_to_db(DagBag(loader, bundle_path=loader.parent, bundle_name="dags-folder"), "dags-folder", None)
        with create_session() as session:
            for model in session.query(DagModel):
                model.is_paused = model.dag_id in paused

    def forget_dags(self):
        from airflow.models.dag import DagModel
        from airflow.models.dagrun import DagRun
        from airflow.utils.session import create_session

        with create_session() as session:
            session.query(DagRun).delete()
            session.query(DagModel).update({"is_paused": False, "is_stale": True})

    def runs(self, dag_id):
        from airflow.models.dagrun import DagRun

        return DagRun.find(dag_id=dag_id)

    def work(self):
        """Do the jobs that were ordered, as a worker would."""
        from airflow.utils.session import create_session

        from parcelflow.service import jobs

        for run in self.runs("parcelflow_jobs"):
            with self.world.runtime() as runtime, create_session() as session:
                jobs.perform(runtime, jobs.JobOrder(**run.conf))
                session.delete(run)
