"""The built-in catalogue, in parcelflow's own database."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import datetime

from parcelflow.contracts.catalogue import Catalogue
from parcelflow.contracts.resources import Resources
from parcelflow.database import names, versions
from parcelflow.database.connection import Database
from parcelflow.model.batching import batched
from parcelflow.model.descriptors import Json
from parcelflow.model.files import File, OldVersion, Sighting
from parcelflow.model.lfn import is_scratch, is_version, split_version, subdirectory_of
from parcelflow.model.records import Amount, Matches
from parcelflow.replicas import store


class BuiltinCatalogue(Catalogue):
    registers_sightings = lists_arrivals = True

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

    def arrivals(self, after: datetime) -> Iterator[tuple[datetime, list[File]]]:
        while arrived := self._db.read(store.registered_after, after):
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
