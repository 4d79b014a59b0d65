"""The catalogue against one storage element. Only reads."""

from collections.abc import Iterable, Iterator
from enum import StrEnum

from parcelflow.engine.runtime import Runtime
from parcelflow.model.batching import batched
from parcelflow.model.files import File, ReplicaState, Stat
from parcelflow.model.lfn import as_stored
from parcelflow.storage.base import Storage
from parcelflow.store import claims


class Fault(StrEnum):
    LOST = "lost"
    CORRUPT = "corrupt"
    UNCATALOGUED = "uncatalogued"


def compare(runtime: Runtime, se: str, *, read_all: bool) -> Iterator[tuple[Fault, str]]:
    """Files that a live parcel has are passed over, and each suspect is looked at again, so work may go on."""
    storage, catalogue = runtime.storages[se], runtime.backend.catalogue
    under = storage.element.lfn_prefix
    for listing in batched(storage.walk(under)):
        files = catalogue.files([as_stored(lfn) for lfn, _ in listing])
        suspects = [lfn for lfn, stat in listing if _fault(storage, lfn, files.get(lfn), stat, read_all)]
        yield from _confirmed(runtime, storage, suspects, read_all)
    for listed in catalogue.find(under, [se]):
        yield from _confirmed(runtime, storage, [file.lfn for file in listed if not storage.look(file.lfn)], read_all)


def _confirmed(
    runtime: Runtime, storage: Storage, suspects: Iterable[str], read_all: bool
) -> Iterator[tuple[Fault, str]]:
    names = {as_stored(lfn): lfn for lfn in suspects}
    busy = runtime.db.read(claims.on, names)
    files = runtime.backend.catalogue.files(names)
    for name, lfn in names.items():
        if name not in busy and (fault := _fault(storage, lfn, files.get(lfn), storage.look(lfn), read_all)):
            yield fault, name


def _fault(storage: Storage, lfn: str, file: File | None, stat: Stat | None, read_all: bool) -> Fault | None:
    replica = file.replicas.get(storage.name) if file else None
    if not stat:
        return Fault.LOST if replica and replica.state is not ReplicaState.REMOVING else None
    if not (file and replica):
        return Fault.UNCATALOGUED
    if stat.size != file.size:
        return Fault.CORRUPT
    if file.checksum is None:
        rewritten = replica.modified not in (None, stat.modified) or replica.state is ReplicaState.CORRUPT
        return Fault.CORRUPT if rewritten else None
    # A catalogue that keeps no stamps cannot tell a changed file, and reading them all must be asked for.
    changed = replica.stamp is not None and not (replica.verified and replica.stamp == stat.stamp)
    return Fault.CORRUPT if (read_all or changed) and storage.checksum(lfn)[0] != file.checksum else None
