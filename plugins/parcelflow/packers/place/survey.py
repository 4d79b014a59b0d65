"""Where each file really is: the catalogue, checked against storage wherever it cannot be trusted alone."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from parcelflow.model.batching import batched
from parcelflow.model.errors import StorageError
from parcelflow.model.files import File, ReplicaState, Sighting, Stat
from parcelflow.model.packer import Batch
from parcelflow.model.records import ROUND, STAGING_REQUEST, Input
from parcelflow.packers.obstacles import Obstacle, closed, conflicting, refuse, trouble_of, uncatalogued

_LOOKS_PER_CALL = 100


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
                for some in batched(sorted(lfns), _LOOKS_PER_CALL):
                    self._look(se, some)
            except StorageError as error:
                trouble = closed(context, se) or trouble_of(error)
                for lfn in lfns:
                    if se not in self._stats[lfn]:
                        self._unseen[lfn][se] = trouble

    def has_seen(self, lfn: str) -> bool:
        return lfn in self._stats or lfn in self._obstacles

    def whereabouts(self, lfn: str) -> Whereabouts:
        """Raises an Obstacle."""
        context, listed = self.batch.context, self.batch.files.get(lfn)
        if not listed:
            raise uncatalogued(context)
        if lfn in self._obstacles:
            raise self._obstacles[lfn]
        file, stats, unseen = listed, self._stats.get(lfn, {}), self._unseen.get(lfn, {})

        for se, stat in stats.items():
            file = file.after(Sighting(lfn, se, stat), context.now)
        if file.conflicting:
            raise conflicting(file)
        if len(file.good) == len(file.replicas) and not stats:
            return Whereabouts(file, file.good, unseen=unseen)
        names = [stat.identity for stat in stats.values() if stat and stat.identity]
        if len(set(names)) < len(names) and not file.replicas.keys().isdisjoint(self.freed):
            raise refuse(f"copies at {', '.join(stats)} are names for one file", "replace the link with a real copy")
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
        """Raises an Obstacle if a copy would replace another file, or would not really be made."""
        context = self.batch.context
        for se in targets:
            if se in at.bad and context.backend_checks_before_removing:  # that backend sets a corrupt copy aside
                if obstacle := closed(context, se, "remove"):
                    raise obstacle
                continue
            if se in at.phantoms:
                cause = f"the catalogue lists a copy at {se} that is not there"
                raise refuse(cause, f"if it is lost, `parcelflow lost {se} LIST`", se=se)
            if se in at.bad or self._would_be_overwritten(at.file, se):
                raise refuse(f"a different file has this name at {se}", "move it away; it is never overwritten", se=se)

    def _would_be_overwritten(self, file: File, se: str) -> bool:
        """DIRAC writes over whatever its catalogue does not list."""
        context = self.batch.context
        if context.backend_checks_before_removing or not context.elements[se].url:
            return False
        try:
            stat = context.look(se, [file.lfn])[file.lfn]
            return stat is not None and (stat.size != file.size or context.checksum(se, file.lfn) != file.checksum)
        except StorageError as error:
            raise trouble_of(error) from error

    def _in_doubt(self, input_: Input, file: File) -> bool:
        unchecked = not self.batch.context.backend_checks_before_removing
        return (
            ROUND in input_.descriptor
            or STAGING_REQUEST in input_.descriptor
            or len(file.good) < len(file.replicas)
            or (unchecked and (input_.errors > 0 or not file.replicas.keys().isdisjoint(self.freed)))
        )

    def _look(self, se: str, lfns: Sequence[str]) -> None:
        try:
            stats = self.batch.context.look(se, lfns)
        except StorageError as error:
            if not error.permanent:
                raise
            if len(lfns) == 1:
                self._obstacles[lfns[0]] = trouble_of(error)
                return
            for lfn in lfns:  # one bad name must not hold the others
                self._look(se, [lfn])
        else:
            for lfn, stat in stats.items():
                self._stats[lfn][se] = stat
                self.sightings.append(Sighting(lfn, se, stat))
