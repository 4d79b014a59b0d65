"""One long campaign, while its workers are killed, its database crashes and its disks fill up."""

import errno
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from tests.guarantees.test_crashes import PACKER, assert_finished_exactly
from tests.killer import killing
from tests.servers import databases
from tests.transfer.test_processes import helpers_of, is_gone, run_with_helpers
from tests.world import content_of, wait_for

pytestmark = pytest.mark.chaos
KILLS = 200


@contextmanager
def small_disk(folder, size):
    folder.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def full(folder):
    with tempfile.TemporaryFile(dir=folder, buffering=0) as ballast:
        with pytest.raises(OSError, match=str(errno.ENOSPC)):  # noqa: PT012
            while True:
                ballast.write(bytes(1 << 20))
        yield


def kill_two_runs(world, seconds, meanwhile=lambda: None):
    """How many were still running. Those that had given up must have said why, in words."""
    runs = [world.spawn("run", "t") for _ in range(2)]
    time.sleep(seconds)
    meanwhile()
    for run in runs:
        run.kill()
        assert "Traceback" not in (output := run.communicate()[0]), output
    return sum(run.returncode == -signal.SIGKILL for run in runs)


def crash(server):
    server.process.kill()
    server.process.wait()
    server.start()
    time.sleep(1)  # for the runs to reconnect


@pytest.mark.parametrize("kind", ["sqlite", "mariadb"])
def test_a_campaign_survives_kills_crashes_and_full_disks(world, monkeypatch, kind):
    generator, suffered, lfns = random.Random(0), Counter(), []
    with ExitStack() as stack:
        tape = stack.enter_context(small_disk(world.root("TAPE"), "64m"))
        faults = ["kill at any time"] * 4 + ["kill at a commit"] * 4 + ["full storage", "full database"]
        if kind == "sqlite":
            books = stack.enter_context(small_disk(world.folder / ".parcelflow", "128m"))
        else:
            books = stack.enter_context(small_disk(Path(stack.enter_context(tempfile.TemporaryDirectory())), "512m"))
            database = stack.enter_context(databases.running(kind, books))
            monkeypatch.setenv("PARCELFLOW_DATABASE_URL", database.new_database())
            stack.callback(monkeypatch.delenv, "PARCELFLOW_DATABASE_URL")
            faults.append("database crash")
        world.cli("db", "upgrade")
        world.configure(backend={"lease": "1h", "retry_delay": "0s"})
        world.define("t", "{type: scan, at: BUFFER, min_age: 0s, watch: true}", PACKER.replace("8 kB", "40 kB"))
        killed_at = stack.enter_context(killing("run", "t"))

        while suffered["SIGKILLs"] < KILLS:
            if len(world.held("BUFFER")) < 150:
                lfns += world.fill(150, directory=f"raw/{len(lfns):06}")
            suffered[fault := generator.choice(faults)] += 1
            seconds = generator.uniform(0.8, 2)
            if fault == "kill at a commit":
                suffered["SIGKILLs"] += killed_at(generator.randrange(10, 300))
            elif fault == "kill at any time":
                suffered["SIGKILLs"] += kill_two_runs(world, seconds)
            elif fault == "database crash":
                suffered["SIGKILLs"] += kill_two_runs(world, seconds, lambda: crash(database.server))
            else:
                with full(tape if fault == "full storage" else books):
                    suffered["SIGKILLs"] += kill_two_runs(world, 2 + seconds)
            world.cli("check")
            for lfn in lfns:
                assert {world.path(se, lfn).read_bytes() for se in world.where(lfn)} == {content_of(lfn)}

        world.run("t")
        world.cli("drain", "t")
        assert_finished_exactly(world, lfns)
        world.cli("check")
        world.cli("check", "--storage", "--checksums")
        print(f"\n{kind}: {len(lfns):,} files through {dict(suffered)}")


def test_a_campaign_survives_kills_of_a_worker_and_of_its_helpers(world):
    generator, suffered, lfns = random.Random(0), Counter(), []
    world.configure(backend={"lease": "1h", "retry_delay": "0s", "processes": 3})
    world.define("t", "{type: scan, at: BUFFER, min_age: 0s, watch: true}")
    while suffered.total() < 20:
        if len(world.held("BUFFER")) < 4000:
            lfns += world.fill(3000, directory=f"raw/{len(lfns):06}", size=20)
            continue
        worker = psutil.Process((run := run_with_helpers("t")).pid)
        helpers = wait_for(partial(helpers_of, worker))
        time.sleep(generator.uniform(1, 3))
        for victim in generator.sample([worker, helpers[0]], 2):
            suffered["worker" if victim is worker else "helper"] += not is_gone(victim)
            with suppress(psutil.NoSuchProcess):
                victim.kill()
            time.sleep(generator.uniform(0, 0.5))
        assert "Traceback" not in (output := run.communicate()[0]), output  # which waits for every helper too
        assert set(lfns) <= {*world.held("BUFFER"), *world.held("A")}
    world.run("t")
    assert (world.held("A"), world.held("BUFFER"), world.deltas("t")["A"][0]) == (lfns, [], len(lfns))
    assert all(world.path("A", lfn).read_bytes() == content_of(lfn, 20) for lfn in lfns)
    print(f"\n{len(lfns):,} files through {dict(suffered)}")
