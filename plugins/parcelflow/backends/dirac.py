"""The `dirac` backend: a real Request Management System and File Catalog, over HTTPS."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Annotated, ClassVar

from pydantic import Field

from parcelflow.catalogues.dirac.client import NotDeliveredError, RefusalError, client_for
from parcelflow.contracts.backend import (
    Accepted,
    AlarmKind,
    Backend,
    BackendSettings,
    Outcome,
    Progress,
    Refused,
    Symptom,
)
from parcelflow.contracts.catalogue import Catalogue
from parcelflow.contracts.request import BASIC_OPERATIONS, achieved, file_operations, lfns_of, request_problem
from parcelflow.contracts.resources import Resources
from parcelflow.model import clock
from parcelflow.model.clock import Id
from parcelflow.model.descriptors import Json
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Parcel, Request
from parcelflow.model.settings import Duration, Text

_DONE, _FAILED, _CANCELED = "Done", "Failed", "Canceled"
_RUNNING = ("Assigned", "Scheduled")  # with an agent, or with FTS3
_ENDED = (_DONE, _FAILED, _CANCELED)
_COLUMN = 255
_FILE_NAME = 128
# What DIRAC's request validator says. Any other refusal may be its database having a bad day.
_INVALID = ("is missing", "not present", "not set", "no handlers defined", "hasn't got any files")
_OUTAGE = re.compile("banned|no active replica|timed? ?out|connection|unavailable", re.IGNORECASE)
_OPERATIONS = (
    *BASIC_OPERATIONS,
    *("ArchiveFiles", "CheckMigration", "ForwardDISET", "MoveReplica", "PhysicalRemoval", "PutAndRegister"),
    *("ReTransfer", "RegisterFile", "RegisterReplica", "SetFileStatus", "StagingCallback"),
)
"""The types of operation that come with DIRAC. Its server also accepts a type that no agent can execute."""

Statuses = dict[int, str]
"""Of a parcel's requests, by id. There are several if it was submitted again; none if DIRAC forgot it."""


class DiracSettings(BackendSettings):
    conn_id: Text = "dirac_default"
    timeout: Annotated[Duration, Field(gt=timedelta(0))] = timedelta(seconds=60)
    grace: Duration = timedelta(minutes=5)
    extra_operations: tuple[Text, ...] = ()

    catalogue: ClassVar[str] = "dirac"

    def open(self, resources: Resources, catalogue: Catalogue) -> Backend:
        return DiracBackend(resources, catalogue, self.extra_operations)


class DiracBackend(Backend):
    submit_batch = 1

    def __init__(self, resources: Resources, catalogue: Catalogue, extra_operations: Collection[str]) -> None:
        self.grace = resources.settings.grace
        self._operations = {*_OPERATIONS, *extra_operations}
        self._ses, self._catalogue, self._client = resources.elements, catalogue, client_for(resources)

    def lfn_problem(self, lfn: str) -> Reason | None:
        too_long = len(lfn) > _COLUMN or len(posixpath.basename(lfn)) > _FILE_NAME
        return Why.LFN_TOO_LONG_FOR_DIRAC(lfn=_COLUMN, name=_FILE_NAME) if too_long else None

    def submit(self, requests: Mapping[Parcel, Request]) -> dict[Id, Accepted | Refused]:
        return {parcel.id: self._put(parcel, request) for parcel, request in requests.items()}

    def find(self, parcels: Sequence[Parcel]) -> dict[Id, Accepted]:
        return {id_: Accepted(min(statuses)) for id_, statuses in self._by_name(parcels).items()}

    def progress(self, parcels: Sequence[Parcel]) -> dict[Id, Progress]:
        return {id_: _progress(statuses.values()) for id_, statuses in self._statuses(parcels).items()}

    def outcomes(self, requests: Mapping[Parcel, Request]) -> dict[Id, Outcome]:
        statuses = self._statuses(list(requests))
        return {
            parcel.id: self._outcome(request, statuses[parcel.id])
            for parcel, request in requests.items()
            if _progress(statuses[parcel.id].values()) is not Progress.RUNNING
        }

    def explain(self, parcel: Parcel) -> str:
        for number, status in self._statuses([parcel])[parcel.id].items():
            errors = [error for _, _, error in self._errors(number, failed_only=False)]
            return f"DIRAC says {status}" + (f": {errors[0]}" if errors else "")
        return "DIRAC no longer knows the request"

    def symptoms(self, parcels: Sequence[Parcel], late: Collection[Id]) -> dict[Id, list[Symptom]]:
        """Check only the late requests, because DIRAC shows errors only in `peekRequest`, which is slow."""
        return {
            id_: list({(t.kind, t.se): t for t in self._symptoms(statuses)}.values())
            for id_, statuses in self._statuses([parcel for parcel in parcels if parcel.id in late]).items()
        }

    def cancel(self, parcels: Sequence[Parcel]) -> None:
        """Cancel the waiting requests.

        In DIRAC, a cancel does not stop a running one, and overwrites a finished one.
        """
        for statuses in self._statuses(parcels).values():
            for number, status in statuses.items():
                if status not in (*_ENDED, *_RUNNING) and self._client.rms("getRequestStatus", number) == status:
                    self._client.rms("cancelRequest", number)

    def ping(self) -> str:
        return self._client.whoami()

    def close(self) -> None:
        self._client.close()

    def _symptoms(self, statuses: Statuses) -> Iterator[Symptom]:
        for number in statuses:
            for operation, lfn, message in self._errors(number, failed_only=False):
                kind = AlarmKind.TRANSFER if lfn else AlarmKind.SCHEDULING
                if operation["Type"].startswith("Register"):  # DIRAC adds these when a catalogue write fails
                    kind = AlarmKind.REGISTRATION
                se = (operation.get("TargetSE") or "").partition(",")[0]
                words = Why.BACKEND_SAYS(message=message.replace(lfn or "LFN", "LFN"))
                yield Symptom(kind, words, se, outage=bool(_OUTAGE.search(message)))

    def _put(self, parcel: Parcel, request: Request) -> Accepted | Refused:
        if problem := request_problem(request, self._ses, self._operations) or self._too_long(request):
            return Refused(problem, permanent=True)
        try:
            return Accepted(int(self._client.rms("putRequest", json.dumps({**request, "RequestName": parcel.name}))))
        except NotDeliveredError as error:
            invalid = isinstance(error, RefusalError) and any(phrase in str(error) for phrase in _INVALID)
            return Refused(str(error), permanent=invalid)

    def _too_long(self, request: Request) -> str | None:
        for step in file_operations(request):
            if len(",".join(step.targets)) > _COLUMN:
                return f"DIRAC takes {_COLUMN} characters of target names in one operation"
            if problem := self.lfn_problem(step.lfn):
                return str(problem)
        return None

    def _statuses(self, parcels: Sequence[Parcel]) -> dict[Id, Statuses]:
        numbers = {p.request_id: p.id for p in parcels if p.request_id and p.submissions == 1}
        found: dict[Id, Statuses] = {parcel.id: {} for parcel in parcels}
        for number, status in self._client.rms("getBulkRequestStatus", list(numbers)).items() if numbers else ():
            found[numbers[int(number)]][int(number)] = status
        return found | self._by_name([parcel for parcel in parcels if parcel.request_id not in numbers])

    def _by_name(self, parcels: Sequence[Parcel]) -> dict[Id, Statuses]:
        """Look requests up by name, after a crash. DIRAC has no index on names, and several requests may share one."""
        if not parcels:  # an empty selection would match every request
            return {}
        ids = {parcel.name: parcel.id for parcel in parcels}
        summary = self._client.rms("getRequestSummaryWeb", {"RequestName": list(ids)}, [], 0, 100 * len(ids))
        found: dict[Id, Statuses] = defaultdict(dict)
        for record in summary["Records"]:
            row = dict(zip(summary["ParameterNames"], record, strict=True))
            found[ids[row["RequestName"].lower()]][int(row["RequestID"])] = row["Status"]
        return dict(found)

    def _outcome(self, request: Request, statuses: Statuses) -> Outcome:
        # One failed file strands the others half way, and a cancel records nothing: only the catalogue knows.
        files, succeeded = self._catalogue.files(lfns_of(request)), _DONE in statuses.values()
        done, effects = achieved(request, files, clock.now(), succeeded=succeeded)
        if succeeded:
            return Outcome(done, effects=effects, files=files)
        failed, error = {}, None
        for number in (number for number, status in statuses.items() if status == _FAILED):
            error = Why.REQUEST_FAILED(number=number)
            for operation, lfn, message in self._errors(number, failed_only=True):
                if lfn and lfn not in done:
                    failed[lfn] = _reason(number, operation, lfn, message)
        alarm = None if statuses else Why.FORGOTTEN()
        return Outcome(done, failed, effects, _CANCELED in statuses.values(), error, alarm, files)

    def _errors(self, number: int, *, failed_only: bool) -> Iterator[tuple[Json, str | None, str]]:
        """Yield each error of a request, with its operation and, if it is one file's error, the LFN."""
        for operation in json.loads(self._client.rms("peekRequest", number))["Operations"]:
            if operation.get("Error") and not failed_only:
                yield operation, None, operation["Error"]
            for file in operation["Files"]:
                if file["Status"] == _FAILED or (file.get("Error") and not failed_only):
                    yield (operation, file["LFN"], file.get("Error") or operation.get("Error") or "no reason given")


def _progress(statuses: Collection[str]) -> Progress:
    if any(status not in _ENDED for status in statuses):
        return Progress.RUNNING
    return Progress.FINISHED if statuses and _CANCELED not in statuses else Progress.ABANDONED


def _reason(number: int, operation: Json, lfn: str, message: str) -> Reason:
    ses = tuple(filter(None, (operation.get("TargetSE") or "").split(",")))
    words = message.replace(lfn, "LFN")[:150]
    return Why.OPERATION_FAILED(type=operation["Type"], message=words, number=number).at(*ses)
