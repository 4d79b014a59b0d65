"""Put a recorded release's project back, with its rows in whichever database the test uses."""

import json
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import sqlalchemy as sa

from parcelflow.airflow.outside import resolve
from parcelflow.database import migrate
from tests.releases.record import write

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/database.sql"))


def restore(release, world):
    for name, (text, modified) in json.loads((release / "files.json").read_text()).items():
        write(world.folder / name, text, modified)
    with closing(sqlite3.connect(":memory:")) as recorded, closing(world.project.database(resolve)) as db:
        recorded.executescript((release / "database.sql").read_text())
        ((revision,),) = recorded.execute(f"SELECT * FROM {migrate.VERSION_TABLE}")
        migrate.upgrade(db, revision)
        (schema := sa.MetaData()).reflect(db.engine)
        with db.engine.begin() as connection:
            for table in schema.sorted_tables:
                if table.name != migrate.VERSION_TABLE and (rows := _rows(recorded, table)):
                    connection.execute(table.insert(), rows)


def _rows(recorded, table):
    """Serial numbers are left to the database, or PostgreSQL would give them out again."""
    columns = [column for column in table.columns if column.name not in ("LogID", "JournalID", "ReviewID")]
    names = ", ".join(f'"{column.name}"' for column in columns)
    return [
        {column.name: _as_stored(column, value) for column, value in zip(columns, row, strict=True)}
        for row in recorded.execute(f'SELECT {names} FROM "{table.name}" ORDER BY rowid')
    ]


def _as_stored(column, value):
    if isinstance(value, str) and column.type.python_type is datetime:
        return datetime.fromisoformat(value)
    return value.encode() if isinstance(value, str) and column.type.python_type is bytes else value
