"""A transaction, as queries see it."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from parcelflow.model.errors import StaleError
from parcelflow.store import bulk


class Tx:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._journals: dict[sa.Table, dict[tuple[Any, ...], list[int]]] = {}

    def execute(
        self, statement: sa.Executable, rows: Sequence[Mapping[str, Any]] | None = None
    ) -> "sa.CursorResult[*tuple[Any, ...]]":
        return self._connection.execute(statement, rows)

    def insert(self, table: sa.Table, rows: Sequence[Mapping[str, Any]], /, **shared: object) -> None:
        """`shared` are the columns that are the same in every row."""
        if rows:
            bulk.insert(self._connection, table, rows, shared)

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
