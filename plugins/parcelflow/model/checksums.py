"""Checksums: the adler32 that grid servers and DIRAC speak, the SHA-256 that decides, and the MD5 of people's lists."""

import hashlib
import re
from typing import NamedTuple

from zlib_ng import zlib_ng


class Checksums(NamedTuple):
    """Those that are known of some bytes. The digests are in lower-case hexadecimal."""

    adler32: int | None = None
    sha256: str | None = None
    md5: str | None = None

    def __bool__(self) -> bool:
        return self != NO_CHECKSUMS

    def contradicts(self, other: "Checksums") -> bool:
        return any(ours != theirs for ours, theirs in zip(self, other, strict=True) if None not in (ours, theirs))

    def plus(self, other: "Checksums") -> "Checksums":
        """Return these checksums, and those of `other` that they lack."""
        return Checksums._make(theirs if ours is None else ours for ours, theirs in zip(self, other, strict=True))

    def minus(self, other: "Checksums") -> "Checksums":
        """Return those of these checksums that `other` lacks."""
        return Checksums._make(ours if theirs is None else None for ours, theirs in zip(self, other, strict=True))


NO_CHECKSUMS = Checksums()


class Hasher:
    """Takes all the checksums in one read. MD5 is slow, so it is taken only where a list gives one."""

    def __init__(self, *, with_md5: bool = False) -> None:
        self.size, self._adler32, self._sha256 = 0, 1, hashlib.sha256()
        self._md5 = hashlib.md5(usedforsecurity=False) if with_md5 else None

    def add(self, block: bytes) -> None:
        self.size, self._adler32 = self.size + len(block), zlib_ng.adler32(block, self._adler32)
        self._sha256.update(block)
        if self._md5:
            self._md5.update(block)

    @property
    def checksums(self) -> Checksums:
        return Checksums(self._adler32, self._sha256.hexdigest(), self._md5.hexdigest() if self._md5 else None)


def parse_checksum(text: str | None) -> int | None:
    """Read an adler32, however it is spelt. None means that there is none, and matches no checksum."""
    if not text:
        return None
    digits = text.strip().lower().removeprefix("ad:")
    return int(digits, 16) if re.fullmatch(r"[0-9a-f]{1,8}", digits) else None


def manifest_line(sha256: str, path: str) -> str:
    """Return the line that `sha256sum` prints for a relative path. It would take a bare dash for its input."""
    escaped = "./-" if path == "-" else path.replace("\\", "\\\\")
    return "\\" * ("\\" in path) + f"{sha256}  {escaped}\n"


def show_checksum(checksum: int) -> str:
    return f"{checksum:08x}"
