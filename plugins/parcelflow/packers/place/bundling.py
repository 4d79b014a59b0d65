"""Holding small files back until their group fills a bundle. They wait as inputs, so that no parcel claims them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime

from parcelflow.packers.obstacles import Obstacle
from parcelflow.plugin import Batch, File, Input, Reason, Remember
from parcelflow.plugin.helpers import MOST_MEMBERS, ROUND, STAGING_REQUEST, Why, goes_into_bundle


class BundleWaits:
    """Once a group's waiting files are enough, or one has waited for `max_wait`, all that wait at that moment go."""

    def __init__(
        self, batch: Batch, destinations: Collection[str], groups: Mapping[str | None, Mapping[str, Sequence[Input]]]
    ) -> None:
        self._batch, self._now, elements = batch, batch.context.now, batch.context.elements
        may_grow = batch.feeder_on and not batch.flush
        self._policies = {se: policy for se in sorted(destinations) if may_grow and (policy := elements[se].bundle)}
        self._reasons = {(se, group): _reason(se, group) for se in self._policies for group in groups}
        stored = batch.context.recall([*map(_key, self._reasons.values())])
        self._released = {key: datetime.fromisoformat(moment) for key, moment in stored.items()}
        self.memories = list[Remember]()
        for (se, group), reason in self._reasons.items():
            if self._is_due(se, reason, (input_ for inputs in groups[group].values() for input_ in inputs)):
                self._released[_key(reason)] = self._now
                self.memories.append(Remember(_key(reason), self._now.isoformat()))

    def holding_back(self, file: File, inputs: Sequence[Input], group: str | None) -> tuple[str, ...]:
        """Return the storage elements for which the file would have to wait."""
        bundling = (se for se in self._policies if goes_into_bundle(file, se, self._batch.context.elements))
        return tuple(se for se in bundling if not any(self._may_go(se, group, input_) for input_ in inputs))

    def obstacle(self, se: str, file: File, inputs: Sequence[Input], group: str | None) -> Obstacle | None:
        if se not in self.holding_back(file, inputs, group):
            return None
        return Obstacle(self._reasons[se, group], inputs[0].fed + self._policies[se].max_wait)

    def _is_due(self, se: str, reason: Reason, inputs: Iterable[Input]) -> bool:
        waiting, policy = self._batch.waiting_for(reason), self._policies[se]
        held = [input_ for input_ in inputs if input_.reason.key == reason.key and not self._is_released(input_)]
        is_full = waiting.bytes >= policy.size or waiting.files >= MOST_MEMBERS
        return bool(held) and (is_full or min(input_.fed for input_ in held) + policy.max_wait <= self._now)

    def _may_go(self, se: str, group: str | None, input_: Input) -> bool:
        """A repair, a retry and a staging request do not wait."""
        if input_.errors or ROUND in input_.descriptor or STAGING_REQUEST in input_.descriptor:
            return True
        if input_.reason.key == self._reasons[se, group].key:
            return self._is_released(input_)
        return not self._policies[se].max_wait

    def _is_released(self, input_: Input) -> bool:
        return (moment := self._released.get(_key(input_.reason))) is not None and input_.since <= moment


def _reason(se: str, group: str | None) -> Reason:
    return Why.BUNDLE_FILLING(se=se) if group is None else Why.GROUP_BUNDLE_FILLING(se=se, group=group)


def _key(reason: Reason) -> str:
    return f"bundle:{reason.key}"
