"""Rules 15 and 16: a copy is believed as far as its evidence goes, and what somebody wrote is never discarded."""

import errno
import hashlib
import os
import shutil
import threading
import time
import zlib

import fsspec
import pytest

from parcelflow.core.steps.dispatch import transfer
from parcelflow.protocols.base import Storage
from parcelflow.protocols.directory import Directory
from parcelflow.protocols.drafts import hidden_name
from parcelflow.transfer.lease import Lease
from tests.servers.fixtures import on_service
from tests.tape.conftest import command  # noqa: F401
from tests.world import COPY, SCAN, content_of

FREE_BUFFER = "{type: place, free: {from: BUFFER}}"
MAINTAIN = "maintain: true"
ALWAYS = {"scrub": {"every": "0s"}}
BEFORE, CORRECTED = b"s1,12 s2,21", b"s1,21 s2,12"


def copied(world, packer=COPY, more=""):
    (lfn,) = world.fill(1)
    world.define("copy", packer=packer, more=more)
    world.run("copy")
    return lfn


def fail_to_read(monkeypatch, path):
    """A bad sector belongs to the inode, so a new file under the name can be read."""
    read, inode = Directory._read, path.stat().st_ino

    def failing(storage, name, *arguments):
        if os.path.exists(name) and os.stat(name).st_ino == inode:
            raise OSError(errno.EIO, "Input/output error")
        return read(storage, name, *arguments)

    monkeypatch.setattr(Directory, "_read", failing)


def rot_silently(monkeypatch, path):
    """Real rot changes no time, not even the change time."""
    read, inode = Directory._read, path.stat().st_ino

    def flipped(storage, name, *arguments):
        for block in read(storage, name, *arguments):
            yield bytes([block[0] ^ 1]) + block[1:] if os.stat(name).st_ino == inode else block

    monkeypatch.setattr(Directory, "_read", flipped)


def stage(world, lfn, code=0):
    world.define("stage", "{type: requests}", COPY)
    world.listing([lfn], "wanted.txt")
    world.cli("stage", "stage", "wanted.txt", "--id", "r")
    world.cli("run", "stage", code=code)


def test_a_copy_that_gives_eio_does_not_let_its_twin_go(world, monkeypatch):
    lfn = copied(world)
    world.configure(A=ALWAYS)
    fail_to_read(monkeypatch, world.path("A", lfn))
    world.cli("scrub", code=1)
    world.define("free", packer=FREE_BUFFER)
    world.attempt("run", "free")
    assert ("BUFFER" in world.where(lfn), world.states(lfn)["A"]) == (True, "Unreadable")


def test_a_policy_replaces_a_copy_that_gives_eio(world, monkeypatch):
    lfn = copied(world, more=MAINTAIN)
    world.configure(A=ALWAYS)
    fail_to_read(monkeypatch, world.path("A", lfn))
    world.cli("scrub", code=1)
    world.attempt("run", "copy")
    assert (world.read("A", lfn), len(world.aside("A"))) == (content_of(lfn), 1)
    assert world.states(lfn) == {"A": "Good", "BUFFER": "Good"}


@pytest.mark.parametrize("failures", [1, 3])
def test_nor_does_a_tape_copy_whose_recall_has_failed(command, failures):  # noqa: F811
    world = command.world
    lfn = copied(world, "{type: place, copy: [{to: TAPE}]}")
    command.write_out()
    world.configure(BUFFER={"read": False})
    command.stage([lfn])
    for _ in range(failures):
        world.run("stage")
        command.library.fail_recalls()
    world.attempt("run", "stage")
    world.configure(BUFFER={"read": True})
    world.define("free", world.listing([lfn]), FREE_BUFFER)
    world.attempt("run", "free")
    assert "BUFFER" in world.where(lfn)
    assert world.states(lfn)["TAPE"] == ("Good" if failures < 3 else "Unreadable")


@pytest.mark.parametrize(("days", "trust_for", "is_read"), [(400, None, True), (0, "0s", True), (400, "500d", False)])
def test_a_verification_that_is_too_old_is_repeated_before_a_removal(world, monkeypatch, days, trust_for, is_read):
    lfn = copied(world)
    world.configure(A={"trust_for": trust_for})
    rot_silently(monkeypatch, world.path("A", lfn))
    world.wait(days=days)
    world.define("free", packer=FREE_BUFFER)
    world.attempt("run", "free")
    assert world.states(lfn) == ({"A": "Corrupt", "BUFFER": "Good"} if is_read else {"A": "Good"})


def test_a_namesake_that_is_offline_is_compared_before_the_new_file_goes(command):  # noqa: F811
    world = command.world
    lfn = world.write("TAPE", "/exp/a", b"last year's")
    command.write_out()
    world.cli("scan", "TAPE")
    world.write("BUFFER", lfn, b"this year's")
    world.define("t", packer="{type: place, copy: [{to: TAPE}], free: {from: BUFFER}}")
    world.attempt("run", "t")
    assert ("BUFFER" in world.where(lfn), command.pending()) == (True, [lfn])
    command.library.finish_recalls()
    assert "its copies differ" in world.cli("run", "t", code=1).out
    assert world.path("BUFFER", lfn).read_bytes() == b"this year's"


@pytest.mark.parametrize("old_text", ["a stranger", "scanned", "verified", "our copy"])
def test_a_correction_with_the_same_adler32_is_not_deleted(world, old_text):
    assert zlib.adler32(BEFORE) == zlib.adler32(CORRECTED)
    lfn = world.write("BUFFER" if old_text == "our copy" else "A", "/exp/samples.csv", BEFORE, modified=1)
    if old_text == "our copy":
        world.define("first")
        world.run("first")
    elif old_text != "a stranger":
        world.cli("scan", "A", *["--checksums"] * (old_text == "verified"))
    world.write("BUFFER", lfn, CORRECTED)
    world.define("t")
    world.run("t", code=1)
    assert [world.path(se, lfn).read_bytes() for se in ("A", "BUFFER")] == [BEFORE, CORRECTED]


@pytest.mark.parametrize("kind", [on_service("webdav", "storage")])
def test_a_folder_that_is_a_link_into_the_source_is_found_out(world, monkeypatch, request, kind):
    server = request.getfixturevalue(kind)
    url = world.attach("DAV", server, monkeypatch)
    (lfn,) = world.seed(1, at="A")
    (root := server.folder / url.split("/", 3)[3]).mkdir(parents=True, exist_ok=True)
    world.cli("doctor")
    (root / "exp").symlink_to(world.path("A", "/exp"))
    world.define("t", world.listing([lfn]), "{type: place, copy: [{to: DAV}], free: {from: A}}")
    assert "the copies at DAV, A are names for one file" in world.cli("run", "t", code=1).out
    assert world.held("A") == [lfn]


def test_a_worker_whose_connection_has_dropped_deletes_nothing_when_it_wakes(world, monkeypatch):
    (lfn,) = world.seed(1, at="A B")
    feeder = world.listing([lfn])
    stalled, wake, move, hold_lock = threading.Event(), threading.Event(), Directory._move, Lease._hold_lock
    leases = []

    def stall(storage, *arguments):
        if not stalled.is_set():
            leases[0]._locks.close()  # with the connection goes the lock that says that the worker is alive
            stalled.set()
            assert wake.wait(60)
        move(storage, *arguments)

    def note(lease):
        leases.append(lease)
        hold_lock(lease)

    monkeypatch.setattr(Directory, "_move", stall)
    monkeypatch.setattr(Lease, "_hold_lock", note)
    monkeypatch.setattr(Lease, "_beat", lambda _: None)
    world.define("off_a", feeder, "{type: place, free: {from: A}}")
    world.define("back", feeder, "{type: place, copy: [{to: A}], free: {from: B}}")
    world.run("off_a", "--steps", "feed,pack,dispatch")

    def work():
        with world.runtime() as runtime:
            transfer(runtime, "off_a")

    (worker := threading.Thread(target=work)).start()
    assert stalled.wait(60)
    assert [world.run(name)["status"] for name in ("off_a", "back")] == ["Completed"] * 2
    wake.set()
    worker.join()
    assert (world.held("A"), world.read("A", lfn)) == ([lfn], content_of(lfn))


@pytest.mark.parametrize("se", ["A", "BUFFER"])
@pytest.mark.parametrize("modified", [None, 1], ids=["edited", "cp -p"])
def test_a_policy_does_not_revert_an_edit_of_the_same_length(world, se, modified):
    lfn = copied(world, "{type: place, copy: [{to: [BUFFER, A]}]}", MAINTAIN)
    world.configure(**{se: ALWAYS})
    world.write(se, lfn, b"e" * 1000, modified)
    world.cli("scrub", code=1)
    world.run("copy", code=1)
    assert (world.read(se, lfn), world.aside(se), world.states(lfn)[se]) == (b"e" * 1000, [], "Conflicting")


@pytest.mark.parametrize("size", [5, 1000])
def test_staging_does_not_revert_an_original_that_its_owner_has_rewritten(world, size):
    (lfn,) = world.fill(1, at="A")
    world.define("copy", SCAN.replace("BUFFER", "A"), "{type: place, copy: [{to: B}]}")
    world.run("copy")
    world.write("A", lfn, b"e" * size, modified=2)
    stage(world, lfn, code=1)
    assert (world.read("A", lfn), world.aside("A")) == (b"e" * size, [])
    assert not world.json("status", "stage", "--id", "r")["ready"]


@pytest.mark.parametrize("keeps_its_date", [True, False])
def test_a_reader_gets_the_good_copy_when_the_nearest_has_been_overwritten(world, keeps_its_date):
    lfn = copied(world)
    world.rot("A", lfn) if keeps_its_date else world.write("A", lfn, b"x" * 1000)
    with fsspec.open(f"parcelflow://{lfn}") as file:
        file.seek(500)
        assert file.read(10) == content_of(lfn)[500:510]
    assert world.states(lfn)["A"] == ("Corrupt" if keeps_its_date else "Conflicting")


def test_staging_gives_the_good_bytes_where_a_copy_has_rotted(world):
    lfn = copied(world)
    world.rot("A", lfn)
    stage(world, lfn)
    assert (world.read("A", lfn), world.json("status", "stage", "--id", "r")["ready"]) == (content_of(lfn), True)


@pytest.mark.parametrize("block_size", [100, 2000])
def test_a_file_that_is_read_from_start_to_end_is_checksummed(world, monkeypatch, block_size):
    lfn = copied(world)
    part = Directory.read_part
    monkeypatch.setattr(
        Directory, "read_part", lambda se, *span: bytes(len(part(se, *span))) if se.name == "A" else part(se, *span)
    )
    with fsspec.filesystem("parcelflow").open(lfn, block_size=block_size) as file:
        if block_size < 1000:
            with pytest.raises(OSError, match="corrupt"):
                list(iter(lambda: file.read(50), b""))
        else:
            assert file.read() == content_of(lfn)
    assert world.states(lfn)["A"] == "Corrupt"


def test_an_open_reader_follows_its_file(world):
    (lfn,) = world.seed(1)
    with fsspec.filesystem("parcelflow").open(lfn, cache_type="none") as file:
        start = file.read(10)
        world.define("t")
        assert (world.run("t")["status"], world.where(lfn)) == ("Completed", {"A"})
        assert start + file.read() == content_of(lfn)


@pytest.mark.parametrize("kind", ["md5", "sha256"])
@pytest.mark.parametrize("shape", ["lfn,{kind}\n{lfn},{digest}", "{digest}  .{lfn}", "{KIND} ({lfn}) = {digest}"])
@pytest.mark.parametrize("at", ["BUFFER", "BUFFER A"])
def test_a_list_s_digest_is_checked(world, kind, shape, at):
    good, bad = world.seed(2, at=at)
    digest = hashlib.new(kind, content_of(good)).hexdigest()
    lines = (shape.format(kind=kind, KIND=kind.upper(), lfn=lfn, digest=digest) for lfn in (good, bad))
    (world.folder / "list").write_text("\n".join(lines))
    world.define("t", "{type: list, path: list}")
    (cause,) = world.run("t", code=1)["quarantine"]
    assert (cause["cause"], world.held("BUFFER")) == ("the list's checksum is not the catalogue's", [bad])
    assert world.held("A") == ([good, bad] if "A" in at.split() else [good])


def test_a_copy_that_a_dump_lists_is_looked_at_before_it_meets_a_goal(world):
    lfns = world.fill(6, at="BUFFER A")
    (world.folder / "dump").write_text("lfn,size\n" + "".join(f"{lfn},1000\n" for lfn in lfns))
    world.cli("scan", "A", "--from", "dump")
    world.path("A", lfns[3]).unlink()
    world.define("t", packer=COPY)
    assert (world.run("t")["status"], world.held("A")) == ("Completed", lfns)


@pytest.mark.parametrize("options", [(), ("--checksums",)])
def test_a_scanned_copy_is_compared_before_it_meets_a_goal(world, options):
    (lfn,) = world.seed(1)
    world.write("A", lfn, bytes(1000))
    world.cli("scan", "A", *options)
    world.define("t", world.listing([lfn]), COPY)
    assert "its copies differ" in world.run("t", code=1)["quarantine"][0]["cause"]


def test_a_dump_that_a_spreadsheet_has_saved_is_read(world):
    lfn = world.write("A", "/exp/a", b"abc")
    (world.folder / "dump").write_text(f"path,size\n{lfn},3.0\nTotal,3.0\n")
    world.cli("scan", "A", "--from", "dump")
    assert (world.cli("ls").out.split(), world.json("why", lfn)["size"]) == ([lfn], 3)


def test_a_dangling_link_is_no_copy(world):
    lfn = copied(world, more=MAINTAIN)
    world.configure(A=ALWAYS)
    world.path("A", lfn).unlink()
    world.path("A", lfn).symlink_to("nowhere")
    world.cli("scrub", code=1)
    for _ in range(2):
        assert not world.run("copy", code=1)["health"]["healthy"]
        world.attempt("scrub")
    assert world.states(lfn)["A"] == "Lost"


@pytest.mark.parametrize("is_tape_right", [True, False])
def test_a_tape_is_not_condemned_for_its_disk_cache(command, is_tape_right):  # noqa: F811
    world, (lfn,) = command.world, command.world.fill(1)
    world.define("archive", packer="{type: place, copy: [{to: TAPE}], free: {from: BUFFER}}")
    world.run("archive")
    if not is_tape_right:
        world.rot("TAPE", lfn)
    command.library.migrate(command.root)
    world.path("BUFFER", lfn).unlink()
    world.rot("TAPE", lfn)
    world.cli("check", "--se", "TAPE", "--checksums", code=1)
    command.library.evict(command.root)
    command.stage([lfn])
    world.attempt("run", "stage")
    command.library.finish_recalls()
    world.attempt("run", "stage")
    assert world.states(lfn)["TAPE"] == ("Good" if is_tape_right else "Corrupt")
    assert world.held("A") == [lfn] * is_tape_right


def test_a_file_that_nobody_has_read_is_what_it_is_now(world):
    (lfn,) = world.seed(1)
    os.utime(world.path("BUFFER", lfn), (5, 5))
    world.cli("check", "--storage", "--checksums")
    world.cli("get", lfn, "--to", "mine")
    assert (world.folder / "mine/0000.raw").read_bytes() == content_of(lfn)


def test_a_copy_that_is_known_to_be_corrupt_is_trusted_only_with_a_further_flag(world):
    lfn = copied(world)
    world.rot("A", lfn)
    world.listing([lfn])
    assert "--even-if-corrupt" in world.cli("resolve", "list.txt", "--trust", "A", code=1).out
    assert world.states(lfn)["BUFFER"] == "Good"
    world.cli("resolve", "list.txt", "--trust", "A", "--even-if-corrupt")
    assert world.states(lfn) == {"A": "Good", "BUFFER": "Corrupt"}


@pytest.mark.parametrize("is_rewritten", [False, True])
def test_a_ruling_against_a_rotten_copy_does_not_forget_the_rot(world, is_rewritten):
    lfn = copied(world)
    world.rot("A", lfn)
    if is_rewritten:
        world.write("BUFFER", lfn, b"corrected")
    world.listing([lfn])
    world.attempt("resolve", "list.txt", "--trust", "BUFFER")
    assert world.states(lfn) == {"BUFFER": "Good", "A": "Corrupt"}
    assert "--even-if-corrupt" in world.cli("resolve", "list.txt", "--trust", "A", code=1).out


@pytest.mark.parametrize("kind", [on_service("moto", "storage")])
def test_a_corrupt_object_with_a_very_long_name_is_repaired(world, monkeypatch, request, kind):
    world.attach("S3", request.getfixturevalue(kind), monkeypatch)
    lfn = world.write("BUFFER", "/exp" + f"/{'x' * 197}" * 5)
    world.define("t", packer="{type: place, copy: [{to: S3}]}")
    world.run("t")
    with world.runtime() as runtime:
        runtime.storages["S3"].delete(lfn)
        runtime.storages["S3"].put(lfn, bytes(1000))
    world.listing([lfn])
    world.cli("resolve", "list.txt", "--trust", "BUFFER")
    assert (len(lfn), world.run("t", "--round", "repair")["status"]) == (994, "Completed")
    assert world.read("S3", lfn) == content_of(lfn)


def test_a_copy_that_goes_while_another_goal_waits_is_made_again(world):
    (lfn,) = world.fill(1)
    world.define("t", packer="{type: place, copy: [{to: [A, B]}]}")
    world.cli("ban", "B")
    world.run("t")
    world.path("A", lfn).unlink()
    world.cli("unban", "B")
    assert (world.run("t")["status"], world.where(lfn)) == ("Completed", {"BUFFER", "A", "B"})


@pytest.mark.parametrize("is_scanned", [True, False])
def test_a_hard_link_meets_no_goal_for_a_second_copy(world, is_scanned):
    lfn = world.write("BUFFER", "/a")
    os.link(world.path("BUFFER", lfn), world.path("A", lfn))
    if is_scanned:
        world.cli("scan", "A")
    world.define("t", packer="{type: place, copy: [{to: [BUFFER, A]}]}")
    assert "names for one file" in world.run("t", code=1)["quarantine"][0]["cause"]


def rewritten_on_tape(site):
    lfn = copied(site.world, "{type: place, copy: [{to: TAPE}]}")
    site.world.write("TAPE", lfn, b"e" * 1000, modified=2)
    site.write_out()
    return lfn


def test_a_tape_copy_that_was_rewritten_meets_no_goal_until_it_has_been_compared(command):  # noqa: F811
    world, lfn = command.world, rewritten_on_tape(command)
    assert [row["example"] for row in world.json("check", "--storage", code=1)["storage"]] == [lfn]
    assert "being recalled" in world.run("copy", "--round", "again")["waiting"][0]["cause"]
    command.library.finish_recalls()
    assert "its copies differ" in world.cli("run", "copy", code=1).out


def test_nor_is_it_destroyed(command):  # noqa: F811
    world, lfn = command.world, rewritten_on_tape(command)
    world.define("doom", feeder := world.listing([lfn]), "{type: destroy, expect: 1}")
    digest = world.json("plan", "doom")["remarks"]["confirm"]
    world.define("doom", feeder, f"{{type: destroy, expect: 1, confirm: {digest}}}")
    world.run("doom", code=1)
    assert world.where(lfn) == {"BUFFER", "TAPE"}


def test_of_two_copies_that_nobody_has_read_the_later_one_conflicts(world):
    (lfn,) = world.seed(1, at="A")
    world.write("BUFFER", lfn, b"e" * 1000)
    world.define("t")
    world.run("t", code=1)
    assert world.states(lfn) == {"A": "Good", "BUFFER": "Conflicting"}


@pytest.mark.parametrize("kind", [on_service(kind, "storage") for kind in ("s3", "webdav")])
@pytest.mark.parametrize("size", [1000, 2000])
def test_an_upload_during_a_removal_at_a_server_is_not_deleted(world, monkeypatch, request, kind, size):
    world.attach("FAR", request.getfixturevalue(kind), monkeypatch)
    lfn = copied(world, "{type: place, copy: [{to: FAR}]}")
    owner, moment = (Lease, "is_confirmed") if kind == "s3" else (Storage, "_hide")
    real = getattr(owner, moment)

    def upload_first(*arguments):
        time.sleep(1.1)  # the servers' dates are in seconds
        with world.runtime() as runtime:
            runtime.storages["FAR"].delete(lfn)
            runtime.storages["FAR"].put(lfn, b"e" * size)
        return real(*arguments)

    monkeypatch.setattr(owner, moment, upload_first)
    world.define("free", world.listing([lfn]), "{type: place, free: {from: FAR}}")
    world.run("free", code=1)
    assert world.read("FAR", lfn) == b"e" * size


@pytest.mark.parametrize("kind", [on_service("s3", "storage")])
@pytest.mark.parametrize("is_scanned", [True, False])
def test_an_object_is_not_freed_for_the_sake_of_another_name_for_it(world, monkeypatch, request, kind, is_scanned):
    url = world.attach("OUTER", server := request.getfixturevalue(kind), monkeypatch)
    world.attach("INNER", server, monkeypatch, f"{url}/exp", lfn_prefix="/exp")
    for module in ("config.installation", "protocols.storages"):  # as if the bucket had a second name
        monkeypatch.setattr(f"parcelflow.{module}.overlapping", lambda _: None)
    with world.runtime() as runtime:
        runtime.storages["OUTER"].put(lfn := "/exp/a", b"the only copy")
    for se in ("OUTER", "INNER")[: 1 + is_scanned]:
        world.cli("scan", se)
    world.define("t", world.listing([lfn]), "{type: place, copy: [{to: INNER}], free: {from: OUTER}}")
    assert "names for one file" in world.cli("run", "t", code=1).out
    assert world.read("OUTER", lfn) == b"the only copy"
    world.retire("INNER")


def test_a_saved_listing_brings_back_the_sha256_and_the_mode(world):
    (lfn,) = world.fill(1)
    world.path("BUFFER", lfn).chmod(0o600)
    world.define("t")
    world.run("t")
    (world.folder / "saved.csv").write_text(world.cli("ls", "--csv").out)
    before = world.json("ls")[0]
    shutil.rmtree(world.folder / ".parcelflow")
    world.cli("scan", "A", "--from", "saved.csv")
    after = world.json("ls")[0]
    assert (after["sha256"], after["mode"]) == (before["sha256"], "600") != (None, None)


def test_a_dump_s_md5_is_checked_at_the_first_read(world):
    (lfn,) = world.fill(1)
    (world.folder / "dump").write_text(f"lfn,size,md5\n{lfn},1000,{'0' * 32}\n")
    world.cli("scan", "BUFFER", "--from", "dump")
    world.define("t", world.listing([lfn]))
    world.run("t", code=1)
    assert world.where(lfn) == {"BUFFER"}


def test_destroy_spares_a_file_that_is_replaced_after_it_was_fed_even_if_that_is_scanned(world):
    feeder = world.listing(lfns := world.seed(1))
    world.define("doom", feeder, "{type: destroy, expect: 1}")
    digest = world.json("plan", "doom")["remarks"]["confirm"]
    world.define("doom", feeder, f"{{type: destroy, expect: 1, confirm: {digest}}}")
    world.run("doom", "--steps", "feed,pack,dispatch")
    world.write("BUFFER", *lfns, b"new data", modified=1)
    world.cli("scan", "BUFFER")
    assert "rewritten after its name was fed" in world.run("doom", code=1)["quarantine"][0]["cause"]
    assert world.held("BUFFER") == lfns


def test_a_hidden_copy_that_the_database_knows_nothing_of_is_named(world):
    (lfn,) = world.seed(1)
    world.path("BUFFER", lfn).rename(world.path("BUFFER", hidden := hidden_name(lfn, bytes(16))))
    assert f"{hidden} was not scanned: a removal at BUFFER has hidden" in world.cli("scan", "BUFFER", code=1).out
    assert hidden in world.cli("check", "--storage", code=1).out


def test_a_hidden_copy_whose_name_has_been_taken_is_kept_for_good(world, monkeypatch):
    def die_while_it_is_hidden(storage, lfn, verified, attempt, *_):
        world.path("BUFFER", lfn).rename(world.path("BUFFER", hidden_name(lfn, attempt)))
        world.write("BUFFER", lfn, b"delivered since")
        raise SystemError

    (lfn,) = world.fill(1)
    world.define("t")
    with monkeypatch.context() as patch:
        patch.setattr(Storage, "delete_if", die_while_it_is_hidden)
        with pytest.raises(SystemError):
            world.attempt("run", "t")
    world.attempt("run", "t")
    world.wait(days=400)
    world.housekeeping()
    assert (world.aside("BUFFER"), world.read("BUFFER", lfn)) == ([content_of(lfn)], b"delivered since")


def test_an_unreadable_copy_that_has_been_touched_is_still_replaced(world, monkeypatch):
    lfn = copied(world)
    fail_to_read(monkeypatch, world.path("A", lfn))
    world.cli("check", "--se", "A", "--checksums", code=1)
    world.path("A", lfn).chmod(0o600)
    assert (world.run("copy", "--round", "mend")["status"], world.read("A", lfn)) == ("Completed", content_of(lfn))


def test_a_copy_that_was_ruled_against_is_not_set_aside_while_it_is_open_for_writing(world):
    lfn = copied(world)
    with world.path("A", lfn).open("ab", buffering=0) as file:
        file.write(b"more")
        world.listing([lfn])
        world.cli("resolve", "list.txt", "--trust", "BUFFER")
        assert "still being written" in world.cli("run", "copy", "--round", "mend", code=1).out
    assert world.aside("A") == []


def test_a_scan_names_an_edit_of_the_same_size(world):
    lfn = copied(world)
    world.write("A", lfn, b"e" * 1000, modified=2)
    assert f"{lfn} is Conflicting at A" in world.cli("scan", "A", code=1).out


def test_resolve_does_not_rule_on_a_new_edit_that_it_cannot_read(command):  # noqa: F811
    world, lfn = command.world, rewritten_on_tape(command)
    world.write("BUFFER", lfn, b"a second version")
    world.listing([lfn])
    assert "at TAPE has been written to too" in world.cli("resolve", "list.txt", "--trust", "BUFFER", code=1).out
    assert world.states(lfn)["TAPE"] == "Conflicting"
    assert "have the site recall it" in world.cli("resolve", "list.txt", "--trust", "TAPE", code=1).out
    world.cli("resolve", "list.txt", "--trust", "BUFFER")
    assert world.states(lfn) == {"BUFFER": "Good", "TAPE": "Corrupt"}


def test_a_private_new_version_does_not_get_the_old_one_s_mode(world):
    lfn = copied(world)
    world.write("A", lfn, b"a secret")
    world.path("A", lfn).chmod(0o600)
    world.listing([lfn])
    world.cli("resolve", "list.txt", "--trust", "A")
    assert world.json("ls")[0]["mode"] == "600"


def test_an_edit_in_the_moment_before_a_copy_is_set_aside_is_put_back(world, monkeypatch):
    lfn, move = copied(world), Directory._move
    world.rot("A", lfn)
    monkeypatch.setattr(Directory, "_move", lambda *names: (world.write("A", lfn, b"e" * 1000, 2), move(*names)))
    world.run("copy", "--round", "mend", code=1)
    assert (world.read("A", lfn), world.aside("A")) == (b"e" * 1000, [])
