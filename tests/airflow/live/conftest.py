"""These tests share an Airflow. It stops when they end, because an idle one still uses the processor."""

import pytest

from tests.servers import site as sites


@pytest.fixture(scope="package")
def _site(tmp_path_factory):
    with sites.running(tmp_path_factory.mktemp("site")) as running:
        yield running


@pytest.fixture
def site(_site, monkeypatch):
    monkeypatch.setenv("PARCELFLOW_PROJECT", str(_site.world.folder))
    yield _site
    _site.world.cli("check")
