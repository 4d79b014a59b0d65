"""The `scan` feeder: the files in a directory tree of one storage element."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import ClassVar, Self

from pydantic import ValidationInfo, model_validator

from parcelflow.model.batching import batched
from parcelflow.model.context import Context
from parcelflow.model.errors import ConfigError, StorageError
from parcelflow.model.feeder import Candidate, Feeder, Page, earliest
from parcelflow.model.files import File, ReplicaState, Sighting, Stat
from parcelflow.model.lfn import is_under, lfn_problem
from parcelflow.model.records import REWRITTEN, Json, Reason, Round
from parcelflow.model.settings import SE, Directory, Duration, Moment, mistake, scope_of
from parcelflow.model.states import InputStatus
from parcelflow.model.units import counted, show_duration


class ScanFeeder(Feeder):
    """Every pass walks the whole tree: a file that is moved in keeps its old date, so dates cannot find it."""

    at: SE
    under: Directory = "/"
    watch: bool = False
    min_age: Duration = timedelta(minutes=1)
    since: Moment | None = None

    describes: ClassVar[bool] = False

    @model_validator(mode="after")
    def _reachable(self, info: ValidationInfo) -> Self:
        element = scope_of(info).elements[self.at]
        if not element.url:
            raise mistake(["at"], f"{self.at} has no url to scan; give it one, or use the catalogue feeder")
        if not (element.can_hold(f"{self.under}/") or is_under(element.lfn_prefix, self.under)):
            raise mistake(["under"], f"{self.at} holds only files under its lfn_prefix, {element.lfn_prefix}")
        return self

    def feed(self, context: Context, bookmark: Json, round_: Round | None) -> Iterator[Page]:
        if self.at in context.bans or not context.elements[self.at].read:
            if round_:
                return  # the round's finished inputs have been fed; the rest is left to a later one
            yield Page(bookmark=bookmark, notes=[f"{self.at} is closed, so it was not scanned"])
            return
        storage, root = (context.storage(self.at), max(self.under, context.elements[self.at].lfn_prefix, key=len))
        if not storage.has_directory(root):
            problem = f"there is no directory {root} at {self.at}"
            if not (self.watch or round_):
                raise ConfigError(f"{problem}; correct `under`, or set `watch: true` to wait for it")
            yield Page(notes=[problem])
            return

        after, young = (bookmark["after"], bookmark["young"]) if bookmark else (None, 0)
        since, newest = earliest(self.since, round_), context.now - self.min_age
        for listing in batched(storage.walk(root, after)):
            wanted = {
                lfn: stat
                for lfn, stat in listing
                if self.wants(lfn) and (not since or stat.modified >= since)
                if not round_ or round_.covers(stat.modified)
            }
            # A date in the future is a wrong clock, which must not hold a file back that `min_age: 0s` lets go.
            ripe = {lfn: stat for lfn, stat in wanted.items() if not self.min_age or stat.modified <= newest}
            young += len(wanted) - len(ripe)
            sightings, rewritten = self._sight(context, ripe)
            candidates = [Candidate(lfn, stat.size, stat.modified) for lfn, stat in ripe.items()]
            yield Page(candidates + rewritten, {"after": listing[-1][0], "young": young}, sightings=sightings)
        note = f"left {counted(young, 'file')} modified in the last {show_duration(self.min_age)} (min_age)"
        yield Page(last=not (self.watch or young), notes=[note] if young else [])

    def _sight(self, context: Context, stats: Mapping[str, Stat]) -> tuple[list[Sighting], list[Candidate]]:
        """What the catalogue should learn, and a report for each finished file that has since been rewritten."""
        if not context.catalogue.registers_sightings:
            return [], []
        usable = {lfn: stat for lfn, stat in stats.items() if not lfn_problem(lfn)}
        files, sightings, differing = context.catalogue.files(usable), [], []
        for lfn, stat in usable.items():
            file = files.get(lfn)
            if sighting := self._news(context, lfn, stat, file):
                sightings.append(sighting)
                file = file and file.after(sighting, context.now)
            if file and (replica := file.replicas.get(self.at)) and replica.state is ReplicaState.CORRUPT:
                differing.append(lfn)
        reason = Reason(
            f"the file at {self.at} was rewritten after it was processed",
            remedy="files are immutable: give the new content another name; skip this input",
            ses=(self.at,),
        )
        return sightings, [
            Candidate(lfn, stats[lfn].size, stats[lfn].modified, {REWRITTEN: stats[lfn].modified.isoformat()}, reason)
            for lfn, inputs in context.inputs_for(differing).items()
            if all(input_.status is InputStatus.PROCESSED for input_ in inputs)
        ]

    def _news(self, context: Context, lfn: str, stat: Stat, file: File | None) -> Sighting | None:
        replica = file.replicas.get(self.at) if file else None
        if replica and replica.state is not ReplicaState.LOST and replica.stamp == stat.stamp:
            return None
        if not file or file.checksum is None or file.size != stat.size:
            return Sighting(lfn, self.at, stat)
        storage = context.storage(self.at)
        try:
            checksum, stat = storage.checksum(lfn)
        except StorageError:
            return None  # freed, being rewritten or unreadable: whoever needs it next will say which
        return Sighting(lfn, self.at, stat, checksum)
