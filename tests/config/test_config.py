"""Mistakes in the YAML files are named by file, line, key and remedy."""

import pytest

from parcelflow.config.definition import Definition
from parcelflow.model.checksums import parse_checksum
from parcelflow.model.units import parse_size
from parcelflow.service.project import Project
from tests.world import CHECKOUT, MOVE, SCAN

HEAD = f"feeder: {SCAN}\npacker:\n  type: place\n"
GOOD = f"feeder: {SCAN}\npacker: {MOVE}\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 30))

MISTAKES = [
    (GOOD + "schedul: 5m", "t.yaml:3: schedul: unknown key 'schedul'; did you mean 'schedule'?"),
    (GOOD + "schedule: 5", "t.yaml:3: schedule: 5 is not a duration"),
    (GOOD + "schedule: 0 0 31 2 *", "is not a cron line that ever fires"),
    (GOOD + "owner: a\nowner: b", "t.yaml:4: owner: this key is repeated"),
    (GOOD + "description: 00012345", "t.yaml:3: description: 00012345 is ambiguous"),
    (GOOD + "timezone: Mars/Base", "unknown time zone"),
    (GOOD + "after: tt", "unknown transformation 'tt'; did you mean 't'?"),
    (GOOD + "after: t", "cycle: t -> t"),
    (GOOD + "description: !!python/name:os.system x", "tags are not supported"),
    (HEAD + "  free:\n    from:\n", "t.yaml:5: packer.free.from: this key has no value"),
    (HEAD + "  free: {from: []}", "name at least one storage element"),
    (HEAD + "  free: {from: A, keep: [{copies: 0}]}", "greater than or equal to 1"),
    (HEAD + "  free: {from: A, keep: [{in: A}]}", "can never hold"),
    (HEAD + "  copy:\n    - to: TAPE\n    - to: DISK\n", "t.yaml:6: packer.copy[1].to: unknown storage element or"),
    (HEAD + "  copy: [{to: A}]\n  free: {from: A}", "such a copy never meets a goal"),
    (HEAD + "  copy: [{to: DISKS, copies: 3}]", "only 2 of the destinations"),
    (HEAD + "  copy: [{to: A, pick: {share: {B: 1}}}]", "B is not among `to`"),
    (HEAD + "  copy: [{to: A, from: disk}, {name: disk, to: B}]", "unknown storage element or earlier goal 'disk'"),
    (HEAD + "  copy: [{to: A}]\n  group_by: run", "unknown descriptor key 'run'"),
    (HEAD + "  copy: [{to: A}]\n  parcel: {files: 1001}", "less than or equal to 1000"),
    (HEAD + "  copy: [{to: A}]\n  limits: {in_flight: 2 Tb}", "'2 Tb' is not a size"),
    (HEAD + "  copy: [{to: A}]\n  wait_for: {processed_by: recco}", "did you mean 'reco'?"),
    (HEAD + "\tcopy: [{to: A}]", "t.yaml:4: not valid YAML"),
    (HEAD, "there is nothing to do"),
    ("feeder: {type: scan, at: BUFFER, include: [*.raw]}", "put a value that starts with * in quotes"),
    (HEAD + "  copy: [{to: DISKS, pick: {share: {A: 1, NOWHERE: 1}}}]", "share.NOWHERE: unknown"),
    (f"feeder: {SCAN}\npacker: {{type: destroy, expect: 1}}", "destroy needs a closed list"),
    (f"feeder: {{type: catalogue, metadata: {{Run: 1}}}}\npacker: {MOVE}", "catalogue has no metadata"),
    (f"feeder: {{type: scna}}\npacker: {MOVE}", "did you mean 'scan'?"),
    ("", "expected keys and values"),
    (BOMB, "expands to over"),
    ("#" * 1_000_000, "must be under 1 MB"),
]


@pytest.mark.parametrize(("text", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_is_named_and_is_that_files_alone(world, text, message):
    world.define("fine")
    (world.folder / "dags/transformations/t.yaml").write_text(text)
    result = world.cli("validate", code=2)
    assert message in result.err
    assert "1 valid transformation: fine" in result.out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("storage: {A: {url: data}, B: {url: ./data/../data/b/}}", "A and B overlap"),
        ("storage: {A: {url: 'ftp://me:secret@host/x'}}", "may not hold a password"),
        ("storage: {A: {site: X}}", "needs a `url`"),
        ("storage: {A: {url: a}}\ngroups: {G: [B]}", "installation.yaml:2: groups.G: unknown storage element 'B'"),
    ],
)
def test_a_mistake_in_the_installation_is_named(world, text, message):
    (world.folder / "include/installation.yaml").write_text(text)
    assert message in world.cli("validate", code=2).err


def test_validate_touches_neither_storage_nor_the_database(world):
    world.configure(A={"url": "/nowhere/at/all"}, database={"conn_id": "absent"})
    world.define("t")
    assert world.json("validate") == {"valid": ["t"], "errors": {}, "warnings": []}
    assert not (world.folder / ".parcelflow").exists()


def test_a_file_saved_on_windows_is_the_same_definition(world):
    for name, data in (("a", GOOD.encode()), ("b", GOOD.replace("\n", "\r\n").encode("utf-8-sig"))):
        (world.folder / f"dags/transformations/{name}.yaml").write_bytes(data)
    assert world.project.definitions.load("a").hash == world.project.definitions.load("b").hash


def test_every_example_reads_back_from_its_stored_form():
    project = Project.find(installation=CHECKOUT / "include/installation.yaml")
    definitions, errors = project.definitions.load_all()
    assert (len(definitions), errors) == (7, {})
    for definition in definitions.values():
        assert (
            Definition.model_validate(definition.body, context=project.installation.scope(None)).hash == definition.hash
        )


def test_checksums_are_equal_however_they_are_spelt():
    assert {parse_checksum(text) for text in ("09600001", "9600001", "ad:9600001")} == {0x09600001}
    assert {parse_checksum(text) for text in ("", None, "n/a")} == {None}


def test_sizes_are_decimal_or_binary():
    assert [parse_size(text) for text in ("500 GB", "2TiB", 17, "1.5 kB")] == [500 * 10**9, 2 * 2**40, 17, 1500]
