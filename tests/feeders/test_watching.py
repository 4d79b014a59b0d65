"""Feeders that watch read only what has changed, and wait for markers."""

import random
import time
from datetime import timedelta

import pytest

from parcelflow.catalogues.builtin import BuiltinCatalogue
from parcelflow.core.steps.feed import feed
from parcelflow.model.clock import Timer
from parcelflow.protocols.directory import Directory
from tests.world import COPY, WATCH


@pytest.fixture
def listed(monkeypatch):
    """Any tree counts as large, and has stamps at once. Returns the directories that are listed."""
    monkeypatch.setattr("parcelflow.feeders.scan.walk._FEW", 0)
    monkeypatch.setattr("parcelflow.protocols.directory._COARSEST_CLOCK", -1)
    names, list_ = [], Directory._list
    monkeypatch.setattr(
        Directory, "_list", lambda self, path: (names.append(path[len(self._root) :]), list_(self, path))[1]
    )
    return names


def fed(world):
    time.sleep(0.01)  # a tick of the file system's clock, which `listed` no longer allows for
    world.run("t", "--steps", "feed")
    return sorted(world.json("files", "t"))


def test_a_scan_lists_only_the_directories_that_have_changed(on_any_database, listed):
    world = on_any_database
    lfns = [*world.fill(2, directory="a/deep"), *world.fill(2, directory="b")]
    world.define("t", WATCH, COPY)
    assert fed(world) == lfns
    fed(world)  # the id file has changed the root
    listed.clear()
    assert (fed(world), listed) == (lfns, [])

    lfns.append(world.write("BUFFER", "/exp/a/deep/new", modified=1))
    moved = world.write("TAPE", "/exp/tree/sub/old", modified=1)
    world.path("TAPE", "/exp/tree").rename(world.path("BUFFER", "/exp/tree"))
    assert (fed(world), listed) == (sorted([*lfns, moved]), ["/exp", "/exp/tree", "/exp/a/deep", "/exp/tree/sub"])


def test_a_file_that_had_to_be_left_and_an_edit_of_the_feeder_are_not_missed(world, listed):
    young, other = world.write("BUFFER", "/exp/a/young.raw"), world.write("BUFFER", "/exp/b/other", modified=1)
    world.define("t", "{type: scan, at: BUFFER, watch: true, include: '*.raw'}", COPY)
    assert fed(world) == []
    world.wait(minutes=2)
    assert fed(world) == [young]
    world.define("t", "{type: scan, at: BUFFER, watch: true}", COPY)
    assert fed(world) == [young, other]


@pytest.mark.parametrize(("every", "state"), [("1d", "Good"), ("0s", "Corrupt")])
def test_a_full_pass_finds_a_file_that_was_rewritten_in_place(world, listed, every, state):
    (lfn,) = world.fill(1)
    world.define("t", WATCH.replace("}", f", full_pass_every: {every}}}"), COPY)
    world.run("t")
    world.rot("BUFFER", lfn)
    world.attempt("run", "t", "--steps", "feed")
    assert world.states(lfn)["BUFFER"] == state


@pytest.mark.long
def test_every_file_is_fed_whatever_happens_between_the_pages(world, listed, monkeypatch):
    monkeypatch.setattr("parcelflow.feeders.scan.walk.batched", lambda walk: ([one] for one in walk))
    generator, lfns = random.Random(0), []
    world.define("t", WATCH, COPY)
    with world.runtime() as runtime:
        for number in range(150):
            folder = "".join(generator.choices(["/a", "/a b", "/b"], k=generator.randrange(4)))
            lfns.append(world.write("BUFFER", f"{folder}/{generator.randrange(99)}-{number}"))
            time.sleep(0.01)
            for _ in range(generator.randrange(4)):
                feed(runtime, "t", runtime.definition("t"), timer=Timer(0))  # one page
    fed(world)  # the rest of its pass
    assert fed(world) == sorted(lfns)


def test_a_catalogue_watch_reads_only_what_has_arrived(on_any_database, monkeypatch):
    world, read, files = on_any_database, [], BuiltinCatalogue.files
    monkeypatch.setattr("parcelflow.feeders.catalogue._OVERLAP", timedelta(0))
    monkeypatch.setattr("parcelflow.replicas.store.BATCH", 2)
    old = world.seed(3, at="A", directory="z")
    world.define("t", "{type: catalogue, at: A, under: /exp, watch: true}", COPY)
    assert fed(world) == old
    new, elsewhere = world.seed(5, at="A", directory="a"), world.seed(1, at="B", directory="b")
    monkeypatch.setattr(BuiltinCatalogue, "find", None)
    monkeypatch.setattr(BuiltinCatalogue, "files", lambda self, lfns: (read.extend(lfns), files(self, lfns))[1])
    for _ in range(2):
        assert (fed(world), sorted(read)) == ([*new, *old], [*new, *elsewhere])


@pytest.mark.parametrize("watch", ["true", "false"])
def test_files_wait_for_a_marker_in_their_directory_or_one_above(world, listed, watch):
    run, other = world.fill(2, directory="run1/lanes/1"), world.fill(1, directory="run2")
    world.define("t", f"{{type: scan, at: BUFFER, min_age: 0s, watch: {watch}, ready_when: {{file: Done.txt}}}}")
    assert "left 3 files without a marker yet" in world.cli("run", "t").err
    markers = [world.write("BUFFER", "/exp/run1/Done.txt")]
    assert (world.run("t")["status"], world.held("A")) == ("Active", [*markers, *run])
    markers.append(world.write("BUFFER", "/exp/run2/Done.txt"))
    assert world.run("t")["status"] == ("Active" if watch == "true" else "Completed")
    assert (world.held("A"), world.held("BUFFER")) == (sorted([*run, *other, *markers]), [])


def test_each_file_may_have_a_marker_of_its_own(world):
    first, _ = world.fill(2)
    world.write("BUFFER", f"{first}.done", b"")
    world.define("t", WATCH.replace("}", ", ready_when: {suffix: .done}}"), COPY)
    assert fed(world) == [first, f"{first}.done"]


@pytest.mark.parametrize("keys", ["", "file: a, suffix: b", "file: a/b", "suffix: '*.done'"])
def test_a_mistaken_marker_is_refused(world, keys):
    world.define("t", WATCH.replace("}", f", ready_when: {{{keys}}}}}"), COPY)
    assert "feeder.ready_when" in world.cli("validate", code=2).err
