"""What a copy's place on tape means for the work that needs the copy."""

from collections.abc import Mapping

from parcelflow.model.elements import Element
from parcelflow.model.files import File
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason

WAITS = {"migration": Why.MIGRATING, "recall": Why.RECALLING}
"""The reasons under which an input waits for tape. Any packer that gives the second has the file recalled."""

_CODES = {why.name for why in WAITS.values()}


def waits_for_tape(reason: Reason) -> bool:
    return reason.code in _CODES


def awaits_migration(file: File, se: str, elements: Mapping[str, Element]) -> bool:
    """Say whether the copy at `se`, which may be still to be made, is not known to be on tape though it should be.

    An empty file never waits, because tape systems do not write those.
    """
    place = file.replicas[se].place if se in file.replicas else None
    return elements[se].asks_tape and file.size > 0 and not (place and place.is_on_tape)


def needs_recall(file: File, se: str, elements: Mapping[str, Element]) -> bool:
    """Say whether the file has a copy at `se` that is not known to be on the disks of its tape system."""
    replica = file.replicas.get(se) if elements[se].asks_tape else None
    return replica is not None and replica.is_present and not (replica.place and replica.place.is_online)
