"""Questions about the versions of files."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from parcelflow.model.batching import batched
from parcelflow.model.files import File
from parcelflow.runtime import Runtime


@dataclass(frozen=True)
class Version:
    name: str  # under which commands take it
    since: datetime
    until: datetime | None  # None for the newest
    size: int
    sha256: str | None
    copies: list[str]  # the storage elements with a good one


def of(runtime: Runtime, lfn: str) -> list[Version]:
    """Return all versions of a file that has had several, the oldest first."""
    until = {one.name: one.until for one in runtime.catalogue.old_versions([lfn]).get(lfn, ())}
    files = runtime.catalogue.files([*until, lfn])
    found = [files[name] for name in (*until, lfn) if name in files and (until or files[name].first_created)]
    return [Version(f.lfn, f.created, until.get(f.lfn), f.size, f.sha256, sorted(f.good)) for f in found]


def as_of(runtime: Runtime, files: Iterable[File], moment: datetime, not_kept: Callable[[str], None]) -> Iterator[File]:
    """Yield the versions that these files had at that moment. Those that had not appeared yet are left out."""
    for some in batched(files):
        old = runtime.catalogue.old_versions([file.lfn for file in some if file.created > moment])
        ended_later = {lfn: [one.name for one in alike if one.until > moment] for lfn, alike in old.items()}
        entries = runtime.catalogue.files([name for names in ended_later.values() for name in names])
        for file in some:
            candidates = (*(entries[name] for name in ended_later.get(file.lfn, ()) if name in entries), file)
            if begun := [one for one in candidates if one.created <= moment]:
                yield begun[-1]
            elif file.first_created and file.first_created <= moment:
                not_kept(file.lfn)
