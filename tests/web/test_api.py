"""The JSON API."""

import json
import re

import pytest

from tests.world import COPY, WATCH

REQUESTS = "/api/v1/transformations/stage/requests"


@pytest.fixture
def lfns(world):
    world.define("stage", "{type: requests}", "{type: place, copy: [{to: B}]}")
    return world.seed(3, at="TAPE")


def as_printed(reply):
    """The API writes UTC as Z, and the commands as +00:00."""
    return json.loads(re.sub(r'(\d)Z"', r'\1+00:00"', reply.raise_for_status().text))


def test_a_portal_makes_reads_extends_and_releases_a_request(web, world, lfns):
    portal = web.client()
    portal.headers["Authorization"] = f"Bearer {web.client('analyst').cookies['_token']}"
    request = {"id": "r", "files": lfns, "keep_for": "1d"}
    assert [portal.post(REQUESTS, json=request).status_code for _ in range(2)] == [201, 200]
    assert portal.get(f"{REQUESTS}/r").json()["staged"] == 0
    world.run("stage")
    ready = as_printed(portal.get(f"{REQUESTS}/r"))
    assert (ready["ready"], ready) == (True, world.json("status", "stage", "--id", "r"))
    assert portal.post(f"{REQUESTS}/r/extend", json={"by": "1d"}).json()["expires"] > ready["expires"]
    assert [portal.delete(f"{REQUESTS}/r").json()["held"] for _ in range(2)] == [False, False]
    assert as_printed(portal.get(REQUESTS)) == world.json("requests", "stage")
    assert world.json("log", "stage")[-1]["author"] == "analyst (web)"


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        ({"id": "r"}, 422, "give `files`, or else `under`"),
        ({"id": "r", "files": "/etc/passwd"}, 422, "files: Input should be a valid list"),
        ({"id": "r", "files": ["/a"], "keep": "1d"}, 422, "keep: Extra inputs"),
        ({"id": "r", "files": ["/a"], "keep_for": 3}, 422, "keep_for: "),
        ({"id": "r", "files": ["/a/../b"]}, 400, "'/a/../b'"),
        ({"id": "r", "files": []}, 400, "names no file"),
        ({"id": "a b", "files": ["/a"]}, 400, "the request id"),
        ({"id": "r", "under": "/typo"}, 400, "no file under /typo"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(web, world, lfns, body, code, cause):
    reply = web.admin.post(REQUESTS, json=body)
    assert (reply.status_code, cause in reply.json()["detail"]) == (code, True), reply.text
    assert web.admin.get(REQUESTS).json() == []


def test_the_answers_are_those_of_the_commands(web, world, lfns):
    world.define("t", world.listing([*lfns, "/exp/unknown"]), COPY)
    world.run("t", code=1)
    assert as_printed(web.admin.get("/api/v1/transformations/t")) == world.status("t")
    assert as_printed(web.admin.get("/api/v1/file", params={"lfn": lfns[0]})) == world.json("why", lfns[0])
    printed = world.json("space")
    assert as_printed(web.admin.get("/api/v1/storage")) == printed

    files, after = [], ""
    while after is not None:
        answer = as_printed(web.admin.get("/api/v1/files", params={"at": "A", "limit": 2, "after": after}))
        files, after = files + answer["files"], answer["go_on_after"]
    assert files == world.json("ls", "--at", "A")


def test_what_is_not_there_is_a_404_in_json(web, world, lfns):
    world.run("stage")
    for address in (f"{REQUESTS}/typo", "/api/v1/transformations/typo", "/api/v1/files?under=/typo", "/api/v1/typo"):
        reply = web.admin.get(address)
        assert (address, reply.status_code, [*reply.json()]) == (address, 404, ["detail"])


def test_the_openapi_document_needs_a_login_and_names_its_server(web):
    assert web.client().get("/api/v1/openapi.json").status_code == 401
    document = web.admin.get("/api/v1/openapi.json").json()
    assert document["servers"] == [{"url": "/airflow/parcelflow"}]
    assert set(document["paths"]["/api/v1/transformations/{dag_id}/requests"]) == {"get", "post"}


def test_a_listing_takes_a_file_and_refuses_a_misspelt_filter(web, lfns):
    assert [file["lfn"] for file in web.admin.get("/api/v1/files", params={"under": lfns[0]}).json()["files"]] == lfns[
        :1
    ]
    assert web.admin.get("/api/v1/files?missing-at=TAPE").status_code == 422


def test_an_error_names_no_transformation_that_the_user_may_not_read(web, world, lfns):
    world.define("secret", WATCH, COPY)
    world.run("secret")
    assert web.client("analyst").get(f"{REQUESTS}/r").json() == {"detail": "stage has not run yet"}
