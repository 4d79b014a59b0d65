"""Storage elements as the installation declares them, and the credentials for remote things."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Annotated, Any, ClassVar, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from parcelflow.model.lfn import is_under
from parcelflow.model.locations import MANIFEST
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.settings import Count, Directory, Duration, Name, Rate, Settings, Size, Text

_UNSUPPORTED = {
    "http": "write dav:// if the server speaks WebDAV",
    "https": "write davs:// if the server speaks WebDAV",
    **dict.fromkeys(("gs", "gcs"), "mount the bucket, and give its directory"),
    **dict.fromkeys(("abfs", "abfss", "az", "adl"), "mount the container, and give its directory"),
}
"""Plain HTTP cannot list or rename, and the clouds' file systems cannot rename without replacing."""


class TapePolicy(Settings):
    """The keys under `tape` that every driver has."""

    via: str
    poll: Duration = timedelta(minutes=5)
    max_recall: Annotated[Size, Field(gt=0)] | None = None
    stuck_after: Duration = timedelta(days=1)
    files_per_call: Annotated[Count, Field(le=2000)] = 2000

    left_to_backend: ClassVar[bool] = False
    """Whether the backend waits for migrations and makes recalls itself, so that we never ask the tape system."""


class ScrubPolicy(Settings):
    every: Duration
    rate: Rate | None = None


class BundlePolicy(Settings):
    below: Annotated[Size, Field(gt=0)] = 10**9
    size: Annotated[Size, Field(gt=0)] = 50 * 10**9
    max_wait: Duration = timedelta(days=1)


class Element(Settings):
    url: Text | None = None
    conn_id: Text | None = None
    site: Text | None = None
    lfn_prefix: Directory = "/"
    capacity: Size | None = None
    min_free: Size = 0
    max_in_flight: Size | None = None
    read: bool = True
    write: bool = True
    remove: bool = True
    tape: Annotated[bool, BeforeValidator(lambda value: isinstance(value, dict) or value)] = False
    tape_system: Annotated[TapePolicy | None, Field(alias="tape")] = None  # if that key names a driver
    third_party: bool = False
    queue: Name | None = None
    timeout: Annotated[Duration, Field(gt=timedelta(0))] = timedelta(seconds=60)
    prune: Duration | None = None
    keep_aside: Duration = timedelta(days=30)
    trust_for: Duration = timedelta(days=1)
    mode: str | None = None
    scrub: ScrubPolicy | None = None
    bundle: Annotated[BundlePolicy | None, BeforeValidator(lambda value: {} if value is True else value)] = None
    heal_at_most: Annotated[int, Field(strict=True, ge=0)] = 1000

    @field_validator("url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        if url and "://" in url:
            if urlsplit(url).password:
                raise ValueError("a url may not hold a password; put it in a connection and set conn_id")
            if "::" in url.partition("://")[0]:
                raise ValueError("chained URLs are not supported; name one protocol")
        return url

    @field_validator("prune")
    @classmethod
    def _safe_to_prune(cls, prune: timedelta, info: ValidationInfo) -> timedelta:
        if (info.data.get("url") or "").lower().startswith(("dav://", "davs://")):
            raise ValueError("WebDAV deletes a directory with whatever has just arrived in it; remove the key")
        return prune

    @field_validator("mode", mode="before")
    @classmethod
    def _usable_mode(cls, mode: object, info: ValidationInfo) -> object:
        if mode is None:
            return None
        if not (isinstance(mode, str) and re.fullmatch("0?[4-7][0-7]{2}", mode)):
            raise ValueError('write it in octal and in quotes, such as "0644", and let the owner read')
        protocol, is_remote, _ = (info.data.get("url") or "").lower().partition("://")
        if is_remote and protocol not in ("file", "local", "sftp", "ssh"):
            raise ValueError(f"{protocol}:// storage keeps no modes; remove the key")
        return mode

    @field_validator("scrub")
    @classmethod
    def _readable(cls, scrub: ScrubPolicy, info: ValidationInfo) -> ScrubPolicy:
        if "url" in info.data and not info.data["url"]:
            raise ValueError("its copies cannot be read without a `url`; give it one, or remove the key")
        return scrub

    @property
    def asks_tape(self) -> bool:
        """Whether we ask a tape system where its copies are."""
        return self.tape_system is not None and not self.tape_system.left_to_backend

    def can_hold(self, lfn: str) -> bool:
        return is_under(lfn, self.lfn_prefix)

    def bundles(self, lfn: str, size: int) -> bool:
        """Say whether a new copy of the file goes into a bundle. None may take the manifest's name there."""
        return self.bundle is not None and size < self.bundle.below and not is_under(f"{lfn}/", f"/{MANIFEST}")

    def unsupported(self, se: str) -> Reason | None:
        """Say why the url cannot be used, if its protocol is one that is known not to work."""
        protocol, is_remote, _ = (self.url or "").lower().partition("://")
        instead = _UNSUPPORTED.get(protocol) if is_remote else None
        return Why.UNSUPPORTED_PROTOCOL(se=se, protocol=protocol, instead=instead) if instead else None


class Link(Settings):
    """From one site to another, and back too, unless that way has a link of its own."""

    from_: Text = Field(alias="from")
    to: Text
    cost: Annotated[float, Field(gt=0, le=1e9, strict=True)] = 1
    max_transfers: Annotated[Count, Field(le=1000)] | None = None
    rate: Rate | None = None


def link_between(links: Iterable[Link], source: str | None, target: str | None) -> Link | None:
    by_ends = {(link.from_, link.to): link for link in links}
    return by_ends.get((source or "", target or "")) or by_ends.get((target or "", source or ""))


def site_or_name(se: str, elements: Mapping[str, Element]) -> str:
    """Return the end of a link that `se` is at: its site or, if it has none, itself."""
    return elements[se].site or se


@dataclass(frozen=True, slots=True)
class Ban:
    """A downtime: nothing is read from, written to or removed from the element."""

    se: str
    since: datetime
    until: datetime | None
    author: str


Access = Literal["read", "write", "remove"]


def why_closed(
    se: str, access: Access | None, elements: Mapping[str, Element], bans: Mapping[str, Ban]
) -> Reason | None:
    """Say why the installation file or a ban forbids this use of `se`. With no `access`, the use is only to look."""
    if se not in elements:
        return Why.UNDECLARED(se=se)
    if ban := bans.get(se):
        return Why.BANNED(se=se, author=ban.author)
    if access and not getattr(elements[se], access):
        return Why.CLOSED(se=se, access=access)
    return None


@dataclass(frozen=True, slots=True)
class Credentials:
    """An Airflow connection, for the layers that do not import Airflow."""

    conn_id: str
    conn_type: str | None = None
    host: str | None = None
    port: int | None = None
    schema: str | None = None
    login: str | None = None
    password: str | None = field(default=None, repr=False)
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False)


Resolver = Callable[[str], Credentials]
"""Finds a connection by its id, or raises ConfigError."""
