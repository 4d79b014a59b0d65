"""Who may see and do what, under an auth manager that gives rights for single DAGs."""

import pytest

from tests.web.conftest import words
from tests.world import COPY

SHARED = [
    "/data",
    "/data/files.txt",
    "/file",
    "/storage/A",
    "/storage/A/damaged.txt",
    "/links",
    "/report",
    "/report.csv",
]
SHARED += ["/log", "/api/v1/files", "/api/v1/storage"]
_EXAMPLES = {"dag_id": "secret", "se": "A", "verb": "pause", "kind": "doctor", "request": "r"}


@pytest.fixture
def lfns(web, world):
    lfns = world.fill(2)
    world.define("secret", packer=COPY)
    world.define("stage", "{type: requests}", "{type: place, copy: [{to: B}]}")
    world.run("secret")
    web.post("/dags/stage/stage", request="r", files=lfns[0])
    world.run("stage")
    return lfns


def addresses(*methods):
    from parcelflow.web import api, app

    routes = [route for router in (*app.PAGES, api.router) for route in router.routes]
    return [(m, r.path.format(**_EXAMPLES, ending="txt")) for r in routes for m in r.methods if m in methods]


def test_no_change_is_made_without_the_right_or_from_another_site(web, lfns):
    for method, address in addresses("POST", "DELETE"):
        body = {"by": "1d"} if address.endswith("extend") else {"id": "r", "files": lfns}
        sent = {"json": body} if address.startswith("/api") else {"data": {"transformation": "secret"}}
        for user, code in ((None, 401), ("viewer", 403), ("analyst", 403), ("auditor", 403)):
            assert (address, web.client(user).request(method, address, **sent).status_code) == (address, code)
        for headers in ({"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
            reply = web.admin.request(method, address, headers=headers, **sent)
            assert (reply.status_code, "<form" in reply.text) == (403, False)


def test_a_reader_is_offered_no_change(web, lfns):
    for _, address in addresses("GET"):
        assert 'method="post"' not in web.client("viewer").get(address.replace("secret", "stage")).text


def test_a_transformation_is_hidden_from_those_who_may_not_read_its_dag(web, lfns):
    for user in ("analyst", "auditor"):
        client = web.client(user)
        for _, address in addresses("GET"):
            reply = client.get(address, params={"lfn": lfns[0]})
            assert (address, reply.status_code == 403 or "secret" not in reply.text) == (address, True)
            assert reply.status_code == 403 or "secret" not in address


def test_the_catalogue_is_for_those_who_may_read_the_housekeeping_dag(web, lfns):
    analyst, auditor = web.client("analyst"), web.client("auditor")
    assert {(analyst.get(page).status_code, auditor.get(page).status_code) for page in SHARED} == {(403, 200)}
    assert "Storage elements" not in words(analyst.get("/"))
    own, other = (words(analyst.get("/dags/stage/file", params={"lfn": lfn})) for lfn in lfns)
    assert ("adler32" in own, "adler32" in other, "History" in other) == (True, False, False)
    assert [analyst.get("/api/v1/file", params={"lfn": lfn}).status_code for lfn in lfns] == [200, 404]
    folder = {"id": "all", "under": "/exp"}
    assert analyst.post("/api/v1/transformations/stage/requests", json=folder).status_code == 403
    assert analyst.post("/data/stage", data={"transformation": "stage", "under": "/exp"}).status_code == 403


def test_the_overview_asks_the_auth_manager_as_often_for_many_dags_as_for_few(web, world):
    counts = []
    for count in (2, 40):
        for number in range(count):
            world.define(f"t{number}")
        before = web.auth_manager.calls
        assert f"Not started: {count}" in web.read("/")
        counts.append(web.auth_manager.calls - before)
    assert counts[0] == counts[1]
