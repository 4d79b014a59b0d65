"""Archive what `benchmarks.books` has left: `python -m benchmarks.archiving DATABASE_URL FILES`."""

import json
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.books import campaign, peak_megabytes
from parcelflow.core import lifecycle
from parcelflow.core.steps.close import close
from parcelflow.model.batching import collect_less_often
from parcelflow.model.statuses import Status


def archive(runtime):
    while runtime.transformation("t").status is not Status.COMPLETED:
        close(runtime, "t")
    started = time.perf_counter()
    lifecycle.apply(runtime, "t", lifecycle.archive, "benchmark")
    while runtime.transformation("t").status is not Status.ARCHIVED:
        close(runtime, "t")
    return {"seconds": time.perf_counter() - started, "megabytes": peak_megabytes()}


if __name__ == "__main__":
    url, count = sys.argv[1], int(sys.argv[2])
    collect_less_often()
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(archive(campaign(url, Path(folder), count, 100, waiting=False))))
