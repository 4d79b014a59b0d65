"""`check`: counters against a recount, and the catalogue against storage."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from parcelflow.cli.common import NEEDS_PERSON, AsJson, app, opened
from parcelflow.cli.output import say, show_json, table
from parcelflow.engine import consistency, counting, goals
from parcelflow.engine.consistency import Fault
from parcelflow.engine.runtime import Runtime
from parcelflow.feeders.file_list.shapes import as_line
from parcelflow.model.errors import StorageError, UsageError
from parcelflow.model.records import Json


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
    with opened() as (_, runtime):
        drifts = counting.check(runtime, repair=repair)
        chosen = ses or [se for se, element in runtime.installation.storage.items() if element.url]
        wanted = storage or ses or checksums
        faults = [row for se in chosen for row in _compare(runtime, se, out, checksums)] if wanted else []
        goals.review(runtime)
    if as_json:
        show_json({"repaired": repair, "counters": [drift._asdict() for drift in drifts], "storage": faults})
    else:
        verdict = "were repaired" if repair else "are wrong; --repair corrects them"
        say(f"the counters {verdict if drifts else 'equal a recount'}")
        table(["Counter", "Key", "Recount less counter"], [(d.counter, " ".join(d.key), d.missing) for d in drifts])
        if wanted and not faults:
            say("the catalogue agrees with storage")
        table(["SE", "Fault", "Files", "Such as", "List"], [list(row.values()) for row in faults])
    raise typer.Exit(NEEDS_PERSON if faults or (drifts and not repair) else 0)


def _compare(runtime: Runtime, se: str, out: Path, checksums: bool) -> list[Json]:
    runtime.require_se(se)
    try:
        for fault in Fault:
            (out / f"{se}.{fault}.txt").unlink(missing_ok=True)  # an old list must not pass for today's
        return _write_lists(se, out, consistency.compare(runtime, se, read_all=checksums))
    except StorageError as error:
        return [{"se": se, "fault": "not checked", "files": None, "example": f"{error}; {error.remedy}", "list": None}]
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}: {error.strerror}") from None


def _write_lists(se: str, out: Path, found: Iterable[tuple[Fault, str]]) -> list[Json]:
    rows: dict[Fault, Json] = {}
    with ExitStack() as stack:
        lists = {}
        for fault, lfn in found:
            if fault not in rows:
                out.mkdir(parents=True, exist_ok=True)
                path = out / f"{se}.{fault}.txt"
                lists[fault] = stack.enter_context(path.open("w", encoding="utf-8"))
                rows[fault] = {"se": se, "fault": fault.value, "files": 0, "example": lfn, "list": str(path)}
            rows[fault]["files"] += 1
            print(as_line(lfn), file=lists[fault])
    return list(rows.values())
