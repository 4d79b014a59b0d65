"""Requests to one S3 bucket, with boto3's errors turned into ours."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import boto3
from botocore import exceptions, handlers
from botocore.config import Config

from parcelflow.model.elements import Credentials
from parcelflow.model.errors import StorageError
from parcelflow.model.files import Stat
from parcelflow.model.reason_codes import Why
from parcelflow.protocols.retries import BusyError, persistently

_ERRNOS = {400: errno.EINVAL, 403: errno.EACCES, 404: errno.ENOENT, 412: errno.EEXIST, 507: errno.ENOSPC}
_BUSY = {429: errno.EAGAIN, 500: errno.EIO, 502: errno.EAGAIN, 503: errno.EAGAIN, 504: errno.EAGAIN}
_BAD_CREDENTIALS = (
    *("ExpiredToken", "InvalidToken", "TokenRefreshRequired", "InvalidTokenId"),
    *("InvalidAccessKeyId", "SignatureDoesNotMatch", "RequestTimeTooSkewed"),
)


class Bucket:
    def __init__(self, se: str, name: str, timeout: timedelta, credentials: Credentials) -> None:
        extra = credentials.extra
        config = Config(
            connect_timeout=timeout.total_seconds(),
            read_timeout=timeout.total_seconds(),
            retries={"total_max_attempts": 1},  # `call` retries, and tells the worker when the server is busy
            max_pool_connections=512,
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        session = boto3.Session(credentials.login, credentials.password, extra.get("aws_session_token"))
        address = {key: extra.get(key) for key in ("endpoint_url", "region_name", "verify")}
        self.client = session.client("s3", config=config, **address)
        self.client.meta.events.unregister("before-call.s3", handlers.add_expect_header)  # it costs a round trip
        self.name, self.endpoint, self._se = name, self.client.meta.endpoint_url, se
        is_conditional = str(extra.get("conditional_writes", True)).lower() != "false"
        self.if_absent = {"IfNoneMatch": "*"} if is_conditional else {}
        """The arguments that keep a write from replacing an object."""

    def call(self, method: str, **arguments: Any) -> Any:
        if "\\" in arguments.get("Key", ""):
            raise StorageError(self._se, Why.UNUSABLE_CHARACTER(se=self._se, characters=["\\"]), permanent=True)

        def once() -> Any:
            if "Body" in arguments:
                arguments["Body"].seek(0)
            with self.errors():
                return getattr(self.client, method)(Bucket=self.name, **arguments)

        return persistently(once)

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except exceptions.ClientError as error:
            raise self._refusal(error.response) from error
        except (exceptions.NoCredentialsError, exceptions.CredentialRetrievalError) as error:
            raise self._bad_credentials(str(error)) from error
        except (exceptions.ConnectTimeoutError, exceptions.ReadTimeoutError) as error:
            raise TimeoutError(0, f"no answer from {self.endpoint}") from error
        except exceptions.ConnectionError as error:
            raise ConnectionError(0, f"no answer from {self.endpoint}") from error
        except (exceptions.HTTPClientError, exceptions.IncompleteReadError) as error:
            raise ConnectionResetError(0, "the connection was lost") from error

    def _refusal(self, reply: Any) -> Exception:
        status, code = reply["ResponseMetadata"]["HTTPStatusCode"], reply["Error"].get("Code")
        words = f"HTTP {status} {reply['Error'].get('Message') or code}"
        if code in _BAD_CREDENTIALS:
            return self._bad_credentials(words)
        if code == "RestoreAlreadyInProgress":
            return BlockingIOError(errno.EALREADY, words)
        if code == "InvalidObjectState":
            words += " (if it is archived, give the storage element `tape: {via: s3}`)"
        if status == 501 and self.if_absent:
            words += " (if it lacks If-None-Match, give the connection the extra `conditional_writes: false`)"
        return BusyError(_BUSY[status], words) if status in _BUSY else OSError(_ERRNOS.get(status, errno.EIO), words)

    def _bad_credentials(self, problem: str) -> StorageError:
        return StorageError(self._se, Why.CREDENTIALS(se=self._se, problem=problem), outage=True)


def stat_of(size: int, item: Any) -> Stat:
    modified = item["LastModified"].replace(microsecond=0)  # only listings have fractions
    return Stat(size, modified, stamp_of(size, item["ETag"]))


def stamp_of(size: int, etag: str) -> str:
    return f"{size}:" + etag.strip('"')
