"""Airflow connections as Credentials."""

import json
import threading
from typing import Any

from airflow.sdk import BaseHook
from airflow.sdk.exceptions import AirflowNotFoundException

from parcelflow.model.elements import Credentials
from parcelflow.model.errors import ConfigError

_one_at_a_time = threading.Lock()  # parallel look-ups have been seen to miss a stored connection


def in_airflow(conn_id: str) -> Credentials:
    """Look up a connection from a task, a trigger or the API server."""
    try:
        with _one_at_a_time:
            return _credentials(BaseHook.get_connection(conn_id))
    except AirflowNotFoundException:
        raise _missing(conn_id) from None


def from_task(conn_id: str) -> Credentials:
    """Look up a connection from a command that a task runs. In a process of its own, it cannot ask Airflow's API."""
    try:
        with _one_at_a_time:
            return _credentials(BaseHook.get_connection(conn_id))
    except AirflowNotFoundException:
        variable = f'"AIRFLOW_CONN_{conn_id.upper()}": "{{{{ conn.{conn_id}.get_uri() }}}}"'
        raise ConfigError(
            f"a program that a task starts cannot read the connection {conn_id!r} from Airflow's database; "
            f"give the task env={{{variable}}} and append_env=True"
        ) from None


def from_outside(conn_id: str) -> Credentials:
    """Look up a connection from the command line, where the Task SDK cannot see those in Airflow's database."""
    from airflow.models import Connection

    try:
        with _one_at_a_time:
            return _credentials(Connection.get_connection_from_secrets(conn_id))
    except AirflowNotFoundException:
        raise _missing(conn_id) from None


def _credentials(found: Any) -> Credentials:
    try:
        extra = dict(json.loads(found.extra or "{}"))
    except (ValueError, TypeError):
        raise ConfigError(f"the extras of connection {found.conn_id!r} are not a JSON object") from None
    address = (found.host or None, found.port, found.schema or None)
    return Credentials(found.conn_id, found.conn_type, *address, found.login, found.password, extra)


def _missing(conn_id: str) -> ConfigError:
    return ConfigError(f"there is no Airflow connection {conn_id!r}; add it, or set AIRFLOW_CONN_{conn_id.upper()}")
