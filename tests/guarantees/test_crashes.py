"""Real processes, killed and overlapped."""

import random

import pytest

from tests.killer import killing
from tests.world import content_of

PACKER = """{type: place, copy: [{to: TAPE}, {to: DISKS, pick: {share: {A: 1, B: 1}}}], free: {from: BUFFER},
             parcel: {files: 4}, limits: {in_flight: 8 kB}}"""


def assert_finished_exactly(world, lfns):
    status = world.run("t")
    assert (status["status"], status["inputs"]) == ("Completed", {"Processed": len(lfns)})
    assert (world.held("TAPE"), world.held("BUFFER")) == (lfns, [])
    assert sorted(world.held("A") + world.held("B")) == lfns
    assert all(world.path(se, lfn).read_bytes() == content_of(lfn) for lfn in lfns for se in world.where(lfn))
    landed = {se: (len(world.held(se)), 1000 * len(world.held(se)), 0, 0) for se in ("A", "B", "TAPE")}
    assert world.deltas("t") == landed | {"BUFFER": (0, 0, len(lfns), 1000 * len(lfns))}


@pytest.mark.long
@pytest.mark.parametrize("seed", [1, 2])
def test_a_run_killed_again_and_again_loses_nothing(on_any_database, seed):
    world, generator, kills = on_any_database, random.Random(seed), 0
    world.configure(backend={"lease": "1h"})  # so that waiting one out would time the test out
    lfns = world.fill(24)
    world.define("t", packer=PACKER)
    with killing("run", "t") as killed_at:
        while kills < 12 and killed_at(generator.randrange(10, 90)):
            kills += 1
            assert all(world.where(lfn) for lfn in lfns)
            world.cli("check")
    assert kills >= 3
    assert_finished_exactly(world, lfns)


@pytest.mark.long
def test_three_runs_at_once_do_the_work_once(on_any_database):
    world = on_any_database
    lfns = world.fill(80)
    world.define("t", packer=PACKER)
    for process in [world.spawn("run", "t") for _ in range(3)]:
        assert process.wait() == 0, process.stdout.read()
    assert_finished_exactly(world, lfns)
    assert list(world.status("t")["parcels"]) == ["Done"]


@pytest.mark.long
def test_overlapping_packers_never_overspend_a_shared_element(on_any_database):
    world, names = on_any_database, ["w", "x", "y", "z"]
    world.configure(A={"max_in_flight": "10 kB"})
    for name in names:
        world.define(name, world.listing(world.seed(8, directory=name), name))
        world.run(name, "--steps", "feed")
    for process in [world.spawn("run", name, "--steps", "pack") for name in (*names, "w")]:
        assert process.wait() == 0, process.stdout.read()
    assert [row["bytes_added"] for row in world.json("space") if row["se"] == "A"] == [10_000]
    assert sum(world.status(name)["inputs"].get("Assigned", 0) for name in names) == 10
