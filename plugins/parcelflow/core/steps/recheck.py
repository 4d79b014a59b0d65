"""A retried input goes through its feeder's checks again, under today's definition, before any packer sees it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from parcelflow.contracts.feeder import Candidate, Feeder, Page
from parcelflow.database import counters, inputs, plugin_state, transformations
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id, Timer
from parcelflow.model.descriptors import Json, fed_identity
from parcelflow.model.errors import ConfigError, StorageError
from parcelflow.model.lfn import is_shown
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import NO_REASON
from parcelflow.model.records import Input, Transformation
from parcelflow.model.statuses import FeederStatus, InputStatus
from parcelflow.receipts.versions import described_keys
from parcelflow.runtime import Runtime
from parcelflow.runtime.context import RuntimeContext

RETRIED = Why.RETRIED()
LANE = inputs.lane_of(InputStatus.UNASSIGNED, RETRIED)


def ask_for(tx: Tx, tid: Id, some: Sequence[Input]) -> None:
    """Take inputs out of quarantine. A pass over the feeder that is under way starts again, to meet them too."""
    inputs.move(tx, tid, some, InputStatus.UNASSIGNED, reason=RETRIED, reset_errors=True)
    plugin_state.remember(tx, tid, {plugin_state.RECHECK: {"retry": clock.new_id().hex(), "bookmark": None}})


def recheck(runtime: Runtime, transformation: Transformation, feeder: Feeder, timer: Timer) -> bool:
    """Say whether every retried input has been dealt with."""
    if LANE not in runtime.db.read(counters.census, transformation.id).lanes:
        return True
    progress = runtime.db.read(plugin_state.recall, transformation.id, [plugin_state.RECHECK])[plugin_state.RECHECK]
    return _Pass(runtime, transformation, feeder, progress["retry"]).run(progress["bookmark"], timer)


@dataclass
class _Pass:
    runtime: Runtime
    transformation: Transformation
    feeder: Feeder
    retry: str  # tells this pass from one that a later retry has asked for

    def run(self, bookmark: Json, timer: Timer) -> bool:
        db, feeder, failure = self.runtime.db, self.feeder, ""
        if feeder.makes_checks and feeder.repeatable:
            try:
                for page in feeder.feed(RuntimeContext(self.runtime, self.transformation), bookmark, None):
                    if not db.write(self._check_offered, page) or (timer.expired and page.bookmark is not None):
                        return False
            except (ConfigError, StorageError) as error:
                failure = str(error)
        while db.write(self._check_others, failure):
            if timer.expired:
                return False
        return LANE not in db.read(counters.census, self.transformation.id).lanes

    @cached_property
    def _described(self) -> set[str]:
        return self.runtime.db.read(described_keys, self.transformation.id)

    def _lock(self, tx: Tx) -> bool:
        tid = transformations.lock(tx, self.transformation.id).id
        return bool(
            plugin_state.recall(tx, tid, [plugin_state.RECHECK]).get(plugin_state.RECHECK, {}).get("retry")
            == self.retry
        )

    def _check_offered(self, tx: Tx, page: Page) -> bool:
        if not self._lock(tx):
            return False
        tid, offered = self.transformation.id, defaultdict(list)
        for candidate in self.feeder.admit(page.candidates):
            offered[candidate.lfn].append(candidate)
        known, ignored = inputs.for_lfns(tx, tid, offered), self._described
        taken = {fed_identity(input_, ignored) for input_ in known}
        verdicts = []
        for input_ in known:
            if (input_.status, input_.reason) == (InputStatus.UNASSIGNED, RETRIED) and (
                match := _counterpart(input_, offered[input_.lfn], taken, ignored)
            ):
                verdicts.append((input_, match))
        _apply(tx, tid, verdicts)
        plugin_state.remember(tx, tid, {plugin_state.RECHECK: {"retry": self.retry, "bookmark": page.bookmark}})
        return True

    def _check_others(self, tx: Tx, failure: str) -> bool:
        """Check the inputs that the feeder has not offered again. Those that it had refused stay in quarantine."""
        some = inputs.head(tx, self.transformation.id, LANE) if self._lock(tx) else []
        verdicts = []
        for input_ in some:
            candidate = self.feeder.admit_again(input_, self._described)
            if input_.refused and self.feeder.makes_checks:
                candidate = candidate._replace(problem=Why.NO_LONGER_OFFERED(error=failure))
            verdicts.append((input_, candidate))
        dropped = self._drop_bad_names(tx, [i for i, new in verdicts if i.refused and (new.problem or is_shown(i.lfn))])
        _apply(tx, self.transformation.id, [(input_, new) for input_, new in verdicts if input_.id not in dropped])
        return bool(some)

    def _drop_bad_names(self, tx: Tx, some: Sequence[Input]) -> set[Id]:
        """Forget files that were refused for their names, and have the feeder offer those that still have them."""
        transformation = transformations.lock(tx, self.transformation.id)
        if self.feeder.makes_checks or not self.feeder.repeatable or transformation.feeder is FeederStatus.DRAINED:
            return set()
        namesakes = Counter(input_.lfn for input_ in inputs.for_lfns(tx, transformation.id, {i.lfn for i in some}))
        if alone := [input_ for input_ in some if namesakes[input_.lfn] == 1 and self.feeder.wants(input_.lfn)]:
            inputs.delete(tx, transformation.id, alone)
            transformations.update(tx, transformation.id, Bookmark=None, FeederStatus=FeederStatus.BUSY.value)
        return {input_.id for input_ in alone}


def _counterpart(
    input_: Input, offered: Sequence[Candidate], taken: Collection[bytes], ignored: Collection[str]
) -> Candidate | None:
    """Return the candidate that the input was fed as, or else a corrected one of the same name that is no input yet."""
    by_identity = {fed_identity(candidate, ignored): candidate for candidate in offered}
    unclaimed = (candidate for digest, candidate in by_identity.items() if digest not in taken)
    return by_identity.get(fed_identity(input_, ignored)) or next(unclaimed, None)


def _apply(tx: Tx, tid: Id, verdicts: Sequence[tuple[Input, Candidate]]) -> None:
    changed, by_problem = [], defaultdict(list)
    for input_, candidate in verdicts:
        described = candidate.applied_to(input_)
        changed += [described] if described != input_ else []
        by_problem[candidate.problem].append(input_)
    inputs.describe(tx, tid, changed)
    for problem, some in by_problem.items():
        status = InputStatus.PROBLEMATIC if problem else InputStatus.UNASSIGNED
        inputs.move(tx, tid, some, status, reason=problem or NO_REASON)
