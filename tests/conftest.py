import os
import secrets
import signal
import tempfile
from datetime import timedelta

import pytest
from hypothesis import settings

from tests.world import World

# Before anything imports Airflow, which would otherwise settle in the home directory.
_airflow_home = tempfile.TemporaryDirectory(prefix="airflow-home-")
for name in [name for name in os.environ if name.startswith(("AIRFLOW", "PARCELFLOW_"))]:
    del os.environ[name]
os.environ |= {"AIRFLOW_HOME": _airflow_home.name, "AIRFLOW__CORE__LOAD_EXAMPLES": "False"}
os.environ["AIRFLOW__API_AUTH__JWT_SECRET"] = secrets.token_urlsafe(64)

# A shell starts its background jobs with Ctrl-C ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

pytest_plugins = ["tests.servers.fixtures"]


@pytest.fixture
def world(tmp_path, monkeypatch):
    """Every scenario ends by comparing the counters with a recount."""
    monkeypatch.setenv("PARCELFLOW_PROJECT", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    world = World(tmp_path)
    yield world
    if (tmp_path / ".parcelflow/parcelflow.db").exists() or "PARCELFLOW_DATABASE_URL" in os.environ:
        world.configure()
        world.cli("check")


@pytest.fixture
def impatient(monkeypatch):
    """`run` gives up at once on another transformation's parcel that nobody is working on."""
    monkeypatch.setattr("parcelflow.core.remaining_work.PATIENCE", timedelta(0))
    monkeypatch.setattr("parcelflow.service.running.cycle.PATIENCE", timedelta(0))
