"""The DIRAC File Catalog."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime

from parcelflow.catalogues.dirac.client import RefusalError, client_for
from parcelflow.contracts.catalogue import Catalogue, Stretch
from parcelflow.contracts.resources import Resources
from parcelflow.database.connection import Database
from parcelflow.model import clock
from parcelflow.model.batching import batched
from parcelflow.model.checksums import parse_checksum
from parcelflow.model.descriptors import Json
from parcelflow.model.errors import ConfigError, UnavailableError, UsageError
from parcelflow.model.files import File, Replica, ReplicaState, Sighting
from parcelflow.model.lfn import lfn_problem
from parcelflow.model.records import Amount, Matches
from parcelflow.model.settings import unknown
from parcelflow.model.tags import Condition, as_number
from parcelflow.replicas import damage

_ABSENT = "No such file or directory"
_UNSAFE = re.compile(r"""['"\\]""")  # DIRAC writes values into its SQL
_BUILT_IN_KEYS = ("SE", "Size", "CreationDate")


class FileCatalog(Catalogue):
    """DIRAC has no place for what we find wrong with a copy, so our own database keeps that."""

    registers_sightings = False
    has_metadata = True

    def __init__(self, resources: Resources) -> None:
        self._client, self._declared = client_for(resources), list(resources.elements)
        self._db: Database = resources.internals.db

    def close(self) -> None:
        self._client.close()

    def files(self, lfns: Collection[str]) -> dict[str, File]:
        files = {}
        # DIRAC would tidy a name such as /a//b, and answer about another file.
        for some in batched(lfn for lfn in lfns if not lfn_problem(lfn)):
            entries = self._bulk("getFileMetadata", some)
            replicas = self._bulk("getReplicas", list(entries), False) if entries else {}
            damaged = self._db.read(damage.states, self._declared, entries)
            for lfn in some:
                if entry := entries.get(lfn):
                    ses = {se: Replica(damaged.get((lfn, se), ReplicaState.GOOD)) for se in replicas.get(lfn, ())}
                    checksum = parse_checksum(entry.get("Checksum")) if _is_adler(entry) else None
                    files[lfn] = File(lfn, entry["Size"], checksum, _moment(entry["CreationDate"]), ses).within(
                        self._declared
                    )
        return files

    def find(
        self, under: str, at: Sequence[str] = (), metadata: Mapping[str, Json] = {}, after: str = ""
    ) -> Iterator[list[File]]:
        """Yield the matching files. DIRAC answers a search in one piece, so all their names are held in memory."""
        for some in batched(sorted(lfn for lfn in self._search(under, metadata) if lfn > after)):
            yield [file for file in self.files(some).values() if not at or not file.replicas.keys().isdisjoint(at)]

    def find_where(self, under: str, where: Sequence[Condition], after: str = "") -> Iterator[Stretch]:
        fields = self._client.catalogue("getMetadataFields")
        query = _as_query(where, {**fields["FileMetaFields"], **fields["DirectoryMetaFields"]})
        return (Stretch(files, files[-1].lfn) for files in self.find(under, (), query, after) if files)

    def usage(self, se: str, lfn_prefix: str = "/") -> Amount:
        sizes = self._bulk("getDirectorySize", [lfn_prefix], True, False, True).get(lfn_prefix, {})
        there = sizes.get("PhysicalSize", {}).get(se, {})
        return Amount(int(there.get("Files", 0)), int(there.get("Size", 0)))

    def children(self, directory: str, after: str = "") -> Iterator[str]:
        listing = self._bulk("listDirectory", [directory], False).get(directory, {})
        names = [posixpath.join(directory, name) for name in listing.get("Files", ())]
        names += [f"{name}/" for name in listing.get("SubDirs", ())]
        return (name for name in sorted(names) if name > after)

    def search(self, part: str, after: str, limit: int) -> Matches:
        raise UsageError("DIRAC's File Catalog cannot be searched by a part of a name; give a whole LFN or a folder")

    def record(self, sightings: Sequence[Sighting]) -> None:
        """Unregister lost replicas, or DIRAC would call a new copy done without making it.

        It takes another copy of the file, seen in place, to believe that one is lost.
        """
        before = self.files({sighting.lfn for sighting in sightings})
        after = dict(before)
        for sighting in sightings:
            if (file := after.get(sighting.lfn)) and sighting.se in file.replicas:
                state = file.after(sighting, clock.now()).replicas[sighting.se].state
                after[file.lfn] = file._replace(replicas={**file.replicas, sighting.se: Replica(state)})
        if changes := [(lfn, before[lfn], file) for lfn, file in after.items() if file != before[lfn]]:
            self._db.write(damage.note, changes)
        seen, lost = {sighting.lfn for sighting in sightings if sighting.stat}, defaultdict(list)
        for sighting in sightings:
            if sighting.stat is None and not sighting.failure and sighting.lfn in seen:
                lost[sighting.se].append(sighting.lfn)
        for se, lfns in lost.items():
            self.unregister(se, lfns)

    def unregister(self, se: str, lfns: Collection[str]) -> None:
        for some in batched(lfns):
            self._bulk("removeReplica", {lfn: {"SE": se} for lfn in some})
            self._db.write(damage.forget, se, some)

    def _search(self, under: str, metadata: Mapping[str, Json]) -> list[str]:
        if not metadata:  # a search without keys fails on the stored-procedure catalogue, and finds nothing at /
            return list(self._bulk("getDirectoryDump", [under]).get(under, {}).get("Files", ()))
        fields = self._client.catalogue("getMetadataFields")
        declared = [*fields["FileMetaFields"], *fields["DirectoryMetaFields"], *_BUILT_IN_KEYS]
        for key in metadata:
            if key not in declared:  # DIRAC would drop it, and return every file
                raise ConfigError(f"feeder.metadata: {unknown('metadata key', key, declared)}")
        try:
            found = self._client.catalogue("findFilesByMetadata", dict(metadata), under)
        except RefusalError as error:
            if "not found" in str(error) or _ABSENT in str(error):
                return []
            raise
        return (
            [f"{path}/{name}" for path, names in found.items() for name in names] if isinstance(found, dict) else found
        )

    def _bulk(self, method: str, lfns: Collection[str], *args: object) -> dict[str, Json]:
        """Call a method on many LFNs.

        Any failure but "no such file" is raised, so it cannot pass for an absent file.
        """
        answer = self._client.catalogue(method, lfns, *args)
        for lfn, why in answer["Failed"].items():
            if _ABSENT not in str(why) and "does not exist" not in str(why):
                raise UnavailableError(f"DIRAC's File Catalog failed {method} for {lfn}: {why}")
        successful: dict[str, Json] = answer["Successful"]
        return successful


def _as_query(where: Sequence[Condition], types: Mapping[str, str]) -> dict[str, dict[str, Json]]:
    """Translate conditions, given each declared key's SQL type. Refuse what DIRAC would answer wrongly."""
    declared, query = {key.lower(): key for key in types}, defaultdict[str, dict[str, Json]](dict)
    for condition in where:
        if not (key := declared.get(condition.key)):
            raise UsageError(f"{condition}: {unknown('metadata key', condition.key, types)}")
        is_numeric, number = types[key].lower().startswith(("int", "float", "double")), as_number(condition.value)
        if condition.pieces or _UNSAFE.search(condition.value):
            raise UsageError(f"{condition}: DIRAC's File Catalog takes no *, quote or backslash in a value")
        if is_numeric and (number is None or (types[key].lower().startswith("int") and number != int(number))):
            raise UsageError(f"{condition}: in DIRAC's File Catalog, {key} has the type {types[key]}")
        if condition.comparison in query[key]:
            raise UsageError(f"{condition}: DIRAC's File Catalog takes each comparison once for a key")
        is_whole = number is not None and number == int(number)
        query[key][condition.comparison] = (int if is_whole else float)(number or 0) if is_numeric else condition.value
    return dict(query)


def _is_adler(entry: Mapping[str, Json]) -> bool:
    return str(entry.get("ChecksumType") or "AD").upper().startswith("AD")


def _moment(encoded: Mapping[str, str]) -> datetime:
    return datetime.fromisoformat(encoded["obj"]).replace(tzinfo=UTC)
