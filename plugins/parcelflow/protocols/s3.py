"""S3: `s3://bucket/prefix`."""

import errno
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, suppress
from functools import cached_property

import xxhash

from parcelflow.model.clock import Id
from parcelflow.model.elements import Credentials, Element
from parcelflow.model.errors import StorageError
from parcelflow.model.files import Stat
from parcelflow.model.locations import holds_data
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.protocols.background import PIECE
from parcelflow.protocols.base import Storage
from parcelflow.protocols.drafts import Draft, KnownFolders
from parcelflow.protocols.primitives import BLOCK, Entry, NoRangesError, Writer
from parcelflow.protocols.reading import range_header
from parcelflow.protocols.s3_bucket import Bucket, stamp_of, stat_of
from parcelflow.protocols.s3_writes import ATTEMPT_KEY, SHA256_KEY, ObjectDraft, etag_of_upload

_LONGEST_KEY = 1024  # bytes


class S3(Storage):
    write_buffer = PIECE
    stamp_is_digest = True
    can_rename = False
    cold_class: str | None = None
    """The storage class of new copies, where a tape driver names one. Our own files and empty ones stay readable."""

    def __init__(self, name: str, element: Element, url: str, credentials: Credentials) -> None:
        bucket, _, prefix = url.partition("://")[2].partition("/")
        super().__init__(name, element, f"/{prefix}")
        with self._errors("connect to"):
            self.bucket = Bucket(name, bucket, element.timeout, credentials)
        self._call = self.bucket.call

    def draft(self, lfn: str, attempt: Id, size: int, folders: KnownFolders | None = None) -> Draft:
        is_data = size > 0 and holds_data(lfn)
        return ObjectDraft(self, self.bucket, lfn, attempt, size, self.cold_class if is_data else None)

    def can_copy_from(self, source: Storage) -> bool:
        """Only its ETag can verify a cold copy, and one that had to be deleted would still be paid for, for months."""
        is_near = isinstance(source, S3) and source.bucket.endpoint == self.bucket.endpoint
        return is_near and (not self.cold_class or self._has_plain_etags)

    def stamp_of(self, blocks: Iterable[bytes], size: int) -> str:
        return stamp_of(size, etag_of_upload(blocks, size))

    def written_sha256(self, lfn: str, attempts: Collection[Id]) -> str | None:
        with self._errors("look at"):
            head = self._call("head_object", Key=self._path(lfn)[1:])
        metadata: dict[str, str] = {key.lower(): value for key, value in head.get("Metadata", {}).items()}
        is_ours = metadata.get(ATTEMPT_KEY) in [attempt.hex() for attempt in attempts]
        return metadata.get(SHA256_KEY) if is_ours and "kms" in head.get("ServerSideEncryption", "") else None

    def clear_leftovers(self, lfn: str, attempts: Collection[Id]) -> None:
        """Abort all unfinished uploads of the file. The caller holds its lease, so none of them is a live one."""
        with self._errors("write to"), suppress(PermissionError):  # not every key may list uploads
            key = self._path(lfn)[1:]
            for upload in self._call("list_multipart_uploads", Prefix=key).get("Uploads", ()):
                if upload["Key"] == key:
                    self._call("abort_multipart_upload", Key=key, UploadId=upload["UploadId"])

    def fitted(self, name: str) -> str:
        if (excess := len(self._path(name)[1:].encode()) - _LONGEST_KEY) <= 0:
            return name
        digest = xxhash.xxh3_64_hexdigest(name.encode())
        return name.encode()[: -excess - len(digest)].decode(errors="ignore") + digest

    def create_root(self) -> None:
        """Do nothing, because a prefix needs no making and a bucket is not ours to make."""

    def caveats(self) -> list[Reason]:
        with suppress(StorageError), self._errors("look at"):  # not every key may ask, nor every server answer
            if self._call("get_bucket_versioning").get("Status") in ("Enabled", "Suspended"):
                return [Why.VERSIONED(se=self.name)]
        return []

    def close(self) -> None:
        self.bucket.client.close()

    @cached_property
    def _has_plain_etags(self) -> bool:
        """Whether the bucket is known not to encrypt with KMS, under which an ETag is no digest of the bytes."""
        with suppress(StorageError), self._errors("look at"):
            rules = self._call("get_bucket_encryption")["ServerSideEncryptionConfiguration"]["Rules"]
            return all(rule["ApplyServerSideEncryptionByDefault"]["SSEAlgorithm"] == "AES256" for rule in rules)
        return False

    def _stat(self, path: str) -> Stat:
        try:
            head = self._call("head_object", Key=path[1:])
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EINVAL):
                self._require_valid_key()
            raise
        return stat_of(head["ContentLength"], head)

    def _require_valid_key(self) -> None:
        """The reply to HEAD has no body to say whether the object or the key is at fault. That to a listing has."""
        try:
            self._is_directory(self._root or "/")
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EINVAL):
                raise
            raise self.error(Why.CREDENTIALS, problem=error.strerror, outage=True) from error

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
            entries += [Entry(o["Key"][len(prefix) :], False, stat_of(o["Size"], o)) for o in page.get("Contents", ())]
            if not page.get("IsTruncated"):
                return [entry for entry in entries if entry.name]  # an empty name marks a folder
            following = {"ContinuationToken": page["NextContinuationToken"]}

    def _read(self, path: str, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        wanted = range_header(start, stop)
        reply = self._call("get_object", Key=path[1:], **({"Range": wanted} if wanted else {}))
        with closing(reply["Body"]) as body, self.bucket.errors():
            if wanted and "ContentRange" not in reply:
                raise NoRangesError
            yield from body.iter_chunks(BLOCK)

    def _make_directories(self, path: str) -> None:
        """Do nothing, because S3 has no directories."""

    def _create(self, path: str, size: int) -> Writer:
        raise AssertionError("an ObjectDraft makes its own upload")

    def _rename(self, draft: str, path: str) -> None:
        raise AssertionError("an upload is completed under its own key")

    def _move(self, path: str, new: str) -> None:
        before = self._stat(path)
        with self.bucket.errors():
            self.bucket.client.copy({"Bucket": self.bucket.name, "Key": path[1:]}, self.bucket.name, new[1:])
        if self._stat(path) != before:
            raise self.error(Why.CHANGING)
        self._unlink(path)

    def _unlink(self, path: str) -> None:
        self._call("delete_object", Key=path[1:])


def _prefix(path: str) -> str:
    return (path.rstrip("/") + "/")[1:]
