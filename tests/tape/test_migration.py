"""A copy at a tape system counts only once it is on tape."""

import re
import zlib

import pytest

from parcelflow.protocols.directory import Directory
from parcelflow.service.campaigns import status
from parcelflow.service.running import monitoring
from tests.tape.conftest import DISTRIBUTE
from tests.world import ID_FILE, content_of

FREE = "{type: place, free: {from: BUFFER}}"


def test_the_buffer_stays_until_migration_and_is_freed_at_the_next_run(on_any_database, command):
    world, lfns = command.world, command.world.fill(3)
    world.define("t", packer="{type: place, copy: [{to: TAPE}, {to: A}], free: {from: BUFFER}}")
    report = world.run("t")
    assert [world.where(lfn) for lfn in lfns] == [{"BUFFER", "TAPE", "A"}] * 3
    assert (report["health"]["state"], report["parcels"]) == ("Waiting", {"Done": 1})
    assert [(q["se"], q["kind"], q["files"], q["bytes"]) for q in report["tape"]] == [("TAPE", "migration", 3, 3000)]
    assert world.reason(lfns[0], "t")["reason"] == "its copy at TAPE is not on tape yet"
    assert re.search("at TAPE: Good, verified at .*, its tape system says disk", world.cli("why", lfns[0]).out)
    for view in (["status"], ["status", "t"], ["space"]):
        assert "migration" in world.cli(*view).out
    with world.runtime() as runtime:
        metrics = monitoring.of_transformation(runtime, runtime.transformation("t"), status.status(runtime, "t").health)
    assert (metrics["migration_bytes.TAPE"], metrics["recall_files.TAPE"]) == (3000, 0)
    assert metrics["migration_oldest_seconds.TAPE"] > 0

    command.write_out()
    report = world.run("t")
    assert (report["status"], report["tape"], world.held("BUFFER")) == ("Completed", [], [])
    assert world.deltas("t") == {"TAPE": (3, 3000, 0, 0), "A": (3, 3000, 0, 0), "BUFFER": (0, 0, 3, 3000)}


def test_nothing_is_asked_or_packed_again_until_the_poll_is_due(command, monkeypatch):
    world = command.world
    command.set(poll="1h")
    world.fill(3)
    world.define("t", packer=DISTRIBUTE)
    world.run("t")
    command.write_out()
    asked = command.calls("state")
    with monkeypatch.context() as patched:
        patched.setattr("parcelflow.core.steps.pack.ask", None)
        assert world.run("t")["inputs"] == {"Unassigned": 3}
    assert command.calls("state") == asked
    command.set(poll="0s")
    assert world.run("t")["status"] == "Completed"


def test_wait_for_counts_a_copy_once_it_is_on_tape(command):
    world = command.world
    (lfn,) = world.seed(1, at="BUFFER TAPE A")
    world.define("t", packer="{type: place, wait_for: {replica_at: TAPE}, free: {from: BUFFER}}")
    assert "not on tape yet" in world.cli("plan", "t").out
    assert (world.run("t")["tape"][0]["files"], world.where(lfn)) == (1, {"BUFFER", "TAPE", "A"})
    command.write_out()
    world.housekeeping()
    command.set(poll="1h")
    assert (world.run("t")["status"], world.where(lfn)) == ("Completed", {"TAPE", "A"})


def test_a_removal_relies_on_a_disk_if_that_will_do(command):
    (lfn,) = command.world.seed(1, at="BUFFER TAPE A")
    command.world.define("t", packer=FREE)
    assert (command.world.run("t")["status"], command.world.where(lfn)) == ("Completed", {"TAPE", "A"})


def test_several_elements_to_free_wait_for_the_migration_too(command):
    world = command.world
    (lfn,) = world.seed(1, at="A B")
    world.define("t", world.listing([lfn]), "{type: place, copy: [{to: TAPE}], free: {from: DISKS}}")
    assert (world.run("t")["status"], world.where(lfn)) == ("Active", {"A", "B", "TAPE"})
    command.write_out()
    assert (world.run("t")["status"], world.where(lfn)) == ("Completed", {"TAPE"})


def test_a_copy_that_goes_with_the_disk_cache_is_made_again(command):
    world = command.world
    (lfn,) = world.fill(1)
    world.define("t", packer=DISTRIBUTE)
    world.configure(TAPE={"remove": False})
    world.run("t")
    world.path("TAPE", lfn).unlink()
    assert (world.run("t")["inputs"], world.where(lfn)) == ({"Unassigned": 1}, {"BUFFER", "TAPE"})
    assert world.reason(lfn, "t")["errors"] == 0


def test_the_worker_asks_again_before_it_removes(command):
    world = command.world
    (lfn,) = world.seed(1, at="BUFFER TAPE")
    command.library.migrate(command.root)
    world.define("t", packer=FREE)
    world.run("t", "--steps", "feed,pack,dispatch")
    command.library._at("tape", command.root + lfn).unlink()
    assert world.run("t")["tape"][0]["kind"] == "migration"
    assert (world.where(lfn), world.reason(lfn, "t")["errors"]) == ({"BUFFER", "TAPE"}, 0)


def test_a_file_that_the_system_calls_lost_is_a_lost_copy_and_a_round_restores_it(command):
    world = command.world
    (lfn,) = world.fill(1)
    world.define("t", packer="{type: place, copy: [{to: TAPE}]}")
    world.run("t")
    command.write_out()
    command.library.lose(command.root + lfn)
    assert [row["fault"] for row in world.json("check", "--storage", code=1)["storage"]] == ["lost"]
    world.cli("scan", "TAPE", code=1)  # its name is still listed
    assert (world.states(lfn)["TAPE"], world.health("t")["healthy"]) == ("Lost", False)
    assert world.run("t", "--round", "restore")["health"]["healthy"]
    assert (world.path("TAPE", lfn).read_bytes(), command.place(lfn)) == (content_of(lfn), "disk")


def test_a_round_finds_a_loss_by_itself(command):
    world = command.world
    (lfn,) = command.archive(1)
    command.library.lose(command.root + lfn)
    assert world.run("archive", "--round", "r", code=1)["quarantine"][0]["cause"].endswith("missing from TAPE")


def test_an_offline_stranger_of_the_same_size_is_not_taken_for_a_copy(command):
    world = command.world
    (lfn,) = world.fill(1)
    world.cli("doctor")
    world.write("TAPE", lfn, bytes(1000))
    command.write_out()
    world.define("t", packer=DISTRIBUTE)
    assert "cannot be shown to be the right one" in world.run("t", code=1)["quarantine"][0]["cause"]
    assert "BUFFER" in world.where(lfn)


def test_an_offline_copy_that_was_rewritten_is_not_relied_on(command):
    world = command.world
    (lfn,) = world.fill(1)
    world.define("t", packer=DISTRIBUTE)
    world.run("t")
    world.write("TAPE", lfn, bytes(1000), modified=2e9)
    command.write_out()
    assert "being recalled" in world.run("t")["waiting"][0]["cause"]
    assert "unproven until it is recalled" in world.cli("why", lfn).out
    command.library.finish_recalls()
    assert (world.run("t", code=1)["inputs"], "BUFFER" in world.where(lfn)) == ({"Problematic": 1}, True)
    assert [row["fault"] for row in world.json("check", "--storage", code=1)["storage"]] == ["conflicting"]


@pytest.fixture
def kept_checksums(monkeypatch):
    """As EOS and dCache do, the server remembers the checksum with which each file was written."""
    monkeypatch.setattr(Directory, "recorded_checksum", lambda _, lfn: zlib.adler32(content_of(lfn)))


def test_a_kept_checksum_does_not_clear_a_corrupt_copy(command, kept_checksums):
    world = command.world
    (lfn,) = world.fill(1)
    world.define("t", packer=DISTRIBUTE)
    world.run("t")
    world.rot("TAPE", lfn)
    world.cli("check", "--storage", "--checksums", code=1)
    command.write_out()
    world.cli("check", "--storage", code=1)
    world.cli("scan", "TAPE", code=1)
    assert world.states(lfn)["TAPE"] == "Corrupt"
    world.attempt("run", "t", "--steps", "pack,dispatch,transfer")
    assert (world.path("TAPE", lfn).read_bytes(), len(world.aside("TAPE"))) == (content_of(lfn), 1)


def test_a_copy_that_was_declared_lost_is_not_adopted_by_its_kept_checksum(command, kept_checksums):
    world = command.world
    (lfn,) = world.seed(1, at="BUFFER TAPE")
    command.write_out()
    world.listing([lfn])
    world.cli("lost", "TAPE", "list.txt")
    world.define("t", packer=DISTRIBUTE)
    assert (world.run("t", code=1)["inputs"], "BUFFER" in world.where(lfn)) == ({"Problematic": 1}, True)


def test_an_offline_stranger_does_not_bring_a_lost_copy_back(command):
    world = command.world
    (lfn,) = world.seed(1, at="BUFFER TAPE")
    world.path("TAPE", lfn).unlink()
    world.cli("check", "--storage", code=1)
    world.write("TAPE", lfn, bytes(1000), modified=2e9)
    command.write_out()
    world.cli("check", "--storage", code=1)
    assert world.states(lfn)["TAPE"] == "Lost"


def test_resolve_leaves_a_good_offline_copy_alone(command):
    world = command.world
    (lfn,) = world.seed(1, at="B TAPE")
    command.write_out()
    world.listing([lfn])
    world.cli("resolve", "list.txt", "--trust", "B")
    assert world.states(lfn) == {"B": "Good", "TAPE": "Good"}


@pytest.mark.parametrize("write", [True, False])
def test_a_driver_can_be_added_when_the_id_file_is_offline_already(command, write):
    world, driver = command.world, command.world.storage["TAPE"]["tape"]
    world.configure(TAPE={"tape": True})
    world.seed(1, at="TAPE")
    command.write_out()
    world.configure(TAPE={"tape": driver, "write": write})
    assert "agrees" in world.cli("check", "--se", "TAPE").out


def test_a_ban_of_the_tape_does_not_free_the_buffer_early(command):
    world = command.world
    (lfn,) = world.fill(1)
    world.define("t", packer="{type: place, copy: [{to: TAPE}, {to: A}], free: {from: BUFFER}}")
    world.run("t")
    world.cli("ban", "TAPE")
    assert (world.run("t")["inputs"], "BUFFER" in world.where(lfn)) == ({"Unassigned": 1}, True)


def test_an_offline_file_can_be_freed_or_destroyed(command):
    world = command.world
    (lfn,) = world.seed(1, at="BUFFER TAPE")
    world.cli("scan", "TAPE", "--checksums")
    command.write_out()
    world.define("t", packer="{type: place, free: {from: TAPE}}")
    assert (world.run("t")["status"], world.where(lfn)) == ("Completed", {"BUFFER"})


def test_an_unmounted_tape_loses_nothing_though_its_id_file_is_offline(command):
    world = command.world
    (lfn,) = world.fill(1)
    world.define("t", packer=DISTRIBUTE)
    world.run("t")
    world.unmount("TAPE")
    assert (world.run("t", code=1)["inputs"], world.states(lfn)["TAPE"]) == ({"Unassigned": 1}, "Good")
    world.mount("TAPE")
    command.write_out()
    assert command.library.place(f"{command.root}/{ID_FILE}") == "tape"
    assert world.run("t")["status"] == "Completed"


def test_a_long_wait_raises_an_alarm(command):
    world = command.world
    world.fill(1)
    world.define("t", packer=DISTRIBUTE, more="stuck_after: 0s")
    assert "have waited for migration at TAPE" in world.run("t", code=1)["health"]["cause"]
    world.define("t", packer="{type: place, copy: [{to: TAPE}]}")
    assert world.run("t")["status"] == "Completed"
    command.set(stuck_after="0s")
    assert [(row["se"], row["kind"]) for row in world.json("alarms", code=1)] == [("TAPE", "tape")]
    command.write_out()
    world.housekeeping()
    assert world.json("alarms") == []


def test_a_tape_without_a_driver_is_taken_on_trust_and_can_be_given_one(command):
    world = command.world
    driver = world.storage["TAPE"]["tape"]
    world.configure(TAPE={"tape": True})
    (lfn,) = world.fill(1)
    world.define("t", packer="{type: place, copy: [{to: TAPE}]}")
    for arguments in (["plan", "t"], ["doctor"]):
        assert "TAPE is taken on trust" in world.cli(*arguments).out
    world.run("t")
    world.configure(TAPE={"tape": driver})
    world.define("free", packer=FREE)
    assert world.run("free")["tape"][0]["files"] == 1
    world.configure(TAPE={"tape": True})
    world.cli("flush", "free")
    assert (world.run("free")["status"], world.where(lfn)) == ("Completed", {"TAPE"})


@pytest.mark.parametrize(
    ("tape", "message"),
    [
        ({}, "storage.TAPE.tape.via: this key is required"),
        ({"via": "xrotd"}, "did you mean 'xrootd'?"),
        ({"via": "xrootd"}, "needs root:// or roots:// as the url of TAPE"),
        ({"via": "dirac"}, "this is for the dirac backend"),
        ({"via": "command", "command": "hsm --quiet"}, "as a list"),
        ({"via": "command", "command": ["hsm"], "pol": "1m"}, "did you mean 'poll'?"),
        ("command", "storage.TAPE.tape"),
    ],
)
def test_a_mistake_in_the_driver_s_keys_is_named(world, tape, message):
    world.configure(TAPE={"tape": tape})
    assert message in world.cli("validate", code=2).err


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo offline\tx", "a line must be one of disk, tape, disk+tape"),
        (r"printf 'disk\t/elsewhere\n'", "which it was not asked about"),
        ("echo no licence >&2; exit 3", "`sh state` exited with 3: no licence"),
        ("exec sleep 5", "within 0.5s"),
    ],
)
def test_a_helper_that_misbehaves_is_named(world, script, message):
    world.configure(TAPE={"timeout": "0.5s", "tape": {"via": "command", "command": ["sh", "-c", script, "helper"]}})
    assert message in world.cli("doctor", code=1).out
