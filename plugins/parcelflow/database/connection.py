"""Transactions, locks, and starting again after a deadlock or a dropped connection."""

import logging
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from parcelflow.database.locks import read_only, try_lock
from parcelflow.database.tx import Tx
from parcelflow.model.clock import Timer
from parcelflow.model.errors import ConfigError, ParcelflowError, StaleError, UnavailableError

P = ParamSpec("P")
T = TypeVar("T")

log = logging.getLogger(__name__)
# The pool logs a traceback for a dead connection that it is handed back, and then replaces it: nothing to act on.
logging.getLogger("sqlalchemy.pool.impl.QueuePool.parcelflow").setLevel(logging.CRITICAL)

_ATTEMPTS = 10
_LOCK_WAIT = 900.0
_PING = 1.0
_MYSQL_DATETIME = 12  # the type's number in the wire protocol
# An integrity error means that someone else inserted the row first; the next attempt will see it.
_PASSING = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.IntegrityError, StaleError)


class Session:
    """One connection. It never reconnects, so what commits under a lock commits while the lock is held."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._in_use = threading.Lock()

    @property
    def lost(self) -> bool:
        return self._connection.invalidated

    def read(self, query: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        with self._in_use, self._begin():
            return query(Tx(self._connection), *args, **kwargs)

    def write(self, work: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        with self._in_use, self._begin():
            if self._connection.dialect.name == "sqlite":
                self._connection.exec_driver_sql("BEGIN IMMEDIATE")  # stands in for every row lock
            tx = Tx(self._connection)
            result = work(tx, *args, **kwargs)
            tx.flush()
            return result

    @contextmanager
    def kept_alive(self) -> Iterator[None]:
        """Ping the connection during the block.

        Servers and firewalls drop an idle one, and its locks would go with it.
        """
        over = threading.Event()

        def ping() -> None:
            with suppress(sa.exc.DBAPIError, StaleError):  # the holder finds out when it next uses the session
                while not over.wait(_PING):
                    self.read(lambda tx: tx.execute(sa.select(1)))

        thread = threading.Thread(target=ping, daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()

    def _begin(self) -> sa.RootTransaction:
        if self._connection.invalidated:
            raise StaleError("the connection was lost, and its locks with it")
        return self._connection.begin()


class Database:
    def __init__(self, url: sa.URL, connect_args: dict[str, Any] | None = None) -> None:
        self.label = url.render_as_string(hide_password=True).partition("?")[0]
        self.embedded = url.get_backend_name() == "sqlite"
        options: dict[str, Any] = {"connect_args": connect_args or {}, "max_overflow": -1}
        if self.embedded:
            options["connect_args"] = {"timeout": 120, "isolation_level": None}
        else:
            options |= {"isolation_level": "READ COMMITTED", "pool_pre_ping": True}
        try:
            self.engine = sa.create_engine(url, pool_logging_name="parcelflow", **options)
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            extra = "postgres" if url.get_backend_name() == "postgresql" else "mysql"
            raise ConfigError(f"no driver for {self.label}: {error}; install parcelflow's `{extra}` extra") from None
        if self.embedded:
            sa.event.listen(self.engine, "connect", _configure_sqlite)
        elif self.engine.driver == "mysqldb":
            sa.event.listen(self.engine, "connect", _configure_mysqlclient)

    def read(self, query: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return self._in_session(lambda session: session.read(query, *args, **kwargs))

    def write(self, work: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work` in one transaction. It may run again, even after a commit whose reply was lost."""
        return self._in_session(lambda session: session.write(work, *args, **kwargs))

    def locked(self, name: str, work: Callable[[Session], T]) -> T:
        """Wait for a lock, and run `work` on the connection that holds it. If that is lost, start again."""

        def attempt() -> T:
            timer = Timer(_LOCK_WAIT)
            while not timer.expired:
                with self.try_lock(name) as session:
                    if session:
                        return work(session)
                time.sleep(random.uniform(0.005, 0.05))
            raise UnavailableError(f"another process has held the {name!r} lock for {_LOCK_WAIT:g}s; is it stopped?")

        return self.retrying(attempt)

    def if_free(self, name: str, work: Callable[[Session], T]) -> T | None:
        """Run `work` under the lock, or return None at once if someone else holds it."""

        def attempt() -> T | None:
            with self.try_lock(name) as session:
                return work(session) if session else None

        return self.retrying(attempt)

    @contextmanager
    def try_lock(self, name: str) -> Iterator[Session | None]:
        with self.engine.connect() as connection, try_lock(connection, name) as held:
            session = Session(connection)
            with session.kept_alive() if held and not self.embedded else nullcontext():
                yield session if held else None

    def retrying(self, attempt: Callable[[], T]) -> T:
        for number in range(_ATTEMPTS):
            try:
                return attempt()
            except _PASSING as error:
                if _is_read_only(error):
                    raise self.unavailable(error) from error
                failure = error
                log.debug("starting the batch again: %s", error)
                time.sleep(random.uniform(0.5, 1) * min(0.02 * 2**number, 5))
        raise self.unavailable(failure) from failure

    def unavailable(self, error: Exception) -> ParcelflowError:
        if _is_read_only(error):
            return read_only(Path(str(self.engine.url.database)).parent)
        return UnavailableError(f"cannot use the database {self.label}: {getattr(error, 'orig', error)}")

    def close(self) -> None:
        self.engine.dispose()

    def _in_session(self, work: Callable[[Session], T]) -> T:
        def attempt() -> T:
            with self.engine.connect() as connection:
                return work(Session(connection))

        return self.retrying(attempt)


def _is_read_only(error: Exception) -> bool:
    return getattr(getattr(error, "orig", None), "sqlite_errorname", "").startswith("SQLITE_READONLY")


def _configure_mysqlclient(connection: Any, _record: object) -> None:
    """Replace the driver's slow parser of dates. With that parser, bookkeeping takes a tenth to a sixth longer."""
    connection.converter[_MYSQL_DATETIME] = datetime.fromisoformat


def _configure_sqlite(connection: Any, _record: object) -> None:
    # FULL, because a commit that a power cut undoes could be the one that marked a replica for removal.
    for pragma in ("synchronous=FULL", "foreign_keys=ON", "cache_size=-32768"):
        connection.execute(f"PRAGMA {pragma}")
