"""`check` and `scrub`: counters against a recount, and the catalogue against storage."""

from dataclasses import astuple
from pathlib import Path
from typing import Annotated

import typer

from parcelflow.cli.common import NEEDS_PERSON, AsJson, app, opened
from parcelflow.cli.output import say, show_json, table
from parcelflow.replicas import scrub as scrubbing
from parcelflow.service.storage.check import check_counters, check_storage


@app.command(rich_help_panel="Run")
def check(
    repair: Annotated[bool, typer.Option("--repair", help="Correct the counters that are wrong.")] = False,
    storage: Annotated[bool, typer.Option("--storage", help="Compare the catalogue with storage too.")] = False,
    ses: Annotated[list[str] | None, typer.Option("--se", help="Only this storage element; may be repeated.")] = None,
    checksums: Annotated[bool, typer.Option("--checksums", help="Read every file, not only the changed ones.")] = False,
    out: Annotated[Path, typer.Option(help="Where the lists of faulty files go.")] = Path("check"),
    as_json: AsJson = False,
) -> None:
    """Compare the counters with a recount. Exits 1 if anything is left wrong. It never touches a file."""
    wanted = storage or ses or checksums
    with opened() as runtime:
        drifts = check_counters(runtime, repair=repair)
        faults = check_storage(runtime, ses or [], out, read_all=checksums) if wanted else []
    if as_json:
        show_json({"repaired": repair, "counters": [drift._asdict() for drift in drifts], "storage": faults})
    else:
        verdict = "were repaired" if repair else "are wrong; --repair corrects them"
        say(f"the counters {verdict if drifts else 'equal a recount'}")
        table(["Counter", "Key", "Recount less counter"], [(d.counter, " ".join(d.key), d.missing) for d in drifts])
        if wanted and not faults:
            say("the catalogue agrees with storage")
        table(["SE", "Fault", "Files", "Such as", "List"], map(astuple, faults))
    raise typer.Exit(NEEDS_PERSON if faults or (drifts and not repair) else 0)


@app.command(rich_help_panel="Run")
def scrub(
    se: Annotated[str | None, typer.Argument(metavar="[SE]", help="By default, all that have `scrub`.")] = None,
    as_json: AsJson = False,
) -> None:
    """Read the copies that are due to be read again, as housekeeping does. Exits 1 if any is bad."""
    with opened() as runtime:
        results = [scrubbing.scrub(runtime, one) for one in ([se] if se else scrubbing.scrubbed_elements(runtime))]
    if as_json:
        show_json(results)
    else:
        for line in [*map(str, results)] or ["no storage element has `scrub` in the installation file"]:
            say(line)
    raise typer.Exit(NEEDS_PERSON if any(result.faults or result.error for result in results) else 0)
