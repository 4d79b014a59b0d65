"""Puts the pages into Airflow. Every Airflow process imports this, and only the API server needs the rest."""

from typing import Any

from airflow.plugins_manager import AirflowPlugin

PREFIX = "/parcelflow"


class _LazyApp:
    async def __call__(self, *request: Any) -> None:
        from parcelflow.web.app import app

        await app(*request)


class WebPlugin(AirflowPlugin):
    name = "parcelflow_web"
    fastapi_apps = [{"app": _LazyApp(), "url_prefix": PREFIX, "name": "parcelflow"}]
    # Without their first slash, the addresses follow an Airflow that is served under a path.
    external_views = [
        {"name": "Parcelflow", "destination": "nav", "url_route": "parcelflow", "href": f"{PREFIX[1:]}/"},
        {"name": "Files", "destination": "dag", "url_route": "files", "href": f"{PREFIX[1:]}/dags/{{DAG_ID}}/summary"},
    ]
