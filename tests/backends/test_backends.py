"""What every backend must do, asked of each through the contract alone."""

import zlib

import pytest

from parcelflow.contracts.backend import Accepted, Progress, Refused
from parcelflow.contracts.request import remove_file, remove_replica, replicate, request_of
from parcelflow.model import clock
from parcelflow.model.clock import Timer
from parcelflow.model.records import Parcel
from parcelflow.model.statuses import ParcelStatus
from tests.world import content_of, wait_for

TRANSFORMATION = clock.new_id()


@pytest.fixture
def world_and_backend(on_any_backend):
    with on_any_backend.runtime() as runtime:
        yield on_any_backend, runtime.backend


def new_parcel():
    return Parcel(clock.new_id(), TRANSFORMATION, ParcelStatus.ASSIGNED, "", "", 1, clock.now(), None, None)


def submit(backend, request):
    parcel = new_parcel()
    answer = backend.submit({parcel: request})[parcel.id]
    assert isinstance(answer, Accepted), answer
    return parcel._replace(request_id=answer.request_id)


def finish(backend, parcel, request):
    def has_ended():
        backend.worker.work(TRANSFORMATION, Timer(10))
        return backend.progress([parcel])[parcel.id] is not Progress.RUNNING

    wait_for(has_ended, 120)
    return backend.outcomes({parcel: request})[parcel.id]


def execute(backend, *operations):
    request = request_of(*operations)
    return finish(backend, submit(backend, request), request)


def files(world, lfns):
    with world.runtime() as runtime:
        return list(runtime.catalogue.files(lfns).values())


def effects(outcome):
    return {(effect.lfn, effect.se, effect.added, effect.size) for effect in outcome.effects}


def test_two_hops_and_a_removal(world_and_backend):
    world, backend = world_and_backend
    some = files(world, lfns := world.seed(2))
    hops = replicate(some, ["TAPE", "A"]), replicate(some, ["A2"], "A")
    outcome = execute(backend, *hops, remove_replica(some, "BUFFER", ["TAPE"]))
    assert (set(outcome.done), outcome.failed) == (set(lfns), {})
    assert effects(outcome) == {
        (f.lfn, se, se != "BUFFER", f.size) for f in some for se in ("TAPE", "A", "A2", "BUFFER")
    }
    for file in files(world, lfns):
        assert set(file.good) == world.where(file.lfn) == {"TAPE", "A", "A2"}
        assert file.checksum == zlib.adler32(world.path("A2", file.lfn).read_bytes())


def test_a_missing_source_fails_alone_and_the_effects_are_what_is_on_storage(world_and_backend):
    world, backend = world_and_backend
    some = files(world, lfns := world.seed(3))
    world.path("BUFFER", lfns[1]).unlink()
    outcome = execute(backend, replicate(some, ["A"]), remove_replica(some, "BUFFER", ["A"]))
    assert list(outcome.failed) == [lfns[1]]
    landed = {(lfn, "A", True, 1000) for lfn in world.held("A")}
    freed = {(lfn, "BUFFER", False, 1000) for lfn in (lfns[0], lfns[2]) if "BUFFER" not in world.where(lfn)}
    assert (len(landed), effects(outcome)) == (2, landed | freed)
    assert set(outcome.done) == {lfn for lfn, *_ in freed}


def test_a_slow_request_shares_its_link_though_nothing_is_stored_of_its_transformation(world_and_backend, monkeypatch):
    world, backend = world_and_backend
    monkeypatch.setattr("parcelflow.transfer.links._INTERVAL", 0)
    assert set(execute(backend, replicate(files(world, lfns := world.seed(1)), ["A"])).done) == set(lfns)


def test_the_last_copy_is_never_removed_as_a_replica(world_and_backend):
    world, backend = world_and_backend
    (lfn,) = world.seed(1)
    outcome = execute(backend, remove_replica(files(world, [lfn]), "BUFFER", []))
    assert (list(outcome.failed), outcome.effects) == ([lfn], [])
    assert world.path("BUFFER", lfn).read_bytes() == content_of(lfn)


def test_removing_a_file_takes_every_copy_and_its_entry(world_and_backend):
    world, backend = world_and_backend
    (lfn,) = world.seed(1, at="A B")
    outcome = execute(backend, remove_file(files(world, [lfn]), ["A", "B"]))
    assert effects(outcome) == {(lfn, "A", False, 1000), (lfn, "B", False, 1000)}
    assert (world.where(lfn), files(world, [lfn])) == (set(), [])


@pytest.mark.parametrize("change", [{"TargetSE": "a"}, {"TargetSE": "A, B"}, {"Type": "Teleport"}, {"Files": []}])
def test_a_request_that_could_never_end_is_refused(world_and_backend, change):
    world, backend = world_and_backend
    parcel, operation = new_parcel(), replicate(files(world, world.seed(1)), ["A"]) | change
    answer = backend.submit({parcel: request_of(operation)})[parcel.id]
    assert isinstance(answer, Refused)
    assert (answer.permanent, backend.find([parcel])) == (True, {})


def test_a_request_is_found_by_name_and_a_late_cancel_undoes_nothing(world_and_backend):
    world, backend = world_and_backend
    request = request_of(replicate(files(world, lfns := world.seed(1)), ["A"]))
    parcel = submit(backend, request)
    assert backend.find([parcel, new_parcel()]) == {parcel.id: Accepted(parcel.request_id)}
    assert backend.find([]) == {}
    finish(backend, parcel, request)
    backend.cancel([parcel])
    outcome = finish(backend, parcel, request)
    assert (set(outcome.done), outcome.cancelled) == (set(lfns), False)


@pytest.fixture
def world_and_catalogue(on_any_backend):
    with on_any_backend.runtime() as runtime:
        yield on_any_backend, runtime.catalogue


def test_the_catalogue_finds_counts_and_forgets(world_and_catalogue):
    world, catalogue = world_and_catalogue
    before = catalogue.usage("B2")
    inside, both = world.seed(2, directory="run/1"), world.seed(1, at="BUFFER B2", directory="run/1/deep")
    world.seed(1, directory="run/10")

    def found(under, **options):
        return [file.lfn for batch in catalogue.find(f"{world.vo}/{under}", **options) for file in batch]

    assert found("run/1") == inside + both
    assert found("run/1", after=inside[0]) == inside[1:] + both
    assert found("run", at=["B2"]) == both
    assert found("absent") == []
    assert catalogue.files([f"{world.vo}/absent"]) == catalogue.files([]) == {}
    assert catalogue.usage("B2") == before.plus(1, 1000)
    catalogue.unregister("B2", both)
    assert (found("run", at=["B2"]), world.where(*both)) == ([], {"BUFFER", "B2"})
