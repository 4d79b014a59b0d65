"""The core's tables. A change here needs a migration."""

from typing import Any

import sqlalchemy as sa

from parcelflow.database.types import (
    TABLE_OPTIONS,
    BulkJson,
    JsonText,
    Prose,
    ReasonText,
    Utc,
    binary16,
    blob,
    exact,
    one_of,
    serial,
)
from parcelflow.model.lfn import MAX_LFN_BYTES
from parcelflow.model.statuses import InputStatus, ParcelStatus

metadata = sa.MetaData()

ID = binary16()
LFN = exact(MAX_LFN_BYTES)
NAME = exact(100)
WORD = exact(32)
DIGEST = exact(64)
CAUSE_BYTES, SES_BYTES, KEY_BYTES = 255, 1000, 1500
CAUSE, SES = exact(CAUSE_BYTES), exact(SES_BYTES)
DELTA_COLUMNS = ("LFNCountAdded", "LFNSizeAdded", "LFNCountFreed", "LFNSizeFreed")

Kind = Any
_IS_ELSEWHERE = sa.text('"Location" IS NOT NULL')


def table(name: str, *parts: sa.schema.SchemaItem, **options: Any) -> sa.Table:
    return sa.Table(name, metadata, *parts, **TABLE_OPTIONS, **options)


def key(name: str, kind: Kind, *parts: sa.schema.SchemaItem) -> sa.Column[Any]:
    return sa.Column(name, kind, *parts, primary_key=True)


def column(name: str, kind: Kind) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def optional(name: str, kind: Kind) -> sa.Column[Any]:
    return sa.Column(name, kind)


def _permissions() -> list[sa.Column[Any]]:
    return [optional("Mode", sa.Integer), optional("OwnerID", sa.BigInteger), optional("GroupID", sa.BigInteger)]


def _parcel() -> sa.Column[Any]:
    return key("ParcelID", ID, sa.ForeignKey("Parcels.ParcelID", ondelete="CASCADE"))


Definitions = table("Definitions", key("DefinitionHash", WORD), column("Body", JsonText))

Transformations = table(
    "Transformations",
    key("TransformationID", ID),
    column("Name", NAME),
    column("Status", WORD),
    column("Note", ReasonText),
    column("Since", Utc),
    column("DefinitionHash", WORD),
    column("DependsOn", JsonText),
    column("FeederStatus", WORD),
    column("Bookmark", JsonText),
    optional("FedAt", Utc),
    column("Flush", sa.Boolean),
    column("HasWork", sa.Boolean),
    column("RecentFiles", sa.Integer),
    column("RecentFailures", sa.Integer),
    optional("Maintains", sa.Boolean),
    sa.UniqueConstraint("Name", name="TransformationsByName"),
)

TransformationLog = table(
    "TransformationLog",
    key("LogID", serial()),
    column("TransformationID", ID),
    column("At", Utc),
    column("Author", Prose),
    column("Message", Prose),
    sa.Index("TransformationLogByTransformation", "TransformationID", "LogID"),
)

Rounds = table(
    "Rounds",
    key("TransformationID", ID),
    key("RoundKey", exact(255)),
    optional("Since", Utc),
    optional("Until", Utc),
    column("Bookmark", JsonText),
    column("Finished", sa.Boolean),
    column("Kind", WORD),
)

Actions = table(
    "Actions",
    key("TransformationID", ID),
    key("Phase", WORD),
    key("Name", NAME),
    column("Status", WORD),
    column("Message", ReasonText),
    column("Bookmark", JsonText),
    column("At", Utc),
)

PluginState = table(
    "PluginState", key("TransformationID", ID), key("StateKey", exact(KEY_BYTES)), column("Value", JsonText)
)

Inputs = table(
    "Inputs",
    key("TransformationID", ID),
    key("InputID", ID),
    column("InputHash", ID),
    column("LFN", LFN),
    column("LFNSize", sa.BigInteger),
    column("Descriptor", JsonText),
    column("Status", one_of(*InputStatus)),
    column("ErrorCount", sa.Integer),
    column("Cause", CAUSE),
    column("StorageElements", SES),
    column("Detail", Prose),
    column("Remedy", Prose),
    column("Appeared", Utc),
    column("Since", Utc),
    column("Due", Utc),
    column("Receipt", sa.Integer),  # the chunk that says how it was Processed, or 0
    optional("Checksum", sa.BigInteger),
    optional("Refused", sa.Boolean),
    optional("SHA256", DIGEST),
    optional("MD5", DIGEST),
    column("Priority", sa.BigInteger),
    column("Superseded", sa.Boolean),  # the transformation has a later input for the same file
    # The hash covers the LFN too; leading with the LFN lets one index serve look-ups by name as well.
    sa.UniqueConstraint("TransformationID", "LFN", "InputHash", name="InputsByLFN"),
    sa.Index("InputsInOrder", "TransformationID", "Status", "Cause", "StorageElements", "Priority", "Due", "InputID"),
)

Parcels = table(
    "Parcels",
    key("ParcelID", ID),
    column("TransformationID", ID),
    column("Status", one_of(*ParcelStatus)),
    column("DefinitionHash", WORD),
    column("Backend", WORD),
    column("Inputs", sa.Integer),
    column("Submissions", sa.Integer),
    column("Temporary", sa.Boolean),
    column("Since", Utc),
    optional("Stopped", Utc),
    optional("Deadline", Utc),
    column("Overdue", sa.Boolean),
    optional("RecoveryOf", ID),
    optional("Partial", sa.Boolean),
    sa.Index("ParcelsByStatus", "TransformationID", "Status", "ParcelID"),
)

DataParcels = table(
    "DataParcels", _parcel(), column("Request", BulkJson), column("Touches", BulkJson), column("PackedBy", Prose)
)

DataParcelDeltas = table(
    "DataParcelDeltas", _parcel(), key("StorageElement", NAME), *(column(name, sa.BigInteger) for name in DELTA_COLUMNS)
)

RMSIDs = table(
    "RMSIDs", _parcel(), column("RequestID", sa.BigInteger), sa.UniqueConstraint("RequestID", name="RMSIDsByRequest")
)

ParcelInputs = table("ParcelInputs", key("TransformationID", ID), key("ParcelID", ID), key("InputID", ID))

# This key is what keeps a file in one live parcel at most, across the installation.
FileClaims = table("FileClaims", key("LFN", LFN), column("TransformationID", ID), column("ParcelID", ID))

# An alarm is about a parcel or else a step. Writers hold the transformation's lock.
StandingAlarms = table(
    "StandingAlarms",
    key("TransformationID", ID),
    key("AlarmID", ID),
    optional("ParcelID", ID),
    optional("Step", exact(255)),
    column("Kind", WORD),
    column("StorageElement", NAME),
    column("Outage", sa.Boolean),
    column("Reason", ReasonText),
    column("FirstSeen", Utc),
    column("LastSeen", Utc),
    column("Count", sa.Integer),
    sa.Index("StandingAlarmsByParcel", "TransformationID", "ParcelID"),
)

StorageElements = table(
    "StorageElements",
    key("StorageElement", NAME),
    optional("ElementID", NAME),
    optional("Prefix", LFN),
    column("Witnesses", JsonText),
    column("Outage", ReasonText),
    optional("Since", Utc),
    optional("Mounts", JsonText),
    sa.UniqueConstraint("ElementID", name="StorageElementsByID"),
)

DamagedCopies = table("DamagedCopies", key("StorageElement", NAME), key("LFN", LFN), column("State", WORD))

Reviews = table("Reviews", key("ReviewID", serial()), column("LFN", LFN), column("Loss", sa.Boolean))

UnmetGoals = table(
    "UnmetGoals",
    key("LFN", LFN),
    key("TransformationID", ID),
    column("Problem", ReasonText),
    optional("Copies", sa.Integer),  # that are good
    optional("Since", Utc),
    optional("Fed", sa.Boolean),  # for its repair, since its latest loss
    sa.Index("UnmetGoalsByTransformation", "TransformationID", "LFN"),
)

Losses = table(
    "Losses",
    key("LFN", LFN),
    key("StorageElement", NAME),
    column("State", WORD),
    column("At", Utc),
    column("Logged", sa.Boolean),
    sa.Index("LossesToLog", "Logged"),
)

Scrubs = table(
    "Scrubs",
    key("StorageElement", NAME),
    column("Started", Utc),
    column("Bookmark", LFN),
    column("Size", sa.BigInteger),
    optional("Finished", Utc),
    column("Unreadable", JsonText),
    optional("Ran", Utc),
)

Cleanups = table(
    "Cleanups",
    key("StorageElement", NAME),
    key("Kind", WORD),
    key("Name", exact(KEY_BYTES)),
    column("At", Utc),
    sa.Index("CleanupsByAge", "StorageElement", "Kind", "At"),
)

Marks = table("Marks", key("Consumer", NAME), key("LFN", LFN), column("At", Utc))

Bans = table("Bans", key("StorageElement", NAME), column("Since", Utc), optional("Until", Utc), column("Author", Prose))

Samples = table(
    "Samples",
    key("TransformationID", ID),
    key("At", Utc),
    *(column(name, sa.BigInteger) for name in ("FilesFed", "BytesFed", "FilesProcessed", "BytesProcessed")),
)

SpaceSamples = table(
    "SpaceSamples",
    key("StorageElement", NAME),
    key("At", Utc),
    column("Files", sa.BigInteger),
    column("Size", sa.BigInteger),
    optional("Free", sa.BigInteger),  # as the storage reports it
    optional("Total", sa.BigInteger),
)

Receipts = table(
    "Receipts", key("TransformationID", ID), key("Part", WORD), key("Number", sa.Integer), column("Body", blob())
)

ReceiptIndex = table("ReceiptIndex", key("LFN", LFN), key("TransformationID", ID), key("Number", sa.Integer))


# The built-in catalogue, and the queue of the built-in backend.

Files = table(
    "Files",
    key("LFN", LFN),
    column("Size", sa.BigInteger),
    optional("Checksum", sa.BigInteger),
    column("Created", Utc),
    optional("SHA256", DIGEST),
    optional("MD5", DIGEST),
    optional("Modified", Utc),
    *_permissions(),
    optional("Type", WORD),  # of a link or a folder
    optional("Nanoseconds", sa.Integer),
    optional("FirstCreated", Utc),
)

# The permissions of the folders that originals were copied from.
Folders = table("Folders", key("LFN", LFN), *_permissions())

Replicas = table(
    "Replicas",
    key("LFN", LFN),
    key("StorageElement", NAME),
    column("State", WORD),
    column("Registered", Utc),
    column("Modified", Utc),
    optional("Stamp", exact(255)),
    column("Evidence", WORD),
    optional("Checked", Utc),
    optional("Place", WORD),
    optional("Found", sa.Boolean),
    optional("Location", exact(KEY_BYTES)),
    optional("Versioned", sa.Boolean),
    sa.Index("ReplicasByAge", "Registered"),
    sa.Index("ReplicasByLocation", "Location", sqlite_where=_IS_ELSEWHERE, postgresql_where=_IS_ELSEWHERE),
)

# The good copies whose place is `disk`.
UnmigratedCopies = table(
    "UnmigratedCopies",
    key("StorageElement", NAME),
    key("LFN", LFN),
    column("Size", sa.BigInteger),
    column("Since", Utc),
)

Requests = table(
    "Requests",
    key("ParcelID", ID),
    column("TransformationID", ID),
    column("Body", BulkJson),
    column("Files", sa.Integer),
    column("Size", sa.BigInteger),
    column("Queue", NAME),
    column("Failures", JsonText),
    column("Finished", sa.Boolean),
    optional("Ended", Utc),
    column("Cancelled", sa.Boolean),
    column("NotBefore", Utc),
    optional("Lease", ID),
    optional("LeaseEnds", Utc),
    column("DeadLeases", JsonText),
    optional("Notice", Prose),
    optional("DraftID", ID),
    # Where all that is left of it waits to go into a bundle: which one, and how much it has for that.
    optional("Bundle", exact(255)),
    optional("BundleFiles", sa.Integer),
    optional("BundleSize", sa.BigInteger),
    sa.Index("RequestsByTransformation", "TransformationID", "Finished", "ParcelID"),
)

LinkUsers = table(
    "LinkUsers", key("Lease", ID), column("TransformationID", ID), column("Seen", Utc), column("Links", JsonText)
)
