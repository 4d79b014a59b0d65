"""The public API for writing feeders, packers, actions and failure policies."""

from parcelflow.model.action import Action, FailurePolicy, Job, Result
from parcelflow.model.context import Context
from parcelflow.model.feeder import Candidate, Feeder, Page
from parcelflow.model.files import File
from parcelflow.model.packer import Batch, DataParcel, Delay, Packer, Proposal, Reject, Remember
from parcelflow.model.records import Delta, Input, Reason, Round
from parcelflow.model.request import remove_replica, replicate, request_of
from parcelflow.model.settings import SE, Duration, SEs, Size
from parcelflow.model.states import ActionStatus

__all__ = [
    "SE", "Action", "ActionStatus", "Batch", "Candidate", "Context", "DataParcel", "Delay", "Delta", "Duration",
    "FailurePolicy", "Feeder", "File", "Input", "Job", "Packer", "Page", "Proposal", "Reason", "Reject",
    "Remember", "Result", "Round", "SEs", "Size", "remove_replica", "replicate", "request_of",
]  # fmt: skip
