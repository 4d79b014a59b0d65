"""A transaction, as queries see it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from parcelflow.database import bulk
from parcelflow.model.errors import StaleError


class Tx:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._journals: dict[sa.Table, dict[tuple[Any, ...], list[int]]] = {}

    @property
    def dialect(self) -> str:
        return self._connection.dialect.name

    def execute(
        self, statement: sa.Executable, rows: Sequence[Mapping[str, Any]] | None = None
    ) -> "sa.CursorResult[*tuple[Any, ...]]":
        return self._connection.execute(statement, rows)

    def insert(self, table: sa.Table, rows: Sequence[Mapping[str, Any]], /, **shared: object) -> None:
        """Insert rows in bulk. `shared` are the columns that are the same in every row."""
        if rows:
            self.insert_columns(table, {name: map(itemgetter(name), rows) for name in rows[0]}, **shared)

    def insert_columns(self, table: sa.Table, columns: Mapping[str, Iterable[Any]], /, **shared: object) -> None:
        """Insert rows that are given as columns of equal length, which saves a mapping for each row."""
        bulk.insert(self._connection, table, columns, shared)

    def may_have(self, column: sa.Column[str], values: Collection[str], *where: sa.ColumnElement[bool]) -> bool:
        """Return False if no row lies between the least and greatest of `values`. One look-up can so save thousands."""
        if not values:
            return False
        query = sa.select(column).where(*where, column >= min(values), column <= max(values))
        return self.execute(query.limit(1)).first() is not None

    def rename(self, column: sa.Column[str], names: Mapping[str, str], *where: sa.ColumnElement[bool]) -> None:
        """Give a column new values, by its old ones."""
        if self.may_have(column, names, *where):
            old, new = (sa.bindparam(word, type_=column.type) for word in ("old", "new"))
            update = sa.update(column.table).where(*where, column == old).values({column: new})
            self.execute(update, [{"old": before, "new": after} for before, after in names.items()])

    def expect(self, count: int, statement: sa.Update | sa.Delete) -> None:
        """Run a guarded statement. If it matches any other number of rows, the transaction is void."""
        if self.execute(statement).rowcount != count:
            raise StaleError(f"rows of {statement.table} changed under this batch")

    def journal(self, table: sa.Table, key: tuple[Any, ...], values: Sequence[int]) -> None:
        """Add to a counter. Each key gets one journal row, just before the commit."""
        sums = self._journals.setdefault(table, {}).setdefault(key, [0] * len(values))
        for index, value in enumerate(values):
            sums[index] += value

    def flush(self) -> None:
        for table, changes in self._journals.items():
            _id, *names = table.c.keys()
            rows = [dict(zip(names, (*key, *sums), strict=True)) for key, sums in changes.items() if any(sums)]
            self.insert(table, rows)
        self._journals.clear()
