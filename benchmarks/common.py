"""Timing whole commands, and printing the figures."""

import os
import statistics
import subprocess
import sys
import time

PARCELFLOW = [sys.executable, "-m", "parcelflow.cli"]
REPEATS = 3


def timed(*command, **options):
    """Seconds, and peak megabytes."""
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6


def in_turn(*sides, repeats=REPEATS):
    """Each side's median, measured alternately so that the machine's moods hit them alike."""
    rounds = [[side() for side in sides] for _ in range(repeats)]
    return [statistics.median(figures) for figures in zip(*rounds, strict=True)]


def heading(title, *columns):
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
