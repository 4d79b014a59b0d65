"""Faults injected into the built-in backend's storage and workers."""

import errno
import threading

import pytest

from parcelflow.core import live_parcels
from parcelflow.core.steps.dispatch import transfer
from parcelflow.core.steps.poll import poll
from parcelflow.core.steps.settle import settle
from parcelflow.database.schema import Requests
from parcelflow.model.statuses import ParcelStatus
from parcelflow.protocols.base import Storage
from parcelflow.protocols.directory import Directory
from parcelflow.protocols.drafts import Draft
from parcelflow.transfer import removal
from parcelflow.transfer.lease import Lease
from tests.world import content_of, wait_for

SUBMIT = ("--steps", "feed,pack,dispatch")


def inject(monkeypatch, owner, method, fault):
    """Call `fault` with each call's arguments, before the real method."""
    real = getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *args: fault(*args) or real(*args))


def failing(error, ending="", at=None):
    def fault(storage, path, *_):
        if path.endswith(ending) and at in (None, storage.name):
            raise error

    return fault


class Stall:
    """Freezes a worker, heartbeat and all, the first time that it calls a method."""

    def __init__(self, world, monkeypatch, owner, method, after=False):
        self.reached, self.wake, self.world = threading.Event(), threading.Event(), world
        world.configure(backend={"lease": "1s", "retry_delay": "0s"})
        world.cli("doctor")  # or the first write to be frozen would be that of an id file
        beat = Lease._beat
        monkeypatch.setattr(Lease, "_beat", lambda lease: self.reached.is_set() and beat(lease))
        real = getattr(owner, method)
        if after:
            monkeypatch.setattr(owner, method, lambda *args: (real(*args), self._freeze())[0])
        else:
            inject(monkeypatch, owner, method, self._freeze)

    def _freeze(self, *_):
        if not self.reached.is_set():
            self.reached.set()
            assert self.wake.wait(60)

    def start(self, name):
        def work():
            with self.world.runtime() as runtime:
                transfer(runtime, name)

        self.thread = threading.Thread(target=work, daemon=True)
        self.thread.start()
        assert self.reached.wait(60)

    def finish(self):
        self.wake.set()
        self.thread.join()


def test_a_write_that_stores_nothing_is_a_failure(world, monkeypatch):
    write = Draft.write
    monkeypatch.setattr(Draft, "write", lambda draft, block: write(draft, b""))
    (lfn,) = world.fill(1)
    world.define("t")
    assert world.run("t", code=1)["quarantine"][0]["cause"] == "A did not store what was written"
    assert (world.held("A"), world.held("BUFFER")) == ([], [lfn])
    assert [replica["se"] for replica in world.json("why", lfn)["replicas"]] == ["BUFFER"]


def test_a_passing_error_is_retried_by_the_backend_at_no_charge(world, monkeypatch):
    errors = [OSError(errno.EIO, "Input/output error")]

    def once(*_):
        if errors:
            raise errors.pop()

    world.cli("doctor")
    inject(monkeypatch, Directory, "_rename", once)
    (lfn,) = world.fill(1)
    world.define("t")
    assert world.run("t")["parcels"] == {"Done": 1}
    assert (world.reason(lfn, "t")["errors"], errors) == (0, [])


def test_retries_back_off_and_why_says_until_when(world, monkeypatch):
    world.configure(backend={"retry_delay": "1h"})
    inject(monkeypatch, Directory, "_prepare_directory", failing(TimeoutError(), "raw/1"))
    (lfn,) = world.fill(1)
    world.define("t", more="stuck_after: 0s")
    world.run("t", "--steps", "feed,pack,dispatch,transfer")
    assert "attempt failed" not in world.cli("run", "t", "--steps", "transfer,poll", code=1).out
    assert "attempt 1 at /exp/raw/1/0000.raw failed (cannot write to A" in world.reason(lfn, "t")["reason"]
    assert {row["kind"] for row in world.json("alarms", "t", code=1)} == {"stuck", "transfer"}
    assert [row["se"] for row in world.json("alarms", code=1) if row["kind"] == "outage"] == ["A"]


def test_a_denied_delete_fails_and_one_already_gone_succeeds(world, monkeypatch):
    feeder = world.listing(lfns := world.seed(3))
    world.define("copy", feeder, "{type: place, copy: [{to: A}]}")
    world.run("copy")
    world.path("BUFFER", lfns[0]).unlink()
    for method in ("_move", "_unlink"):
        inject(monkeypatch, Directory, method, failing(PermissionError(errno.EACCES, "Permission denied"), "0001.raw"))
    world.define("free", feeder, "{type: place, free: {from: BUFFER}}")
    assert world.run("free", code=1)["inputs"] == {"Processed": 2, "Problematic": 1}
    replicas = [{r["se"]: r["state"] for r in world.json("why", lfn)["replicas"]} for lfn in lfns]
    assert replicas == [{"A": "Good"}, {"A": "Good", "BUFFER": "Good"}, {"A": "Good"}]


def test_a_look_that_times_out_is_neither_absent_nor_present(world, monkeypatch):
    world.configure(backend={"retry_delay": "1h"})
    world.define("t", world.listing(lfns := world.seed(1, at="BUFFER A")))
    inject(monkeypatch, Directory, "_stat", failing(TimeoutError(), at="A"))
    world.run("t", "--steps", "feed,pack,dispatch,transfer,poll", code=1)
    assert world.json("alarms", code=1)[0]["cause"] == "cannot look at A: TimeoutError"
    assert [replica["state"] for replica in world.json("why", *lfns)["replicas"]] == ["Good", "Good"]
    assert world.where(*lfns) == {"BUFFER", "A"}


def test_one_failing_destination_leaves_done_equal_to_what_landed(world, monkeypatch):
    inject(monkeypatch, Directory, "_prepare_directory", failing(PermissionError(), at="B"))
    world.fill(3)
    world.define("t", packer="{type: place, copy: [{to: DISKS}], free: {from: BUFFER}}")
    assert world.run("t", code=1)["parcels"] == {"Done": 1, "PartiallyDone": 1, "Failed": 2}
    assert world.deltas("t") == {"A": (3, 3000, 0, 0)}
    assert len(world.held("BUFFER")) == 3


def test_a_hung_copy_that_wakes_late_touches_only_its_own_draft(world, monkeypatch):
    stall = Stall(world, monkeypatch, Draft, "publish")
    (lfn,) = world.fill(1)
    world.define("t")
    world.run("t", *SUBMIT)
    stall.start("t")
    assert world.run("t")["status"] == "Completed"
    stall.finish()
    assert world.held("A") == [lfn]
    assert world.path("A", lfn).read_bytes() == content_of(lfn)


@pytest.mark.parametrize(
    "moment", [(removal, "verify", True), (Storage, "delete_if")], ids=["before marking", "after marking"]
)
def test_a_remover_that_wakes_late_leaves_a_good_copy(world, monkeypatch, moment):
    stall = Stall(world, monkeypatch, *moment)
    feeder = world.listing(lfns := world.seed(1, at="A B"))
    for se in "AB":
        world.define(f"free{se}", feeder, f"{{type: place, free: {{from: {se}}}}}")
    world.run("freeA", *SUBMIT)
    stall.start("freeA")
    world.cli("cancel", "freeA")
    assert world.run("freeA")["status"] == "Cleaned"
    world.run("freeB")
    stall.finish()
    assert len(world.where(*lfns)) >= 1
    good = {replica["se"] for replica in world.json("why", *lfns)["replicas"] if replica["state"] == "Good"}
    assert good
    assert good <= world.where(*lfns)


def test_cancelling_after_forty_copies_records_them_and_removes_nothing(world, monkeypatch):
    world.configure(backend={"threads": 1})
    lfns, published, leases = world.fill(100), [], []
    world.cli("doctor")
    inject(monkeypatch, Lease, "_beat", leases.append)

    def cancel_at_forty(*_):
        published.append(1)
        if len(published) == 40:
            assert world.spawn("cancel", "t").wait() == 0
            wait_for(lambda: all(request.cancelled for request in leases[0].requests.values()))

    inject(monkeypatch, Draft, "publish", cancel_at_forty)
    world.define("t")
    assert world.run("t")["status"] == "Cleaned"
    assert (world.held("A"), world.held("BUFFER")) == (lfns[:40], lfns)
    assert [row["files"] for row in world.json("space") if row["se"] == "A"] == [40]
    assert "A +40 (40.0 kB)" in world.cli("log", "t").out


def test_a_request_that_the_backend_forgot_is_worked_out_from_the_catalogue(world):
    world.fill(2)
    world.define("t")
    world.run("t", "--steps", "feed,pack,dispatch,transfer")
    with world.runtime() as runtime:
        runtime.db.write(lambda tx: tx.execute(Requests.delete()))
    assert world.run("t", code=1)["parcels"] == {"Done": 1}
    assert "worked out from the catalogue" in world.json("alarms", code=1)[0]["cause"]


def test_a_completion_delivered_twice_counts_once(world):
    lfns = world.fill(3)
    world.write("A", lfns[0], b"in the way")
    world.define("t", more="on_failure: {max_errors: 1}")
    world.run("t", "--steps", "feed,pack,dispatch,transfer")
    with world.runtime() as runtime:
        (page,) = live_parcels.pages(runtime, runtime.transformation("t").id, ParcelStatus.ASSIGNED)
        outcomes = runtime.backend.outcomes(live_parcels.requests(runtime, page))
        poll(runtime, "t")
        assert not settle(runtime, {parcel: outcomes[parcel.id] for parcel in page}).counts()
    world.cli("retry", "t", "--all")
    assert world.status("t")["inputs"] == {"Unassigned": 1, "Processed": 2}
    assert world.deltas("t")["A"] == (2, 2000, 0, 0)


def test_a_mostly_failing_transformation_pauses_itself(world, monkeypatch):
    world.fill(150, size=1)
    world.define("t")
    with monkeypatch.context() as patch:
        inject(patch, Directory, "_prepare_directory", failing(PermissionError()))
        status = world.run("t", code=1)
    assert (status["status"], status["inputs"]) == ("Paused", {"Unassigned": 150})
    assert "150 of the latest 150 files failed" in status["note"]
    world.cli("resume", "t")
    assert world.run("t")["status"] == "Completed"


def test_a_file_that_can_be_renamed_and_not_deleted_is_put_back(world, monkeypatch):
    world.define("t", world.listing(lfns := world.seed(1, at="BUFFER A")))
    inject(monkeypatch, Directory, "_unlink", failing(PermissionError(errno.EACCES, "Permission denied")))
    assert world.run("t", code=1)["inputs"] == {"Problematic": 1}
    assert (world.held("BUFFER"), world.states(*lfns)) == (lfns, {"A": "Good", "BUFFER": "Good"})
