"""The tables of staging. A change here needs a migration."""

import sqlalchemy as sa

from parcelflow.database.schema import ID, LFN, NAME, column, key, optional, table
from parcelflow.database.types import Utc

StagingRequests = table(
    "StagingRequests",
    key("TransformationID", ID),
    key("Request", NAME),
    column("Files", sa.BigInteger),
    column("Created", Utc),
    optional("Expires", Utc),
    optional("Released", Utc),
)

StagingFiles = table("StagingFiles", key("TransformationID", ID), key("Request", NAME), key("LFN", LFN))

Holds = table(
    "Holds",
    key("TransformationID", ID),
    key("InputID", ID),
    key("StorageElement", NAME),
    column("LFN", LFN),
    column("Request", NAME),
    sa.Index("HoldsByLFN", "LFN"),
)

TemporaryCopies = table("TemporaryCopies", key("LFN", LFN), key("StorageElement", NAME))
