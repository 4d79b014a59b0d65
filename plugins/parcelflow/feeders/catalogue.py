"""The `catalogue` feeder: the files that the backend's catalogue lists."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Annotated, ClassVar

from pydantic import BeforeValidator, Field, JsonValue, ValidationInfo, field_validator

from parcelflow.feeders.passes import Passes
from parcelflow.plugin import Candidate, Context, Duration, Feeder, File, Page, ReplicaState, Round, SEs
from parcelflow.plugin.helpers import (
    Condition,
    Conditions,
    Count,
    Directory,
    Json,
    Listed,
    Moment,
    all_hold,
    delivered_again,
    earliest,
    is_older,
    is_under,
    parse_state,
    scope_of,
    split_version,
)

_OVERLAP = timedelta(minutes=1)
"""A pass also reads what was registered this long before the last one, to allow for slow commits and other clocks."""


_Condition = Annotated[str, BeforeValidator(lambda text: str(Condition.parse(text)))]


class CatalogueFeeder(Feeder):
    under: Directory = "/"
    at: SEs | None = None
    missing_at: SEs | None = None
    fewer_than: Count | None = None
    state: Annotated[ReplicaState, BeforeValidator(parse_state)] | None = None
    metadata: dict[str, JsonValue] | None = None
    where: Annotated[tuple[_Condition, ...], Listed, Field(min_length=1)] | None = None
    older_than: Duration | None = None
    watch: bool = False
    full_pass_every: Duration | None = None
    since: Moment | None = None

    _old_versions: bool = False

    is_query: ClassVar[bool] = True
    describes: ClassVar[bool] = False
    makes_checks: ClassVar[bool] = False

    @field_validator("metadata")
    @classmethod
    def _searchable(cls, metadata: dict[str, JsonValue], info: ValidationInfo) -> dict[str, JsonValue]:
        if not scope_of(info).has_metadata:
            raise ValueError("this backend's catalogue has no metadata; select by `under` and `include`")
        if not metadata or any(value in ("", [], {}) for value in metadata.values()):
            raise ValueError("an empty query or value would select every file; give one, or remove the key")
        return metadata

    @field_validator("where")
    @classmethod
    def _alone(cls, where: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        if not (scope_of(info).keeps_tags or scope_of(info).has_metadata):
            raise ValueError("this backend's catalogue has no tags; select by `under` and `include`")
        if info.data.get("metadata"):
            raise ValueError("give either `where` or `metadata`")
        return where

    @cached_property
    def conditions(self) -> list[Condition]:
        return [*map(Condition.parse, self.where or ())]

    @property
    def is_selective(self) -> bool:
        return bool(self.where or self.older_than)

    def selected(self, context: Context, lfns: Collection[str]) -> Collection[str]:
        """An old version goes with its file, and stays selected when that has been destroyed."""
        if not self.is_selective:
            return lfns
        catalogue, names = context.catalogue, {lfn: split_version(lfn)[0] for lfn in lfns}
        files = catalogue.files({*names.values()})
        old_enough = [file for file in files.values() if not self.older_than or is_older(file, self.older_than)]
        own = {file.lfn for file in (self._tagged(context, old_enough) if catalogue.keeps_tags else old_enough)}
        return {lfn for lfn, name in names.items() if name in own or (name != lfn and name not in files)}

    def offer_old_versions(self) -> None:
        self._old_versions = bool(self.at)

    def basis(self, context: Context) -> Json:
        return context.catalogue.folder_tags_stamp({one.key for one in self.conditions}) if self.where else None

    @property
    def directory(self) -> str:
        return self.under

    @property
    def watches(self) -> Collection[str]:
        return self.at or () if self.watch else ()

    def feed(self, context: Context, bookmark: Json, round_: Round | None) -> Iterator[Page]:
        needs_only_arrivals = not (self.missing_at or self.fewer_than or self.state or self.older_than)
        if self.watch and needs_only_arrivals and context.catalogue.lists_arrivals and not round_:
            return self._watch(context, bookmark if isinstance(bookmark, dict) else {})
        return self._read_all(context, bookmark if isinstance(bookmark, str) else "", round_)

    def adoptable(self, context: Context, after: str) -> Iterator[tuple[str, list[File]]]:
        for files, last in context.catalogue.stretches(self.under, self.conditions, (), self.metadata or {}, after):
            yield last, [file for file in files if not self.older_than or is_older(file, self.older_than)]

    def _watch(self, context: Context, bookmark: Mapping[str, Json]) -> Iterator[Page]:
        passes, after = Passes(**bookmark.get("passes", {})), bookmark.get("after")
        passes.begin(context.now, self.full_pass_every, self.basis(context))
        if passes.is_full or not passes.previous:
            pages = self._read_all(context, after or "", None)
        else:
            start = datetime.fromisoformat(after) if after else datetime.fromisoformat(passes.previous) - _OVERLAP
            pages = self._read_arrivals(context, start)
        for page in pages:
            kept = passes if page.bookmark else passes.ended()
            yield replace(page, bookmark={"passes": asdict(kept), "after": page.bookmark})

    def _read_all(self, context: Context, after: str, round_: Round | None) -> Iterator[Page]:
        # `at` alone also takes a file whose copy there is lost, so that a drain replaces that copy too.
        at = self.at if self.at and self.state else ()
        count, conditions = (
            0,
            Conditions(at, self.missing_at or (), self.fewer_than, self.state, older_than=self.older_than),
        )
        found = context.catalogue.stretches(
            self.under, self.conditions, self.at or (), self.metadata or {}, after, old_versions=self._old_versions
        )
        for files, last in found:
            wanted = [file for file in files if conditions.hold_for(file, context.elements)]
            count += len(wanted)
            yield Page(self._candidates(context, wanted, round_), last)
        notes = []
        if not (count or after):
            notes = [f"the catalogue lists no such file under {self.under}"]
            if context.catalogue.registers_sightings and not self.is_selective:
                notes[0] += "; `parcelflow scan SE` registers what a storage element holds"
        yield Page(last=not self.watch, notes=notes)

    def _read_arrivals(self, context: Context, after: datetime) -> Iterator[Page]:
        for latest, files in context.catalogue.arrivals(after):
            there = (file for file in files if not self.at or not file.replicas.keys().isdisjoint(self.at))
            wanted = self._tagged(context, [file for file in there if is_under(file.lfn, self.under)])
            yield Page(self._candidates(context, wanted, None), latest.isoformat())
        yield Page()

    def _tagged(self, context: Context, files: list[File]) -> list[File]:
        tags = context.catalogue.tags([file.lfn for file in files]) if self.where else {}
        return [file for file in files if all_hold(self.conditions, tags.get(file.lfn, {}))]

    def _candidates(self, context: Context, files: Sequence[File], round_: Round | None) -> list[Candidate]:
        """Make a candidate for each file, and a further one if it has arrived again since it was processed."""
        since = earliest(self.since, round_)
        wanted = {file.lfn: file for file in files if not since or file.created >= since}
        candidates = {lfn: Candidate(lfn, file.size, file.created) for lfn, file in wanted.items()}
        known = context.inputs_for(candidates) if self.watch else {}
        again = (delivered_again(candidates[lfn], self._arrival(wanted[lfn]), known[lfn]) for lfn in known)
        return [*candidates.values(), *filter(None, again)]

    def _arrival(self, file: File) -> datetime:
        times = [file.replicas[se].registered for se in self.at or () if se in file.good]
        if self.is_selective and not self.at and all(copy.found for copy in file.replicas.values()):
            times = [min((copy.registered or file.created for copy in file.replicas.values()), default=None)]
        return max([file.created, *filter(None, times)])
