"""Which of a file's copies to read, and when to recall one from tape."""

from collections.abc import Collection, Sequence

from parcelflow.packers.obstacles import Obstacle, closed
from parcelflow.plugin import Context, File, Input
from parcelflow.plugin.helpers import Why, needs_recall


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
