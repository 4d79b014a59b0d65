"""Feed: put the feeder's files into the pool."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from parcelflow.config.definition import Definition
from parcelflow.contracts.feeder import Feeder, Left, Page
from parcelflow.contracts.packer import Packer
from parcelflow.core import registration
from parcelflow.core import rounds as round_pages
from parcelflow.core.registration import register
from parcelflow.database import inputs, plugin_state, rounds, samples, transformations
from parcelflow.database.tx import Tx
from parcelflow.health.alarms import ROUNDS, VERSIONS, clear_failure, record_findings, record_left, recording_failure
from parcelflow.model import clock
from parcelflow.model.clock import Id, Timer
from parcelflow.model.descriptors import is_from_round
from parcelflow.model.errors import StorageError
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Round, RoundKind, Transformation
from parcelflow.model.results import StepResult
from parcelflow.model.statuses import FeederStatus, Status
from parcelflow.model.tags import Tags
from parcelflow.receipts.versions import described_keys
from parcelflow.replicas import policies, repairs, scrub, tagging
from parcelflow.replicas.review import review_unmet
from parcelflow.runtime import STEP_SECONDS, Runtime
from parcelflow.runtime.context import RuntimeContext
from parcelflow.versions import steps as versions

log = logging.getLogger(__name__)

_FRESH = 60.0  # seconds

Advance = Callable[[Tx, Transformation, Page], bool]
"""Saves a page's bookmark, unless feeding should stop."""


def feed(
    runtime: Runtime,
    name: str,
    definition: Definition,
    round_: Round | None = None,
    *,
    rounds_only: bool = False,
    timer: Timer | None = None,
) -> StepResult:
    """Feed repairs, go on with unfinished rounds, and then feed from the bookmark. A new round skips the last."""
    with recording_failure(runtime, name, ROUNDS if round_ or rounds_only else "feed"):
        transformation = register(runtime, name, definition)
        if round_:
            round_pages.start(runtime, transformation, definition, round_)
        if transformation.status is Status.NEW:
            runtime.db.write(registration.activate, transformation.id, definition.after)
        feeding = _Feeding(
            runtime, runtime.transformation(name), definition, timer or Timer(STEP_SECONDS), StepResult()
        )
        feeding.feed_repairs()
        feeding.go_on_with_rounds()
        if feeding.transformation.is_policy and _catch_up(runtime, feeding.transformation, feeding.timer):
            feeding.feed_repairs()
        if not (round_ or rounds_only):
            feeding.feed_from_bookmark()
            clear_failure(runtime, name, ROUNDS)
        feeding.feed_versions()
        scrub.note_configured(runtime)
    if feeding.result.inputs_fed:
        runtime.db.write(samples.take, transformation.id)
    return feeding.result


def _catch_up(runtime: Runtime, policy: Transformation, timer: Timer) -> bool:
    """Judge the policy's files again if what its goals mean has changed. Say whether any may need a repair."""
    before = runtime.db.read(policies.comparisons, [policy.id])[policy.id]
    return policies.compare(runtime, policy, timer) != before


@dataclass
class _Feeding:
    runtime: Runtime
    transformation: Transformation
    definition: Definition
    timer: Timer
    result: StepResult
    left: list[Left] = field(default_factory=list)
    former_tags: Sequence[Tags] = ()  # for each edit of the feeder that has not reached all files yet

    def feed_repairs(self) -> None:
        if self.definition.feeder.takes_requests:  # a request that has ended needs none
            review_unmet(self.runtime, [self.transformation.id])
        if self.transformation.maintains or self.definition.feeder.takes_requests:
            self.result += repairs.feed_repairs(self.runtime, self.transformation.id, self.timer)

    def feed_versions(self) -> None:
        troubles = list[Reason]()
        if self.transformation.status is Status.ACTIVE:
            result, troubles = versions.feed(self.runtime, self.transformation, self.definition, self.timer)
            self.result += result
        if self.transformation.status is not Status.PAUSED:
            record_findings(self.runtime, self.transformation.id, VERSIONS, troubles)

    def go_on_with_rounds(self) -> None:
        tid, feeder, missed = self.transformation.id, self.definition.feeder, list[Reason]()
        active, context = self.transformation.status is Status.ACTIVE, RuntimeContext(self.runtime, self.transformation)
        for round_, bookmark in self.runtime.db.read(rounds.unfinished, tid) if active else ():
            self.definition.packer.approve(context, feeder, round_)
            pages = round_pages.pages(self.runtime, context, feeder, round_, bookmark)
            missed += self._take(pages, round_pages.advance(round_)) or ()
            if round_.kind is RoundKind.ADOPT:
                self.runtime.db.write(policies.forget_count)
        findings = [Why.WAITS(what="checking again", reason=reason) for reason in dict.fromkeys(missed)]
        record_findings(self.runtime, tid, ROUNDS, findings)

    def feed_from_bookmark(self) -> None:
        transformation, feeder, db = self.transformation, self.definition.feeder, self.runtime.db
        missed: list[Reason] | None = []
        self.left.clear()
        if transformation.status is Status.ACTIVE and transformation.feeder.on:
            context = RuntimeContext(self.runtime, transformation)
            self.definition.packer.approve(context, feeder, None)
            state = db.read(plugin_state.recall, transformation.id, [plugin_state.RETAGGING])
            self.former_tags = state.get(plugin_state.RETAGGING, ())
            if transformation.bookmark is None:
                db.write(transformations.update, transformation.id, FedAt=clock.now())
            if (
                missed := self._take(_admitted(context, feeder, self.definition.packer), _advance_bookmark)
            ) is not None:
                db.write(_mark_feeder_idle, transformation.id)
                if self.former_tags:
                    db.write(plugin_state.remember, transformation.id, {plugin_state.RETAGGING: []})
                if transformation.bookmark is None and not missed:
                    self.runtime.fresh_feeds[transformation.id] = Timer(_FRESH)
        if missed is None:
            return
        if transformation.feeder is not FeederStatus.OFF and transformation.status is not Status.PAUSED:
            missed += record_left(self.runtime, transformation.id, self.left, self.definition.stuck_after)
        record_findings(self.runtime, transformation.id, "feed", missed)

    def _take(self, pages: Iterator[Page], advance: Advance) -> list[Reason] | None:
        """Commit pages one by one, and return what the feeder could not see. None if it has not come to its end."""
        missed, may_offer_again = list[Reason](), self.definition.feeder.repeatable
        described = self.runtime.db.read(described_keys, self.transformation.id) if may_offer_again else None
        try:
            for page in pages:
                # The catalogue comes first, so that no packer meets an input before its file.
                self.runtime.catalogue.record(page.sightings)
                counts = self.runtime.db.write(self._commit, page, advance, described)
                if counts is None:
                    return None
                self.result += counts
                self.runtime.progress("entries read", len(page.candidates))
                missed += page.missed
                self.left += page.left
                for note in page.notes:
                    log.warning("%s", note)
                if self.timer.expired and not (page.missed or page.left):
                    return None
        except StorageError as error:  # what has been fed can still be packed
            missed.append(error.reason)
        for reason in missed:
            log.warning("%s", reason)
        return missed

    def _commit(self, tx: Tx, page: Page, advance: Advance, described: Collection[str] | None) -> StepResult | None:
        tid = self.transformation.id
        current = transformations.lock(tx, tid)
        unchanged = current.status is Status.ACTIVE and current.definition == self.definition.hash
        if not (unchanged and advance(tx, current, page)):
            return None
        new = inputs.add(tx, tid, page.candidates, described)
        if self.runtime.catalogue.keeps_tags:
            former = {tag for tags in self.former_tags for tag in tags.items()}
            tagging.note_fed(tx, self.definition.feeder, page.candidates if self.former_tags else new, former)
        again = [candidate.size for candidate in new if is_from_round(candidate)]
        plugin_state.remember(tx, tid, page.remember)
        return StepResult(
            inputs_fed=len(new),
            bytes_fed=sum(candidate.size for candidate in new),
            inputs_fed_again=len(again),
            bytes_fed_again=sum(again),
            inputs_quarantined=sum(1 for candidate in new if candidate.problem),
            inputs_already_known=len(page.candidates) - len(new),
            feeder_counts=Counter(page.counts),
        )


def _admitted(context: RuntimeContext, feeder: Feeder, packer: Packer) -> Iterator[Page]:
    for page in feeder.feed(context, context.transformation.bookmark, None):
        candidates = feeder.admit(page.candidates)
        if packer.keeps_versions and feeder.versioning:
            candidates += versions.unfed_old_versions(context, candidates)
        yield replace(page, candidates=versions.with_old_versions(context, packer, candidates))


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
