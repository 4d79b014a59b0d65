"""What dCache, EOS, Amazon's S3 and WLCG tokens do differently from the servers that we can run."""

import errno
import hashlib
import io
import json
import os
import stat
from dataclasses import replace
from datetime import timedelta
from unittest import mock

import fsspec
import pytest

from parcelflow.model.files import Place
from parcelflow.protocols.directory import Directory
from parcelflow.protocols.primitives import BLOCK
from parcelflow.service.running import cycle
from parcelflow.transfer.landing import Landing
from tests.protocols.test_awkward_servers import FETCH, LARGE
from tests.protocols.test_protocols import open_storage, put
from tests.servers.front import Answer, Front
from tests.servers.relay import Relay
from tests.servers.xrootd_servers import http_door
from tests.tape.conftest import DISTRIBUTE
from tests.world import CHECKOUT, COPY, content_of, wait_for

TO_TAPE = "{type: place, copy: [{to: TAPE}]}"


def on_a_server(test):
    return pytest.mark.services(pytest.mark.xdist_group("storage")(test))


def requests_to(site, method, about="/exp/"):
    return [one for one in site.library.front.requests if one.method == method and about in one.path]


@on_a_server
@pytest.mark.parametrize(("most", "calls"), [(500, [500, 1]), (200, [125, 125, 125, 125, 1])])
def test_dcache_is_asked_for_as_many_files_as_it_takes(dcache_tape, most, calls):
    site, world = dcache_tape, dcache_tape.world
    lfns, site.api.most_paths = [f"/exp/{number:03}" for number in range(501)], most
    (folder := site.library.disk / site.root[1:] / "exp").mkdir(parents=True)
    for lfn in lfns:
        (folder / lfn[5:]).write_text(lfn)
    world.cli("scan", "TAPE")
    site.write_out()
    site.stage(lfns)
    world.run("stage")
    assert [*map(len, site.calls("recall"))] == calls


@on_a_server
def test_eos_names_are_decoded(world, monkeypatch, eos):
    url = world.attach("A", eos, monkeypatch)
    for lfn in (lfns := ["/exp/a+b", "/exp/run=7/é %41"]):
        eos.path(url, lfn).parent.mkdir(parents=True, exist_ok=True)
        eos.path(url, lfn).write_text(lfn)
    world.define("t", *FETCH)
    assert (world.run("t")["status"], world.held("B")) == ("Completed", lfns)


@on_a_server
def test_a_token_that_may_only_create_writes_a_large_file(xrootd_https, opened, tmp_path):
    opened(xrootd_https, url := xrootd_https.new_url())
    creator = open_storage(tmp_path, url, replace(xrootd_https.creator, extra=xrootd_https.writer.extra))
    put(creator, "/d/large", LARGE)
    assert xrootd_https.path(url, "/d/large").read_bytes() == LARGE


@on_a_server
def test_dcache_s_door_never_gets_the_bytes_of_a_large_file(dcache, opened):
    put(opened(dcache), "/large", LARGE)
    at_door, at_pool = (
        [len(one.body) for one in front.requests if one.method == "PUT"]
        for front in (dcache.habits.door, dcache.habits.pool)
    )
    assert (at_door, at_pool) == ([0], [len(LARGE)])


@on_a_server
def test_a_long_token_makes_prepare_take_fewer_paths(xrootd_prepare, monkeypatch):
    lfns = [f"/exp/{number:04}" for number in range(1000)]
    monkeypatch.setenv("AIRFLOW_CONN_TAPE", json.dumps({"conn_type": "generic", "password": "t" * 2200}))
    with xrootd_prepare.world.runtime() as runtime:
        (storage := runtime.storages["TAPE"]).create_root()
        assert storage.tape.recall(lfns)[0] == lfns[:250]
    wait_for(lambda: xrootd_prepare.pending() == lfns[:250])


@on_a_server
def test_a_failed_migration_is_shown_until_it_is_over(eos_tape):
    site, world = eos_tape, eos_tape.world
    lfn, _ = world.fill(2)
    world.define("t", packer=DISTRIBUTE)
    world.run("t")
    site.api.errors[site.root + lfn] = "no tape pool for this storage class"
    for command_ in (["doctor"], ["run", "t"], ["alarms"]):
        assert "no tape pool" in world.cli(*command_, *["--json"] * (command_[0] != "run"), code=1).out
    assert "no tape pool" in world.cli("why", lfn).out
    site.api.errors.clear()
    site.write_out()
    assert world.run("t")["status"] == "Completed"
    assert "no tape pool" not in world.cli("why", lfn).out + world.cli("doctor").out


@on_a_server
def test_eos_is_never_sent_a_release_twice(eos_tape):
    site, world = eos_tape, eos_tape.world
    site.stage(lfns := site.archive(2))
    world.run("stage")
    site.api.pins.update(paths := [site.root + lfn for lfn in lfns])  # somebody else has recalled them too
    site.library.finish_recalls()
    answer = site.api._answer
    site.api._answer = lambda method, resource, body: (answer(method, resource, body), None)[resource[0] == "release"]
    for _ in range(3):  # no reply to a release arrives
        world.attempt("run", "stage")
    assert (world.held("A"), [site.api.pins[path] for path in paths]) == (lfns, [1, 1])


@on_a_server
def test_an_archived_intelligent_tiering_object_is_restored(amazon_tape):
    site, world = amazon_tape, amazon_tape.world
    site.set(storage_class="INTELLIGENT_TIERING")
    (lfn,) = site.archive(1)
    site.library.archived.add(site.root + lfn)
    site.stage([lfn])
    assert (world.run("stage")["inputs"], site.place(lfn)) == ({"Unassigned": 1}, "tape")
    site.library.finish_recalls()
    assert (world.run("stage")["inputs"], world.read("A", lfn)) == ({"Processed": 1}, content_of(lfn))


@on_a_server
@pytest.mark.parametrize("kms", [False, True])
@pytest.mark.parametrize("size", [1000, 9 * BLOCK])
def test_a_cold_object_whose_reply_was_lost_is_known_for_ours(amazon_tape, kms, size):
    site, world, lost = amazon_tape, amazon_tape.world, []
    site.library.kms, meddle = kms, site.library.front.meddle

    def lose_the_first(request, pass_on):
        answer, is_last = meddle(request, pass_on), "If-None-Match" in request.headers and "/exp/" in request.path
        return lost.append(request) if is_last and not lost else answer

    site.library.front.meddle = lose_the_first
    (lfn,) = world.fill(1, size=size)
    world.define("t", packer=DISTRIBUTE)
    assert (world.run("t")["parcels"].keys(), world.states(lfn), len(lost)) == ({"Done"}, {"TAPE": "Good"}, 1)


@on_a_server
@pytest.mark.parametrize(("kms", "size"), [(True, 1000), (False, 17 * BLOCK)])
def test_a_cold_object_that_a_dead_worker_wrote_is_taken_on(amazon_tape, monkeypatch, kms, size):
    site, world = amazon_tape, amazon_tape.world
    site.library.kms, (lfn,) = kms, world.fill(1, size=size)
    world.define("t", packer=TO_TAPE)
    with monkeypatch.context() as patch, world.runtime() as runtime:
        patch.setattr(Landing, "register", mock.Mock(side_effect=SystemError))
        with pytest.raises(SystemError):
            list(cycle.run(runtime, "t"))
    assert (world.run("t")["status"], world.states(lfn)["TAPE"], site.calls("recall")) == ("Completed", "Good", [])


@on_a_server
@pytest.mark.parametrize("kms", [False, True])
def test_a_cold_stranger_of_the_same_size_is_not_taken_on_whatever_its_metadata_says(amazon_tape, kms):
    world, (lfn,) = amazon_tape.world, amazon_tape.world.fill(1)
    amazon_tape.library.kms = kms
    metadata = {"parcelflow-sha256": hashlib.sha256(content_of(lfn)).hexdigest(), "parcelflow-attempt": "0" * 32}
    with world.runtime() as runtime:
        stranger = {"Body": io.BytesIO(b"x" * 1000), "StorageClass": "GLACIER", "Metadata": metadata}
        runtime.storages["TAPE"].bucket.call("put_object", Key=amazon_tape.root[1:] + lfn, **stranger)
    world.define("t", packer=DISTRIBUTE)
    assert (world.run("t", code=1)["inputs"], world.held("BUFFER")) == ({"Problematic": 1}, [lfn])


@on_a_server
def test_restores_are_polled_with_a_listing(amazon_tape):
    site, world = amazon_tape, amazon_tape.world
    site.stage(lfns := site.archive(40))
    world.run("stage")
    site.library.front.requests.clear()
    assert (world.run("stage")["inputs"], requests_to(site, "HEAD")) == ({"Unassigned": 40}, [])
    site.library.finish_recalls()
    assert (world.run("stage")["inputs"], world.held("A")) == ({"Processed": 40}, lfns)


@on_a_server
@pytest.mark.parametrize("kms", [False, True])
def test_a_copy_between_buckets_writes_a_cold_object_once(amazon_tape, monkeypatch, kms):
    site, world = amazon_tape, amazon_tape.world
    site.library.kms = kms
    world.attach("A", site.library.server.through(site.library.front), monkeypatch, third_party=True)
    world.configure(TAPE={"third_party": True})
    (lfn,) = world.fill(1)
    world.define("first"), world.run("first")
    world.define("t", "{type: catalogue}", TO_TAPE)
    assert world.run("t")["status"] == "Completed"
    writes = [one for method in ("PUT", "DELETE") for one in requests_to(site, method, site.root + lfn)]
    assert ["x-amz-copy-source" in map(str.lower, one.headers) for one in writes] == [not kms]


@on_a_server
@pytest.mark.parametrize(
    ("storage_class", "size", "status"),
    [("STANDARD", 1000, "Completed"), ("GLACIER_IR", BLOCK, "Completed"), ("STANDARD", BLOCK, "Active")],
)
def test_only_an_object_that_a_lifecycle_rule_may_move_is_waited_for(amazon_tape, storage_class, size, status):
    amazon_tape.set(storage_class=storage_class)
    amazon_tape.world.fill(1, size=size)
    amazon_tape.world.define("t", packer=DISTRIBUTE)
    amazon_tape.world.run("t")
    assert amazon_tape.world.run("t")["status"] == status


@on_a_server
@pytest.mark.parametrize("issues_macaroons", [True, False])
def test_a_source_without_a_token_is_asked_for_a_macaroon(world, monkeypatch, xrootd, running, issues_macaroons):
    def issue(request, pass_on):
        if request.method != "POST":
            return pass_on()
        return Answer(200, body=b'{"macaroon": "MDAx"}') if issues_macaroons else Answer(405)

    door = http_door(xrootd)
    door = replace(door, writer=replace(door.writer, login="user", password="secret"))
    world.attach("A", door.through(source := running(Front(door.port, issue))), monkeypatch, third_party=True)
    world.attach("B", door.through(target := running(Front(door.port, issue))), monkeypatch, third_party=True)
    world.fill(1)
    world.define("first"), world.run("first")
    assert ("issues no macaroons" in world.attempt("doctor", "--json").out) != issues_macaroons
    world.define("t", "{type: catalogue}", "{type: place, copy: [{to: B}]}")
    world.attempt("run", "t")
    lent = {one.headers.get("TransferHeaderAuthorization") for one in target.requests if one.method == "COPY"}
    assert (lent, bool(source.requests)) == ({"Bearer MDAx" if issues_macaroons else None}, True)


@on_a_server
def test_uploads_that_share_a_rate_flow_in_small_parts(world, monkeypatch, webdav, running):
    world.attach("A", webdav.through(relay := running(Relay(webdav.port))), monkeypatch)
    world.configure(links=[{"from": "CERN", "to": "RAL", "rate": "800 kB/s"}, {"from": "RAL", "to": "CERN"}])
    world.fill(2, size=BLOCK + 1000)
    world.define("t", packer=COPY)
    world.run("t")
    assert max(size for _, size, way in relay.passed if way == "up") <= 200_000


@on_a_server
@pytest.mark.parametrize("kind", ["s3", "amazon", "webdav", "dcache", "eos", "sftp", "xrootd", "xrootd_http"])
def test_a_thorough_doctor_passes_a_good_server_and_leaves_nothing(world, monkeypatch, request, kind):
    world.attach("A", request.getfixturevalue(kind), monkeypatch)
    assert len(world.json("doctor", "--thorough", "--se", "A")) == 13
    with world.runtime() as runtime:
        storage = runtime.storages["A"]  # SeaweedFS lists an empty folder for a while
        left = [
            e.name for e in storage._list(storage._root) if not e.is_directory or storage.has_directory(f"/{e.name}")
        ]
    assert set(left) <= {".parcelflow-id"}


@on_a_server
def test_a_thorough_doctor_names_what_a_server_gets_wrong(world, monkeypatch, webdav, running):
    def mistaken(request, pass_on):
        answer = pass_on()
        return answer._replace(headers=answer.headers | {"Server": "XrootD/5"})

    world.attach("A", webdav.through(running(Front(webdav.port, mistaken))), monkeypatch, third_party=True)
    failed = {
        one["what"]: one["message"] for one in world.json("doctor", "--thorough", "--se", "A", code=1) if not one["ok"]
    }
    assert ("a b" in failed["A names"], "turn its checksums on" in failed["A checksums"]) == (True, True)


@on_a_server
def test_a_thorough_doctor_tries_third_party_copy(world, monkeypatch, xrootd, other_xrootd):
    for se, server in (("A", xrootd), ("B", other_xrootd)):
        world.attach(se, http_door(server), monkeypatch, third_party=True)
    world.cli("doctor", "--thorough", "--se", "A")
    findings = {one["what"]: one["message"] for one in world.json("doctor", "--thorough", "--se", "B")}
    assert findings["B third-party copy from A"] == "it works"


def test_a_thorough_doctor_leaves_a_directory_as_it_was_and_writes_to_no_closed_one(world):
    world.configure(B={"write": False})
    findings = {one["what"]: one["message"] for one in world.json("doctor", "--thorough", "--se", "A", "--se", "B")}
    assert (findings["A removal"], findings["B thorough"][:9]) == ("a file can be removed", "not tried")
    assert (os.listdir(world.root("A")), os.listdir(world.root("B"))) == ([".parcelflow-id"], [])
    assert "unknown storage element" in world.cli("doctor", "--se", "Z", code=2).err


@pytest.mark.parametrize(("is_refused", "status"), [(stat.S_ISDIR, {"Processed": 40}), (stat.S_ISREG, None)])
def test_a_file_system_may_refuse_to_sync_a_directory_but_not_a_file(world, monkeypatch, is_refused, status):
    def fsync(descriptor):
        if is_refused(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    lfns = world.fill(40)
    world.cli("doctor")
    monkeypatch.setattr(os, "fsync", fsync)
    world.define("t")
    world.attempt("run", "t")
    assert (world.held("BUFFER"), world.status("t")["inputs"] == status) == (([], True) if status else (lfns, False))


@pytest.mark.parametrize("number", [errno.EIO, errno.EACCES])
def test_a_disk_that_fails_for_a_moment_causes_no_recall(command, monkeypatch, number):
    world, read, failures = command.world, Directory._read, []
    lfns = world.seed(3, at="TAPE B")
    command.write_out()

    def failing(storage, path, *arguments):
        if storage.name == "B" and path.endswith(".raw") and failures.count(path) < 2:
            failures.append(path)
            raise OSError(number, os.strerror(number))
        return read(storage, path, *arguments)

    monkeypatch.setattr(Directory, "_read", failing)
    monkeypatch.setattr("parcelflow.transfer.journey._LEAST_DELAY_BEFORE_TAPE", timedelta(0))
    world.define("t", world.listing(lfns), COPY)
    assert (world.run("t")["status"], command.calls("recall")) == ("Completed", [])


def test_deep_archive_has_no_expedited_restores(world):
    tape = {"via": "s3", "storage_class": "DEEP_ARCHIVE", "tier": "Expedited"}
    world.configure(TAPE={"url": "s3://bucket", "tape": tape})
    assert "no Expedited restores" in world.cli("validate", code=2).err


@pytest.mark.parametrize("rest", ["", ',"9b2cf535f27731c974343645a3985328"', ',"false","GLACIER"', ',"STANDARD"'])
@pytest.mark.parametrize("version", ["", ',"v1","true","false"'])
def test_an_s3_inventory_needs_no_dates(world, version, rest):
    (world.folder / "inventory.csv").write_text(f'"bucket","exp/a"{version},"1000"{rest}\n')
    world.write("A", "/exp/a")
    world.cli("scan", "A", "--from", "inventory.csv")
    assert (world.json("why", "/exp/a")["size"], world.states("/exp/a")) == (1000, {"A": "Good"})


def test_the_file_system_takes_fsspec_s_options(world):
    (lfn,) = world.seed(1)
    files = fsspec.filesystem("parcelflow")
    with files.open(lfn, block_size="default", cache_type="blockcache", cache_options={"maxblocks": 3}) as file:
        assert (file.read(), file.cache.maxblocks) == (content_of(lfn), 3)


@pytest.mark.parametrize(
    ("flags", "place"),
    [
        ("(0x00000000)", Place.DISK),
        ("(0x00000009) exists archived, archive_id:1", Place.BOTH),
        ("(0x0000000b) exists dirty archived, archive_id:1", Place.DISK),
        ("(0x0000000d) released exists archived, archive_id:1", Place.TAPE),
        ("(0x00000049) exists archived lost_from_hsm, archive_id:1", Place.DISK),
        ("(0x0000004d) released exists archived lost_from_hsm, archive_id:1", Place.LOST),
    ],
)
def test_the_manual_s_program_for_lustre_reads_its_flags(world, monkeypatch, flags, place):
    helper = (CHECKOUT / "docs/examples/lustre-hsm.sh").read_text()
    for name, text in (("helper", helper), ("lfs", f'#!/bin/sh\necho "$2: {flags}"\n')):
        (world.folder / name).write_text(text)
        (world.folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(world.folder), prepend=os.pathsep)
    world.configure(TAPE={"tape": {"via": "command", "command": ["helper"]}})
    lfn = world.write("TAPE", "/exp/released lost *")
    with world.runtime() as runtime:
        assert runtime.storages["TAPE"].tape.place(lfn) is place
