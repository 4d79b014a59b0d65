"""Gathering what a packer decides on, in the order that keeps it true."""

from collections.abc import Mapping, Sequence
from functools import cache, partial

from parcelflow.contracts.feeder import Feeder
from parcelflow.contracts.packer import Batch, Delay, Reject, Space
from parcelflow.database import bundles, counters
from parcelflow.database import inputs as pool
from parcelflow.database.tx import Tx
from parcelflow.model.checksums import Checksums
from parcelflow.model.clock import Id
from parcelflow.model.elements import Element
from parcelflow.model.files import File
from parcelflow.model.lfn import is_shown, lfn_problem
from parcelflow.model.reason_codes import Why
from parcelflow.model.records import Delta, Input
from parcelflow.model.statuses import LIVE_PARCELS, InputStatus, ParcelStatus
from parcelflow.protocols.base import Storage
from parcelflow.replicas import policies
from parcelflow.runtime import Runtime
from parcelflow.runtime.context import RuntimeContext
from parcelflow.versions import steps as versions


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
            reported = self.reported(se)
            spare = self._runtime.db.read(bundles.stored, se)
            used = self._runtime.catalogue.usage(se).bytes + spare.spare_bytes if element.capacity is not None else 0
            moving = self.in_flight.get(se, Delta())
            self._spaces[se] = Space(
                moving.bytes_added,
                *free_and_total(element, used, reported),
                moving.bytes_freed + spare.freed_bytes,
                used,
            )
        return self._spaces[se]

    def reported(self, se: str) -> tuple[int, int] | None:
        """Return the free and the total space that the storage itself reports, if it does."""
        storages = self._runtime.storages
        return storages.in_time(se, self._reported, self._timeout) if storages.elements[se].url else None

    def _reported(self, storage: Storage) -> tuple[int, int] | None:
        # One reading per volume, or a stranger's write would decide between elements that share it.
        if (volume := storage.volume) not in self._volumes:
            self._volumes[volume] = storage.space()
        return self._volumes[volume]


def free_and_total(element: Element, used: int, reported: tuple[int, int] | None) -> tuple[int | None, int | None]:
    """Return the lesser of what the storage reports and what its `capacity` leaves."""
    limits = [reported] if reported else []
    limits += [(element.capacity - used, element.capacity)] if element.capacity is not None else []
    return min((free for free, _ in limits), default=None), min((total for _, total in limits), default=None)


def deselected(context: RuntimeContext, feeder: Feeder, inputs: Sequence[Input]) -> list[Input]:
    """Return the inputs whose files are no longer the feeder's own. Nothing more may be done to those."""
    if not feeder.is_selective:
        return []
    selected = feeder.selected(context, {input_.lfn for input_ in inputs})
    return [input_ for input_ in inputs if input_.lfn not in selected and not is_shown(input_.lfn)]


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
        elif input_.lfn in files and files[input_.lfn].checksums.contradicts(input_.checksums):
            rejected.append(Reject([input_], Why.OTHER_CHECKSUM()))
        elif input_.checksums and not _checkable(runtime, input_.checksums):
            rejected.append(Reject([input_], Why.UNCHECKED_DIGEST()))
        else:
            usable.append(input_)
    return usable, rejected


def _checkable(runtime: Runtime, listed: Checksums) -> Checksums:
    return listed if runtime.installation.backend.checks_before_removing else Checksums(listed.adler32)


def hold_markers(tx: Tx, tid: Id, feeder: Feeder, some: Sequence[Input]) -> list[Delay]:
    """Return delays for the markers whose files are not all finished."""
    markers = ((input_, name) for input_ in some if (name := feeder.vouches_for(input_.lfn)))
    early = [input_ for input_, name in markers if pool.any_unfinished(tx, tid, name, besides=input_.lfn)]
    return [Delay(early, Why.MARKER_LAST())] if early else []


def gather(runtime: Runtime, context: RuntimeContext, inputs: Sequence[Input], files: Mapping[str, File]) -> Batch:
    """Build the packer's batch. A checksum that only the feeder knows goes into it, so that the backend checks it."""
    transformation, meter = context.transformation, SpaceMeter(runtime)
    listed = {
        i.lfn: files[i.lfn].as_listed(_checkable(runtime, i.checksums))
        for i in inputs
        if i.checksums and i.lfn in files
    }
    census = runtime.db.read(counters.census, transformation.id)
    needs = cache(partial(policies.needs_of_others, runtime, transformation.id, files.keys()))
    return Batch(
        context=context,
        inputs=inputs,
        files={**files, **listed},
        in_flight=meter.traffic.by_se(LIVE_PARCELS, transformation.id),
        done=meter.traffic.by_se([ParcelStatus.DONE], transformation.id),
        waiting=census.bound_for,
        space=meter,
        feeder_on=transformation.feeder.on,
        flush=transformation.flush,
        needs=lambda lfn: needs().get(lfn, ()),
        unpacked=census.inputs(InputStatus.UNASSIGNED),
        waiting_for=lambda reason: census.waiting_for(reason.key),
        blocked=versions.held_names(runtime, context, files),
    )
