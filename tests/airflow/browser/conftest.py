"""An Airflow as a laboratory runs it: behind a path, with rights for single DAGs, and parcelflow on PostgreSQL."""

from contextlib import closing
from dataclasses import dataclass

import pytest

from parcelflow.sandbox.launcher import LocalAirflow, free_port
from parcelflow.sandbox.rest import Rest
from tests.servers import databases
from tests.servers.browser import chromium, expect, logged_in
from tests.servers.site import Site, scan
from tests.world import CHECKOUT, COPY, World

_TRANSFORMATIONS = {
    "stage": ("{type: requests}", "{type: place, copy: [{to: B}]}"),
    "moves": (scan("moves", "watch: true"), COPY, "schedule: 0 0 1 1 *"),
    "days": (scan("days", "watch: true"), COPY, "timezone: Asia/Tokyo"),
    "spread": (scan("spread"), "{type: place, copy: [{to: DISKS, copies: 1}, {to: A2}]}"),
    "incident": (scan("incident"), "{type: place, copy: [{to: B2}]}"),
    "mended": (scan("mended"), "{type: place, copy: [{to: SPARE}]}"),
    "large": (scan("large"), "{type: place, copy: [{to: SMALL}]}"),
    "dormant": (scan("dormant"), COPY),
    "quarantined": ("{type: list, path: quarantined.txt}", COPY),
}


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("laboratory"))
    (world.folder / "dags/parcelflow_dags.py").write_text((CHECKOUT / "dags/parcelflow_dags.py").read_text())
    small = {"url": str(world.root("SMALL")), "capacity": "900 B"}
    world.configure(SPARE={"url": str(world.root("SPARE"))})
    world.configure(SMALL=small, links=[{"from": "CERN", "to": site, "rate": "8 MB/s"} for site in ("RAL", "PIC")])
    for name, definition in _TRANSFORMATIONS.items():
        world.define(name, *definition)
    settings = {
        "AIRFLOW__CORE__AUTH_MANAGER": "tests.servers.auth_manager.PerDagAuthManager",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,analyst:user",
    }
    with databases.running("postgresql") as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PARCELFLOW_DATABASE_URL", server.new_database())
        patch.setenv("PARCELFLOW_PROJECT", str(world.folder))
        patch.setenv("PYTHONPATH", str(CHECKOUT), prepend=":")
        world.cli("db", "upgrade")
        airflow = LocalAirflow(world.project, free_port(), settings, path="/lab/airflow")
        with airflow.running(), closing(Rest(airflow)) as rest:
            rest.wait("the DAGs", lambda: rest.call("GET", "/dags")["total_entries"] == len(_TRANSFORMATIONS) + 2)
            rest.call("PATCH", "/dags/parcelflow_housekeeping", {"is_paused": True})  # the tests say when it runs
            yield Site(world, airflow, rest)
        world.cli("check")


@pytest.fixture(scope="package")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="package")
def _window(browser, site):
    with logged_in(browser, site.airflow) as page:
        yield page


@pytest.fixture
def shift(_window, site):
    errors = []
    with _window.context.new_page() as page:
        page.on("pageerror", lambda error: errors.append(error) if "/parcelflow/" in (error.stack or "") else None)
        yield Shift(page, site)
    assert errors == []


@dataclass
class Shift:
    """A person on shift, with Airflow open in a window."""

    page: object
    site: Site

    @property
    def frame(self):
        return self.page.frame_locator("iframe")

    def open(self, address="/"):
        """Go to one of our addresses, as from a bookmark."""
        place = f"/dags/{address.split('/')[2]}/plugin/files" if address.startswith("/dags/") else "/plugin/parcelflow"
        self.page.goto("about:blank")
        self.page.goto(f"{self.site.airflow.url}{place}#{address}")
        self.is_at(address)

    def is_at(self, address):
        script = """address => {
            const frame = document.querySelector("iframe")?.contentWindow;
            return frame?.location.href.endsWith(`/parcelflow${address}`) && frame.document.readyState === "complete";
        }"""
        self.page.wait_for_function(script, arg=address)

    def press(self, name, within=None):
        place = self.frame.get_by_role("row", name=within) if within else self.frame
        place.get_by_role("button", name=name, exact=True).or_(place.get_by_role("link", name=name, exact=True)).click()

    def sees(self, text, where="body"):
        expect(self.frame.locator(where)).to_contain_text(text, use_inner_text=True)

    def back(self):
        self.page.evaluate("history.back()")

    def survives_reload_and_back(self, said, address):
        """After an action: its page says what happened, and neither Back, Forward nor a reload sends it again."""
        self.sees(said, "[role=status], [role=alert]:visible")
        self.is_at(address)
        posts = []
        listener = lambda request: posts.append(request.url) if request.method == "POST" else None  # noqa: E731
        self.page.on("request", listener)
        for move in ("history.back()", "history.forward()", "location.reload()"):
            self.frame.locator("main").evaluate("main => main.dataset.old = 'yes'")
            self.page.evaluate(move)
            expect(self.frame.locator("main:not([data-old]) nav")).to_be_visible()
        self.is_at(address)
        self.page.remove_listener("request", listener)
        assert posts == []
