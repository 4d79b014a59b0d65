import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from parcelflow import plugin
from parcelflow.plugin import Accepted, Catalogue, Id, Outcome, Parcel, Progress, Reason, Refused, Request, Resources


class SpoolSettings(plugin.BackendSettings):
    folder: Path

    def open(self, resources: Resources, catalogue: Catalogue) -> plugin.Backend:
        return Spool(resources.folder / self.folder, resources, catalogue)


class Spool(plugin.Backend):
    """Leaves each request in a folder as NAME.json. The site's agent makes the copies, and then creates NAME.done."""

    def __init__(self, folder: Path, resources: Resources, catalogue: Catalogue) -> None:
        self.folder, self.resources, self.catalogue = folder, resources, catalogue

    def submit(self, requests: Mapping[Parcel, Request]) -> dict[Id, Accepted | Refused]:
        answers: dict[Id, Accepted | Refused] = {}
        for parcel, request in requests.items():
            operations = list(plugin.file_operations(request))
            if any(operation.type != "ReplicateAndRegister" for operation in operations):
                answers[parcel.id] = Refused("the agent only copies", permanent=True)
                continue
            draft = self.folder / f"{parcel.name}.draft"
            draft.write_text(json.dumps([{"lfn": operation.lfn, "to": operation.targets} for operation in operations]))
            draft.rename(draft.with_suffix(".json"))
            answers[parcel.id] = Accepted()
        return answers

    def find(self, parcels: Sequence[Parcel]) -> dict[Id, Accepted]:
        return {parcel.id: Accepted() for parcel in parcels if (self.folder / f"{parcel.name}.json").exists()}

    def progress(self, parcels: Sequence[Parcel]) -> dict[Id, Progress]:
        ended = {parcel.id for parcel in parcels if (self.folder / f"{parcel.name}.done").exists()}
        return {parcel.id: Progress.FINISHED if parcel.id in ended else Progress.RUNNING for parcel in parcels}

    def outcomes(self, requests: Mapping[Parcel, Request]) -> dict[Id, Outcome]:
        return {parcel.id: self._outcome(request) for parcel, request in requests.items()}

    def cancel(self, parcels: Sequence[Parcel]) -> None:
        """The agent cannot be stopped, so a cancelled request runs to its end."""

    def _outcome(self, request: Request) -> Outcome:
        operations = list(plugin.file_operations(request))
        lfns = {operation.lfn for operation in operations}
        before = self.catalogue.files(lfns)
        for operation in operations:
            # A copy that was there before is read first, so that the new ones have a checksum to be compared with.
            for se in (*before[operation.lfn].good[:1], *operation.targets):
                if (storage := self.resources.storage(se)).look(operation.lfn):
                    checksum, stat = storage.checksum(operation.lfn)
                    self.catalogue.record([plugin.Sighting(operation.lfn, se, stat, checksum)])
        after = self.catalogue.files(lfns)
        done, effects = plugin.achieved(request, after, datetime.now(UTC))
        return Outcome(done, dict.fromkeys(lfns - done, Reason("the agent made no good copy")), effects, files=after)
