"""Storage elements as the installation declares them, and the credentials for remote things."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from pydantic import field_validator

from parcelflow.model.lfn import is_under
from parcelflow.model.settings import Directory, Settings, Size, Text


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
    tape: bool = False

    @field_validator("url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        if url and "://" in url:
            if urlsplit(url).password:
                raise ValueError("a url may not hold a password; put it in a connection and set conn_id")
            if "::" in url.partition("://")[0]:
                raise ValueError("chained URLs are not supported; name one protocol")
        return url

    def can_hold(self, lfn: str) -> bool:
        return is_under(lfn, self.lfn_prefix)


@dataclass(frozen=True, slots=True)
class Ban:
    """A downtime: nothing is read from, written to or removed from the element."""

    se: str
    since: datetime
    until: datetime | None
    author: str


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
