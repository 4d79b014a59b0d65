"""Reading a file for a copy, and proving that what was read is the catalogued file."""

from collections.abc import Generator, Iterator
from contextlib import closing

from zlib_ng import zlib_ng

from parcelflow.model.errors import StorageError
from parcelflow.model.files import Replica, ReplicaState, Stat
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.base import Storage
from parcelflow.protocols.primitives import BLOCK
from parcelflow.protocols.reading import Pace
from parcelflow.transfer.attempt import Attempt, refusal


class SourceFile:
    """If `blocks` ends without an error, the bytes were right, and `stat` and `checksum` are theirs."""

    stat: Stat
    checksum: int

    def __init__(self, attempt: Attempt, storage: Storage, pace: Pace) -> None:
        self._attempt, self._storage, self._pace = attempt, storage, pace
        self._file = attempt.file

    def blocks(self) -> Generator[bytes]:
        content = self._try_to_read() if self._file.size <= BLOCK else None
        listed = self._file.replicas[self._storage.name]
        if content is not None and listed.modified and listed.stamp and self._is_as_listed(content, listed):
            self.stat = Stat(self._file.size, listed.modified, listed.stamp)
        else:
            self.stat = self._attempt.look(self._storage)
        # For a small file, the catalogue's stamp stands in for a look before the read, which saves a round trip.
        if content is not None and self.stat.stamp == listed.stamp:
            accept(self._attempt, self._storage, self.stat, self.checksum)
            yield content
            return
        yield from self._read()
        if self._storage.look(self._file.lfn) != self.stat:
            raise self._storage.error(Why.CHANGING)
        accept(self._attempt, self._storage, self.stat, self.checksum)

    def _is_as_listed(self, content: bytes, listed: Replica) -> bool:
        """Say whether the bytes themselves prove that they are the listed copy, so that no look is needed."""
        if listed.state is not ReplicaState.GOOD:
            return False
        is_verified = listed.verified and self.checksum == self._file.checksum
        return is_verified or self._storage.stamp_of(content) == listed.stamp

    def _try_to_read(self) -> bytes | None:
        """Return None if that fails in a way that a look may explain."""
        try:
            return b"".join(self._read())
        except StorageError as error:
            if error.outage:
                raise
            return None

    def _read(self) -> Iterator[bytes]:
        """Yield the blocks, and keep `checksum` up to date with them."""
        self.checksum, size = 1, 0
        with closing(self._storage.read(self._file.lfn, self._file.size, self._pace)) as blocks:
            for block in blocks:
                self.checksum, size = zlib_ng.adler32(block, self.checksum), size + len(block)
                if size > self._file.size:
                    break
                yield block
        if size != self._file.size:
            raise self._storage.error(Why.CHANGING)


def accept(attempt: Attempt, source: Storage, stat: Stat, checksum: int | None) -> None:
    """Record the checksum of what came from `source`. Raises unless that is the file that was to be copied."""
    expected = attempt.file.checksum
    attempt.see(source.name, stat, checksum)
    if expected is not None and checksum != expected:
        raise refusal(source.name, Why.OTHER_BYTES, found=checksum, expected=expected)
    attempt.require_as_packed(source.name)
