"""Thousands of values in one statement.

SQLAlchemy and mysqlclient between them spend several microseconds on each parameter, more than the server spends
on storing it. So values are converted a column at a time and, for MySQL, written into the statement. Text and
bytes go there as hexadecimal, which leaves nothing to escape.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from itertools import repeat
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

_MYSQL = ("mysql", "mariadb")
_STATEMENT_BYTES = 1 << 20
_LITERALS: dict[type, Callable[[Any], str]] = {
    bytes: lambda value: f"x'{value.hex()}'",
    str: lambda value: f"x'{value.encode().hex()}'",
    int: str,
    bool: str,
    datetime: lambda value: f"'{value}'",
    type(None): lambda _: "NULL",
}


def insert(
    connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]], shared: Mapping[str, Any]
) -> None:
    dialect, names = connection.dialect, [*rows[0], *shared]
    quote = dialect.identifier_preparer.quote
    head = f"INSERT INTO {quote(table.name)} ({', '.join(map(quote, names))}) VALUES "
    convert = _literals if dialect.name in _MYSQL else _parameters
    columns = [convert(dialect, table.c[name], [row[name] for row in rows]) for name in rows[0]]
    constants = [repeat(convert(dialect, table.c[name], [value])[0]) for name, value in shared.items()]
    tuples = list(zip(*columns, *constants, strict=False))
    if dialect.name not in _MYSQL:
        mark = "?" if dialect.paramstyle == "qmark" else "%s"
        connection.exec_driver_sql(f"{head}({', '.join(mark for _ in names)})", tuples)
        return
    texts = list(map(",".join, tuples))
    step = max(1, _STATEMENT_BYTES // max(map(len, texts)))
    for start in range(0, len(texts), step):
        connection.exec_driver_sql(f"{head}({'),('.join(texts[start : start + step])})")


class Among(sa.ColumnElement[bool]):
    """`column IN (values)`, for ids and exact text."""

    inherit_cache = False
    type = sa.Boolean()
    _is_implicitly_boolean = True

    def __init__(self, column: sa.ColumnElement[Any], values: Collection[Any]) -> None:
        self.column, self.values = column, list(values)

    def self_group(self, against: object = None) -> "Among":
        return self


@compiles(Among)
def _among(among: Among, compiler: SQLCompiler, **options: Any) -> str:
    if compiler.dialect.name not in _MYSQL or not among.values:
        return compiler.process(among.column.in_(among.values), **options)
    literals = ",".join(_literals(compiler.dialect, among.column, among.values))
    return f"{compiler.process(among.column, **options)} IN ({literals})"


def _parameters(dialect: sa.Dialect, column: sa.ColumnElement[Any], values: list[Any]) -> list[Any]:
    if isinstance(column.type, sa.LargeBinary):  # every driver takes bytes as they are
        return values
    process = column.type.dialect_impl(dialect).bind_processor(dialect)
    return list(map(process, values)) if process else values


def _literals(dialect: sa.Dialect, column: sa.ColumnElement[Any], values: list[Any]) -> list[str]:
    kind = column.type.dialect_impl(dialect)
    if isinstance(kind, sa.TypeDecorator):
        values = [kind.process_bind_param(value, dialect) for value in values]
    return [_LITERALS[type(value)](value) for value in values]
