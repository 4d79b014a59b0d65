import os
import secrets
import signal
import sqlite3
import tempfile
from contextlib import closing
from datetime import timedelta
from functools import cache

import pytest
import sqlalchemy as sa
import typer
from hypothesis import settings
from ruamel.yaml import YAML

from parcelflow.database import migrate
from parcelflow.database.connection import Database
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


@pytest.fixture(autouse=True, scope="session")
def cheap_commands(tmp_path_factory):
    """Thousands of commands run in this process. They share a parser, parsed YAML, compiled SQL and a first schema."""
    template, upgrade = tmp_path_factory.mktemp("template") / "empty.db", migrate.upgrade
    with closing(Database(sa.URL.create("sqlite", database=str(template)))) as db:
        upgrade(db)

    def upgrade_from_template(db, revision="head"):
        if not (db.embedded and revision == "head" and migrate.stored_revision(db) is None):
            return upgrade(db, revision)
        with closing(sqlite3.connect(template)) as empty, closing(sqlite3.connect(db.engine.url.database)) as new:
            if new.execute("SELECT * FROM sqlite_master").fetchone():
                return upgrade(db, revision)
            new.execute("PRAGMA journal_mode=WAL")
            return empty.backup(new)

    def engine_with_known_statements(url, **options):
        engine = create_engine(url, **options)
        if options.get("pool_logging_name") == "parcelflow" and engine.name == "sqlite":
            engine.dialect, engine._compiled_cache = db.engine.dialect, compiled  # the dialect is part of each key
        return engine

    create_engine, compiled = sa.create_engine, sa.util.LRUCache(2000)
    compose, nodes = YAML.compose, {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            YAML, "compose", lambda yaml, text: nodes.get(text) or nodes.setdefault(text, compose(yaml, text))
        )
        patch.setattr(sa, "create_engine", engine_with_known_statements)
        patch.setattr(migrate, "upgrade", upgrade_from_template)
        patch.setattr(typer.main, "get_command", cache(typer.main.get_command))
        yield


@pytest.fixture
def world(tmp_path, monkeypatch):
    """Every scenario ends by comparing the counters with a recount."""
    monkeypatch.setenv("PARCELFLOW_PROJECT", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    world = World(tmp_path)
    yield world
    world.close()
    if (tmp_path / ".parcelflow/parcelflow.db").exists() or "PARCELFLOW_DATABASE_URL" in os.environ:
        world.configure()
        world.cli("check")


@pytest.fixture
def impatient(monkeypatch):
    """`run` gives up at once on another transformation's parcel that nobody is working on."""
    monkeypatch.setattr("parcelflow.core.remaining_work.PATIENCE", timedelta(0))
    monkeypatch.setattr("parcelflow.service.running.cycle.PATIENCE", timedelta(0))
