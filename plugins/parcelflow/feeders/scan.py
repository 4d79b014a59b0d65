"""The `scan` feeder: the files in a directory tree of one storage element."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime, timedelta
from typing import ClassVar, Self

from pydantic import ValidationInfo, model_validator

from parcelflow.plugin import (
    SE,
    Candidate,
    ConfigError,
    Context,
    Duration,
    Feeder,
    File,
    Input,
    InputStatus,
    Page,
    Reason,
    ReplicaState,
    Round,
    Sighting,
    Stat,
    StorageError,
)
from parcelflow.plugin.helpers import (
    REWRITTEN,
    Directory,
    Json,
    Moment,
    Omission,
    Reader,
    Why,
    batched,
    counted,
    delivered_again,
    earliest,
    is_under,
    lfn_problem,
    mistake,
    scope_of,
    show_duration,
)

_DIFFERENT = (ReplicaState.CORRUPT, ReplicaState.CONFLICTING)
_MOST_NAMED = 10
_CLOCK_SKEW = timedelta(minutes=5)
"""A date that lies further ahead than this is wrong, and waiting for it is no use."""


@dataclass
class _Progress:
    """How far a pass has got, and what it has had to leave. It is the bookmark."""

    after: str | None = None
    young: int = 0
    missed: list[str] = field(default_factory=list)  # coded reasons

    def miss(self, reason: Reason) -> None:
        self.missed = [*self.missed, reason.coded][:_MOST_NAMED]


class ScanFeeder(Feeder):
    """Every pass walks the whole tree: a file that is moved in keeps its old date, so dates cannot find it."""

    at: SE
    under: Directory = "/"
    watch: bool = False
    min_age: Duration = timedelta(minutes=1)
    since: Moment | None = None

    describes: ClassVar[bool] = False
    makes_checks: ClassVar[bool] = False

    @model_validator(mode="after")
    def _reachable(self, info: ValidationInfo) -> Self:
        element = scope_of(info).elements[self.at]
        if not element.url:
            raise mistake(["at"], f"{self.at} has no url to scan; give it one, or use the catalogue feeder")
        if not (element.can_hold(f"{self.under}/") or is_under(element.lfn_prefix, self.under)):
            raise mistake(["under"], f"{self.at} holds only files under its lfn_prefix, {element.lfn_prefix}")
        return self

    @property
    def quiet_period(self) -> timedelta:
        return self.min_age

    def feed(self, context: Context, bookmark: Json, round_: Round | None) -> Iterator[Page]:
        storage = context.storage(self.at)
        root, progress = max(self.under, context.elements[self.at].lfn_prefix, key=len), _Progress(**bookmark or {})
        if not storage.has_directory(root):
            problem = f"there is no directory {root} at {self.at}"
            pruned = (is_under(input_.lfn, root) for inputs in context.inputs() for input_ in inputs)
            if not (self.watch or round_ or any(pruned)):
                raise ConfigError(f"{problem}; correct `under`, or set `watch: true` to wait for it")
            yield Page(last=not self.watch, notes=[problem] if self.watch else [])
            return
        links: list[str] = []

        def omit(omission: Omission) -> None:
            name, problem = omission
            if not problem:
                links.append(name)
            elif problem.code == Why.BEING_WRITTEN.name:
                progress.young += self.wants(name)
            elif not self.excludes_all_in(name):
                shown = name if len(name) < 200 else f"{name[:200]}..."
                progress.miss(Why.UNREAD_FOLDER(name=shown, se=self.at, problem=problem))

        for listing in batched(storage.walk(root, progress.after, omit)):
            old_enough = self._old_enough(context, dict(listing), round_, progress)
            sightings, files = self._sightings(context, storage, old_enough)
            progress.after = listing[-1][0]
            yield Page(
                self._candidates(context, old_enough, files),
                asdict(progress),
                sightings=sightings,
                **self._link_notes(links),
            )
        context.storage(self.at)  # this asks again, because a disk that has gone meanwhile looks empty
        page = self._link_notes(links)
        if progress.young:
            page["notes"].append(
                f"left {counted(progress.young, 'file')} modified in the last {show_duration(self.min_age)} (min_age)"
            )
        missed = [Why.from_code(coded) for coded in progress.missed]
        yield Page(last=not (self.watch or progress.young or missed), missed=missed, **page)

    def _link_notes(self, links: list[str]) -> dict[str, Json]:
        """Return the counts and notes for the links that have been met since the last page."""
        notes = [f"{name} at {self.at} is a symbolic link, and was passed over" for name in links[:_MOST_NAMED]]
        told = {"counts": {"links passed over": len(links)}, "notes": notes}
        links.clear()
        return told

    def _old_enough(
        self, context: Context, listing: Mapping[str, Stat], round_: Round | None, progress: _Progress
    ) -> dict[str, Stat]:
        """Return the wanted files that were left alone for `min_age`.

        With `min_age: 0s`, a wrong date holds none back.
        """
        since, now, old_enough = earliest(self.since, round_), datetime.now(UTC), {}
        for lfn, stat in listing.items():
            if (
                not self.wants(lfn)
                or (since and stat.modified < since)
                or (round_ and not round_.covers(stat.modified))
            ):
                continue
            if not self.min_age or stat.modified <= context.now - self.min_age:
                old_enough[lfn] = stat
            elif stat.modified > now + _CLOCK_SKEW:
                progress.miss(Why.FUTURE_DATE(lfn=lfn, date=stat.modified, se=self.at))
            else:
                progress.young += 1
        return old_enough

    def _sightings(
        self, context: Context, storage: Reader, stats: Mapping[str, Stat]
    ) -> tuple[list[Sighting], dict[str, File]]:
        """Return the sightings to record, and the entries of the known files as they will be afterwards."""
        if not context.catalogue.registers_sightings:
            return [], {}
        usable = {lfn: stat for lfn, stat in stats.items() if not lfn_problem(lfn)}
        files, sightings = context.catalogue.files(usable), []
        storage.expect_reads(files)
        for lfn, stat in usable.items():
            if sighting := self._sighting_if_new(storage, lfn, stat, files.get(lfn)):
                sightings.append(sighting)
                if lfn in files:
                    files[lfn] = files[lfn].after(sighting, datetime.now(UTC))
        return sightings, files

    def _candidates(self, context: Context, stats: Mapping[str, Stat], files: Mapping[str, File]) -> list[Candidate]:
        """Make a candidate for each file, and a further one if it was delivered again after it was processed."""
        candidates = {lfn: Candidate(lfn, stat.size, stat.modified) for lfn, stat in stats.items()}
        further = []
        for lfn, inputs in context.inputs_for([lfn for lfn in stats if not lfn_problem(lfn)]).items():
            replica = files[lfn].replicas.get(self.at) if lfn in files else None
            if lfn not in files:
                arrived = datetime.now(UTC) if context.catalogue.registers_sightings else stats[lfn].modified
                further.append(delivered_again(candidates[lfn], arrived, inputs))
            elif replica and replica.state is ReplicaState.GOOD and replica.registered:
                further.append(delivered_again(candidates[lfn], replica.registered, inputs))
            elif replica and replica.state in _DIFFERENT and not replica.is_rejected:
                further.append(self._rewritten(candidates[lfn], inputs))
        return [*candidates.values(), *filter(None, further)]

    def _rewritten(self, candidate: Candidate, inputs: Sequence[Input]) -> Candidate | None:
        if any(input_.status is not InputStatus.PROCESSED for input_ in inputs):
            return None
        problem = Why.REWRITTEN(se=self.at).at(self.at)
        return candidate._replace(descriptor={REWRITTEN: candidate.appeared.isoformat()}, problem=problem)

    def _sighting_if_new(self, storage: Reader, lfn: str, stat: Stat, file: File | None) -> Sighting | None:
        replica = file.replicas.get(self.at) if file else None
        if replica and replica.is_present and replica.stamp == stat.stamp:
            return None
        if not file or file.checksum is None or file.size != stat.size:
            return Sighting(lfn, self.at, stat)
        try:
            checksum, stat = storage.checksum_without_recall(lfn, is_trusted=not replica or self.at in file.good)
        except StorageError:
            return None  # freed, being rewritten or unreadable: whoever needs it next will say which
        return Sighting(lfn, self.at, stat, checksum)
