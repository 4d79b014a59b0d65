"""What tape and bundles mean for the work that makes a copy, or needs one."""

from collections.abc import Mapping

from parcelflow.model.elements import Element
from parcelflow.model.files import File
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason

WAITS = {"migration": Why.MIGRATING, "recall": Why.RECALLING}
"""The reasons under which an input waits for tape. Any packer that gives the second has the file recalled."""

_CODES = {why.name for why in WAITS.values()}


BUNDLE_WAITS = Why.BUNDLE_FILLING, Why.GROUP_BUNDLE_FILLING


def waits_for_bundle(reason: Reason) -> bool:
    return any(reason.code == why.name for why in BUNDLE_WAITS)


def goes_into_bundle(file: File, se: str, elements: Mapping[str, Element]) -> bool:
    """Say whether the next copy at `se` is a member. A bad copy that is a file of its own is replaced where it lies."""
    if se not in elements or not elements[se].bundles(file.lfn, file.size):
        return False
    replica = file.replicas.get(se)
    return not replica or not replica.is_present or replica.member is not None


def waits_for_tape(reason: Reason) -> bool:
    return reason.code in _CODES


def awaits_migration(file: File, se: str, elements: Mapping[str, Element]) -> bool:
    """Say whether the copy at `se`, which may be still to be made, is not known to be on tape though it should be.

    An empty file waits only in a bundle, because tape systems do not write those.
    """
    if not elements[se].asks_tape:
        return False
    if not (replica := file.replicas.get(se)):
        return file.size > 0 or elements[se].bundles(file.lfn, file.size)
    return bool(file.size or replica.member) and not (replica.place and replica.place.is_on_tape)


def needs_recall(file: File, se: str, elements: Mapping[str, Element]) -> bool:
    """Say whether the file has a copy at `se` that is not known to be on the disks of its tape system."""
    replica = file.replicas.get(se) if elements[se].asks_tape else None
    return replica is not None and replica.is_present and not (replica.place and replica.place.is_online)
