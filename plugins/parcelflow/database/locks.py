"""Named locks that die with their holder."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa
import xxhash

from parcelflow.model.errors import ConfigError


@contextmanager
def try_lock(connection: sa.Connection, name: str) -> Iterator[bool]:
    """Hold the lock for the block if it is free, and yield whether it was."""
    database = connection.engine.url.database
    digest = xxhash.xxh3_64(f"{database}\0{name}".encode())  # MySQL's locks span all databases of a server
    if connection.dialect.name == "sqlite":
        lock = _file_lock(Path(f"{os.path.realpath(str(database))}.locks", name.replace("/", "_")))
    elif connection.dialect.name == "postgresql":
        key = sa.literal(digest.intdigest() >> 1, sa.BigInteger)
        lock = _session_lock(connection, sa.func.pg_try_advisory_lock(key), sa.func.pg_advisory_unlock(key))
    else:
        label = f"parcelflow-{digest.hexdigest()}"
        lock = _session_lock(connection, sa.func.get_lock(label, 0), sa.func.release_lock(label))
    with lock as held:
        yield held


def read_only(folder: Path) -> ConfigError:
    return ConfigError(
        f"SQLite needs the right to write in {folder}, even to read; "
        "run this as the project's owner, or move to a database server"
    )


@contextmanager
def _session_lock(connection: sa.Connection, take: sa.Function[bool], release: sa.Function[bool]) -> Iterator[bool]:
    held = bool(connection.scalar(sa.select(take)))
    connection.rollback()
    try:
        yield held
    finally:
        if held and not connection.invalidated:
            try:
                connection.rollback()
                connection.execute(sa.select(release))
                connection.rollback()
            except sa.exc.DBAPIError:
                connection.invalidate()  # closing it releases the lock just as well


@contextmanager
def _file_lock(path: Path) -> Iterator[bool]:
    try:
        path.parent.mkdir(exist_ok=True)
        file = path.open("a")
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EROFS):
            raise read_only(path.parents[1]) from None
        raise
    with file:
        held = False
        with suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder deletes the file, perhaps after we opened it: then ours locks nothing.
            held = os.path.samestat(os.fstat(file.fileno()), path.stat())
        try:
            yield held
        finally:
            if held:
                path.unlink()
