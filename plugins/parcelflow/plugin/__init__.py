"""The public API for writing feeders, packers, actions, failure policies, backends, catalogues and tape drivers."""

from parcelflow.contracts.action import Action, FailurePolicy, Job, Result
from parcelflow.contracts.backend import (
    Accepted,
    AlarmKind,
    Backend,
    BackendSettings,
    Effect,
    Outcome,
    Progress,
    Refused,
    Symptom,
    Worker,
)
from parcelflow.contracts.catalogue import Catalogue
from parcelflow.contracts.context import Context
from parcelflow.contracts.feeder import Candidate, Feeder, Left, Page
from parcelflow.contracts.packer import (
    Batch,
    DataParcel,
    Delay,
    Hold,
    Packer,
    Pause,
    Proposal,
    Reject,
    Remember,
    Space,
    Target,
)
from parcelflow.contracts.request import (
    FileOperation,
    achieved,
    file_operations,
    remove_file,
    remove_replica,
    replicate,
    request_of,
)
from parcelflow.contracts.resources import Resources
from parcelflow.contracts.settings import SE, SEs
from parcelflow.contracts.tape import Location, TapeSettings, TapeSite, TapeSystem
from parcelflow.model.clock import Id, Timer
from parcelflow.model.elements import Element
from parcelflow.model.errors import ConfigError, StorageError, UnavailableError, UsageError
from parcelflow.model.files import Evidence, File, Place, Reader, Replica, ReplicaState, Sighting, Stat
from parcelflow.model.locations import FileType
from parcelflow.model.needs import Need
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Amount, Delta, Input, Parcel, Request, Round
from parcelflow.model.results import StepResult
from parcelflow.model.settings import Duration, Size
from parcelflow.model.statuses import ActionStatus, InputStatus

__all__ = [
    "SE",
    "Accepted",
    "Action",
    "ActionStatus",
    "AlarmKind",
    "Amount",
    "Backend",
    "BackendSettings",
    "Batch",
    "Candidate",
    "Catalogue",
    "ConfigError",
    "Context",
    "DataParcel",
    "Delay",
    "Delta",
    "Duration",
    "Effect",
    "Element",
    "Evidence",
    "FailurePolicy",
    "Feeder",
    "File",
    "FileOperation",
    "FileType",
    "Hold",
    "Id",
    "Input",
    "InputStatus",
    "Job",
    "Left",
    "Location",
    "Need",
    "Outcome",
    "Packer",
    "Page",
    "Parcel",
    "Pause",
    "Place",
    "Progress",
    "Proposal",
    "Reader",
    "Reason",
    "Refused",
    "Reject",
    "Remember",
    "Replica",
    "ReplicaState",
    "Request",
    "Resources",
    "Result",
    "Round",
    "SEs",
    "Sighting",
    "Size",
    "Space",
    "Stat",
    "StepResult",
    "StorageError",
    "Symptom",
    "TapeSettings",
    "TapeSite",
    "TapeSystem",
    "Target",
    "Timer",
    "UnavailableError",
    "UsageError",
    "Worker",
    "achieved",
    "file_operations",
    "remove_file",
    "remove_replica",
    "replicate",
    "request_of",
]  # fmt: skip
