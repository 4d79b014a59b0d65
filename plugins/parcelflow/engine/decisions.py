"""A packer's proposals for one batch, sorted by kind and checked against its contract."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import assert_never

from parcelflow.model.errors import ConfigError
from parcelflow.model.files import Sighting
from parcelflow.model.packer import Batch, DataParcel, Delay, Packer, Pause, Proposal, Reject, Remember
from parcelflow.model.records import MAX_PARCEL_FILES, Input, Json, Reason

_PASSED_OVER = Reason("the packer has not decided on it", remedy="it is offered again in every cycle")


@dataclass
class Decisions:
    parcels: list[DataParcel] = field(default_factory=list)
    delays: list[Delay] = field(default_factory=list)
    rejections: list[Reject] = field(default_factory=list)
    state: dict[str, Json] = field(default_factory=dict)
    sightings: list[Sighting] = field(default_factory=list)
    pause: str | None = None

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
                    self.pause = proposal.why
                case _:
                    assert_never(proposal)


def ask(packer: Packer, batch: Batch) -> Decisions:
    """Exactly one decision for each input of the batch."""
    decisions = Decisions()
    decisions.add(packer.pack(batch) if batch.inputs else ())
    undecided = {input_.id: input_ for input_ in batch.inputs}

    def strike_off(inputs: Sequence[Input], problem: str | None) -> None:
        if problem or any(undecided.pop(input_.id, None) is None for input_ in inputs):
            problem = problem or "decided twice on one input, or on one that it was not given"
            raise ConfigError(f"the {packer.type} packer {problem}; nothing of this batch was packed")

    for parcel in decisions.parcels:
        strike_off(parcel.inputs, _problem(parcel, batch))
    for inputs, reason in [(d.inputs, d.reason) for d in decisions.delays] + [
        (r.inputs, r.reason) for r in decisions.rejections
    ]:
        strike_off(inputs, None if reason.cause else "gave a reason without a cause")
    if undecided:
        decisions.delays.append(Delay(list(undecided.values()), _PASSED_OVER))
    return decisions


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
