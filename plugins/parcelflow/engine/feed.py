"""Feed: put the feeder's files into the pool."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace

from parcelflow.config.definition import Definition
from parcelflow.engine import rounds as round_pages
from parcelflow.engine.context import View
from parcelflow.engine.runtime import STEP_SECONDS, Report, Runtime
from parcelflow.model import clock
from parcelflow.model.clock import Id, Timer
from parcelflow.model.feeder import Page
from parcelflow.model.records import Round, Transformation
from parcelflow.model.states import CANCELLED, SUCCEEDED, FeederStatus, Status
from parcelflow.store import inputs, rounds, samples, state, transformations
from parcelflow.store.tx import Tx

log = logging.getLogger(__name__)

Advance = Callable[[Tx, Transformation, Page], bool]
"""Saves a page's bookmark, unless feeding should stop."""


def feed(
    runtime: Runtime,
    name: str,
    definition: Definition,
    round_: Round | None = None,
    *,
    rounds_only: bool = False,
    seconds: float = STEP_SECONDS,
) -> Report:
    """Go on with unfinished rounds, then feed from the bookmark. A new round leaves the bookmark alone."""
    timer, report = Timer(seconds), Report()
    transformation = runtime.register(name, definition)
    if round_:
        round_pages.start(runtime, transformation, definition, round_)
    if transformation.status is Status.NEW:
        runtime.db.write(_activate, transformation.id, definition.after)
    transformation = runtime.transformation(name)
    if transformation.status is not Status.ACTIVE:
        return report

    view, feeder = View(runtime, transformation), definition.feeder
    for unfinished, bookmark in runtime.db.read(rounds.unfinished, transformation.id):
        definition.packer.approve(view, feeder, unfinished)
        pages = round_pages.pages(view, feeder, unfinished, bookmark)
        _drink(runtime, transformation.id, pages, round_pages.advance(unfinished), timer, report)

    if not (round_ or rounds_only) and transformation.feeder.on:
        definition.packer.approve(view, feeder, None)
        if transformation.bookmark is None:
            runtime.db.write(transformations.update, transformation.id, FedAt=clock.now())
        pages = (
            replace(page, candidates=feeder.admit(page.candidates))
            for page in feeder.feed(view, transformation.bookmark, None)
        )
        if _drink(runtime, transformation.id, pages, _advance_bookmark, timer, report):
            runtime.db.write(_rest, transformation.id)
    if report["inputs fed"]:
        runtime.db.write(samples.take, transformation.id)
    return +report


def _activate(tx: Tx, tid: Id, after: tuple[str, ...]) -> None:
    transformation = transformations.lock(tx, tid)
    if transformation.status is not Status.NEW:
        return None
    for name in after:
        other = transformations.find(tx, name)
        if other and other.status in CANCELLED:
            note = f"{name} was cancelled and will never complete; remove it from `after` and resume, or cancel"
            return transformations.move(tx, transformation, Status.PAUSED, note)
        if not other or other.status not in SUCCEEDED:
            return transformations.update(tx, tid, Note=f"waiting for {name} to complete")
    transformations.move(tx, transformation, Status.ACTIVE)


def _drink(runtime: Runtime, tid: Id, pages: Iterator[Page], advance: Advance, timer: Timer, report: Report) -> bool:
    """Commit pages one by one, and say whether they ran out before the time did."""
    for page in pages:
        # The catalogue comes first, so that no packer meets an input before its file.
        runtime.backend.catalogue.record(page.sightings)
        counts = runtime.db.write(_commit, tid, page, advance)
        if counts is None:
            return False
        report.update(counts)
        report.update(page.counts)
        for note in page.notes:
            log.warning("%s", note)
        if timer.expired:
            return False
    return True


def _commit(tx: Tx, tid: Id, page: Page, advance: Advance) -> dict[str, int] | None:
    transformation = transformations.lock(tx, tid)
    if transformation.status is not Status.ACTIVE or not advance(tx, transformation, page):
        return None
    new = inputs.add(tx, tid, page.candidates)
    state.remember(tx, tid, page.remember)
    return {
        "inputs fed": len(new),
        "bytes fed": sum(candidate.size for candidate in new),
        "inputs quarantined": sum(1 for candidate in new if candidate.problem),
        "inputs already known": len(page.candidates) - len(new),
    }


def _advance_bookmark(tx: Tx, transformation: Transformation, page: Page) -> bool:
    if not transformation.feeder.on:
        return False
    status = FeederStatus.OFF if page.last else FeederStatus.BUSY
    transformations.update(tx, transformation.id, Bookmark=page.bookmark, FeederStatus=status.value)
    if page.last:
        transformations.update(tx, transformation.id, Stirred=True)  # short parcels need wait no longer
        transformations.log(tx, transformation.id, "the feeder has no more")
    return True


def _rest(tx: Tx, tid: Id) -> None:
    if transformations.lock(tx, tid).feeder is FeederStatus.BUSY:
        transformations.update(tx, tid, FeederStatus=FeederStatus.ON.value)
