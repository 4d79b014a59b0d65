"""Gathering what a packer decides on, in the order that keeps it true."""

from collections.abc import Mapping, Sequence

from parcelflow.contracts.feeder import Feeder
from parcelflow.contracts.packer import Batch, Reject, Space
from parcelflow.core.context import RuntimeContext
from parcelflow.core.runtime import Runtime
from parcelflow.database import counters
from parcelflow.model.files import File
from parcelflow.model.lfn import lfn_problem
from parcelflow.model.reason_codes import Why
from parcelflow.model.records import Delta, Input
from parcelflow.model.statuses import LIVE_PARCELS, ParcelStatus
from parcelflow.protocols.base import Storage


class SpaceMeter:
    """Measures storage elements on demand, each once.

    The counters are read first and the free space second: a parcel that lands in between is then
    counted twice, which is safe, rather than not at all.
    """

    def __init__(self, runtime: Runtime, timeout: float | None = None) -> None:
        self._runtime, self._timeout = runtime, timeout
        self.traffic = runtime.db.read(counters.traffic)
        self.in_flight = self.traffic.by_se(LIVE_PARCELS)
        self._spaces: dict[str, Space] = {}
        self._volumes: dict[object, tuple[int, int] | None] = {}

    def __call__(self, se: str) -> Space:
        if se not in self._spaces:
            element = self._runtime.installation.storage[se]
            limits = [self._runtime.storages.in_time(se, self._reported, self._timeout)] if element.url else []
            if element.capacity is not None:
                used = self._runtime.catalogue.usage(se).bytes
                limits.append((element.capacity - used, element.capacity))
            known = [limit for limit in limits if limit]
            free, total = map(min, zip(*known, strict=True)) if known else (None, None)
            moving = self.in_flight.get(se, Delta())
            self._spaces[se] = Space(moving.bytes_added, free, total, moving.bytes_freed)
        return self._spaces[se]

    def _reported(self, storage: Storage) -> tuple[int, int] | None:
        # One reading per volume, or a stranger's write would decide between elements that share it.
        if (volume := storage.volume) not in self._volumes:
            self._volumes[volume] = storage.space()
        return self._volumes[volume]


def screen(
    runtime: Runtime, feeder: Feeder, inputs: Sequence[Input], files: Mapping[str, File]
) -> tuple[list[Input], list[Reject]]:
    """Return the inputs that a packer may be given, and rejections for the rest."""
    usable, rejected = [], []
    for input_ in inputs:
        if problem := lfn_problem(input_.lfn) or runtime.backend.lfn_problem(input_.lfn):
            rejected.append(Reject([input_], problem))
        elif not feeder.wants(input_.lfn):
            rejected.append(Reject([input_], Why.NOW_EXCLUDED()))
        elif (
            input_.checksum is not None
            and (file := files.get(input_.lfn))
            and file.checksum not in (None, input_.checksum)
        ):
            rejected.append(Reject([input_], Why.OTHER_CHECKSUM()))
        else:
            usable.append(input_)
    return usable, rejected


def gather(runtime: Runtime, context: RuntimeContext, inputs: Sequence[Input], files: Mapping[str, File]) -> Batch:
    """Build the packer's batch. A checksum that only the feeder knows goes into it, so that the backend checks it."""
    transformation, meter = context.transformation, SpaceMeter(runtime)
    listed = {
        i.lfn: files[i.lfn]._replace(checksum=i.checksum) for i in inputs if i.checksum is not None and i.lfn in files
    }
    return Batch(
        context=context,
        inputs=inputs,
        files={**files, **listed},
        in_flight=meter.traffic.by_se(LIVE_PARCELS, transformation.id),
        done=meter.traffic.by_se([ParcelStatus.DONE], transformation.id),
        waiting=runtime.db.read(counters.census, transformation.id).bound_for,
        space=meter,
        feeder_on=transformation.feeder.on,
        flush=transformation.flush,
    )
