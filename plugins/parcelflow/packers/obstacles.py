"""What stops one file from being packed."""

from collections.abc import Sequence
from datetime import datetime

from parcelflow.plugin import Context, Delay, Input, Reason, Reject, StorageError
from parcelflow.plugin.helpers import Access


class Obstacle(Exception):  # noqa: N818 - an ordinary outcome, which never leaves the packer
    def __init__(
        self, reason: Reason, until: datetime | None = None, *, lasting: bool = False, turn: datetime | None = None
    ) -> None:
        self.reason, self.until, self.lasting, self.turn = reason, until, lasting, turn

    def decide(self, inputs: Sequence[Input], bound_for: Sequence[str] = ()) -> Delay | Reject:
        if self.lasting:
            return Reject(inputs, self.reason)
        return Delay(inputs, self.reason.at(*bound_for), self.until, self.turn)


def refuse(reason: Reason, *ses: str) -> Obstacle:
    """Return an obstacle that quarantines. A plain `Obstacle` makes the file wait."""
    return Obstacle(reason.at(*ses), lasting=True)


def closed(context: Context, se: str, access: Access | None = None) -> Obstacle | None:
    if reason := context.closed(se, access):
        return Obstacle(reason, context.bans[se].until if se in context.bans else None)
    return None


def obstacle_of(error: StorageError) -> Obstacle:
    return Obstacle(error.reason, lasting=error.permanent)
