"""S3: `s3://bucket/prefix`.

An object store has no rename. A multipart upload stands in for the attempt's own name: nobody sees it until it is
completed, the server checks each part's MD5, and completing is conditional on the key's being free.
"""

import base64
import errno
import hashlib
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config

from parcelflow.model.clock import Id
from parcelflow.model.elements import Credentials, Element
from parcelflow.model.files import Stat
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.base import BLOCK, Draft, Entry, Storage, Writer

_SMALLEST_PART, _MOST_PARTS = 8 << 20, 10_000
_ERRNOS = {403: errno.EACCES, 404: errno.ENOENT, 412: errno.EEXIST, 507: errno.ENOSPC}
_OUTAGES = (429, 502, 503, 504, "ExpiredToken", "InvalidAccessKeyId", "SignatureDoesNotMatch")
_NETWORK = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError)


class S3(Storage):
    def __init__(self, name: str, element: Element, url: str, credentials: Credentials) -> None:
        self._bucket, _, prefix = url.partition("://")[2].partition("/")
        super().__init__(name, element, f"/{prefix}")
        seconds, extra = element.timeout.total_seconds(), credentials.extra
        config = Config(
            connect_timeout=seconds,
            read_timeout=seconds,
            retries={"total_max_attempts": 1},  # the backend owns the retries
            max_pool_connections=64,
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        with self._errors("connect to"):
            session = boto3.Session(credentials.login, credentials.password, extra.get("aws_session_token"))
            address = {key: extra.get(key) for key in ("endpoint_url", "region_name", "verify")}
            self._client = session.client("s3", config=config, **address)

    def draft(self, lfn: str, attempt: Id, size: int) -> Draft:
        return _ObjectDraft(self, lfn, attempt, size)

    def clear_leftovers(self, lfn: str, attempts: Collection[Id]) -> None:
        """Abort all unfinished uploads of the file. The caller holds its lease, so none of them is a live one."""
        with self._errors("write to"), suppress(PermissionError):  # not every key may list uploads
            key = self._path(lfn)[1:]
            for upload in self._call("list_multipart_uploads", Prefix=key).get("Uploads", ()):
                if upload["Key"] == key:
                    self._call("abort_multipart_upload", Key=key, UploadId=upload["UploadId"])

    def create_root(self) -> None:
        """Do nothing, because a prefix needs no making and a bucket is not ours to make."""

    def close(self) -> None:
        self._client.close()

    def _stat(self, path: str) -> Stat:
        head = self._call("head_object", Key=path[1:])
        return _stat(head["ContentLength"], head)

    def _is_directory(self, path: str) -> bool:
        try:
            listing = self._call("list_objects_v2", Prefix=_prefix(path), MaxKeys=1)
        except FileNotFoundError:
            return False
        return path == (self._root or "/") or bool(listing.get("Contents"))

    def _list(self, path: str) -> list[Entry]:
        prefix, entries, following = _prefix(path), list[Entry](), dict[str, str]()
        while True:
            page = self._call("list_objects_v2", Prefix=prefix, Delimiter="/", **following)
            entries += [Entry(item["Prefix"][len(prefix) : -1], True) for item in page.get("CommonPrefixes", ())]
            entries += [Entry(o["Key"][len(prefix) :], False, _stat(o["Size"], o)) for o in page.get("Contents", ())]
            if not page.get("IsTruncated"):
                return [entry for entry in entries if entry.name]  # an empty name marks a folder
            following = {"ContinuationToken": page["NextContinuationToken"]}

    def _read(self, path: str) -> Iterator[bytes]:
        try:
            with closing(self._call("get_object", Key=path[1:])["Body"]) as body:
                yield from body.iter_chunks(BLOCK)
        except _NETWORK as error:
            raise ConnectionError(0, "the connection was lost") from error

    def _make_directories(self, path: str) -> None:
        """Do nothing, because S3 has no directories."""

    def _create(self, path: str, size: int) -> Writer:
        return _Upload(self, path[1:], size)

    def _rename(self, draft: str, path: str) -> None:
        raise AssertionError("an upload is completed under its own key")

    def _hide(self, lfn: str, name: str) -> bool:
        return False

    def _move(self, path: str, new: str) -> None:
        self._client.copy({"Bucket": self._bucket, "Key": path[1:]}, self._bucket, new[1:])
        self._unlink(path)

    def _unlink(self, path: str) -> None:
        self._call("delete_object", Key=path[1:])

    def _call(self, method: str, **arguments: Any) -> Any:
        if "\\" in arguments.get("Key", ""):
            raise self.error(Why.UNUSABLE_CHARACTER, characters=["\\"], permanent=True)
        try:
            return getattr(self._client, method)(Bucket=self._bucket, **arguments)
        except exceptions.ClientError as error:
            status, code = error.response["ResponseMetadata"]["HTTPStatusCode"], error.response["Error"].get("Code")
            words = f"HTTP {status} {error.response['Error'].get('Message') or code}"
            if status in _OUTAGES or code in _OUTAGES:
                raise ConnectionError(0, words) from error
            raise OSError(_ERRNOS.get(status, errno.EIO), words) from error
        except _NETWORK as error:
            raise ConnectionError(0, f"no answer from {self._client.meta.endpoint_url}") from error


class _Upload:
    def __init__(self, storage: S3, key: str, size: int) -> None:
        self._call, self._key = storage._call, key
        self._part_size = max(_SMALLEST_PART, -(-size // _MOST_PARTS))
        self._buffer = bytearray()
        self._id: str | None = None  # a file of one part is sent whole, at the end
        self._parts: list[dict[str, Any]] = []
        self._digests = b""
        self.size = 0

    def write(self, block: bytes) -> None:
        if len(self._buffer) >= self._part_size:
            self._send_part()
        self._buffer += block
        self.size += len(block)

    def complete(self) -> str:
        """Finish the upload.

        Return the ETag that the right object would have, on a server that makes ETags from MD5.
        """
        if not self._id:
            self._call("put_object", Key=self._key, IfNoneMatch="*", **self._body())
            return self._digests.hex()
        self._send_part()
        parts = {"Parts": self._parts}
        self._call(
            "complete_multipart_upload", Key=self._key, UploadId=self._id, MultipartUpload=parts, IfNoneMatch="*"
        )
        self._id = None
        return f"{hashlib.md5(self._digests, usedforsecurity=False).hexdigest()}-{len(self._parts)}"

    def close(self) -> None:
        """Abandon it."""
        if self._id:
            self._call("abort_multipart_upload", Key=self._key, UploadId=self._id)

    def _send_part(self) -> None:
        self._id = self._id or self._call("create_multipart_upload", Key=self._key)["UploadId"]
        number = len(self._parts) + 1
        reply = self._call("upload_part", Key=self._key, UploadId=self._id, PartNumber=number, **self._body())
        self._parts.append({"PartNumber": number, "ETag": reply["ETag"]})

    def _body(self) -> dict[str, Any]:
        body, self._buffer = self._buffer, bytearray()
        digest = hashlib.md5(body, usedforsecurity=False).digest()
        self._digests += digest
        return {"Body": body, "ContentMD5": base64.b64encode(digest).decode()}


class _ObjectDraft(Draft):
    def publish(self, checksum: int) -> Stat:
        storage = self._storage
        with storage._errors("write to"):
            upload, path = self._open(), storage._path(self._lfn)
            assert isinstance(upload, _Upload)
            self._verify(upload.size, checksum, checksum)
            storage._require_absent(path)  # for a server that ignores the condition
            try:
                etag = upload.complete()
            except FileExistsError:
                raise storage._name_taken() from None
            stat = storage._stat(path)
            # Encryption makes an ETag something else, and then only reading the object back can tell.
            found = checksum if stat.stamp == f"{self._size}:{etag}" else storage._read_checksum(path)
            if (stat.size, found) != (self._size, checksum):
                storage._unlink(path)  # the condition proves that it is ours
            self._verify(stat.size, found, checksum)
            return stat

    def discard(self) -> None:
        with suppress(OSError):
            if self._writer:
                self._writer.close()

    def _open(self) -> Writer:
        self._writer = self._writer or self._storage._create(self._storage._path(self._lfn), self._size)
        return self._writer


def _prefix(path: str) -> str:
    return (path.rstrip("/") + "/")[1:]


def _stat(size: int, item: Any) -> Stat:
    etag = item["ETag"].strip('"')
    return Stat(size, item["LastModified"].replace(microsecond=0), f"{size}:{etag}")  # only listings have fractions
