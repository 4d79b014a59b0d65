"""The schema's version, and Alembic."""

from pathlib import Path

import sqlalchemy as sa

from parcelflow.database.connection import Database
from parcelflow.model.errors import ConfigError

REVISION = "0014"
"""The newest migration. Naming it here spares every command the import of Alembic."""

VERSION_TABLE = "ParcelflowSchema"  # not Alembic's default, which Airflow may be using in the same database


def stored_revision(db: Database) -> str | None:
    try:
        with db.engine.connect() as connection:
            if not sa.inspect(connection).has_table(VERSION_TABLE):
                return None
            return connection.scalar(sa.select(sa.table(VERSION_TABLE, sa.column("version_num"))))
    except sa.exc.DBAPIError as error:
        raise db.unavailable(error) from error


def require_current(db: Database) -> None:
    revision = stored_revision(db)
    if revision is None and db.embedded:
        upgrade(db)
    elif revision is None:
        raise ConfigError(f"the database {db.label} has no parcelflow tables; run `parcelflow db upgrade`")
    elif revision != REVISION:
        _refuse_newer(db, revision)
        raise ConfigError(
            f"the schema in {db.label} ({revision}) is older than this parcelflow's ({REVISION}); "
            "back it up and run `parcelflow db upgrade`"
        )


def upgrade(db: Database, revision: str = "head") -> None:
    from alembic import command
    from alembic.config import Config

    def migrate(_session: object) -> None:
        _refuse_newer(db, stored_revision(db))
        config = Config()
        config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        try:
            with db.engine.begin() as connection:
                if db.embedded:
                    connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                config.attributes["connection"] = connection
                command.upgrade(config, revision)
        except sa.exc.DBAPIError as error:
            raise db.unavailable(error) from error

    _refuse_newer(db, stored_revision(db))  # and fail at once, not after retries, if it cannot be reached
    db.locked("migrate", migrate)


def _refuse_newer(db: Database, revision: str | None) -> None:
    if revision and revision > REVISION:
        raise ConfigError(
            f"the schema in {db.label} ({revision}) is newer than this parcelflow's ({REVISION}); upgrade parcelflow"
        )
