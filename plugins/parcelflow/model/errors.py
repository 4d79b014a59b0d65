"""Every error that parcelflow raises on purpose. Messages name the cause and the remedy."""


class ParcelflowError(Exception):
    """The root of them all."""


class ConfigError(ParcelflowError):
    """A YAML file, list, connection or schema has to be corrected. Trying again will not help."""


class UsageError(ParcelflowError):
    """What was asked makes no sense for these arguments or in this state."""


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
    """A storage element did not do what was asked. Says nothing about whether the file is there.

    `cause` is the same for every file that fails this way; `detail` is about this one.
    """

    def __init__(
        self, se: str, cause: str, detail: str = "", remedy: str = "", *, permanent: bool = False, outage: bool = False
    ) -> None:
        super().__init__(f"{cause}: {detail}" if detail else cause)
        self.se = se
        self.cause = cause
        self.detail = detail
        self.permanent = permanent
        self.outage = outage  # no file's fault, so no attempt is counted against one
        self.remedy = remedy or (f"put it right at {se}" if permanent else f"see whether {se} is up and has room")
