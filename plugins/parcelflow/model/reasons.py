"""Why something waits or has failed."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

import xxhash

MARK = "@"
"""Starts a stored code, and tells it from the free text that plugins and earlier releases store."""


class Reason(NamedTuple):
    """Why an input waits or failed.

    Inputs are counted, and reconsidered, by `cause` and `ses`, so `cause` must not name the file. `ses` are the
    destinations that a waiting input is bound for, or where a failed one failed.

    A plugin may write the three sentences itself. parcelflow's own reasons come from `Why`, which also fills in
    `coded`. Only that is stored and compared, so a sentence can be reworded in any release.
    """

    cause: str = ""
    detail: str = ""
    remedy: str = ""
    ses: tuple[str, ...] = ()
    coded: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.cause, self.detail)))

    @property
    def code(self) -> str:
        return parse(self.coded)[0] if self.coded else ""

    @property
    def fields(self) -> dict[str, Any]:
        return {**parse(self.coded)[1], **parse(self.coded)[2]} if self.coded else {}

    @property
    def key(self) -> str:
        """The text that reasons with the same cause have in common."""
        return _key(self.coded) if self.coded and self.cause else self.cause

    def at(self, *ses: str) -> "Reason":
        return self._replace(ses=ses)


NO_REASON = Reason()


def as_reason(words: Reason | str) -> Reason:
    return words if isinstance(words, Reason) else Reason(words)


@lru_cache(maxsize=4096)
def parse(coded: str) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """Return the code, the fields that its cause names, and its other fields."""
    code, shared, own = json.loads(coded.removeprefix(MARK))
    return code, shared, own


@lru_cache(maxsize=4096)
def _key(coded: str) -> str:
    code, shared, _ = parse(coded)
    return f"{MARK}{code}-{xxhash.xxh3_64_hexdigest(json.dumps(shared).encode())}"
