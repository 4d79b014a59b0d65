"""Commands that read receipts."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from parcelflow.cli import output
from parcelflow.cli.common import AsJson, Name, app, known, opened
from parcelflow.cli.output import say, show_json, table, tally
from parcelflow.model.clock import show_time
from parcelflow.model.errors import UsageError
from parcelflow.model.lfn import as_stored
from parcelflow.model.records import Json
from parcelflow.model.units import show_seconds, show_size
from parcelflow.receipts import versions
from parcelflow.receipts.history import account
from parcelflow.receipts.history import history as history_of
from parcelflow.receipts.reading import Receipt

PANEL = "Trace"
_VERSION = "A version's number, from 1, or the start of its hash."


@contextmanager
def _receipt_of(name: str) -> Iterator[Receipt]:
    with opened() as (project, runtime):
        if not (transformation := known(project, runtime, name)).definition:
            raise UsageError(f"{name} has never run, so it has no receipt")
        yield Receipt(runtime.db, transformation)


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
    with opened() as (_, runtime):
        events = runtime.db.read(history_of, as_stored(lfn))
    if as_json:
        return show_json({"lfn": as_stored(lfn), "events": events})
    if not events:
        return say(f"{as_stored(lfn)}: no parcel that has ended had this file")
    latest = next((event for event in reversed(events) if event["checksum"]), events[-1])
    say(f"{latest['lfn']}: {show_size(latest['size'])}, adler32 {latest['checksum'] or 'not known'}")
    for event in events:
        _event(event)


def _event(event: Json) -> None:
    say()
    if event["transformation"]:
        say(f"{event['transformation']}, definition {event['definition'][:12]}, run by {event['packed_by']}")
    else:
        say(f"declared lost by {event['settled_by']}")
    for at, what in account(event):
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
    with _receipt_of(name) as found:
        if out:
            _write(out, found.export())
        if parcels:
            output.stream_json(found.parcels())
        else:
            (show_json if as_json else _summary)(found.as_json())


def _summary(report: Json) -> None:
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
    table(["SE", "Added", "Freed"], [(row["se"], *output.deltas(row)) for row in report["storage"]])
    for headings, key in ((["Step", "Count"], "steps"), (["Destination", "Files"], "destinations")):
        table(
            [*headings, "Mean", "Half within", "95% within", "Longest"],
            [
                (name, seen["count"], *(show_seconds(seen[figure]) for figure in ("mean", "p50", "p95", "max")))
                for name, seen in report[key].items()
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
    with _receipt_of(name) as found:
        stored = found.definitions
    before = versions.choose(stored, old) if old else stored[-2:][0]
    after = versions.choose(stored, new) if new else stored[-1]
    lines = versions.difference(before, after)
    if as_json:
        return show_json({"name": name, "old": before.hash, "new": after.hash, "diff": lines})
    for line in lines or ["no difference" if stored[1:] else f"{name} has run under one definition only"]:
        say(line)


@app.command(rich_help_panel=PANEL)
def replay(
    name: Name,
    version: Annotated[str | None, typer.Argument(help=f"{_VERSION} By default, the last.")] = None,
    out: Annotated[Path | None, typer.Option("--out", help="Write this new file; by default, print.")] = None,
) -> None:
    """Write a stored definition back out as YAML."""
    with _receipt_of(name) as found:
        chosen = versions.choose(found.definitions, version) if version else found.definitions[-1]
    text = f"# {versions.label(chosen)}\n{versions.as_yaml(chosen)}"
    if out:
        _write(out, [text.encode()])
    else:
        print(text, end="")
