"""Every error that parcelflow raises on purpose. Messages name the cause and the remedy."""

from parcelflow.model.reasons import Reason


class ParcelflowError(Exception):
    """The root of them all."""


class ConfigError(ParcelflowError):
    """A YAML file, list, connection or schema has to be corrected. Trying again will not help."""


class UsageError(ParcelflowError):
    """What was asked makes no sense for these arguments or in this state."""


class NotFoundError(UsageError):
    """There is no transformation, storage element, request or directory of that name."""


class UnknownTransformationError(NotFoundError):
    """Its message suggests other transformations, which not every reader may know of."""


class UnavailableError(ParcelflowError):
    """The database or the backend cannot be used just now. Nothing is lost."""


class StaleError(ParcelflowError):
    """A guarded update did not find the rows as they were read. The batch starts again."""


class ContentError(ParcelflowError):
    """A file's contents do not suit an operation. `cause` is the same for every file that fails this way."""

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(f"{cause}: {detail}" if detail else cause)
        self.cause = cause
        self.detail = detail


class StorageError(ParcelflowError):
    """A storage element did not do what was asked. This says nothing about whether the file is there.

    If it is `permanent`, trying again will not help. An `outage` is no file's fault, so no file is charged for it.
    """

    def __init__(self, se: str, reason: Reason, *, permanent: bool = False, outage: bool = False) -> None:
        super().__init__(str(reason))
        self.se, self.reason = se, reason.at(se)
        self.permanent, self.outage = permanent, outage
