"""Reaching a database server through an Airflow connection, and surviving its faults."""

import json
import threading
import time
from datetime import timedelta

import pytest
import sqlalchemy as sa

from parcelflow.core.steps import pack
from parcelflow.database import transformations
from parcelflow.transfer import queue
from parcelflow.transfer.lease import Lease
from tests.database.test_database import create
from tests.servers.databases import PASSWORD, USER
from tests.servers.fixtures import SERVERS
from tests.servers.pki import Authority
from tests.world import wait_for


@pytest.fixture(params=SERVERS)
def server(request):
    return request.getfixturevalue(request.param)


def connect(world, monkeypatch, server, ca=None):
    url, ca = sa.make_url(server.new_database()), str(ca or server.authority.file)
    tls = {"sslmode": "verify-full", "sslrootcert": ca} if server.kind == "postgresql" else {"ssl": {"ca": ca}}
    connection = {
        "conn_type": "postgres" if server.kind == "postgresql" else "mysql",
        "host": "localhost" if server.kind == "postgresql" else url.host,
        "port": url.port,
        "schema": url.database,
        "login": USER,
        "password": PASSWORD,
        "extra": tls,
    }
    monkeypatch.setenv("AIRFLOW_CONN_STORE", json.dumps(connection))
    world.configure(database={"conn_id": "store"})


def test_a_connection_with_tls_and_an_awkward_password(world, monkeypatch, server):
    connect(world, monkeypatch, server)
    assert "run `parcelflow db upgrade`" in world.cli("status", code=2).err
    world.cli("db", "upgrade")
    world.fill(2)
    world.define("t")
    assert world.run("t")["status"] == "Completed"
    assert "w/o" not in world.cli("doctor").out
    query = (
        "SELECT 1, version FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
        if server.kind == "postgresql"
        else "SHOW STATUS LIKE 'Ssl_version'"
    )
    with world.runtime() as runtime:
        assert runtime.db.read(lambda tx: tx.execute(sa.text(query)).one())[1].startswith("TLS")
    assert not (world.folder / ".parcelflow").exists()


def test_a_dump_restores_the_catalogue_the_counters_and_the_receipts(world, monkeypatch, server):
    monkeypatch.setenv("PARCELFLOW_DATABASE_URL", url := server.new_database())
    world.cli("db", "upgrade")
    world.fill(2, directory="é🍣")
    world.define("t")
    world.run("t")
    questions = ("ls",), ("report",), ("status", "t")
    before = [world.json(*question) for question in questions]
    monkeypatch.setenv("PARCELFLOW_DATABASE_URL", server.restored(url))
    assert [world.json(*question) for question in questions] == before


def test_a_server_that_another_authority_signed_is_refused(world, monkeypatch, server):
    connect(world, monkeypatch, server, Authority(world.folder).file)
    assert "certificate" in world.cli("db", "upgrade", code=1).err


def test_a_batch_that_loses_its_connection_and_lock_starts_again(world, monkeypatch, server):
    connect(world, monkeypatch, server)
    world.cli("db", "upgrade")
    ask, batches = pack.ask, []

    def ask_then_drop(packer, batch):
        decisions = ask(packer, batch)
        batches.append(batch)
        if len(batches) == 1:
            server.drop_connections()
        return decisions

    monkeypatch.setattr(pack, "ask", ask_then_drop)
    world.fill(3)
    world.define("t")
    assert (world.run("t")["parcels"], len(batches)) == ({"Done": 1}, 2)
    world.cli("check")


def test_a_deadlocked_transaction_starts_again(world, monkeypatch, server):
    connect(world, monkeypatch, server)
    world.cli("db", "upgrade")
    both_hold_one, attempts = threading.Barrier(2), []

    def lock_both(tx, first, second):
        attempts.append(first)
        transformations.lock(tx, first)
        if attempts.count(first) == 1:
            both_hold_one.wait(30)
        transformations.lock(tx, second)
        transformations.log(tx, first, "done")

    with world.runtime() as runtime:
        x, y = create(runtime, "x"), create(runtime, "y")
        other = threading.Thread(target=runtime.db.write, args=(lock_both, y, x))
        other.start()
        runtime.db.write(lock_both, x, y)
        other.join()
    assert (len(attempts), len(world.json("log", "x")), len(world.json("log", "y"))) == (3, 1, 1)


@pytest.mark.parametrize("fault", ["idle timeout", "dropped connection"])
def test_a_worker_keeps_its_lease_through_a_long_copy(world, monkeypatch, server, fault):
    connect(world, monkeypatch, server)
    world.cli("db", "upgrade")
    world.fill(1)
    world.define("t")
    world.run("t", "--steps", "feed,pack,dispatch")
    limit = "SET idle_session_timeout = '3s'" if server.kind == "postgresql" else "SET wait_timeout = 3"

    def limit_idleness(connection, _record):
        connection.cursor().execute(limit)
        connection.commit()

    with world.runtime() as runtime, world.runtime() as rival:
        tid = runtime.transformation("t").id
        runtime.db.close()
        sa.event.listen(runtime.db.engine, "connect", limit_idleness)
        offers = runtime.db.read(queue.offers, tid, cancelled_only=False)
        with (lease := Lease(runtime.db, timedelta(minutes=5))).held(), runtime.db.try_lock("link"):
            assert lease.take(offers)
            if fault == "idle timeout":
                time.sleep(5)
                assert rival.db.if_free("link", lambda _: "taken") is None
            else:
                server.drop_connections()
            assert wait_for(lambda: not rival.backend.worker.has_work(tid), 30)
