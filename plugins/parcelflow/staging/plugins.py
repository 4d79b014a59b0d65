"""The feeders that offer the files of requests as those begin and end, and the action that waits for their end."""

from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar

from parcelflow.plugin import Action, ActionStatus, Candidate, Context, Feeder, Job, Page, Result, Round
from parcelflow.plugin.helpers import (
    BATCH,
    RELEASED_REQUEST,
    STAGED_BY,
    STAGING_REQUEST,
    Descriptor,
    Json,
    Plugin,
    TransformationName,
    Why,
    catalogued,
)


class RequestsFeeder(Feeder):
    repeatable: ClassVar[bool] = False
    makes_checks: ClassVar[bool] = False
    takes_requests: ClassVar[bool] = True

    def feed(self, context: Context, bookmark: Json, round_: Round | None) -> Iterator[Page]:
        requests = context.staging_requests()
        progress = context.recall([_key(request.name) for request in requests])
        ended = [_key(request.name) for request in requests if not request.holds(context.now)]
        if unfed := [key for key in ended if progress.get(key) is not True]:
            yield Page(remember=dict.fromkeys(unfed, True))
        yield from _pages(context, {r.name: {STAGING_REQUEST: r.name} for r in requests if r.holds(context.now)}, None)


class ReleasesFeeder(Feeder):
    of: TransformationName

    repeatable: ClassVar[bool] = False
    makes_checks: ClassVar[bool] = False

    def depends_on(self) -> Iterable[str]:
        return [self.of]

    def check_against(self, other: str, feeder: Plugin, packer: Plugin) -> None:
        if not (isinstance(feeder, Feeder) and feeder.takes_requests):
            raise ValueError(
                f"`of` must name a transformation whose feeder is requests; that of {other} is {feeder.type}"
            )

    def feed(self, context: Context, bookmark: Json, round_: Round | None) -> Iterator[Page]:
        upstream = context.other(self.of)
        over = upstream is not None and not upstream.may_feed
        requests = context.staging_requests(self.of)
        progress = context.recall([_key(request.name) for request in requests], self.of)
        # A release that overtook its request would find nothing to free, and leave the copy for ever.
        ended = {
            request.name: {RELEASED_REQUEST: request.name, STAGED_BY: self.of}
            for request in requests
            if not request.holds(context.now) and (over or progress.get(_key(request.name)) is True)
        }
        yield from _pages(context, ended, self.of)
        if over and len(ended) == len(requests):
            yield Page(last=True)


def _key(request: str) -> str:
    """Return the bookmark's key for a request. Its value is the last LFN fed, or True once all have been."""
    return f"fed:{request}"


def _pages(context: Context, requests: Mapping[str, Descriptor], of: str | None) -> Iterator[Page]:
    """Small requests share a page, since each page looks up the earlier inputs for its files."""
    progress = context.recall([_key(name) for name in requests])
    candidates, memories = list[Candidate](), dict[str, Json]()
    for name, descriptor in requests.items():
        if (after := progress.get(_key(name), "")) is not True:
            for lfns in context.staging_files(name, of, after):
                if len(candidates) + len(lfns) > BATCH:
                    yield Page(candidates, remember=memories)
                    candidates, memories = [], {}
                candidates += catalogued(context, lfns, descriptor)
                memories[_key(name)] = lfns[-1]
            memories[_key(name)] = True
    if memories:
        yield Page(candidates, remember=memories)


class WaitForHolds(Action):
    def run(self, job: Job) -> Result:
        live = [request.name for request in job.context.staging_requests() if request.holds(job.context.now)]
        if live:
            return Result(ActionStatus.PENDING, Why.REQUESTS_HOLD(requests=live[:10]))
        return Result(ActionStatus.PASSED, "no staging request holds anything")
