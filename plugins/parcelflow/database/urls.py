"""From a URL or an Airflow connection to a database.

Airflow's own hooks are not asked for the URL: MySQL's mangles spaces in passwords and the `ssl` extra.
"""

import json
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from parcelflow.database.connection import Database
from parcelflow.model.elements import Credentials
from parcelflow.model.errors import ConfigError

_TIMEOUT = {"connect_timeout": 20}
_MYSQL_DRIVERS = {"mysqlclient": "mysql+mysqldb", "pymysql": "mysql+pymysql"}
_MYSQL_EXTRAS = ("ssl", "ssl_mode", "unix_socket", "connect_timeout")
_POSTGRES_EXTRAS = ("sslmode", "sslrootcert", "sslcert", "sslkey", "sslcrl", "options", "connect_timeout")


def embedded(path: Path) -> Database:
    return Database(sa.URL.create("sqlite", database=str(path)))


def from_url(text: str, folder: Path) -> Database:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise ConfigError("PARCELFLOW_DATABASE_URL is not a URL such as mysql://user:password@host/name") from None
    kind = url.get_backend_name()
    if kind == "sqlite" and url.database not in (None, "", ":memory:"):
        return embedded(folder / str(url.database))
    if kind in ("mysql", "mariadb"):
        return Database(url.update_query_dict({"charset": "utf8mb4"}))
    if kind in ("postgres", "postgresql"):
        return Database(url if "+" in url.drivername else url.set(drivername="postgresql+psycopg"))
    raise ConfigError("PARCELFLOW_DATABASE_URL must name an SQLite file, or a MySQL, MariaDB or PostgreSQL database")


def from_connection(connection: Credentials) -> Database:
    name, extra = f"connection {connection.conn_id!r}", connection.extra
    if connection.conn_type == "mysql":
        driver = _MYSQL_DRIVERS.get(extra.get("client", "mysqlclient"))
        if not driver:
            raise ConfigError(f"{name}: the extra `client` must be one of {', '.join(_MYSQL_DRIVERS)}")
        arguments = _mysql_arguments(connection)
    elif connection.conn_type in ("postgres", "postgresql"):
        driver, arguments = ("postgresql+psycopg", {key: extra[key] for key in _POSTGRES_EXTRAS if key in extra})
    else:
        raise ConfigError(f"{name} has the type {connection.conn_type!r}; the database needs mysql or postgres")
    if not connection.schema:
        raise ConfigError(f"{name} names no database; fill in its Schema field")
    url = sa.URL.create(
        driver, connection.login, connection.password, connection.host, connection.port, connection.schema
    )
    return Database(url, _TIMEOUT | arguments)


def _mysql_arguments(connection: Credentials) -> dict[str, Any]:
    extra = connection.extra
    arguments = {key: extra[key] for key in _MYSQL_EXTRAS if key in extra}
    try:
        ssl = json.loads(extra["ssl"]) if isinstance(extra.get("ssl"), str) else extra.get("ssl", {})
        ssl = {**ssl, **{key: extra[f"ssl_{key}"] for key in ("ca", "cert", "key") if f"ssl_{key}" in extra}}
    except (ValueError, TypeError):
        raise ConfigError(f'connection {connection.conn_id!r}: write the extra `ssl` like {{"ca": "ca.pem"}}') from None
    if ssl:
        arguments["ssl"] = ssl
    if "ca" in ssl and extra.get("client") != "pymysql":
        arguments.setdefault("ssl_mode", "VERIFY_IDENTITY")  # left alone, mysqlclient would not use the CA
    return arguments | {"charset": "utf8mb4"}
