"""The tables of recalls and polls. A change here needs a migration."""

import sqlalchemy as sa

from parcelflow.database.schema import ID, LFN, NAME, column, key, optional, table
from parcelflow.database.types import Prose, ReasonText, Utc

# A row stays from just before a file is asked for until it has been released.
Recalls = table(
    "Recalls",
    key("StorageElement", NAME),
    key("LFN", LFN),
    column("TransformationID", ID),  # of one that needs the file
    column("Size", sa.BigInteger),
    column("Since", Utc),
    optional("Asked", Utc),  # or when it came online. None: it is to be asked for
    column("Ticket", Prose),
    column("Online", sa.Boolean),
    column("Failures", sa.Integer),
)

TapeSystems = table(
    "TapeSystems",
    key("StorageElement", NAME),
    column("Polled", Utc),
    column("Bookmark", LFN),
    column("Outage", ReasonText),
    optional("Since", Utc),
)
