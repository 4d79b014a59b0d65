"""Each service starts when a test first needs it. One that cannot start fails the test."""

import os
from contextlib import ExitStack
from dataclasses import replace
from unittest import mock

import pytest

from parcelflow.model.elements import Element
from parcelflow.protocols.storages import Storages
from tests.servers import databases, habits, storage_servers, xrootd_servers
from tests.servers.dirac.stack import Dirac, DiracWorld
from tests.servers.pki import Authority


def on_service(name, group=None):
    """A test parameter that names a service. Tests of one service share a worker, and so a server."""
    return pytest.param(name, marks=[pytest.mark.services, pytest.mark.xdist_group(group or name)])


SERVERS = [on_service(name) for name in ("mariadb", "mysql", "postgresql")]


def _database_fixture(kind):
    @pytest.fixture(scope="session", name=kind)
    def server():
        with databases.running(kind) as database:
            yield database

    return server


_mariadb, _mysql, _postgresql = map(_database_fixture, ("mariadb", "mysql", "postgresql"))


@pytest.fixture(scope="session")
def dirac(tmp_path_factory, mariadb):
    with Dirac(tmp_path_factory.mktemp("dirac"), mariadb).running() as stack:
        yield stack


@pytest.fixture
def dirac_world(tmp_path, monkeypatch, dirac):
    world = DiracWorld(tmp_path, dirac)
    monkeypatch.setenv("PARCELFLOW_PROJECT", str(tmp_path))
    monkeypatch.setenv("AIRFLOW_CONN_DIRAC_DEFAULT", world.connection())
    monkeypatch.chdir(tmp_path)
    yield world
    world.cli("check")


@pytest.fixture(params=["sqlite", *SERVERS])
def on_any_empty_database(request, world, monkeypatch):
    if request.param != "sqlite":
        monkeypatch.setenv("PARCELFLOW_DATABASE_URL", request.getfixturevalue(request.param).new_database())
    return world


@pytest.fixture
def on_any_database(on_any_empty_database):
    on_any_empty_database.cli("db", "upgrade")
    return on_any_empty_database


@pytest.fixture(params=["builtin", on_service("dirac")])
def on_any_backend(request):
    return request.getfixturevalue("world" if request.param == "builtin" else "dirac_world")


def _storage_fixture(start, name=None):
    @pytest.fixture(scope="session", name=name or start.__name__)
    def server(tmp_path_factory, xrootd_authority):
        with start(tmp_path_factory.mktemp(start.__name__)) as running:
            yield running

    return server


_s3, _webdav, _sftp = map(_storage_fixture, (storage_servers.s3, storage_servers.webdav, storage_servers.sftp))
_xrootd, _other_xrootd = (_storage_fixture(xrootd_servers.xrootd, name) for name in ("xrootd", "other_xrootd"))
_cluster, _moto = map(_storage_fixture, (xrootd_servers.xrootd_cluster, storage_servers.moto))


@pytest.fixture(scope="session")
def xrootd_with_tape(xrootd_authority):
    with xrootd_servers.xrootd_with_tape() as running:
        yield running


@pytest.fixture(scope="session")
def xrootd_authority(tmp_path_factory):
    """The XRootD client reads its authorities once, at its first connection to any server."""
    authority = Authority(tmp_path_factory.mktemp("authority"))
    with mock.patch.dict(os.environ, X509_CERT_DIR=str(authority.directory)):
        yield authority


@pytest.fixture(scope="session")
def xrootd_tls(xrootd_authority):
    with xrootd_servers.xrootd_with_tokens(xrootd_authority) as running:
        yield running


@pytest.fixture
def dcache(webdav):
    with habits.DCache(webdav).running() as server:
        yield server


@pytest.fixture
def eos(webdav):
    with habits.Eos(webdav).running() as server:
        yield server


@pytest.fixture
def amazon(s3):
    with habits.Amazon(s3).running() as server:
        yield server


@pytest.fixture
def xrootd_http(xrootd):
    return xrootd_servers.http_door(xrootd)


@pytest.fixture
def xrootd_https(xrootd_tls, xrootd_authority):
    door, extra = xrootd_servers.http_door(xrootd_tls), {"ca": str(xrootd_authority.file)}
    return replace(door, writer=replace(door.writer, extra=extra), reader=replace(door.reader, extra=extra))


@pytest.fixture
def running():
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(thing.running())


@pytest.fixture
def opened(tmp_path):
    def open_(server, url=None):
        element = Element(url=url or server.new_url(), conn_id="c")
        (storage := Storages({"SE": element}, tmp_path, lambda _: server.writer)["SE"]).create_root()
        return storage

    return open_
