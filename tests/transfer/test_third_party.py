"""Copies from server to server."""

import os
import random
import zlib

import pytest

from parcelflow.protocols.primitives import BLOCK
from tests.protocols.test_protocols import open_storage, put
from tests.servers.front import Answer, Front
from tests.servers.relay import Relay
from tests.servers.xrootd_servers import http_door
from tests.world import wait_for

pytestmark = [pytest.mark.services, pytest.mark.xdist_group("storage")]

SCAN, MOVE = "{type: scan, at: A, min_age: 0s}", "{type: place, copy: [{to: B}], free: {from: A}}"
FILES = {"/exp/large": random.Random(1).randbytes(20 * BLOCK), "/exp/small": b"small", "/exp/empty": b""}


@pytest.fixture
def join(world, monkeypatch):
    """Make A and B of two servers, put files at A, and return A's url and B's."""

    def join_(source, target, files=FILES, packer=MOVE):
        urls = [world.attach(se, one, monkeypatch, third_party=True) for se, one in (("A", source), ("B", target))]
        for url, server in zip(urls, (source, target), strict=True):
            open_storage(world.folder, url, server.writer).create_root()
        for lfn, content in files.items():
            put(open_storage(world.folder, urls[0], source.writer), lfn, content)
        world.define("t", SCAN, packer)
        return urls

    return join_


def pair(request, kind):
    if kind in ("s3", "xrootd_https"):
        return [request.getfixturevalue(kind)] * 2
    servers = map(request.getfixturevalue, ("xrootd", "other_xrootd"))
    return [*map(http_door, servers)] if kind == "webdav" else [*servers]


@pytest.mark.parametrize("kind", ["webdav", "xrootd", "s3", "xrootd_https"])
def test_the_worker_carries_under_a_hundredth_of_a_move(world, request, running, join, kind):
    source, target = pair(request, kind)
    relay = running(Relay(target.port))  # each byte that the worker wrote or read back would cross it
    join(source.through(relay) if kind == "s3" else source, target.through(relay))
    relay.up = relay.down = 0
    assert world.run("t")["parcels"] == {"Done": 1}
    assert relay.up + relay.down < len(FILES["/exp/large"]) / 100
    assert {lfn: world.read("B", lfn) for lfn in FILES} == FILES
    assert [world.states(lfn) for lfn in FILES] == [{"B": "Good"}] * 3
    checksum = world.json("why", "/exp/large")["checksum"]
    assert checksum == (None if kind == "s3" else f"{zlib.adler32(FILES['/exp/large']):08x}")


@pytest.mark.parametrize(
    "answer",
    [
        Answer(201, body=b"Perf Marker\nEnd\nfailure: no route\n"),
        Answer(201, body=b"success: Created\n"),
        Answer(200),
        Answer(405),
    ],
    ids=["201 and a failure", "success and no file", "200 and nothing", "refused"],
)
def test_a_failed_copy_is_streamed_instead_and_an_alarm_says_so(world, xrootd, other_xrootd, running, join, answer):
    front = running(
        Front(other_xrootd.port, lambda request, pass_on: answer if request.method == "COPY" else pass_on())
    )
    _, url = join(http_door(xrootd), http_door(other_xrootd).through(front))
    assert world.run("t", code=1)["status"] == "Completed"
    assert {f"/exp/{path.name}": path.read_bytes() for path in other_xrootd.path(url, "/exp").iterdir()} == FILES
    (alarm,) = world.json("alarms", code=1)
    assert (alarm["kind"], alarm["cause"][:36]) == ("notice", "third-party copy from A to B failed,")


@pytest.mark.parametrize("kind", ["webdav", "xrootd"])
def test_a_source_that_has_rotted_is_flagged_and_never_published(world, request, join, kind):
    source, target = pair(request, kind)
    urls = join(source, target, {"/exp/a": b"right"}, "{type: place, copy: [{to: B}]}")
    world.define("first", SCAN, "{type: place, copy: [{to: TAPE}]}")
    world.run("first")
    world.configure(TAPE={"read": False})
    before = (path := source.path(urls[0], "/exp/a")).stat()
    path.write_bytes(b"wrong")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    world.attempt("run", "t")
    assert (world.states("/exp/a"), list(target.path(urls[1], "/exp").iterdir())) == (
        {"A": "Corrupt", "TAPE": "Good"},
        [],
    )


def test_a_password_is_not_lent_to_the_other_server(world, webdav, xrootd, running, join):
    front = running(Front(xrootd.port))
    join(webdav, http_door(xrootd).through(front), {"/exp/a": b"a"})
    assert world.run("t", code=1)["status"] == "Completed"
    assert {name for one in front.requests for name in one.headers if "Authorization" in name} == set()
    assert "COPY" in {one.method for one in front.requests}


@pytest.mark.parametrize("kind", ["webdav", "xrootd"])
@pytest.mark.parametrize("victim", ["source", "target", "worker"])
def test_a_kill_in_mid_copy_loses_nothing_and_names_no_bad_file(world, request, running, join, kind, victim):
    source, target = pair(request, kind)
    relay, content = running(Relay(source.port)), FILES["/exp/large"] * 3
    urls = join(source.through(relay), target, {"/exp/a": content})
    world.configure(backend={"retry_delay": "0.2s"}, A={"timeout": "8s"}, B={"timeout": "8s"})
    world.run("t", "--steps", "feed,pack,dispatch")
    relay.rate, folder = 10e6, target.path(urls[1], "/exp")
    worker = world.spawn("run", "t", "--steps", "transfer")
    wait_for(lambda: relay.down > 5e6 and any(folder.glob(".parcelflow-*")))
    server = {"source": source.server, "target": target.server}.get(victim)
    (server.process if server else worker).kill()
    relay.rate = None
    worker.communicate()
    if server:
        server.stop()
        server.start()
    assert not (folder / "a").exists()
    assert source.path(urls[0], "/exp/a").read_bytes() == content

    world.attempt("run", "t")
    assert (world.status("t")["status"], world.states("/exp/a")) == ("Completed", {"B": "Good"})
    assert [path.read_bytes() == content for path in folder.iterdir()] == [True]
