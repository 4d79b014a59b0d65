"""Whole runs over a link with 100 ms round trips, beside the usual tool for each protocol."""

import os
import shutil
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.common import PARCELFLOW, heading, in_turn, row, timed, write_files
from tests.servers import storage_servers, xrootd_servers
from tests.servers.process import program
from tests.servers.relay import Relay
from tests.servers.storage_servers import CONDA
from tests.world import World

WORK = {
    "send 400 files of 64 KiB": ("send", 400, 64 << 10),
    "fetch 800 of them": ("fetch", 800, 64 << 10),
    "fetch one file of 1 GiB": ("fetch", 1, 1 << 30),
}
_TUNED_RCLONE = ["--transfers=64", "--checkers=64", "--multi-thread-streams=16", "--webdav-pacer-min-sleep=0"]
_PLAIN_XRDCP = ["--parallel=4"]  # as many as rclone takes by default
_TUNED_XRDCP = ["--parallel=64", "--streams=15"]


def _environment(server):
    """S3's key, as both programs take it without Airflow."""
    if not (endpoint := server.writer.extra.get("endpoint_url")):
        return dict(os.environ)
    key = {"AWS_ACCESS_KEY_ID": server.writer.login, "AWS_SECRET_ACCESS_KEY": server.writer.password}
    kept = {name: value for name, value in os.environ.items() if name != "AWS_CA_BUNDLE"}
    return kept | key | {"AWS_ENDPOINT_URL": endpoint, "AWS_DEFAULT_REGION": "us-east-1"}


def _rclone(server, url, local, direction, tuned):
    scheme, _, rest = url.partition("://")
    if scheme == "s3":
        remote = f":s3,provider=SeaweedFS,env_auth,endpoint='{server.writer.extra['endpoint_url']}':{rest}/exp"
    else:
        remote = f":webdav,url='http://{rest.partition('/')[0]}':{rest.partition('/')[2]}/exp"
    ends = (local / "exp", remote) if direction == "send" else (remote, local / "exp")
    return [program("rclone", CONDA), "--config=/dev/null", "-q", "copy", *ends, *(_TUNED_RCLONE if tuned else ())]


def _xrdcp(_server, url, local, direction, tuned):
    ends = (local / "exp", f"{url}/") if direction == "send" else (f"{url}/exp", local)
    return [
        program("xrdcp", CONDA),
        "-s",
        "-r",
        "-p",
        "--cksum=adler32",
        *(_TUNED_XRDCP if tuned else _PLAIN_XRDCP),
        *ends,
    ]


class _Trial:
    """One row of a table. Each measurement starts with nothing at its destination."""

    def __init__(self, folder, near, far, direction, count, size):
        self.world, self.far, self.direction, self.count = World(folder), far, direction, count
        write_files(self.world, count, size)
        self.url = near.new_url()
        if direction == "fetch":
            self._run(near, self.url, "BUFFER", "A")
            self.url = self.url.replace(f":{near.port}", f":{far.port}")

    def peer(self, command, tuned):
        url, local = self._afresh()
        seconds = timed(*command(self.far, url, local, self.direction, tuned), env=_environment(self.far))[0]
        return self._checked(seconds + (timed("sync")[0] if self.direction == "fetch" else 0))

    def parcelflow(self):
        url, _ = self._afresh()
        return self._checked(self._run(self.far, url, *(("BUFFER", "A") if self.direction == "send" else ("A", "B"))))

    def _run(self, server, url, source, target):
        world = self.world
        world.configure(A={"url": url})
        world.define("t", f"{{type: scan, at: {source}, min_age: 0s}}", f"{{type: place, copy: [{{to: {target}}}]}}")
        shutil.rmtree(world.folder / ".parcelflow", ignore_errors=True)
        for command in (["db", "upgrade"], ["doctor"]):
            timed(*PARCELFLOW, *command, cwd=world.folder, env=_environment(server))
        return timed(*PARCELFLOW, "run", "t", cwd=world.folder, env=_environment(server))[0]

    def _afresh(self):
        shutil.rmtree(self.world.path("B", "/exp"), ignore_errors=True)
        os.sync()
        return (
            (self.far.new_url(), self.world.root("BUFFER"))
            if self.direction == "send"
            else (self.url, self.world.root("B"))
        )

    def _checked(self, seconds):
        assert self.direction == "send" or len(self.world.held("B")) == self.count
        return seconds


def _table(title, start, peer, command):
    heading(title, "work", f"{peer}, s", f"{peer} tuned, s", "parcelflow, s", "times as fast as plain", "as tuned")
    with ExitStack() as stack:
        near = stack.enter_context(start(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        far = near.through(stack.enter_context(Relay(near.port, round_trip=0.1).running()))
        for label, work in WORK.items():
            with tempfile.TemporaryDirectory() as folder:
                trial = _Trial(Path(folder), near, far, *work)
                plain = trial.peer(command, False)  # once, because it is slow and its time is all round trips
                tuned, ours = in_turn(partial(trial.peer, command, True), trial.parcelflow)
            row(label, f"{plain:.1f}", f"{tuned:.1f}", f"{ours:.1f}", f"{plain / ours:.2f}", f"{tuned / ours:.2f}")


webdav = partial(_table, "A long link: WebDAV", storage_servers.rclone_webdav, "rclone", _rclone)
s3 = partial(_table, "A long link: S3", storage_servers.s3, "rclone", _rclone)
xrootd = partial(_table, "A long link: XRootD", xrootd_servers.xrootd, "xrdcp", _xrdcp)
