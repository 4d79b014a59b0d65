"""The format of a bundle: an uncompressed ZIP64, whose last member is a manifest for `sha256sum -c`.

Servers want to know a file's size before its first byte, and `zipfile` cannot say it. So we write the records
ourselves, always in their 64-bit forms, which makes the size follow from the members' names and sizes.
"""

import io
import re
import stat
import struct
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import IO, NamedTuple

from zlib_ng import zlib_ng

from parcelflow.model.checksums import manifest_line
from parcelflow.model.clock import EPOCH
from parcelflow.model.files import Permissions
from parcelflow.model.locations import MANIFEST, FileType
from parcelflow.protocols.primitives import BLOCK

COMMENT = b"parcelflow bundle 1"

_LOCAL = struct.Struct("<4s5H3L2H")
_LOCAL_EXTRA = struct.Struct("<2H2Q 2HBL")  # the ZIP64 sizes, and the modification time in seconds
_DESCRIPTOR = struct.Struct("<4sL2Q")
_CENTRAL = struct.Struct("<4s6H3L5H2L")
_CENTRAL_EXTRA = struct.Struct("<2H3Q 2HBL 2HqhHqq")  # the same with the offset, and then our own field
_END = struct.Struct("<4sQ2H2L4Q 4sLQL 4s4H2LH")
_ZIP64, _TIME, _OURS = 0x0001, 0x5455, 0x6670
_VERSION, _MADE_ON_UNIX, _UTF8, _HAS_DESCRIPTOR = 45, 3 << 8, 1 << 11, 1 << 3
_SEE_ZIP64, _SEE_ZIP64_SHORT = 0xFFFFFFFF, 0xFFFF
_FORMATS = {FileType.FILE: stat.S_IFREG, FileType.LINK: stat.S_IFLNK, FileType.FOLDER: stat.S_IFDIR}
_DOS_YEARS = datetime(1980, 1, 1, tzinfo=UTC), datetime(2107, 12, 31, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_IN_MEMORY, _LARGEST_READ = 16 << 20, 256 << 20
_MANIFEST_LINE = re.compile(r"(\\?)([0-9a-f]{64})  (.+)")


class Entry(NamedTuple):
    """What has to be known of a member in advance."""

    path: str  # relative
    size: int
    type: FileType = FileType.FILE

    @property
    def name(self) -> bytes:
        return self.path.encode() + b"/" * (self.type is FileType.FOLDER)


class Metadata(NamedTuple):
    modified: datetime
    permissions: Permissions | None = None
    kept_out: int = 0  # the bits of those who could not get through its folders, which a bundle does not hold
    nanoseconds: int = 0  # to be added to `modified`


class ZipWriter:
    """Writes exactly `size` bytes. Zeros take the place of the members that could not be read."""

    def __init__(self, entries: Iterable[Entry], write: Callable[[bytes], None]) -> None:
        self.size = _size_of(Entry(MANIFEST, 0)) + _END.size + len(COMMENT)
        self.size += sum(_size_of(entry) + len(_manifest_line(entry, "0" * 64)) for entry in entries)
        self._write, self._offset, self._count = write, 0, 0
        self._directory, self._manifest = _spool(), _spool()

    def close(self) -> None:
        self._directory.close()
        self._manifest.close()

    def add(self, entry: Entry, metadata: Metadata, blocks: Iterable[bytes], sha256: Callable[[], str]) -> int:
        """Write a member, and return where its bytes start. If `blocks` raises, the archive does not list it."""
        start = self._add(entry, metadata, blocks)
        self._manifest.write(_manifest_line(entry, sha256()))
        return start

    def finish(self, now: datetime) -> None:
        manifest = Entry(MANIFEST, self._manifest.tell())
        gap = self.size - self._offset - _size_of(manifest) - self._directory.tell() - _END.size - len(COMMENT)
        for start in range(0, gap, BLOCK):
            self._put(bytes(min(BLOCK, gap - start)))
        self._add(manifest, Metadata(now, Permissions(0o600)), _blocks(self._manifest))
        start, size = self._offset, self._directory.tell()
        for block in _blocks(self._directory):
            self._put(block)
        end = b"PK\6\6", 44, _MADE_ON_UNIX | _VERSION, _VERSION, 0, 0, self._count, self._count, size, start
        locator = b"PK\6\7", 0, self._offset, 1
        old_end = b"PK\5\6", 0, 0, _SEE_ZIP64_SHORT, _SEE_ZIP64_SHORT, _SEE_ZIP64, _SEE_ZIP64, len(COMMENT)
        self._put(_END.pack(*end, *locator, *old_end) + COMMENT)

    def _add(self, entry: Entry, metadata: Metadata, blocks: Iterable[bytes]) -> int:
        name, size, offset, crc = entry.name, entry.size, self._offset, 0
        shared = _VERSION, _UTF8 | _HAS_DESCRIPTOR, zipfile.ZIP_STORED, *_dos_time(metadata.modified)
        time = _TIME, 5, 1, min(max(int(metadata.modified.timestamp()), 0), _SEE_ZIP64)
        header = _LOCAL.pack(b"PK\3\4", *shared, 0, _SEE_ZIP64, _SEE_ZIP64, len(name), _LOCAL_EXTRA.size)
        self._put(header + name + _LOCAL_EXTRA.pack(_ZIP64, 16, size, size, *time))
        start = self._offset
        for block in blocks:
            crc = zlib_ng.crc32(block, crc)
            self._put(block)
        assert self._offset == start + size
        self._put(_DESCRIPTOR.pack(b"PK\7\x08", crc, size, size))
        mode, owner, group = metadata.permissions or Permissions(0o755 if entry.type is FileType.FOLDER else 0o644)
        lengths, attributes = (len(name), _CENTRAL_EXTRA.size, 0), (_FORMATS[entry.type] | mode) << 16
        record = b"PK\1\2", _MADE_ON_UNIX | _VERSION, *shared, crc, _SEE_ZIP64, _SEE_ZIP64, *lengths, 0, 0
        ids = (-1 if id_ is None else id_ for id_ in (owner, group))
        ours = _OURS, 28, (metadata.modified - EPOCH) // _MICROSECOND, metadata.nanoseconds, metadata.kept_out, *ids
        extra = _CENTRAL_EXTRA.pack(_ZIP64, 24, size, size, offset, *time, *ours)
        self._directory.write(_CENTRAL.pack(*record, attributes, _SEE_ZIP64) + name + extra)
        self._count += 1
        return start

    def _put(self, block: bytes) -> None:
        self._write(block)
        self._offset += len(block)


def _size_of(entry: Entry) -> int:
    records = _LOCAL.size + _LOCAL_EXTRA.size + _DESCRIPTOR.size + _CENTRAL.size + _CENTRAL_EXTRA.size
    return records + 2 * len(entry.name) + entry.size


def _manifest_line(entry: Entry, sha256: str) -> bytes:
    """`sha256sum` would follow a link, so only regular files are listed."""
    return manifest_line(sha256, entry.path).encode() if entry.type is FileType.FILE else b""


def _dos_time(moment: datetime) -> tuple[int, int]:
    t = min(max(moment, _DOS_YEARS[0]), _DOS_YEARS[1]).astimezone(UTC)
    return t.hour << 11 | t.minute << 5 | t.second // 2, (t.year - 1980) << 9 | t.month << 5 | t.day


def _spool() -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(_IN_MEMORY)


def _blocks(spool: IO[bytes]) -> Iterator[bytes]:
    spool.seek(0)
    return iter(partial(spool.read, BLOCK), b"")


class Listed(NamedTuple):
    """A member, as the directory and the manifest of its bundle describe it."""

    entry: Entry
    metadata: Metadata
    start: int
    sha256: str | None


def read_directory(read: Callable[[int, int], bytes], size: int) -> list[Listed]:
    """Return a bundle's members, given a function that reads a range of it. Raises ValueError for any other file."""
    try:
        with zipfile.ZipFile(_Ranges(read, size)) as archive:
            *infos, last = archive.infolist() or [zipfile.ZipInfo()]
            if archive.comment != COMMENT or last.filename != MANIFEST or last.compress_type != zipfile.ZIP_STORED:
                raise ValueError("another program has written or changed it")
            digests = _digests(archive.read(last).decode())
    except (zipfile.BadZipFile, struct.error, EOFError, NotImplementedError, RuntimeError, UnicodeError) as error:
        raise ValueError(f"it is damaged, or no ZIP file ({error})") from None
    return [_listed(info, digests, last.header_offset) for info in infos]


def _digests(manifest: str) -> dict[str, str]:
    digests = {}
    for line in manifest.split("\n")[:-1]:
        if not (match := _MANIFEST_LINE.fullmatch(line)):
            raise ValueError("its manifest is damaged")
        digests[(match[3].replace("\\\\", "\\") if match[1] else match[3]).removeprefix("./")] = match[2]
    return digests


def _listed(info: zipfile.ZipInfo, digests: dict[str, str], end: int) -> Listed:
    path, mode = info.orig_filename.removesuffix("/"), info.external_attr >> 16
    type_ = next((type_ for type_, bits in _FORMATS.items() if bits == stat.S_IFMT(mode)), None)
    start = info.header_offset + _LOCAL.size + len(info.orig_filename.encode()) + _LOCAL_EXTRA.size
    is_ours = info.compress_type == zipfile.ZIP_STORED and len(info.extra) == _CENTRAL_EXTRA.size
    if not (type_ and is_ours and 0 <= start <= end - info.file_size) or (type_ is FileType.FILE) != (path in digests):
        raise ValueError(f"its record of {path!r} is damaged, or not ours")
    *_, microseconds, nanoseconds, kept_out, owner, group = _CENTRAL_EXTRA.unpack(info.extra)
    try:
        modified = EPOCH + microseconds * _MICROSECOND
    except OverflowError:
        raise ValueError(f"its record of {path!r} has no possible date") from None
    permissions = Permissions(mode & 0o1777, *(None if id_ < 0 else id_ for id_ in (owner, group)))
    entry = Entry(path, info.file_size, type_)
    return Listed(entry, Metadata(modified, permissions, kept_out, nanoseconds), start, digests.get(path))


class _Ranges(io.RawIOBase):
    """A file on storage, as `zipfile` wants it."""

    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read, self._size, self._position = read, size, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = min(self._position, self._size)
        self._position = self._size if size < 0 else min(start + size, self._size)
        if self._position - start > _LARGEST_READ:
            raise ValueError("its directory or its manifest is larger than ours can be")
        return self._read(start, self._position)
