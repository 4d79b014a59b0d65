"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from parcelflow.database.types import TABLE_OPTIONS, JsonText, Prose, Utc, binary16, blob, exact, one_of, serial

revision = "0001"
down_revision = None

ID = binary16()


def _table(name: str, key: dict[str, Any], required: dict[str, Any], *rest: sa.schema.SchemaItem) -> None:
    keys = [sa.Column(column, kind, primary_key=True) for column, kind in key.items()]
    others = [sa.Column(column, kind, nullable=False) for column, kind in required.items()]
    op.create_table(name, *keys, *others, *rest, **TABLE_OPTIONS)


def upgrade() -> None:
    _table(
        "Actions",
        {"TransformationID": ID, "Phase": exact(32), "Name": exact(100)},
        {"Status": exact(32), "Message": Prose, "Bookmark": JsonText, "At": Utc},
    )
    _table(
        "Alarms",
        {"TransformationID": ID, "ParcelID": ID, "Kind": exact(32), "StorageElement": exact(100)},
        {"Outage": sa.Boolean, "Message": Prose, "FirstSeen": Utc, "LastSeen": Utc, "Count": sa.Integer},
    )
    _table("Bans", {"StorageElement": exact(100)}, {"Since": Utc, "Author": Prose}, sa.Column("Until", Utc))
    _table(
        "DataParcelsCounters",
        {"TransformationID": ID, "Status": exact(32), "StorageElement": exact(100)},
        {
            "LFNCountAdded": sa.BigInteger,
            "LFNSizeAdded": sa.BigInteger,
            "LFNCountFreed": sa.BigInteger,
            "LFNSizeFreed": sa.BigInteger,
        },
    )
    _table(
        "DataParcelsCountersJournal",
        {"JournalID": serial()},
        {
            "TransformationID": ID,
            "Status": exact(32),
            "StorageElement": exact(100),
            "LFNCountAdded": sa.BigInteger,
            "LFNSizeAdded": sa.BigInteger,
            "LFNCountFreed": sa.BigInteger,
            "LFNSizeFreed": sa.BigInteger,
        },
        sa.Index("DataParcelsCountersJournalByKey", "TransformationID"),
    )
    _table("Definitions", {"DefinitionHash": exact(32)}, {"Body": JsonText})
    _table("FileClaims", {"LFN": exact(1000)}, {"TransformationID": ID, "ParcelID": ID})
    _table("Files", {"LFN": exact(1000)}, {"Size": sa.BigInteger, "Created": Utc}, sa.Column("Checksum", sa.BigInteger))
    _table(
        "Holds",
        {"TransformationID": ID, "InputID": ID, "StorageElement": exact(100)},
        {"LFN": exact(1000), "Request": exact(100)},
        sa.Index("HoldsByLFN", "LFN"),
    )
    _table(
        "Inputs",
        {"TransformationID": ID, "InputID": ID},
        {
            "InputHash": ID,
            "LFN": exact(1000),
            "LFNSize": sa.BigInteger,
            "Descriptor": JsonText,
            "Status": one_of("Unassigned", "Assigned", "Processed", "Failed", "Problematic", "NotProcessed"),
            "ErrorCount": sa.Integer,
            "Cause": exact(255),
            "StorageElements": exact(1000),
            "Detail": Prose,
            "Remedy": Prose,
            "Appeared": Utc,
            "Since": Utc,
            "Due": Utc,
            "Receipt": sa.Integer,
        },
        sa.UniqueConstraint("TransformationID", "LFN", "InputHash", name="InputsByLFN"),
        sa.Index("InputsByLane", "TransformationID", "Status", "Cause", "StorageElements", "Due", "InputID"),
    )
    _table("Marks", {"Consumer": exact(100), "LFN": exact(1000)}, {"At": Utc})
    _table("ParcelInputs", {"TransformationID": ID, "ParcelID": ID, "InputID": ID}, {})
    _table(
        "Parcels",
        {"ParcelID": ID},
        {
            "TransformationID": ID,
            "Status": one_of(
                "Unassigned", "Reserved", "Assigned", "Completing", "Done", "PartiallyDone", "Failed", "Cancelled"
            ),
            "DefinitionHash": exact(32),
            "Backend": exact(32),
            "Inputs": sa.Integer,
            "Submissions": sa.Integer,
            "Temporary": sa.Boolean,
            "Since": Utc,
            "Overdue": sa.Boolean,
        },
        sa.Column("Stopped", Utc),
        sa.Column("Deadline", Utc),
        sa.Column("RecoveryOf", ID),
        sa.Index("ParcelsByStatus", "TransformationID", "Status", "ParcelID"),
    )
    _table("PluginState", {"TransformationID": ID, "StateKey": exact(1500)}, {"Value": JsonText})
    _table("ReceiptIndex", {"LFN": exact(1000), "TransformationID": ID, "Number": sa.Integer}, {})
    _table("Receipts", {"TransformationID": ID, "Part": exact(32), "Number": sa.Integer}, {"Body": blob()})
    _table(
        "Replicas",
        {"LFN": exact(1000), "StorageElement": exact(100)},
        {"State": exact(32), "Registered": Utc, "Modified": Utc, "Stamp": exact(255), "Verified": sa.Boolean},
    )
    _table(
        "Requests",
        {"ParcelID": ID},
        {
            "TransformationID": ID,
            "Body": JsonText,
            "Files": sa.Integer,
            "Size": sa.BigInteger,
            "Queue": exact(100),
            "Failures": JsonText,
            "Finished": sa.Boolean,
            "Cancelled": sa.Boolean,
            "NotBefore": Utc,
            "DeadLeases": JsonText,
        },
        sa.Column("Lease", ID),
        sa.Column("LeaseEnds", Utc),
        sa.Column("Ended", Utc),
        sa.Index("RequestsByTransformation", "TransformationID", "Finished", "ParcelID"),
    )
    _table(
        "Rounds",
        {"TransformationID": ID, "RoundKey": exact(255)},
        {"Bookmark": JsonText, "Finished": sa.Boolean},
        sa.Column("Since", Utc),
        sa.Column("Until", Utc),
    )
    _table(
        "Samples",
        {"TransformationID": ID, "At": Utc},
        {
            "FilesFed": sa.BigInteger,
            "BytesFed": sa.BigInteger,
            "FilesProcessed": sa.BigInteger,
            "BytesProcessed": sa.BigInteger,
        },
    )
    _table("StagingFiles", {"TransformationID": ID, "Request": exact(100), "LFN": exact(1000)}, {})
    _table(
        "StagingRequests",
        {"TransformationID": ID, "Request": exact(100)},
        {"Files": sa.BigInteger, "Created": Utc},
        sa.Column("Expires", Utc),
        sa.Column("Released", Utc),
    )
    _table("StorageUsage", {"StorageElement": exact(100)}, {"Count": sa.BigInteger, "Size": sa.BigInteger})
    _table(
        "StorageUsageJournal",
        {"JournalID": serial()},
        {"StorageElement": exact(100), "Count": sa.BigInteger, "Size": sa.BigInteger},
        sa.Index("StorageUsageJournalByKey", "StorageElement"),
    )
    _table("TemporaryCopies", {"LFN": exact(1000), "StorageElement": exact(100)}, {})
    _table(
        "TransformationCounters",
        {
            "TransformationID": ID,
            "Entity": exact(32),
            "Status": exact(32),
            "Cause": exact(255),
            "StorageElements": exact(1000),
        },
        {"Count": sa.BigInteger, "Size": sa.BigInteger},
    )
    _table(
        "TransformationCountersJournal",
        {"JournalID": serial()},
        {
            "TransformationID": ID,
            "Entity": exact(32),
            "Status": exact(32),
            "Cause": exact(255),
            "StorageElements": exact(1000),
            "Count": sa.BigInteger,
            "Size": sa.BigInteger,
        },
        sa.Index("TransformationCountersJournalByKey", "TransformationID"),
    )
    _table(
        "TransformationLog",
        {"LogID": serial()},
        {"TransformationID": ID, "At": Utc, "Author": Prose, "Message": Prose},
        sa.Index("TransformationLogByTransformation", "TransformationID", "LogID"),
    )
    _table(
        "Transformations",
        {"TransformationID": ID},
        {
            "Name": exact(100),
            "Status": exact(32),
            "Note": Prose,
            "Since": Utc,
            "DefinitionHash": exact(32),
            "DependsOn": JsonText,
            "FeederStatus": exact(32),
            "Bookmark": JsonText,
            "Flush": sa.Boolean,
            "Stirred": sa.Boolean,
            "RecentFiles": sa.Integer,
            "RecentFailures": sa.Integer,
        },
        sa.Column("FedAt", Utc),
        sa.UniqueConstraint("Name", name="TransformationsByName"),
    )
    _table(
        "DataParcelDeltas",
        {"ParcelID": ID, "StorageElement": exact(100)},
        {
            "LFNCountAdded": sa.BigInteger,
            "LFNSizeAdded": sa.BigInteger,
            "LFNCountFreed": sa.BigInteger,
            "LFNSizeFreed": sa.BigInteger,
        },
        sa.ForeignKeyConstraint(["ParcelID"], ["Parcels.ParcelID"], ondelete="CASCADE"),
    )
    _table(
        "DataParcels",
        {"ParcelID": ID},
        {"Request": JsonText, "Touches": JsonText, "PackedBy": Prose},
        sa.ForeignKeyConstraint(["ParcelID"], ["Parcels.ParcelID"], ondelete="CASCADE"),
    )
    _table(
        "RMSIDs",
        {"ParcelID": ID},
        {"RequestID": sa.BigInteger},
        sa.ForeignKeyConstraint(["ParcelID"], ["Parcels.ParcelID"], ondelete="CASCADE"),
        sa.UniqueConstraint("RequestID", name="RMSIDsByRequest"),
    )
