"""`report`."""

from datetime import timedelta

from parcelflow.model import clock
from tests.world import COPY, WATCH


def sums(world, *options):
    return {
        (row["se"], row["transformation"]): {k: v for k, v in row.items() if k.startswith("files_") and v}
        for row in world.json("report", *options)
    }


def test_the_report_outlives_the_archive(on_any_backend):
    world = on_any_backend
    world.seed(3)
    world.define("t", f"{{type: catalogue, under: {world.vo}}}")
    world.run("t")
    before = world.json("report")
    assert sums(world) == {("A", "t"): {"files_added": 3}, ("BUFFER", "t"): {"files_freed": 3}}
    assert [(row["bytes_added"], row["bytes_freed"]) for row in before] == [(3000, 0), (0, 3000)]
    world.cli("archive", "t")
    assert world.json("report") == before


def test_a_loss_counts_once_however_it_is_told_and_its_repair_is_a_restoration(world):
    gone, rotten, declared = world.fill(3)
    world.define("t", WATCH, COPY, "maintain: true")
    world.run("t")
    world.path("A", gone).unlink()
    world.rot("A", rotten)
    world.cli("check", "--storage", "--checksums", code=1)
    world.path("A", declared).unlink()
    world.listing([gone, declared])
    world.attempt("lost", "A", "list.txt")
    world.run("t")
    assert sums(world) == {("A", None): {"files_lost": 3}, ("A", "t"): {"files_added": 6, "files_restored": 3}}


def test_periods_are_told_apart_and_cut_at_their_bounds(world, monkeypatch):
    world.define("t", WATCH, COPY)
    start = clock.now().replace(day=1, hour=12) + timedelta(days=40)
    days = [start.replace(day=1), start.replace(day=2), start.replace(day=28) + timedelta(days=5)]
    for number, day in enumerate(days, 1):
        monkeypatch.setattr(clock, "now", lambda day=day: day)
        world.fill(number, directory=f"day/{number}")
        world.run("t")

    def added(*options):
        return [(row["period"], row["files_added"]) for row in world.json("report", *options)]

    first, second, third = (f"{day:%Y-%m-%d}" for day in days)
    assert added("--by", "day") == [(first, 1), (second, 2), (third, 3)]
    assert added("--by", "month") == [(first[:7], 3), (third[:7], 3)]
    assert added("--since", second, "--until", third) == [(None, 2)]
    assert world.cli("report", "--since", third, "--csv").out.splitlines()[1] == '"","A","t",3,3000,0,0,0,0,0,0'
    assert "day or month" in world.cli("report", "--by", "week", code=2).err
