"""The space and the limits, as a batch spends them."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from parcelflow.packers.obstacles import Obstacle, closed, obstacle_of, refuse
from parcelflow.packers.place.settings import Limits, limit_at
from parcelflow.plugin import Amount, Batch, Delta, Reason, Space, StorageError
from parcelflow.plugin.helpers import ROUND, Why, parse_size

_NOTHING = Delta()


class Budget:
    def __init__(self, limits: Limits, batch: Batch) -> None:
        self.promised = defaultdict(Amount, batch.waiting)
        """Chosen for files that wait. It steers new choices, but reserves nothing."""
        self.packed: dict[str, Amount] = defaultdict(Amount)
        self.paced = False
        """Whether a file has had to wait for others to land."""
        self.removal_cap_reached = False
        self.damaged: dict[str, Collection[str]] = {}
        """By LFN, the SEs whose copies have been found damaged, perhaps only in this batch."""
        self._limits, self._batch, self._context = limits, batch, batch.context
        self._spaces: dict[str, Space | Obstacle] = {}
        self._allowances: dict[str, tuple[str, float]] = {}
        before = Delta.total([*batch.in_flight.values(), *batch.done.values()])
        self._removed = Amount(before.files_freed, before.bytes_freed)

    def promise(self, ses: Iterable[str], files: int, size: int) -> None:
        for se in ses:
            self.promised[se] = self.promised[se].plus(files, size)

    def sent(self, se: str) -> Amount:
        """Return what this transformation's live and Done parcels sent to `se` before this batch."""
        live, done = self._batch.in_flight.get(se, _NOTHING), self._batch.done.get(se, _NOTHING)
        return Amount(live.files_added + done.files_added, live.bytes_added + done.bytes_added)

    def room(self, se: str) -> float:
        """Return the bytes left once everything on its way has landed. What is about to be freed does not count."""
        return min(self._space_left(se), self._quota_left(se))

    def shut(self, se: str, lfn: str, size: int) -> Obstacle | None:
        """Say why `se` cannot take this file, even when its turn comes."""
        element = self._context.elements[se]
        if not element.can_hold(lfn):
            return refuse(Why.OUTSIDE_PREFIX(se=se), se)
        if obstacle := closed(self._context, se, "write"):
            return obstacle
        if isinstance(space := self._space(se), Obstacle):
            return space
        if reason := self._too_large(se, size, space):
            return refuse(reason, se)
        if size > self._quota_left(se) and se not in (*self.damaged.get(lfn, ()), *self._losses.get(lfn, ())):
            return Obstacle(Why.QUOTA(se=se))
        if size > self._space_left(se):
            return Obstacle(self._full(se, space))
        return None

    def _full(self, se: str, space: Space) -> Reason:
        capacity = self._context.elements[se].capacity
        if capacity is None or space.free != capacity - space.catalogued:
            return Why.FULL(se=se)
        return Why.FULL_BY_CAPACITY(se=se, needed=self._capacity_for_all(se, space))

    def _capacity_for_all(self, se: str, space: Space) -> int:
        """Return a `capacity` with room for what is there, what is on its way, and all that is still to be packed."""
        waiting = max(self._batch.unpacked.bytes, sum(input_.size for input_ in self._batch.inputs))
        return space.catalogued + space.in_flight + self._context.elements[se].min_free + waiting

    @cached_property
    def _losses(self) -> Mapping[str, Collection[str]]:
        """A copy that takes the place of a lost one needs no further quota."""
        return self._context.losses([input_.lfn for input_ in self._batch.inputs if ROUND in input_.descriptor])

    @cached_property
    def _replaced(self) -> Mapping[str, Amount]:
        return self._context.replaced()

    def _too_large(self, se: str, size: int, space: Space) -> Reason | None:
        element, limits = self._context.elements[se], self._limits
        for key, limits_by_se in (("limits.in_flight", limits.in_flight), ("limits.total", limits.total)):
            if (limit := limit_at(limits_by_se, se)) is not None and size > limit:
                return Why.TOO_LARGE(se=se, key=key, size=size, limit=limit)
        ceilings = ("max_in_flight", element.max_in_flight, 0), ("capacity", element.capacity, element.min_free)
        for key, ceiling, kept_free in ceilings:
            if ceiling is not None and size > (room := ceiling - kept_free):
                needed = self._capacity_for_all(se, space) if key == "capacity" else size
                return Why.TOO_LARGE_FOR_SE(se=se, key=key, size=size, limit=max(room, 0), needed=needed)
        if space.total is not None and size > (room := space.total - element.min_free):
            return Why.TOO_LARGE_FOR_DISK(se=se, size=size, limit=max(room, 0))
        return None

    def check(self, lfn: str, size: int, targets: Sequence[str], removals: int) -> None:
        """Raise an Obstacle unless the limits allow all these copies and removals."""
        for se in targets:
            if obstacle := self.shut(se, lfn, size):
                raise obstacle
        self._check_cap(removals, removals * size)
        for se in () if self._batch.planning else targets:
            self._check_pace(se, size)

    def surely_allows(self, lfn: str, size: int, targets: Sequence[str], removals: int) -> bool:
        """Do a quicker `check`, for targets that have already passed one in this batch."""
        if removals and self._limits.remove_at_most is not None:
            return False
        for se in targets:
            prefix, allowance = self._allowances.get(se) or self._allowance(se)
            if self.packed[se].bytes + size > allowance or not lfn.startswith(prefix):
                return False
        return True

    def _allowance(self, se: str) -> tuple[str, float]:
        """Return the prefix of the LFNs that `se` takes, and the bytes that this batch may send there."""
        paces = [limit - flying for _, limit, flying in self._paces(se)]
        prefix = self._context.elements[se].lfn_prefix.rstrip("/") + "/"
        self._allowances[se] = prefix, min([self.room(se) + self.packed[se].bytes, *paces])
        return self._allowances[se]

    def spend(self, size: int, targets: Sequence[str], removals: int) -> None:
        for se in targets:
            self.packed[se] = self.packed[se].plus(1, size)
        self._removed = self._removed.plus(removals, removals * size)

    def _check_pace(self, se: str, size: int) -> None:
        for name, limit, flying in self._paces(se):
            if flying + self.packed[se].bytes + size > limit:
                self.paced = True
                raise Obstacle(Why.IN_FLIGHT(key=name, se=se))

    def _paces(self, se: str) -> Iterator[tuple[str, int, int]]:
        """Yield each limit on bytes in flight, and how many bytes count against it."""
        space = self._space(se)
        assert isinstance(space, Space)
        if (own := limit_at(self._limits.in_flight, se)) is not None:
            yield "limits.in_flight", own, self._batch.in_flight.get(se, _NOTHING).bytes_added
        if (shared := self._context.elements[se].max_in_flight) is not None:
            yield "max_in_flight", shared, space.in_flight

    def _check_cap(self, replicas: int, size: int) -> None:
        cap = self._limits.remove_at_most
        if cap is None or not replicas:
            return
        over = (
            self._removed.files + replicas > cap
            if isinstance(cap, int)
            else self._removed.bytes + size > parse_size(cap)
        )
        if over:
            self.removal_cap_reached = True
            raise Obstacle(Why.REMOVAL_LIMIT())

    def _space_left(self, se: str) -> float:
        space = self._space(se)
        if isinstance(space, Obstacle):
            return 0
        if space.free is None:
            return math.inf
        return space.free - self._context.elements[se].min_free - space.in_flight - self.packed[se].bytes

    def _quota_left(self, se: str) -> float:
        if (total := limit_at(self._limits.total, se)) is None:
            return math.inf
        return total - self.sent(se).minus(self._replaced.get(se, Amount())).bytes - self.packed[se].bytes

    def _space(self, se: str) -> Space | Obstacle:
        if se not in self._spaces:
            try:
                self._spaces[se] = self._batch.space(se)
            except StorageError as error:
                self._spaces[se] = obstacle_of(error)
        return self._spaces[se]
