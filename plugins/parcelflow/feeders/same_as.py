"""The `same_as` feeder: another transformation's files."""

from collections.abc import Iterable, Iterator

from parcelflow.plugin import Candidate, ConfigError, Context, Feeder, Page, Round
from parcelflow.plugin.helpers import DELIVERED_AGAIN, RESERVED_KEYS, Json, Status, TransformationName, lfn_problem

_NOT_PASSED_ON = set(RESERVED_KEYS) - {DELIVERED_AGAIN}


class SameAsFeeder(Feeder):
    transformation: TransformationName

    def depends_on(self) -> Iterable[str]:
        return [self.transformation]

    def feed(self, context: Context, bookmark: Json, round_: Round | None) -> Iterator[Page]:
        upstream = context.other(self.transformation)  # first, so that nothing it feeds afterwards is missed
        if upstream and upstream.status in (Status.ARCHIVED, Status.CLEANED):
            raise ConfigError(f"{upstream.name} is {upstream.status}, so its inputs are gone; use another feeder")
        for inputs in context.inputs(self.transformation, bytes.fromhex(bookmark or "")):
            bookmark = inputs[-1].id.hex()
            candidates = [
                Candidate(
                    input_.lfn,
                    input_.size,
                    input_.appeared,
                    {key: value for key, value in input_.descriptor.items() if key not in _NOT_PASSED_ON},
                    checksum=input_.checksum,
                )
                for input_ in inputs
                if not lfn_problem(input_.lfn)
            ]
            yield Page(candidates, bookmark)
        yield Page(bookmark=bookmark, last=upstream is not None and not upstream.may_feed)
