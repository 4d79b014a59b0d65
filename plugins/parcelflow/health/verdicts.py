"""What a verdict is made of. Exit statuses, commands, the alert task and the web pages all show the same ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from parcelflow.model.reasons import Reason
from parcelflow.model.units import counted

NEEDS_PERSON, HAS_ALARMS = "Needs a person", "Has alarms"
MOVING, WAITING, DAG_PAUSED, NOT_STARTED = "Moving", "Waiting", "DAG paused", "Not started"
UP_TO_DATE = "Up to date"
QUARANTINE, OUTAGE, TAPE, DAMAGE, GOALS, NO_COPY = "quarantine", "outage", "tape", "damage", "goals", "no copy"


@dataclass(frozen=True)
class Cause:
    """Inputs that wait, or are in quarantine, for one reason."""

    cause: str
    key: str
    files: int
    bytes: int
    ses: list[str]
    example: str
    detail: str
    remedy: str


@dataclass(frozen=True)
class Problem:
    kind: str
    cause: str
    remedy: str
    key: str  # stays the same for as long as the problem does
    count: int = 1
    transformation: str | None = None
    se: str | None = None
    first_seen: datetime | None = None
    may_pass: bool = False  # without a person's help
    example: str | None = None
    # For the alarms of parcels
    last_seen: datetime | None = None
    times: int | None = None
    parcels: Sequence[str] = ()
    # For a quarantine
    files: int | None = None
    bytes: int | None = None
    ses: Sequence[str] = ()
    detail: str = ""

    @property
    def summary(self) -> str:
        return f"{counted(self.count, 'input')} in quarantine: {self.cause}" if self.kind == QUARANTINE else self.cause


@dataclass(frozen=True)
class Verdict:
    healthy: bool
    state: str
    cause: str = ""
    remedy: str = ""
    problems: Sequence[Problem] = ()


def healthy(state: str, reason: Reason) -> Verdict:
    return Verdict(True, state, str(reason), reason.remedy)


def unhealthy(problems: Sequence[Problem]) -> Verdict:
    worst = min(problems, key=lambda one: one.may_pass)
    return Verdict(False, HAS_ALARMS if worst.may_pass else NEEDS_PERSON, worst.summary, worst.remedy, problems)


def problem(kind: str, reason: Reason, key: str = "", **fields: Any) -> Problem:
    key = key or f"{kind} {fields.get('first_seen') or reason.key}"
    return Problem(kind, str(reason), reason.remedy or "see `parcelflow log`", key, **fields)
