"""Chromium. Playwright is imported late, because `make test` collects these modules without having it."""

from contextlib import contextmanager

from tests.servers.process import program

_PATIENCE_MS = 90_000


def expect(locator):
    from playwright import sync_api

    sync_api.expect.set_options(timeout=_PATIENCE_MS)
    return sync_api.expect(locator)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    offline = ["--disable-background-networking", "--disable-component-update"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program("chromium"), args=offline) as browser,
    ):
        yield browser


def log_in(page, airflow, user="admin"):
    page.fill("input[name=username]", user)
    page.fill("input[name=password]", airflow.passwords[user])
    page.click("button[type=submit]")
    page.get_by_role("link", name="Parcelflow", exact=True).first.wait_for()


@contextmanager
def logged_in(browser, airflow, user="admin"):
    with browser.new_context(viewport={"width": 1500, "height": 1100}) as context:
        context.set_default_timeout(_PATIENCE_MS)
        page = context.new_page()
        page.goto(f"{airflow.url}/")
        log_in(page, airflow, user)
        yield page
