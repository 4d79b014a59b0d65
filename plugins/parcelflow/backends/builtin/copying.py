"""Copying one file: one read of the source serves every target."""

from collections.abc import Collection

from zlib_ng import zlib_ng

from parcelflow.backends.builtin.attempt import Attempt, wrong_checksum
from parcelflow.model.clock import Id
from parcelflow.model.errors import StorageError
from parcelflow.model.files import ReplicaState
from parcelflow.storage.base import Draft, Storage
from parcelflow.storage.storages import Storages


def sources(attempt: Attempt, storages: Storages, closed: Collection[str]) -> list[str]:
    """Best first: the one named, then trusted, then on disk, then at a target's site."""
    step, replicas, elements = attempt.step, attempt.file.replicas, storages.elements
    sites = {elements[target].site for target in step.targets} - {None}
    usable = [
        se
        for se, replica in replicas.items()
        if se in elements and se not in closed and replica.state is not ReplicaState.REMOVING
        if replica.state is ReplicaState.GOOD or se not in step.targets
    ]
    return sorted(
        usable,
        key=lambda se: (
            se != step.source,
            replicas[se].state is not ReplicaState.GOOD,
            elements[se].tape,
            elements[se].site not in sites,
            se,
        ),
    )


def copy(attempt: Attempt, storages: Storages, origins: list[str], lease: Id) -> None:
    """A target that fails does not stop the others, and a bad source is flagged and the next one tried."""
    lfn, drafts, occupied = attempt.file.lfn, list[str](), list[str]()
    for se in attempt.step.targets:
        if se not in attempt.file.good:
            with attempt.catching():
                (occupied if storages[se].look(lfn) else drafts).append(se)

    if drafts or (occupied and attempt.file.checksum is None):
        bad_sources = []
        for source in origins:
            try:
                _stream(
                    attempt, storages[source], {se: storages[se].draft(lfn, lease, attempt.file.size) for se in drafts}
                )
                break
            except StorageError as error:
                bad_sources.append(error)
                if source == attempt.step.source and not error.permanent:
                    attempt.errors.append(error)  # the route was chosen for a reason, so it is worth waiting for
                    return
        else:
            attempt.errors += bad_sources or [
                StorageError(attempt.step.targets[0], "no copy can be read", permanent=True)
            ]
            return
    for se in occupied:
        with attempt.catching():
            adopt(attempt, storages[se])


def _stream(attempt: Attempt, source: Storage, drafts: dict[str, Draft]) -> None:
    """Raises for the source's faults. The targets' go to `attempt.errors`."""
    file, writing, errors, checksum, size = attempt.file, dict(drafts), [], 1, 0
    try:
        before = attempt.look(source)
        for block in source.read(file.lfn):
            checksum, size = zlib_ng.adler32(block, checksum), size + len(block)
            if size > file.size:
                break
            for se in list(writing):
                try:
                    writing[se].write(block)
                except StorageError as error:
                    errors.append(error)
                    del writing[se]
            if drafts and not writing:
                attempt.errors += errors
                return
        if size != file.size or source.look(file.lfn) != before:
            raise StorageError(source.name, f"the file changed, or was cut short, while it was read at {source.name}")
        attempt.see(source.name, before, checksum)
        if file.checksum is not None and checksum != file.checksum:
            raise wrong_checksum(source.name, checksum, file.checksum)

        for se, draft in writing.items():
            try:
                attempt.see(se, draft.publish(checksum), checksum)
            except StorageError as error:
                errors.append(error)
            else:
                del drafts[se]
                attempt.landed.append(se)
                attempt.bytes_written += size
        attempt.errors += errors
    finally:
        for draft in drafts.values():
            draft.discard()


def adopt(attempt: Attempt, target: Storage) -> None:
    file, se = attempt.file, target.name
    checksum, stat = target.checksum(file.lfn)
    if (stat.size, checksum) != (file.size, file.checksum):
        detail = f"it has {stat.size:,} bytes and adler32 {checksum:08x}, and was left untouched"
        raise StorageError(se, f"a different file has this name at {se}", detail, permanent=True)
    attempt.see(se, stat, checksum)
    attempt.landed.append(se)
