"""`ls` and `du`, and a question that becomes a campaign."""

import csv
import io
import posixpath
from collections import Counter
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parcelflow.airflow.hook import ParcelflowHook
from parcelflow.model import clock
from parcelflow.model.conditions import Conditions
from parcelflow.model.files import Evidence, File, Replica, ReplicaState
from parcelflow.service.data import browsing, usage
from tests.world import COPY

ODD = ["a b", " lead", "trail ", 'q"uote', "com,ma;", "#1", "100%", "=1+1", "é🍣", "tab|bar", "back\\slash", "'"]
PARTS = st.sampled_from(["a", "A", "a0", "a.b", "a b", "a ", "%", "a%", "_", "a_b", "aXb", "é", "🍣"])
PATHS = st.lists(PARTS, min_size=1, max_size=3).map("/".join)
SES = st.sampled_from(["A", "B", "TAPE"])
STATES = st.sampled_from([ReplicaState.GOOD, ReplicaState.GOOD, ReplicaState.LOST, ReplicaState.CORRUPT])
CATALOGUES = st.dictionaries(PATHS, st.tuples(st.integers(0, 2**40), st.dictionaries(SES, STATES, min_size=1)))
QUESTIONS = st.tuples(
    st.sets(SES, max_size=2), st.sets(SES, max_size=1), st.none() | st.integers(1, 3), st.none() | STATES
).map(lambda fields: Conditions(*fields))


def is_wanted(copies, question):
    good = {se for se, state in copies.items() if state == "Good"}
    there = [state for se, state in copies.items() if se in question.at or not question.at]
    if question.state and question.state not in there:
        return False
    if question.at and not question.state and set(there) <= {"Lost"}:
        return False
    return not good & question.missing_at and len(good) < (question.fewer_than or 99)


def test_ls_and_du_agree_with_a_plain_model(on_any_database, monkeypatch):
    monkeypatch.setattr("parcelflow.database.names._NAMES_AT_ONCE", 2)
    monkeypatch.setattr("parcelflow.database.names._SUMMED_AT_ONCE", 3)
    tops, now = count(), clock.now()

    @settings(max_examples=60)
    @given(CATALOGUES, QUESTIONS)
    def agree(catalogue, question):
        top = f"/é{next(tops)}"
        model = {f"{top}/{path}": file for path, file in catalogue.items()}
        runtime.catalogue.add_listed(
            [
                File(
                    lfn,
                    size,
                    1,
                    now,
                    {se: Replica(state, now, now, evidence=Evidence.LISTED) for se, state in copies.items()},
                )
                for lfn, (size, copies) in model.items()
            ]
        )
        for directory in {top, f"{top}/a", f"{top}/%", *map(posixpath.dirname, model)}:
            below = sorted((lfn for lfn in model if lfn.startswith(f"{directory}/")), key=str.encode)
            listed = [lfn for lfn in (directory, *below) if lfn in model and is_wanted(model[lfn][1], question)]
            assert [file.lfn for file in browsing.ls(runtime, directory, question, urls=False)] == listed

            expected, found = Counter(), Counter()
            rows = {lfn: "/".join(lfn.split("/")[:-1][: directory.count("/") + 2]) for lfn in below}
            for lfn, row in rows.items():
                size, copies = model[lfn]
                for se in ["", *(se for se in copies if copies[se] != "Lost")]:
                    expected.update({(row, se, "files"): 1, (row, se, "bytes"): size})
            for row in usage.du(runtime, directory):
                for se, amounts in {"": {"files": row.files, "bytes": row.bytes}, **row.storage}.items():
                    found.update({(row.directory, se, unit): number for unit, number in amounts.items()})
            assert found == expected
            here = [lfn for lfn in below if rows[lfn] == directory]
            children = sorted([*here, *(f"{name}/" for name in set(rows.values()) - {directory})])
            for start, after in enumerate(["", *children[:3]]):
                assert list(runtime.catalogue.children(directory, after)) == children[start:]

    with on_any_database.runtime() as runtime:
        agree()


def test_every_catalogue_says_what_is_where(on_any_backend):
    world = on_any_backend
    both, single = world.seed(2, "BUFFER A", directory="raw/1"), world.seed(1, "BUFFER", directory="raw/10")

    def ls(*arguments):
        return world.cli("ls", *arguments).out.splitlines()

    assert ls(world.vo) == ls(f"{world.vo}/raw/") == both + single
    assert ls(f"{world.vo}/raw/1") == ls(world.vo, "--at", "DISKS") == both
    assert ls(world.vo, "--missing-at", "A") == ls(world.vo, "--fewer-than", 2) == ls(*single) == single
    assert ls(world.vo, "--state", "lost") == []
    one, two = {"files": 1, "bytes": 1000}, {"files": 2, "bytes": 2000}
    assert world.json("du", f"{world.vo}/raw") == [
        {"directory": f"{world.vo}/raw/1", **two, "storage": {"A": two, "BUFFER": two}, "old_versions": None},
        {"directory": f"{world.vo}/raw/10", **one, "storage": {"BUFFER": one}, "old_versions": None},
    ]
    with world.runtime() as runtime:
        assert [*runtime.catalogue.children(f"{world.vo}/raw")] == [f"{world.vo}/raw/1/", f"{world.vo}/raw/10/"]
        assert [*runtime.catalogue.children(f"{world.vo}/raw/1")] == both


def test_a_question_becomes_a_campaign(on_any_backend):
    world = on_any_backend
    world.seed(2, "BUFFER TAPE", directory="safe")
    lacking = world.seed(2, directory="lacking")
    world.define("t", f"{{type: catalogue, under: {world.vo}, missing_at: TAPE, fewer_than: 2}}", COPY)
    assert world.run("t")["inputs"] == {"Processed": 2}
    assert world.held("A") == lacking


def test_a_watch_takes_a_file_once_a_loss_makes_its_condition_true(world):
    lost, _ = world.seed(2, "BUFFER B")
    world.define("t", "{type: catalogue, watch: true, fewer_than: 2}", COPY)
    assert world.run("t")["inputs"] == {}
    world.path("B", lost).unlink()
    world.cli("check", "--storage", code=1)
    assert world.cli("ls", "--state", "Lost").out.split() == [lost]
    world.run("t")
    assert world.held("A") == [lost]


@pytest.mark.parametrize("options", [(), ("--csv",), ("--json",)])
def test_what_ls_prints_can_be_fed_back(world, options):
    lfns = sorted(world.write(se, f"/exp/{name}") for name in ODD for se in ("BUFFER", "B"))[::2]
    world.cli("scan", "BUFFER")
    world.cli("scan", "B")
    (world.folder / "listed").write_text(world.cli("ls", *options).out)
    world.define("t", "{type: list, path: listed}", COPY)
    assert world.run("t")["inputs"] == {"Processed": len(ODD)}
    assert world.held("A") == lfns


def test_no_cell_of_the_csv_is_a_formula_or_a_misread_number(world):
    world.configure(**{"1E5": {"url": str(world.root("1E5"))}})
    for name in ("a;=1+1", 'a",=1+1'):
        world.write("1E5", f"/{name}")
    world.cli("scan", "1E5", "--checksums")
    text = world.cli("ls", "--csv").out
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [(row["lfn"], row["se"], row["adler32"][:3]) for row in rows] == [
        ('/a",=1+1', "'1E5", "ad:"),
        ("/a;=1+1", "'1E5", "ad:"),
    ]
    assert '"/a;=1+1"' in text


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("davs://host.invalid:8443/store", "https://host.invalid:8443/store/exp/a%20b"),
        ("root://host.invalid//store", "root://host.invalid//store/exp/a b"),
        ("s3://bucket/store", "s3://bucket/store/exp/a b"),
        ("sftp://secret@host.invalid/store", "sftp://host.invalid/store/exp/a b"),
    ],
)
def test_urls_are_those_that_other_programs_take_and_hold_no_secret(world, monkeypatch, url, shown):
    world.write("A", "/exp/a b")
    world.cli("scan", "A")
    assert world.cli("ls", "--urls").out == f"{world.path('A', '/exp/a b')}\n"
    monkeypatch.setenv("AIRFLOW_CONN_SITE", '{"conn_type": "generic", "login": "secret", "password": "secret"}')
    world.configure(A={"url": url, "conn_id": "site"})
    assert world.cli("ls", "--urls").out == f"{shown}\n"
    assert "secret" not in world.cli("ls", "--urls", "--json").out


def test_the_url_is_of_the_nearest_copy_that_may_be_read(world, monkeypatch):
    (lfn,) = world.seed(1, "A B TAPE")
    world.configure(TAPE={"tape": True})

    def nearest():
        return world.cli("ls", "--urls").out.removeprefix(f"{world.folder}/data/").removesuffix(f"{lfn}\n")

    monkeypatch.setenv("PARCELFLOW_SITE", "PIC")
    assert nearest() == "B"
    world.cli("ban", "B")
    assert nearest() == "A"
    world.cli("ban", "A")
    assert nearest() == "TAPE"
    world.cli("ban", "TAPE")
    assert "left out 1 file" in world.cli("ls", "--urls", code=1).err
    monkeypatch.setenv("PARCELFLOW_SITE", "PIK")
    assert "PIC" in world.cli("ls", "--urls", code=2).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["exp/raw"], "exp/raw"),
        (["/exp/rwa", "--missing-at", "TAPE"], "no file or directory /exp/rwa"),
        (["--at", "NOWHERE"], "NOWHERE"),
        (["--state", "rotten"], "rotten"),
        (["--csv", "--json"], "--csv"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(world, arguments, cause):
    assert cause in world.cli("ls", *arguments, code=2).err


def test_the_hook_answers_as_the_commands_do(world):
    lfns = world.fill(2)
    world.define("t")
    world.run("t")
    hook = ParcelflowHook()
    assert [(file["lfn"], file["url"]) for file in hook.ls("/exp", at="A", missing_at=["B"])] == [
        (lfn, str(world.path("A", lfn))) for lfn in lfns
    ]
    assert (hook.du("/exp"), hook.report(by="day")) == (world.json("du", "/exp"), world.json("report", "--by", "day"))
    assert hook.get("/exp/raw/1", world.folder / "mine")["fetched"] == 2
