"""`scrub`: each copy is read again once in every period."""

from datetime import timedelta

import pytest

from parcelflow.database import link_users
from parcelflow.database.link_users import Usage
from parcelflow.model import clock
from parcelflow.protocols.directory import Directory
from parcelflow.protocols.reading import Throttle
from parcelflow.replicas import scrub
from tests.servers.robot import Library


@pytest.fixture
def reads(monkeypatch):
    names, read = [], Directory._read

    def noted(storage, path, *arguments):
        names.extend([path.removeprefix(storage._root)] * path.endswith(".raw"))
        return read(storage, path, *arguments)

    monkeypatch.setattr(Directory, "_read", noted)
    return names


@pytest.fixture
def on_day(monkeypatch):
    start = clock.now()
    return lambda day: monkeypatch.setattr(clock, "now", lambda: start + timedelta(days=day))


def progress(world):
    return next(row for row in world.json("space") if row["se"] == "A")


def test_the_reading_is_spread_over_the_period_and_then_begins_again(on_any_database, reads, on_day):
    world = on_any_database
    lfns = world.seed(10, at="A")
    world.configure(A={"scrub": {"every": "10d"}})
    for day, count in ((0, 1), (0, 1), (4.5, 5), (9.5, 10), (9.9, 10), (11.5, 12)):
        on_day(day)
        world.cli("scrub")
        assert reads == [*lfns, *lfns][:count]
    assert progress(world)["scrub"]["done"] == 0.2
    assert "20%" in world.cli("space").out

    on_day(31)
    assert "the scrub of A does not run" in progress(world)["health"]["cause"]
    with world.runtime() as runtime:
        scrub.scrub(runtime, "A", seconds=0)
    assert "more than twice its period" in progress(world)["health"]["cause"]


def test_it_goes_on_from_where_it_was_stopped(world, reads, monkeypatch):
    lfns = world.seed(6, at="A")
    world.configure(A={"scrub": {"every": "0s", "rate": "200 B/s"}})  # two files to a batch

    def stop_at_the_fifth(*_):
        if len(reads) == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(Throttle, "wait", stop_at_the_fifth)
    assert world.attempt("scrub").code != 0
    world.cli("scrub")
    assert reads == [*lfns[:5], *lfns[4:]]


@pytest.mark.parametrize(("site", "rate"), [("RAL", 10**5), ("PIC", 10**6)])
def test_it_keeps_to_its_rate_and_yields_to_transfers_at_its_site(world, monkeypatch, site, rate):
    world.seed(2, at="A")
    world.configure(A={"scrub": {"every": "0s", "rate": "1 MB/s"}})
    paced = []
    monkeypatch.setattr(Throttle, "wait", lambda throttle, size: paced.append((throttle.rate, size)))
    with world.runtime() as runtime:
        runtime.db.write(link_users.save, clock.new_id(), clock.new_id(), {("CERN", site): Usage(5, 1, 1, 0, 1, False)})
        scrub.scrub(runtime, "A")
    assert paced == [(rate, 1000)] * 2


def test_space_warns_when_the_rate_cannot_meet_the_period(world):
    world.seed(10, at="A")
    for rate, warns in (("100 B/s", True), ("200 B/s", False)):
        world.configure(A={"scrub": {"every": "1m", "rate": rate}})
        assert ("takes longer than its period: it needs 167 B/s" in progress(world)["note"]) == warns


def test_an_offline_file_is_not_opened(world, reads):
    library = Library.create(world.folder / "library")
    world.configure(TAPE={"tape": {"via": "command", "command": library.command}, "scrub": {"every": "0s"}})
    offline, lost = world.seed(2, at="TAPE")
    library.migrate(world.root("TAPE"))
    library.evict(world.root("TAPE"))
    library.lose(str(world.path("TAPE", lost)))
    online = world.seed(1, at="TAPE", directory="new")
    assert world.json("scrub", code=1)[0]["faults"] == {"lost": 1}
    assert (reads, library.calls("recall"), world.states(offline)) == (online, [], {"TAPE": "Good"})


def test_a_copy_that_cannot_be_read_needs_a_person_until_it_can(world, monkeypatch):
    bad, _ = world.seed(2, at="A")
    world.configure(A={"scrub": {"every": "1h"}})
    read = Directory._read

    def failing(storage, path, *arguments):
        if path.endswith(bad):
            raise OSError(5, "Input/output error")
        return read(storage, path, *arguments)

    with monkeypatch.context() as patched:
        patched.setattr(Directory, "_read", failing)
        world.cli("scrub", code=1)
    assert progress(world)["health"]["cause"] == "A has 1 unreadable copy"
    world.cli("scrub")
    assert progress(world)["health"]["healthy"]


def test_an_element_without_scrub_is_named(world):
    assert "no storage element has `scrub`" in world.cli("scrub").out
    assert "A has no `scrub`" in world.cli("scrub", "A", code=2).err
