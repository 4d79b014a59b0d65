"""These tests share an Airflow. It stops when they end, because an idle one still uses the processor."""

import pytest

from tests.servers import site as sites
from tests.servers.process import program


@pytest.fixture(scope="package")
def _site(tmp_path_factory):
    with sites.running(tmp_path_factory.mktemp("site")) as running:
        yield running


@pytest.fixture
def site(_site, monkeypatch):
    monkeypatch.setenv("PARCELFLOW_PROJECT", str(_site.world.folder))
    yield _site
    _site.world.cli("check")


@pytest.fixture
def page(site):
    """Chromium, logged in."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=120_000)
    offline = ["--disable-background-networking", "--disable-component-update"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program("chromium"), args=offline) as browser,
    ):
        page = browser.new_page(viewport={"width": 1500, "height": 1100})
        page.set_default_timeout(120_000)
        page.goto(site.airflow.url)
        page.fill("input[name=username]", "admin")
        page.fill("input[name=password]", site.airflow.passwords["admin"])
        page.click("button[type=submit]")
        page.wait_for_url(f"{site.airflow.url}/")
        yield page
