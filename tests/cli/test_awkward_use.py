"""Lists, patterns, YAML and terminals that are not as expected give a quick and clear answer."""

import os
import shutil
import subprocess
import sys

import pytest
import sqlalchemy as sa

from tests.world import COPY

INVENTORY = """\
"bucket","exp/a%2Bb","1000","2026-06-01T00:00:00.000Z"
"bucket","exp/a+b","1000","2026-06-01T00:00:00.000Z"
"bucket","exp/%C3%A9","1000","2026-06-01T00:00:00.000Z"
"bucket","exp/folder/","0","2026-06-01T00:00:00.000Z"
"""
VERSIONS = """\
"bucket","exp/a%2Bb","v2","true","false","1000"
"bucket","exp/a+b","v1","true","false","1000"
"bucket","exp/%C3%A9","","true","false","1000"
"bucket","exp/deleted","v4","true","true",""
"bucket","exp/deleted","v3","false","false","1000"
"""
PARCELFLOW = f"{sys.executable} -m parcelflow.cli"


@pytest.mark.parametrize("text", [INVENTORY, VERSIONS])
def test_the_keys_of_an_s3_inventory_are_decoded(world, text):
    (world.folder / "inventory.csv").write_text(text)
    world.define("t", "{type: list, path: inventory.csv, format: s3-inventory}")
    world.run("t", "--steps", "feed")
    assert world.json("files", "t") == ["/exp/a+b", "/exp/a b", "/exp/é"]


@pytest.mark.parametrize("keys", ["", ", add_prefix: /", ", add_prefix: /, columns: ['-', lfn, size, '-']"])
def test_an_s3_inventory_is_refused_without_its_format(world, keys):
    (world.folder / "inventory.csv").write_text(INVENTORY)
    world.define("t", f"{{type: list, path: inventory.csv{keys}}}")
    assert "format: s3-inventory" in world.cli("run", "t", code=2).err
    assert world.status("t")["inputs"] == {}


def test_a_huge_json_string_is_refused_before_it_is_read(world):
    (world.folder / "list.json").write_text('["/exp/a", "/' + "x" * 3_000_000)  # and it never ends
    assert "item 2 has over" in world.cli("mark", "reco", "list.json", code=2).err


@pytest.mark.parametrize(
    ("pattern", "name", "code"), [(r"((?:\w+_?)+)\.raw$", "run_" * 20, 1), (r"((?:a|aa)+)\.raw$", "a" * 80, 2)]
)
def test_a_pattern_that_backtracks_is_named_with_the_file(world, pattern, name, code):
    """The first turns out not to match, and the second is given up on."""
    lfn = world.write("BUFFER", f"/exp/{name}.rawx")
    world.define("t", f"{{type: scan, at: BUFFER, min_age: 0s, descriptor: {{run: '{pattern}'}}}}")
    process = world.spawn("run", "t")
    try:
        said = process.communicate(timeout=120)[0]
    finally:
        process.kill()
    assert (process.returncode, pattern in said, lfn in said) == (code, True, True), said


@pytest.mark.parametrize(
    "text",
    [
        "feeder:\xa0{type: scan, at: BUFFER}",
        "feeder:\n  type:\xa0scan\n  at: BUFFER",
        "feeder: {type: scan, at: BUFFER, under: /exp\xa0}",
    ],
)
def test_a_no_break_space_is_named(world, text):
    (world.folder / "dags/transformations/t.yaml").write_text(f"packer: {COPY}\n{text}\n")
    assert "no-break space (U+00A0)" in world.cli("validate", code=2).err


def test_a_no_break_space_may_stand_in_prose_and_in_quotes(world):
    world.define(
        "t", "{type: scan, at: BUFFER, under: '/exp'}", more="description: Attention\xa0! 5\xa0TB\nowner: 'a\xa0'"
    )
    assert world.json("validate")["valid"] == ["t"]


@pytest.mark.parametrize("line", ["/exp/unknown/{}", "/exp//{}"])
def test_unknown_files_are_quarantined_in_bulk(world, line):
    world.define("t", world.listing(map(line.format, range(2000))))
    statements = []

    def count(*_):
        statements.append(1)

    sa.event.listen(sa.Engine, "before_cursor_execute", count)
    world.cli("db", "upgrade")
    statements.clear()
    world.cli("run", "t", "--steps", "feed,pack", code=1)
    sa.event.remove(sa.Engine, "before_cursor_execute", count)
    assert (world.status("t")["inputs"], len(statements) < 300) == ({"Problematic": 2000}, True)


def test_what_files_prints_can_be_fed_back(world):
    world.define("t", world.listing([*world.seed(1), "/exp//bad", "/exp/unknown"]), COPY)
    world.run("t", code=1)
    (world.folder / "all.txt").write_text(world.cli("files", "t").out)
    assert world.cli("mark", "reco", "all.txt").out == "reco: 2 files newly marked\n"
    assert world.cli("skip", "t", "--files", "all.txt").out == "skipped 2 inputs\n"


def shell(command):
    return subprocess.run(["bash", "-o", "pipefail", "-c", command], capture_output=True, text=True)


@pytest.mark.long
def test_a_closed_pipe_is_quiet_and_a_full_disk_is_a_message(world):
    world.define("t", world.listing(f"/exp/{number:040}" for number in range(5000)))
    world.run("t", "--steps", "feed")
    for command in ("files t", "status"):
        done = shell(f"{PARCELFLOW} {command} | head -c 0")
        assert (done.returncode, done.stderr) == (0, "")
        done = shell(f"{PARCELFLOW} {command} > /dev/full")
        assert (done.returncode, done.stderr) == (1, "cannot write the output: No space left on device\n")


def test_a_read_only_project_says_what_it_needs(world):
    world.fill(1)
    world.define("t")
    world.run("t")
    as_a_user = f"{shutil.which('setpriv')} --bounding-set=-dac_override " if os.geteuid() == 0 else ""
    done = shell(
        f"chmod -R a-w .parcelflow; {as_a_user}{PARCELFLOW} status; code=$?; chmod -R u+w .parcelflow; exit $code"
    )
    assert (done.returncode, "needs the right to write" in done.stderr) == (2, True), done.stderr


def test_warnings_are_shown_though_airflow_has_silenced_the_root_logger(world, caplog):
    caplog.set_level("CRITICAL")
    world.fill(1)
    world.define("t", "{type: scan, at: BUFFER}")
    assert "left 1 file" in world.cli("run", "t").err
