"""`maintain`: feeding the files whose goals a loss has broken. The cost follows the losses, not the files."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from parcelflow.contracts.feeder import Candidate
from parcelflow.contracts.packer import Delay
from parcelflow.database import inputs, losses, rounds, transformations
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id, Timer
from parcelflow.model.descriptors import for_round, is_from_maintenance, is_from_round
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.records import ORDINARY, URGENT, Input, Transformation
from parcelflow.model.results import StepResult
from parcelflow.model.statuses import INPUT_MOVES, Status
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
        while not timer.expired and (page := runtime.db.read(damage.to_repair, tid, after, last_copy=last_copy)):
            after, unconfirmed = page[-1], {lfn for lfn, _ in runtime.db.read(damage.states, doubted, page)}
            result += runtime.db.write(_feed, tid, [lfn for lfn in page if lfn not in unconfirmed], last_copy)
    return result


def mass_losses(runtime: Runtime) -> list[str]:
    """Return the storage elements that seem to have lost more than their `heal_at_most`.

    A server that has dropped out of a cluster looks just like that, so only a person can say that the files are gone.
    """
    doubted, elements = [], runtime.installation.storage
    for se in sorted(runtime.db.read(damage.counts).keys() & elements.keys()):
        recent = runtime.db.read(losses.count_unconfirmed, se, clock.now() - _DAY)
        if max(recent, runtime.db.read(damage.count_unrepaired, se)) > elements[se].heal_at_most:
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


def _feed(tx: Tx, tid: Id, lfns: Sequence[str], last_copy: bool) -> StepResult:
    """Feed those of the files that are not being worked on. The others stay listed, in case that does not mend them."""
    if transformations.lock(tx, tid).status is not Status.ACTIVE:
        return StepResult()
    key, earlier = f"repair-{clock.new_id().hex()}", defaultdict[str, list[Input]](list)
    for input_ in inputs.for_lfns(tx, tid, lfns):
        earlier[input_.lfn].append(input_)
    latest = [some[-1] for _, some in sorted(earlier.items()) if all(INPUT_MOVES.is_final(i.status) for i in some)]
    candidates = [Candidate(i.lfn, i.size, i.appeared, for_round(i, key, by_policy=True)) for i in latest]
    if not (new := inputs.add(tx, tid, candidates, priority=URGENT if last_copy else ORDINARY)):
        return StepResult()
    names, sizes = [candidate.lfn for candidate in new], [candidate.size for candidate in new]
    rounds.count(tx, tid, fed=sizes)
    damage.mark_fed(tx, tid, names)
    transformations.mark_work(tx, tid)
    transformations.log(tx, tid, f"repairing {counted(len(new), 'file')}, starting with {names[0]}")
    return StepResult(inputs_fed=len(new), bytes_fed=sum(sizes))
