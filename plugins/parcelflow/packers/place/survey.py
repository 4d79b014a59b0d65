"""Where each file really is: the catalogue, checked against storage wherever it cannot be trusted alone."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from parcelflow.packers.obstacles import Obstacle, closed, obstacle_of, refuse
from parcelflow.plugin import Batch, File, Input, ReplicaState, Sighting, Stat, StorageError
from parcelflow.plugin.helpers import ROUND, STAGING_REQUEST, Why, batched

_LOOKS_PER_CALL, _READS_AT_ONCE = 500, 8


class Whereabouts(NamedTuple):
    file: File
    good: list[str]
    mended: Collection[str] = ()  # flagged corrupt, and touched since: for the backend to checksum
    bad: Collection[str] = ()  # something else has its name there
    phantoms: Collection[str] = ()  # lost, though the backend would go on believing in them
    unseen: Mapping[str, Obstacle] = {}  # it was to be looked at there, and could not be


@dataclass
class Survey:
    batch: Batch
    freed: Collection[str]
    sightings: list[Sighting] = field(default_factory=list)
    _stats: dict[str, dict[str, Stat | None]] = field(default_factory=lambda: defaultdict(dict))
    _obstacles: dict[str, Obstacle] = field(default_factory=dict)
    _strangers: dict[str, set[str]] = field(default_factory=dict)
    _unseen: dict[str, dict[str, Obstacle]] = field(default_factory=lambda: defaultdict(dict))

    def look(self, inputs: Sequence[Input]) -> None:
        context, wanted = self.batch.context, defaultdict(set)
        for input_ in inputs:
            if (file := self.batch.files.get(input_.lfn)) and self._in_doubt(input_, file):
                for se in file.replicas:
                    if se in context.elements and context.elements[se].url:
                        wanted[se].add(file.lfn)
        for se, lfns in wanted.items():
            try:
                for lfn, stat in self._look_at_all(se, lfns, expected=True).items():
                    self._stats[lfn][se] = stat
                    self.sightings.append(Sighting(lfn, se, stat))
            except StorageError as error:
                trouble = closed(context, se) or obstacle_of(error)
                for lfn in lfns:
                    self._unseen[lfn][se] = trouble

    def has_seen(self, lfn: str) -> bool:
        return lfn in self._stats or lfn in self._obstacles

    def whereabouts(self, lfn: str) -> Whereabouts:
        """Return where the file's copies are, or raise an Obstacle if that cannot be told."""
        context, listed = self.batch.context, self.batch.files.get(lfn)
        if not listed:
            raise refuse(Why.UNCATALOGUED())
        if lfn in self._obstacles:
            raise self._obstacles[lfn]
        file, stats, unseen = listed, self._stats.get(lfn, {}), self._unseen.get(lfn, {})

        for se, stat in stats.items():
            file = file.after(Sighting(lfn, se, stat), context.now)
        if file.conflicting:
            raise refuse(Why.CONFLICT(), *sorted(file.conflicting))
        if len(file.good) == len(file.replicas) and not stats:
            return Whereabouts(file, file.good, unseen=unseen)
        names = [stat.identity for stat in stats.values() if stat and stat.identity]
        if len(set(names)) < len(names) and not file.replicas.keys().isdisjoint(self.freed):
            raise refuse(Why.ONE_FILE(ses=list(stats)))
        corrupt = {se for se, replica in file.replicas.items() if replica.state is ReplicaState.CORRUPT}
        mended = {
            se
            for se in corrupt
            if file.checksum is not None and context.backend_checks_before_removing
            if (stat := stats.get(se)) and stat.size == file.size and stat.stamp != listed.replicas[se].stamp
        }
        # A catalogue that is not ours drops a lost replica only when another has been seen in place.
        believed = not context.catalogue.registers_sightings and not any(stats.values())
        return Whereabouts(file, file.good, mended, corrupt - mended, list(stats) if believed else (), unseen)

    def require_clear(self, at: Whereabouts, targets: Sequence[str]) -> None:
        """Raise an Obstacle if a copy would replace another file, or would not really be made."""
        context = self.batch.context
        for se in targets:
            if se in at.bad and context.backend_checks_before_removing:  # that backend sets a corrupt copy aside
                if obstacle := closed(context, se, "remove"):
                    raise obstacle
                continue
            if se in at.phantoms:
                raise refuse(Why.STILL_LISTED(se=se), se)
            if se in at.bad or self._would_be_overwritten(at.file, se):
                raise self._obstacles.get(at.file.lfn) or refuse(Why.NAME_TAKEN(se=se), se)

    def _would_be_overwritten(self, file: File, se: str) -> bool:
        """Say whether another file is in the way at `se`. DIRAC writes over whatever its catalogue does not list."""
        context = self.batch.context
        if context.backend_checks_before_removing or not context.elements[se].url:
            return False
        if se not in self._strangers:
            self._strangers[se] = self._find_strangers(se)
        return file.lfn in self._strangers[se]

    def _find_strangers(self, se: str) -> set[str]:
        """Return the batch's LFNs under which `se` has some other file. They are all asked for together."""
        context, element = self.batch.context, self.batch.context.elements[se]
        files = {lfn: file for lfn, file in self.batch.files.items() if se not in file.good and element.can_hold(lfn)}
        try:
            stats = {lfn: stat for lfn, stat in self._look_at_all(se, files, expected=False).items() if stat}
            alike = [lfn for lfn, stat in stats.items() if stat.size == files[lfn].size]
            with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
                checksums = dict(zip(alike, pool.map(partial(context.checksum, se), alike), strict=True))
        except StorageError as error:
            raise obstacle_of(error) from error
        unusable = {lfn for lfn in files if lfn in self._obstacles}
        return unusable | {lfn for lfn in stats if lfn not in checksums or checksums[lfn] != files[lfn].checksum}

    def _in_doubt(self, input_: Input, file: File) -> bool:
        unchecked = not self.batch.context.backend_checks_before_removing
        return (
            ROUND in input_.descriptor
            or STAGING_REQUEST in input_.descriptor
            or len(file.good) < len(file.replicas)
            or (unchecked and (input_.errors > 0 or not file.replicas.keys().isdisjoint(self.freed)))
        )

    def _look_at_all(self, se: str, lfns: Collection[str], *, expected: bool) -> dict[str, Stat | None]:
        """Look at many files. A name that the storage refuses is found by halving, so that it holds back no other."""
        stats: dict[str, Stat | None] = {}
        todo = list(batched(sorted(lfns), _LOOKS_PER_CALL))
        while todo:
            some = todo.pop()
            try:
                stats |= self.batch.context.look(se, some, expected=expected)
            except StorageError as error:
                if not error.permanent:
                    raise
                if len(some) == 1:
                    self._obstacles[some[0]] = obstacle_of(error)
                else:
                    todo += [some[: len(some) // 2], some[len(some) // 2 :]]
        return stats
