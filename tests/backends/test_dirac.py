"""What is particular to a real DIRAC. `test_backends` has what it shares with the built-in backend."""

import json
import signal
import subprocess
import sys

import pytest

from parcelflow.packers.place import Place
from parcelflow.plugin import DataParcel, Delta, replicate, request_of
from tests.backends.test_backends import files, submit
from tests.servers.dirac.configuration import ON_TAPE
from tests.world import wait_for

pytestmark = [pytest.mark.services, pytest.mark.xdist_group("dirac")]

COPY = "{type: place, copy: [{to: A}]}"
DIE = """
import os, signal, sys
from parcelflow.backends.dirac import DiracBackend
from parcelflow.cli import main

submit = DiracBackend.submit
DiracBackend.submit = lambda *args: ({}, os.kill(os.getpid(), signal.SIGKILL))
sys.argv = ["parcelflow", "run", "t"]
main()
"""


@pytest.fixture
def world(dirac_world):
    return dirac_world


@pytest.mark.parametrize("before_dying", ["submit(*args)", "None"], ids=["after putRequest", "before it"])
def test_a_dispatcher_killed_around_put_request_leaves_one_request(world, dirac, before_dying):
    world.define("t", world.listing(lfns := world.seed(1)))
    assert subprocess.call([sys.executable, "-c", DIE.format(before_dying)]) == -signal.SIGKILL
    assert world.status("t")["parcels"] == {"Reserved": 1}
    assert world.run("t")["status"] == "Completed"
    assert [status for _, status in dirac.requests_for(*lfns)] == ["Done"]


def test_a_source_that_vanishes_after_packing_strands_nobody(world):
    world.define("t", world.listing(lfns := world.seed(5)))
    world.run("t", "--steps", "feed,pack")
    world.path("BUFFER", lfns[2]).unlink()
    assert world.run("t", code=1)["inputs"] == {"Processed": 4, "Problematic": 1}
    assert world.reason(lfns[0], "t")["errors"] == 0
    assert world.deltas("t") == {"A": (4, 4000, 0, 0), "BUFFER": (0, 0, 4, 4000)}
    assert (len(world.held("A")), world.held("BUFFER")) == (4, [])


def test_a_different_file_at_the_destination_is_never_overwritten(world):
    world.define("t", world.listing(lfns := world.seed(2)))
    world.write("A", lfns[0], b"x" * 1000)
    world.write("A", lfns[1])
    assert world.run("t", code=1)["inputs"] == {"Processed": 1, "Problematic": 1}
    assert (world.path("A", lfns[0]).read_bytes(), world.held("BUFFER")) == (b"x" * 1000, lfns[:1])


def test_with_dirac_down_the_cause_is_named_and_work_resumes(world, dirac):
    world.define("t", world.listing(world.seed(2)))
    world.run("t", "--steps", "feed,pack")
    dirac.server.stop()
    try:
        assert "cannot connect to DIRAC's RMS" in world.cli("run", "t", code=1).err
        assert world.status("t")["parcels"] == {"Unassigned": 1}
        assert world.json("alarms", code=1)[0]["kind"] == "submit"
    finally:
        dirac.server.start()
    assert world.run("t")["parcels"] == {"Done": 1}
    assert world.json("alarms") == []


def test_an_expired_proxy_is_named_and_a_renewed_one_is_read(world, dirac, monkeypatch):
    proxy = dirac.manager.proxy(hours=-1).save(world.folder / "proxy")
    monkeypatch.setenv("AIRFLOW_CONN_DIRAC_DEFAULT", world.connection(cert=str(proxy)))
    world.define("t", world.listing(world.seed(1)), COPY)
    assert "proxy expired at" in world.cli("run", "t", code=1).err
    with world.runtime() as runtime:
        expiries = []
        for hours in (1, 2):
            dirac.manager.proxy(hours).save(proxy)
            expiries.append(runtime.backend.ping())
    assert expiries[0] < expiries[1]
    assert world.run("t")["status"] == "Completed"


def test_the_connection_test_says_who_we_are_or_why_not(world, dirac, monkeypatch):
    from airflow.models import Connection

    assert (
        Connection(conn_id="dirac_default", conn_type="dirac")
        .test_connection()[1]
        .startswith("DIRAC knows us as manager in data")
    )
    stranger = dirac.authority.issue("stranger").save(world.folder / "stranger.pem")
    monkeypatch.setenv("AIRFLOW_CONN_DIRAC_DEFAULT", world.connection(cert=str(stranger)))
    ok, message = Connection(conn_id="dirac_default", conn_type="dirac").test_connection()
    assert not ok
    assert "is the DN registered" in message


def test_the_catalogue_feeder_takes_metadata_and_refuses_a_misspelt_key(world, dirac):
    wanted, _ = (world.seed(1, directory=run) for run in "12")
    dirac.client.catalogue("addMetadataField", "Run", "INT", "-d")
    for run in (1, 2):
        dirac.client.catalogue("setMetadata", f"{world.vo}/{run}", {"Run": run})
    world.define("t", f"{{type: catalogue, under: {world.vo}, metadata: {{Runn: 1}}}}", COPY)
    assert "did you mean 'Run'?" in world.cli("run", "t", code=2).err
    world.define("t", f"{{type: catalogue, under: {world.vo}, metadata: {{Run: 1}}}}", COPY)
    assert (world.run("t")["status"], world.held("A")) == ("Completed", wanted)
    for where in (["run=1"], ["run<2"], ["run!=2"], ["run>=1", "run<=1"]):
        assert world.cli("ls", world.vo, *(word for one in where for word in ("--where", one))).out.split() == wanted
    for command in (
        ["ls", "--where", "run=1*"],
        ["ls", "--where", "runn=1"],
        ["ls", "--where", "run=x"],
        ["tag", "/", "a=1"],
    ):
        world.cli(*command, code=2)


def test_a_name_too_long_for_dirac_is_rejected_and_the_rest_proceed(world):
    world.define("t", world.listing([*world.seed(1), f"{world.vo}/{'x' * 129}"]), COPY)
    status = world.run("t", code=1)
    assert status["inputs"] == {"Processed": 1, "Problematic": 1}
    assert "128 characters at most" in status["quarantine"][0]["cause"]


def test_a_purged_request_is_worked_out_from_the_catalogue(world, dirac):
    world.define("t", world.listing(lfns := world.seed(1)))
    world.run("t", "--steps", "feed,pack,dispatch")
    (number,) = wait_for(lambda: [number for number, status in dirac.requests_for(*lfns) if status == "Done"])
    dirac.client.rms("deleteRequest", number)
    assert world.run("t", code=1)["parcels"] == {"Done": 1}
    assert "worked out from the catalogue" in world.json("alarms", code=1)[0]["cause"]


def test_a_cancel_waits_for_a_running_request_and_then_for_the_grace_period(world, dirac):
    world.configure(backend={"type": "dirac", "grace": "1h"})
    world.define("t", world.listing(lfns := world.seed(1)))
    with dirac.agent_frozen():
        world.run("t", "--steps", "feed,pack,dispatch")
        ((number, _),) = dirac.requests_for(*lfns)
        taken = json.loads(dirac.client.rms("getRequest", number))  # as a worker would
        world.cli("cancel", "t")
        assert dirac.requests_for(*lfns) == [(number, "Assigned")]
        dirac.client.rms("putRequest", json.dumps(taken))
        assert world.run("t", "--steps", "poll,close")["parcels"] == {"Completing": 1}
        assert dirac.requests_for(*lfns) == [(number, "Canceled")]
    assert [row["bytes_added"] for row in world.json("space") if row["se"] == "A"] == [1000]
    world.configure(backend={"type": "dirac", "grace": "0s"})
    assert (world.run("t")["status"], world.where(*lfns)) == ("Cleaned", {"BUFFER"})


def test_plan_says_when_an_element_cannot_be_looked_at(world):
    world.configure(A={"url": None})
    world.define("t", world.listing(world.seed(1)))
    assert "A has no url" in world.cli("plan", "t").out


def test_an_empty_file_that_dirac_will_not_copy_strands_nobody(world):
    world.define("t", world.listing([*world.seed(1), *world.seed(1, directory="empty", size=0)]), COPY)
    status = world.run("t", code=1)
    assert status["inputs"] == {"Processed": 1, "Problematic": 1}
    assert "ReplicateAndRegister failed in DIRAC" in status["quarantine"][0]["cause"]


def test_a_stuck_request_has_dirac_s_own_words_and_then_misses_its_deadline(world, dirac):
    world.configure(ELSEWHERE={"site": "NOWHERE"})  # which DIRAC has never heard of, so it retries for ever
    feeder, packer = world.listing(world.seed(1)), "{type: place, copy: [{to: ELSEWHERE}]}"
    world.define("t", feeder, packer, "stuck_after: 0s\ndeadline: 15s\non_failure: {max_errors: 1}")
    world.run("t", "--steps", "feed,pack,dispatch")

    def alarms():
        world.run("t", "--steps", "poll", code=1)
        return {row["kind"]: row for row in world.json("alarms", code=1)}

    found = wait_for(lambda: (now := alarms()).get("scheduling") and now)
    assert (found["scheduling"]["se"], found["stuck"]["cause"][:10]) == ("ELSEWHERE", "DIRAC says")
    assert world.run("t", code=1)["quarantine"][0]["cause"] == "its request outlived the deadline"


def test_a_deadline_that_passes_while_dirac_cannot_be_reached_charges_no_error(world, dirac, monkeypatch):
    world.define("t", world.listing(lfns := world.seed(1)), COPY, "deadline: 0.01s")
    with dirac.agent_frozen():
        world.run("t", "--steps", "feed,pack,dispatch")
        with monkeypatch.context() as patch:
            expired = dirac.manager.proxy(hours=-1).save(world.folder / "proxy")
            patch.setenv("AIRFLOW_CONN_DIRAC_DEFAULT", world.connection(cert=str(expired)))
            world.cli("run", "t", "--steps", "poll", code=1)
        wait_for(
            lambda: world.attempt("run", "t", "--steps", "poll") and world.status("t")["parcels"] == {"Cancelled": 1}
        )
    assert world.reason(*lfns, "t")["errors"] == 0


def test_a_cancel_waits_for_a_request_that_fts3_has_scheduled(world, dirac):
    world.define("t", world.listing(lfns := world.seed(1)), COPY)
    with dirac.agent_frozen():
        world.run("t", "--steps", "feed,pack,dispatch")
        ((number, _),) = dirac.requests_for(*lfns)
        set_status = f"UPDATE ReqDB.Request SET Status = '{{}}' WHERE RequestID = {number}".format
        dirac.mariadb.sql(set_status("Scheduled"))  # as the agent does when it hands the request to FTS3
        world.cli("cancel", "t")
        assert dirac.requests_for(*lfns) == [(number, "Scheduled")]
        dirac.mariadb.sql(set_status("Waiting"))
        assert world.run("t")["status"] == "Cleaned"


def test_a_removal_that_dirac_has_not_started_is_called_back_when_it_is_forbidden(world, dirac):
    world.define("t", world.listing(lfns := world.seed(1, at="BUFFER A")))
    with dirac.agent_frozen():
        world.run("t", "--steps", "feed,pack,dispatch")
        world.configure(BUFFER={"remove": False})
        assert world.run("t")["waiting"][0]["cause"] == "BUFFER is closed (remove: false)"
    assert world.where(*lfns) == {"BUFFER", "A"}


def test_lost_all_is_refused_while_the_element_answers(world):
    (lfn,) = world.seed(1, at="BUFFER A")
    assert "ban it first" in world.cli("lost", "A", "--all", code=2).err
    assert world.states(lfn) == {"A": "Good", "BUFFER": "Good"}


def test_a_packer_may_use_any_operation_that_dirac_has(world, dirac, monkeypatch):
    def move(self, batch):
        (input_,) = batch.inputs
        operation = replicate([batch.files[input_.lfn]], ["A"], "BUFFER") | {"Type": "MoveReplica"}
        yield DataParcel([input_], request_of(operation), {"A": Delta(1, 1000), "BUFFER": Delta(0, 0, 1, 1000)})

    monkeypatch.setattr(Place, "pack", move)
    world.define("t", world.listing(lfns := world.seed(1)))
    assert world.run("t")["status"] == "Completed"
    assert world.deltas("t") == {"A": (1, 1000, 0, 0), "BUFFER": (0, 0, 1, 1000)}
    assert (world.held("A"), world.held("BUFFER")) == (lfns, [])


def test_an_operation_of_an_extension_is_submitted_once_the_installation_names_it(world):
    lfns = world.seed(1)
    world.configure(backend=world.settings["backend"] | {"extra_operations": ["Teleport"]})
    with world.runtime() as runtime:
        operation = replicate(files(world, lfns), ["A"]) | {"Type": "Teleport"}
        parcel = submit(runtime.backend, request_of(operation))
        assert list(runtime.backend.find([parcel])) == [parcel.id]
        runtime.backend.cancel([parcel])


def test_dirac_holds_a_removal_back_until_the_copy_is_on_tape(world, dirac):
    world.configure(**{se: {"tape": {"via": "dirac"}} for se in (ON_TAPE, "TAPE")})
    (waiting,), (freed,) = world.seed(1), world.seed(1, directory="other")
    for name, lfn, se in (("waiting", waiting, ON_TAPE), ("freed", freed, "TAPE")):
        world.define(name, world.listing([lfn], name), f"{{type: place, copy: [{{to: {se}}}], free: {{from: BUFFER}}}}")
    world.run("waiting", "--steps", "feed,pack,dispatch")
    ((number, _),) = dirac.requests_for(waiting)
    is_put_off = f"RequestID = {number} AND NotBefore > UTC_TIMESTAMP() + INTERVAL 15 MINUTE"
    wait_for(lambda: dirac.mariadb.sql(f"SELECT 1 FROM ReqDB.Request WHERE {is_put_off}"))
    assert world.run("freed")["status"] == "Completed"  # DIRAC has nothing to wait for at what it takes for a disk
    assert (world.where(waiting), world.where(freed)) == ({"BUFFER", ON_TAPE}, {"TAPE"})

    world.rot("TAPE", freed)  # which only a read would show, and the file may be offline
    world.attempt("check", "--se", "TAPE", "--checksums")
    assert world.states(freed) == {"TAPE": "Good"}
