"""From the files that a scan has met to its candidates, and to sightings for the catalogue."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from parcelflow.plugin import (
    Candidate,
    Context,
    File,
    Input,
    InputStatus,
    Page,
    ReplicaState,
    Sighting,
    Stat,
    StorageError,
)
from parcelflow.plugin.helpers import REWRITTEN, Inspection, Reader, Why, delivered_again, lfn_problem, names_at


@dataclass
class Offers:
    context: Context
    storage: Reader
    at: str
    is_versioning: bool

    def page(self, stats: Mapping[str, Stat]) -> Page:
        others = self.context.catalogue.of_other_files(self.at, [lfn for lfn in stats if not lfn_problem(lfn)])
        stats = {lfn: stat for lfn, stat in stats.items() if lfn not in others}
        sightings, files = self._sightings(stats)
        return Page(self._candidates(stats, files), sightings=sightings)

    def _sightings(self, stats: Mapping[str, Stat]) -> tuple[list[Sighting], dict[str, File]]:
        """Return the sightings to record, and the entries of the known files as they will be afterwards."""
        if not self.context.catalogue.registers_sightings:
            return [], {}
        usable = {lfn: stat for lfn, stat in stats.items() if not lfn_problem(lfn)}
        files, sightings = self.context.catalogue.files(usable), []
        self.storage.expect_reads(names_at(files.values(), self.at))
        for lfn, stat in usable.items():
            if lfn not in files:
                sightings.append(Sighting(lfn, self.at, stat, found=True, versioned=self.is_versioning))
            elif files[lfn].type is not stat.type:
                continue
            elif inspection := self._inspect_if_new(files[lfn], stat):
                sightings += inspection.sightings
                files[lfn] = inspection.file
        return sightings, files

    def _candidates(self, stats: Mapping[str, Stat], files: Mapping[str, File]) -> list[Candidate]:
        """Make a candidate for each file, and a further one if it was delivered again after it was processed."""
        candidates = {lfn: Candidate(lfn, stat.size, stat.modified) for lfn, stat in stats.items()}
        further = []
        for lfn, inputs in self.context.inputs_for([lfn for lfn in stats if not lfn_problem(lfn)]).items():
            replica = files[lfn].replicas.get(self.at) if lfn in files else None
            if lfn not in files:
                arrived = datetime.now(UTC) if self.context.catalogue.registers_sightings else stats[lfn].modified
                further.append(delivered_again(candidates[lfn], arrived, inputs))
            elif files[lfn].type is not stats[lfn].type:
                further.append(self._retyped(candidates[lfn], files[lfn], stats[lfn]))
            elif replica and replica.state is ReplicaState.GOOD and replica.registered:
                further.append(delivered_again(candidates[lfn], replica.registered, inputs))
            elif replica and replica.state is ReplicaState.CONFLICTING:
                further.append(self._rewritten(candidates[lfn], inputs))
        return [*candidates.values(), *filter(None, further)]

    def _retyped(self, candidate: Candidate, file: File, stat: Stat) -> Candidate:
        problem = Why.OTHER_TYPE(se=self.at, found=stat.type, known=file.type).at(self.at)
        return candidate._replace(descriptor={REWRITTEN: candidate.appeared.isoformat()}, problem=problem)

    def _rewritten(self, candidate: Candidate, inputs: Sequence[Input]) -> Candidate | None:
        if any(input_.status is not InputStatus.PROCESSED for input_ in inputs):
            return None
        problem = Why.REWRITTEN(se=self.at).at(self.at)
        return candidate._replace(descriptor={REWRITTEN: candidate.appeared.isoformat()}, problem=problem)

    def _inspect_if_new(self, file: File, stat: Stat) -> Inspection | None:
        replica, inspection = (
            file.replicas.get(self.at),
            Inspection(file, is_scan=True, is_versioning=self.is_versioning),
        )
        if replica and replica.is_present and replica.stamp == stat.stamp:
            if replica.versioned or not self.is_versioning:
                return None
            inspection.see(self.at, stat)
            return inspection
        if not file.checksums:
            inspection.see(self.at, stat)
            return inspection
        try:
            inspection.read(self.storage)
        except StorageError as error:  # it was freed, or is being rewritten, or has been noted as unreadable
            if error.outage or not replica:
                return None
        return inspection
