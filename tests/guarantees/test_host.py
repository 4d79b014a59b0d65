"""Rules 17 to 19, which are about directories: writers that have not finished, mounts, and permissions."""

import errno
import os
import stat
import struct
import threading
import time

import pytest

from parcelflow.protocols import host
from parcelflow.protocols.directory import Directory
from tests.servers.fixtures import on_service
from tests.world import COPY, SCAN, WATCH, content_of

MARKED = WATCH.replace("}", ", ready_when: {file: End.txt}}")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_writer_cannot_date_its_file_back(world):
    lfn = world.write("BUFFER", "/exp/log", b"first half\n", modified=time.time() - 7200)
    world.define("t", "{type: scan, at: BUFFER, min_age: 1h}")
    world.run("t")
    assert world.where(lfn) == {"BUFFER"}
    world.wait(minutes=61)
    assert (world.run("t")["status"], world.where(lfn)) == ("Completed", {"A"})


def test_a_copy_of_our_own_need_not_wait_for_min_age(world):
    lfn = world.write("BUFFER", "/exp/a", modified=1)
    world.define("in")
    world.define("on", "{type: scan, at: A}", "{type: place, copy: [{to: B}], free: {from: A}}")
    assert ([world.run(name)["status"] for name in ("in", "on")], world.where(lfn)) == (["Completed"] * 2, {"B"})


@pytest.mark.parametrize("opened", ["before feeding", "after feeding", "after packing"])
@pytest.mark.parametrize("has_leases", [True, False])
def test_a_file_that_is_open_for_writing_is_not_freed(world, monkeypatch, opened, has_leases):
    lfn = world.write("BUFFER", "/exp/log", b"first half\n")
    if not has_leases:
        monkeypatch.setattr(host, "has_writer", lambda _: None)
    world.define("t")
    if opened != "before feeding":
        world.run("t", "--steps", "feed" if "feeding" in opened else "feed,pack,dispatch")
    with world.path("BUFFER", lfn).open("ab"):
        result = world.attempt("run", "t")
        assert "still open for writing" in result.err or "still being written" in result.out
        assert world.held("BUFFER") == [lfn]
    assert (world.run("t")["status"], world.where(lfn)) == ("Completed", {"A"})


def test_a_write_in_the_moment_before_the_deletion_puts_the_file_back(world, monkeypatch):
    (lfn,), move = world.fill(1), Directory._move

    def append_first(storage, path, new):
        with open(path, "ab") as file:
            file.write(b"more")
        move(storage, path, new)

    monkeypatch.setattr(Directory, "_move", append_first)
    world.define("t")
    world.run("t", code=1)
    assert (world.held("BUFFER"), world.read("BUFFER", lfn)) == ([lfn], content_of(lfn) + b"more")


def test_a_marker_does_not_vouch_for_a_file_that_was_modified_after_it(world):
    world.write("BUFFER", "/exp/night/End.txt", modified=time.time() - 60)
    lfn = world.write("BUFFER", "/exp/night/2/a.raw", b"header")
    world.define("t", MARKED)
    assert f"left {lfn}, which was modified after its marker" in world.cli("run", "t").err
    assert world.held("A") == []
    world.wait(hours=25)
    world.run("t")
    assert world.held("BUFFER") == []


def test_a_marker_is_copied_last_and_freed_last(world):
    world.configure(BUFFER={"prune": "0s"})
    lfns = [*world.fill(2, directory="run/data"), world.write("BUFFER", "/exp/run/End.txt")]
    world.define("t", MARKED)
    world.run("t", "--steps", "feed,pack,dispatch,transfer")
    assert (world.held("A"), world.held("BUFFER")) == (lfns[:2], lfns[2:])
    world.run("t")
    world.housekeeping()
    assert (world.held("A"), world.path("BUFFER", "/exp/run").exists()) == (sorted(lfns), False)


def test_a_marker_stays_while_one_of_its_files_cannot_be_moved(world):
    (lfn,) = world.fill(1, directory="run")
    marker = world.write("BUFFER", "/exp/run/End.txt")
    world.write("A", lfn, b"a stranger")
    world.define("t", MARKED)
    assert "it is a marker" in world.run("t", code=1)["waiting"][0]["cause"]
    assert world.where(marker) == {"BUFFER"}


def test_a_root_is_never_created(world):
    (lfn,) = world.fill(1)
    world.root("A").rmdir()
    world.define("t")
    assert "the root directory of A is missing" in world.cli("run", "t", code=1).out
    assert (world.root("A").exists(), world.where(lfn)) == (False, {"BUFFER"})
    world.cli("doctor", code=1)
    world.root("A").mkdir()
    assert world.run("t")["status"] == "Completed"


@pytest.mark.parametrize(("known_by", "where"), [("memory", "exp"), ("fstab", "exp"), ("fstab", "."), ("fstab", "..")])
def test_nothing_is_written_below_a_missing_mount(world, monkeypatch, known_by, where):
    (point := (world.root("A") / where).resolve()).mkdir(exist_ok=True)
    mounts = host.mounts()
    if known_by == "fstab":
        monkeypatch.setattr(host, "FSTAB", world.folder / "fstab")
        host.FSTAB.write_text(f"# a comment\n/dev/sdz none swap sw\n/dev/sdy {point}/ ext4 defaults 0 2\n")
    else:
        monkeypatch.setattr(host, "mounts", lambda: mounts | {str(point): "ext4"})
        world.cli("doctor")
        monkeypatch.setattr(host, "mounts", lambda: mounts)
    (lfn,) = world.fill(1)
    world.define("t")
    assert f"nothing is mounted at {point}" in world.cli("run", "t", code=1).out
    assert world.where(lfn) == {"BUFFER"}
    (point / ".parcelflow-no-mount").touch()
    assert world.run("t")["status"] == "Completed"


def test_a_mount_that_hangs_holds_up_only_the_work_that_needs_it(world, monkeypatch):
    over, real = threading.Event(), {name: getattr(os, name) for name in ("stat", "lstat")}

    def hanging(name):
        return lambda path, **options: (
            str(path).startswith(str(world.root("B2"))) and over.wait(30),
            real[name](path, **options),
        )[1]

    lfns = world.fill(1)
    world.configure(B2={"timeout": "0.2s"})
    world.define("t")
    world.define("hung", world.listing(lfns), "{type: place, copy: [{to: B2}]}")
    with monkeypatch.context() as patch:
        patch.setattr("parcelflow.protocols.storages._PATIENCE", 0.1, raising=False)
        for name in real:
            patch.setattr(os, name, hanging(name))
        assert world.run("t")["status"] == "Completed"
        assert "B2 did not answer within 0.2s" in world.cli("run", "hung", code=1).out
        world.cli("ban", "B2")
    over.set()


def test_the_drafts_of_a_parcel_that_is_cancelled_during_an_outage_are_deleted_later(world, monkeypatch):
    def down(*_):
        raise OSError(errno.EHOSTDOWN, "Host is down")

    world.fill(1)
    world.configure(backend={"retry_delay": "1h"})
    world.cli("doctor")
    world.define("t")
    with monkeypatch.context() as patch:
        for name in ("_rename", "_unlink"):
            patch.setattr(Directory, name, down)
        world.attempt("run", "t", "--steps", "feed,pack,dispatch,transfer")
        world.cli("cancel", "t")
        world.housekeeping()
    assert len(world.held("A")) == 1
    world.housekeeping()
    assert world.held("A") == []


def private_file(world):
    lfn = world.write("BUFFER", "/exp/private/a", modified=1000)
    world.path("BUFFER", lfn).chmod(0o6440)
    world.path("BUFFER", lfn).parent.chmod(0o2750)
    return lfn


def test_a_copy_is_no_more_readable_than_its_source(world):
    lfn = private_file(world)
    world.define("t")
    world.run("t")
    world.cli("get", "/exp/private", "--to", "mine")
    for path in (world.path("A", lfn), world.folder / "mine/private/a"):
        assert (mode(path), mode(path.parent), path.stat().st_mtime) == (0o440, 0o750, 1000)


@pytest.mark.parametrize("kind", [on_service(kind, "storage") for kind in ("s3", "sftp")])
def test_nor_is_one_that_has_been_through_a_server(world, monkeypatch, request, kind):
    lfn = private_file(world)
    world.attach("FAR", request.getfixturevalue(kind), monkeypatch)
    world.define("out", packer="{type: place, copy: [{to: FAR}], free: {from: BUFFER}}")
    world.define("back", world.listing([lfn]), COPY)
    assert [world.run(name)["status"] for name in ("out", "back")] == ["Completed"] * 2
    path = world.path("A", lfn)
    assert (mode(path), mode(path.parent), path.stat().st_mtime) == (0o440, 0o750, 1000)
    with world.runtime() as runtime:
        assert runtime.storages["FAR"].look(lfn).permissions in (None, (0o400, None, None))


def test_a_group_that_cannot_be_set_gets_no_more_than_others_do(world, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    lfn = private_file(world)
    monkeypatch.setattr(os, "chown", refuse)
    world.define("t")
    world.run("t")
    assert (mode(world.path("A", lfn)), mode(world.path("A", lfn).parent)) == (0o400, 0o700)


def test_an_element_s_mode_overrides_the_source_s_but_is_not_passed_on(world):
    lfn = private_file(world)
    world.configure(A={"mode": "0644"})
    world.define("t")
    world.define("on", SCAN.replace("BUFFER", "A"), "{type: place, copy: [{to: B}]}")
    for name in ("t", "on"):
        world.run(name)
    modes = [(mode(world.path(se, lfn)), mode(world.path(se, lfn).parent)) for se in "AB"]
    assert modes == [(0o644, 0o755), (0o440, 0o750)]


@pytest.mark.parametrize("data_at", [0, 5_000_001, (64 << 20) - 4])
def test_holes_are_kept(world, data_at):
    lfn = world.write("BUFFER", "/exp/sparse", b"")
    with world.path("BUFFER", lfn).open("r+b") as file:
        file.truncate(64 << 20)
        os.pwrite(file.fileno(), b"data", data_at)
    world.define("t", packer=COPY)
    world.run("t")
    assert world.path("A", lfn).read_bytes() == world.path("BUFFER", lfn).read_bytes()
    assert world.path("A", lfn).stat().st_blocks * 512 <= 16384


def acl(group, user):
    """The bytes of a list that gives the group and the user 65534 these rights, and others none."""
    entries = [(1, 7, -1), (2, user, 65534), (4, group, -1), (16, group | user, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def test_an_access_control_list_lets_nobody_in_at_either_end(world):
    shared, private = world.write("BUFFER", "/shared"), world.write("BUFFER", "/private")
    os.setxattr(world.path("BUFFER", shared), "system.posix_acl_access", acl(group=0, user=4))
    world.path("BUFFER", private).chmod(0o640)
    os.setxattr(world.root("A"), "system.posix_acl_default", acl(group=5, user=5))
    world.define("t")
    world.run("t")
    assert [(mode(world.path("A", lfn)), os.listxattr(world.path("A", lfn))) for lfn in (shared, private)] == [
        (0o700, []),
        (0o640, []),
    ]


def test_a_folder_that_has_been_closed_since_keeps_people_from_its_new_files(world):
    world.write("BUFFER", "/exp/d/open")
    world.define("t", WATCH, COPY)
    world.run("t")
    world.path("BUFFER", "/exp/d").chmod(0o750)
    lfn = world.write("BUFFER", "/exp/d/secret")
    world.path("BUFFER", lfn).chmod(0o644)
    world.run("t")
    assert mode(world.path("A", lfn)) == 0o640


def test_a_file_that_is_open_under_another_name_waits_and_goes_on_by_itself(world):
    (lfn,) = world.fill(1)
    os.link(world.path("BUFFER", lfn), world.folder / "other name")
    world.define("t")
    with (world.folder / "other name").open("ab"):
        assert "still being written" in world.run("t")["waiting"][0]["cause"]
    assert world.run("t")["status"] == "Completed"


def test_a_marker_does_not_vouch_for_what_is_written_after_the_file_was_fed(world):
    lfn = world.write("BUFFER", "/exp/run/a", modified=1)
    world.write("BUFFER", "/exp/run/End.txt")
    world.define("t", MARKED)
    world.run("t", "--steps", "feed")
    world.write("BUFFER", lfn, b"the first part of more")
    world.run("t")
    assert world.held("A") == []


def test_a_copy_is_closed_with_its_original_even_if_its_bytes_come_from_elsewhere(world):
    lfn = world.write("BUFFER", "/exp/d/a")
    world.define("first", packer=COPY)
    world.run("first")
    world.path("BUFFER", lfn).chmod(0o600)
    world.path("BUFFER", lfn).parent.chmod(0o700)
    world.cli("get", "/exp/d", "--to", "mine")
    world.define("t", world.listing([lfn]), "{type: place, copy: [{to: B, from: A}]}")
    world.run("t")
    for path in (world.path("B", lfn), world.folder / "mine/d/a"):
        assert (mode(path), mode(path.parent)) == (0o600, 0o700)


@pytest.mark.parametrize(("folder_mode", "ids"), [(0o750, {"group": 4242}), (0o700, {"owner": 4242})])
def test_a_folder_of_another_group_or_owner_does_not_keep_a_copy_private(world, monkeypatch, folder_mode, ids):
    lfn, real = world.write("BUFFER", "/exp/a"), Directory._permissions_of
    world.path("BUFFER", lfn).chmod(0o644)
    world.path("BUFFER", "/exp").chmod(folder_mode)
    world.path("A", "/exp").mkdir(folder_mode)
    monkeypatch.setattr(
        Directory, "_permissions_of", lambda self, path: real(self, path)._replace(**ids if self.name == "A" else {})
    )
    world.define("t", packer=COPY)
    world.run("t")
    assert mode(world.path("A", lfn)) == 0o644 & (folder_mode | 0o600)


def test_get_keeps_out_whom_the_folders_above_do(world):
    (lfn,) = world.seed(1)
    world.path("BUFFER", lfn).chmod(0o644)
    world.path("BUFFER", "/exp").chmod(0o700)
    world.cli("get", lfn, "/exp/raw", "--to", "out")
    assert [mode(path) for path in (world.folder / "out").rglob("*.raw")] == [0o600, 0o600]


def test_an_edit_in_the_moment_that_a_copy_gets_its_name_is_not_taken_for_the_copy(world, monkeypatch):
    lfn, rename = world.write("BUFFER", "/exp/a", b"ours", modified=1), Directory._rename

    def rename_and_edit(storage, draft, path):
        rename(storage, draft, path)
        world.write("A", lfn, b"edit")

    monkeypatch.setattr(Directory, "_rename", rename_and_edit)
    world.define("t")
    world.run("t", code=1)
    assert [world.path(se, lfn).read_bytes() for se in ("BUFFER", "A")] == [b"ours", b"edit"]
