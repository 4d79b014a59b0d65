"""Commands that read receipts."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from parcelflow.cli import output
from parcelflow.cli.common import AsJson, Name, app, opened
from parcelflow.cli.output import say, show_json, table, tally
from parcelflow.model.clock import show_time
from parcelflow.model.errors import UsageError
from parcelflow.model.lfn import as_stored
from parcelflow.model.records import Delta
from parcelflow.model.units import show_seconds, show_size
from parcelflow.service.campaigns import provenance
from parcelflow.service.data import old_versions

PANEL = "Trace"
_VERSION = "A version's number, from 1, or the start of its hash."


def _write(path: Path, pieces: Iterable[bytes]) -> None:
    try:
        with path.open("xb") as file:
            try:
                file.writelines(pieces)
                file.flush()
            except BaseException:
                path.unlink()
                raise
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


@app.command(rich_help_panel=PANEL)
def history(lfn: str, as_json: AsJson = False) -> None:
    """Say when each copy of a file was made and removed, and by whom, even after archiving."""
    with opened() as runtime:
        events, versions = provenance.history(runtime, lfn), old_versions.of(runtime, as_stored(lfn))
    if as_json:
        return show_json({"lfn": as_stored(lfn), "events": events, "versions": versions})
    if not events:
        return say(f"{as_stored(lfn)}: no parcel that has ended had this file")
    latest = next((event for event in reversed(events) if event["checksum"]), events[-1])
    say(f"{latest['lfn']}: {show_size(latest['size'])}, adler32 {latest['checksum'] or 'not known'}")
    if versions:
        cells = [
            (one.since, one.until or "now", show_size(one.size), ", ".join(one.copies), one.name) for one in versions
        ]
        table(["Version from", "Until", "Size", "Copies", "Name"], cells)
    for event in events:
        _event(event)


def _event(event: provenance.Event) -> None:
    say()
    if event["transformation"]:
        say(f"{event['transformation']}, definition {event['definition'][:12]}, run by {event['packed_by']}")
    elif event["outcome"] == provenance.PUT:
        say(f"put by {event['settled_by']}")
    else:
        say(
            "a look at storage"
            if event["outcome"].startswith(provenance.FOUND)
            else f"declared lost by {event['settled_by']}"
        )
    for at, what in provenance.account(event):
        say(f"  {show_time(at)}  {what}")
    if event["left"] is not None:
        say(f"  copies left: {', '.join(event['left']) or 'none'}")


@app.command(rich_help_panel=PANEL)
def receipt(
    name: Name,
    as_json: AsJson = False,
    parcels: Annotated[bool, typer.Option("--parcels", help="Print each parcel and its files, as JSON.")] = False,
    out: Annotated[Path | None, typer.Option("--export", help="Write all of it to this new file.")] = None,
) -> None:
    """Summarise what a transformation did, under which definitions, and how long it took."""
    with opened() as runtime:
        found = provenance.receipt(runtime, name)
        if out:
            _write(out, found.export())
        if parcels:
            output.stream_json(found.parcels())
        else:
            (show_json if as_json else _summary)(found.summarise())


def _summary(report: provenance.Summary) -> None:
    say(f"{report['name']}: {report['status']}")
    say(f"inputs:  {tally(report['inputs'])}")
    say(f"parcels: {tally(report['parcels'])}")
    table(
        ["Version", "Definition", "Since", "Plugins from", "Depends on"],
        [
            (
                number,
                version["hash"][:12],
                version["adopted"],
                ", ".join(sorted(set(version["plugins"].values()))),
                ", ".join(other["name"] for other in version["upstream"]),
            )
            for number, version in enumerate(report["definitions"], 1)
        ],
    )
    table(["SE", "Added", "Freed"], [(row.pop("se"), *output.deltas(Delta(**row))) for row in report["storage"]])
    for headings, timings in ((["Step", "Count"], report["steps"]), (["Destination", "Files"], report["destinations"])):
        table(
            [*headings, "Mean", "Half within", "95% within", "Longest"],
            [
                (name, seen["count"], *(show_seconds(seen[figure]) for figure in ("mean", "p50", "p95", "max")))
                for name, seen in timings.items()
            ],
        )


@app.command(rich_help_panel=PANEL)
def diff(
    name: Name,
    old: Annotated[str | None, typer.Argument(help=f"{_VERSION} By default, the last but one.")] = None,
    new: Annotated[str | None, typer.Argument(help="By default, the last.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare two of the definitions that a transformation has run under."""
    with opened() as runtime:
        found = provenance.difference(runtime, name, old, new)
    if as_json:
        return show_json({"name": name, "old": found.old, "new": found.new, "diff": found.lines})
    for line in found.lines or ["no difference" if found.versions > 1 else f"{name} has run under one definition only"]:
        say(line)


@app.command(rich_help_panel=PANEL)
def replay(
    name: Name,
    version: Annotated[str | None, typer.Argument(help=f"{_VERSION} By default, the last.")] = None,
    out: Annotated[Path | None, typer.Option("--out", help="Write this new file; by default, print.")] = None,
) -> None:
    """Write a stored definition back out as YAML."""
    with opened() as runtime:
        text = provenance.replay(runtime, name, version)
    if out:
        _write(out, [text.encode()])
    else:
        print(text, end="")
