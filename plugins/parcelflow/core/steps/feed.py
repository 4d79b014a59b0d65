"""Feed: put the feeder's files into the pool."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from parcelflow.config.definition import Definition
from parcelflow.contracts.feeder import Feeder, Page
from parcelflow.core import registration
from parcelflow.core import rounds as round_pages
from parcelflow.core.registration import register
from parcelflow.database import inputs, plugin_state, rounds, samples, transformations
from parcelflow.database.tx import Tx
from parcelflow.health.alarms import ROUNDS, clear_failure, record_findings, recording_failure
from parcelflow.model import clock
from parcelflow.model.clock import Id, Timer
from parcelflow.model.descriptors import is_from_round
from parcelflow.model.errors import StorageError
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Round, Transformation
from parcelflow.model.results import StepResult
from parcelflow.model.statuses import FeederStatus, Status
from parcelflow.receipts.versions import described_keys
from parcelflow.replicas import repairs
from parcelflow.runtime import STEP_SECONDS, Runtime
from parcelflow.runtime.context import RuntimeContext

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
) -> StepResult:
    """Feed repairs, go on with unfinished rounds, and then feed from the bookmark. A new round skips the last."""
    with recording_failure(runtime, name, ROUNDS if round_ or rounds_only else "feed"):
        transformation = register(runtime, name, definition)
        if round_:
            round_pages.start(runtime, transformation, definition, round_)
        if transformation.status is Status.NEW:
            runtime.db.write(registration.activate, transformation.id, definition.after)
        feeding = _Feeding(runtime, runtime.transformation(name), definition, Timer(seconds), StepResult())
        if transformation.maintains:
            feeding.result += repairs.feed_repairs(runtime, transformation.id, feeding.timer)
        feeding.go_on_with_rounds()
        if not (round_ or rounds_only):
            feeding.feed_from_bookmark()
            clear_failure(runtime, name, ROUNDS)
    if feeding.result.inputs_fed:
        runtime.db.write(samples.take, transformation.id)
    return feeding.result


@dataclass
class _Feeding:
    runtime: Runtime
    transformation: Transformation
    definition: Definition
    timer: Timer
    result: StepResult

    def go_on_with_rounds(self) -> None:
        tid, feeder, missed = self.transformation.id, self.definition.feeder, list[Reason]()
        active, context = self.transformation.status is Status.ACTIVE, RuntimeContext(self.runtime, self.transformation)
        for round_, bookmark in self.runtime.db.read(rounds.unfinished, tid) if active else ():
            self.definition.packer.approve(context, feeder, round_)
            pages = round_pages.pages(context, feeder, round_, bookmark)
            missed += self._take(pages, round_pages.advance(round_)) or ()
        findings = [Why.WAITS(what="a round", reason=reason) for reason in dict.fromkeys(missed)]
        record_findings(self.runtime, tid, ROUNDS, findings)

    def feed_from_bookmark(self) -> None:
        transformation, feeder, db = self.transformation, self.definition.feeder, self.runtime.db
        missed: list[Reason] | None = []
        if transformation.status is Status.ACTIVE and transformation.feeder.on:
            context = RuntimeContext(self.runtime, transformation)
            self.definition.packer.approve(context, feeder, None)
            if transformation.bookmark is None:
                db.write(transformations.update, transformation.id, FedAt=clock.now())
            if (missed := self._take(_admitted(context, feeder), _advance_bookmark)) is not None:
                db.write(_mark_feeder_idle, transformation.id)
        if missed is not None:
            record_findings(self.runtime, transformation.id, "feed", missed)

    def _take(self, pages: Iterator[Page], advance: Advance) -> list[Reason] | None:
        """Commit pages one by one, and return what the feeder could not see. None if it has not come to its end."""
        missed, described = list[Reason](), self.runtime.db.read(described_keys, self.transformation.id)
        try:
            for page in pages:
                # The catalogue comes first, so that no packer meets an input before its file.
                self.runtime.catalogue.record(page.sightings)
                counts = self.runtime.db.write(self._commit, page, advance, described)
                if counts is None:
                    return None
                self.result += counts
                self.runtime.progress("files offered", len(page.candidates))
                missed += page.missed
                for note in page.notes:
                    log.warning("%s", note)
                if self.timer.expired and not page.missed:
                    return None
        except StorageError as error:  # what has been fed can still be packed
            missed.append(error.reason)
        for reason in missed:
            log.warning("%s", reason)
        return missed

    def _commit(self, tx: Tx, page: Page, advance: Advance, described: Collection[str]) -> StepResult | None:
        tid = self.transformation.id
        current = transformations.lock(tx, tid)
        unchanged = current.status is Status.ACTIVE and current.definition == self.definition.hash
        if not (unchanged and advance(tx, current, page)):
            return None
        new = inputs.add(tx, tid, page.candidates, described)
        rounds.count(tx, tid, fed=[candidate.size for candidate in new if is_from_round(candidate)])
        plugin_state.remember(tx, tid, page.remember)
        return StepResult(
            inputs_fed=len(new),
            bytes_fed=sum(candidate.size for candidate in new),
            inputs_quarantined=sum(1 for candidate in new if candidate.problem),
            inputs_already_known=len(page.candidates) - len(new),
            feeder_counts=Counter(page.counts),
        )


def _admitted(context: RuntimeContext, feeder: Feeder) -> Iterator[Page]:
    for page in feeder.feed(context, context.transformation.bookmark, None):
        yield replace(page, candidates=feeder.admit(page.candidates))


def _advance_bookmark(tx: Tx, transformation: Transformation, page: Page) -> bool:
    if not transformation.feeder.on:
        return False
    status = FeederStatus.OFF if page.last else FeederStatus.BUSY
    transformations.update(tx, transformation.id, Bookmark=page.bookmark, FeederStatus=status.value)
    if page.last:
        transformations.mark_work(tx, transformation.id)  # short parcels need wait no longer
        transformations.log(tx, transformation.id, "the feeder has no more")
    return True


def _mark_feeder_idle(tx: Tx, tid: Id) -> None:
    if transformations.lock(tx, tid).feeder is FeederStatus.BUSY:
        transformations.update(tx, tid, FeederStatus=FeederStatus.ON.value)
