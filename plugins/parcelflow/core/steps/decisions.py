"""A packer's proposals for one batch: sorting them, checking them against its contract, and storing its delays."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import chain
from typing import assert_never

from parcelflow.contracts.packer import Batch, DataParcel, Delay, Packer, Pause, Proposal, Reject, Remember
from parcelflow.core.steps.withdrawal import why_forbidden
from parcelflow.database import inputs, transformations
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.descriptors import Json
from parcelflow.model.elements import why_closed
from parcelflow.model.errors import ConfigError
from parcelflow.model.files import File, Sighting
from parcelflow.model.needs import at_stake, unmet
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason, as_reason
from parcelflow.model.records import MAX_PARCEL_FILES, Input, priority_of_turn
from parcelflow.model.statuses import InputStatus
from parcelflow.model.tape import needs_recall
from parcelflow.runtime.context import RuntimeContext

_SOONEST, _LATEST = timedelta(minutes=10), timedelta(hours=2)


@dataclass
class Decisions:
    parcels: list[DataParcel] = field(default_factory=list)
    delays: list[Delay] = field(default_factory=list)
    rejections: list[Reject] = field(default_factory=list)
    state: dict[str, Json] = field(default_factory=dict)
    sightings: list[Sighting] = field(default_factory=list)
    pause: Reason | None = None

    def add(self, proposals: Iterable[Proposal]) -> None:
        for proposal in proposals:
            match proposal:
                case DataParcel():
                    self.parcels.append(proposal)
                case Delay():
                    self.delays.append(proposal)
                case Reject():
                    self.rejections.append(proposal)
                case Remember():
                    self.state[proposal.key] = proposal.value
                case Sighting():
                    self.sightings.append(proposal)
                case Pause():
                    self.pause = as_reason(proposal.why)
                case _:
                    assert_never(proposal)


def ask(packer: Packer, batch: Batch) -> Decisions:
    """Ask the packer, and check that it gives exactly one decision for each input of the batch."""
    decisions = Decisions()
    decisions.add(packer.pack(batch) if batch.inputs else ())
    undecided = {input_.id: input_ for input_ in batch.inputs}

    def strike_off(inputs: Sequence[Input], problem: str | None) -> None:
        if problem or any(undecided.pop(input_.id, None) is None for input_ in inputs):
            problem = problem or "decided twice on one input, or on one that it was not given"
            raise ConfigError(f"the {packer.type} packer {problem}; nothing of this batch was packed")

    for parcel in decisions.parcels:
        strike_off(parcel.inputs, _problem(parcel, batch))
    for held_back in chain[Delay | Reject](decisions.delays, decisions.rejections):
        strike_off(held_back.inputs, None if held_back.reason.cause else "gave a reason without a cause")
    if undecided:
        decisions.delays.append(Delay(list(undecided.values()), Why.UNDECIDED()))
    if not packer.overrides_policies:
        _obey_policies(decisions, batch)
    return decisions


def _obey_policies(decisions: Decisions, batch: Batch) -> None:
    """Delay each parcel that may free a copy which a policy needs, in case its packer does not heed them.

    Only the deltas say what it does. So it is taken to free all its files wherever it frees any, and to add only where
    it adds them all.
    """
    proposed, decisions.parcels, elements = decisions.parcels, [], batch.context.elements
    for parcel in proposed:
        freed = {se for se, delta in parcel.deltas.items() if delta.files_freed > delta.files_added}
        files = [batch.files[lfn] for lfn in parcel.lfns if lfn in batch.files and batch.needs(lfn)] if freed else []
        count = len(parcel.lfns) if files else 0
        added = {se for se, delta in parcel.deltas.items() if delta.files_added - delta.files_freed >= count}
        for file in files:
            needs = at_stake(batch.needs(file.lfn), file.good, freed, elements)
            if short := unmet(needs, {*file.good, *added} - freed, elements):
                reason = Why.POLICY_NEEDS(name=short[0].policy, se=min(freed & short[0].concerns))
                decisions.delays.append(Delay(parcel.inputs, reason))
                break
        else:
            decisions.parcels.append(parcel)


def _problem(parcel: DataParcel, batch: Batch) -> str | None:
    if not parcel.inputs:
        return "made a parcel without inputs"
    if len(parcel.lfns) > MAX_PARCEL_FILES:
        return f"made a parcel of more than {MAX_PARCEL_FILES:,} files"
    if parcel.deltas and not parcel.request:
        return "declared deltas for an empty request"
    for se, delta in parcel.deltas.items():
        if se not in batch.context.elements or min(delta) < 0:
            return f"declared a negative delta, or one for an unknown storage element ({se})"
    return None


def wait_for_parcel(holder: str, waiting: Iterable[Input]) -> Delay:
    return Delay(list(waiting), Why.CLAIMED(holder=holder))


def obey_closures(decisions: Decisions, context: RuntimeContext, files: Mapping[str, File]) -> None:
    """Delay each parcel that a backend would hand straight back, in case its packer does not heed what is closed."""
    if not context.bans and all(
        element.read and element.write and element.remove for element in context.elements.values()
    ):
        return
    proposed, decisions.parcels = decisions.parcels, []
    for parcel in proposed:
        reason = why_forbidden(parcel.deltas, context.elements, context.bans)
        for input_ in parcel.inputs if any(delta.files_added for delta in parcel.deltas.values()) else ():
            sources = files[input_.lfn].good if input_.lfn in files else []
            closures = [why_closed(se, "read", context.elements, context.bans) for se in sources]
            reason = reason or (closures[0] if closures and all(closures) else None)
        if reason:
            decisions.delays.append(Delay(parcel.inputs, reason))
        else:
            decisions.parcels.append(parcel)


def wait_for_recalls(decisions: Decisions, context: RuntimeContext, files: Mapping[str, File]) -> None:
    """Delay each parcel that would copy a file that is only on tape, in case its packer does not know about tape."""
    elements = context.elements
    if not any(element.asks_tape for element in elements.values()):
        return

    def recall_from(input_: Input) -> str | None:
        file = files.get(input_.lfn)
        sources = [se for se in file.good if not why_closed(se, "read", elements, context.bans)] if file else []
        return min(sources) if file and sources and all(needs_recall(file, se, elements) for se in sources) else None

    proposed, decisions.parcels = decisions.parcels, []
    for parcel in proposed:
        copies = any(delta.files_added for delta in parcel.deltas.values())
        offline = {input_.id: se for input_ in parcel.inputs if copies and (se := recall_from(input_))}
        if not offline:
            decisions.parcels.append(parcel)
        for input_ in parcel.inputs if offline else ():
            reason = Why.RECALLING(se=offline[input_.id]) if input_.id in offline else Why.BESIDE_RECALL()
            decisions.delays.append(Delay([input_], reason))


def one_parcel_per_file(decisions: Decisions, claimed_by: Mapping[str, str], name: str) -> None:
    """Turn into a delay each parcel that wants a file that is claimed, or is in an earlier one."""
    taken, proposed, decisions.parcels = dict(claimed_by), decisions.parcels, []
    for parcel in proposed:
        lfns = parcel.lfns
        if holder := next((taken[lfn] for lfn in lfns if lfn in taken), None):
            decisions.delays.append(wait_for_parcel(holder, parcel.inputs))
        else:
            decisions.parcels.append(parcel)
            taken |= dict.fromkeys(lfns if parcel.request else (), name)


def store_delays(tx: Tx, tid: Id, delays: Sequence[Delay]) -> None:
    for (reason, due), waiting in _by_reason_and_time(delay for delay in delays if not delay.turn).items():
        inputs.move(tx, tid, waiting, InputStatus.UNASSIGNED, reason=reason, due=due)
        if reason.code == Why.BESIDE_RECALL.name:  # nothing is in their own way
            transformations.mark_work(tx, tid)
    _store_turns(tx, tid, delays)


def _by_reason_and_time(delays: Iterable[Delay]) -> dict[tuple[Reason, datetime], list[Input]]:
    """Group delays by reason and due time. The longer an input has waited, the later it is due again."""
    now, grouped = clock.now(), defaultdict(list)
    for delay in delays:
        for input_ in delay.inputs:
            waited = now - input_.since if input_.reason.key == delay.reason.key else timedelta()
            due = now + min(max(waited // _SOONEST, 1) * _SOONEST, _LATEST)
            if delay.until:
                due = min(due, max(delay.until, now))
            grouped[delay.reason, due].append(input_)
    return grouped


def _store_turns(tx: Tx, tid: Id, delays: Iterable[Delay]) -> None:
    by_reason, priorities = defaultdict[Reason, list[Input]](list), {}
    for delay in delays:
        for input_ in delay.inputs:
            if delay.turn and (input_.reason, input_.priority) != (delay.reason, turn := priority_of_turn(delay.turn)):
                by_reason[delay.reason].append(input_)
                priorities[input_.id] = turn
    for reason, waiting in by_reason.items():
        inputs.move(tx, tid, waiting, InputStatus.UNASSIGNED, reason=reason)
    inputs.set_priorities(tx, tid, priorities)
