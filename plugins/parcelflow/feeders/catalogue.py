"""The `catalogue` feeder: the files that the backend's catalogue lists."""

from collections.abc import Iterator
from typing import ClassVar

from pydantic import JsonValue, ValidationInfo, field_validator

from parcelflow.plugin import Candidate, Context, Feeder, Page, Round, SEs
from parcelflow.plugin.helpers import Directory, Json, Moment, delivered_again, earliest, scope_of


class CatalogueFeeder(Feeder):
    under: Directory = "/"
    at: SEs | None = None
    metadata: dict[str, JsonValue] | None = None
    watch: bool = False
    since: Moment | None = None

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

    def feed(self, context: Context, bookmark: Json, round_: Round | None) -> Iterator[Page]:
        since, count = earliest(self.since, round_), 0
        for files in context.catalogue.find(self.under, self.at or (), self.metadata or {}, bookmark or ""):
            if files:
                count += len(files)
                wanted = [file for file in files if not since or file.created >= since]
                candidates = {file.lfn: Candidate(file.lfn, file.size, file.created) for file in wanted}
                known = context.inputs_for(candidates) if self.watch else {}
                remade = (delivered_again(candidates[lfn], candidates[lfn].appeared, known[lfn]) for lfn in known)
                yield Page([*candidates.values(), *filter(None, remade)], files[-1].lfn)
        notes = []
        if not (count or bookmark):
            notes = [f"the catalogue lists no such file under {self.under}"]
            if context.catalogue.registers_sightings:
                notes[0] += "; `parcelflow scan SE` registers what a storage element holds"
        yield Page(last=not self.watch, notes=notes)
