"""What only this host's kernel knows: its size, what is mounted, and which files are open for writing."""

import errno
import fcntl
import os
import re
import signal
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

FSTAB, _MOUNTS = Path("/etc/fstab"), Path("/proc/self/mounts")
_MEMORY_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")

_NETWORKED = ("nfs", "cifs", "smb")
"""These file systems refuse a lease on any file that their server has not delegated to this host."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory() -> int:
    """Return the bytes that the host has, or that this container may use."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _MEMORY_LIMITS:
        with suppress(OSError, ValueError):  # it says "max" if there is no limit
            limits.append(int(path.read_text()))
    return min(limits)


def mounts() -> dict[str, str]:
    """Return the type of the file system at each mount point."""
    return dict(_mount_table(_MOUNTS))


def declared_mounts() -> set[str]:
    return {path for path, _ in _mount_table(FSTAB) if path.startswith("/")}


def _mount_table(table: Path) -> Iterator[tuple[str, str]]:
    with suppress(FileNotFoundError, PermissionError):
        for line in table.read_bytes().splitlines():
            if len(fields := line.split()) >= 3 and not fields[0].startswith(b"#"):
                path = re.sub(rb"\\([0-3][0-7]{2})", lambda octal: bytes([int(octal[1], 8)]), fields[1])
                yield os.path.normpath(os.fsdecode(path)), os.fsdecode(fields[2])


def paths_open_for_writing() -> set[str]:
    """Return what the processes that we may inspect have open for writing. No file system is asked."""
    paths = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError), os.scandir(process / "fd") as descriptors:
            for descriptor in descriptors:
                with suppress(OSError):  # it may have been closed since
                    if descriptor.stat(follow_symlinks=False).st_mode & stat.S_IWUSR:
                        paths.add(os.readlink(descriptor.path))
    return paths


def has_writer(path: str) -> bool | None:
    """Say whether any process has the file open for writing, or return None if the kernel will not tell us.

    It grants a read lease only if none has. Unlike `paths_open_for_writing`, that sees into other containers too.
    """
    if not hasattr(fcntl, "F_SETLEASE"):
        return None
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except PermissionError:
        return None
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # the default, SIGIO, would kill us if a writer came
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return True if error.errno == errno.EAGAIN and not _type_at(path).startswith(_NETWORKED) else None
    finally:
        os.close(descriptor)
    return False


def _type_at(path: str) -> str:
    types = mounts()
    return next((types[str(parent)] for parent in Path(path).parents if str(parent) in types), "")
