"""Rounds: "make this interval right". Finished inputs come round again, and missed files are fed."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from parcelflow.config.definition import Definition
from parcelflow.contracts.feeder import Candidate, Feeder, Page
from parcelflow.database import actions, rounds, transformations
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id, show_time
from parcelflow.model.descriptors import Json, for_round
from parcelflow.model.errors import UsageError
from parcelflow.model.records import Round, Transformation
from parcelflow.model.statuses import InputStatus, Status
from parcelflow.runtime import Runtime
from parcelflow.runtime.context import RuntimeContext


def round_for(key: str | None, since: datetime | None, until: datetime | None) -> Round | None:
    """Return the round that these options ask for, if any. Dates without a key make a new round each time."""
    if not (key or since or until):
        return None
    if since and until and since >= until:
        raise UsageError(f"since ({show_time(since)}) must be before until ({show_time(until)}), which is excluded")
    if key and (len(key.encode(errors="replace")) > 255 or not key.isprintable()):
        raise UsageError("a round's key must be printable text of up to 255 bytes")
    return Round(key or clock.now().isoformat(), since, until)


def start(runtime: Runtime, transformation: Transformation, definition: Definition, round_: Round) -> None:
    """Open a round. Naming one that exists changes nothing, so a retried task is harmless."""
    if not definition.feeder.repeatable:
        raise UsageError(f"the {definition.feeder.type} feeder cannot be fed again as a round")
    definition.packer.approve(RuntimeContext(runtime, transformation), definition.feeder, round_)
    runtime.db.write(_start, transformation.id, round_, definition.timezone, runtime.author)


def _start(tx: Tx, tid: Id, round_: Round, timezone: str, author: str) -> None:
    transformation = transformations.lock(tx, tid)
    if known := rounds.find(tx, tid, round_.key):
        if known != round_:
            raise UsageError(f"the round {round_.key!r} was started with other dates; choose another key")
        return
    if not transformation.takes_rounds:
        raise UsageError(f"{transformation.name} is {transformation.status}, and cannot take another round")
    if not transformation.may_work:
        actions.clear(tx, tid, Status.FINALIZING)
        transformations.move(tx, transformation, Status.ACTIVE, author=author)
    rounds.start(tx, tid, round_)
    transformations.log(tx, tid, f"started to check {_files_of(round_, timezone)}, as round {round_.key}", author)


def _files_of(round_: Round, timezone: str) -> str:
    """Say which files a round covers, in whole days if it is made of those."""
    since, until = (moment and moment.astimezone(ZoneInfo(timezone)) for moment in (round_.since, round_.until))
    if since and until and since.time() == until.time() == time.min:
        days = dict.fromkeys((since.date(), until.date() - timedelta(days=1)))
        return f"the files of {' to '.join(map(str, days))} ({timezone})"
    dates = [f"{word} {show_time(moment)}" for word, moment in (("from", since), ("until", until)) if moment]
    return " ".join(["the files", *dates]) if dates else "all files"


def pages(context: RuntimeContext, feeder: Feeder, round_: Round, bookmark: Json) -> Iterator[Page]:
    """Yield a round's pages. Processed inputs come first, so that the missed files are not fed twice.

    Skipped inputs stay skipped: that was an operator's decision. If the feeder could not see everything,
    the round stays open, and its next feed makes another pass.
    """
    # After an edit of the goals, a file that is in a parcel for the old ones has to come round too.
    is_edit = round_.by_policy
    statuses = (InputStatus.PROCESSED, InputStatus.ASSIGNED) if is_edit else (InputStatus.PROCESSED,)
    if "feeder" not in bookmark:
        for batch in context.inputs(after=bytes.fromhex(bookmark.get("input", ""))):
            again = [
                Candidate(input_.lfn, input_.size, input_.appeared, for_round(input_, round_.key, by_policy=is_edit))
                for input_ in batch
                if input_.status in statuses and round_.covers(input_.appeared)
            ]
            yield Page(again, {"input": batch[-1].id.hex()})
        yield Page(bookmark={"feeder": None})  # or the files that the feeder adds would come round too
    complete = True
    for page in () if is_edit else feeder.feed(context, bookmark.get("feeder"), round_):
        unfed = feeder.admit([candidate for candidate in page.candidates if round_.covers(candidate.appeared)])
        yield replace(page, candidates=unfed, bookmark={"feeder": page.bookmark}, last=False, remember={})
        complete = complete and not page.missed
    yield Page(bookmark={}, last=True) if complete else Page(bookmark={"feeder": None})


def advance(round_: Round) -> Callable[[Tx, Transformation, Page], bool]:
    def save(tx: Tx, transformation: Transformation, page: Page) -> bool:
        rounds.advance(tx, transformation.id, round_.key, page.bookmark, finished=page.last)
        return True

    return save
