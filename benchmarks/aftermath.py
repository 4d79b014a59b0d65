"""On what `benchmarks.books` has left: `python -m benchmarks.aftermath DATABASE_URL FILES pages|archive`."""

import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from benchmarks.books import campaign, lfn, median_seconds, peak_megabytes
from parcelflow.core import lifecycle
from parcelflow.core.steps.close import close
from parcelflow.model.collector import collect_less_often
from parcelflow.model.statuses import Status


def pages(runtime, count):
    """Seconds to query and render every page once. Airflow's own login check is left out."""
    from parcelflow.web import overview, tab  # deferred: Airflow's memory must not count against `archive`

    request = SimpleNamespace(scope={"root_path": "/parcelflow"})
    visit = SimpleNamespace(request=request, runtime=runtime, may=lambda *_: True)
    views = [tab.summary, tab.quarantine, tab.requests, tab.receipt, tab.log, partial(tab.file, lfn=lfn(count // 2))]
    return {"seconds": median_seconds(lambda: [overview.overview(visit), *(view("t", visit) for view in views)])}


def archive(runtime, _count):
    while runtime.transformation("t").status is not Status.COMPLETED:
        close(runtime, "t")
    started = time.perf_counter()
    lifecycle.apply(runtime, "t", lifecycle.archive, "benchmark")
    while runtime.transformation("t").status is not Status.ARCHIVED:
        close(runtime, "t")
    return {"seconds": time.perf_counter() - started, "megabytes": peak_megabytes()}


if __name__ == "__main__":
    url, count, work = sys.argv[1], int(sys.argv[2]), {"pages": pages, "archive": archive}[sys.argv[3]]
    collect_less_often()
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(work(campaign(url, Path(folder), count, 100, waiting=False), count)))
