"""One pass of a scan."""

import posixpath
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from operator import itemgetter

from parcelflow.feeders.passes import Passes
from parcelflow.feeders.scan.folders import ChangedFolders
from parcelflow.feeders.scan.offers import Offers
from parcelflow.feeders.scan.readiness import QUIET_DAY
from parcelflow.feeders.scan.settings import ScanSettings
from parcelflow.plugin import Context, FileType, Left, Page, Reason, Round, Stat
from parcelflow.plugin.helpers import (
    Json,
    Omission,
    Reader,
    Why,
    as_stored,
    batched,
    counted,
    earliest,
    lfn_problem,
    show_duration,
)

_MOST_NAMED = 10
_RUN_DEPTH = "scan:run-depth"
_FEW = 5000
"""A tree with no more files than this is walked whole every time, which also finds files rewritten in place."""
_CLOCK_SKEW = timedelta(minutes=5)
"""A date that lies further ahead than this is wrong, and waiting for it is no use."""


@dataclass
class ScanBookmark:
    """How far a pass has got, and what it has had to leave. It is the bookmark."""

    after: str | None = None
    young: int = 0
    missed: list[str] = field(default_factory=list)  # coded reasons
    unready: int = 0
    files: int = 0
    passes: Json = None  # of a watch that may pass over directories
    after_marker: list[str] = field(default_factory=list)  # the first few LFNs, as in the next
    still_open: list[str] = field(default_factory=list)
    unsettled: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    unmarked: dict[str, str] = field(default_factory=dict)  # the quietest runs or files, and when each last changed
    has_offered: bool = False

    def leave_unmarked(self, name: str, changed: datetime) -> None:
        latest = max(changed.astimezone(UTC).isoformat(), self.unmarked.get(name, ""))
        self.unmarked = dict(sorted((self.unmarked | {name: latest}).items(), key=itemgetter(1))[:_MOST_NAMED])

    def miss(self, reason: Reason) -> None:
        self.missed = [*self.missed, reason.coded][:_MOST_NAMED]


class Walk:
    """One walk, or the rest of one. It decides which of the files that it meets can be offered now."""

    def __init__(
        self, feeder: ScanSettings, context: Context, storage: Reader, round_: Round | None, progress: ScanBookmark
    ) -> None:
        self._feeder, self._context, self._storage, self._round = feeder, context, storage, round_
        self._progress, self._links = progress, list[str]()
        self._passes = Passes(**progress.passes or {})
        self._passes.begin(context.now, feeder.full_pass_every)
        self._skips = feeder.watch and storage.has_directory_stamps and not round_
        self._run_depth: int | None = context.recall([_RUN_DEPTH]).get(_RUN_DEPTH) if feeder.ready_when else None
        self._memories: dict[str, Json] = {}
        self._folders = ChangedFolders(context, storage, lists_all=self._passes.is_full, tree=bool(feeder.tree))

    def pages(self, root: str) -> Iterator[Page]:
        feeder, progress = self._feeder, self._progress
        walk = self._folders.walk if self._skips else partial(self._storage.walk, tree=bool(feeder.tree))
        progress.passes = asdict(self._passes) if self._skips else None
        for listing in batched(walk(root, progress.after, self._omit)):
            self._learn_run_depth(lfn for lfn, _ in listing)
            page = Offers(self._context, self._storage, feeder.at, bool(feeder.versioning)).page(
                self._complete(dict(listing))
            )
            progress.has_offered = progress.has_offered or bool(page.candidates)
            progress.after, progress.files = listing[-1][0], progress.files + len(listing)
            yield self._with_news(replace(page, bookmark=asdict(progress)))
        self._context.storage(feeder.at)  # this asks again, because a disk that has gone meanwhile looks empty
        yield self._with_news(self._last_page())

    def _last_page(self) -> Page:
        feeder, progress, notes = self._feeder, self._progress, []
        if progress.young:
            period = show_duration(feeder.min_age)
            notes.append(f"left {counted(progress.young, 'file')} changed in the last {period} (min_age)")
        if progress.unready:
            notes.append(f"left {counted(progress.unready, 'file')} without a marker yet (ready_when)")
        notes += [f"left {lfn}, which was modified after its marker (ready_when)" for lfn in progress.after_marker]
        notes += [f"left {lfn}, which is still open for writing" for lfn in progress.still_open]
        missed = [Why.from_code(coded) for coded in progress.missed]
        if not (feeder.watch or self._round or notes or missed or progress.has_offered or any(self._context.inputs())):
            missed.append(Why.NOTHING_FOUND(name=feeder.under, se=feeder.at))
        is_large = self._skips and (progress.files > _FEW or not self._passes.is_full)
        bookmark = asdict(ScanBookmark(passes=asdict(self._passes.ended()))) if is_large else None
        is_last = not (feeder.watch or notes or missed)
        return Page(bookmark=bookmark, last=is_last, missed=missed, notes=notes, left=[*self._left()])

    def _left(self) -> Iterator[Left]:
        progress, se = self._progress, self._feeder.at
        for name, changed in progress.unmarked.items():
            yield Left(Why.NO_MARKER(name=name, se=se), datetime.fromisoformat(changed))
        yield from (Left(Why.AFTER_MARKER(lfn=lfn, se=se), goes_by_itself=True) for lfn in progress.after_marker)
        yield from (Left(Why.STILL_OPEN(lfn=lfn, se=se)) for lfn in progress.still_open)
        yield from (Left(Why.UNSETTLED(lfn=as_stored(lfn), se=se)) for lfn in progress.unsettled)
        if progress.links:
            yield Left(Why.LINKS_LEFT(se=se, names=progress.links))
        if progress.young:
            yield Left(Why.TOO_YOUNG(se=se, count=progress.young), goes_by_itself=True)

    def _learn_run_depth(self, lfns: Iterable[str]) -> None:
        """Note how deep the folders lie that get a marker, to tell one run that has stopped from those that go on."""
        if (ready_when := self._feeder.ready_when) and ready_when.file:
            for depth in {lfn.count("/") - 1 for lfn in lfns if ready_when.is_marker(lfn)}:
                if self._run_depth is None or depth < self._run_depth:
                    self._run_depth = self._memories[_RUN_DEPTH] = depth

    def _run_of(self, lfn: str) -> str:
        """Return the file or folder that the missing marker would be for."""
        if self._feeder.ready_when and self._feeder.ready_when.suffix:
            return lfn
        depth = self._feeder.under.rstrip("/").count("/") + 1 if self._run_depth is None else self._run_depth
        return "/".join(posixpath.dirname(lfn).split("/")[: depth + 1]) or "/"

    def _with_news(self, page: Page) -> Page:
        """Add the links that have been met, and the directories that have been finished, since the last page."""
        links, self._links = self._links, []
        notes = [f"{name} at {self._feeder.at} is a symbolic link, and was passed over" for name in links[:_MOST_NAMED]]
        counts = {"links passed over": len(links)}
        memories = self._folders.take_news() | self._memories
        return replace(page, counts=counts, notes=[*notes, *page.notes], remember=memories)

    def _omit(self, omission: Omission) -> None:
        name, problem = omission
        if not problem:
            self._links.append(name)
            if self._feeder.wants(name) and not self._feeder.excludes_all_in(name):
                self._folders.list_again(posixpath.dirname(name))
                self._progress.links = [*self._progress.links, as_stored(name)][:_MOST_NAMED]
        elif problem.code == Why.BEING_WRITTEN.name:
            self._progress.young += self._feeder.wants(name)
        elif problem.code != Why.LEFT_HIDDEN.name:  # that is for a worker to put back, and for `check` to name
            self._folders.list_again(name)
            if not self._feeder.excludes_all_in(name):
                shown = name if len(name) < 200 else f"{name[:200]}..."
                self._progress.miss(Why.UNREAD_FOLDER(name=shown, se=self._feeder.at, problem=problem))

    def _complete(self, listing: Mapping[str, Stat]) -> dict[str, Stat]:
        """Return the wanted files that are finished, and then the markers whose files all are."""
        wanted = {lfn: stat for lfn, stat in listing.items() if self._wants(lfn, stat)}
        markers = {lfn: stat for lfn, stat in wanted.items() if self._feeder.vouches_for(lfn)}
        complete = self.finished({lfn: stat for lfn, stat in wanted.items() if lfn not in markers}, self._progress)
        known = self._context.inputs_for([lfn for lfn in markers if not lfn_problem(lfn)]) if markers else {}
        for marker, stat in self.quiet(markers, self._progress).items():
            is_fed = any(input_.appeared == stat.modified for input_ in known.get(marker, ()))
            if (missed := {} if is_fed else self._vouched_for(marker, complete)) is not None:
                complete |= missed | {marker: stat}
        for lfn in wanted.keys() - complete.keys():
            self._folders.list_again(lfn if wanted[lfn].type is FileType.FOLDER else posixpath.dirname(lfn))
        return complete

    def _vouched_for(self, marker: str, offered: Collection[str]) -> dict[str, Stat] | None:
        """Return the marker's files that have to be offered with it, or None if any of them is not finished.

        Once the marker has been freed, nothing vouches for them. So none may be left to a later page or pass.
        """
        name, unseen = self._feeder.vouches_for(marker) or "", list[Omission]()
        if name in offered:
            return {}
        if name.endswith("/"):
            there = dict(self._storage.walk(name.rstrip("/") or "/", omit=unseen.append, tree=bool(self._feeder.tree)))
        elif stat := self._context.look(self._feeder.at, [name], expected=False)[name]:
            there = {name: stat}
        else:  # its file has been moved already, or is still to come
            return {} if self._context.inputs_for([name]) else None
        files = {lfn: stat for lfn, stat in there.items() if lfn not in offered and self._wants(lfn, stat)}
        files = {lfn: stat for lfn, stat in files.items() if not self._feeder.vouches_for(lfn)}
        finished = self.finished(files, ScanBookmark())  # the walk counts those that are left when it comes to them
        is_hidden = any(one.problem and not self._feeder.excludes_all_in(one.name) for one in unseen)
        return finished if len(finished) == len(files) and not is_hidden else None

    def _wants(self, lfn: str, stat: Stat) -> bool:
        feeder, since = self._feeder, earliest(self._feeder.since, self._round)
        if (since and stat.modified < since) or (self._round and not self._round.covers(stat.modified)):
            return False
        if stat.type is FileType.FOLDER and not self._was_always_empty(lfn):
            return False
        return feeder.wants(lfn) and feeder.wants_size(stat.size)

    def _was_always_empty(self, folder: str) -> bool:
        """A folder whose files have been freed is no part of the data. Nor is the one that is scanned."""
        if folder == self._feeder.under or self._feeder.excludes_all_in(folder):
            return False
        catalogue = self._context.catalogue
        return bool(lfn_problem(folder) or catalogue.files([folder]) or not any(catalogue.children(folder)))

    def finished(self, files: dict[str, Stat], left: ScanBookmark) -> dict[str, Stat]:
        """Return the files that a marker vouches for, if one has to, and that are quiet. `left` counts the others."""
        if ready_when := self._feeder.ready_when:
            marked = ready_when.marked(self._context, self._feeder.at, files)
            left.unready += len(files) - len(marked)
            for lfn in files.keys() - marked.keys():
                left.leave_unmarked(as_stored(self._run_of(lfn)), files[lfn].last_touched)
            files = {}
            for lfn, (stat, marked_at) in marked.items():
                if stat.modified <= marked_at or stat.last_touched <= self._context.now - QUIET_DAY:
                    files[lfn] = stat
                else:
                    left.after_marker = [*left.after_marker, lfn][:_MOST_NAMED]
        return self.quiet(files, left)

    def quiet(self, files: Mapping[str, Stat], left: ScanBookmark) -> dict[str, Stat]:
        """Return the files that were left alone for `min_age`, and are not open for writing."""
        at, period = self._feeder.at, self._feeder.min_age
        limit = self._context.now - period
        young = {lfn for lfn, stat in files.items() if period and stat.last_touched > limit}
        # The change time of a copy that we have made ourselves says only when we finished it.
        backdated = [lfn for lfn in young if files[lfn].modified <= limit and not lfn_problem(lfn)]
        for lfn, file in self._context.catalogue.files(backdated).items() if backdated else ():
            if (ours := file.replicas.get(at)) and ours.verified and not ours.found and ours.stamp == files[lfn].stamp:
                young.remove(lfn)
        for lfn in young:
            if files[lfn].last_touched > datetime.now(UTC) + _CLOCK_SKEW:
                left.miss(Why.FUTURE_DATE(lfn=lfn, date=files[lfn].last_touched, se=at))
            else:
                left.young += 1
        if self._feeder.versioning:
            left.unsettled = [*left.unsettled, *sorted(young)][:_MOST_NAMED]
        still_open = self._context.open_for_writing(at, files.keys() - young)
        left.still_open = [*left.still_open, *sorted(still_open)][:_MOST_NAMED]
        return {lfn: stat for lfn, stat in files.items() if lfn not in young and lfn not in still_open}
