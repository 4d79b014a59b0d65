"""Proving, just before a removal, that the file lives on elsewhere."""

from parcelflow.backends.builtin.attempt import Attempt, wrong_checksum
from parcelflow.backends.builtin.lease import Lease
from parcelflow.model.errors import StorageError
from parcelflow.model.files import Stat
from parcelflow.storage.storages import Storages


def survivors(attempt: Attempt) -> list[str]:
    """The copies that a removal relies on. One that names none still may not take the last."""
    others = [se for se in attempt.file.good if se not in attempt.step.targets]
    return list(attempt.step.relies_on) or others[:1]


def verify(attempt: Attempt, storages: Storages) -> dict[str, Stat | None]:
    """Raise unless the survivors, and the copies to be removed, are all the same good file.

    Returns how each copy to be removed looked. None: it is gone already.
    """
    lfn, kept = attempt.file.lfn, survivors(attempt)
    victims = [se for se in attempt.step.targets if se in attempt.file.replicas]
    if not kept or not set(kept).isdisjoint(victims):
        raise StorageError(victims[0], f"the copy at {victims[0]} is the last good one", permanent=True)
    stats = {}
    for se in kept:
        if se not in attempt.file.good:
            raise StorageError(se, f"the removal relies on a copy at {se} that is not there", permanent=True)
        stats[se] = attempt.look(storages[se])
    stats |= {se: attempt.look(storages[se]) for se in victims if storages[se].look(lfn)}

    names = [stat.identity for stat in stats.values() if stat.identity]
    if len(set(names)) < len(names):
        raise StorageError(victims[0], f"copies at {', '.join(stats)} are names for one file", permanent=True)

    replicas, expected = attempt.file.replicas, attempt.file.checksum
    doubtful = [se for se, stat in stats.items() if not (replicas[se].verified and replicas[se].stamp == stat.stamp)]
    read = {se: storages[se].checksum(lfn) for se in doubtful}
    if expected is None and len({checksum for checksum, _ in read.values()}) > 1:
        cause = f"the copies at {', '.join(read)} differ, and no checksum says which is right"
        raise StorageError(victims[0], cause, permanent=True)
    for se, (checksum, stat) in read.items():
        attempt.see(se, stat, checksum)
        stats[se] = stat
        if expected is not None and checksum != expected:
            raise wrong_checksum(se, checksum, expected)
    return {se: stats.get(se) for se in victims}


def delete(lfn: str, se: str, verified: Stat | None, storages: Storages, lease: Lease) -> None:
    """Delete a replica, provided that it is as it was when verified, and that nobody has taken over."""
    if (current := storages[se].look(lfn)) is not None:
        if current != verified:
            raise StorageError(se, f"the file at {se} changed just before its removal")
        if not lease.certain:
            raise StorageError(se, "the worker stalled, and may have lost its lease")
        storages[se].delete(lfn)
