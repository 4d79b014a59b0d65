"""Column types that behave alike on SQLite, MySQL, MariaDB and PostgreSQL.

Migrations use these, so how one is stored may never change: add another type instead.
"""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from parcelflow.model.descriptors import canonical
from parcelflow.model.reason_codes import dump, load
from parcelflow.model.reasons import Reason, as_reason

_MYSQL = ("mysql", "mariadb")

TABLE_OPTIONS: dict[str, Any] = {
    f"{dialect}_{option}": value
    for dialect in _MYSQL
    for option, value in (("engine", "InnoDB"), ("charset", "utf8mb4"))
}


class Utf8Bytes(sa.TypeDecorator[str]):
    impl = mysql.VARBINARY
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> bytes | None:
        return None if value is None else value.encode()

    def result_processor(self, dialect: sa.Dialect, coltype: object) -> Callable[[Any], str | None]:
        return lambda value: None if value is None else value.decode()  # half the cost of `process_result_value`


def _text() -> sa.Text:
    return sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def exact(size: int) -> sa.types.TypeEngine[str]:
    """Return a type for text of up to `size` bytes that compares and sorts byte for byte.

    Even MySQL's binary collation pads with spaces, so there it is stored as bytes.
    """
    return _text().with_variant(Utf8Bytes(size), *_MYSQL)


def one_of(*words: str) -> sa.types.TypeEngine[str]:
    """Return a fixed-length type for a status. InnoDB updates a row in place, at half the cost, if its length stays."""
    return _text().with_variant(mysql.ENUM(*words), *_MYSQL)


def binary16() -> sa.types.TypeEngine[bytes]:
    return sa.LargeBinary().with_variant(mysql.BINARY(16), *_MYSQL)


def blob() -> sa.types.TypeEngine[bytes]:
    return sa.LargeBinary().with_variant(mysql.LONGBLOB(), *_MYSQL)


def serial() -> sa.types.TypeEngine[int]:
    return sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def storable(text: str, size: int) -> str:
    """Cut a message to `size` bytes, and take out the characters that some database would refuse."""
    return text.replace("\0", " ").encode(errors="backslashreplace")[:size].decode(errors="ignore")


class Prose(sa.TypeDecorator[str]):
    """Text for people to read."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and storable(value, 8000)


class ReasonText(sa.TypeDecorator[Reason]):
    """A reason as its code. Whatever an earlier release stored here as a sentence is read as a cause."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Reason | str | None, dialect: sa.Dialect) -> str:
        return storable(dump(as_reason(value or "")), 60_000)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Reason:
        return load(value or "")


class JsonText(sa.TypeDecorator[Any]):
    """JSON kept as written: the native types reorder keys and round numbers, each in its own way."""

    impl = sa.Text
    cache_ok = True

    def load_dialect_impl(self, dialect: sa.Dialect) -> sa.types.TypeEngine[Any]:
        return mysql.LONGTEXT() if dialect.name in _MYSQL else sa.Text()

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str:
        return canonical(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else json.loads(value)


class BulkJson(JsonText):
    """For requests, which are large. Several times as fast, but its text must be valid Unicode."""

    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str:
        return msgspec.json.encode(value).decode()

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else msgspec.json.decode(value)


class Utc(sa.TypeDecorator[datetime]):
    impl = sa.DateTime
    cache_ok = True

    def load_dialect_impl(self, dialect: sa.Dialect) -> sa.types.TypeEngine[Any]:
        return mysql.DATETIME(fsp=6) if dialect.name in _MYSQL else dialect.type_descriptor(sa.DateTime())

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def bind_processor(self, dialect: sa.Dialect) -> Callable[[datetime | None], Any] | None:
        if dialect.name == "sqlite":  # the text that SQLAlchemy would make, at a fifth of the cost
            return lambda value: value and value.astimezone(UTC).isoformat(" ", "microseconds").removesuffix("+00:00")
        return super().bind_processor(dialect)

    def result_processor(self, dialect: sa.Dialect, coltype: object) -> Callable[[Any], datetime | None]:
        if dialect.name == "sqlite":  # which keeps it as text
            return lambda value: value and datetime.fromisoformat(f"{value}Z")
        return lambda value: value and datetime.combine(value, value.time(), UTC)  # `replace` is much slower
