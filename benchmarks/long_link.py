"""Whole runs over a link with 100 ms round trips, beside the usual tool for each protocol, tuned."""

import os
import shutil
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks.common import PARCELFLOW, heading, in_turn, row, timed, write_files
from tests.servers import storage_servers, xrootd_servers
from tests.servers.process import program
from tests.servers.relay import Relay
from tests.servers.storage_servers import CONDA
from tests.world import World

_TUNED_RCLONE = ["--transfers=64", "--checkers=64", "--multi-thread-streams=16", "--webdav-pacer-min-sleep=0"]
_TUNED_XRDCP = ["--parallel=64", "--streams=15"]
_SMALL, _GIB = 64 << 10, 1 << 30


def _environment(server):
    """S3's key, as both programs take it without Airflow."""
    if not (endpoint := server.writer.extra.get("endpoint_url")):
        return dict(os.environ)
    key = {"AWS_ACCESS_KEY_ID": server.writer.login, "AWS_SECRET_ACCESS_KEY": server.writer.password}
    kept = {name: value for name, value in os.environ.items() if name != "AWS_CA_BUNDLE"}
    return kept | key | {"AWS_ENDPOINT_URL": endpoint, "S3_ENDPOINT_URL": endpoint, "AWS_DEFAULT_REGION": "us-east-1"}


def rclone_copy(url, local, direction):
    host, _, path = url.partition("://")[2].partition("/")
    remote = f":webdav,url='http://{host}':{path}/exp"
    ends = (local / "exp", remote) if direction == "send" else (remote, local / "exp")
    return [program("rclone", CONDA), "--config=/dev/null", "-q", "copy", *ends, *_TUNED_RCLONE]


def _s5cmd(url, local, direction):
    ends = (f"{local}/exp/", f"{url}/exp/") if direction == "send" else (f"{url}/exp/*", f"{local}/exp/")
    return [program("s5cmd", CONDA), "--log=error", "cp", "--concurrency=16", *ends]


def _xrdcp(url, local, direction):
    ends = (local / "exp", f"{url}/") if direction == "send" else (f"{url}/exp", local)
    return [program("xrdcp", CONDA), "-s", "-r", "-p", "--cksum=adler32", *_TUNED_XRDCP, *ends]


def _bare(url, local, _direction):
    return [sys.executable, "-m", "benchmarks.bare_copy", url.replace("dav:", "http:"), local]


class _Trial:
    """Files are sent, and what parcelflow sent is fetched. Each measurement starts with nothing at its destination."""

    def __init__(self, folder, server, count, size):
        self.world, self.server, self.count, self.sent = World(folder), server, count, None
        write_files(self.world, count, size)

    def peer(self, command, direction):
        url, local = self._afresh(direction)
        seconds = timed(*command(url, local, direction), env=_environment(self.server))[0]
        return self._checked(direction, seconds + (timed("sync")[0] if direction == "fetch" else 0))

    def parcelflow(self, direction):
        world, (url, _), environment = self.world, self._afresh(direction), _environment(self.server)
        source, target = ("BUFFER", "A") if direction == "send" else ("A", "B")
        world.configure(A={"url": url})
        world.define("t", f"{{type: scan, at: {source}, min_age: 0s}}", f"{{type: place, copy: [{{to: {target}}}]}}")
        shutil.rmtree(world.folder / ".parcelflow", ignore_errors=True)
        with mock.patch.dict(os.environ, environment, clear=True), world.runtime() as runtime:
            runtime.storages["A"].create_root()
            for se in (source, target):
                runtime.open_storage(se)  # which gives it its id
        self.sent = url
        return self._checked(direction, timed(*PARCELFLOW, "run", "t", cwd=world.folder, env=environment)[0])

    def _afresh(self, direction):
        shutil.rmtree(self.world.path("B", "/exp"), ignore_errors=True)
        os.sync()
        is_sent = direction == "send"
        return (self.server.new_url(), self.world.root("BUFFER")) if is_sent else (self.sent, self.world.root("B"))

    def _checked(self, direction, seconds):
        assert direction == "send" or len(self.world.held("B")) == self.count
        return seconds


def _table(title, start, command, work, floor=None):
    heading(
        f"A long link: {title}",
        "work",
        f"{command.__name__.strip('_').removesuffix('_copy')}, s",
        "parcelflow, s",
        "ratio",
        "bare script, s",
    )
    with ExitStack() as stack:
        near = stack.enter_context(start(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        far = near.through(stack.enter_context(Relay(near.port, round_trip=0.1).running()))
        for label, (count, size) in work.items():
            trial = _Trial(Path(stack.enter_context(tempfile.TemporaryDirectory())), far, count, size)
            for direction in ("send", "fetch"):
                theirs, ours = in_turn(partial(trial.peer, command, direction), partial(trial.parcelflow, direction))
                bare = f"{trial.peer(floor, direction):.1f}" if floor and direction == "fetch" else ""
                row(f"{direction} {label}", f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.2f}", bare)


_MUCH = {"1 of 64 KiB": (1, _SMALL), "8,000 of 64 KiB": (8000, _SMALL), "1 of 2 GiB": (1, 2 * _GIB)}
_LESS = {"2,000 of 64 KiB": (2000, _SMALL), "1 of 512 MiB": (1, _GIB // 2)}
webdav = partial(_table, "WebDAV", storage_servers.rclone_webdav, rclone_copy, _MUCH, _bare)
s3 = partial(_table, "S3", storage_servers.s3, _s5cmd, _LESS)
xrootd = partial(_table, "XRootD", xrootd_servers.xrootd, _xrdcp, _LESS)
