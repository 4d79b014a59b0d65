"""Proving, just before a removal, that the file lives on elsewhere."""

from collections.abc import Mapping

from parcelflow.model.errors import StorageError
from parcelflow.model.files import DAMAGED, Stat
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.base import Storage
from parcelflow.transfer import tape
from parcelflow.transfer.access import CheckedStorages
from parcelflow.transfer.attempt import Attempt, refusal
from parcelflow.transfer.lease import Lease


def relied_on(attempt: Attempt) -> list[str]:
    """Return the copies that a removal relies on. A removal that names none still may not take the last copy."""
    others = [se for se in attempt.file.good if se not in attempt.operation.targets]
    return list(attempt.operation.relies_on) or others[:1]


def verify(attempt: Attempt, storages: CheckedStorages) -> dict[str, Stat | None] | None:
    """Raise unless the survivors, and the copies to be removed, are all the same good file.

    Returns how each copy to be removed looked. None: it is gone already. If a survivor turns out not to be on
    tape yet, the attempt is put off and nothing is returned.
    """
    lfn, relies_on = attempt.file.lfn, relied_on(attempt)
    to_remove = [se for se in attempt.operation.targets if se in attempt.file.replicas]
    if not relies_on or not set(relies_on).isdisjoint(to_remove):
        raise refusal(to_remove[0], Why.LAST_COPY)
    stats = {}
    for se in relies_on:
        if se not in attempt.file.good:
            raise refusal(se, Why.SURVIVOR_ABSENT)
        stats[se] = attempt.look(storages[se])
        if not tape.is_migrated(attempt, storages[se]):
            attempt.put_off = True
            return None
    present = {se: stat for se in to_remove if (stat := storages[se].look(lfn))}
    rejected = {se: stat for se, stat in present.items() if is_rejected(attempt, se, stat)}
    stats |= {se: attempt.look(storages[se]) for se in present if se not in rejected}

    names = [stat.identity for stat in stats.values() if stat.identity]
    if len(set(names)) < len(names):
        raise refusal(to_remove[0], Why.ONE_FILE, ses=list(stats))

    replicas = attempt.file.replicas
    unproven = [se for se, stat in stats.items() if not (replicas[se].verified and replicas[se].stamp == stat.stamp)]
    for se in () if _have_one_digest(attempt, stats, storages) else unproven:
        stats[se] = _read(attempt, storages[se])
    attempt.survivors = {se: stats[se] for se in relies_on}
    return {se: stats.get(se) or rejected.get(se) for se in to_remove}


def verify_all(attempt: Attempt, storages: CheckedStorages) -> dict[str, Stat | None]:
    """Raise unless each copy of a file that is to lose them all is the catalogued file, or was ruled corrupt."""
    lfn, listed = attempt.file.lfn, attempt.file.replicas
    stats = {se: storages[se].look(lfn) for se in listed}
    for se in attempt.file.conflicting:
        if not stats[se]:
            attempt.see(se, None)
    for se, stat in stats.items():
        if not stat or is_rejected(attempt, se, stat):
            continue
        untouched = listed[se].stamp == stat.stamp and listed[se].state not in DAMAGED
        if not untouched:
            attempt.look(storages[se])
        only_listed = attempt.file.checksum is None and attempt.operation.checksum
        if only_listed or (not untouched and attempt.file.checksum is not None):
            stats[se] = _read(attempt, storages[se])
        attempt.require_as_packed(se)
    return stats


def survivors_are_unchanged(attempt: Attempt, storages: CheckedStorages) -> bool:
    try:
        return all(storages[se].look(attempt.file.lfn) == stat for se, stat in attempt.survivors.items())
    except StorageError:
        return False


def is_rejected(attempt: Attempt, se: str, stat: Stat | None) -> bool:
    """Say whether this is a corrupt copy that a person has ruled on."""
    replica = attempt.file.replicas[se]
    return replica.is_rejected and stat is not None and replica.stamp == stat.stamp


def _have_one_digest(attempt: Attempt, stats: Mapping[str, Stat], storages: CheckedStorages) -> bool:
    """Say whether the servers' own digests prove the copies equal, and no checksum is known to compare them with."""
    stamps = {stamp for se, stat in stats.items() for stamp in (stat.stamp, attempt.file.replicas[se].stamp)}
    is_unknown = attempt.file.checksum is None and attempt.operation.checksum is None
    return is_unknown and len(stamps) == 1 and all(storages[se].stamp_is_digest for se in stats)


def _read(attempt: Attempt, storage: Storage) -> Stat:
    se, expected = storage.name, attempt.file.checksum
    checksum, stat = storage.checksum_without_recall(attempt.file.lfn, is_trusted=se in attempt.file.good)
    if checksum is None:  # it is only on tape, so its size and date stand in
        replica = attempt.file.replicas[se]
        as_listed = (stat.size, stat.modified) == (attempt.file.size, replica.modified)
        if not (as_listed and se in attempt.file.good) or replica.is_unseen:
            raise refusal(se, Why.UNPROVEN_ON_TAPE)
        return stat
    attempt.see(se, stat, checksum)
    attempt.require_as_packed(se)
    if expected is not None and checksum != expected:
        raise refusal(se, Why.OTHER_BYTES, found=checksum, expected=expected)
    return stat


def delete(attempt: Attempt, se: str, verified: Stat | None, storages: CheckedStorages, lease: Lease) -> None:
    """Delete a replica, provided that it is as it was when verified, and that nobody has taken over."""
    lfn = attempt.operation.lfn
    if (current := storages[se].look(lfn)) is not None:
        if current != verified:
            raise storages[se].error(Why.CHANGING)
        if not storages[se].delete_if(lfn, attempt.request.draft_id, lease.may_act):
            raise StorageError(se, Why.LEASE_LOST())
