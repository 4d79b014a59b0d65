"""Repairs: feeding the files whose goals no longer hold, for a policy or a live staging request.

The cost follows the losses, not the files.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from parcelflow.contracts.feeder import Candidate
from parcelflow.contracts.packer import Delay
from parcelflow.database import inputs, losses, transformations, unmet_goals
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id, Timer
from parcelflow.model.descriptors import EXPIRED, STAGING_REQUEST, for_round, is_from_maintenance, is_from_round
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.records import ORDINARY, URGENT, Input, Transformation
from parcelflow.model.results import StepResult
from parcelflow.model.statuses import INPUT_MOVES, InputStatus, Status
from parcelflow.model.units import counted
from parcelflow.replicas import damage
from parcelflow.replicas.review import review_queue
from parcelflow.runtime import Runtime

_DAY = timedelta(days=1)


def feed_repairs(runtime: Runtime, tid: Id, timer: Timer) -> StepResult:
    """Feed each such file again, beginning with those that are down to their last copy."""
    review_queue(runtime)
    result, doubted = StepResult(), mass_losses(runtime)
    for last_copy in (True, False):
        after = ""
        while not timer.expired and (page := runtime.db.read(unmet_goals.to_repair, tid, after, last_copy=last_copy)):
            after, unconfirmed = page[-1], {lfn for lfn, _ in runtime.db.read(damage.states, doubted, page)}
            result += runtime.db.write(_feed, runtime, tid, [lfn for lfn in page if lfn not in unconfirmed], last_copy)
    return result


def mass_losses(runtime: Runtime) -> list[str]:
    """Return the storage elements that seem to have lost more than their `heal_at_most`.

    A server that has dropped out of a cluster looks just like that, so only a person can say that the files are gone.
    """
    doubted, elements = [], runtime.installation.storage
    for se in sorted(runtime.db.read(damage.counts).keys() & elements.keys()):
        recent = runtime.db.read(losses.count_unconfirmed, se, clock.now() - _DAY)
        if max(recent, runtime.db.read(unmet_goals.count_unrepaired, se)) > elements[se].heal_at_most:
            doubted.append(se)
    return doubted


def await_confirmation(runtime: Runtime, transformation: Transformation, some: Sequence[Input]) -> list[Delay]:
    """Return delays for the inputs of a maintained transformation whose files are part of a mass loss.

    A round that a person has started goes on.
    """
    if not (transformation.maintains and (doubted := mass_losses(runtime))):
        return []
    lost_at = dict(runtime.db.read(damage.states, doubted, [input_.lfn for input_ in some]).keys())
    return [
        Delay([input_], mass_loss(runtime, lost_at[input_.lfn]))
        for input_ in some
        if input_.lfn in lost_at and (is_from_maintenance(input_) or not is_from_round(input_))
    ]


def mass_loss(runtime: Runtime, se: str) -> Reason:
    return Why.MASS_LOSS(se=se, limit=runtime.installation.storage[se].heal_at_most)


def to_come_round(history: Sequence[Input], key: str, *, by_policy: bool) -> list[Candidate]:
    """Return what to feed so that a file, which has had these inputs, is checked again as the round `key`.

    That is nothing while it is being worked on, so a file never waits, or is in quarantine, twice over. An input that
    was skipped when it was first fed stays skipped.
    """
    earlier = [input_ for input_ in history if not is_from_round(input_, key)]
    if not all(INPUT_MOVES.is_final(input_.status) for input_ in earlier):
        return []
    processed = [i for i in earlier if i.status is InputStatus.PROCESSED and EXPIRED not in i.descriptor]
    return [Candidate(i.lfn, i.size, i.appeared, for_round(i, key, by_policy=by_policy)) for i in processed]


def _feed(tx: Tx, runtime: Runtime, tid: Id, lfns: Sequence[str], last_copy: bool) -> StepResult:
    """Feed those of the files that are not being worked on. The others stay listed, in case that does not mend them."""
    if transformations.lock(tx, tid).status is not Status.ACTIVE:
        return StepResult()
    key, histories = f"repair-{clock.new_id().hex()}", defaultdict[tuple[str, str | None], list[Input]](list)
    for input_ in inputs.for_lfns(tx, tid, lfns):
        histories[input_.lfn, input_.descriptor.get(STAGING_REQUEST)].append(input_)
    live = {None, *(request.name for request in runtime.holds.requests(tx, tid) if request.holds(clock.now()))}
    wanted = (history for (_, request), history in histories.items() if request in live)
    candidates = [one for history in wanted for one in to_come_round(history, key, by_policy=True)[-1:]]
    new = inputs.add(tx, tid, candidates, priority=URGENT if last_copy else ORDINARY)
    if not (names := sorted({candidate.lfn for candidate in new})):
        return StepResult()
    unmet_goals.mark_fed(tx, tid, names)
    transformations.mark_work(tx, tid)
    transformations.log(tx, tid, f"repairing {counted(len(names), 'file')}, starting with {names[0]}")
    size = sum(candidate.size for candidate in new)
    return StepResult(inputs_fed=len(new), bytes_fed=size, inputs_fed_again=len(new), bytes_fed_again=size)
