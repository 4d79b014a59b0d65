"""What stops one file from being packed, or one of its copies from being read."""

from collections.abc import Collection, Sequence
from datetime import datetime

from parcelflow.plugin import Context, Delay, File, Input, Reason, Reject, ReplicaState, StorageError
from parcelflow.plugin.helpers import Access, Why, needs_recall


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


def refuse_bad_copy(file: File, se: str) -> Obstacle:
    why = Why.UNREADABLE if file.replicas[se].state is ReplicaState.UNREADABLE else Why.CHANGED
    return refuse(why(se=se), se)


def closed(context: Context, se: str, access: Access | None = None) -> Obstacle | None:
    if reason := context.closed(se, access):
        return Obstacle(reason, context.bans[se].until if se in context.bans else None)
    return None


def obstacle_of(error: StorageError) -> Obstacle:
    return Obstacle(error.reason, lasting=error.permanent)


def readable(context: Context, file: File, ses: Sequence[str], inputs: Sequence[Input]) -> list[str]:
    """Return those of `ses` whose copies may be read now, with tape last, or raise an Obstacle.

    Tape is recalled only once the other copies are closed on purpose, or a whole parcel has failed to read them.
    """
    elements = context.elements
    obstacles = {se: closed(context, se, "read") for se in ses}
    on_tape = [se for se in ses if elements[se].asks_tape and not obstacles[se]]
    candidates = on_tape if on_tape and any(_has_tried_disks(input_, ses) for input_ in inputs) else ses
    online = [se for se in candidates if not needs_recall(file, se, elements)]
    if usable := [se for se in online if not obstacles[se]]:
        return sorted(usable, key=lambda se: elements[se].tape)
    down = [se for se in online if elements[se].read and se not in context.bans]
    if on_tape and not down:
        raise Obstacle(Why.RECALLING(se=min(on_tape)))
    raise next(filter(None, map(obstacles.get, down if on_tape else ses)))


def _has_tried_disks(input_: Input, holders: Collection[str]) -> bool:
    """Say whether the input's last parcel failed at a source, or it has been waiting for a recall ever since."""
    if not input_.errors:
        return False
    if input_.reason.code == Why.FAILED_BEFORE.name:
        return Why.from_field(input_.reason.fields["failure"]).fields.get("se") in holders
    return input_.reason.code == Why.RECALLING.name
