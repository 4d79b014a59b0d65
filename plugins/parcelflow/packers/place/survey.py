"""Where each file really is: the catalogue, checked against storage wherever it cannot be trusted alone."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from parcelflow.packers.obstacles import Obstacle, closed, obstacle_of, refuse
from parcelflow.plugin import Batch, File, Input, Replica, ReplicaState, Sighting, Stat, StorageError
from parcelflow.plugin.helpers import ROUND, STAGING_REQUEST, Why, batched, needs_recall

_LOOKS_PER_CALL, _READS_AT_ONCE = 500, 8


class Whereabouts(NamedTuple):
    file: File
    good: list[str]
    touched: Collection[str] = ()  # bad, and touched since that was found: it may have been put right
    bad: Collection[str] = ()  # corrupt or unreadable
    listed_but_missing: Collection[str] = ()  # lost, though the backend would go on believing in them
    unseen: Mapping[str, Obstacle] = {}  # it was to be looked at there, and could not be


@dataclass
class Survey:
    batch: Batch
    freed: Collection[str]
    destinations: Collection[str]
    sightings: list[Sighting] = field(default_factory=list)
    _seen: dict[str, dict[str, Sighting]] = field(default_factory=lambda: defaultdict(dict))
    _obstacles: dict[str, Obstacle] = field(default_factory=dict)
    _strangers: dict[str, set[str]] = field(default_factory=dict)
    _unseen: dict[str, dict[str, Obstacle]] = field(default_factory=lambda: defaultdict(dict))

    def look(self, inputs: Sequence[Input]) -> None:
        context, wanted = self.batch.context, defaultdict[str, dict[str, File]](dict)
        for input_ in inputs:
            for se in self._in_doubt(input_, file) if (file := self.batch.files.get(input_.lfn)) else ():
                if file and se in context.elements and context.elements[se].url:
                    wanted[se][file.name_at(se)] = file
        for se, files in wanted.items():
            try:
                for name, stat in self._look_at_all(se, files, expected=True).items():
                    lfn = files[name].lfn
                    self._seen[lfn][se] = Sighting(lfn, se, stat, location=files[name].replicas[se].location)
                    self.sightings.append(self._seen[lfn][se])
            except StorageError as error:
                trouble = closed(context, se) or obstacle_of(error)
                for file in files.values():
                    self._unseen[file.lfn][se] = trouble

    def has_seen(self, lfn: str) -> bool:
        return lfn in self._seen or lfn in self._obstacles or lfn in self._unseen

    def whereabouts(self, lfn: str) -> Whereabouts:
        """Return where the file's copies are, or raise an Obstacle if that cannot be told."""
        context, listed = self.batch.context, self.batch.files.get(lfn)
        if not listed:
            raise refuse(Why.UNCATALOGUED())
        if lfn in self._obstacles:
            raise self._obstacles[lfn]
        file, seen, unseen = listed, self._seen.get(lfn, {}), self._unseen.get(lfn, {})
        if len(file.good) == len(file.replicas) and not seen:
            return Whereabouts(file, file.good, unseen=unseen)

        for sighting in seen.values():
            file = file.after(sighting, context.now)
        stats = {se: sighting.stat for se, sighting in seen.items() if sighting.stat}
        touched = [se for se, stat in stats.items() if self._may_be_mended(file, se, stat, listed.replicas[se])]
        if set(file.conflicting) - set(touched):
            raise refuse(Why.CONFLICT(), *sorted(file.conflicting))
        self._require_distinct(file, stats)
        bad = [se for se, replica in file.replicas.items() if replica.is_faulty]
        # A catalogue that is not ours drops a lost replica only when another has been seen in place.
        believed = not context.catalogue.registers_sightings and not stats
        return Whereabouts(file, file.good, touched, bad, list(seen) if believed else (), unseen)

    def _may_be_mended(self, file: File, se: str, stat: Stat, listed: Replica) -> bool:
        """Say whether a copy that is unlike the file has been touched since that was found, and can be read again."""
        is_unlike = file.replicas[se].state in (ReplicaState.CORRUPT, ReplicaState.CONFLICTING)
        is_touched = stat.size == file.size and stat.stamp != listed.stamp
        return is_unlike and is_touched and bool(file.checksums) and self.can_compare(file, se)

    def _require_distinct(self, file: File, stats: Mapping[str, Stat]) -> None:
        """Raise an Obstacle if copies that are to meet the goals, or any if one is to be freed, are one file."""
        ses = stats.keys() if file.replicas.keys() & self.freed else stats.keys() & self.destinations
        names = [identity for se in ses if (identity := stats[se].identity)]
        if len(set(names)) < len(names):
            raise refuse(Why.ONE_FILE(ses=sorted(ses)))

    def can_compare(self, file: File, se: str) -> bool:
        """Say whether the backend can read the copy without a recall, which a tape without a driver might start."""
        context, element = self.batch.context, self.batch.context.elements[se]
        is_online = not needs_recall(file, se, context.elements) if element.asks_tape else not element.tape
        return context.backend_checks_before_removing and bool(element.url) and element.read and is_online

    def require_clear(self, at: Whereabouts, targets: Sequence[str]) -> None:
        """Raise an Obstacle if a copy would replace another file, or would not really be made."""
        context = self.batch.context
        for se in targets:
            if se in at.bad and context.backend_checks_before_removing:  # that backend sets a corrupt copy aside
                if obstacle := closed(context, se, "remove"):
                    raise obstacle
                continue
            if se in at.listed_but_missing:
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
        return unusable | {lfn for lfn in stats if lfn not in checksums or checksums[lfn] != _adler32(files[lfn])}

    def _in_doubt(self, input_: Input, file: File) -> Collection[str]:
        """Return the storage elements at which the file's copies have to be looked at."""
        context = self.batch.context
        unchecked = not context.backend_checks_before_removing
        if (
            ROUND in input_.descriptor
            or STAGING_REQUEST in input_.descriptor
            or len(file.good) < len(file.replicas)
            or (unchecked and (input_.errors > 0 or not file.replicas.keys().isdisjoint(self.freed)))
        ):
            return file.replicas
        # One with a queue may be within reach only of that queue's workers, so they do the looking.
        at_goals = [se for se in file.replicas if se in self.destinations and not context.elements[se].queue]
        return file.replicas if at_goals and unchecked else at_goals

    def _look_at_all(self, se: str, files: Mapping[str, File], *, expected: bool) -> dict[str, Stat | None]:
        """Look at files by their names. One that is refused is found by halving, and holds back no other."""
        stats: dict[str, Stat | None] = {}
        todo = list(batched(sorted(files), _LOOKS_PER_CALL))
        while todo:
            some = todo.pop()
            try:
                stats |= self.batch.context.look(se, some, expected=expected)
            except StorageError as error:
                if not error.permanent:
                    raise
                if len(some) > 1:
                    todo += [some[: len(some) // 2], some[len(some) // 2 :]]
                elif expected and error.reason.code == Why.NOT_A_FILE.name:  # the copy is lost
                    stats[some[0]] = None
                else:
                    self._obstacles[files[some[0]].lfn] = obstacle_of(error)
        return stats


def _adler32(file: File) -> int | None:
    return file.checksums.plus(file.unconfirmed).adler32
