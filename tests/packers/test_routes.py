"""Routes, link limits and queues."""

import itertools
import threading
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from parcelflow.core.steps.dispatch import transfer
from parcelflow.packers.place.routes import cheapest_tree
from parcelflow.protocols.directory import Directory
from parcelflow.protocols.drafts import Draft
from tests.world import ID_FILE, SITES

EVERYWHERE = "{type: place, copy: [{to: [A, A2, B, B2]}]}"
CHAIN = [{"from": "CERN", "to": "RAL", "cost": 1}, {"from": "PIC", "to": "RAL", "cost": 1}]


@pytest.fixture
def traffic(monkeypatch):
    """Bytes by the site that they were read at and the site that they were written at."""
    counted, reading, read, write = Counter(), threading.local(), Directory.read, Draft.write

    def note_source(storage, *arguments):
        reading.site = SITES[storage.name]
        return read(storage, *arguments)

    def count(draft, block):
        if not draft._lfn.endswith(ID_FILE):
            counted[reading.site, SITES[draft._storage.name]] += len(block)
        write(draft, block)

    monkeypatch.setattr(Directory, "read", note_source)
    monkeypatch.setattr(Draft, "write", count)
    return counted


@pytest.mark.parametrize(
    ("links", "route", "into_pic"),
    [
        ([], "BUFFER -> A, B; A -> A2; B -> B2", "CERN"),
        ([*CHAIN, {"from": "CERN", "to": "PIC", "cost": 5}], "BUFFER -> A; A -> A2, B; B -> B2", "RAL"),
    ],
)
def test_four_destinations_at_two_sites_cross_each_link_once(world, traffic, links, route, into_pic):
    world.configure(links=links)
    world.fill(3)
    world.define("t", packer=EVERYWHERE)
    assert world.json("plan", "t")["routes"] == [{"route": route, "files": 3}]
    world.run("t")
    assert traffic == dict.fromkeys([("CERN", "RAL"), ("RAL", "RAL"), (into_pic, "PIC"), ("PIC", "PIC")], 3000)
    assert world.deltas("t") == dict.fromkeys(["A", "A2", "B", "B2"], (3, 3000, 0, 0))


def test_existing_copies_at_a_site_are_used_and_tape_is_the_last_choice(world, traffic):
    world.configure(TAPE={"tape": True}, links=[{"from": "CERN", "to": "PIC"}])
    world.define("t", world.listing(world.seed(1, at="TAPE A")), EVERYWHERE)
    world.run("t")
    assert set(traffic) == {("RAL", "RAL"), ("RAL", "PIC"), ("PIC", "PIC")}


@given(st.lists(st.integers(0, 9), min_size=16, max_size=16))
def test_the_tree_is_the_cheapest_there_is(weights):
    nodes = range(1, 5)
    costs = dict(zip(((a, b) for b in nodes for a in range(5) if a != b), weights, strict=True))

    def reaches_root(parents):
        return all(0 in itertools.accumulate(nodes, lambda n, _: parents.get(n, 0), initial=node) for node in nodes)

    choices = (dict(zip(nodes, parents, strict=True)) for parents in itertools.product(range(5), repeat=4))
    least = min(sum(costs[a, b] for b, a in parents.items()) for parents in choices if reaches_root(parents))
    tree = cheapest_tree(costs)
    assert sorted(target for _, target in tree) == list(nodes)
    assert reaches_root({target: source for source, target in tree})
    assert sum(map(costs.get, tree)) == least


def test_max_transfers_holds_across_workers(on_any_database, monkeypatch):
    world, active, most, publish = on_any_database, set(), [], Draft.publish
    world.configure(links=[{"from": "CERN", "to": "RAL", "max_transfers": 2}])
    world.fill(120)
    world.define("t", packer="{type: place, copy: [{to: A}], parcel: {files: 10}}")
    world.run("t", "--steps", "feed,pack,dispatch")

    def slowly(draft, checksum):
        active.add(draft)
        threading.Event().wait(0.01)
        most.append(len(active))
        active.remove(draft)
        return publish(draft, checksum)

    def work():
        with world.runtime() as runtime:
            transfer(runtime, "t")

    monkeypatch.setattr(Draft, "publish", slowly)
    workers = [threading.Thread(target=work) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert (max(most), len(world.held("A"))) == (2, 120)


def test_each_step_runs_on_the_queue_of_the_element_that_it_reads(world):
    world.configure(BUFFER={"queue": "cern"}, A={"queue": "ral"})
    (lfn,) = world.fill(1)
    world.define("t", packer="{type: place, copy: [{to: [A, A2]}], free: {from: BUFFER}}")
    world.run("t", "--steps", "feed,pack,dispatch")
    assert "on the queue cern" in world.reason(lfn, "t")["reason"]
    seen = []
    with world.runtime() as runtime:
        for queue in ("", "ral", "cern", "cern", "ral", "cern"):
            transfer(runtime, "t", queue)
            seen.append("+".join(sorted(world.where(lfn))))
    assert seen == ["BUFFER", "BUFFER", "A+BUFFER", "A+BUFFER", "A+A2+BUFFER", "A+A2"]
    assert world.run("t")["parcels"] == {"Done": 1}
