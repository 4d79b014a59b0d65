"""`free.above` and `free.down_to`."""

import pytest

from parcelflow.database import inputs

CACHE = "{type: place, free: {from: A, above: 80%, down_to: 50%}}"
FEEDERS = ["{type: scan, at: A, watch: true, min_age: 0s}", "{type: catalogue, at: A, watch: true}"]


def cache(world, count, feeder=FEEDERS[0]):
    """Return files on tape, and a function that has some of them copied to a cache of ten."""
    world.configure(A={"capacity": 10_000})
    world.define("cache", feeder, CACHE)
    fills = iter(range(100))

    def fill(some):
        world.define(name := f"fill{next(fills)}", world.listing(some, name), "{type: place, copy: [{to: A}]}")
        world.run(name)
        world.run("cache")

    return world.seed(count, at="TAPE"), fill


@pytest.mark.long
@pytest.mark.parametrize("feeder", FEEDERS)
def test_a_cache_that_is_filled_again_and_again_stays_between_its_marks(world, feeder):
    lfns, fill = cache(world, 12, feeder)
    there = []
    for lfn in [*lfns[::-1], *lfns[:4:-1]]:
        fill([lfn])
        there = [*there, lfn][-5:] if len(there) == 7 else [*there, lfn]
        assert world.held("A") == sorted(there)
    assert world.health("cache")["cause"] == "A is not full enough for it to be freed"


def test_the_oldest_go_first_however_many_batches_there_are(on_any_database, monkeypatch):
    world, head = on_any_database, inputs.head
    monkeypatch.setattr(inputs, "head", lambda tx, tid, lane, limit=2, after=None: head(tx, tid, lane, limit, after))
    lfns, _ = cache(world, 9)
    ages = [3, 8, 1, 6, 2, 9, 4, 7, 5]
    for lfn, age in zip(lfns, ages, strict=True):
        world.write("A", lfn, modified=1e9 - age)
    world.run("cache")
    assert world.held("A") == [lfn for lfn, age in zip(lfns, ages, strict=True) if age <= 5]


def test_held_and_last_copies_stay_and_the_next_oldest_go_instead(world):
    lfns, _ = cache(world, 8)
    only = world.write("A", "/exp/only", modified=1)
    for number, lfn in enumerate(lfns):
        world.write("A", lfn, modified=1e9 + number)
    world.cli("scan", "A")
    world.define("stage", "{type: requests}", "{type: place, copy: [{to: A}]}")
    world.listing(lfns[:1])
    world.cli("stage", "stage", "list.txt", "--id", "r")
    world.run("stage")
    assert world.json("plan", "cache")["storage"][0]["files_freed"] == 4
    world.run("cache")
    assert world.held("A") == [only, lfns[0], *lfns[5:]]


def test_what_is_on_its_way_out_counts(world):
    lfns, _ = cache(world, 9)
    world.seed(9, at="A")
    world.define("other", world.listing(lfns[:2]), "{type: place, free: {from: A}}")
    world.run("other", "--steps", "feed,pack")
    world.run("cache", "--steps", "feed,pack")
    assert world.deltas("cache", "Unassigned") == {}


@pytest.mark.parametrize(
    ("free", "message"),
    [
        ("from: A, above: 80%", "go together"),
        ("from: A, above: 0.8, down_to: 60%", "write it like 80%"),
        ("from: A, above: 60%, down_to: 80%", "less than `above`"),
        ("from: DISKS, above: 80%, down_to: 60%", "one storage element"),
        ("from: B2, above: 80%, down_to: 60%", "give it a `capacity`"),
    ],
)
def test_mistakes_are_named(world, free, message):
    world.configure(B2={"url": "dav://127.0.0.1:1/x"})
    world.define("t", packer=f"{{type: place, free: {{{free}}}}}")
    assert message in world.cli("validate", code=2).err
