"""Several transformations over the same few files, while everything goes wrong.

This file has what may happen. `judge.py` has what must hold whatever does.
"""

import errno
import os
import re
import shutil
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest import mock

import sqlalchemy as sa
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from parcelflow.core import lifecycle, quarantine
from parcelflow.core.registration import register
from parcelflow.core.steps import pack, poll
from parcelflow.database import claims
from parcelflow.health import judge
from parcelflow.model.errors import ConfigError, StorageError, UsageError
from parcelflow.model.records import Round
from parcelflow.protocols.directory import Directory
from parcelflow.replicas import checking, review, rulings, scanning
from parcelflow.service.campaigns import moves
from parcelflow.service.running import cycle
from parcelflow.service.running.housekeeping import keep_house
from parcelflow.service.running.plan import plan
from parcelflow.staging import requests
from tests.guarantees.judge import (
    AGAIN,
    AT_FIRST,
    DOOMED,
    DOUBLE,
    MOST_IN_FLIGHT_AT_TAPE,
    SAVED,
    SES,
    SINGLE,
    STAR,
    Judge,
)
from tests.world import World

NAMES = ["spread", "archive", "off_a", "off_b", "watch", "stage", "release", "doom"]
SPREAD = [("check_storage",), *[("cycle", "spread", 6)] * 3]
STARTS = {
    "plain": [],
    "spread": SPREAD,
    "two names": [("damage", DOUBLE, "TAPE", "alias"), ("cycle", "off_b", 6), ("cycle", "off_a", 6)],
    "a loss that is not known": [("damage", STAR, "BUFFER", "lose"), ("cycle", "off_a", 6)],
    "a loss that is known": [*SPREAD, ("damage", SINGLE, "TAPE", "lose"), ("check_storage",)],
    "rot": [*SPREAD, ("damage", DOUBLE, "TAPE", "rot"), ("repair", "spread")],
    "a short write": [("cycle_on_bad_storage", "archive", ("short write", "TAPE"))],
    "two campaigns for one file": [("cycle", "archive", 2), ("cycle", "off_a", 2)],
    "a retry": [("cycle", "doom", 6), ("retry_all",)],
    "a retired element": [("retire_b_or_say_so",)],
    "a race": [("check_storage",), ("pack_at_once", ("spread", "archive"))],
    "a closure": [("close_an_element_after_packing", "TAPE", "write", "archive")],
    "a hold": [("check_storage",), ("stage_or_release", "x"), ("cycle", "stage", 6), ("cycle", "off_a", 6)],
    "an edited list": [("edit_the_confirmed_list", SINGLE), ("cycle", "doom", 6)],
    "an empty mount point": [("cycle", "archive", 3), ("unmount_or_mount", "TAPE"), ("cycle", "archive", 6)],
}
"""The rules that an example begins with. Chance would take long to reach most of these situations."""
PATTERNS = ["", ", descriptor: {kind: '(s|d)'}", ", descriptor: {kind: '/exp/(.)'}", ", descriptor: {top: '/(e)'}"]

names = st.sampled_from(NAMES)
lfns, ses = st.sampled_from([STAR, SINGLE, DOUBLE, DOOMED]), st.sampled_from(SES)
faults = st.none() | st.tuples(st.sampled_from(["down", "short write", "denied delete"]), ses)


class Crash(BaseException):
    """Nothing catches it and, once it is raised, nothing more reaches the database or the storage."""


class Machine(RuleBasedStateMachine):
    """A project of its own, the rules that an example begins with, and a fuse for crashes."""

    def __init__(self, start):
        super().__init__()
        self.start, self.fuse = start, None
        self.stack, self.opened = ExitStack(), ExitStack()
        self.world = World(Path(self.stack.enter_context(tempfile.TemporaryDirectory())))
        self.stack.callback(self.world.close)
        for name in ("_rename", "_move", "_unlink"):
            self._before(self.stack, Directory, name, lambda *_: self._burn())

    @initialize()
    def begin(self):
        for action, *arguments in self.starts[self.start]:
            getattr(self, action)(*arguments)

    def teardown(self):
        self.opened.close()
        self.stack.close()

    def _open(self):
        """As a new process would, which reads the YAML files again."""
        self.opened.close()
        self.runtime = self.judge.runtime = self.opened.enter_context(self.world.runtime())
        sa.event.listen(self.runtime.db.engine, "commit", lambda _: self._burn())

    def _burn(self):
        if self.fuse is not None and "_beat" not in threading.current_thread().name:
            self.fuse -= 1
            if self.fuse <= 0:
                raise Crash

    @staticmethod
    def _before(stack, owner, name, first):
        real = getattr(owner, name)
        stack.enter_context(mock.patch.object(owner, name, lambda *args: (first(*args), real(*args))[1]))


class Campaigns(Machine):
    starts = STARTS

    def __init__(self, start):
        super().__init__(start)
        world = self.world
        self.judge, self.settled, self.rounds, self.pattern = Judge(world), [], 0, ""
        backend = {"retry_delay": "0s", "max_attempts": 2, "threads": 1}
        world.configure(backend=backend, TAPE={"max_in_flight": MOST_IN_FLIGHT_AT_TAPE})
        self._open()
        for se in SES:
            for lfn in (lfn for lfn in AT_FIRST if se in AT_FIRST[lfn].split()):
                world.write(se, lfn, modified=1e9)  # one date for all, or a link would give itself away by it
            scanning.scan(self.runtime, se)
        (world.folder / "doom").write_text(f"lfn,adler32\n{DOOMED},\n{SAVED},no checksum\n")
        world.define("doom", listed := "{type: list, path: doom}", "{type: destroy, expect: 2}")
        digest = self._plan("doom").remarks["confirm"]
        world.define("doom", listed, f"{{type: destroy, expect: 2, confirm: {digest}}}")
        self._define()
        self._before(self.stack, poll, "settle", lambda _, outcomes: self.settled.append(outcomes))

    def _plan(self, name):
        self._open()
        return plan(self.runtime, name)

    def _rules(self):
        has_b = "B" in self.world.storage
        pick = "{share: {A: 1, B: 1}}" if has_b else "free_space"
        return {
            "spread": f"copy: [{{to: TAPE}}, {{to: DISKS, pick: {pick}}}], free: {{from: BUFFER}}",
            "archive": "copy: [{to: TAPE}], free: {from: DISKS}",
            "off_a": "free: {from: A}",
            "off_b": f"free: {{from: {'B' if has_b else 'BUFFER'}, keep: {{copies: 2}}}}",
        }

    def _more(self, name):
        return ""

    def _define(self):
        world = self.world
        for name, rules in self._rules().items():
            world.listing([SINGLE, DOUBLE, STAR] if name == "spread" else [STAR, DOUBLE, SINGLE], name)
            feeder = f"{{type: list, path: {name}{self.pattern}}}"
            world.define(name, feeder, f"{{type: place, {rules}}}", self._more(name))
        watching = "{type: scan, at: BUFFER, min_age: 0s, watch: true, include: again.raw}"
        world.define("watch", watching, "{type: place, copy: [{to: A}], free: {from: BUFFER}}")
        world.define("stage", "{type: requests}", "{type: place, copy: [{to: A}]}")
        world.define("release", "{type: releases, of: stage}", "{type: place, free: {from: A}}")
        self._open()
        for name in NAMES:
            register(self.runtime, name, self.runtime.definition(name))

    @invariant()
    def all_is_well(self):
        self.judge.check_state()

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
            if rivals and (rival := rivals.pop()) and self.runtime.db.if_free(claims.LOCK, lambda _: True):
                self._run(rival, ["pack"])

        self._run(pair[1], ["feed"])
        with ExitStack() as stack:
            self._before(stack, pack, "ask", intrude)
            self._run(pair[0], ["feed", "pack"])

    @rule(back=st.integers(0, 3))
    def deliver_an_outcome_again(self, back):
        if self.settled:
            poll.settle(self.runtime, self.settled[-1 - back % len(self.settled)])

    @rule()
    def housekeeping(self):
        with self.judge.watching("housekeeping"):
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
                moves.reassign(self.runtime, name, se)
            elif move == "round":
                self.rounds += 1
                self._run(name, cycle.STEPS, Round(str(self.rounds)))
            else:
                lifecycle.apply(self.runtime, name, lifecycle.BY_NAME[move], "operator")

    @rule()
    def retry_all(self):
        for name in NAMES:
            if quarantine.retry(self.runtime, name, quarantine.Selection(), "operator"):
                self._run(name, cycle.STEPS)

    @rule(request=st.sampled_from("xy"))
    def stage_or_release(self, request):
        with suppress(UsageError):
            if requests.stage(self.runtime, "stage", request, lambda: [SINGLE, DOUBLE], None):
                self._run("stage", cycle.STEPS)
            else:
                requests.release(self.runtime, "stage", request)

    @rule(lfn=lfns)
    def edit_the_confirmed_list(self, lfn):
        (self.world.folder / "doom").write_text(f"lfn,adler32\n{lfn},\n{SAVED},no checksum\n")

    @rule(pattern=st.sampled_from(PATTERNS))
    def edit_the_definitions(self, pattern):
        self.pattern = pattern
        self._define()

    @rule(se=ses, access=st.sampled_from(["write", "remove"]), name=names)
    def close_an_element_after_packing(self, se, access, name):
        if se in self.world.storage:
            self._run(name, cycle.STEPS[:3])
            for allowed in (False, True):
                self.world.configure(**{se: {access: allowed}})
                self._open()
                self._run(name, cycle.STEPS[3:])

    @rule()
    def check_storage(self):
        for se in filter(self.world.storage.__contains__, SES):
            with suppress(StorageError), self.judge.watching("check"):
                list(checking.compare(self.runtime, se, read_all=True))
                self.judge.check_catalogue_of(se)
        review.review_queue(self.runtime)

    @rule(name=st.sampled_from(["spread", "archive"]))
    def repair(self, name):
        """As the incident guide says to."""
        self.check_storage()
        for lfn, file in self.runtime.catalogue.files(AT_FIRST).items():
            with suppress(StorageError), self.judge.watching("resolve"):
                for se in self.judge.good_copies(lfn)[:1] if file.conflicting else ():
                    moves.resolve(self.runtime, [lfn], se, lambda *_: None, even_if_corrupt=False)
        self.operate(name, "round", None)

    # The site

    @rule(lfn=lfns, se=ses, harm=st.sampled_from(["lose", "corrupt", "rot", "alias"]))
    def damage(self, lfn, se, harm):
        """Behind the catalogue's back, and never to the last good copy."""
        others = [other for other in self.judge.safe_copies(lfn) if other != se]
        if others and se not in self.judge.strange and (self.world.path(se, lfn).exists() or harm == "corrupt"):
            self._harm(lfn, se, harm, others[0])

    def _harm(self, lfn, se, harm, other):
        path = self.world.path(se, lfn)
        modified = path.stat().st_mtime if harm == "rot" else None
        path.unlink(missing_ok=True)
        if harm in ("corrupt", "rot"):
            self.world.write(se, lfn, bytes(1000), modified)
        elif harm == "alias":
            os.link(self.judge.path(other, lfn), path)

    @rule()
    def deliver_again(self):
        listed = self.runtime.catalogue.files([AGAIN]).get(AGAIN)
        if "BUFFER" not in (*self.judge.strange, *self.world.where(AGAIN), *(listed.replicas if listed else ())):
            self.world.write("BUFFER", AGAIN, modified=1e9)
            self._run("watch", cycle.STEPS)
            watch = self.runtime.transformation("watch")
            idle = watch.may_feed and judge.of_transformation(self.runtime, watch).state == "Up to date"
            assert not (idle and "BUFFER" in self.world.where(AGAIN)), (
                "a healthy verdict is false: a delivery is ignored"
            )

    @rule(se=ses)
    def unmount_or_mount(self, se):
        if mounted_again := [other for other, how in self.judge.strange.items() if how == "unmounted"]:
            self.world.mount(mounted_again[0])
            del self.judge.strange[mounted_again[0]]
        elif se not in self.judge.strange:
            self.world.unmount(se)
            self.judge.strange[se] = "unmounted"

    @rule(se=ses)
    def replace_a_disk_or_say_so(self, se):
        if replaced := [other for other, how in self.judge.strange.items() if how == "replaced"]:
            self._lose_all(replaced[0])
            del self.judge.strange[replaced[0]]
            if replaced[0] in self.world.storage:  # first contact, without which no later disk could be told from it
                with suppress(StorageError):
                    self.runtime.identities.confirm(replaced[0])
        elif se not in self.judge.strange and self.judge.can_spare(se):
            shutil.rmtree(self.world.root(se))
            self.world.root(se).mkdir()
            self.judge.strange[se] = "replaced"

    @rule()
    def retire_b_or_say_so(self):
        if "B" not in self.world.storage:
            self._lose_all("B")
        elif self.judge.can_spare("B"):
            self.world.retire("B")
            self._define()

    def _lose_all(self, se):
        with suppress(UsageError):
            rulings.lost(self.runtime, se, None, lambda _: None)

    def _run(self, name, steps, round_=None, fuse=None):
        with self.judge.watching(name):
            self.fuse, failed = fuse, False
            with suppress(Crash):
                try:
                    list(cycle.run_steps(self.runtime, name, steps, round_))
                except ConfigError:  # the edited list is refused
                    failed = True
            self.fuse = None
        verdict = failed and judge.of_transformation(self.runtime, self.runtime.transformation(name))
        assert not (verdict and verdict.healthy), "a healthy verdict is false: a step has failed"

    # Faults

    def _inject(self, stack, kind, se):
        def fail(storage, path):
            if storage.name == se:
                raise OSError(errno.EIO if kind == "down" else errno.EACCES, kind)

        def cut(storage, path, *_):
            if storage.name == se and re.search(r"/\.parcelflow-\w{32}-", path):
                os.truncate(path, 10)

        if kind == "short write":
            self._before(stack, Directory, "_read", cut)
        elif kind:
            self._before(stack, Directory, "_stat" if kind == "down" else "_unlink", fail)
