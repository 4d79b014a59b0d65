"""A state machine in which users edit files under `on_change: version`, and one storage element bundles them.

Its judge reads only the disks, and looks inside the bundles.
"""

import os
import zipfile
from contextlib import suppress
from datetime import timedelta

from hypothesis import strategies as st
from hypothesis.stateful import invariant, rule

from parcelflow.core import recount
from parcelflow.health import judge
from parcelflow.model import clock
from parcelflow.replicas import scrub
from parcelflow.service.running import cycle
from parcelflow.service.running.housekeeping import keep_house
from tests.guarantees.machine import Crash, Machine

FILES = ONE, TWO, THREE = "/exp/one", "/exp/two", "/exp/three"
KEEP = timedelta(days=90)
KEPT = [("work", "policy")]
EDITED = [*KEPT, ("write", ONE), *KEPT]
STARTS = {
    "versions expire": [*EDITED, ("time_passes", 40), *KEPT, ("write", TWO), *KEPT, ("time_passes", 100), *KEPT],
    "a bundle is the only copy": [
        *KEPT,
        ("work", "free"),
        ("write", ONE),
        ("crash", "policy", 20),
        ("time_passes", 100),
    ],
    "a damaged bundle": [*EDITED, ("damage_a_bundle", 0, "rot"), *KEPT, ("damage_a_bundle", 1, "loss"), *KEPT],
}
names, lfns = st.sampled_from(["policy", "free"]), st.sampled_from(FILES)


class Archives(Machine):
    starts = STARTS

    def __init__(self, start):
        super().__init__(start)
        world, self.judge, self.serial = self.world, self, 0
        self.newest = {}  # by LFN, what was last written
        self.taken = {}  # by content: its LFN, and when a newer one was first seen in both places
        scrubbed = {se: {"scrub": {"every": "0s"}} for se in ("BUFFER", "A", "TAPE")}
        world.configure(backend={"retry_delay": "0s", "max_attempts": 2, "threads": 1}, **scrubbed)
        world.configure(TAPE={"bundle": {"max_wait": "0s"}})
        feeder = "{type: scan, at: BUFFER, min_age: 0s, watch: true, on_change: version, keep_versions: 90d}"
        world.define("policy", feeder, "{type: place, copy: [{to: [A, TAPE]}]}", "maintain: true")
        world.define("free", "{type: catalogue, at: BUFFER, watch: true}", "{type: place, free: {from: BUFFER}}")
        for lfn in FILES:
            self.write(lfn)
        self._open()

    @invariant()
    def all_is_well(self):
        at_a, on_tape, now = self._plain("A"), self._members(), clock.now()
        for lfn, content in self.newest.items():
            assert content in self._plain("BUFFER") | at_a | on_tape, "the newest version is lost"
            if content in at_a | on_tape:
                self.taken.setdefault(content, [lfn, None])
            for old, record in self.taken.items():
                if record[0] == lfn and old != content and not record[1] and content in at_a & on_tape:
                    record[1] = now
        for content, (_, superseded) in self.taken.items():
            may_go = superseded and now >= superseded + KEEP - timedelta(minutes=1)
            assert may_go or content in at_a | on_tape, "a version has gone before its time"
        assert recount.check(self.runtime) == []

    @rule(lfn=lfns)
    def write(self, lfn):
        self.serial += 1
        self.newest[lfn] = content = b"<content %03d>" % self.serial + b"." * (self.serial // 2)
        self.world.write("BUFFER", lfn, content, modified=1e9 + self.serial)

    @rule(name=names)
    def work(self, name):
        for _ in range(4):
            if not any([result.made_progress for result in cycle.run_steps(self.runtime, name, cycle.STEPS)]):  # noqa: C419
                break
        self.all_is_well()
        verdict = judge.of_transformation(self.runtime, self.runtime.transformation(name))
        if name == "policy":
            assert verdict.state == "Up to date", verdict
            assert {*self.newest.values()} <= self._plain("A") & self._members(), "a healthy verdict is false"

    @rule(name=names, crash_at=st.integers(1, 50))
    def crash(self, name, crash_at):
        self.fuse = crash_at
        with suppress(Crash):
            list(cycle.run_steps(self.runtime, name, cycle.STEPS))
        self.fuse = None

    @rule(days=st.sampled_from([1, 40, 100]))
    def time_passes(self, days):
        self.all_is_well()
        self.world.wait(days=days)
        keep_house(self.runtime)

    @rule(number=st.integers(0, 5), how=st.sampled_from(["rot", "loss"]))
    def damage_a_bundle(self, number, how):
        """Only while A has all that it holds."""
        paths = sorted(self.world.root("TAPE").rglob("*.zip"))
        if paths and self._in(path := paths[number % len(paths)]) <= self._plain("A"):
            before = path.stat()
            if how == "loss":
                path.unlink()
            else:
                path.write_bytes(path.read_bytes().replace(b"<content", b"<rotten!", 1))
                os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
            scrub.scrub(self.runtime, "TAPE")

    def _plain(self, se):
        paths = (path for path in self.world.root(se).rglob("*") if path.is_file())
        return {path.read_bytes() for path in paths if not path.name.startswith(".parcelflow-") or "going" in path.name}

    def _members(self):
        return {content for path in self.world.root("TAPE").rglob("*.zip") for content in self._in(path)}

    def _in(self, path):
        found = set()
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist()[:-1]:
                with suppress(zipfile.BadZipFile):
                    found.add(archive.read(name))
        return found
