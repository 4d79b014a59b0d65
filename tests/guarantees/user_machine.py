"""A state machine with users in it, whose judge knows nothing of the catalogue.

Every content that a user has finished writing must stay on storage, unless a person has ruled against it, or a user or
a failing disk has taken its last copy.
"""

import errno
import os
import stat
from contextlib import ExitStack, contextmanager, suppress
from unittest import mock

from hypothesis import strategies as st
from hypothesis.stateful import invariant, rule

from parcelflow.core import lifecycle, quarantine
from parcelflow.health import judge
from parcelflow.model import clock
from parcelflow.model.errors import StorageError, UsageError
from parcelflow.protocols import host
from parcelflow.protocols.directory import Directory
from parcelflow.replicas import scanning, scrub
from parcelflow.service.campaigns import moves
from parcelflow.service.data.copies import FileReader
from parcelflow.service.running import cycle
from parcelflow.service.running.housekeeping import keep_house
from parcelflow.service.storage import dumps
from parcelflow.transfer.lease import Lease
from tests.guarantees.machine import Crash, Machine
from tests.world import WATCH

SES, ALIAS = ("BUFFER", "A", "B"), "A2"  # A2 is a server, whose folder /exp is a link to that of A
ONE, TWO, OF_THE_NIGHT, MARKER = "/exp/raw/one", "/exp/raw/two", "/exp/night/2/data", "/exp/night/End.txt"
MODE = 0o640

TO_A = "copy: [{to: A}], free: {from: BUFFER}"
STANDING = {
    "move": ("{type: scan, at: BUFFER, under: /exp/raw, watch: true, min_age: 1h}", TO_A, ""),
    "night": (WATCH.replace("}", ", under: /exp/night, ready_when: {file: End.txt}}"), TO_A, ""),
    "policy": ("{type: catalogue, under: /exp/raw, at: A, watch: true}", "copy: [{to: [A, B]}]", "maintain: true"),
}
CAMPAIGNS = {
    "off A": "free: {from: A}",
    "off B": "free: {from: B}",
    "to B": "copy: [{to: B}]",
    "A to B": "copy: [{to: B}], free: {from: A}",
    "B to A": "copy: [{to: A}], free: {from: B}",
    "A to its alias": f"copy: [{{to: {ALIAS}}}], free: {{from: A}}",
}

MOVED = [("time_passes", 1), ("work", "move")]
KEPT = [*MOVED, ("work", "policy")]
UNGUARDED = [*KEPT, ("drain_the_policy",)]  # or it would hold up every removal, and hide what the worker does
STARTS = {
    "users": KEPT,
    "eio": [*UNGUARDED, ("a_disk_fails", ONE, "B", "eio"), ("campaign", "off A")],
    "old rot": [*UNGUARDED, ("a_disk_fails", ONE, "B", "silent rot"), ("campaign", "off A")],
    "a correction": [*MOVED, ("write", ONE, "BUFFER", "collide"), ("time_passes", 1), ("work", "move")],
    "an edit at the backup": [*KEPT, ("write", ONE, "B", "cp -p"), ("scrub_all",), ("work", "policy")],
    "an alias": [*MOVED, ("campaign", "A to its alias")],
    "a dropped connection": [*UNGUARDED, ("a_worker_loses_its_connection",)],
    "a writer that dates its file back": [*MOVED, ("write_in_two_halves", "/exp/raw/new")],
    "a file that is held open": [*UNGUARDED, ("hold_open", ONE, "A", "off A")],
    "a stale marker": [("write_in_two_halves", OF_THE_NIGHT)],
    "a missing mount": [*MOVED, ("work", "policy"), ("unmount_or_mount",), ("work", "policy"), ("campaign", "A to B")],
    "a stale dump": [*UNGUARDED, ("take_a_dump", "B"), ("campaign", "off B"), ("scan_the_dump",), ("campaign", "to B")],
    "a rotten read": [*KEPT, ("a_disk_fails", ONE, "A", "rot"), ("read", ONE)],
}

lfns, ses = st.sampled_from([ONE, TWO]), st.sampled_from(SES)
campaigns = st.sampled_from(list(CAMPAIGNS))


class ContentJudge:
    def __init__(self, world):
        self.world, self.runtime = world, None
        self.written, self.owed = set(), set()  # every content that a user has written, and those that must be there
        self.failing = {}  # by inode, how each file on a bad part of a disk fails

    def paths(self):
        folders = [*(self.world.path(se, "/exp") for se in SES), self.world.folder / "unmounted"]
        return [path for folder in folders for path in folder.rglob("*") if path.is_file()]

    def contents(self):
        return {path.read_bytes() for path in self.paths() if path.stat().st_ino not in self.failing}

    @contextmanager
    def excusing(self):
        """What is gone after this block was not the product's doing."""
        yield
        self.owed &= self.contents()

    def note(self, content):
        self.written.add(content)
        self.owed.add(content)

    def check(self):
        assert self.owed <= self.contents(), f"a content is lost: {self.owed - self.contents()}"
        for path in self.paths():
            assert not stat.S_IMODE(path.stat().st_mode) & ~MODE, "a copy is more readable than its source"
        if (self.world.folder / "unmounted").exists():
            assert not any(self.world.path("B", "/exp").iterdir()), "something was written below a missing mount"


class Users(Machine):
    starts = STARTS

    def __init__(self, start):
        super().__init__(start)
        world, self.judge = self.world, ContentJudge(self.world)
        self.serial, self.names, self.dump, self.users_files, self.changed = 0, list(STANDING), None, set(), {}
        scrubbed = {se: {"scrub": {"every": "0s"}} for se in SES}
        world.configure(backend={"retry_delay": "0s", "max_attempts": 2, "threads": 1}, **scrubbed)
        for se in SES:
            world.path(se, "/exp").mkdir()
        world.path(ALIAS, "/exp").symlink_to(world.path("A", "/exp"))
        for name, (feeder, rules, more) in STANDING.items():
            world.define(name, feeder, f"{{type: place, {rules}}}", more)
        self._bend_the_host()
        self._open()
        self.runtime.identities.confirm("B")  # which sees its mount
        for lfn in (ONE, TWO):
            self.write(lfn, "BUFFER", "deliver")

    @invariant()
    def all_is_well(self):
        self.judge.check()

    # Users

    @rule(lfn=lfns, se=ses, how=st.sampled_from(["deliver", "edit", "collide", "append", "cp -p"]))
    def write(self, lfn, se, how):
        path, content = self.world.path(se, lfn), self._new_content()
        if se == "B" and self._is_unmounted:
            return
        if how == "append" and self._is_sound(path):
            content = path.read_bytes() + content
        elif how == "collide" and (twins := [c for c in self.judge.owed if c.startswith(b"s1,12") and lfn == ONE]):
            content = min(twins).replace(b"s1,12 s2,21", b"s1,21 s2,12")  # which has the same adler32
        with self.judge.excusing():
            if how == "deliver":
                path.unlink(missing_ok=True)
            self._put(path, content, days_back=30 + self.serial if how == "cp -p" else 0)
        self.judge.note(content)

    @rule(lfn=lfns | st.just(OF_THE_NIGHT))
    def write_in_two_halves(self, lfn):
        """The first half lies below an old marker, or else is dated back."""
        path, (first, second) = self.world.path("BUFFER", lfn), (self._new_content(), self._new_content())
        with self.judge.excusing():
            if lfn == OF_THE_NIGHT:
                self._put(self.world.path("BUFFER", MARKER), b"")
                self.world.wait(minutes=1)
            self._put(path, first, days_back=0 if lfn == OF_THE_NIGHT else 1)
        self.judge.written.add(first)
        self.work("night" if lfn == OF_THE_NIGHT else "move")
        self._put(path, (path.read_bytes() if path.exists() else b"") + second)
        self.judge.note(first + second)
        self.judge.check()

    @rule(lfn=lfns, se=ses, kind=campaigns)
    def hold_open(self, lfn, se, kind):
        if self._is_sound(path := self.world.path(se, lfn)):
            before, more = path.read_bytes(), self._new_content()
            with path.open("ab") as file:
                self.time_passes(1)
                self.work("move")
                self.campaign(kind)
                with self.judge.excusing():
                    file.write(more)
                    file.flush()
                    os.utime(file.fileno(), (clock.now().timestamp(),) * 2)
            self.judge.note(before + more)
            self.judge.check()

    @rule(lfn=lfns)
    def read(self, lfn):
        """Only a read from start to end can show rot that has changed no time."""
        with suppress(StorageError):
            for file in self.runtime.catalogue.files([lfn]).values():
                reader = FileReader(self.runtime, file)
                start = reader.read(0, reader.file.size if self.judge.failing else 16)
                assert any(content.startswith(start) for content in self.judge.written), "a reader got wrong bytes"

    # Data managers

    @rule(name=st.sampled_from(list(STANDING)))
    def work(self, name):
        for _ in range(3):
            if not any([result.made_progress for result in cycle.run_steps(self.runtime, name, cycle.STEPS)]):  # noqa: C419
                break
        self.judge.check()

    @rule(kind=campaigns)
    def campaign(self, kind):
        self.work(name := self._define(kind))
        verdict = judge.of_transformation(self.runtime, self.runtime.transformation(name))
        for lfn in (ONE, TWO) if kind == "to B" and verdict.state == "Completed" else ():
            path = self.world.path("B", lfn)
            assert path.exists(), "a goal is met by a copy that is not there"

    @rule(kind=campaigns, crash_at=st.integers(1, 30))
    def crash(self, kind, crash_at):
        name, self.fuse = self._define(kind), crash_at
        with suppress(Crash):
            list(cycle.run_steps(self.runtime, name, cycle.STEPS))
        self.fuse = None
        self.judge.check()

    @rule()
    def drain_the_policy(self):
        with suppress(UsageError):
            lifecycle.apply(self.runtime, "policy", lifecycle.BY_NAME["drain"], "operator")

    @rule()
    def retry_all(self):
        for name in [*STANDING, *self.names[len(STANDING) :][-3:]]:
            with suppress(UsageError):
                quarantine.retry(self.runtime, name, quarantine.Selection(), "operator")
            self.work(name)

    @rule(lfn=lfns, se=ses)
    def resolve(self, lfn, se):
        with suppress(StorageError):
            if moves.resolve(self.runtime, [lfn], se, lambda *_: None, even_if_corrupt=False).resolved:
                others = (path for path in self.judge.paths() if path.name == lfn.rpartition("/")[2])
                self.judge.owed -= {path.read_bytes() for path in others} - {self.world.path(se, lfn).read_bytes()}

    @rule()
    def scrub_all(self):
        for se in SES:
            scrub.scrub(self.runtime, se)
        self.judge.check()

    @rule(se=ses, checksums=st.booleans())
    def scan(self, se, checksums):
        with suppress(StorageError):
            scanning.scan(self.runtime, se, checksums=checksums)

    @rule(se=ses)
    def take_a_dump(self, se):
        sizes = {lfn: self.world.path(se, lfn).stat().st_size for lfn in self.world.held(se) if lfn in (ONE, TWO)}
        self.dump = se, "lfn,size\n" + "".join(f"{lfn},{size}\n" for lfn, size in sizes.items())

    @rule()
    def scan_the_dump(self):
        """It is believed however stale it is, which takes leaving out the look at its first files."""
        if self.dump:
            (se, text), path = self.dump, self.world.folder / "dump"
            path.write_text(text)
            dump = dumps.Dump(path, se, self.runtime.installation.storage[se], "/")
            self.runtime.catalogue.add_listed([dumped.file for dumped in dump.files()])

    # Time, disks and networks

    @rule(days=st.sampled_from([1, 40, 400]))
    def time_passes(self, days):
        self.world.wait(days=days, hours=1)
        keep_house(self.runtime)
        self.judge.check()

    @rule(lfn=lfns, se=ses, how=st.sampled_from(["rot", "silent rot", "eio", "loss"]))
    def a_disk_fails(self, lfn, se, how):
        """What changes no time cannot be seen before the copy is read, or `trust_for` is over."""
        if not self._is_sound(path := self.world.path(se, lfn)) or (info := path.stat()).st_ino in self.users_files:
            return
        with self.judge.excusing():
            if how == "rot":
                self.world.rot(se, lfn)
            elif how == "loss":
                path.unlink()
            else:
                self.judge.failing[info.st_ino] = how
                self.stack.enter_context(path.open("rb"))  # so that no other file gets its inode
        if how == "eio":
            self.scrub_all()
        elif how == "silent rot":
            self.time_passes(1)

    @rule()
    def unmount_or_mount(self):
        point, away = self.world.path("B", "/exp"), self.world.folder / "unmounted"
        if away.exists():
            away.rename(point)
        else:
            point.rename(away)
            point.mkdir()

    @rule()
    def a_worker_loses_its_connection(self):
        """It stalls in a removal at A. Meanwhile others take over, and move the files from B to A."""
        off_a, back, leases = self._define("off A"), self._define("B to A"), []

        def stall(storage, *_):
            if storage.name == "A" and len(leases) == 1:
                leases[0]._locks.close()
                for name in (off_a, back):
                    self.work(name)

        with ExitStack() as stack:
            stack.enter_context(mock.patch.object(Lease, "_beat"))
            self._before(stack, Lease, "_hold_lock", leases.append)
            self._before(stack, Directory, "_move", stall)
            list(cycle.run_steps(self.runtime, off_a, cycle.STEPS))
        self.judge.check()

    @property
    def _is_unmounted(self):
        return (self.world.folder / "unmounted").exists()

    def _is_sound(self, path):
        return (
            path.exists() and path.stat().st_ino not in self.judge.failing and path.read_bytes() in self.judge.written
        )

    def _new_content(self):
        self.serial += 1
        return b"s1,12 s2,21 %04d\n" % self.serial

    def _put(self, path, content, days_back=0):
        self.world.wait(seconds=1)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and path.stat().st_ino in self.judge.failing:
            path.unlink()
        path.write_bytes(content)
        path.chmod(MODE)
        os.utime(path, (clock.now().timestamp() - 86400 * days_back,) * 2)
        self.stack.enter_context(path.open("rb"))
        self.users_files.add(path.stat().st_ino)
        self.changed[path.stat().st_ino] = clock.now()

    def _define(self, kind):
        self.names.append(name := f"campaign_{len(self.names)}")
        self.world.define(name, self.world.listing([ONE, TWO]), f"{{type: place, {CAMPAIGNS[kind]}}}")
        self._open()
        return name

    def _bend_the_host(self):
        """Make disks fail, change times follow our clock, B have a mount, and A2 as blind to links as a server is."""
        real = {name: getattr(Directory, name) for name in ("_stat", "_read", "read_part", "_require_inside")}

        def look(storage, path):
            seen = real["_stat"](storage, path)
            seen = seen._replace(changed=self.changed.get(os.lstat(path).st_ino, seen.changed))
            return seen._replace(identity=None) if storage.name == ALIAS else seen

        def damaged(path, block):
            if (how := self.judge.failing.get(os.stat(path).st_ino)) == "eio":
                raise OSError(errno.EIO, "Input/output error")
            return bytes(len(block)) if how else block

        def read_part(storage, lfn, *span):
            with storage._errors("read from"):
                return damaged(storage._path(lfn), real["read_part"](storage, lfn, *span))

        bent = {
            "_stat": look,
            "_read": lambda storage, path, *span: (damaged(path, b) for b in real["_read"](storage, path, *span)),
            "read_part": read_part,
            "_require_inside": lambda storage, path: storage.name == ALIAS or real["_require_inside"](storage, path),
        }
        self.stack.enter_context(mock.patch.multiple(Directory, **bent))
        mounts, mount = host.mounts(), {str(self.world.path("B", "/exp")): "ext4"}
        self.stack.enter_context(
            mock.patch.object(host, "mounts", side_effect=lambda: mounts | ({} if self._is_unmounted else mount))
        )
