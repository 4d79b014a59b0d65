"""Servers that redirect, refuse, forget their credentials or fall apart, and links that are cut."""

import errno
import random
import re
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest

from parcelflow.model.clock import new_id
from parcelflow.model.elements import Credentials
from parcelflow.model.errors import StorageError
from parcelflow.protocols import background
from parcelflow.protocols.directory import Directory
from parcelflow.protocols.primitives import BLOCK
from tests.protocols.test_protocols import names, open_storage, put
from tests.servers.front import Answer, Front
from tests.servers.relay import Relay
from tests.servers.xrootd_servers import http_door, wait_for_data_servers
from tests.transfer.test_faults import failing, inject
from tests.world import COPY, content_of, wait_for

pytestmark = [pytest.mark.services, pytest.mark.xdist_group("storage")]

FETCH = "{type: scan, at: A, min_age: 0s}", "{type: place, copy: [{to: B}]}"
LARGE = random.Random(0).randbytes(20 * BLOCK)


def at_port(url, near, far):
    return url.replace(f":{near.port}", f":{far.port}")


@pytest.mark.parametrize("kind", ["webdav", "s3", "xrootd"])
def test_a_read_resumes_on_a_link_that_resets_every_connection(world, monkeypatch, request, running, opened, kind):
    near = request.getfixturevalue(kind)
    put(opened(near, url := near.new_url()), "/exp/big", content := LARGE * 10)
    far = near.through(relay := running(Relay(near.port, reset_after=30_000_000)))
    world.attach("A", far, monkeypatch, at_port(url, near, far))
    world.define("t", *FETCH)
    assert world.run("t")["parcels"] == {"Done": 1}
    assert world.path("B", "/exp/big").read_bytes() == content
    assert relay.down < 1.15 * len(content)


def test_a_server_without_ranges_is_read_in_one_piece(webdav, running, opened):
    def ignore_ranges(request, pass_on):
        request.headers.pop("Range", None)
        return pass_on()

    storage = opened(webdav.through(running(Front(webdav.port, ignore_ranges))))
    put(storage, "/a", LARGE)
    assert b"".join(storage.read("/a", len(LARGE))) == LARGE


def test_a_small_file_takes_few_requests(world, monkeypatch, webdav, running):
    world.attach("A", webdav.through(front := running(Front(webdav.port))), monkeypatch)
    lfns = world.fill(100)
    world.define("t", packer=COPY)
    world.run("t")
    about_files = [one for one in front.requests if re.search(r"/raw/1/.", one.path) and one.method != "HEAD"]
    assert (len(about_files), sum(one.method == "MKCOL" for one in front.requests)) == (5 * len(lfns), 4)


def test_a_busy_server_is_given_fewer_files_and_no_file_is_charged(world, monkeypatch, webdav, running):
    room, refused = threading.Semaphore(4), []

    def four_at_once(request, pass_on):
        if not room.acquire(blocking=False):
            refused.append(request)
            return Answer(random.choice([429, 503]))
        try:
            return pass_on()
        finally:
            room.release()

    url = world.attach("A", webdav.through(running(Front(webdav.port, four_at_once))), monkeypatch)
    world.configure(backend={"max_attempts": 1, "retry_delay": "0.1s"})
    lfns = world.fill(200)
    world.define("t", packer=COPY)
    assert world.run("t")["parcels"] == {"Done": 2}
    assert refused
    assert [webdav.path(url, lfn).read_bytes() for lfn in lfns] == [content_of(lfn) for lfn in lfns]


def redirecting_to(port):
    return lambda request, _=None: Answer(307, {"Location": f"http://localhost:{port}{request.path}"})


def redirector(port):
    return Front(0, redirecting_to(port), redirecting_to(port))


def test_a_server_that_asks_for_the_body_and_then_redirects_costs_one_attempt(world, monkeypatch, webdav, running):
    second = running(Front(0, redirecting_to(webdav.port)))
    door = webdav.through(running(Front(0, redirecting_to(second.port)))).with_extras(redirect_hosts="localhost")
    url, lfn = world.attach("A", door, monkeypatch), world.write("BUFFER", "/exp/large", LARGE)
    world.define("t", packer=COPY)
    assert world.run("t")["parcels"] == {"Done": 1}
    assert [path.read_bytes() for path in webdav.path(url, lfn).parent.iterdir()] == [LARGE]


@pytest.mark.parametrize("content", [b"small", LARGE], ids=["small", "large"])
def test_redirected_writes_are_followed_through_several_hosts(webdav, running, opened, content):
    second = running(redirector(webdav.port))
    door = webdav.through(running(redirector(second.port)))
    storage = opened(door.with_extras(redirect_hosts="*.example.org, localhost"), url := door.new_url())
    for lfn in ("/d/a", "/d/b"):
        put(storage, lfn, content)
    storage.delete("/d/a")
    assert [path.read_bytes() for path in webdav.path(url, "/d").iterdir()] == [content]


def test_credentials_do_not_follow_a_redirect_to_a_stranger(webdav, running, opened):
    stranger = running(Front(webdav.port))
    with pytest.raises(StorageError, match="redirects to localhost") as failure:
        opened(webdav.through(running(Front(0, redirecting_to(stranger.port)))))
    assert failure.value.outage
    assert ["Authorization" in one.headers for one in stranger.requests] == [False]


@pytest.mark.parametrize(
    ("url", "is_given"),
    [("https://door/a", True), ("https://DOOR:443/a", True), ("https://door:8443/a", False), ("http://pool/a", False)],
)
def test_a_default_port_is_the_same_server_and_a_trusted_host_still_needs_tls(tmp_path, url, is_given):
    storage = open_storage(tmp_path, "davs://door:443/data", Credentials("", extra={"redirect_hosts": ["pool"]}))
    assert storage._http._may_authorize(url) == is_given


@pytest.mark.parametrize("kind", ["webdav", "xrootd", "s3"])
def test_a_draft_that_is_discarded_during_an_outage_gives_back_its_memory_and_threads(request, opened, kind):
    storage = opened(request.getfixturevalue(kind))
    spare, threads = background._spare_memory._value, threading.active_count()
    draft = storage.draft("/a", new_id(), len(LARGE))
    for _ in range(18):
        draft.write(LARGE[:BLOCK])
    with pytest.raises(StorageError), storage._errors("look at"):
        raise TimeoutError
    draft.discard()
    wait_for(lambda: background._spare_memory._value == spare and threading.active_count() <= threads, 30)


def test_a_file_that_is_listed_without_a_size_is_too_young_to_feed(world, monkeypatch, webdav, running, opened):
    being_written = [rb"<(\w+:)getcontentlength>7</\w+:getcontentlength>"]

    def hide_size(request, pass_on):
        answer = pass_on()
        return answer._replace(body=re.sub(being_written[0], b"", answer.body)) if being_written else answer

    far = webdav.through(running(Front(webdav.port, hide_size)))
    storage = opened(webdav, url := webdav.new_url())
    put(storage, "/exp/growing", b"7 bytes"), put(storage, "/exp/whole", b"all")
    world.attach("A", far, monkeypatch, at_port(url, webdav, far))
    world.define("t", *FETCH)
    assert (world.run("t")["status"], world.held("B")) == ("Active", ["/exp/whole"])
    being_written.clear()
    assert (world.run("t")["status"], world.held("B")) == ("Completed", ["/exp/growing", "/exp/whole"])


# S3


@pytest.mark.parametrize("status", [400, 403])
def test_an_expired_key_is_an_outage_that_names_the_credentials(s3, running, opened, status):
    def expired(request, _):
        return Answer(status, body=b"" if request.method == "HEAD" else b"<Error><Code>ExpiredToken</Code></Error>")

    with pytest.raises(StorageError, match=r"the credentials for SE .*ExpiredToken") as failure:
        opened(s3.through(running(Front(s3.port, expired)))).look("/a")
    assert failure.value.outage


def test_one_forbidden_object_is_that_file_s_own_fault(s3, running, opened):
    front = Front(s3.port, lambda request, pass_on: Answer(403) if request.method == "HEAD" else pass_on())
    with pytest.raises(StorageError) as failure:
        opened(s3.through(running(front))).look("/a")
    assert failure.value.permanent


def test_a_part_that_fails_is_sent_again(s3, running, opened):
    statuses = [500, 503]

    def fail_a_part(request, pass_on):
        return Answer(statuses.pop()) if statuses and "partNumber=2" in request.path else pass_on()

    put(storage := opened(s3.through(front := running(Front(s3.port, fail_a_part)))), "/a", LARGE)
    assert b"".join(storage.read("/a")) == LARGE
    assert sorted(re.findall(r"partNumber=(\d)", " ".join(one.path for one in front.requests))) == list("12223")


def test_a_server_without_conditional_writes_has_a_way_round(s3, running, opened):
    front = Front(s3.port, lambda request, pass_on: Answer(501) if "If-None-Match" in request.headers else pass_on())
    far = s3.through(running(front))
    with pytest.raises(StorageError, match="conditional_writes: false"):
        put(opened(far), "/a")
    put(storage := opened(far.with_extras(conditional_writes=False)), "/a", b"first")
    with pytest.raises(StorageError, match="a file appeared"):
        put(storage, "/a", b"second")
    assert b"".join(storage.read("/a")) == b"first"


def test_doctor_and_space_tell_of_a_bucket_that_keeps_versions(world, monkeypatch, s3, opened):
    client = opened(s3).bucket.client
    client.create_bucket(Bucket="versioned")
    client.put_bucket_versioning(Bucket="versioned", VersioningConfiguration={"Status": "Enabled"})
    world.attach("A", s3, monkeypatch, "s3://versioned/a")
    world.attach("B", s3, monkeypatch)
    for command in ("doctor", "space"):
        assert re.findall(r"bucket of (\w+) keeps old versions", world.cli(command, "--json").out) == ["A"]


# XRootD


def test_a_cluster_is_listed_whole_or_not_at_all(xrootd_cluster, opened, tmp_path):
    url, (first, second) = xrootd_cluster.new_url(), xrootd_cluster.parts
    for member, name in ((first, "only/1"), (first, "both/2"), (second, "both/3")):
        member.path(url, name).parent.mkdir(parents=True, exist_ok=True)
        member.path(url, name).write_text(name)
    storage = open_storage(tmp_path, url, Credentials(""))
    assert names(storage) == ["/both/2", "/both/3", "/only/1"]
    door = open_storage(tmp_path, http_door(replace(xrootd_cluster, url=url)).url, Credentials(""))
    with pytest.raises(StorageError, match="would list only one of its data servers"):
        names(door)
    assert b"".join(door.read("/both/3")) == b"both/3"

    second.server.stop()
    try:
        with pytest.raises(StorageError, match="listings are incomplete") as failure:
            names(storage)
        assert failure.value.outage
    finally:
        second.server.start()
        wait_for_data_servers(xrootd_cluster)


def test_a_file_that_the_redirector_remembers_and_no_data_server_has_is_absent(xrootd_cluster, tmp_path):
    url, member = xrootd_cluster.new_url(), xrootd_cluster.parts[0]
    storage = open_storage(tmp_path, url, Credentials(""))
    for name in ("looked-at", "hidden", "deleted", "read"):
        member.path(url, name).parent.mkdir(parents=True, exist_ok=True)
        member.path(url, name).write_text(name)
        stat = storage.look(f"/{name}")
        assert stat
        member.path(url, name).unlink()
    assert storage.look("/looked-at") is None
    storage.delete_if("/hidden", stat, new_id(), lambda: None)
    storage.delete("/deleted")
    with pytest.raises(StorageError) as failure:
        list(storage.read("/read"))
    assert not failure.value.outage


def test_a_redirector_s_http_door_takes_uploads(xrootd_cluster, opened):
    storage = opened(http_door(xrootd_cluster))
    for lfn, content in (("/small", b"small"), ("/large", LARGE)):
        put(storage, lfn, content)
        assert b"".join(storage.read(lfn, len(content))) == content


@pytest.mark.parametrize("kind", ["xrootd_tls", "xrootd_https"])
@pytest.mark.parametrize("named_by", ["connection", "environment"])
def test_a_token_file_is_read_again_when_it_changes(request, tmp_path, monkeypatch, opened, kind, named_by):
    server, file = request.getfixturevalue(kind), tmp_path / "token"
    put(opened(server, url := server.new_url()), "/a")
    file.touch(0o600)
    file.write_text(server.reader.password + "\n")
    extra = server.writer.extra | ({"token_file": str(file)} if named_by == "connection" else {})
    monkeypatch.setenv("BEARER_TOKEN_FILE", "elsewhere" if named_by == "connection" else str(file))
    storage = open_storage(tmp_path, url, Credentials("", extra=extra))
    with pytest.raises(StorageError) as refusal:
        storage.delete("/a")
    assert server.reader.password[-20:] not in str(refusal.value)
    file.write_text(server.writer.password + "\n")
    storage.delete("/a")
    assert names(storage) == []
    file.unlink()
    with pytest.raises(StorageError, match=r"the credentials for SE .*No such file"):
        storage.look("/a")


def test_the_environment_s_token_is_never_sent_in_the_clear(webdav, running, tmp_path, monkeypatch):
    (tmp_path / "token").write_text("secret")
    monkeypatch.setenv("BEARER_TOKEN_FILE", str(tmp_path / "token"))
    front = running(Front(webdav.port))
    with pytest.raises(StorageError, match="credentials"):
        open_storage(tmp_path, webdav.through(front).new_url(), Credentials("")).look("/a")
    assert ["Authorization" in one.headers for one in front.requests] == [False]


def test_an_eos_token_goes_bare_and_unencoded(tmp_path):
    storage = open_storage(tmp_path, "root://127.0.0.1:1//eos", Credentials("", password="zteos64:MDAw-_%3d="))
    assert storage._address("/eos/a").endswith("&authz=zteos64:MDAw-_%3d=")


@pytest.mark.parametrize("number", [3014, 3024, 3030, 3034])
def test_xrootd_s_errors_that_are_no_file_s_fault_are_outages(xrootd, opened, number):
    storage, status = opened(xrootd), SimpleNamespace(ok=False, code=400, errno=number, message="no")
    storage._fs = SimpleNamespace(stat=lambda *_, **__: (status, None))
    with pytest.raises(StorageError) as failure:
        storage.look("/a")
    assert failure.value.outage


def test_a_mount_that_has_lost_its_server_is_an_outage(tmp_path, monkeypatch):
    inject(monkeypatch, Directory, "_stat", failing(OSError(errno.ENOTCONN, "Transport endpoint is not connected")))
    with pytest.raises(StorageError) as failure:
        open_storage(tmp_path, str(tmp_path), Credentials("")).look("/a")
    assert failure.value.outage


# SFTP


def test_sftp_refuses_a_host_key_that_is_unknown_or_has_changed(sftp, opened, tmp_path):
    other_key = (sftp.folder.parent / "reader.pub").read_text()
    for line in ("", f"[127.0.0.1]:{sftp.port} {other_key}"):
        (tmp_path / "known_hosts").write_text(line)
        with pytest.raises(StorageError, match="host key of SE is unknown or has changed"):
            opened(sftp.with_extras(known_hosts=str(tmp_path / "known_hosts")))


def test_sftp_moves_many_files_at_once_and_outlives_its_connections(world, monkeypatch, sftp, opened):
    url = world.attach("A", sftp, monkeypatch)
    lfns = world.fill(60, directory="[raw]")
    world.define("t")
    assert world.run("t")["parcels"] == {"Done": 1}
    storage = opened(sftp, url)
    for session in sftp.server.process.children(recursive=True):
        session.kill()
    assert b"".join(storage.read(lfns[0])) == content_of(lfns[0])
    assert (names(storage), bool(storage.read_id()), len(storage._idle) > 0) == (lfns, True, True)
