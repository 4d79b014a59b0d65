"""`ready_when`: an instrument says that files are complete by writing a marker after them."""

import posixpath
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Self

from pydantic import field_validator, model_validator

from parcelflow.plugin import Context, Stat
from parcelflow.plugin.helpers import Settings, Text, is_under, typed_name

QUIET_DAY = timedelta(days=1)
"""A file that was modified after its marker is taken when it has been left alone for this long."""


class ReadyWhen(Settings):
    file: Text | None = None
    suffix: Text | None = None

    @field_validator("file", "suffix")
    @classmethod
    def _part_of_a_name(cls, text: str) -> str:
        if "/" in text or "*" in text or text in (".", ".."):
            raise ValueError("write a plain name, without / or *")
        return text

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.file) == bool(self.suffix):
            raise ValueError("give either `file`, such as CopyComplete.txt, or `suffix`, such as .done")
        return self

    def is_marker(self, lfn: str) -> bool:
        return lfn.endswith(self.suffix or f"/{self.file}")

    def vouched_for(self, marker: str) -> str:
        """Return the marker's file, or its folder with a slash at the end."""
        return marker.removesuffix(self.suffix or self.file or "")

    def marked(self, context: Context, se: str, lfns: Mapping[str, Stat]) -> dict[str, tuple[Stat, datetime]]:
        """Return the files that have a marker, as they are now, each with the date of its newest marker."""
        markers = {lfn: list(self._markers(lfn, context.elements[se].lfn_prefix)) for lfn in lfns}
        present = context.look(se, sorted({marker for some in markers.values() for marker in some}), expected=False)
        dates = {lfn: [stat.modified for stat in map(present.get, some) if stat] for lfn, some in markers.items()}
        names = {typed_name(lfn, stat.type): lfn for lfn, stat in lfns.items() if dates[lfn]}
        stats = context.look(se, [*names])
        return {lfn: (stat, max(dates[lfn])) for name, lfn in names.items() if (stat := stats[name])}

    def _markers(self, lfn: str, top: str) -> Iterator[str]:
        if self.suffix:
            yield lfn + self.suffix
        while self.file and is_under(lfn, top) and lfn != "/":
            lfn = posixpath.dirname(lfn)
            yield posixpath.join(lfn, self.file)
