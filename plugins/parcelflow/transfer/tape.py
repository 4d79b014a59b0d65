"""What a worker asks a tape system before it reads a copy, or relies on one. It never waits for tape itself."""

from parcelflow.model.files import Place
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.base import Storage
from parcelflow.transfer.attempt import Attempt, refusal


def is_online(attempt: Attempt, storage: Storage) -> bool:
    place = _locate(attempt, storage)
    return not place or place.is_online


def is_migrated(attempt: Attempt, storage: Storage) -> bool:
    """Say whether a removal may rely on the copy. Raises if the packer could have known that it may not."""
    listed = attempt.file.replicas[storage.name].place
    if not attempt.file.size or not (place := _locate(attempt, storage)) or place.is_on_tape:
        return True
    if listed is Place.DISK:
        raise refusal(storage.name, Why.MIGRATING)
    return False


def is_lost(attempt: Attempt, storage: Storage) -> bool:
    return storage.tape is not None and storage.tape.place(attempt.file.lfn) is Place.LOST


def place_of_new_copy(storage: Storage) -> Place | None:
    return Place.DISK if storage.tape else None


def _locate(attempt: Attempt, storage: Storage) -> Place | None:
    """Return the copy's place, and note it for the catalogue. None if the element has no tape system to ask."""
    if not storage.tape:
        return None
    se, lfn = storage.name, attempt.file.lfn
    if not (place := storage.tape.place(lfn)):
        raise storage.error(Why.NO_PLACE, outage=True)
    if place is not attempt.file.replicas[se].place:
        attempt.see(se, storage.look(lfn), place=place)
    if place is Place.LOST:
        raise refusal(se, Why.LOST_ON_TAPE)
    return place
