"""What must hold in the state machine. The judge is the storage itself: what the disks hold before and after a step."""

import zlib
from collections import Counter
from contextlib import contextmanager, suppress
from typing import NamedTuple

import sqlalchemy as sa

from parcelflow.core import recount
from parcelflow.database import counters, inputs, transformations
from parcelflow.database.schema import Inputs, ParcelInputs, Parcels
from parcelflow.health import judge
from parcelflow.model.errors import UsageError
from parcelflow.model.statuses import LIVE_PARCELS
from parcelflow.replicas.review import HAVE_GOALS
from parcelflow.staging import requests
from tests.world import content_of

SES = ("BUFFER", "TAPE", "A", "B")
STAR, SINGLE, DOUBLE = "/exp/*.raw", "/exp/single.raw", "/exp/double.raw"
DOOMED, SAVED = "/exp/doomed.raw", "/exp/saved.raw"  # both are listed for `destroy`, but the second on a bad line
AGAIN = "/exp/again.raw"  # is delivered again and again
AT_FIRST = {STAR: "BUFFER A", SINGLE: "BUFFER", DOUBLE: "A B TAPE", DOOMED: "A B", SAVED: "A TAPE", AGAIN: "BUFFER"}
MOST_IN_FLIGHT_AT_TAPE = 1000  # one file
KEEPS = {"off_b": 2, "doom": 0}


class Copy(NamedTuple):
    good: bool
    inode: int


class Judge:
    def __init__(self, world):
        self.world, self.runtime = world, None
        self.strange = {}  # the elements whose path leads to another disk, and whether they are unmounted or replaced
        self.is_fragile = self.is_offline = lambda se, lfn: False  # only in a tape system's cache, or only on tape

    def path(self, se, lfn):
        """On the element's own disk, wherever that is now."""
        unmounted = self.strange.get(se) == "unmounted"
        return self.world.folder / f"unmounted-{se}" / lfn[1:] if unmounted else self.world.path(se, lfn)

    def copies(self, lfn):
        paths = {se: self.path(se, lfn) for se in SES if se in self.world.storage}
        return {
            se: Copy(path.read_bytes() == content_of(lfn), path.stat().st_ino)
            for se, path in paths.items()
            if path.exists()
        }

    def good_copies(self, lfn):
        return [se for se, copy in self.copies(lfn).items() if copy.good]

    def safe_copies(self, lfn):
        return [se for se in self.good_copies(lfn) if not self.is_fragile(se, lfn)]

    def can_spare(self, se):
        return all(set(self.safe_copies(lfn)) != {se} for lfn in AT_FIRST)

    @contextmanager
    def watching(self, name):
        """Judge what is done to storage within the block."""
        before, held = {lfn: self.copies(lfn) for lfn in AT_FIRST}, self._held()
        listed = self.runtime.catalogue.files(AT_FIRST)
        yield
        for se in self.strange:
            assert not any(self.world.root(se).iterdir()), "something was written to the wrong disk"
        for lfn, was in before.items():
            now = self.copies(lfn)
            for se in {*was, *now}:
                if was.get(se) != now.get(se):
                    self._judge_change(
                        name, se, was.get(se), now.get(se), ours=lfn in listed and se in listed[lfn].replicas
                    )
            if removed := {se for se in was if was[se].good and se not in now}:
                assert len({copy.inode for copy in now.values() if copy.good}) >= KEEPS.get(name, 1), "`keep` is broken"
                assert not ("A" in removed and lfn in held), "a held copy was freed"
                entry = self.runtime.catalogue.files([lfn]).get(lfn)
                assert not entry or removed.isdisjoint(entry.good), "a copy went that nobody had asked to remove"

    def _judge_change(self, name, se, was, now, *, ours):
        if now:
            assert now.good, "a bad copy was published"
            assert self.world.storage[se].get("write", True), "a closed element was written to"
        if was:
            assert self.world.storage[se].get("remove", True), "a closed element was freed"
        if was and not was.good and name != "doom":
            aside = {path.stat().st_ino for path in (self.world.root(se) / ".parcelflow-aside").rglob("*.raw")}
            assert was.inode in aside, "bad bytes were not set aside"
            assert ours, "a different file was replaced or removed"

    def check_catalogue_of(self, se):
        """Just after every copy there has been read."""
        for lfn, file in self.runtime.catalogue.files(AT_FIRST).items():
            if se in file.good and not self.is_offline(se, lfn):
                read = self.path(se, lfn).exists() and zlib.adler32(self.path(se, lfn).read_bytes())
                assert read == file.checksum, "what a check saw was not recorded"

    def check_state(self):
        runtime = self.runtime
        assert recount.check(runtime) == []
        for lfn in AT_FIRST:
            assert lfn == DOOMED or self.good_copies(lfn), f"{lfn} is lost"
        files = runtime.catalogue.files(AT_FIRST)
        assert all(se in self.world.storage for f in files.values() for se in f.good), (
            "a copy that cannot be had counts"
        )
        flying = runtime.db.read(counters.traffic).by_se(LIVE_PARCELS)
        assert "TAPE" not in flying or flying["TAPE"].bytes_added <= MOST_IN_FLIGHT_AT_TAPE, "a budget is exceeded"
        self._check_parcels()
        verdicts = judge.Judge.of(runtime, everyone := runtime.db.read(transformations.every))
        for transformation in everyone:
            self._check_inputs(transformation, verdicts.verdict(transformation), files)

    def _check_parcels(self):
        query = sa.select(
            Parcels.c.Status, Parcels.c.Partial, Parcels.c.ParcelID, Inputs.c.InputID, Inputs.c.LFN
        ).where(Parcels.c.ParcelID == ParcelInputs.c.ParcelID, Inputs.c.InputID == ParcelInputs.c.InputID)
        rows = self.runtime.db.read(lambda tx: tx.execute(query).all())
        done = Counter(row.InputID for row in rows if row.Status == "Done" and not row.Partial)
        live = Counter(lfn for lfn, _ in {(row.LFN, row.ParcelID) for row in rows if row.Status in LIVE_PARCELS})
        assert max(done.values(), default=0) <= 1, "an input was processed twice"
        assert max(live.values(), default=0) <= 1, "a file is in two live parcels"

    def _check_inputs(self, transformation, verdict, files):
        every = self.runtime.db.read(inputs.page, transformation.id)
        if transformation.name not in ("watch", "stage", "release"):
            fed = Counter((input_.lfn, input_.descriptor.get("round")) for input_ in every)
            assert max(fed.values(), default=0) <= 1, "a file was fed twice"
        if not verdict.healthy or transformation.status not in HAVE_GOALS:
            return
        statuses = {input_.status for input_ in every}
        assert "Problematic" not in statuses, "a healthy verdict is false: an input is in quarantine"
        if verdict.state in ("Up to date", "Completed"):
            assert statuses <= {"Processed", "NotProcessed"}, "a healthy verdict is false: work is left"
        latest = {input_.lfn: input_.status for input_ in every}
        for lfn in latest if transformation.name in ("spread", "archive") else ():
            on_tape = latest[lfn] != "Processed" or "TAPE" in files[lfn].good
            assert on_tape, "a healthy verdict is false: a goal does not hold"

    def _held(self):
        for request in "xy":
            with suppress(UsageError):
                if requests.readiness(self.runtime, "stage", request).ready:
                    return {SINGLE, DOUBLE}
        return set()
