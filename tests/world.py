"""A project in a temporary folder, driven through the command line as a data manager would."""

import io
import json
import os
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

import uuid_utils

from parcelflow.airflow.outside import resolve
from parcelflow.cli import main
from parcelflow.model import clock
from parcelflow.service.project import Project
from parcelflow.service.running.housekeeping import keep_house

CHECKOUT = Path(__file__).parents[1]
SITES = {"BUFFER": "CERN", "TAPE": "CERN", "A": "RAL", "A2": "RAL", "B": "PIC", "B2": "PIC"}
ID_FILE = ".parcelflow-id"
WATCH = "{type: scan, at: BUFFER, min_age: 0s, watch: true}"
COPY = "{type: place, copy: [{to: A}]}"
SCAN = "{type: scan, at: BUFFER, min_age: 0s}"
MOVE = "{type: place, copy: [{to: A}], free: {from: BUFFER}}"


@dataclass
class Result:
    code: int
    out: str
    err: str


class World:
    vo = "/exp"

    def __init__(self, folder):
        self.folder, self.ahead, self.patches = folder, timedelta(0), []
        self.storage = {se: {"url": str(self.root(se)), "site": site} for se, site in SITES.items()}
        self.settings = {"backend": {"retry_delay": "0s", "max_attempts": 2}, "consumers": ["reco"]}
        (folder / "dags/transformations").mkdir(parents=True)
        (folder / "include").mkdir()
        for se in SITES:
            self.root(se).mkdir(parents=True, exist_ok=True)
        self.configure()

    @classmethod
    def existing(cls, folder):
        """For running commands, and moving the clock, in a project that is there."""
        world = cls.__new__(cls)
        world.folder, world.ahead, world.patches = folder, timedelta(0), []
        return world

    def configure(self, **changes):
        """Rewrite the installation. A capitalised key changes that storage element; None removes a setting."""
        for key, value in changes.items():
            if key.isupper():
                if value.get("url") == str(self.root(key)):
                    self.root(key).mkdir(exist_ok=True)
                self.storage[key] = {k: v for k, v in (self.storage.get(key, {}) | value).items() if v is not None}
            else:
                self.settings[key] = value
        document = {"storage": self.storage, "groups": {"DISKS": [se for se in "AB" if se in self.storage]}}
        document |= self.settings
        (self.folder / "include/installation.yaml").write_text(json.dumps(document, indent=1))

    def attach(self, se, server, monkeypatch, url=None, **settings):
        """Make a storage element of a new directory on a server, and return its url."""
        monkeypatch.setenv(f"AIRFLOW_CONN_{se}", server.connection())
        self.configure(**{se: {"url": url or server.new_url(), "conn_id": se.lower(), **settings}})
        return self.storage[se]["url"]

    def read(self, se, lfn):
        with self.runtime() as runtime:
            return b"".join(runtime.storages[se].read(lfn))

    def define(self, name, feeder=SCAN, packer=MOVE, more=""):
        flat = (" ".join(part.split()) for part in (feeder, packer))
        text = "feeder: {}\npacker: {}\n".format(*flat) + textwrap.dedent(more)
        (self.folder / f"dags/transformations/{name}.yaml").write_text(text)

    def listing(self, lfns, name="list.txt"):
        """Write a list, and give a feeder for it."""
        (self.folder / name).write_text("".join(f"{lfn}\n" for lfn in lfns))
        return f"{{type: list, path: {name}}}"

    # Storage

    def root(self, se):
        return self.folder / "data" / se

    def path(self, se, lfn):
        return self.root(se) / lfn.lstrip("/")

    def write(self, se, lfn, content=None, modified=None):
        path = self.path(se, lfn)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content_of(lfn) if content is None else content)
        if modified:
            os.utime(path, (modified, modified))
        return lfn

    def fill(self, count, at="BUFFER", directory="raw/1", size=1000):
        """Write files that the catalogue does not know yet."""
        lfns = [f"{self.vo}/{directory}/{number:04}.raw" for number in range(count)]
        for se in at.split():
            for lfn in lfns:
                self.write(se, lfn, content_of(lfn, size))
        return lfns

    def seed(self, count, at="BUFFER", **options):
        """Write files, and register them."""
        lfns = self.fill(count, at, **options)
        for se in at.split():
            self.register(se, lfns)
        return lfns

    def register(self, se, lfns):
        self.cli("scan", se)

    def where(self, lfn):
        """The storage elements whose directory has the file."""
        return {se for se in SITES if self.path(se, lfn).is_file()}

    def held(self, se):
        """The LFNs in a storage element's directory, leftovers included."""
        tree = self.path(se, self.vo).rglob("*")
        return sorted(f"/{path.relative_to(self.root(se))}" for path in tree if path.is_file() and path.name != ID_FILE)

    def unmount(self, se):
        """Leave an empty mount point."""
        self.root(se).rename(self.folder / f"unmounted-{se}")
        self.root(se).mkdir()

    def mount(self, se):
        """This fails if anything was written below the mount point."""
        (self.folder / f"unmounted-{se}").rename(self.root(se))

    def retire(self, se):
        """Take a storage element out of the installation file, and do nothing else."""
        del self.storage[se]
        self.configure()

    def rot(self, se, lfn, content=None):
        """Change a copy's bytes, and keep its modification time and, unless `content` is given, its size."""
        before = self.path(se, lfn).stat()
        self.path(se, lfn).write_bytes(content or b"x" * before.st_size)
        os.utime(self.path(se, lfn), ns=(before.st_atime_ns, before.st_mtime_ns))

    def wait(self, **duration):
        """Put this process's clock forward, for the rest of the test. The files' own times stay real."""
        self.ahead += timedelta(**duration)
        if not self.patches:
            self.patches = [
                mock.patch.object(clock, "now", self._now),
                mock.patch.object(clock, "new_id", self._new_id),
            ]
            for patch in self.patches:
                patch.start()

    def close(self):
        while self.patches:
            self.patches.pop().stop()

    def _now(self):
        return datetime.now(UTC) + self.ahead

    def _new_id(self):
        real = uuid_utils.uuid7().bytes
        return (int.from_bytes(real[:6]) + self.ahead // timedelta(milliseconds=1)).to_bytes(6) + real[6:]

    def aside(self, se):
        """The contents of the files that were set aside."""
        return [path.read_bytes() for path in (self.root(se) / ".parcelflow-aside").rglob("*") if path.is_file()]

    # Commands

    def attempt(self, *arguments):
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err), mock.patch.object(sys, "argv", ["parcelflow", *arguments]):
            try:
                main()
            except SystemExit as exit_:
                return Result(exit_.code or 0, out.getvalue(), err.getvalue())
        raise AssertionError("the command did not exit")

    def cli(self, *arguments, code=0):
        result = self.attempt(*map(str, arguments))
        assert result.code == code, f"{arguments}:\n{result.out}{result.err}"
        return result

    def json(self, *arguments, code=0):
        return json.loads(self.cli(*arguments, "--json", code=code).out)

    def run(self, name, *arguments, code=0):
        self.cli("run", name, *arguments, code=code)
        return self.status(name)

    def status(self, name):
        return self.json("status", name)

    def deltas(self, name, status="Done"):
        """Files and bytes added, then freed, by storage element."""
        rows = [row for row in self.status(name)["storage"] if row["status"] == status]
        return {r["se"]: (r["files_added"], r["bytes_added"], r["files_freed"], r["bytes_freed"]) for r in rows}

    def reason(self, lfn, name):
        return [input_ for input_ in self.json("why", lfn)["inputs"] if input_["transformation"] == name][-1]

    def states(self, lfn):
        return {replica["se"]: replica["state"] for replica in self.json("why", lfn)["replicas"]}

    def health(self, name):
        return self.status(name)["health"]

    def housekeeping(self):
        with self.runtime() as runtime:
            return keep_house(runtime)

    def spawn(self, *arguments):
        command = [sys.executable, "-m", "parcelflow.cli", *arguments]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    @property
    def project(self):
        return Project.find(installation=self.folder / "include/installation.yaml")

    @contextmanager
    def runtime(self):
        with self.project.open(resolve) as runtime:
            yield runtime


def content_of(lfn, size=1000):
    seed = lfn.encode(errors="surrogateescape")
    return (seed[::-1] * (size // len(seed) + 1))[:size]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result
