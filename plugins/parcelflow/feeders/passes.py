"""Whether a watching feeder reads everything this time, or only what has changed."""

from dataclasses import dataclass
from datetime import datetime, timedelta

_FULL_PASS_EVERY = timedelta(days=1)


@dataclass
class Passes:
    """It is part of the bookmark, which an edit of the feeder clears. So the pass after an edit is a full one."""

    last_full: str | None = None  # when that pass began
    previous: str | None = None  # when the last pass of either kind began
    started: str | None = None  # of the pass that is under way
    is_full: bool = True
    basis: str | None = None  # when this changes, any file may have come to match

    def begin(self, now: datetime, full_every: timedelta | None, basis: str | None = None) -> None:
        """Begin a pass, unless one is under way."""
        if not self.started:
            interval = _FULL_PASS_EVERY if full_every is None else full_every
            self.is_full = not self.last_full or abs(now - datetime.fromisoformat(self.last_full)) >= interval
            self.is_full, self.basis, self.started = self.is_full or basis != self.basis, basis, now.isoformat()

    def ended(self) -> "Passes":
        return Passes(self.started if self.is_full else self.last_full, self.started, basis=self.basis)
