"""Rounds, which people know as "check again". Finished inputs come round again, and missed files are fed."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from parcelflow.config.definition import Definition
from parcelflow.contracts.feeder import Candidate, Feeder, Page
from parcelflow.database import actions, rounds, transformations, unmet_goals
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id, show_time
from parcelflow.model.descriptors import Json, is_from_round
from parcelflow.model.errors import UsageError
from parcelflow.model.records import Round, RoundKind, Transformation
from parcelflow.model.statuses import FeederStatus, Status
from parcelflow.replicas.repairs import to_come_round
from parcelflow.runtime import Runtime
from parcelflow.runtime.context import RuntimeContext
from parcelflow.versions.steps import unfed_old_versions


def kind_for(*, check_again: bool, damaged: bool, adopt: bool) -> RoundKind | None:
    if adopt and (check_again or damaged):
        raise UsageError("adopt first, and check again in another run")
    return RoundKind.ADOPT if adopt else RoundKind.DAMAGE if damaged else RoundKind.CHECK if check_again else None


def round_for(
    key: str | None, since: datetime | None, until: datetime | None, kind: RoundKind | None = None
) -> Round | None:
    """Return the round that these options ask for, if any. Without a key, it is a new one each time."""
    if not (key or since or until or kind):
        return None
    if since and until and since >= until:
        raise UsageError(f"since ({show_time(since)}) must be before until ({show_time(until)}), which is excluded")
    if kind is RoundKind.DAMAGE and (since or until):
        raise UsageError("the damaged files are checked whatever their dates; leave those out")
    if key and (len(key.encode(errors="replace")) > 255 or not key.isprintable()):
        raise UsageError("a round's key must be printable text of up to 255 bytes")
    return Round(key or clock.now().isoformat(), since, until, kind or RoundKind.CHECK)


def start(runtime: Runtime, transformation: Transformation, definition: Definition, round_: Round) -> None:
    """Open a round. Naming one that exists changes nothing, so a retried task is harmless."""
    if not definition.feeder.repeatable:
        raise UsageError(f"the files of the {definition.feeder.type} feeder cannot be checked again")
    context = RuntimeContext(runtime, transformation)
    if round_.kind is RoundKind.ADOPT:
        if not definition.maintain or transformation.feeder is FeederStatus.DRAINED:
            raise UsageError(f"only a policy adopts files, and {transformation.name} has no `maintain` or was drained")
        next(definition.feeder.adoptable(context, ""), None)  # it refuses if it cannot
    definition.packer.approve(context, definition.feeder, round_)
    runtime.db.write(_start, transformation.id, round_, definition.timezone, runtime.author)


def _start(tx: Tx, tid: Id, round_: Round, timezone: str, author: str) -> None:
    transformation = transformations.lock(tx, tid)
    if known := rounds.find(tx, tid, round_.key):
        if known != round_:
            raise UsageError(f"the round {round_.key!r} was started with other dates; choose another key")
        return
    if not transformation.takes_rounds:
        raise UsageError(f"{transformation.name} is {transformation.status}, so its files cannot be checked again")
    if not transformation.may_work:
        actions.clear(tx, tid, Status.FINALIZING)
        transformations.move(tx, transformation, Status.ACTIVE, author=author)
    rounds.start(tx, tid, round_)
    what = {
        RoundKind.ADOPT: f"adopt {_files_of(round_, timezone)} that match it",
        RoundKind.DAMAGE: "check the damaged files again",
    }.get(round_.kind, f"check {_files_of(round_, timezone)} again")
    transformations.log(tx, tid, f"started to {what}, under the key {round_.key}", author)


def _files_of(round_: Round, timezone: str) -> str:
    """Say which files a round covers, in whole days if it is made of those."""
    since, until = (moment and moment.astimezone(ZoneInfo(timezone)) for moment in (round_.since, round_.until))
    if since and until and since.time() == until.time() == time.min:
        days = dict.fromkeys((since.date(), until.date() - timedelta(days=1)))
        return f"the files of {' to '.join(map(str, days))} ({timezone})"
    dates = [f"{word} {show_time(moment)}" for word, moment in (("from", since), ("until", until)) if moment]
    return " ".join(["the files", *dates]) if dates else "all files"


def pages(runtime: Runtime, context: RuntimeContext, feeder: Feeder, round_: Round, bookmark: Json) -> Iterator[Page]:
    """Yield a round's pages. If the feeder could not see everything, it stays open, and makes another pass."""
    complete, after = True, bookmark.get("lfn", "")
    if round_.kind is RoundKind.ADOPT:
        packer = runtime.stored_definition(context.transformation).packer
        yield from _adopted(context, feeder, round_, after, packer.keeps_versions)
    elif round_.kind is RoundKind.DAMAGE:
        while lfns := runtime.db.read(unmet_goals.page, context.transformation.id, after):
            yield Page(_again(context, lfns, round_), {"lfn": (after := lfns[-1])})
    elif "feeder" not in bookmark:  # the finished files come first, so that the missed ones are not fed twice
        for batch in context.inputs(after=bytes.fromhex(bookmark.get("input", ""))):
            latest = (i for i in batch if not i.superseded and not is_from_round(i, round_.key))
            lfns = [input_.lfn for input_ in latest if round_.covers(input_.appeared)]
            yield Page(_again(context, lfns, round_), {"input": batch[-1].id.hex()})
        yield Page(bookmark={"feeder": None})
    for page in feeder.feed(context, bookmark.get("feeder"), round_) if round_.kind is RoundKind.CHECK else ():
        unfed = feeder.admit([candidate for candidate in page.candidates if round_.covers(candidate.appeared)])
        yield replace(page, candidates=unfed, bookmark={"feeder": page.bookmark}, last=False, remember={})
        complete = complete and not page.missed
    yield Page(bookmark={}, last=True) if complete else Page(bookmark={"feeder": None})


def _again(context: RuntimeContext, lfns: Collection[str], round_: Round) -> list[Candidate]:
    histories, by_policy = context.inputs_for(lfns).values(), round_.kind is RoundKind.GOALS
    return [candidate for history in histories for candidate in to_come_round(history, round_.key, by_policy=by_policy)]


def _adopted(
    context: RuntimeContext, feeder: Feeder, round_: Round, after: str, keeps_versions: bool
) -> Iterator[Page]:
    for last, files in feeder.adoptable(context, after):
        own = feeder.admit([Candidate(f.lfn, f.size, f.created) for f in files if round_.covers(f.created)])
        known = context.inputs_for([candidate.lfn for candidate in own])
        new = [candidate for candidate in own if candidate.lfn not in known]
        yield Page([*new, *(unfed_old_versions(context, own) if keeps_versions else ())], {"lfn": last})


def advance(round_: Round) -> Callable[[Tx, Transformation, Page], bool]:
    def save(tx: Tx, transformation: Transformation, page: Page) -> bool:
        rounds.advance(tx, transformation.id, round_.key, page.bookmark, finished=page.last)
        return True

    return save
