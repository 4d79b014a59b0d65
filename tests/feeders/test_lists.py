"""Lists as people bring them."""

import gzip
import json

import pytest

from parcelflow.feeders.file_list.reader import ListFormat
from parcelflow.model.errors import ConfigError

A, B = LFNS = ["/exp/raw/a é.raw", "/exp/raw/b.raw"]
RCLONE = [{"Path": "raw", "Size": -1, "IsDir": True}] + [{"Path": x[5:], "Size": 1, "IsDir": False} for x in LFNS]

SHAPES = {
    "plain": (f"{A}\n{B}", {}),
    "as DIRAC prints": (f"\ufeff# files\r\n\r\nLFN:{A}\r\n  lfn: {B}  \r\n", {}),
    "old Mac line ends": (f"{A}\r{B}\r", {}),
    "two lists joined": (f"\ufeff{A}\n\ufeff{B}\n", {}),
    "quoted": (f'"{A}"\n"{B}"\n', {}),
    "one column": (f"LFN\n{A}\n{B}\n", {}),
    "empty columns": (f"{A},,\n{B},,\n,,\n", {}),
    "SE dump": (f"A|{A}|0a1b2c3d|10\nA|{B}||0\n", {}),
    "rucio": (f"exp:{A},0-1,0a1b2c3d,1.730 GB,\nexp:{B},0-2,0a1b2c3d,12.000 B,100\n", {}),
    "rucio names": ("mc:a é.raw,0-1,0a,1.7 GB,None\nmc:b.raw,0-2,0b,2.0 GB,None\n", {"add_prefix": "/exp/raw"}),
    "spreadsheet": (f"Files for June;;\n;;\n Size ;LFN;\n1,5 GB;{A};\n;;\n2 GB;{B};\n", {}),
    "sep line and tabs": (f"sep=\t\nFile Name\tBytes\n{A}\t1\n{B}\t2\n", {}),
    "own heading": (f"Datei,size\n{A},1\n{B},2\n", {"columns": {"lfn": "datei"}}),
    "positions": (f"1;{A}\n2;{B}\n", {"columns": ["-", "lfn"]}),
    "rclone lsf": ("raw/\nraw/a é.raw\nraw/b.raw\n", {"add_prefix": "/exp/"}),
    "rclone lsjson": (json.dumps(RCLONE, indent=1), {"add_prefix": "/exp"}),
    "JSON strings": ("\ufeff" + json.dumps(LFNS), {}),
    "JSON lines": ("\n".join(json.dumps({"LFN": lfn}) for lfn in LFNS), {}),
    "URLs": (f"root://host/eos{A}\nroot://host/eos{B}\n", {"strip_prefix": "root://host/eos"}),
}


def read(path, **options):
    return list(ListFormat.model_validate(options).read(path))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("name", "pack"), [("list", bytes), ("list.gz", gzip.compress)])
def test_every_shape_gives_the_same_files(tmp_path, shape, name, pack):
    text, options = SHAPES[shape]
    (tmp_path / name).write_bytes(pack(text.encode()))
    assert [(e.lfn, e.fields, e.problem) for e in read(tmp_path / name, **options)] == [(x, {}, None) for x in LFNS]


def test_other_named_columns_go_to_the_descriptor_as_text(tmp_path):
    (tmp_path / "list").write_text(f'Run,LFN,Note\n00123,{A},"two\nlines"\n124,{B}\n')
    assert [(entry.line, entry.fields) for entry in read(tmp_path / "list")] == [
        (2, {"run": "00123", "note": "two\nlines"}),
        (4, {"run": "124"}),
    ]


def test_a_comma_in_a_name_is_part_of_the_name(tmp_path):
    (tmp_path / "list").write_text("/exp/a,b.raw\n")
    assert [entry.lfn for entry in read(tmp_path / "list")] == ["/exp/a,b.raw"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{A},10\n{B},20\n".encode(), "table without a header"),
        (b"raw/a\nraw/b\n", "add_prefix"),
        (A.encode("utf-16"), "not utf-8 text"),
        (B.encode("utf-16-le"), "not utf-8 text"),
        (A.encode("cp1252"), "set `encoding`"),
        (gzip.compress(A.encode(), mtime=0), r"must end in \.gz"),
        (json.dumps(LFNS)[:-3].encode(), "not valid JSON"),
        (f'lfn,note\n{A},"open\n{B},x\n'.encode(), "line 2: a quote"),
        (f"lfn,run,RUN\n{A},1,2\n".encode(), "two columns are called 'run'"),
        (f"lfn,round\n{A},1\n".encode(), "reserved"),
        (b"/" + b"x" * 200_000, "over 100,000 characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_list_that_cannot_be_read_for_certain_names_the_cause(tmp_path, content, message):
    (tmp_path / "list").write_bytes(content)
    with pytest.raises(ConfigError, match=message):
        read(tmp_path / "list")


def test_another_encoding_can_be_named(tmp_path):
    (tmp_path / "list").write_text(A, encoding="utf-16")
    assert [entry.lfn for entry in read(tmp_path / "list", encoding="utf-16")] == [A]


def test_lines_are_accounted_for_by_number(world):
    first, second = world.seed(2)
    world.define("t", world.listing([first, "# comment", second, first, "relative"]))
    result = world.cli("run", "t", code=1)
    assert "4 lines read, 2 lines accepted, 1 line repeated, 1 line rejected" in result.out
    assert f"list.txt:4: repeated: {first}" in result.err
    assert "list.txt:5: rejected: an LFN must start with /" in result.err


def test_a_listed_checksum_is_compared_and_a_listed_size_is_not(world):
    good, bad = world.fill(2)
    world.define("first")
    world.run("first")
    checksum = world.json("why", good)["checksum"]
    world.listing([f"exp:{good},0-1,{checksum},1.730 GB,", f"exp:{bad},0-2,00000bad,1.000 kB,"])
    world.define("t", "{type: list, path: list.txt}", "{type: place, copy: [{to: B}]}")
    assert world.run("t", code=1)["quarantine"][0]["example"] == bad
    assert world.deltas("t") == {"B": (1, 1000, 0, 0)}


@pytest.mark.parametrize(
    ("listed", "rejected"),
    [("", 0), ("None", 0), ("False", 0), ("1.2E+45", 1), ("d41d8cd98f00b204e9800998ecf8427e", 1)],
)
def test_a_checksum_that_cannot_be_compared_is_not_passed_over(tmp_path, listed, rejected):
    (path := tmp_path / "list.csv").write_text(f"lfn,checksum\n{A},{listed}\n")
    (entry,) = ListFormat().read(path)
    assert (entry.checksums.adler32, "not an adler32" in str(entry.problem)) == (None, rejected)


def test_a_missing_list_is_not_an_empty_one(world):
    world.define("t", "{type: list, path: absent.txt}")
    assert "absent.txt: No such file" in world.cli("run", "t", code=2).err


MD5, SHA256 = "900150983cd24fb0d6963f7d28e17f72", "ba" * 32


@pytest.mark.parametrize(
    ("text", "lfn", "checksums"),
    [
        (f"{MD5}  ./exp/a b  ", "/exp/a b", (None, None, MD5)),
        (f"{SHA256.upper()} */exp/a", "/exp/a", (None, SHA256, None)),
        (f"\\{MD5}  exp/a\\\\b", "/exp/a\\b", (None, None, MD5)),
        (f"SHA256 (exp/a (1)) = {SHA256}", "/exp/a (1)", (None, SHA256, None)),
        (f"Path;SHA-256;MD5 sum;adler32\n/a;{SHA256};{MD5};1f", "/a", (31, SHA256, MD5)),
        (f'[{{"Path": "/a", "IsDir": false, "Hashes": {{"md5": "{MD5}", "sha1": "x"}}}}]', "/a", (None, None, MD5)),
    ],
)
def test_digests_are_read_as_their_tools_write_them(tmp_path, text, lfn, checksums):
    (tmp_path / "list").write_text(text)
    (entry,) = ListFormat().read(tmp_path / "list")
    assert (entry.lfn, entry.checksums, entry.fields, entry.problem) == (lfn, checksums, {}, None)


@pytest.mark.parametrize("text", [f"{'a' * 40}  /a", f"BLAKE2b (/a) = {SHA256}"])
def test_a_manifest_of_another_kind_is_refused(tmp_path, text):
    (tmp_path / "list").write_text(text)
    with pytest.raises(ConfigError, match="not an MD5 or a SHA-256"):
        list(ListFormat().read(tmp_path / "list"))
