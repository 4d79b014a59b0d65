"""Thousands of values in one statement.

SQLAlchemy and mysqlclient between them spend several microseconds on each parameter, more than the server spends
on storing it. So values are converted a column at a time and, for MySQL, written into the statement. Text and
bytes go there as hexadecimal, which leaves nothing to escape. Without this, bookkeeping takes a third longer.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from itertools import repeat
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from parcelflow.database.types import Utf8Bytes
from parcelflow.model.clock import Id

_MYSQL = ("mysql", "mariadb")
_STATEMENT_BYTES = 1 << 20
_RUN = 8
"""Consecutive ids are asked for by range if their runs are this long on average."""

_LITERALS: dict[type, Callable[[list[Any]], list[str]]] = {
    bytes: lambda values: [f"x'{value.hex()}'" for value in values],
    str: lambda values: [f"x'{value.encode().hex()}'" for value in values],
    int: lambda values: list(map(str, values)),
    float: lambda values: list(map(repr, values)),
    bool: lambda values: list(map(str, values)),
    datetime: lambda values: [f"'{value}'" for value in values],
    type(None): lambda values: ["NULL"] * len(values),
}


def insert(
    connection: sa.Connection, table: sa.Table, own: Mapping[str, Iterable[Any]], shared: Mapping[str, Any]
) -> None:
    dialect, names = connection.dialect, [*own, *shared]
    quote = dialect.identifier_preparer.quote
    head = f"INSERT INTO {quote(table.name)} ({', '.join(map(quote, names))}) VALUES "
    convert = _literals if dialect.name in _MYSQL else _parameters
    columns = [convert(dialect, table.c[name], list(values)) for name, values in own.items()]
    constants = [repeat(convert(dialect, table.c[name], [value])[0]) for name, value in shared.items()]
    if not (tuples := list(zip(*columns, *constants, strict=False))):
        return
    if dialect.name not in _MYSQL:
        mark = "?" if dialect.paramstyle == "qmark" else "%s"
        connection.exec_driver_sql(f"{head}({', '.join(mark for _ in names)})", tuples)
        return
    texts = list(map(",".join, tuples))
    step = max(1, _STATEMENT_BYTES // max(map(len, texts)))
    for start in range(0, len(texts), step):
        connection.exec_driver_sql(f"{head}({'),('.join(texts[start : start + step])})")


def unindexed(condition: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    """Hide a condition from the planner, which would otherwise leave the index that the other conditions suit."""
    return sa.case((condition, 1), else_=0) == 1


class IsIn(sa.ColumnElement[bool]):
    """`column IN (values)`, for ids and exact text."""

    inherit_cache = False
    type = sa.Boolean()
    _is_implicitly_boolean = True

    def __init__(self, column: sa.ColumnElement[Any], values: Collection[Any]) -> None:
        self.column, self.values = column, list(values)

    def self_group(self, against: object = None) -> "IsIn":
        return self


@compiles(IsIn)
def _compile(condition: IsIn, compiler: SQLCompiler, **options: Any) -> str:
    if not condition.values:
        return compiler.process(condition.column.in_([]), **options)
    name = compiler.process(condition.column, **options)
    if compiler.dialect.name not in _MYSQL:
        # `in_` would put the values in a reference cycle, and millions could pile up before the next collection.
        values = sa.bindparam(None, condition.values, condition.column.type, expanding=True)
        return f"{name} IN {compiler.process(values, **options)}"
    if isinstance(condition.values[0], bytes) and len(runs := _runs(condition.values)) * _RUN <= len(condition.values):
        return "(" + " OR ".join(f"{name} BETWEEN x'{first:032x}' AND x'{last:032x}'" for first, last in runs) + ")"
    return f"{name} IN ({','.join(_literals(compiler.dialect, condition.column, condition.values))})"


def _runs(ids: Iterable[Id]) -> list[tuple[int, int]]:
    """Return the first and last of each run of consecutive ids.

    Ids are given out consecutively, and one range costs the server less than many look-ups. Without ranges,
    bookkeeping with one file a parcel takes a seventh longer.
    """
    numbers = set(map(int.from_bytes, ids))
    firsts = [number for number in numbers if number - 1 not in numbers]
    lasts = [number for number in numbers if number + 1 not in numbers]
    return list(zip(sorted(firsts), sorted(lasts), strict=True))


def _parameters(dialect: sa.Dialect, column: sa.ColumnElement[Any], values: list[Any]) -> list[Any]:
    if isinstance(column.type, sa.LargeBinary):  # every driver takes bytes as they are
        return values
    process = column.type.dialect_impl(dialect).bind_processor(dialect)
    return list(map(process, values)) if process else values


def _literals(dialect: sa.Dialect, column: sa.ColumnElement[Any], values: list[Any]) -> list[str]:
    kind = column.type.dialect_impl(dialect)
    if isinstance(kind, sa.TypeDecorator) and not isinstance(kind, Utf8Bytes):
        values = [kind.process_bind_param(value, dialect) for value in values]
    if len(types := set(map(type, values))) == 1:
        return _LITERALS[types.pop()](values)
    return [_LITERALS[type(value)]([value])[0] for value in values]
