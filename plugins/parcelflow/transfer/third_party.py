"""Copies that go from server to server. They are verified under a name of the attempt's own, like any other."""

from collections import Counter

from parcelflow.model.checksums import NO_CHECKSUMS
from parcelflow.model.clock import Id
from parcelflow.model.errors import StorageError
from parcelflow.model.files import Stat
from parcelflow.model.reason_codes import Why
from parcelflow.protocols import progress
from parcelflow.protocols.base import Storage
from parcelflow.protocols.drafts import Draft
from parcelflow.transfer.attempt import Attempt
from parcelflow.transfer.links import Traffic

_MOST_FAILURES = 5
"""After this many in a row between two elements, the worker stops trying for as long as it keeps its lease."""


class ThirdParty:
    def __init__(self) -> None:
        self._failures = Counter[tuple[str, str]]()

    def is_possible(self, attempt: Attempt, source: Storage, target: Storage) -> bool:
        if not (source.element.third_party and target.element.third_party and target.can_copy_from(source)):
            return False
        # Servers prove the adler32 at most, and S3 only that the copy equals the original. All else takes a read.
        file, is_verified = attempt.file, attempt.file.replicas[source.name].verified
        unproven = file.unconfirmed.plus(NO_CHECKSUMS if is_verified else file.checksums)
        if unproven.sha256 or unproven.md5 or (source.stamp_is_digest and unproven):
            return False
        if file.name_at(source.name) != file.name_at(target.name):
            return False
        return self._failures[source.name, target.name] < _MOST_FAILURES

    def note(self, source: str, target: str, *, failed: bool) -> None:
        self._failures[source, target] = self._failures[source, target] + 1 if failed else 0


def draft_id(own: Id) -> Id:
    """Return the id for a server's draft. A copy that was given up may go on, and must not touch the streamed one."""
    return own[:-1] + bytes([own[-1] ^ 1])


def fill(draft: Draft, attempt: Attempt, source: Storage, original: Stat, traffic: Traffic) -> int | None:
    """Have the servers fill the draft, and return the checksum that it has been shown to share with the original.

    The checksum is None if nobody knows it yet, and the servers have proved the two equal without it.
    """
    file, own = attempt.file, progress.current()
    traffic.wait(file.size)  # the servers cannot be slowed, so the rate is kept by when each copy starts
    before, own.listener = own.bytes, traffic.count
    try:
        found = draft.copy_from(source, original)
    finally:
        own.listener = None
    traffic.count(max(file.size - (own.bytes - before), 0))
    if source.look(file.name_at(source.name)) != original:
        raise source.error(Why.CHANGING)
    if (file.sha256 or (found is None and file.checksums)) and not file.replicas[source.name].verified:
        raise source.error(Why.CHANGING)  # it has been touched since it was read
    if found is None:
        return file.checksum
    expected = file.checksum if file.checksum is not None else source.recorded_checksum(file.name_at(source.name))
    if expected is None:
        raise source.error(Why.NO_SERVER_CHECKSUM)
    if found != expected:  # either end may be at fault, and only reading the file can tell which
        raise StorageError(source.name, Why.CHECKSUMS_DIFFER(found=found, expected=expected))
    return found
