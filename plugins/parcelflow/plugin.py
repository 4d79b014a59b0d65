"""The public API for writing feeders, packers, actions and failure policies."""

from parcelflow.contracts.action import Action, FailurePolicy, Job, Result
from parcelflow.contracts.context import Context
from parcelflow.contracts.feeder import Candidate, Feeder, Page
from parcelflow.contracts.packer import Batch, DataParcel, Delay, Packer, Proposal, Reject, Remember
from parcelflow.contracts.request import remove_replica, replicate, request_of
from parcelflow.contracts.settings import SE, SEs
from parcelflow.model.files import File
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Delta, Input, Round
from parcelflow.model.settings import Duration, Size
from parcelflow.model.statuses import ActionStatus

__all__ = [
    "SE", "Action", "ActionStatus", "Batch", "Candidate", "Context", "DataParcel", "Delay", "Delta", "Duration",
    "FailurePolicy", "Feeder", "File", "Input", "Job", "Packer", "Page", "Proposal", "Reason", "Reject",
    "Remember", "Result", "Round", "SEs", "Size", "remove_replica", "replicate", "request_of",
]  # fmt: skip
