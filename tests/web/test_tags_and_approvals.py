"""Tags and versions on the pages and in the API, and approving in the browser."""

import re

from tests.world import COPY, WATCH

MARKUP = "<script>alert(1)</script>"


def test_tags_select_files_and_stay_text(web, world):
    tagged, _ = world.seed(2)
    world.cli("tag", tagged, f"note={MARKUP}", "run=7")
    world.define("stage", "{type: requests}", COPY)
    web.load_dags()
    for address, query in (("/data", {"where": [f"note=*{MARKUP}", "run<8", ""]}), ("/file", {"lfn": tagged})):
        assert MARKUP not in web.admin.get(address, params=query).text
        assert (f"note={MARKUP}" in (page := web.read(address, **query)), "0001.raw" in page) == (True, False)
    assert "not a condition" in web.read("/data", 400, where="run")
    assert [file["lfn"] for file in web.admin.get("/api/v1/files", params={"where": "run=7"}).json()["files"]] == [
        tagged
    ]
    assert (
        web.admin.post("/api/v1/transformations/stage/requests", json={"id": "a", "where": ["run=7"]}).json()["files"]
        == 1
    )
    assert "1 file will be staged" in web.post(
        "/data/stage", transformation="stage", request="b", under="/", where="run=7\r\nnote=*"
    )


def test_the_due_set_is_shown_and_approved_by_one_who_may_edit(web, world):
    due, kept = world.seed(2)
    world.cli("tag", due, "type=reco")
    world.define("d", "{type: catalogue, where: type=reco}", "{type: destroy}")
    web.load_dags()
    web.post("/dags/d/plan")
    web.work()
    assert due in web.read("/dags/d/plan")
    digest = re.search(r'name="digest" value="(.*?)"', web.admin.get("/dags/d/plan").text)[1]
    assert web.client("viewer").post("/dags/d/approve", data={"digest": digest, "sure": "yes"}).status_code == 403
    web.post("/dags/d/approve", 400, digest=digest)
    assert "approved 1 file" in web.post("/dags/d/approve", digest=digest, sure="yes")
    world.run("d")
    assert (world.held("BUFFER"), "admin (web)" in world.cli("log", "d").out) == ([kept], True)


def test_a_files_page_lists_its_versions_and_a_mass_change_is_approved(web, world):
    world.configure(BUFFER={"heal_at_most": 1})
    world.define("t", WATCH.replace("}", ", on_change: version, keep_versions: 1d}"), COPY)
    for code, size in enumerate((10, 20)):
        lfns = world.fill(2, size=size)
        world.run("t", code=code)
    web.load_dags()
    assert re.search("Version.*20 B.*10 B", web.read("/file", lfn=lfns[0]))
    digest = re.search(r"confirm/approve\?[^\"]*digest=([\w-]+)", web.admin.get("/dags/t/summary").text)[1]
    assert "Old versions then expire" in web.read("/dags/t/confirm/approve", digest=digest)
    web.post("/dags/t/approve", digest=digest, sure="True")
    world.run("t")
