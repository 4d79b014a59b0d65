"""Descriptors, which tell two inputs for one file apart. The core stores them, and leaves their keys to this module."""

import json
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any, Protocol

import xxhash

Json = Any
Descriptor = Mapping[str, Json]

MAX_DESCRIPTOR_BYTES = 4096

ROUND = "round"
STAGING_REQUEST = "staging_request"
RELEASED_REQUEST = "released_request"
STAGED_BY = "staged_by"
REWRITTEN = "rewritten_at"
DELIVERED_AGAIN = "delivered_again_at"
BY_POLICY = "by_policy"  # beside ROUND, where `maintain` and no person has brought the file round
EXPIRED = "expired_at"  # the input is there to remove an old version
VERSION_OF = "version_of"  # the input is an old version, which goes wherever its file does
RESERVED_KEYS = (
    EXPIRED,
    VERSION_OF,
    ROUND,
    BY_POLICY,
    STAGING_REQUEST,
    RELEASED_REQUEST,
    STAGED_BY,
    REWRITTEN,
    DELIVERED_AGAIN,
)

_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def canonical(value: Json) -> str:
    """Return JSON that is the same for equal values. Most descriptors are short, and shared by thousands of files."""
    if type(value) is dict and all(type(item) is str for item in value.values()):
        return _encode_words(tuple(value.items()))
    return _encode(value)


@lru_cache(maxsize=1024)
def _encode_words(items: tuple[tuple[str, str], ...]) -> str:
    return _encode(dict(items))


class Described(Protocol):
    """An input, or a candidate for one."""

    @property
    def lfn(self) -> str: ...

    @property
    def descriptor(self) -> Descriptor: ...


def without(descriptor: Descriptor, keys: Collection[str]) -> dict[str, Json]:
    return {key: value for key, value in descriptor.items() if key not in keys} if keys else dict(descriptor)


def identity(item: Described, ignored: Collection[str] = ()) -> bytes:
    """Return a hash that is equal for two inputs only if one is a repeat of the other."""
    return xxhash.xxh3_128_digest(f"{item.lfn}\0{canonical(without(item.descriptor, ignored))}".encode())


def fed_identity(item: Described, ignored: Collection[str]) -> bytes:
    """Return the identity under which the file was first fed, whatever has brought it back since."""
    return identity(item, {*ignored, *RESERVED_KEYS})


def is_from_round(item: Described, key: str | None = None) -> bool:
    """Say whether the round with that key, or else any, has fed it."""
    return ROUND in item.descriptor and key in (None, item.descriptor[ROUND])


def is_from_maintenance(item: Described) -> bool:
    return BY_POLICY in item.descriptor


def for_round(item: Described, key: str, *, by_policy: bool) -> Descriptor:
    """Return the descriptor under which an input comes round again. It does so once, however often it was delivered."""
    descriptor = without(item.descriptor, (DELIVERED_AGAIN, REWRITTEN, BY_POLICY)) | {ROUND: key}
    return descriptor | {BY_POLICY: True} if by_policy else descriptor
