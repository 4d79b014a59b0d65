"""`free.above` and `free.down_to`: freeing only as much as an element's fullness calls for, the oldest copies first."""

from functools import cached_property

from parcelflow.packers.obstacles import Obstacle, obstacle_of
from parcelflow.packers.place.choice import Subject
from parcelflow.plugin import Batch, Remember, StorageError
from parcelflow.plugin.helpers import Why


class Watermarks:
    """Every input first waits for its turn, so a batch has the oldest copies in order, however many there are."""

    def __init__(self, se: str, above: float, down_to: float, batch: Batch) -> None:
        self._se, self._above, self._down_to, self._batch = se, above, down_to, batch
        self._key = f"freeing:{se}"
        self._was_freeing = bool(batch.context.recall([self._key]).get(self._key))
        self._is_in_order = batch.planning or all(input_.has_turn for input_ in batch.inputs)
        self._freed, self._is_measured = 0, False

    @property
    def memories(self) -> list[Remember]:
        """Remember whether the lower mark is still to be reached."""
        is_freeing = self._excess > self._freed if self._is_measured else self._was_freeing
        return [Remember(self._key, is_freeing)] if is_freeing != self._was_freeing else []

    def check(self, subject: Subject) -> None:
        """Raise an Obstacle unless the file's copy is to go now."""
        if not self._is_in_order or self._freed >= self._excess:
            file = subject.at.file
            reason = Why.BELOW_MARK(se=self._se, above=self._above)
            raise Obstacle(reason, turn=file.replicas[self._se].arrived or file.created)

    def spend(self, size: int) -> None:
        self._freed += size

    @cached_property
    def _excess(self) -> float:
        """The bytes to free, besides those that are on their way out already."""
        try:
            space = self._batch.space(self._se)
        except StorageError as error:
            raise obstacle_of(error) from None
        if space.total is None or space.free is None:
            raise Obstacle(Why.NO_TOTAL(se=self._se))
        self._is_measured, used = True, space.total - space.free - space.leaving
        is_freeing = self._was_freeing or used >= space.total * self._above / 100
        return used - space.total * self._down_to / 100 if is_freeing else 0
