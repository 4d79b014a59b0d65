"""What every tape driver must do."""

import time
import zlib
from itertools import chain

import pytest

from parcelflow.model.errors import StorageError
from parcelflow.model.files import Place
from tests.servers.fixtures import on_service
from tests.tape.conftest import DISTRIBUTE
from tests.world import content_of, wait_for

SERVERS = [on_service(name, "storage") for name in ("xrootd_prepare", "rest", "dcache_tape", "eos_tape")]
WITH_A_ROBOT, CLOUDS = ["command", *SERVERS], [on_service(name, "storage") for name in ("glacier", "amazon_tape")]
every_driver = pytest.mark.parametrize("site", [*WITH_A_ROBOT, *CLOUDS], indirect=True)
with_a_robot = pytest.mark.parametrize("site", WITH_A_ROBOT, indirect=True)

NAMES = ["/exp/plain", "/exp/a b", "/exp/é🍣", "/exp/$(x) 'y' *", "/exp/-rf"]


@pytest.fixture
def site(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def storage(site):
    with site.world.runtime() as runtime:
        (storage := runtime.storages["TAPE"]).create_root()
        for lfn in NAMES:
            storage.put(lfn, content_of(lfn))
        yield storage


def places(storage, ticket=""):
    found = storage.tape.locate(NAMES, ticket)
    assert sorted(found) == sorted(NAMES)
    return {location.place for location in found.values()}


def recalled(site, storage):
    site.write_out()
    _, ticket = storage.tape.recall(NAMES)
    wait_for(lambda: not hasattr(site.library, "pending") or len(site.pending()) == len(NAMES))
    return ticket


@every_driver
def test_an_offline_file_is_looked_at_but_not_opened(site, storage):
    site.write_out()
    assert places(storage) == {Place.TAPE}
    assert storage.look(NAMES[0]).size == 1000
    assert storage.offline_checksum(NAMES[0]) in (None, zlib.adler32(content_of(NAMES[0])))
    assert sorted(lfn for lfn, _ in storage.walk("/exp")) == sorted(NAMES)
    for read in (
        storage.checksum,
        lambda lfn: list(storage.read(lfn)),
        lambda lfn: storage.as_file(lfn, site.world.folder),
    ):
        with pytest.raises(StorageError, match="only on tape"):
            read(NAMES[0])
    assert site.calls("recall") == []


@every_driver
def test_a_recall_brings_files_online(site, storage):
    ticket = recalled(site, storage)
    assert {
        (one.place, one.recalling is False, one.failure) for one in storage.tape.locate(NAMES, ticket).values()
    } == {(Place.TAPE, False, "")}
    site.library.finish_recalls()
    assert places(storage, ticket) == {Place.BOTH}
    assert [b"".join(storage.read(lfn)) for lfn in NAMES] == [*map(content_of, NAMES)]
    for _ in range(2):
        storage.tape.release(NAMES, ticket)


@every_driver
def test_a_missing_file_is_lost_and_an_empty_one_can_be_read(site, storage):
    storage.put("/exp/empty", b"")
    site.write_out()
    found = storage.tape.locate(["/exp/absent", "/exp/empty"])
    assert (found["/exp/absent"].place, found["/exp/empty"].place) == (Place.LOST, Place.DISK)
    assert list(storage.read("/exp/empty")) == []


@every_driver
def test_a_system_that_is_down_is_an_outage(site, storage):
    site.library.go_down()
    try:
        with pytest.raises(StorageError, match="tape system of TAPE cannot be asked") as raised:
            storage.tape.locate(NAMES)
    finally:
        site.library.come_up()
    assert raised.value.outage


@with_a_robot
def test_a_new_file_is_on_disk_until_it_has_been_migrated(site, storage):
    assert places(storage) == {Place.DISK}
    site.library.migrate(site.root)
    assert places(storage) == {Place.BOTH}


@with_a_robot
def test_a_release_evicts_what_is_online_and_cancels_the_rest(site, storage):
    storage.tape.release(NAMES, recalled(site, storage))
    wait_for(lambda: not site.pending())
    ticket = recalled(site, storage)
    site.library.finish_recalls()
    storage.tape.release(NAMES, ticket)
    assert wait_for(lambda: places(storage) == {Place.TAPE})


@with_a_robot
@pytest.mark.parametrize(("harm", "failure"), [("fail_recalls", "the tape is stuck"), ("forget_recalls", "")])
def test_a_recall_that_has_ended_in_vain_shows(site, storage, harm, failure):
    ticket = recalled(site, storage)
    getattr(site.library, harm)()
    assert set(storage.tape.locate(NAMES, ticket).values()) == {(Place.TAPE, False, failure)}


@pytest.mark.parametrize("site", [on_service("rest", "storage")], indirect=True)
def test_the_rest_api_may_say_on_disk_or_forget_a_whole_request(site, storage):
    site.api.gives_states, ticket = False, recalled(site, storage)
    assert set(storage.tape.locate(NAMES, ticket).values()) == {(Place.TAPE, True, "")}
    site.library.fail_recalls()
    assert set(storage.tape.locate(NAMES, ticket).values()) == {(Place.TAPE, False, "the tape is stuck")}
    site.api.requests.clear()
    assert set(storage.tape.locate(NAMES, ticket).values()) == {(Place.TAPE, False, "")}
    storage.tape.release(NAMES, ticket)


@pytest.mark.parametrize("site", CLOUDS, indirect=True)
def test_an_object_of_several_parts_is_written_cold_too(site, storage):
    storage.put("/exp/large", bytes(20 << 20))
    assert storage.tape.locate(["/exp/large"])["/exp/large"].place is Place.TAPE


@pytest.mark.parametrize("site", [on_service("glacier", "storage")], indirect=True)
def test_the_repair_of_a_cold_object_lands_at_another_location(site):
    (lfn,) = (world := site.world).fill(1)
    world.define("t", packer="{type: place, copy: [{to: [TAPE, B]}], free: {from: BUFFER}}", more="maintain: true")
    world.run("t")
    with world.runtime() as runtime:
        runtime.storages["TAPE"].delete(lfn)
        runtime.storages["TAPE"].put(lfn, b"something else")
    world.cli("check", "--storage", code=1)
    world.listing([lfn])
    world.cli("resolve", "list.txt", "--trust", "B")
    assert (world.run("t")["health"]["state"], world.states(lfn)) == ("Up to date", {"B": "Good", "TAPE": "Good"})
    for _ in ("beside the bad object", "after that is deleted"):
        assert "agrees" in world.cli("check", "--storage").out
        assert world.run("t", "--check-again")["files"]["copies_restored"] == 1
        world.wait(days=31)
        world.housekeeping()
    with world.runtime() as runtime:
        assert not runtime.storages["TAPE"].look(lfn)

    world.cli("ban", "B")
    site.stage([lfn])
    world.run("stage")
    site.library.finish_recalls()
    world.run("stage")
    assert (world.read("A", lfn), "/.parcelflow-relocated/" in site.calls("recall")[0][0]) == (content_of(lfn), True)


@every_driver
def test_a_thorough_doctor_finds_nothing_wrong_and_leaves_nothing(site):
    findings = {one["what"]: one["ok"] for one in site.world.json("doctor", "--thorough", "--se", "TAPE")}
    assert (findings["TAPE places"], findings["TAPE recalls"], findings["TAPE clearing up"]) == (True, True, True)


@every_driver
def test_files_are_archived_checked_and_staged(site):
    world = site.world
    lfns = [*world.fill(3), empty := world.write("BUFFER", "/exp/raw/empty", b"")]
    world.define("t", packer=DISTRIBUTE)
    world.run("t")
    if hasattr(site.library, "pending"):  # Glacier has no disk cache
        assert (world.held("BUFFER"), site.place(lfns[0]), site.place(empty)) == (lfns[:3], "disk", "disk")
    site.write_out()
    time.sleep(0.5)
    assert (world.run("t")["status"], world.held("BUFFER"), site.place(lfns[0])) == ("Completed", [], "tape")
    assert "agrees" in world.cli("check", "--storage", "--checksums").out
    assert world.run("t", "--round", "again")["status"] == "Completed"
    assert "its tape system answers" in world.cli("doctor").out
    assert site.calls("recall") == []

    site.stage(lfns)
    assert (world.run("stage")["tape"][0]["files"], world.held("A")) == (3, [empty])
    wait_for(lambda: sorted(chain(*site.calls("recall"))) == lfns[:3])
    site.library.finish_recalls()
    time.sleep(0.5)
    assert world.run("stage")["inputs"] == {"Processed": 4}
    assert [world.read("A", lfn) for lfn in lfns[:3]] == [*map(content_of, lfns[:3])]
    assert sorted(chain(*site.calls("recall"))) == lfns[:3]
