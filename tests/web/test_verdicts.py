"""The overview, the tab, the API and the command line give one verdict."""

import re

import pytest

from tests.world import COPY, WATCH

STATES = {}


def state(verdict, cause=""):
    return lambda make: STATES.setdefault(make.__name__, (make, verdict, cause))


@state("Not started")
def never_run(world, web):
    pass


@state("Up to date")
def caught_up(world, web):
    world.run("t")


@state("Moving")
def in_flight(world, web):
    world.run("t", "--steps", "feed,pack,dispatch")


@state("Paused", "paused")
def paused(world, web):
    world.cli("pause", "t")


@state("Completed")
def completed(world, web):
    world.define("t")
    world.run("t")


@state("Archived")
def archived(world, web):
    world.define("t")
    world.run("t")
    world.cli("archive", "t")


@state("Cleaned")
def cancelled(world, web):
    world.cli("cancel", "t")


@state("Needs a person", "NOWHERE")
def broken_yaml(world, web):
    world.run("t")
    world.define("t", WATCH, "{type: place, copy: [{to: NOWHERE}]}")


@state("Needs a person", "NOWHERE")
def broken_from_the_start(world, web):
    world.define("t", WATCH, "{type: place, copy: [{to: NOWHERE}]}")


@state("Needs a person", "absent.txt")
def failing_feeder(world, web):
    world.define("t", "{type: list, path: absent.txt}")
    world.attempt("run", "t")


@state("DAG paused", "work on 2 files is waiting")
def dag_paused_with_work(world, web):
    world.run("t", "--steps", "feed")
    web.load_dags(paused=["t"])


@state("Waiting", "BUFFER is banned")
def source_banned(world, web):
    world.run("t")
    world.cli("ban", "BUFFER")


@state("Waiting", "A is banned")
def destination_banned(world, web):
    world.cli("ban", "A")
    world.run("t")


@state("Waiting", "A was banned, and is open again")
def unbanned(world, web):
    world.cli("ban", "A")
    world.run("t")
    world.cli("unban", "A")


@state("Waiting", "tape")
def migrating(world, web):
    world.configure(TAPE={"tape": {"via": "simulated", "delay": "1h"}})
    world.define("t", WATCH, "{type: place, copy: [{to: TAPE}], free: {from: BUFFER}}")
    world.run("t")


@state("Waiting", "request")
def request_not_yet_fed(world, web):
    world.define("t", "{type: requests}", COPY)
    world.run("t")
    web.post("/dags/t/stage", request="r", files="/exp/a")


@state("Needs a person", "1 input in quarantine")
def quarantine(world, web):
    world.write("A", "/exp/raw/1/0000.raw", b"in the way")
    world.run("t", code=1)


@state("Needs a person", "parcelflow-id")
def source_unmounted(world, web):
    world.run("t")
    world.unmount("BUFFER")
    world.run("t", code=1)


@state("Needs a person", "goals")
def copy_lost(world, web):
    world.run("t")
    world.cli("lost", "A", "--all")


@state("Has alarms")
def being_repaired(world, web):
    world.define("t", WATCH, COPY, "maintain: true")
    world.run("t")
    world.cli("lost", "A", "--all")


@pytest.mark.parametrize("name", STATES)
def test_all_give_the_same_verdict(world, web, name):
    make, expected, cause = STATES[name]
    world.fill(2)
    world.define("t", WATCH, COPY)
    make(world, web)

    overview, tab, verdict = web.read("/"), web.read("/dags/t/summary"), world.health("t")
    assert (verdict["state"], cause in verdict["cause"]) == (expected, True), verdict
    assert f" t {expected} " in overview
    assert tab.startswith(expected)
    for text in (verdict["cause"], *re.split("`parcelflow .*?`", verdict["remedy"])):
        assert all(" ".join(text.replace("`", "").split()) in page for page in (overview, tab))
    assert "parcelflow " not in overview + tab
    assert expected in world.cli("status").out
    (brief,) = web.admin.get("/api/v1/transformations").json()
    assert all(brief["health"][key] == verdict[key] for key in ("healthy", "state", "cause", "remedy"))
    assert world.attempt("alarms", "t").code == (not verdict["healthy"])
    is_calm = expected not in ("Needs a person", "Has alarms", "Waiting", "Paused", "DAG paused")
    assert ("None needs a person" in overview) == is_calm
