"""Setting tags, and selecting files by them."""

import csv
import io
import json
import operator
import random
import re
from fractions import Fraction

import pytest

from parcelflow.database import tags as stored
from parcelflow.model.tags import Condition
from parcelflow.service.data import browsing, tagging, usage
from tests.world import COPY, WATCH


def found(world, *where, under="/"):
    return [file["lfn"] for file in world.json("ls", under, *(word for one in where for word in ("--where", one)))]


def tags_of(world, lfn):
    return world.json("why", lfn)["tags"]


@pytest.mark.parametrize(
    ("condition", "value", "holds"),
    [
        ("run=7", "007", True), ("run=7", "7.0", True), ("RUN = 7", "7", True), ("run<10", "9", True),
        ("run<10", "9b", False), ("run>=1e3", "1000", True), ("run!=7", "7.0", False), ("run!=7", None, False),
        ("run=9007199254740993", "9007199254740992", False), ("run=raw", "RAW", False), ("run=r*w", "raw", True),
        ("run=a*a", "a", False), ("run=*", "x", True), ("run!=r*", "raw", False), ("run=r_w", "raw", False),
        ("run=%", "raw", False), ("run=7*", "07", False), ("run=nan", "nan", True), ("run=a=b", "a=b", True),
        ("run=e\u0301\xa0x", "é x", True),
    ],
)  # fmt: skip
def test_conditions(condition, value, holds):
    assert Condition.parse(condition).holds_for({"run": value} if value else {}) is holds


@pytest.mark.parametrize(
    "text", ["run", "run=", "=7", "run==7", "run=>7", "run<>7", "a b=1", "a=1,b=2", "a=1 and b<2", {"a": 1}]
)
def test_a_doubtful_condition_is_refused(text):
    with pytest.raises(ValueError, match=r"condition|key"):
        Condition.parse(text)


VALUES = ["7", "07", "7.5", "10", "-1", "1e1", "9007199254740993", "9007199254740992"]
VALUES += ["raw", "Raw", "r_w", "r%", "it's", '"q"', "é", "a\\b", "7b"]
SIGNS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def holds(value, sign, wanted):
    if value is None:
        return False
    if "*" in wanted:
        return bool(re.fullmatch(".*".join(map(re.escape, wanted.split("*"))), value))
    try:
        return SIGNS[sign](Fraction(value), Fraction(wanted))
    except ValueError:
        return SIGNS[sign](value, wanted)


def test_where_and_du_by_agree_with_a_plain_model(on_any_database, monkeypatch):
    world, pick = on_any_database, random.Random(28)
    folders = [
        "/exp",
        "/exp/a",
        "/exp/a/b",
        "/exp/a/b/c",
        "/exp/a.b",
        "/exp/a0",
        "/exp/A",
        "/exp/%",
        "/exp/_",
        "/exp/it's é",
    ]
    lfns = sorted(world.write("A", f"{folder}/{name}") for folder in folders for name in ("!", "b.x", "z"))
    world.cli("scan", "A")
    model = {}

    def value_of(lfn, key):
        return next(
            (
                model[path, key]
                for path in sorted(
                    [lfn, *(f for f in ("", *folders) if lfn.startswith(f"{f}/"))], key=len, reverse=True
                )
                if model.get((path, key))
            ),
            None,
        )

    with world.runtime() as runtime:
        for step in range(150):
            for _ in range(2):
                key = pick.choice("xyz")
                path = pick.choice(lfns if key == "z" or pick.random() < 0.6 else ["", *folders])
                model[path, key] = pick.choice([*VALUES, None, None])
                runtime.db.write(
                    stored.change, {path if path in lfns else f"{path}/": {key: model[path, key]}}, replace=True
                )
            monkeypatch.setattr(stored, "MOST_CANDIDATES", pick.choice([1, 4, 1000]))
            where = [
                (pick.choice("xyzz"), pick.choice([*SIGNS]), pick.choice(VALUES)) for _ in range(pick.randint(1, 2))
            ]
            where += [("x", "=", pick.choice(["r*", "*%", "*_*", "*7*", "R*w", "*'*"]))] * (step % 4 == 0)
            top = pick.choice(["", "", *folders])
            below = [lfn for lfn in lfns if lfn.startswith(f"{top}/")]
            expected = [lfn for lfn in below if all(holds(value_of(lfn, key), *rest) for key, *rest in where)]
            wanted = browsing.by_tags(["".join(one) for one in where])
            assert [file.lfn for file in browsing.files(runtime, top or "/", wanted)] == expected, where
            if expected:
                page = browsing.ls_page(runtime, top or "/", wanted, expected[0], 2)
                assert [file.lfn for file in page.files] == expected[1:3]
            values = [value_of(lfn, "x") for lfn in below]
            sums = {row.value: (row.files, row.storage["A"]["bytes"]) for row in usage.du_by(runtime, top or "/", "X")}
            assert sums == {value: (values.count(value), 1000 * values.count(value)) for value in values}
        assert tagging.tag(runtime, "/exp/a", {"new": "1"}).changes == 1


def test_the_commands_select_by_tags_and_changes_are_logged(world):
    first, second, third = *world.seed(2, "A"), *world.seed(1, "B", directory="reco")
    world.cli("tag", "/exp/raw", "Type=raw", "run=7")
    world.cli("tag", second, "run=8")
    assert (found(world, "type=raw", "run<8"), found(world, "run=8", under=second)) == ([first], [second])
    assert [(row["value"], row["files"], [*row["storage"]]) for row in world.json("du", "--by", "run")] == [
        ("7", 1, ["A"]),
        ("8", 1, ["A"]),
        (None, 1, ["B"]),
    ]
    assert re.search(r"/exp/raw +1 \(1.0 kB\)", world.cli("du", "/exp", "--where", "run=8").out)
    world.cli("get", "--where", "run=8", "--to", "mine")
    assert [path.name for path in (world.folder / "mine").rglob("*.raw")] == ["0001.raw"]
    assert "no file matches" in world.cli("get", "--where", "run=9", "--to", "mine", code=2).err
    world.define("stage", "{type: requests}", "{type: place, copy: [{to: B2}]}")
    world.cli("stage", "stage", "--id", "r", "--where", "run=7")
    world.run("stage")
    assert world.held("B2") == [first]

    world.cli("tag", second, "type=x")
    assert "such as type=x" in world.cli("tag", "/exp/raw", "type=keep").out
    assert "now has run=7 from a folder" in world.cli("tag", second, "run=").out
    assert "has run=7 from a folder" in world.cli("tag", second, "run=", "type=y", code=2).err
    assert tags_of(world, second) == {"run": "7", "type": "x"}
    assert f"{second} run= (was 8)" in world.cli("log").out
    assert "no file or directory /exp/rwa" in world.cli("tag", "/exp/rwa", "a=1", code=2).err
    assert tags_of(world, third) == {}


def test_a_feeder_tags_its_files_once_and_the_tags_outlive_archive_but_not_the_file(world):
    kept, gone = world.fill(2)
    world.define(
        "t", "{type: scan, at: BUFFER, min_age: 0s, descriptor: {Run: '/raw/(\\d+)/'}, tags: {type: raw, n: 3}}", COPY
    )
    world.run("t")
    world.cli("tag", kept, "n=")
    world.run("t", "--check-again")
    world.cli("archive", "t")
    assert tags_of(world, kept) == {"run": "1", "type": "raw"}

    world.define("d", world.listing([gone]), "{type: destroy}")
    world.cli("approve", "d", "--digest", world.json("plan", "d")["remarks"]["digest"])
    world.run("d")
    world.write("A", gone)
    world.cli("scan", "A")
    assert tags_of(world, gone) == {}


def test_an_edited_feeder_tags_its_earlier_files_and_a_lists_column_yields_to_a_folder(world):
    (lfn,) = world.fill(1)
    world.define("t", WATCH, COPY)
    world.run("t")
    world.define("t", WATCH.replace("}", ", tags: {site: lab}}"), COPY)
    world.run("t")
    world.cli("tag", "/exp", "type=raw")
    (world.folder / "l.csv").write_text(f"lfn,type,sample\n{lfn},file,s1\n")
    world.define("l", "{type: list, path: l.csv}", COPY)
    world.run("l")
    assert tags_of(world, lfn) == {"site": "lab", "type": "raw", "sample": "s1"}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("/exp/nope,1", "no such file"),
        ("/exp/raw/1/0000.raw,2", "other tags"),
        ("/exp/raw/1/0001.raw," + "x" * 256, "255 bytes"),
        ('/exp/raw/1/0001.raw,"1,200"', "compare as a number"),
    ],
    ids=["unknown", "twice", "long", "thousands"],
)
def test_a_table_is_checked_whole_before_anything_is_tagged(world, row, message):
    first, second = world.seed(2)
    (table := world.folder / "t.csv").write_text(f"LFN,Run No\n{first},1\n{row}\n")
    assert message in world.cli("tag", "--files", table, code=2).err
    assert found(world, "run_no=*") == []
    table.write_text(f"LFN;Run No;note\n{first};1;\n/exp/raw/;2;=1+1\n")
    world.cli("tag", "--files", table)
    assert [tags_of(world, lfn) for lfn in (first, second)] == [{"run_no": n, "note": "=1+1"} for n in "12"]


def test_tags_stay_text_in_a_listing_and_come_back_from_it(world):
    (lfn,) = world.seed(1, "A")
    world.cli("tag", "/exp", 'note==cmd|"x", é', "run=007")
    (saved := world.folder / "saved.csv").write_text(text := world.cli("ls", "--csv").out)
    assert json.loads(next(csv.DictReader(io.StringIO(text)))["tags"]) == (tags := tags_of(world, lfn))
    (world.folder / ".parcelflow/parcelflow.db").unlink()
    world.cli("scan", "A", "--from", saved)
    assert tags_of(world, lfn) == tags == {"note": '=cmd|"x", é', "run": "007"}


@pytest.mark.parametrize("on_folder", [False, True])
def test_a_policy_follows_the_tags_of_its_files(world, on_folder):
    lfn, other = *world.seed(1), *world.seed(1, directory="raw/2")
    name = "/exp/raw/1" if on_folder else lfn
    world.define("keep", "{type: catalogue, watch: true, where: type=raw}", COPY, "maintain: true")
    world.run("keep")
    world.wait(minutes=5)
    world.run("keep")
    world.cli("tag", name, "type=raw")
    world.run("keep")
    world.define("free", "{type: catalogue, at: A}", "{type: place, free: {from: A}}")
    world.run("free")
    assert (world.held("A"), world.cli("ls", "--unprotected").out.split()) == ([lfn], [other])

    world.cli("tag", name, "type=")
    assert (world.run("keep")["unprotected"], world.held("A")) == (2, [lfn])
    world.run("free")
    assert (world.run("keep")["health"]["state"], world.held("A")) == ("Up to date", [])

    world.cli("tag", name, "type=raw")
    world.run("keep")
    assert world.held("A") == [lfn]


def test_a_waiting_file_that_loses_its_tag_is_not_freed_until_it_has_it_again(world):
    (lfn,) = world.seed(1, "BUFFER A")
    world.cli("tag", lfn, "done=yes")
    world.define(
        "t",
        "{type: catalogue, watch: true, where: done=yes}",
        "{type: place, wait_for: {processed_by: reco}, free: {from: BUFFER}}",
    )
    world.run("t")
    world.cli("tag", lfn, "done=no")
    world.listing([lfn])
    world.cli("mark", "reco", "list.txt")
    assert world.json("plan", "t")["storage"] == []
    assert (world.run("t")["inputs"], world.held("BUFFER")) == ({}, [lfn])
    world.cli("tag", lfn, "done=yes")
    world.run("t")
    assert world.held("BUFFER") == []


def test_an_edit_of_a_feeders_tags_replaces_those_that_it_gave_and_no_other(world):
    fed, retagged = world.fill(2)
    world.define("t", WATCH.replace("}", ", tags: {type: tmp}}"), COPY)
    world.run("t")
    world.cli("tag", retagged, "type=mine")
    for value, steps in (("other", "pack"), ("keep", "feed")):
        world.define("t", WATCH.replace("}", f", tags: {{type: {value}}}}}"), COPY)
        world.cli("run", "t", "--steps", steps)
    assert [tags_of(world, lfn) for lfn in (fed, retagged)] == [{"type": "keep"}, {"type": "mine"}]


def test_a_listing_retags_no_known_file_and_leaves_to_a_folder_what_that_gives(world):
    (lfn,) = world.seed(1, "A")
    world.cli("tag", "/exp", "type=tmp")
    (saved := world.folder / "saved.csv").write_text(world.cli("ls", "--csv").out)
    world.cli("tag", "/exp", "type=keep")
    world.cli("scan", "A", "--from", saved)
    assert tags_of(world, lfn) == {"type": "keep"}

    (world.folder / ".parcelflow/parcelflow.db").unlink()
    world.cli("tag", "/exp/", "type=tmp")
    world.cli("scan", "A", "--from", saved)
    world.cli("tag", "/exp", "type=keep")
    assert tags_of(world, lfn) == {"type": "keep"}
