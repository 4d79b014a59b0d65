"""How the launcher's Airflow connects to its own SQLite file.

Airflow creates a backfill's runs inside savepoints. SQLite starts such a transaction as a reader, and refuses
it the write lock at once, with "database is locked", if anyone has committed since. Taking the write lock first
makes it wait its turn instead. This can go when Airflow does so itself.
"""

import sqlite3
from typing import Any, Self


class _Cursor(sqlite3.Cursor):
    def execute(self, sql: str, parameters: Any = (), /) -> Self:
        if sql.startswith("SAVEPOINT") and not self.connection.in_transaction:
            super().execute("BEGIN IMMEDIATE")
        return super().execute(sql, parameters)


class _Connection(sqlite3.Connection):
    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(factory)


CONNECT_ARGS = {"factory": _Connection, "timeout": 30}
