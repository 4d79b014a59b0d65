"""One pass of a scan."""

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime, timedelta

from parcelflow.feeders.passes import Passes
from parcelflow.feeders.scan.folders import ChangedFolders
from parcelflow.feeders.scan.offers import Offers
from parcelflow.feeders.scan.settings import ScanSettings
from parcelflow.plugin import Context, Page, Reason, Round, Stat
from parcelflow.plugin.helpers import Json, Omission, Reader, Why, batched, counted, earliest, show_duration

_MOST_NAMED = 10
_FEW = 5000
"""A tree with no more files than this is walked whole every time, which also finds files rewritten in place."""
_CLOCK_SKEW = timedelta(minutes=5)
"""A date that lies further ahead than this is wrong, and waiting for it is no use."""


@dataclass
class Progress:
    """How far a pass has got, and what it has had to leave. It is the bookmark."""

    after: str | None = None
    young: int = 0
    missed: list[str] = field(default_factory=list)  # coded reasons
    unready: int = 0
    files: int = 0
    passes: Json = None  # of a watch that may pass over directories

    def miss(self, reason: Reason) -> None:
        self.missed = [*self.missed, reason.coded][:_MOST_NAMED]


class Walk:
    """One walk, or the rest of one. It decides which of the files that it meets can be offered now."""

    def __init__(
        self, feeder: ScanSettings, context: Context, storage: Reader, round_: Round | None, progress: Progress
    ) -> None:
        self._feeder, self._context, self._storage, self._round = feeder, context, storage, round_
        self._progress, self._links = progress, list[str]()
        self._passes = Passes(**progress.passes or {})
        self._passes.begin(context.now, feeder.full_pass_every)
        self._skips = feeder.watch and storage.has_directory_stamps and not round_
        self._folders = ChangedFolders(context, storage, lists_all=self._passes.is_full)

    def pages(self, root: str) -> Iterator[Page]:
        feeder, progress = self._feeder, self._progress
        walk = self._folders.walk if self._skips else self._storage.walk
        progress.passes = asdict(self._passes) if self._skips else None
        for listing in batched(walk(root, progress.after, self._omit)):
            page = Offers(self._context, self._storage, feeder.at).page(self._complete(dict(listing)))
            progress.after, progress.files = listing[-1][0], progress.files + len(listing)
            yield self._with_news(replace(page, bookmark=asdict(progress)))
        self._context.storage(feeder.at)  # this asks again, because a disk that has gone meanwhile looks empty
        yield self._with_news(self._last_page())

    def _last_page(self) -> Page:
        feeder, progress, notes = self._feeder, self._progress, []
        if progress.young:
            period = show_duration(feeder.min_age)
            notes.append(f"left {counted(progress.young, 'file')} modified in the last {period} (min_age)")
        if progress.unready:
            notes.append(f"left {counted(progress.unready, 'file')} without a marker yet (ready_when)")
        missed = [Why.from_code(coded) for coded in progress.missed]
        is_large = self._skips and (progress.files > _FEW or not self._passes.is_full)
        bookmark = asdict(Progress(passes=asdict(self._passes.ended()))) if is_large else None
        return Page(bookmark=bookmark, last=not (feeder.watch or notes or missed), missed=missed, notes=notes)

    def _with_news(self, page: Page) -> Page:
        """Add the links that have been met, and the directories that have been finished, since the last page."""
        links, self._links = self._links, []
        notes = [f"{name} at {self._feeder.at} is a symbolic link, and was passed over" for name in links[:_MOST_NAMED]]
        counts = {"links passed over": len(links)}
        return replace(page, counts=counts, notes=[*notes, *page.notes], remember=self._folders.take_news())

    def _omit(self, omission: Omission) -> None:
        name, problem = omission
        if not problem:
            self._links.append(name)
        elif problem.code == Why.BEING_WRITTEN.name:
            self._progress.young += self._feeder.wants(name)
        else:
            self._folders.list_again(name)
            if not self._feeder.excludes_all_in(name):
                shown = name if len(name) < 200 else f"{name[:200]}..."
                self._progress.miss(Why.UNREAD_FOLDER(name=shown, se=self._feeder.at, problem=problem))

    def _complete(self, listing: Mapping[str, Stat]) -> dict[str, Stat]:
        """Return the wanted files that have their marker, and were left alone for `min_age`."""
        ready = wanted = {lfn: stat for lfn, stat in listing.items() if self._wants(lfn, stat)}
        if ready_when := self._feeder.ready_when:
            ready = ready_when.ready(self._context, self._feeder.at, wanted)
            self._progress.unready += len(wanted) - len(ready)
        complete = {lfn: stat for lfn, stat in ready.items() if self._is_old_enough(lfn, stat)}
        for lfn in wanted.keys() - complete.keys():
            self._folders.list_again(posixpath.dirname(lfn))
        return complete

    def _wants(self, lfn: str, stat: Stat) -> bool:
        feeder, since = self._feeder, earliest(self._feeder.since, self._round)
        if (since and stat.modified < since) or (self._round and not self._round.covers(stat.modified)):
            return False
        return feeder.wants(lfn) and not (feeder.ready_when and feeder.ready_when.is_marker(lfn))

    def _is_old_enough(self, lfn: str, stat: Stat) -> bool:
        """With `min_age: 0s`, a wrong date holds no file back."""
        if not self._feeder.min_age or stat.modified <= self._context.now - self._feeder.min_age:
            return True
        if stat.modified > datetime.now(UTC) + _CLOCK_SKEW:
            self._progress.miss(Why.FUTURE_DATE(lfn=lfn, date=stat.modified, se=self._feeder.at))
        else:
            self._progress.young += 1
        return False
