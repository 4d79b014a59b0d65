"""What a step did."""

from collections import Counter
from dataclasses import dataclass, field, fields

from parcelflow.model.statuses import ParcelStatus
from parcelflow.model.units import counted, show_size


@dataclass
class StepResult:
    """Each step fills in its own counts. Results add up, so one can also stand for a whole run."""

    inputs_fed: int = 0
    bytes_fed: int = 0
    inputs_fed_again: int = 0  # those among them whose files are checked again
    bytes_fed_again: int = 0
    inputs_already_known: int = 0
    versions_taken: int = 0  # among those fed
    versions_expired: int = 0
    feeder_counts: Counter[str] = field(default_factory=Counter)  # under the feeder's own names
    parcels_packed: int = 0
    inputs_packed: int = 0
    inputs_already_in_place: int = 0
    inputs_left_as_they_are: int = 0  # their copies were to be freed, and have to stay
    inputs_waiting: int = 0
    parcels_adopted: int = 0
    parcels_submitted: int = 0
    copies_made: int = 0
    bytes_written: int = 0
    replicas_removed: int = 0
    corrupt_copies_set_aside: int = 0
    attempts_failed: int = 0
    parcels_being_cancelled: int = 0
    parcels_past_their_deadline: int = 0
    parcels_ended: Counter[ParcelStatus] = field(default_factory=Counter)
    inputs_processed: int = 0
    inputs_partly_done: int = 0
    inputs_returned_untried: int = 0
    inputs_failed: int = 0
    inputs_quarantined: int = 0

    def __add__(self, other: "StepResult") -> "StepResult":
        return StepResult(*(getattr(self, one.name) + getattr(other, one.name) for one in fields(self)))

    @property
    def made_progress(self) -> bool:
        idle = {"inputs_waiting", "inputs_already_known", "attempts_failed", "feeder_counts"}
        return any(value for name, value in vars(self).items() if name not in idle)

    def counts(self) -> dict[str, int]:
        """Return the counts that are not zero, under the names that tasks publish as XCom."""
        named = {name.replace("_", " "): value for name, value in vars(self).items() if isinstance(value, int)}
        named["inputs failed, to be retried"] = named.pop("inputs failed")
        named |= {f"parcels {status}": count for status, count in self.parcels_ended.items()} | self.feeder_counts
        return {name: count for name, count in named.items() if count}

    def sentences(self) -> list[str]:
        """Return a few lines for a person."""
        own = ", ".join(_tell(name, count) for name, count in self.feeder_counts.items() if count)
        new, size = self.inputs_fed - self.inputs_fed_again, self.bytes_fed - self.bytes_fed_again
        is_packed = self.inputs_packed > self.inputs_already_in_place + self.inputs_left_as_they_are
        lines = (
            (new, f"Took on {counted(new, 'file')} ({show_size(size)})."),
            (self.versions_taken, f"Among those are {counted(self.versions_taken, 'new version')}."),
            (self.versions_expired, f"{counted(self.versions_expired, 'old version')} fell due."),
            (self.inputs_fed_again, f"Took up {counted(self.inputs_fed_again, 'file')} to check again."),
            (own, f"The feeder reports {own}."),
            (is_packed, f"Packed {counted(self.parcels_packed, 'parcel')}."),
            (self.copies_made, f"Made {counted(self.copies_made, 'copy')} ({show_size(self.bytes_written)})."),
            (self.corrupt_copies_set_aside, f"Set {counted(self.corrupt_copies_set_aside, 'corrupt copy')} aside."),
            (self.replicas_removed, f"Removed {counted(self.replicas_removed, 'copy')}."),
            (self.inputs_processed, f"Finished {counted(self.inputs_processed, 'file')}."),
            (self.inputs_already_in_place, f"Found {counted(self.inputs_already_in_place, 'file')} already in place."),
            (self.inputs_left_as_they_are, f"Kept the copies of {counted(self.inputs_left_as_they_are, 'file')}."),
            (self.attempts_failed, f"{counted(self.attempts_failed, 'attempt')} failed."),
            (self.inputs_quarantined, f"Put {counted(self.inputs_quarantined, 'file')} in quarantine."),
        )
        return [line for happened, line in lines if happened] or ["Done." if self.made_progress else "Nothing moved."]


def _tell(name: str, count: int) -> str:
    """Turn a count such as `lines read` into "4 lines read" or "1 line read"."""
    noun, space, rest = name.partition(" ")
    return f"{count:,} {noun.removesuffix('s') if count == 1 else noun}{space}{rest}"
