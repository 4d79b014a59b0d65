"""Record what a release leaves behind, for the tests that later code still opens it.

    python -m tests.releases.record COMMIT

Run it while that commit's entry points are still the installed ones. It runs the commit's own code, stops a small
project in mid-flight, and saves it in a folder named after the commit.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
EXAMPLES = ("dags/transformations", "include", "docs/examples")
NAMES = """
import json
from parcelflow import airflow, plugin
print(json.dumps({"parcelflow.airflow": airflow.__all__, "parcelflow.plugin": plugin.__all__}, indent=1))
"""

INSTALLATION = """\
backend: {retry_delay: 0s}
storage:
  BUFFER: {url: data/BUFFER}
  TAPE: {url: data/TAPE, tape: true}
  A: {url: data/A}
  B: {url: data/B}
  HSM: {url: data/HSM, tape: {via: command, command: [sh, library.sh], poll: 0s}}
  ORIGINAL: {url: data/ORIGINAL}
  BACKUP: {url: data/BACKUP, scrub: {every: 30d}}
  CACHE: {url: data/CACHE, capacity: 1 MB}
consumers: [reco]
"""
# A tape library that keeps each file's place in a file of the same name below `places`.
LIBRARY = """\
[ "$1" = state ] || exit 0
while read -r path; do
    printf '%s\\t%s\\n' "$(cat "places/${path##*/}" 2> /dev/null || echo disk)" "$path"
done
"""
SCAN = "{{type: scan, at: BUFFER, under: /exp/{}, descriptor: {{run: '/(\\d+)/'}}}}"
MOVE = "{type: place, group_by: run, copy: [{to: TAPE}, {to: A}], free: {from: BUFFER}, parcel: {files: 2}}"
TRANSFORMATIONS = {
    "archived": (SCAN.format("old"), MOVE),
    "restored": (SCAN.format("kept"), MOVE),
    "flying": (SCAN.format("new"), MOVE),
    "stage": ("{type: requests}", "{type: place, copy: [{to: B}]}"),
    "release": ("{type: releases, of: stage}", "{type: place, free: {from: B}}"),
    "waiting": ("{type: list, path: old.txt}", "{type: place, wait_for: {processed_by: reco}, free: {from: A}}"),
    "listed": ("{type: list, path: checksums.csv}", "{type: place, free: {from: TAPE}}"),
    "to_tape": ("{type: scan, at: BUFFER, under: /exp/cold}", "{type: place, copy: [{to: HSM}], free: {from: BUFFER}}"),
    "from_tape": ("{type: list, path: cold.txt}", "{type: place, copy: [{to: B}]}"),
    "policy": ("{type: scan, at: ORIGINAL}", "{type: place, copy: [{to: ORIGINAL}, {to: BACKUP}]}\nmaintain: true"),
    "evict": ("{type: catalogue, at: CACHE}", "{type: place, free: {from: CACHE, above: 90%, down_to: 50%}}"),
}
ON_TAPE, MIGRATING = "/exp/cold/on_tape.raw", "/exp/cold/migrating.raw"
INTACT, LOST, ROTTEN, EDITED = (f"/exp/policy/{name}.raw" for name in ("intact", "lost", "rotten", "edited"))
DUMPED = "/exp/dumped.raw"
FILES = [
    *(f"/exp/old/1/{number}.raw" for number in range(2)),
    *(f"/exp/kept/2/{number}.raw" for number in range(3)),
    *(f"/exp/new/3/{number}.raw" for number in range(4)),
    "/exp/new/calibration.raw",
]


def write(path, text, modified=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if modified:
        os.utime(path, ns=(modified, modified))


def stop_in_mid_flight(project, cli):
    def deliver(se, lfn, text, modified=10**18):
        write(project / "data" / se / lfn[1:], text, modified)

    write(project / "include/installation.yaml", INSTALLATION)
    for name, (feeder, packer) in TRANSFORMATIONS.items():
        write(project / f"dags/transformations/{name}.yaml", f"feeder: {feeder}\npacker: {packer}\n")
    for lfn in FILES:
        deliver("BUFFER", lfn, f"The bytes of {lfn}\n")
    write(project / "old.txt", "".join(f"{lfn}\n" for lfn in FILES[:2]))
    write(project / "checksums.csv", f"lfn,adler32\n{FILES[2]},0badc0de\n")

    cli("run", "archived")
    cli("archive", "archived")
    cli("run", "restored")
    (project / "data/A" / FILES[3][1:]).unlink()
    cli("run", "restored", "--round", "repair")
    cli("stage", "stage", "old.txt", "--id", "held")
    cli("run", "stage")
    cli("run", "waiting")
    cli("run", "listed", code=1)
    cli("run", "flying", "--steps", "feed,pack,dispatch", code=1)

    # A short copy is catalogued first, and the whole one is then taken for the bad one.
    deliver("A", "/exp/differs.raw", "The bytes")
    deliver("B", "/exp/differs.raw", "The bytes of /exp/differs.raw\n")
    cli("scan", "A")
    cli("scan", "B", code=1)

    # One file waits for its migration, and another for its recall.
    write(project / "library.sh", LIBRARY)
    write(project / "places/on_tape.raw", "tape\n")
    write(project / "cold.txt", f"{ON_TAPE}\n")
    for lfn in (ON_TAPE, MIGRATING):
        deliver("BUFFER", lfn, f"The bytes of {lfn}\n")
    for name in ("to_tape", "to_tape", "from_tape"):
        cli("run", name)

    # A maintained policy has three damaged copies, whose repairs are fed. Its scrub and a cache's eviction have begun.
    for lfn in (INTACT, LOST, ROTTEN, EDITED):
        deliver("ORIGINAL", lfn, f"The bytes of {lfn}\n")
    cli("run", "policy")
    cli("scrub")
    (project / "data/BACKUP" / LOST[1:]).unlink()
    deliver("BACKUP", ROTTEN, f"The bytez of {ROTTEN}\n")
    deliver("BACKUP", EDITED, f"The edits of {EDITED}\n", modified=11 * 10**17)
    cli("check", "--se", "BACKUP", code=1)
    shutil.rmtree(project / "check")
    cli("run", "policy", "--steps", "feed", code=1)
    for se, lfn in (("CACHE", INTACT), ("CACHE", DUMPED), ("ORIGINAL", DUMPED)):
        deliver(se, lfn, f"The bytes of {lfn}\n")
    cli("scan", "CACHE")
    write(project / "dump.csv", f"lfn,size\n{DUMPED},29\n")
    cli("scan", "ORIGINAL", "--from", "dump.csv")
    cli("run", "evict")


def record(commit, scratch):
    source, project, kept = scratch / "source", scratch / "project", Path(__file__).with_name(commit)
    source.mkdir()
    archive = subprocess.check_output(["git", "archive", commit], cwd=CHECKOUT)
    subprocess.run(["tar", "-x"], input=archive, cwd=source, check=True)
    environment = {"PATH": os.defpath, "PYTHONPATH": str(source / "plugins"), "USER": "manager"}

    def python(*arguments, code=0):
        done = subprocess.run(
            [sys.executable, *arguments], cwd=project, env=environment, capture_output=True, text=True
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    def cli(*arguments, code=0):
        return python("-m", "parcelflow.cli", *arguments, code=code)

    stop_in_mid_flight(project, cli)
    for name in EXAMPLES:
        (target := kept / "examples" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copytree(source / name, target)
    write(kept / "public_names.json", python("-c", NAMES))

    questions = [("receipt", "archived"), ("history", FILES[0]), *(("status", name) for name in TRANSFORMATIONS)]
    answers = {" ".join(question): json.loads(cli(*question, "--json")) for question in questions}
    write(kept / "answers.json", json.dumps(answers, indent=1) + "\n")
    with closing(sqlite3.connect(project / ".parcelflow/parcelflow.db")) as database:
        write(kept / "database.sql", "\n".join(database.iterdump()) + "\n")

    # Git keeps no modification times, and the catalogue depends on them.
    shutil.rmtree(project / ".parcelflow")
    paths = sorted(path for path in project.rglob("*") if path.is_file())
    files = {str(path.relative_to(project)): [path.read_text(), path.stat().st_mtime_ns] for path in paths}
    write(kept / "files.json", json.dumps(files, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(sys.argv[1], Path(folder))
