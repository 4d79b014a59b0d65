"""Several transformations over the same few files, while everything goes wrong.

The judge is the storage itself: what the directories hold before and after each step.
"""

import errno
import os
import tempfile
import threading
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest import mock

import sqlalchemy as sa
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from parcelflow.engine import counting, cycle, lifecycle, pack, poll, quarantine, sites, staging
from parcelflow.engine.housekeeping import keep_house
from parcelflow.engine.plan import plan
from parcelflow.model.errors import ConfigError, UsageError
from parcelflow.model.records import Round
from parcelflow.model.states import LIVE_PARCELS
from parcelflow.storage.local import Directory
from parcelflow.store import counters
from parcelflow.store.schema import Inputs, ParcelInputs, Parcels
from tests.world import World, content_of

SES = ("BUFFER", "TAPE", "A", "B")
STAR, SINGLE, DOUBLE, DOOMED = "/exp/*.raw", "/exp/single.raw", "/exp/double.raw", "/exp/doomed.raw"
AT_FIRST = {STAR: "BUFFER A", SINGLE: "BUFFER", DOUBLE: "A B TAPE", DOOMED: "A B"}
MOST_IN_FLIGHT_AT_TAPE = 1000  # one file
PACKERS = {
    "spread": "copy: [{to: TAPE}, {to: DISKS, pick: {share: {A: 1, B: 1}}}], free: {from: BUFFER}",
    "archive": "copy: [{to: TAPE}], free: {from: DISKS}",
    "off_a": "free: {from: A}",
    "off_b": "free: {from: B, keep: {copies: 2}}",
}
KEEPS = {"off_b": 2, "doom": 0}
NAMES = [*PACKERS, "stage", "release", "doom"]

names = st.sampled_from(NAMES)
lfns, ses = st.sampled_from(list(AT_FIRST)), st.sampled_from(SES)
faults = st.none() | st.tuples(st.sampled_from(["down", "short write", "denied delete"]), ses)


class Crash(BaseException):
    """Nothing catches it and, once it is raised, nothing more reaches the database or the storage."""


class Campaigns(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.world = world = World(Path(self.stack.enter_context(tempfile.TemporaryDirectory())))
        backend = {"retry_delay": "0s", "max_attempts": 2, "threads": 1}
        world.configure(backend=backend, TAPE={"max_in_flight": MOST_IN_FLIGHT_AT_TAPE})
        self.runtime = self.stack.enter_context(world.runtime())
        for se in SES:
            for lfn in (lfn for lfn in AT_FIRST if se in AT_FIRST[lfn].split()):
                world.write(se, lfn, modified=1e9)  # one date for all, or a link would give itself away by it
            sites.scan(self.runtime, se)
        self._define()
        self.fuse, self.settled, self.rounds = None, [], 0
        sa.event.listen(self.runtime.db.engine, "commit", lambda _: self._burn())
        for owner, name in ((Directory, "_rename"), (Directory, "_unlink")):
            self._before(self.stack, owner, name, lambda *_: self._burn())
        self._before(self.stack, poll, "settle", lambda _, outcomes: self.settled.append(outcomes))

    def _define(self):
        world = self.world
        for name, rules in PACKERS.items():
            lists = [SINGLE, DOUBLE, STAR] if name == "spread" else [STAR, DOUBLE, SINGLE]
            world.define(name, world.listing(lists, name), f"{{type: place, {rules}}}")
        world.define("stage", "{type: requests}", "{type: place, copy: [{to: A}]}")
        world.define("release", "{type: releases, of: stage}", "{type: place, free: {from: A}}")
        world.define("doom", listed := world.listing([DOOMED], "doom"), "{type: destroy, expect: 1}")
        digest = plan(self.runtime, "doom", world.project.definitions.load("doom")).remarks["confirm"]
        world.define("doom", listed, f"{{type: destroy, expect: 1, confirm: {digest}}}")
        self.definitions, _ = world.project.definitions.load_all()
        for name, definition in self.definitions.items():
            self.runtime.register(name, definition)

    def teardown(self):
        self.stack.close()

    @initialize(linked=st.booleans())
    def begin(self, linked):
        if linked:
            self.damage(DOUBLE, "TAPE", "alias")

    # Work

    @rule(name=names, count=st.sampled_from([6, 3, 2]))
    def cycle(self, name, count):
        self._run(name, cycle.STEPS[:count])

    @rule(order=st.permutations(NAMES))
    def cycle_all(self, order):
        for name in order:
            self._run(name, cycle.STEPS)

    @rule(name=names, first=st.integers(0, 5), count=st.integers(1, 6), crash_at=st.integers(1, 80))
    def crash(self, name, first, count, crash_at):
        self._run(name, cycle.STEPS[first : first + count], fuse=crash_at)

    @rule(name=names, fault=faults)
    def cycle_on_bad_storage(self, name, fault):
        with ExitStack() as stack:
            self._inject(stack, *fault or (None, None))
            self._run(name, cycle.STEPS)

    @rule(pair=st.permutations(["spread", "archive"]) | st.tuples(names, names))
    def pack_at_once(self, pair):
        """A second process packs while the first is making up its mind, if the lock lets it."""
        rivals = [pair[1]]

        def intrude(*_):
            if rivals and (rival := rivals.pop()) and self.runtime.db.if_free(pack.LOCK, lambda _: True):
                self._run(rival, ["pack"])

        self._run(pair[1], ["feed"])
        with ExitStack() as stack:
            self._before(stack, pack, "ask", intrude)
            self._run(pair[0], ["feed", "pack"])

    @precondition(lambda self: self.settled)
    @rule(back=st.integers(0, 3))
    def deliver_an_outcome_again(self, back):
        poll.settle(self.runtime, self.settled[-1 - back % len(self.settled)])

    @rule()
    def housekeeping(self):
        keep_house(self.runtime)

    # People

    @rule(
        name=names, move=st.sampled_from(["retry", "round", "resume", "skip", "reassign", *lifecycle.BY_NAME]), se=ses
    )
    def operate(self, name, move, se):
        with suppress(UsageError):
            if move in ("retry", "skip"):
                getattr(quarantine, move)(self.runtime, name, quarantine.Selection(), "operator")
            elif move == "reassign":
                sites.reassign(self.runtime, name, se, "operator")
            elif move == "round":
                self.rounds += 1
                self._run(name, cycle.STEPS, Round(str(self.rounds)))
            else:
                lifecycle.apply(self.runtime, name, lifecycle.BY_NAME[move], "operator")

    @rule(request=st.sampled_from("xy"))
    def stage_or_release(self, request):
        definition = self.definitions["stage"]
        with suppress(UsageError):
            if staging.stage(self.runtime, "stage", definition, request, lambda: [SINGLE, DOUBLE], None, "user"):
                self._run("stage", cycle.STEPS)
            else:
                staging.release(self.runtime, "stage", request, "user")

    @rule(lfn=lfns)
    def edit_the_confirmed_list(self, lfn):
        self.world.listing([lfn], "doom")

    @rule(lfn=lfns, se=ses, harm=st.sampled_from(["lose", "corrupt", "alias"]))
    def damage(self, lfn, se, harm):
        """Behind the catalogue's back, and never to the last good copy."""
        others = [other for other, (good, _) in self._copies()[lfn].items() if good and other != se]
        path = self.world.path(se, lfn)
        if others and (path.exists() or harm == "corrupt"):
            path.unlink(missing_ok=True)
            if harm == "corrupt":
                self.world.write(se, lfn, bytes(1000))
            elif harm == "alias":
                os.link(self.world.path(others[0], lfn), path)

    # What must always hold

    @invariant()
    def counters_equal_a_recount(self):
        assert counting.check(self.runtime) == []

    @invariant()
    def every_file_has_a_good_copy(self):
        for lfn, copies in self._copies().items():
            assert lfn == DOOMED or any(good for good, _ in copies.values()), f"{lfn} is lost"

    @invariant()
    def no_budget_is_exceeded(self):
        flying = self.runtime.db.read(counters.traffic).by_se(LIVE_PARCELS)
        assert "TAPE" not in flying or flying["TAPE"].bytes_added <= MOST_IN_FLIGHT_AT_TAPE, "a budget is exceeded"

    @invariant()
    def no_input_is_processed_twice_and_no_file_is_in_two_parcels(self):
        query = sa.select(Parcels.c.Status, Parcels.c.ParcelID, Inputs.c.InputID, Inputs.c.LFN).where(
            Parcels.c.ParcelID == ParcelInputs.c.ParcelID, Inputs.c.InputID == ParcelInputs.c.InputID
        )
        rows = self.runtime.db.read(lambda tx: tx.execute(query).all())
        done = Counter(row.InputID for row in rows if row.Status == "Done")
        live = Counter(lfn for lfn, _ in {(row.LFN, row.ParcelID) for row in rows if row.Status in LIVE_PARCELS})
        assert max(done.values(), default=0) <= 1, "an input was processed twice"
        assert max(live.values(), default=0) <= 1, "a file is in two live parcels"

    def _run(self, name, steps, round_=None, fuse=None):
        before, held = self._copies(), self._held()
        self.fuse = fuse
        with suppress(Crash, ConfigError):  # the edited list is refused
            list(cycle.run_steps(self.runtime, name, self.definitions[name], steps, round_))
        self.fuse = None
        for lfn, copies in self._copies().items():
            for se, copy in before[lfn].items():
                assert copy[0] or copies.get(se) == copy or name == "doom", "a different file was replaced or removed"
            assert all(good or se in before[lfn] for se, (good, _) in copies.items()), "a bad copy was published"
            if removed := before[lfn].keys() - copies.keys():
                assert len({inode for good, inode in copies.values() if good}) >= KEEPS.get(name, 1), "`keep` is broken"
                assert not ("A" in removed and lfn in held), "a held copy was freed"
                listed = self.runtime.backend.catalogue.files([lfn]).get(lfn)
                assert not listed or removed.isdisjoint(listed.good), "a copy went that nobody had asked to remove"

    def _held(self):
        with suppress(UsageError):
            if any(staging.readiness(self.runtime, "stage", request)["ready"] for request in "xy"):
                return {SINGLE, DOUBLE}
        return set()

    def _copies(self):
        """By LFN and storage element: whether the contents are right, and the inode."""
        found = {lfn: {se: self.world.path(se, lfn) for se in self.world.where(lfn)} for lfn in AT_FIRST}
        return {
            lfn: {se: (path.read_bytes() == content_of(lfn), path.stat().st_ino) for se, path in sorted(paths.items())}
            for lfn, paths in found.items()
        }

    # Faults

    def _burn(self):
        if self.fuse is not None and "_beat" not in threading.current_thread().name:
            self.fuse -= 1
            if self.fuse <= 0:
                raise Crash

    def _inject(self, stack, kind, se):
        def fail(storage, path):
            if storage.name == se:
                raise OSError(errno.EIO if kind == "down" else errno.EACCES, kind)

        def cut(storage, path):
            if storage.name == se and ".parcelflow-" in path:
                os.truncate(path, 10)

        if kind == "short write":
            self._before(stack, Directory, "_stat", cut)
        elif kind:
            self._before(stack, Directory, "_stat" if kind == "down" else "_unlink", fail)

    @staticmethod
    def _before(stack, owner, name, first):
        real = getattr(owner, name)
        stack.enter_context(mock.patch.object(owner, name, lambda *args: (first(*args), real(*args))[1]))
