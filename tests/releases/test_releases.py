"""The two promises: what was written against a release still works, and what a release stored still opens."""

import hashlib
import importlib
import json
import re
import runpy
import shutil
from datetime import datetime
from unittest import mock

import pytest

from parcelflow.config import registry
from parcelflow.model import clock
from parcelflow.sandbox import samples
from tests.killer import killing
from tests.releases.record import DUMPED, EDITED, FILES, INTACT, LOST, MIGRATING, ON_TAPE, ROTTEN
from tests.releases.restore import RELEASES, restore
from tests.world import wait_for

every_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def includes(new, old):
    """Whether an answer says all that the old one did. It may have further keys, and word its remedies otherwise."""
    if isinstance(old, dict):
        return all(key in new and (key in ("remedy", "key") or includes(new[key], value)) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(includes, new, old))
    return new == old


def assert_answers_as_it_did(world, release):
    """It is asked at the time of the recording, since a wait for tape would be overdue by now."""
    recorded = max(
        re.findall(r"""INTO "TransformationLog" [^ ]*'([\d-]+ [\d:.]+)'""", (release / "database.sql").read_text())
    )
    for question, old in json.loads((release / "answers.json").read_text()).items():
        with mock.patch.object(clock, "now", return_value=datetime.fromisoformat(f"{recorded}Z")):
            new = world.json(*question.split())
        if question == "status policy":  # its three files that wait for their repair no longer count as processed
            old["files"] |= {"processed": 1, "bytes_processed": 36}
        assert includes(new, old), f"{question}: {new} lacks something of {old}"
    world.cli("check")


@every_release
def test_a_project_left_in_mid_flight_is_upgraded_and_finished(on_any_empty_database, release):
    world = on_any_empty_database
    restore(release, world)
    assert "parcelflow db upgrade" in world.cli("run", "flying", code=2).err
    world.cli("db", "upgrade")
    assert_answers_as_it_did(world, release)
    old, kept, new, odd = FILES[:2], FILES[2:5], FILES[5:9], FILES[9]

    assert world.run("flying", code=1)["inputs"] == {"Processed": 4, "Problematic": 1}
    world.cli("skip", "flying", "--all")
    assert world.run("flying")["status"] == "Completed"
    assert ([world.where(lfn) for lfn in new], world.where(odd)) == ([{"TAPE", "A"}] * 4, {"BUFFER"})

    world.cli("mark", "reco", "old.txt")
    assert world.run("waiting")["status"] == "Completed"
    assert world.json("status", "stage", "--id", "held")["ready"]
    world.cli("release", "stage", "--id", "held")
    world.run("release")
    assert [world.where(lfn) for lfn in old] == [{"TAPE"}] * 2

    assert "It had finished already" in world.cli("run", "restored").out
    assert [world.where(lfn) for lfn in kept] == [{"TAPE", "A"}] * 3
    files = world.status("restored")["files"]
    assert (files["fed"], files["processed"], files["copies_restored"]) == (3, 3, 1)

    world.cli("retry", "listed", "--all")
    assert world.run("listed", code=1)["quarantine"][0]["cause"] == "the list's checksum is not the catalogue's"
    assert world.states("/exp/differs.raw") == {"A": "Good", "B": "Conflicting"}
    assert world.json("check", "--se", "TAPE", "--se", "A")["storage"] == []


@pytest.mark.parametrize("release", [one for one in RELEASES if one.name != "e84c9ad"], ids=lambda one: one.name)
def test_its_tape_waits_and_its_policy_are_finished(on_any_empty_database, release):
    world = on_any_empty_database
    restore(release, world)
    world.cli("db", "upgrade")
    evidence = {
        lfn: {copy["se"]: (copy["state"], copy["evidence"]) for copy in world.json("why", lfn)["replicas"]}
        for lfn in (INTACT, ROTTEN, EDITED, DUMPED)
    }
    assert evidence[INTACT] == {
        **dict.fromkeys(("ORIGINAL", "BACKUP"), ("Good", "verified")),
        "CACHE": ("Good", "seen"),
    }
    assert (evidence[ROTTEN]["BACKUP"], evidence[EDITED]["BACKUP"]) == (("Corrupt", "failed"), ("Conflicting", "seen"))
    assert (evidence[DUMPED]["ORIGINAL"], world.json("why", INTACT)["sha256"]) == (("Good", "listed"), None)

    for lfn in (ON_TAPE, MIGRATING):
        (world.folder / "places" / lfn.rpartition("/")[2]).write_text("disk+tape\n")
    assert [world.run(name)["status"] for name in ("to_tape", "from_tape")] == ["Completed"] * 2
    assert (world.where(MIGRATING), world.where(ON_TAPE)) == (set(), {"B"})

    assert [row["example"] for row in world.run("policy", code=1)["quarantine"]] == [EDITED]
    for lfn, words in ((LOST, "bytes"), (ROTTEN, "bytes"), (EDITED, "edits")):
        assert world.path("BACKUP", lfn).read_text() == f"The {words} of {lfn}\n"
    assert world.json("why", LOST)["sha256"] == hashlib.sha256(world.path("BACKUP", LOST).read_bytes()).hexdigest()

    installation = world.folder / "include/installation.yaml"
    installation.write_text(installation.read_text().replace("1 MB", "72 B"))
    world.attempt("run", "evict")
    assert len(world.held("CACHE")) == 1


@pytest.mark.long
@every_release
def test_an_upgrade_that_is_killed_can_be_run_again(on_any_empty_database, release):
    world = on_any_empty_database
    restore(release, world)
    with killing("db", "upgrade") as killed_at:
        kills = [killed_at(number) for number in (1, 2, 3, 4, 2, 11)]
    assert kills[:2] == [True, True]
    world.cli("db", "upgrade")
    assert_answers_as_it_did(world, release)
    assert world.status("restored")["files"]["checked_again"] == 3


@every_release
def test_a_disk_that_was_unmounted_before_the_upgrade_is_not_taken_on(world, release):
    restore(release, world)
    world.configure(backend={"retry_delay": "1h"})
    world.unmount("A")
    world.cli("db", "upgrade")
    world.run("flying", "--steps", "transfer,poll", code=1)
    assert (list(world.root("A").iterdir()), set(FILES[5:]) - set(world.held("BUFFER"))) == ([], set())


@pytest.mark.long
@every_release
def test_its_example_files_still_run(world, release, monkeypatch):
    shutil.copytree(release / "examples", world.folder, dirs_exist_ok=True)
    shutil.copy(release / "examples/docs/examples/slim.yaml", world.folder / "dags/transformations")
    samples.write_raw_files(world.folder)
    assert len(world.json("validate")["valid"]) == 7
    world.wait(minutes=2)  # for `min_age`
    for name in ("raw_distribution", "archive_to_tape", "drain_disk_b"):
        wait_for(lambda name=name: list(world.run(name)["inputs"]) == ["Processed"])

    mirror, find = runpy.run_path(release / "examples/docs/examples/mirror/mirror.py")["Mirror"], registry.find_plugin
    monkeypatch.setattr(registry, "find_plugin", lambda *key: mirror if "mirror" in key else find(*key))
    monkeypatch.setattr("parcelflow.config.definition.provider", lambda *_: "mirror 1.0")
    world.define("mirror", "{type: catalogue}", "{type: mirror, to: ANALYSIS}")
    assert world.run("mirror")["inputs"] == {"Processed": 60}
    assert len(list(world.folder.glob("data/analysis/exp/raw/*/*.raw"))) == 60


@every_release
def test_its_public_names_still_exist(release):
    for module, names in json.loads((release / "public_names.json").read_text()).items():
        assert [name for name in names if not hasattr(importlib.import_module(module), name)] == []
