"""The manual's commands work, its listings are the shipped files, and its reference leaves nothing out."""

import json
import os
import pkgutil
import re
import subprocess
import sys
import typing
from contextlib import closing
from importlib.metadata import entry_points
from pathlib import Path

import pytest
from pydantic import BaseModel

from parcelflow import airflow, plugin
from parcelflow.cli.commands import app
from parcelflow.config.definition import Definition
from parcelflow.config.installation import Installation
from tests.bundles.runs import snapshot
from tests.world import CHECKOUT, World

DOCS = CHECKOUT / "docs"
PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


def blocks(page, language=r"\w*"):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def shell(script, folder, **variables):
    variables |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "EXAMPLES": str(DOCS / "examples")}
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def follow(how_to, folder):
    return shell("".join(blocks(DOCS / f"how-to/{how_to}.md", "sh")), folder)


def runs_at(project, se):
    return {path.parent.name for path in (project / "data" / se).rglob("*.raw")}


@pytest.mark.long
def test_the_tutorial_copies_a_directory_and_keeps_it(tmp_path):
    original, backup = tmp_path / "my data", tmp_path / "second disk"
    (original / "night 1").mkdir(parents=True)
    backup.mkdir()
    for name in ("night 1/a.fits", "notes.txt"):
        deliver(original / name)
    script = "".join(blocks(DOCS / "tutorial.md", "sh")) + "parcelflow alarms"
    script = script.replace("watch: true}", "watch: true, min_age: 0s}").replace("sleep 60", "")
    shown = shell(script, tmp_path, ORIGINAL=str(original), BACKUP=str(backup))
    assert re.search("only a trial.*found lost at ORIGINAL.*copied to ORIGINAL.*no alarms", shown, re.DOTALL)
    assert [(folder / "night 1/a.fits").read_text() for folder in (original, backup)] == ["a.fits"] * 2


@pytest.mark.long
def test_the_how_tos_work_one_after_another(tmp_path):
    follow("distribute", tmp_path)
    project = tmp_path / "demo"
    every = runs_at(project, "tape")
    assert (len(every), runs_at(project, "buffer")) == (10, set())
    assert runs_at(project, "disk-a") == runs_at(project, "cache-a") == every - runs_at(project, "disk-b")

    assert "ready" in follow("stage", project)
    assert ((project / "data/analysis/exp/raw/101").is_dir(), runs_at(project, "analysis")) == (True, set())

    assert "reco" in follow("clean", project)
    assert runs_at(project, "cache-a") | runs_at(project, "cache-b") == every - {"101"}

    assert "archive_to_tape" in follow("archive", project)
    assert runs_at(project, "disk-a") | runs_at(project, "disk-b") == every - {"101"}

    follow("drain", project)
    assert (runs_at(project, "disk-a"), runs_at(project, "disk-b")) == (every - {"101"}, set())

    assert "made from /exp/events/0.parquet" in follow("derive", project)
    shell("parcelflow check && parcelflow check --storage --checksums", project)


@pytest.mark.long
def test_the_how_to_finds_and_fetches_data(tmp_path):
    follow("distribute", tmp_path)
    shown, data = follow("find", project := tmp_path / "demo"), project / "data"
    assert re.search(r"data/cache-./exp/raw/101/0001.raw.*my-analysis +ready.*16 bytes read", shown, re.DOTALL)
    assert (runs_at(project, "disk-a"), runs_at(project, "analysis")) == (runs_at(project, "tape"), {"103"})
    assert (project / "mine/0001.raw").read_bytes() == (data / "disk-a/exp/raw/102/0001.raw").read_bytes()
    assert len(list((project / "mine/101").iterdir())) == 6


@pytest.mark.long
def test_the_how_to_archives_a_run_and_restores_it_a_year_later(tmp_path, monkeypatch):
    *archiving, restoring = blocks(DOCS / "how-to/instrument-runs.md", "sh")
    shell("".join(archiving), tmp_path)
    monkeypatch.chdir(project := tmp_path / "facility")
    original, world = snapshot(project / "data/instrument/runs/r1"), World.existing(project)
    with closing(world):
        for days in (31, 1):
            world.wait(days=days)
            world.run("free_instrument")
    assert not (project / "data/instrument/runs").exists()
    assert shell(restoring, project).count(": OK") == 4
    assert (
        snapshot(project / "data/restored/runs/r1")
        == original
        == snapshot(project / "bag/data/r1") | {"latest": original["latest"]}
    )


@pytest.mark.long
def test_the_lifetimes_how_to_holds_through_the_years(tmp_path, monkeypatch):
    follow("lifetimes", tmp_path)
    monkeypatch.chdir(project := tmp_path / "lifetimes")

    def after(days):
        world.wait(days=days)
        for name in ("raw", "reco", "expire"):
            world.run(name)
        assert [len([*(project / "data" / se).rglob("*.raw")]) for se in ("buffer", "disk-a")] == [60, 60]
        return {path.parts[-4] for path in (project / "data").rglob("*.reco")}

    with closing(world := World.existing(project)):
        assert [after(179), after(2), after(4 * 365)] == [{"buffer", "analysis"}, {"buffer"}, {"buffer"}]
        assert "approve" not in world.cli("plan", "expire").out
        assert after(365) == {"buffer"}
        world.cli(*world.cli("plan", "expire").out.splitlines()[-1].split()[1:])
        assert after(0) == after(1) == set()


def deliver(path):
    path.write_text(path.name)
    os.utime(path, (1e9, 1e9))


@pytest.mark.long
def test_a_backup_from_yesterday_and_a_saved_listing_both_bring_the_catalogue_back(tmp_path):
    backup, restore, rebuild = (block for block in blocks(DOCS / "production.md", "sh") if "parcelflow.db" in block)
    follow("distribute", tmp_path)
    project = tmp_path / "demo"
    (today := project / "data/buffer/exp/raw/200").mkdir(parents=True)
    deliver(today / "known_before_the_backup.raw")
    shell(f"parcelflow scan BUFFER\n{backup}", project)
    deliver(today / "new.raw")
    shell("parcelflow run raw_distribution; sleep 4; parcelflow run raw_distribution", project)
    files, usage = set((project / "data").rglob("*.raw")), shell("parcelflow du", project)
    assert runs_at(project, "buffer") == set()

    assert shell(restore + "parcelflow run raw_distribution; parcelflow du", project).endswith(usage)
    assert shell(backup + rebuild + "parcelflow du", project).endswith(usage)
    assert set((project / "data").rglob("*.raw")) == files


@pytest.mark.long
def test_the_tape_how_to_shows_a_migration_and_a_recall(tmp_path):
    shown = follow("tape", tmp_path)
    assert re.search(r"TAPE +migration .*TAPE +recall +6 .*analysis-1 is ready", shown, re.DOTALL)
    assert (runs_at(tmp_path / "tapes", "buffer"), runs_at(tmp_path / "tapes", "analysis")) == (set(), {"101"})


@pytest.mark.long
def test_the_two_sites_how_to_restores_what_it_damages_and_a_rebalance_ends(tmp_path):
    assert re.search(r"found corrupt at PIC.*copied to PIC", follow("two-sites", tmp_path), re.DOTALL)
    assert "rebalance: Completed" in follow("add-a-disk", project := tmp_path / "kept")
    assert [len([*(project / "data" / disk / "exp").rglob("*.raw")]) for disk in ("pic", "pic-2")] == [30, 30]
    assert "no alarms" in shell("parcelflow check --storage --checksums && parcelflow alarms", project)


@pytest.mark.long
def test_the_cache_how_to_frees_the_oldest_run(tmp_path):
    follow("cache", tmp_path)
    assert runs_at(tmp_path / "cached", "cache") - {"102"} == {"103", "104"}


@pytest.mark.long
def test_the_incident_guide_works(tmp_path):
    follow("distribute", tmp_path)
    project, data = tmp_path / "demo", tmp_path / "demo/data"
    scripts = [
        re.sub(r"(.*?) +# exits 1", r"\1 && exit 9", block) for block in blocks(DOCS / "how-to/incidents.md", "sh")
    ]
    down, unmounted, mounted, replaced, damaged, differing, retired = scripts
    on_a = runs_at(project, "disk-a")
    shell(down, project)

    (data / "disk-a").rename(data / "away")
    (data / "disk-a").mkdir()
    assert "DISK-A has no .parcelflow-id in its root" in shell(unmounted, project)
    (data / "away").rename(data / "disk-a")
    shell(mounted, project)

    shell("rm -r data/disk-a; mkdir data/disk-a\n" + replaced, project)
    assert runs_at(project, "disk-a") == on_a

    gone, rotten, odd = sorted((data / "disk-a").rglob("*.raw"))[:3]
    contents = [gone.read_bytes(), rotten.read_bytes()]
    gone.unlink()
    before = rotten.stat()
    rotten.write_bytes(bytes(len(contents[1])))
    os.utime(rotten, ns=(before.st_atime_ns, before.st_mtime_ns))
    shell(damaged, project)
    assert [gone.read_bytes(), rotten.read_bytes()] == contents

    whole = data / "analysis" / odd.relative_to(data / "disk-a")
    whole.parent.mkdir(parents=True)
    whole.write_bytes(odd.read_bytes() + b"the rest")
    assert "at ANALYSIS: Conflicting" in shell(differing, project)
    assert odd.read_bytes() == whole.read_bytes()

    installation, campaign = (
        project / "include/installation.yaml",
        project / "dags/transformations/raw_distribution.yaml",
    )
    installation.write_text(re.sub(r"  CACHE-B:.*\n|, CACHE-B", "", installation.read_text()))
    campaign.write_text(campaign.read_text().replace("      pick: {same_site_as: disk}\n", ""))
    assert "no alarms" in shell(retired, project)
    assert len(runs_at(project, "cache-a")) == 10
    shell("parcelflow check --storage --checksums", project)


@pytest.mark.long
def test_the_readme_shows_what_its_commands_print(tmp_path):
    (commands,) = (block for block in blocks(CHECKOUT / "README.md", "sh") if "init" in block)
    shell(commands.replace("pip install .\n", "").replace("run raw_distribution", "validate"), tmp_path)
    for block in blocks(CHECKOUT / "README.md", "console"):
        command, _, expected = block.removeprefix("$ ").partition("\n")
        assert shell(command, tmp_path / "myproject").split() == expected.split()


def install(package, target):
    """With the build tools that are here, so that it needs no network."""
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, package], check=True, capture_output=True)
    return str(target)


@pytest.mark.long
def test_the_example_packer_is_found_once_it_is_installed(tmp_path):
    world = World(tmp_path)
    lfns = world.fill(3)
    world.define("t", packer="{type: mirror, to: TAPE}")
    shell("parcelflow run t", tmp_path, PYTHONPATH=install(DOCS / "examples/mirror", tmp_path / "site"))
    assert world.held("TAPE") == lfns


@pytest.mark.long
def test_the_example_backend_hands_copies_to_an_agent(tmp_path):
    world, spool = World(tmp_path), tmp_path / "spool"
    spool.mkdir()
    world.configure(backend={"type": "spool", "folder": str(spool)})
    good, bad = world.fill(2)
    world.define("t", packer="{type: place, copy: [{to: TAPE}]}")
    site = install(DOCS / "examples/spool", tmp_path / "site")
    shell("parcelflow run t --steps feed,pack,dispatch,poll", tmp_path, PYTHONPATH=site)

    (request,) = spool.iterdir()
    assert json.loads(request.read_text()) == [{"lfn": lfn, "to": ["TAPE"]} for lfn in (good, bad)]
    world.write("TAPE", good)
    world.write("TAPE", bad, b"x" * 1000)
    request.with_suffix(".done").touch()
    status = shell("parcelflow run t --steps poll >&2 || true; parcelflow status t --json", tmp_path, PYTHONPATH=site)
    assert json.loads(status)["inputs"] == {"Processed": 1, "Unassigned": 1}


def test_the_architecture_page_names_functions_that_exist():
    places = re.findall(r"`([\w/]+)\.py(?::([\w.]+))?`", (DOCS / "architecture.md").read_text())
    assert len(places) > 30
    for path, name in places:
        if path.startswith("tests/") or not name:
            assert (CHECKOUT / f"{path}.py").exists() or (CHECKOUT / f"plugins/parcelflow/{path}.py").exists(), path
        else:
            assert callable(pkgutil.resolve_name(f"parcelflow.{path.replace('/', '.')}:{name}"))


@pytest.mark.long
def test_a_built_package_carries_its_examples_templates_and_schema(tmp_path):
    site = install(CHECKOUT, tmp_path / "site")
    script = "python -c 'import parcelflow; print(parcelflow.__file__)'; parcelflow init p --examples; cd p;"
    assert shell(script + "parcelflow run raw_distribution", tmp_path, PYTHONPATH=site).startswith(site)
    assert len(runs_at(tmp_path / "p", "tape")) == 10
    for name in ("receipts/receipt.proto", "web/templates/summary.html", "py.typed"):
        assert Path(site, "parcelflow", name).exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_listings_are_the_shipped_files_and_links_lead_somewhere(page):
    for block in blocks(page):
        if named := re.match(r"# (\S+/\S+)\n", block):
            assert block[named.end() :] == (CHECKOUT / named[1]).read_text()
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def keys_of(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield field.alias or name
            yield from keys_of(field.annotation)
    for argument in typing.get_args(annotation):
        yield from keys_of(argument)


def missing(names, *pages):
    quoted = " ".join(re.findall(r"`[^`\n]+`", " ".join((DOCS / page).read_text() for page in pages)))
    return sorted(set(names) - set(re.findall(r"[\w-]+", quoted)))


def test_the_reference_is_complete():
    groups = ("feeders", "packers", "actions", "failure_policies", "tape_drivers")
    points = [point for group in groups for point in entry_points(group=f"parcelflow.{group}")]
    keys = [key for model in (Installation, Definition, *(point.load() for point in points)) for key in keys_of(model)]
    assert missing([*keys, *(point.name for point in points)], "yaml.md", "how-to/derive.md", "tape.md") == []
    assert missing([c.name or c.callback.__name__ for c in app.registered_commands], "commands.md") == []
    assert missing([*airflow.__all__, *plugin.__all__], "python.md") == []
