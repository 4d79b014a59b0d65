"""Copying one file: one read of the source serves every target."""

from collections.abc import Callable, Collection

from zlib_ng import zlib_ng

from parcelflow.model.clock import Id
from parcelflow.model.errors import StorageError
from parcelflow.model.files import ReplicaState
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.base import Draft, Storage
from parcelflow.transfer.access import CheckedStorages
from parcelflow.transfer.attempt import Attempt, refusal

SetAside = Callable[[str, Storage], None]
"""Moves the corrupt copy of an LFN out of the way."""


def sources(attempt: Attempt, storages: CheckedStorages) -> list[str]:
    """Return the sources, best first: the one named, then trusted ones, then those on disk, then at a target's site."""
    operation, replicas, elements = attempt.operation, attempt.file.replicas, storages.elements
    sites = {elements[target].site for target in operation.targets} - {None}
    usable = [
        se
        for se, replica in replicas.items()
        if storages.allows(se, "read") and replica.state is not ReplicaState.REMOVING
        if replica.state is ReplicaState.GOOD or se not in operation.targets
    ]
    return sorted(
        usable,
        key=lambda se: (
            se != operation.source,
            replicas[se].state is not ReplicaState.GOOD,
            elements[se].tape,
            elements[se].site not in sites,
            se,
        ),
    )


def copy(attempt: Attempt, storages: CheckedStorages, origins: list[str], lease: Id, set_aside: SetAside) -> None:
    """Copy the file to its targets.

    One that fails stops no other, and a bad source is flagged and the next one tried.
    """
    file = attempt.file
    attempt.require_as_packed(attempt.operation.targets[0])
    empty, occupied = _targets(attempt, storages)
    corrupt = [se for se in occupied if needs_replacing(attempt, storages[se])]

    def make_room(se: str) -> None:
        if se in corrupt:
            set_aside(file.lfn, storages[se])
            attempt.see(se, None)

    def stream(source: Storage) -> None:
        drafts = {se: storages[se].draft(file.lfn, lease, file.size) for se in (*empty, *corrupt)}
        _stream(attempt, source, drafts, make_room)

    must_read = empty or corrupt or (occupied and file.checksum is None)
    if not must_read or _from_any(attempt, storages, origins, stream):
        _adopt_all(attempt, storages, [se for se in occupied if se not in corrupt])


def adopt_landed(attempt: Attempt, storages: CheckedStorages) -> None:
    """Take on the whole copies that a dead worker made and did not register. Nothing is written."""

    def read(source: Storage) -> None:
        _stream(attempt, source, {}, lambda _: None)

    occupied = _targets(attempt, storages)[1]
    if occupied and (
        attempt.file.checksum is not None or _from_any(attempt, storages, sources(attempt, storages), read)
    ):
        _adopt_all(attempt, storages, occupied)


def needs_replacing(attempt: Attempt, target: Storage) -> bool:
    """Say whether the file at `target` is a copy of ours that is known to be corrupt, and still is."""

    def is_corrupt() -> bool:
        replica = attempt.file.replicas.get(target.name)
        return replica is not None and replica.state is ReplicaState.CORRUPT

    if is_corrupt():
        stat, checksum = target.look(attempt.file.lfn), None
        if stat and stat.size == attempt.file.size and attempt.file.checksum is not None:
            checksum, stat = target.checksum(attempt.file.lfn)
        attempt.see(target.name, stat, checksum)
    return is_corrupt()


def _targets(attempt: Attempt, storages: CheckedStorages) -> tuple[list[str], list[str]]:
    """Split the targets that lack a good copy into those with nothing under the name, and those with something."""
    empty, occupied = list[str](), list[str]()
    for se in attempt.operation.targets:
        if se not in attempt.file.good:
            with attempt.catching():
                (occupied if storages[se].look(attempt.file.lfn) else empty).append(se)
    return empty, occupied


def _from_any(attempt: Attempt, storages: CheckedStorages, origins: list[str], read: Callable[[Storage], None]) -> bool:
    """Call `read` on each of `origins` until one works, and say whether any did."""
    errors = []
    for source in origins:
        try:
            read(storages[source])
            return True
        except StorageError as error:
            errors.append(error)
            if source == attempt.operation.source and not error.permanent:
                errors = [error]  # the route was chosen for a reason, so it is worth waiting for
                break
    attempt.errors += errors or [refusal(attempt.operation.targets[0], Why.NO_SOURCE)]
    return False


def _adopt_all(attempt: Attempt, storages: CheckedStorages, ses: Collection[str]) -> None:
    for se in ses:
        with attempt.catching():
            adopt(attempt, storages[se])


def _stream(attempt: Attempt, source: Storage, drafts: dict[str, Draft], make_room: Callable[[str], None]) -> None:
    """Stream the file into the drafts. The source's faults are raised, and the targets' go to `attempt.errors`."""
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
            raise source.error(Why.CHANGING)
        attempt.see(source.name, before, checksum)
        if file.checksum is not None and checksum != file.checksum:
            raise refusal(source.name, Why.OTHER_BYTES, found=checksum, expected=file.checksum)

        attempt.require_as_packed(source.name)
        for se, draft in writing.items():
            try:
                draft.modified = before.modified
                make_room(se)  # only now is it certain that there are good bytes to put there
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
        if se in file.replicas:
            attempt.see(se, stat, checksum)
        raise refusal(se, Why.NAME_TAKEN)
    attempt.see(se, stat, checksum)
    attempt.landed.append(se)
