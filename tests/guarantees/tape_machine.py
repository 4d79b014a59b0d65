"""The state machine, with a tape system at TAPE. It migrates and recalls when it likes, and loses its disk cache."""

from pathlib import Path
from unittest import mock

from hypothesis.stateful import invariant, rule

from parcelflow.protocols.directory import Directory
from parcelflow.tape.drivers.command import Command
from tests.guarantees.judge import AT_FIRST, DOUBLE, SINGLE
from tests.guarantees.machine import SPREAD, Campaigns, lfns

ARCHIVE = [("cycle", "archive", 6)] * 4
STARTS = {
    "a lost disk cache": [*ARCHIVE, ("lose_the_disk_cache",)],
    "all on tape": [*SPREAD, ("migrate_and_evict",), *SPREAD, *ARCHIVE, ("stage_or_release", "x")],
    "an eviction": [("migrate_and_evict",), *ARCHIVE, ("cycle", "spread", 6), ("finish_recalls",), ("evict", DOUBLE)],
    "a lost tape": [*SPREAD, ("migrate_and_evict",), ("damage", SINGLE, "TAPE", "lose")],
}


class CampaignsWithTape(Campaigns):
    """An offline file keeps its bytes on the disk, where the judge can see them. Opening it is a failure."""

    starts = STARTS

    def __init__(self, start):
        self.migrated, self.offline, self.recalled, self.opened_offline, self.is_down = set(), set(), set(), [], False
        super().__init__(start)
        self.world.configure(TAPE={"tape": {"via": "command", "command": ["robot"], "poll": "0s"}})
        self.stack.enter_context(mock.patch.object(Command, "_run", self._answer))
        self._before(self.stack, Directory, "_read", lambda _, path, *__: self._note_read(path))
        self._before(self.stack, Directory, "_rename", lambda _, draft, path: self._forget(path))
        self.judge.is_fragile = lambda se, lfn: se == "TAPE" and self._path(lfn) not in self.migrated
        self.judge.is_offline = lambda se, lfn: se == "TAPE" and self._path(lfn) in self.offline
        self._open()

    @invariant()
    def all_is_well(self):
        assert not self.opened_offline, "an offline file was opened"
        super().all_is_well()

    @rule()
    def migrate_and_evict(self):
        for lfn in AT_FIRST:
            self.migrate(lfn)
            self.evict(lfn)

    @rule(lfn=lfns)
    def migrate(self, lfn):
        if "TAPE" in self.judge.copies(lfn):
            self.migrated.add(self._path(lfn))

    @rule(lfn=lfns)
    def evict(self, lfn):
        """Rot on tape cannot be seen without a recall, and is not promised to be. So only good copies go offline."""
        copies = self.judge.copies(lfn)
        is_own = "TAPE" in copies and [copy.inode for copy in copies.values()].count(copies["TAPE"].inode) == 1
        if self._path(lfn) in self.migrated and is_own and copies["TAPE"].good:
            self.offline.add(self._path(lfn))

    @rule()
    def finish_recalls(self):
        self.offline -= self.recalled
        self.recalled.clear()

    @rule()
    def lose_the_disk_cache(self):
        """Unlike other damage, this does not spare a file's last copy."""
        for lfn in AT_FIRST:
            if self.judge.is_fragile("TAPE", lfn):
                self.judge.path("TAPE", lfn).unlink(missing_ok=True)

    @rule()
    def go_down_or_come_up(self):
        self.is_down = not self.is_down

    def _harm(self, lfn, se, harm, other):
        if harm == "lose" or not self.judge.is_offline(se, lfn):
            super()._harm(lfn, se, harm, other)
            self._forget(str(self.world.path(se, lfn)))

    def _answer(self, verb, paths):
        if self.is_down:
            raise OSError("down")
        if verb == "recall":
            self.recalled.update(paths)
        elif verb == "release":
            self.recalled.difference_update(paths)
        there = [path for lfn in AT_FIRST if (path := self._path(lfn)) in paths and "TAPE" in self.world.where(lfn)]
        return "".join(f"{self._place(path)}\t{path}\n" for path in there)

    def _place(self, path):
        return "tape" if path in self.offline else "disk+tape" if path in self.migrated else "disk"

    def _path(self, lfn):
        return str(self.world.path("TAPE", lfn))

    def _note_read(self, path):
        self.opened_offline += [path] if path in self.offline and Path(path).exists() else []

    def _forget(self, path):
        for paths in (self.migrated, self.offline):
            paths.discard(path)
