"""The contracts of actions and of failure policies."""

from abc import abstractmethod
from dataclasses import dataclass

from parcelflow.contracts.context import Context
from parcelflow.contracts.feeder import Feeder
from parcelflow.contracts.packer import Packer
from parcelflow.contracts.settings import Plugin
from parcelflow.model.clock import Timer
from parcelflow.model.descriptors import Json
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Input
from parcelflow.model.statuses import ActionStatus


@dataclass(frozen=True, slots=True)
class Job:
    """What an action works with."""

    context: Context
    feeder: Feeder
    packer: Packer
    bookmark: Json  # from its last Pending result
    timer: Timer
    was_just_fed: bool = False  # the feeder has been read from end to end within the last minute


@dataclass(frozen=True, slots=True)
class Result:
    """Pending with a bookmark means "out of time, call again"; without one, "waiting for something"."""

    status: ActionStatus
    message: str | Reason = ""
    bookmark: Json = None


class Action(Plugin):
    """A step of finalizing, archiving or cancelling. It must be safe to repeat."""

    @abstractmethod
    def run(self, job: Job) -> Result: ...


class FailurePolicy(Plugin):
    @abstractmethod
    def gives_up(self, input_: Input, reason: Reason) -> bool:
        """Say whether to quarantine an input that has just failed. `input_.errors` counts its earlier failures."""

    def excessive(self, files: int, failures: int) -> bool:
        """Say whether to pause, when `failures` of the latest `files` failed at their first attempt."""
        return False
