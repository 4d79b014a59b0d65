"""The state machine in which policies meet drains, rebalances, a cache, staging, edits and a restored database.

Its judge reads only the YAML files and the disks.
"""

import json
import shutil
import sqlite3
from contextlib import closing, contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path

from hypothesis import strategies as st
from hypothesis.stateful import invariant, precondition, rule
from ruamel.yaml import YAML

from parcelflow.health import element_health, judge
from parcelflow.model.errors import UsageError
from parcelflow.model.records import RoundKind
from parcelflow.replicas import checking, scanning
from parcelflow.service.running import cycle, steps
from parcelflow.service.running.housekeeping import keep_house
from parcelflow.staging import requests
from tests.guarantees.machine import Machine
from tests.world import SITES, WATCH, content_of

DISKS = ("A", "A2", "B", "B2")
POLICIES = {
    "sites": (WATCH, "{type: place, copy: [{to: DISKS, copies: 2, distinct: site}], free: {from: BUFFER}}"),
    "taped": ("{type: catalogue, watch: true, include: '*0'}", "{type: place, copy: [{to: [TAPE, B2], copies: 1}]}"),
}
OTHERS = {
    "cache": ("{type: catalogue, at: A2, watch: true}", "{type: place, free: {from: A2, above: 20%, down_to: 5%}}"),
    "stage": ("{type: requests}", "{type: place, copy: [{to: A2}]}"),
    "release": ("{type: releases, of: stage}", "{type: place, free: {from: A2}}"),
}

KEPT = [("deliver",), ("deliver",), ("work", "sites"), ("work", "taped")]
WIDENED = [*KEPT, ("edit_the_group", "A2"), ("edit_the_group", "B2"), ("work", "sites")]
STARTS = {
    "policies": WIDENED,
    "a drain": [*WIDENED, ("move_off", "B", "DISKS", "drain"), ("move_off", "A", "B", "clean")],
    "a corrected site": [*WIDENED, ("edit_a_site", "B", "RAL"), ("settle_and_judge",)],
    "staging mends a policy": [*WIDENED, ("harm", 0, "A", "lose"), ("stage", 0), ("release",), ("settle_and_judge",)],
    "a restored database": [
        *KEPT,
        ("back_up",),
        ("deliver",),
        ("work", "sites"),
        ("restore",),
        ("harm", 2, "A", "rot"),
        ("settle_and_judge",),
    ],
}

disks, numbers = st.sampled_from(DISKS), st.integers(0, 3)


class DiskJudge:
    def __init__(self, world):
        self.world, self.runtime = world, None
        self.covered = {name: set() for name in POLICIES}  # the files that each policy has had the chance to take on

    def holders(self, lfn):
        return {se for se in self.world.where(lfn) if self.world.path(se, lfn).read_bytes() == content_of(lfn)}

    def copies(self, name):
        """For each of the policy's files, how many copies count, up to the number that it wants. Then that number."""
        installation = json.loads((self.world.folder / "include/installation.yaml").read_text())
        definition = YAML(typ="safe").load((self.world.folder / f"dags/transformations/{name}.yaml").read_text())
        (goal,) = definition["packer"]["copy"]
        pool = installation["groups"][goal["to"]] if isinstance(goal["to"], str) else goal["to"]
        units = {se: installation["storage"][se]["site"] if "distinct" in goal else se for se in pool}
        lfns = (lfn for lfn in self.covered[name] if fnmatch(lfn, definition["feeder"].get("include", "*")))
        counts = {lfn: len({units[se] for se in self.holders(lfn) if se in pool}) for lfn in lfns}
        return {lfn: min(count, goal["copies"]) for lfn, count in counts.items()}, goal["copies"]

    @contextmanager
    def watching(self):
        before = {name: self.copies(name)[0] for name in POLICIES}
        yield
        for name, old in before.items():
            new = self.copies(name)[0]
            assert all(new[lfn] >= old[lfn] for lfn in old), f"a removal has broken the policy {name}"

    def check_verdicts(self, lfns):
        self.covered = {name: set(lfns) for name in POLICIES}
        for name in POLICIES:
            verdict, (counts, wanted) = (
                judge.of_transformation(self.runtime, self.runtime.transformation(name)),
                self.copies(name),
            )
            is_true = all(count == wanted for count in counts.values())
            assert is_true or not verdict.healthy, f"the healthy verdict on {name} is not true of the files"
            assert verdict.healthy, f"{name} has not mended itself: {verdict}"
        for se, verdict in element_health.of_elements(self.runtime).items():
            is_intact = all(se in self.holders(lfn) for lfn in self.world.held(se))
            assert is_intact or not verdict.healthy, f"the healthy verdict on {se} is not true of the files"


class Policies(Machine):
    starts = STARTS

    def __init__(self, start):
        super().__init__(start)
        self.judge, self.lfns, self.others = DiskJudge(self.world), [], [*OTHERS]
        self.group, self.requests, self.has_backup = {"A", "B"}, [], False
        self.world.configure(A2={"capacity": 10_000}, groups={"DISKS": sorted(self.group)})
        for name, parts in (POLICIES | OTHERS).items():
            self.world.define(name, *parts, "maintain: true" * (name in POLICIES))
        self._open()

    @invariant()
    def all_is_well(self):
        assert all(map(self.judge.holders, self.lfns)), "a file is lost"

    @precondition(lambda self: len(self.lfns) < 4)
    @rule()
    def deliver(self):
        self.lfns.append(self.world.write("BUFFER", f"/exp/raw/{len(self.lfns)}"))

    @rule(name=st.sampled_from([*POLICIES, *OTHERS]))
    def work(self, name, round_=None):
        with self.judge.watching():
            for _ in range(3):
                list(cycle.run_steps(self.runtime, name, cycle.STEPS, round_))
                if not steps.remaining_work(self.runtime, name).ready:
                    break
        if name in POLICIES and not round_:
            self.judge.covered[name] = set(self.lfns if name == "sites" else self.judge.covered["sites"])

    @rule(
        se=st.sampled_from([*DISKS, "TAPE"]),
        to=st.sampled_from([*DISKS, "DISKS"]),
        how=st.sampled_from(["drain", "clean"]),
    )
    def move_off(self, se, to, how):
        """A drain, a rebalance onto one disk, or a removal that makes no copy."""
        copy = f"copy: [{{to: {to}, replace: {se}}}]," if how == "drain" and to != se else ""
        self.others.append(name := f"off-{len(self.others)}")
        self.world.define(name, f"{{type: catalogue, at: {se}}}", f"{{type: place, {copy} free: {{from: {se}}}}}")
        self._open()
        self.work(name)

    @rule(number=numbers)
    def stage(self, number):
        if lfns := self.lfns[number : number + 1]:
            self.requests.append(request := f"r{len(self.requests)}")
            self.work("sites") if not self.runtime.catalogue.files(lfns) else self._check_storage()
            requests.stage(self.runtime, "stage", request, lambda: lfns, None)
            self.work("stage")

    @rule()
    def release(self):
        for request in self.requests:
            with suppress(UsageError):  # a restored database has forgotten it
                requests.release(self.runtime, "stage", request)
        for name in ("stage", "release"):
            self.work(name)

    @rule(number=numbers, se=st.sampled_from([*DISKS, "TAPE"]), how=st.sampled_from(["lose", "rot"]))
    def harm(self, number, se, how):
        for lfn in self.lfns[number : number + 1]:
            if {se} < self.judge.holders(lfn):
                self.world.path(se, lfn).unlink() if how == "lose" else self.world.rot(se, lfn)

    @rule(se=disks, site=st.sampled_from(["RAL", "PIC", "CERN"]))
    def edit_a_site(self, se, site):
        if len({site if one == se else self.world.storage[one]["site"] for one in self.group}) > 1:
            self.world.configure(**{se: {"site": site}})
            self._open()

    @rule(se=disks)
    def edit_the_group(self, se):
        if len({self.world.storage[one]["site"] for one in self.group ^ {se}}) > 1:
            self.group ^= {se}
            self.world.configure(groups={"DISKS": sorted(self.group)})
            self._open()

    @rule()
    def housekeeping(self):
        with self.judge.watching():
            keep_house(self.runtime)

    @rule()
    def back_up(self):
        live, saved = (self.world.folder / name for name in (".parcelflow/parcelflow.db", "backup.db"))
        with closing(sqlite3.connect(live)) as database, closing(sqlite3.connect(saved)) as backup:
            database.backup(backup)
        self.has_backup = True

    @precondition(lambda self: self.has_backup)
    @rule()
    def restore(self):
        """As the manual says. Rot that only the lost database knew of would be a conflict, so it is mended first."""
        for lfn in self.lfns:
            for se in self.world.where(lfn) - self.judge.holders(lfn):
                self.world.path(se, lfn).unlink()
        self.opened.close()
        for path in filter(Path.is_file, (self.world.folder / ".parcelflow").glob("parcelflow.db*")):
            path.unlink()
        shutil.copy(self.world.folder / "backup.db", self.world.folder / ".parcelflow/parcelflow.db")
        self._open()
        for se in SITES:
            scanning.scan(self.runtime, se)
        self._check_storage()
        for name in POLICIES:
            self.work(name, steps.round_for(None, None, None, RoundKind.ADOPT))
        self.work("sites")

    @rule()
    def settle_and_judge(self):
        self._check_storage()
        for name in (*POLICIES, *self.others[:3], *self.others[3:][-2:], *POLICIES):
            self.work(name)
        self.judge.check_verdicts(self.lfns)

    def _check_storage(self):
        for se in SITES:
            list(checking.compare(self.runtime, se, read_all=True))
