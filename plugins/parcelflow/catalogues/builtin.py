"""The built-in catalogue, in parcelflow's own database."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby

from parcelflow.contracts.catalogue import Catalogue, Stretch
from parcelflow.contracts.resources import Resources
from parcelflow.database import names, tags, versions
from parcelflow.database.connection import Database
from parcelflow.model.batching import batched
from parcelflow.model.descriptors import Json
from parcelflow.model.files import File, OldVersion, Sighting
from parcelflow.model.lfn import is_scratch, is_version, split_version, subdirectory_of
from parcelflow.model.records import Amount, Matches
from parcelflow.model.tags import Condition, all_hold
from parcelflow.replicas import store


class BuiltinCatalogue(Catalogue):
    registers_sightings = keeps_tags = lists_arrivals = True

    def __init__(self, resources: Resources) -> None:
        self._db: Database = resources.internals.db
        self._declared = resources.elements

    def files(self, lfns: Collection[str]) -> dict[str, File]:
        return {lfn: file.within(self._declared) for lfn, file in self._db.read(store.read, lfns).items()}

    def find(
        self, under: str, at: Sequence[str] = (), metadata: Mapping[str, Json] = {}, after: str = ""
    ) -> Iterator[list[File]]:
        assert not metadata, "validation refuses metadata on this backend"
        for files in self.find_every_version(under, at, after):
            yield [file for file in files if not is_version(file.lfn)]

    def old_versions(self, lfns: Collection[str]) -> dict[str, list[OldVersion]]:
        return self._db.read(versions.of, lfns)

    def find_every_version(self, under: str, at: Sequence[str] = (), after: str = "") -> Iterator[list[File]]:
        for files in store.below(self._db, under.rstrip("/"), after):
            yield [
                f.within(self._declared)
                for f in files
                if not (is_scratch(f.lfn) or (at and f.replicas.keys().isdisjoint(at)))
            ]

    def find_where(self, under: str, where: Sequence[Condition], after: str = "") -> Iterator[Stretch]:
        keys = {condition.key for condition in where}
        for lfns in batched(self._in_order(self._db.read(tags.candidates, f"{under.rstrip('/')}/", where), after)):
            found = self._db.read(tags.of, lfns, keys)
            files = self.files([lfn for lfn in lfns if all_hold(where, found[lfn]) and not is_scratch(lfn)])
            yield Stretch([files[lfn] for lfn in lfns if lfn in files], lfns[-1])

    def _in_order(self, paths: Sequence[str], after: str) -> Iterator[str]:
        """Yield the names beyond `after` of these files with their old versions, and of all in these folders."""
        files = [path for path in paths if not path.endswith("/")]
        old = [version.name for some in self.old_versions(files).values() for version in some]
        folders = (path for path in paths if path.endswith("/") and f"{path[:-1]}0" > after)
        below = (lfn for path in folders for some in store.names_below(self._db, path[:-1], after) for lfn in some)
        return (lfn for lfn, _ in groupby(heapq.merge(sorted([*files, *old]), below)) if lfn > after)

    def tags(self, lfns: Collection[str]) -> dict[str, dict[str, str]]:
        return self._db.read(tags.of, lfns)

    def folder_tags_stamp(self, keys: Collection[str]) -> str:
        return self._db.read(tags.folder_stamp, keys)

    def arrivals(self, after: datetime) -> Iterator[tuple[datetime, list[File]]]:
        while arrived := self._db.read(store.news_after, after):
            after = max(arrived.values())
            yield (
                after,
                [file for lfn, file in sorted(self.files(arrived).items()) if not (is_scratch(lfn) or is_version(lfn))],
            )

    def usage(self, se: str, lfn_prefix: str = "/") -> Amount:
        return Amount(*self._db.read(store.StorageUsage.read, se).get((se,), ()))

    def children(self, directory: str, after: str = "") -> Iterator[str]:
        return names.children(self._db, directory, after)

    def search(self, part: str, after: str, limit: int) -> Matches:
        return self._db.read(names.search_catalogue, part, after, limit)

    def usage_below(self, directory: str) -> dict[tuple[str, str], Amount]:
        amounts = self._db.read(names.usage, directory)
        for key, old in self._sum_old(directory, lambda name: name).items():
            amounts[key] = amounts.get(key, Amount()).minus(old)
        return {key: amount for key, amount in amounts.items() if amount.files and not is_scratch(f"{key[0]}/")}

    def old_usage_below(self, directory: str) -> dict[tuple[str, str], Amount]:
        return self._sum_old(directory, lambda name: split_version(name)[0])

    def _sum_old(self, directory: str, counted_as: Callable[[str], str]) -> dict[tuple[str, str], Amount]:
        amounts = defaultdict[tuple[str, str], Amount](Amount)
        for name, size, se in self._db.read(versions.below, directory):
            key = subdirectory_of(counted_as(name), directory), se or ""
            amounts[key] = amounts[key].plus(1, size)
        return amounts

    def of_other_files(self, se: str, names: Collection[str]) -> set[str]:
        return {name for name, at in self._db.read(store.of_other_files, names) if at == se}

    def add_listed(self, files: Sequence[File]) -> None:
        self._db.write(store.add_listed, files)

    def elements(self) -> list[str]:
        return [se for (se,) in self._db.read(store.StorageUsage.read)]

    def record(self, sightings: Sequence[Sighting]) -> None:
        for some in batched(sightings):
            self._db.write(store.record, some)

    def unregister(self, se: str, lfns: Collection[str]) -> None:
        self._db.write(store.edit, lfns, lambda file: file.without([se]))

    def replace(self, changes: Sequence[tuple[File, File]]) -> list[str]:
        return self._db.write(store.replace, changes, self._declared)
