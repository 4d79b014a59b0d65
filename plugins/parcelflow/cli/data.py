"""Finding and fetching data: `ls`, `du`, `get`, `put`, `tag` and `report`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import astuple
from itertools import takewhile
from pathlib import Path
from typing import Annotated

import typer

from parcelflow.airflow.outside import resolve
from parcelflow.cli import output
from parcelflow.cli.common import NEEDS_PERSON, AsJson, Where, app, author, moment, opened
from parcelflow.cli.output import amount, say, show_json, table
from parcelflow.model.errors import UsageError
from parcelflow.model.units import counted, show_size
from parcelflow.service.data import bags, browsing, fetching, putting, spreadsheets, tagging, usage
from parcelflow.service.data import report as reporting
from parcelflow.service.data.lists import as_line, rereadable
from parcelflow.service.data.report import ReportRow
from parcelflow.service.data.usage import DirectoryUsage, TagUsage
from parcelflow.service.project import Project

PANEL = "Find and fetch data"
Dir = Annotated[str, typer.Argument(metavar="[DIR]", help="A directory of the catalogue.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]


@app.command(rich_help_panel=PANEL)
def ls(
    directory: Dir = "/",
    at: Annotated[list[str] | None, typer.Option(metavar="SE", help="With a copy at any of these.")] = None,
    missing_at: Annotated[
        list[str] | None, typer.Option(metavar="SE", help="With a good copy at none of these.")
    ] = None,
    fewer_than: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="With fewer good copies than this.")
    ] = None,
    state: Annotated[str | None, typer.Option(metavar="S", help="With a copy in this state, such as lost.")] = None,
    where: Where = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="That appeared this long ago, such as 5y.")
    ] = None,
    unprotected: Annotated[bool, typer.Option("--unprotected", help="That no maintained policy covers.")] = False,
    versions: Annotated[bool, typer.Option("--versions", help="Also the old versions of files.")] = False,
    urls: Annotated[bool, typer.Option("--urls", help="Print the address of each file's best copy.")] = False,
    sha256: Annotated[bool, typer.Option("--sha256", help="Print a manifest for `sha256sum -c`.")] = False,
    as_csv: AsCsv = False,
    as_json: AsJson = False,
) -> None:
    """List the catalogue's files below a directory, one LFN a line."""
    if as_csv and (as_json or urls):
        raise UsageError("--csv goes with neither --json nor --urls")
    if sha256 and (as_csv or as_json or urls):
        raise UsageError("--sha256 goes with none of --csv, --json and --urls")
    with opened() as runtime:
        name = browsing.existing(runtime, directory)
        wanted = browsing.conditions(
            runtime,
            at or (),
            missing_at or (),
            fewer_than,
            state,
            unprotected=unprotected,
            where=where or (),
            older_than=older_than,
        )
        wanted = wanted._replace(old_versions=versions)
        files = takewhile(lambda _: not output.is_unheard(), browsing.ls(runtime, name, wanted, urls=urls))
        if sha256:
            lines = browsing.manifest(runtime, name, wanted)
            _print_lines(lines, "whose SHA-256 is not known yet", "`scan SE --checksums` reads them")
        elif as_json:
            output.stream_json(files)
        elif as_csv:
            sys.stdout.writelines(spreadsheets.of_listing(files))
        elif urls:
            lines = ((file.lfn, file.url and f"{file.url}\n") for file in files)
            remedy = "`why` says where it is; one on tape or in a bundle has to be staged"
            _print_lines(lines, "with no copy that can be read now", remedy)
        else:
            for file in files:
                print(as_line(file.lfn))


def _print_lines(lines: Iterable[tuple[str, str | None]], lack: str, remedy: str) -> None:
    """Print each file's line, and then say how many have none."""
    left_out, example = 0, ""
    for lfn, line in lines:
        if line:
            sys.stdout.write(line)
        else:
            left_out, example = left_out + 1, example or lfn
    if left_out:
        message = f"left out {counted(left_out, 'file')} {lack}, such as {example}; {remedy}"
        print(output.plain(message), file=sys.stderr)
        raise typer.Exit(NEEDS_PERSON)


@app.command(rich_help_panel=PANEL)
def du(
    directory: Dir = "/",
    where: Where = None,
    by: Annotated[
        str | None, typer.Option(metavar="KEY", help="By the values of this tag, not by subdirectory.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Count the files and bytes below a directory, by subdirectory and storage element."""
    top, wanted = browsing.directory(directory), browsing.by_tags(where or ())
    with opened() as runtime:
        if by is not None:
            return _du_by(by, usage.du_by(runtime, browsing.existing(runtime, top), by, wanted), as_json=as_json)
        rows = usage.du(runtime, top, wanted)
    if as_json:
        return show_json(rows)
    total = usage.in_all(top, rows)
    lines = [["(right here)" if row.directory == top else row.directory, *_sums(row, total.storage)] for row in rows]
    if len(rows) > 1:
        lines.append(["(all)", *_sums(total, total.storage)])
    if total.old_versions:
        lines.append(["(old versions)", *_sums(total.old_versions, total.storage)])
    table(["Directory", "Files", *total.storage], lines)
    if not rows and where:
        say("no file matches")
    elif not rows:
        say(f"the catalogue has no directory {top}" if top != "/" else "the catalogue is empty")


def _du_by(key: str, rows: list[TagUsage], *, as_json: bool) -> None:
    if as_json:
        return show_json(rows)
    ses = sorted({se for row in rows for se in row.storage})
    table([key, "Files", *ses], [[row.value or "(none)", *_sums(row, ses)] for row in rows])
    if not rows:
        say("no file matches")


def _sums(row: DirectoryUsage | TagUsage, ses: Iterable[str]) -> Iterator[str]:
    yield amount(row.files, row.bytes)
    for se in ses:
        yield amount(row.storage[se]["files"], row.storage[se]["bytes"]) if se in row.storage else amount(0, 0)


@app.command(rich_help_panel=PANEL)
def get(
    to: Annotated[Path, typer.Option(metavar="DIR", help="Where they go, named as by `cp -r`.")],
    names: Annotated[list[str] | None, typer.Argument(metavar="LFN_OR_DIR...", show_default=False)] = None,
    where: Where = None,
    as_of: Annotated[str | None, typer.Option(metavar="DATE", help="The versions of that moment, in UTC.")] = None,
    bag: Annotated[bool, typer.Option("--bag", help="Make DIR a BagIt bag.")] = False,
    as_json: AsJson = False,
) -> None:
    """Fetch files from their best copies, and verify them. Exits 1 if any could not be."""
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

    if not (names or where):
        raise UsageError("say which files: give LFNs or folders, or --where")
    columns = BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn()
    is_watched = sys.stderr.isatty()
    with (
        Project.find().open(resolve, author()) as runtime,
        Progress(*columns, console=Console(stderr=True), transient=True, disable=not is_watched) as bar,
    ):
        names = [browsing.existing(runtime, name) for name in names or ["/"]]
        selection = fetching.Selection(runtime, names, browsing.by_tags(where or ()), as_of=moment("--as-of", as_of))
        task = bar.add_task("", total=selection.total() if is_watched else None)
        result = (bags.get if bag else fetching.get)(selection, to, lambda size: bar.advance(task, size))
    if as_json:
        show_json(result)
    else:
        there = f"; {result.already_there:,} already there" if result.already_there else ""
        say(f"fetched {counted(result.fetched, 'file')} ({show_size(result.bytes)}){there}")
        output.causes("Not fetched", result.failures)
    raise typer.Exit(NEEDS_PERSON if result.failures else 0)


@app.command(rich_help_panel=PANEL)
def put(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", show_default=False)],
    at: Annotated[str, typer.Option(metavar="SE", help="The storage element that gets them.")],
    to: Annotated[
        str | None, typer.Option(metavar="DIR", help="Their folder. Without it, they are at SE already.")
    ] = None,
    tags: Annotated[list[str] | None, typer.Option("--tag", metavar="KEY=VALUE", help="Give each this tag.")] = None,
    as_json: AsJson = False,
) -> None:
    """Copy local files in, verify them and catalogue them. Nothing is overwritten. Exits 1 if any could not be."""
    with opened() as runtime:
        result = putting.put(runtime, paths, to, at, tagging.assignments(tags or ()))
    if as_json:
        show_json(result)
    else:
        there = f"; {result.already_there:,} already there" if result.already_there else ""
        say(f"put {counted(result.put, 'file')} ({show_size(result.bytes)}) at {at}{there}")
        output.causes("Not put", result.failures)
    raise typer.Exit(NEEDS_PERSON if result.failures else 0)


@app.command(rich_help_panel=PANEL)
def tag(
    name: Annotated[str | None, typer.Argument(metavar="[LFN_OR_DIR]", show_default=False)] = None,
    tags: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", show_default=False)] = None,
    table_: Annotated[
        Path | None, typer.Option("--files", metavar="LIST", help="Take them from a table's columns.")
    ] = None,
) -> None:
    """Set the tags of a file, or of a folder and all below it. KEY= takes one off."""
    if bool(name) == bool(table_) or (name and not tags):
        raise UsageError("give a file or folder and its tags, such as /raw/7 run=7, or else --files")
    with opened() as runtime, rereadable(table_) if table_ else nullcontext() as path:
        result = (
            tagging.tag_from_table(runtime, path)
            if path
            else tagging.tag(runtime, name or "", tagging.assignments(tags or ()))
        )
    say(f"changed {counted(result.changes, 'tag')} of {name or counted(result.names, 'name')}")
    for remark in result.remarks:
        say(remark)


@app.command(rich_help_panel=PANEL)
def report(
    since: Annotated[str | None, typer.Option(help="From this date, in UTC.")] = None,
    until: Annotated[str | None, typer.Option(help="Before this date.")] = None,
    by: Annotated[str | None, typer.Option(metavar="day|month", help="Give each its own rows.")] = None,
    as_csv: AsCsv = False,
    as_json: AsJson = False,
) -> None:
    """Sum what was added, freed, lost and restored, by storage element and transformation."""
    with opened() as runtime:
        rows = reporting.report(runtime, moment("--since", since), moment("--until", until), by)
    if as_json:
        return show_json(rows)
    if as_csv:
        sys.stdout.writelines(spreadsheets.of_report(rows))
        return None
    first = 0 if by else 1
    headings = ["Period", "SE", "Transformation", "Added", "Freed", "Lost", "Restored"]
    table(headings[first:], [_report_cells(row)[first:] for row in rows])
    if not rows:
        say("nothing was added, freed or lost")


def _report_cells(row: ReportRow) -> list[object]:
    period, se, name, *counts = astuple(row)
    return [period, se, name or "-", *map(amount, counts[::2], counts[1::2])]
