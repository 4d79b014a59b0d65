"""Timing whole commands, and printing the figures."""

import os
import statistics
import subprocess
import sys
import time

PARCELFLOW = [sys.executable, "-m", "parcelflow.cli"]
REPEATS = int(os.environ.get("BENCHMARK_REPEATS", 3))


def timed(*command, code=0, **options):
    """Seconds, and peak megabytes."""
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == code, command
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6


def runs_in_turn(*sides, repeats=REPEATS):
    """Each side's results, measured alternately so that the machine's moods hit them alike."""
    return zip(*([side() for side in sides] for _ in range(repeats)), strict=True)


def in_turn(*sides, repeats=REPEATS):
    """Each side's median."""
    return list(map(statistics.median, runs_in_turn(*sides, repeats=repeats)))


def write_files(world, count, size):
    block = os.urandom(min(size, 1 << 20))
    for number in range(count):
        path = world.path("BUFFER", f"/exp/{number // 500}/{number}.raw")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            for start in range(0, size, len(block)):
                file.write(block[: size - start])


def heading(title, *columns):
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
