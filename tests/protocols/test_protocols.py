"""What every kind of storage element must do."""

import os
import random
import zlib
from contextlib import suppress
from functools import partial

import pytest

from parcelflow.model.clock import new_id
from parcelflow.model.elements import Credentials, Element
from parcelflow.model.errors import StorageError
from parcelflow.protocols.primitives import BLOCK
from parcelflow.protocols.storages import Storages
from tests.servers.fixtures import on_service

S3, WEBDAV = ("s3", "amazon"), ("webdav", "dcache", "eos")
DOORS = ("xrootd_http", "xrootd_https")
XROOTD = ("xrootd", "xrootd_tls", "xrootd_cluster")
REMOTE = [on_service(kind, "storage") for kind in (*S3, *WEBDAV, "sftp", *XROOTD, *DOORS)]
AWKWARD = [
    "*",
    "[ab]",
    "a::b",
    "a b",
    "trailing ",
    "%41",
    "#1",
    "a+b&c=d",
    "é\u0301🍣",
    "~",
    "'\"<>",
    "x.gz",
    "a?b",
    "a\\b",
]
UNSPELLABLE = {
    **{kind: ["a\\b", "a?b", "#1"] for kind in WEBDAV},
    **{kind: ["a\\b"] for kind in S3},
    **{kind: ["a?b"] for kind in XROOTD},
    **{kind: ["a\\b", "a?b", "#1", "%41", "trailing ", "é\u0301🍣"] for kind in DOORS},
}


def open_storage(folder, url, credentials):
    return Storages({"SE": Element(url=url, conn_id="c")}, folder, lambda _: credentials)["SE"]


@pytest.fixture(params=["directory", "fsspec", *REMOTE])
def kind(request):
    return request.param


@pytest.fixture
def address(kind, request, tmp_path):
    if kind in ("directory", "fsspec"):
        return f"{'memory:/' if kind == 'fsspec' else ''}{tmp_path}/{new_id().hex()}", Credentials("")
    server = request.getfixturevalue(kind)
    return server.new_url(), server.writer


@pytest.fixture
def storage(tmp_path, address):
    storage = open_storage(tmp_path, *address)
    storage.create_root()
    yield storage
    storage.close()


def put(storage, lfn, content=b"content", size=None):
    draft = storage.draft(lfn, new_id(), len(content) if size is None else size)
    try:
        for start in range(0, len(content), BLOCK):
            draft.write(content[start : start + BLOCK])
        stat = draft.publish(zlib.adler32(content))
    except StorageError:
        draft.discard()
        raise
    storage.sync([lfn])
    return stat


def names(storage, **options):
    return [lfn for lfn, _ in storage.walk("/", **options)]


def test_awkward_names_name_one_file_each(storage, kind):
    lfns = [f"/d {name}/{name}" for name in AWKWARD if name not in UNSPELLABLE.get(kind, ())]
    bystanders = ["/d a/a", "/d A/A", "/d */x"]
    for lfn in lfns + bystanders:
        put(storage, lfn, lfn.encode())
    assert sorted(names(storage)) == sorted(lfns + bystanders)
    for lfn in lfns:
        assert b"".join(storage.read(lfn)) == lfn.encode()
        storage.delete(lfn)
    assert sorted(names(storage)) == sorted(bystanders)
    for name in UNSPELLABLE.get(kind, ()):
        with pytest.raises(StorageError) as refusal:
            put(storage, f"/{name}")
        assert refusal.value.permanent


@pytest.mark.parametrize("size", [0, 1, 8 * BLOCK, 17 * BLOCK + 1])
def test_empty_and_large_files_come_back_whole(storage, size):
    content = random.Random(size).randbytes(size)
    stat = put(storage, "/a/b/c", content)
    assert (stat.size, storage.look("/a/b/c")) == (size, stat)
    assert storage.checksum("/a/b/c") == (zlib.adler32(content), stat)
    assert list(storage.walk("/a")) == [("/a/b/c", stat)]
    for blocks in (list(storage.read("/a/b/c")), list(storage.read("/a/b/c", size))):
        assert (max(map(len, blocks), default=0) <= BLOCK, b"".join(blocks) == content) == (True, True)


def test_a_write_cut_short_never_gets_the_name(storage):
    with pytest.raises(StorageError):
        put(storage, "/a", b"half", size=8)
    assert (storage.look("/a"), names(storage)) == (None, [])


def test_a_dead_attempt_is_invisible_and_its_leftovers_are_cleared(storage, kind):
    def leftovers():
        if kind in S3:
            return storage._call("list_multipart_uploads", Prefix=storage._path("/d/")[1:]).get("Uploads", [])
        return storage._list(storage._path("/d"))

    draft = storage.draft("/d/a", attempt := new_id(), 10 * BLOCK)
    for _ in range(10):
        draft.write(bytes(BLOCK))
    draft._multipart.etags() if kind in S3 else draft._writer.close()  # as the worker's death would end it
    assert (len(leftovers()), storage.look("/d/a"), names(storage)) == (1, None, [])
    storage.clear_leftovers("/d/a", [attempt])
    assert leftovers() == []


def test_publishing_never_replaces_a_file(storage):
    put(storage, "/a", b"first")
    with pytest.raises(StorageError, match="a file appeared"):
        put(storage, "/a", b"second")
    assert b"".join(storage.read("/a")) == b"first"


def test_looks_and_listings_are_never_stale(storage, tmp_path, address):
    other = open_storage(tmp_path, *address)
    before = put(storage, "/d/old")
    assert (names(storage), storage.look("/d/new")) == (["/d/old"], None)
    put(other, "/d/new")
    other.delete("/d/old")
    assert (names(storage), storage.look("/d/old")) == (["/d/new"], None)
    put(other, "/d/old", b"other content")
    assert storage.look("/d/old").stamp != before.stamp


def test_a_walk_resumes_where_it_stopped(storage):
    for lfn in ("/a/1", "/a/b/2", "/a.b", "/a0/3", "/z"):
        put(storage, lfn)
    whole = names(storage)
    assert [names(storage, after=lfn) for lfn in whole] == [whole[index + 1 :] for index in range(5)]


def test_deleting_what_is_gone_succeeds_and_a_directory_is_never_deleted(storage):
    put(storage, "/d/a")
    storage.delete("/d/absent")
    with suppress(StorageError):
        storage.delete("/d")
    assert names(storage) == ["/d/a"]


@pytest.mark.parametrize("kind", REMOTE)
def test_a_denied_delete_is_an_error(storage, kind, request, tmp_path, address):
    put(storage, "/a")
    reader = open_storage(tmp_path, *request.getfixturevalue(kind).read_only(address[0]))
    with pytest.raises(StorageError, match=r"(?i)denied|forbidden|read.only|HTTP 500"):
        reader.delete("/a")
    assert reader.look("/a")


@pytest.mark.parametrize("kind", REMOTE)
def test_a_server_that_hangs_is_an_outage_not_an_absent_file(storage, kind, request, tmp_path, address):
    put(storage, "/a")
    element = Element.model_validate({"url": address[0], "conn_id": "c", "timeout": "1s"})
    impatient = Storages({"SE": element}, tmp_path, lambda _: address[1])["SE"]
    process = request.getfixturevalue(kind).server.process
    process.suspend()
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)  # until then, some of its threads may still answer
    try:
        for call in (partial(impatient.look, "/a"), partial(impatient.delete, "/absent")):
            with pytest.raises(StorageError) as failure:
                call()
            assert failure.value.outage
    finally:
        process.resume()


def test_an_id_is_written_once_and_is_no_file(storage):
    assert storage.read_id() is None
    storage.write_id(first := new_id())
    with pytest.raises(StorageError):
        storage.write_id(new_id())
    assert (storage.read_id(), names(storage)) == (first.hex(), [])


def test_a_file_that_is_set_aside_keeps_its_bytes_and_frees_its_name(storage):
    put(storage, "/d/a b", b"bad")
    storage.move_aside("/d/a b", aside := storage.aside_name("/d/a b", new_id()), storage.look("/d/a b"))
    put(storage, "/d/a b", b"good")
    assert (b"".join(storage.read(aside)), names(storage)) == (b"bad", ["/d/a b"])


def test_a_delete_that_is_no_longer_wanted_is_undone_where_files_can_be_renamed(storage, kind):
    put(storage, "/d/a")
    seen_meanwhile, (adler32, _) = [], storage.checksum("/d/a")

    def refuse():
        seen_meanwhile.append(storage.look("/d/a") is not None)
        raise LookupError

    with pytest.raises(LookupError):
        storage.delete_if("/d/a", storage.look("/d/a"), new_id(), refuse)
    assert (seen_meanwhile, names(storage)) == ([kind in S3], ["/d/a"])
    with pytest.raises(StorageError, match="changed"):
        storage.delete_if("/d/a", (stat := storage.look("/d/a"))._replace(stamp="0:"), new_id(), lambda: True)
    for _ in range(2):
        storage.delete_if("/d/a", stat, new_id(), lambda: None, adler32)
    assert names(storage) == []


def test_pruning_takes_empty_directories_and_never_a_file(storage, kind):
    for lfn in ("/a/b/c/1", "/a/2"):
        put(storage, lfn)
    storage.prune("/a/b/c")
    storage.delete("/a/b/c/1")
    storage.prune("/a/b/c")
    assert (names(storage), storage.has_directory("/a/b")) == (["/a/2"], kind in (*WEBDAV, *DOORS))


def test_any_part_of_a_file_can_be_read(storage):
    put(storage, "/parts", content := random.Random(0).randbytes(BLOCK + 100))
    for start, stop in ((0, 1), (5, 50), (BLOCK - 3, BLOCK + 3), (BLOCK, len(content))):
        assert storage.read_part("/parts", start, stop) == content[start:stop]
