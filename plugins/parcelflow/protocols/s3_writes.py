"""Writing an object.

An object store has no rename. A multipart upload stands in for the attempt's own name: nobody sees it until it is
completed, the server checks each part's MD5, and completing is conditional on the key's being free.
"""

import base64
import errno
import hashlib
import io
import mmap
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import IO, Any, Protocol, runtime_checkable

from parcelflow.model.clock import Id
from parcelflow.model.errors import StorageError
from parcelflow.model.files import Stat
from parcelflow.model.reason_codes import Why
from parcelflow.protocols import progress
from parcelflow.protocols.background import PIECE, Pieces
from parcelflow.protocols.drafts import Draft
from parcelflow.protocols.primitives import BLOCK, Primitives
from parcelflow.protocols.s3_bucket import Bucket, stamp_of

SHA256_KEY, ATTEMPT_KEY = "parcelflow-sha256", "parcelflow-attempt"
"""In the metadata of the objects that we write."""

_MOST_PARTS = 10_000
_UNPROVEN = "the ETag of the server's copy does not prove it equal to the original"


@runtime_checkable
class HasBucket(Protocol):
    bucket: Bucket


class ObjectDraft(Draft):
    def __init__(
        self, storage: Primitives, bucket: Bucket, lfn: str, attempt: Id, size: int, cold_class: str | None
    ) -> None:
        super().__init__(storage, lfn, attempt, size, None)
        self._bucket, self._path = bucket, storage._path(lfn)
        self._class = {"StorageClass": cold_class} if cold_class else {}
        self._attempt = attempt.hex()
        self._multipart = _Multipart(bucket, self._path[1:], self._options)
        self._part_size = _part_size(size)
        self._part = _Part(min(size, self._part_size))
        self._digests: list[bytes] = []
        self._written = 0
        self._finish: Callable[[], str] = self._finish_upload
        """Makes the object visible, and returns the ETag that it should then have."""

    def write(self, block: bytes) -> None:
        """All parts but the last have one size, which some servers demand and a later copy relies on."""
        self._written += len(block)
        with self._storage._errors("write to"):
            while block and self._written <= self._size:  # `publish` refuses a file that is too long
                if self._part.size == self._part.capacity:
                    self._send_part()
                room = self._part.capacity - self._part.size
                self._part.write(block[:room])
                block = block[room:]

    def copy_from(self, source: Primitives, original: Stat) -> None:
        """Copy the object in the parts that it was written in, which gives the copy the same ETag."""
        assert isinstance(source, HasBucket)
        origin = source.bucket
        key, etag = source._path(self._lfn)[1:], original.stamp.partition(":")[2]
        request = {"CopySource": {"Bucket": origin.name, "Key": key}, "CopySourceIfMatch": f'"{etag}"'}
        source.used_for.add("read from")
        self._written = original.size
        with self._storage._errors("write to"):
            if self._class and "kms" in origin.call("head_object", Key=key).get("ServerSideEncryption", ""):
                raise OSError(errno.EIO, "the original is encrypted with KMS, so no ETag could verify a cold copy")
        if "-" not in etag:
            self._finish = partial(self._copy_whole, request, etag)
            return
        with self._storage._errors("write to"):
            step = origin.call("head_object", Key=key, PartNumber=1)["ContentLength"]
            if step == original.size and not etag.endswith("-1"):  # SeaweedFS does not say, so take it to be ours
                step = self._part_size
            for start in range(0, original.size, step):
                stop = min(start + step, original.size)
                self._multipart.add("upload_part_copy", CopySourceRange=f"bytes={start}-{stop - 1}", **request)
                progress.current().advance(stop - start)
            digests = [bytes.fromhex(tag.strip('"')[:32]) for tag in self._multipart.etags()]
            if _etag_of(digests) != etag:
                raise OSError(errno.EIO, _UNPROVEN)
        self._finish = partial(self._complete, etag)

    def publish(self, checksum: int | None) -> Stat:
        storage = self._storage
        with storage._errors("write to"):
            if self._written != self._size:
                raise storage.error(Why.NOT_STORED, size=self._written, expected=self._size, found=checksum or 0)
            storage._require_absent(self._path)  # for a server that ignores the condition, or does not have it
            progress.current().check()
            etag = self._finish()
            stat = storage._stat(self._path)
            # A cold object cannot be read back. If we sent it, the server has checked each part's MD5.
            was_sent_cold = self._class and self._finish == self._finish_upload
            if stat.stamp != stamp_of(self._size, etag) and not was_sent_cold:
                self._verify_by_reading(checksum)
            return stat

    def discard(self) -> None:
        self._part.file.close()
        with suppress(OSError, StorageError):
            self._multipart.abort()

    def _verify_by_reading(self, checksum: int | None) -> None:
        """Encryption makes an ETag something else, and then only reading the object can tell whether it is right."""
        try:
            if checksum is None:
                raise OSError(errno.EIO, _UNPROVEN)
            self._verify(*self._read_back(self._path), checksum)
        except (OSError, StorageError):
            if self._bucket.if_absent:  # only the condition proves that the object is ours
                self._storage._unlink(self._path)
            raise

    def _send_part(self) -> None:
        self._digests.append((part := self._part).md5.digest())
        self._part = _Part(min(self._size - len(self._digests) * self._part_size, self._part_size))
        self._multipart.add("upload_part", **part.arguments())

    def _finish_upload(self) -> str:
        if not self._digests:
            with self._part.file:
                self._put("put_object", self._part.arguments() | self._options())
            return self._part.md5.hexdigest()
        self._send_part()
        return self._complete(_etag_of(self._digests))

    def _complete(self, etag: str) -> str:
        with self._unless_taken():
            self._multipart.complete()
        return etag

    def _copy_whole(self, request: dict[str, Any], etag: str) -> str:
        self._put("copy_object", request | self._class)  # which keeps the original's metadata
        return etag

    def _put(self, method: str, arguments: dict[str, Any]) -> None:
        with self._unless_taken():
            self._bucket.call(method, Key=self._path[1:], **arguments, **self._bucket.if_absent)

    def _options(self) -> dict[str, Any]:
        metadata = {ATTEMPT_KEY: self._attempt} | ({SHA256_KEY: self.sha256} if self.sha256 else {})
        return {"Metadata": metadata, **self._class}

    @contextmanager
    def _unless_taken(self) -> Iterator[None]:
        """Surround the call that makes the object. If its reply is lost, the repeat finds our own object in the way."""
        try:
            yield
        except (FileExistsError, FileNotFoundError):  # the second is said of an upload that has been completed
            metadata = self._bucket.call("head_object", Key=self._path[1:]).get("Metadata", {})
            if self._attempt not in metadata.values():
                raise self._storage._name_taken() from None


class _Part:
    def __init__(self, capacity: int) -> None:
        self.file: IO[bytes] | mmap.mmap
        if capacity <= BLOCK:
            self.file = io.BytesIO()
        elif capacity <= PIECE:  # unlike the heap, a mapping goes back to the system as soon as it is closed
            self.file = mmap.mmap(-1, capacity)
        else:  # a part of a file of over 80 GB
            self.file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives until the part has been sent
        self.capacity = capacity
        self.md5 = hashlib.md5(usedforsecurity=False)
        self.size = 0

    def write(self, data: bytes) -> None:
        self.size += self.file.write(data)
        self.md5.update(data)

    def arguments(self) -> dict[str, Any]:
        return {"Body": self.file, "ContentMD5": base64.b64encode(self.md5.digest()).decode()}


class _Multipart:
    """A multipart upload, which begins with its first part. The parts are sent side by side."""

    def __init__(self, bucket: Bucket, key: str, options: Callable[[], dict[str, Any]]) -> None:
        self._bucket, self._call, self._options = bucket, partial(bucket.call, Key=key), options
        self._id: str | None = None
        self._etags: list[str] = []
        self._moving = Pieces()

    def add(self, method: str, **arguments: Any) -> None:
        self._id = upload = self._id or self._call("create_multipart_upload", **self._options())["UploadId"]
        self._etags.append("")
        number = len(self._etags)

        def send() -> None:
            with arguments.get("Body", nullcontext()):
                reply = self._call(method, UploadId=upload, PartNumber=number, **arguments)
            self._etags[number - 1] = reply.get("CopyPartResult", reply)["ETag"]

        self._moving.send(send)

    def etags(self) -> list[str]:
        self._moving.wait()
        return self._etags

    def complete(self) -> None:
        parts = {"Parts": [{"PartNumber": number, "ETag": etag} for number, etag in enumerate(self.etags(), start=1)]}
        self._call("complete_multipart_upload", UploadId=self._id, MultipartUpload=parts, **self._bucket.if_absent)
        self._id = None

    def abort(self) -> None:
        self._moving.close()
        if self._id:
            self._call("abort_multipart_upload", UploadId=self._id)


def _part_size(size: int) -> int:
    return max(PIECE, -(-size // _MOST_PARTS))


def etag_of_upload(blocks: Iterable[bytes], size: int) -> str:
    """Return the ETag that these bytes would have had we uploaded them, on a server that makes ETags from MD5."""
    parts, room = [hashlib.md5(usedforsecurity=False)], _part_size(size)
    for block in blocks:
        while len(block) > room:
            parts[-1].update(block[:room])
            parts.append(hashlib.md5(usedforsecurity=False))
            block, room = block[room:], _part_size(size)
        parts[-1].update(block)
        room -= len(block)
    return _etag_of([part.digest() for part in parts]) if parts[1:] else parts[0].hexdigest()


def _etag_of(digests: list[bytes]) -> str:
    """Return the ETag of an object with these parts, on a server that makes ETags from MD5."""
    return f"{hashlib.md5(b''.join(digests), usedforsecurity=False).hexdigest()}-{len(digests)}"
