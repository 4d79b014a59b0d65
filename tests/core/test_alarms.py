"""Alarms, deadlines, and checking the catalogue against storage."""

import errno
import os
from datetime import timedelta

import pytest

from parcelflow.core import remaining_work
from parcelflow.core.steps.dispatch import transfer
from parcelflow.model.errors import UnavailableError
from parcelflow.protocols.directory import Directory
from parcelflow.replicas import store
from tests.transfer.test_faults import SUBMIT, failing, inject
from tests.world import wait_for

ONCE = ("--steps", "transfer,poll")


def alarms(world):
    return [(row["kind"], row["se"], row["count"]) for row in world.json("alarms", code=1)]


def test_an_outage_raises_one_alarm_charges_nothing_and_clears(world, monkeypatch):
    world.configure(backend={"retry_delay": "0.05s", "max_attempts": 1})
    monkeypatch.setattr(remaining_work, "PATIENCE", timedelta(seconds=1))
    lfns = world.fill(5)
    world.define("t")
    with monkeypatch.context() as patch:
        inject(patch, Directory, "_prepare_directory", failing(OSError(errno.ENOSPC, "No space left on device")))
        assert "every live parcel has an alarm" in world.cli("run", "t", code=1).err
    (alarm,) = world.json("alarms", code=1)
    assert (alarm["kind"], alarm["se"], len(alarm["parcels"])) == ("transfer", "A", 1)
    assert alarm["times"] > 1
    assert alarm["first_seen"] < alarm["last_seen"]
    assert world.status("t")["inputs"] == {"Assigned": 5}

    monkeypatch.setattr(remaining_work, "PATIENCE", timedelta(hours=1))
    assert world.run("t")["parcels"] == {"Done": 1}
    assert (world.json("alarms"), world.reason(lfns[0], "t")["errors"]) == ([], 0)


def test_an_outage_is_not_retried_in_a_tight_loop_when_the_retry_delay_is_zero(world, monkeypatch):
    world.configure(backend={"retry_delay": "0s"})
    world.fill(1)
    world.define("t")
    world.run("t", *SUBMIT)
    inject(monkeypatch, Directory, "_prepare_directory", failing(OSError(errno.ENOSPC, "No space left on device")))
    with world.runtime() as runtime:
        assert 1 <= transfer(runtime, "t", seconds=5).attempts_failed <= 10


def test_a_failed_registration_has_an_alarm_of_its_own(world, monkeypatch):
    def refuse(*_, **__):
        raise UnavailableError("the catalogue is read-only")

    world.configure(backend={"retry_delay": "0.5s"})
    world.fill(1)
    world.define("t")
    world.run("t", *SUBMIT)
    with monkeypatch.context() as patch:
        patch.setattr(store, "record", refuse)
        world.run("t", *ONCE, code=1)
    assert alarms(world) == [("registration", "A", 1)]
    assert world.run("t")["parcels"] == {"Done": 1}


def test_a_request_past_its_deadline_is_cancelled_and_charged(world):
    (lfn,) = world.fill(1)
    world.define("t", more="deadline: 0.01s\non_failure: {max_errors: 1}")
    world.run("t", *SUBMIT)
    wait_for(lambda: world.attempt("run", "t", "--steps", "poll").code == 1)
    assert world.status("t")["parcels"] == {"Cancelled": 1}
    assert (world.reason(lfn, "t")["reason"], world.where(lfn)) == ("its request outlived the deadline", {"BUFFER"})


def test_extend_gives_live_parcels_more_time(world):
    world.fill(1)
    world.define("t", more="deadline: 0.01s")
    world.run("t", *SUBMIT)
    assert world.cli("extend", "t", "--by", "1h").out == "extended 1 parcel\n"
    assert world.run("t", "--steps", "poll")["parcels"] == {"Assigned": 1}


@pytest.mark.parametrize("outage", ["unreachable", "banned"])
def test_a_deadline_that_passes_in_an_outage_charges_no_error(world, monkeypatch, outage):
    world.configure(backend={"retry_delay": "1h"})
    (lfn,) = world.fill(1)
    world.define("t", more="deadline: 0.01s")
    world.run("t", *SUBMIT)
    if outage == "banned":
        world.cli("ban", "A")
    else:
        inject(monkeypatch, Directory, "_prepare_directory", failing(ConnectionRefusedError()))
        world.run("t", "--steps", "transfer")
    wait_for(lambda: world.run("t", "--steps", "poll")["parcels"] == {"Cancelled": 1})
    assert (world.reason(lfn, "t")["status"], world.reason(lfn, "t")["errors"]) == ("Unassigned", 0)


def test_check_storage_gives_lists_that_can_be_fed_back(on_any_backend):
    world = on_any_backend
    world.path("A", world.vo).mkdir(parents=True)
    world.configure(A={"url": str(world.path("A", world.vo)), "lfn_prefix": world.vo})
    feeder = world.listing(lfns := world.seed(4))
    world.define("t", feeder, "{type: place, copy: [{to: A}]}")
    world.run("t")
    world.path("A", lfns[0]).unlink()
    world.rot("A", lfns[1])
    stray = world.write("A", f"{world.vo}/stray, 1")

    rows = world.json("check", "--se", "A", "--checksums", code=1)["storage"]
    assert {row["fault"]: (row["files"], row["example"]) for row in rows} == {
        "lost": (1, lfns[0]),
        "corrupt": (1, lfns[1]),
        "uncatalogued": (1, stray),
    }
    assert len(world.held("A")) == 4
    assert world.cli("mark", "reco", "check/A.uncatalogued.txt").out == "reco: 1 file newly marked\n"

    world.cli("lost", "A", "check/A.lost.txt")
    world.define("again", "{type: list, path: check/A.lost.txt}", "{type: place, copy: [{to: A}]}")
    world.run("again")
    world.cli("check", "--se", "A", code=1)
    assert "A.lost.txt" not in os.listdir("check")
