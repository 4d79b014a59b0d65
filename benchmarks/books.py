"""parcelflow's bookkeeping alone: `python -m benchmarks.books DATABASE_URL FILES FILES_PER_PARCEL [OPTION]`.

The feeder, the packer and the database are the real ones. The backend only acknowledges, and its catalogue is computed.
With the option `waiting`, no input can move. With `no-receipts`, none are written.
"""

import json
import resource
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar

import sqlalchemy as sa

from parcelflow.airflow.outside import resolve
from parcelflow.config.definition import Definition
from parcelflow.config.installation import Installation
from parcelflow.contracts.backend import Accepted, Backend, BackendSettings, Outcome, Progress
from parcelflow.contracts.catalogue import Catalogue
from parcelflow.contracts.request import achieved, lfns_of
from parcelflow.core import recount
from parcelflow.database import migrate, urls
from parcelflow.model import clock
from parcelflow.model.batching import BATCH, batched, collect_less_often
from parcelflow.model.files import File, Replica
from parcelflow.model.records import Amount
from parcelflow.protocols.storages import Storages
from parcelflow.receipts.writing import Chunk
from parcelflow.runtime import Runtime
from parcelflow.service.campaigns.status import status
from parcelflow.service.project import INSTALLATION
from parcelflow.service.running import cycle
from parcelflow.staging import queries

CREATED, AT_BUFFER = datetime(2026, 1, 1, tzinfo=UTC), {"BUFFER": Replica()}
MOVED = File("", 5 * 10**9, 1, CREATED, {"TAPE": Replica(), "A": Replica()})


def lfn(number):
    return f"/exp/raw/{number // 1000:06}/{number:010}.raw"


class Computed(Catalogue):
    registers_sightings = False

    def __init__(self, count):
        self.count = count

    def files(self, lfns):
        return {name: File(name, 5 * 10**9, 1, CREATED, AT_BUFFER) for name in lfns}

    def find(self, under, at=(), metadata=None, after=""):
        start = int(after[-14:-4]) + 1 if after else 0
        return (list(self.files(map(lfn, numbers)).values()) for numbers in batched(range(start, self.count)))

    def usage(self, se, lfn_prefix="/"):
        return Amount()

    def record(self, sightings):
        assert not sightings

    unregister = None


class Acknowledging(Backend):
    submit_batch = BATCH
    find = cancel = None

    def submit(self, requests):
        return {parcel.id: Accepted() for parcel in requests}

    def progress(self, parcels):
        return {parcel.id: Progress.FINISHED for parcel in parcels}

    def outcomes(self, requests):
        now, outcomes = clock.now(), {}
        for parcel, request in requests.items():
            files = dict.fromkeys(lfns_of(request), MOVED)
            done, effects = achieved(request, files, now, succeeded=True)
            outcomes[parcel.id] = Outcome(done, effects=effects, files=files, ended=now)
        return outcomes


class AcknowledgingSettings(BackendSettings):
    checks_before_removing: ClassVar[bool] = True

    def open(self, resources, catalogue):
        return Acknowledging()


def campaign(url, folder, count, per_parcel, waiting):
    storage = {"BUFFER": {}, "TAPE": {"write": not waiting}, "A": {}, "B": {}}
    installation = Installation.model_validate({"backend": {"type": "dirac"}, "storage": storage})
    installation = installation.model_copy(update={"backend": AcknowledgingSettings(type="benchmark")})
    body = {
        "finalize": [],  # the computed catalogue learns of no copies
        "feeder": {"type": "catalogue", "descriptor": {"run": r"/raw/(\d+)/"}},
        "packer": {
            "type": "place",
            "group_by": "run",
            "copy": [{"to": "TAPE"}, {"to": ["A", "B"], "pick": {"share": {"A": 70, "B": 30}, "by": "bytes"}}],
            "free": {"from": "BUFFER", "keep": {"in": "TAPE"}},
            "parcel": {"files": per_parcel},
        },
    }
    db = urls.from_url(url, folder)
    migrate.upgrade(db)
    definition = Definition.model_validate(body, context=installation.scope(None))
    definitions = SimpleNamespace(files={}, load=lambda _: definition)
    storages = Storages(installation.storage, folder, None)
    opened = db, storages, Acknowledging(), Computed(count), queries, definitions
    return Runtime(folder, folder / INSTALLATION, installation, resolve, *opened)


def time_in_server(engine):
    """A cell that sums the time of statements, from sending one until its rows have arrived."""
    total = [0.0]

    def add(sign):
        return lambda *_: total.__setitem__(0, total[0] + sign * time.perf_counter())

    sa.event.listen(engine, "before_cursor_execute", add(-1))
    sa.event.listen(engine, "after_cursor_execute", add(+1))
    return total


def time_in_receipts():
    """A cell that sums the time spent on building and storing receipts."""
    total = [0.0]

    def timed(method):
        def call(*arguments, **options):
            total[0] -= time.perf_counter()
            method(*arguments, **options)
            total[0] += time.perf_counter()

        return call

    Chunk.__init__, Chunk.add, Chunk.save = map(timed, (Chunk.__init__, Chunk.add, Chunk.save))
    return total


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def median_seconds(work):
    times = []
    for _ in range(7):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def measure(url, count, per_parcel, waiting=False):
    collect_less_often()
    with tempfile.TemporaryDirectory() as folder:
        runtime = campaign(url, Path(folder), count, per_parcel, waiting)
        in_server, in_receipts = time_in_server(runtime.db.engine), time_in_receipts()
        seconds = dict.fromkeys(("feed", "pack", "dispatch", "poll"), 0.0)

        def one_cycle():
            busy, started = False, time.perf_counter()
            for step, result in zip(seconds, cycle.run_steps(runtime, "t", list(seconds)), strict=True):
                seconds[step] += time.perf_counter() - started
                busy, started = busy or result.made_progress, time.perf_counter()
            return busy or runtime.transformation("t").has_work

        while one_cycle():
            pass
        assert status(runtime, "t").inputs == {"Unassigned" if waiting else "Processed": count}
        figures = {"seconds": sum(seconds.values()), "steps": dict(seconds), "server": in_server[0]}
        figures |= {"receipts": in_receipts[0], "megabytes": peak_megabytes()}
        while recount.fold(runtime, clock.Timer(60)):
            pass
        return figures | {"cycle": median_seconds(one_cycle), "status": median_seconds(lambda: status(runtime, "t"))}


if __name__ == "__main__":
    if "no-receipts" in sys.argv:
        Chunk.add = Chunk.save = lambda *_, **__: None
    print(json.dumps(measure(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), "waiting" in sys.argv)))
