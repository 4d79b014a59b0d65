"""The built-in backend's tables. A change here needs a migration."""

from collections.abc import Sequence

import sqlalchemy as sa

from parcelflow.model.files import ReplicaState
from parcelflow.store.counter import Counter, Query
from parcelflow.store.schema import ID, LFN, NAME, WORD, column, key, metadata, optional, table
from parcelflow.store.types import BulkJson, JsonText, Utc, exact

Files = table(
    "Files", key("LFN", LFN), column("Size", sa.BigInteger), optional("Checksum", sa.BigInteger), column("Created", Utc)
)

Replicas = table(
    "Replicas",
    key("LFN", LFN),
    key("StorageElement", NAME),
    column("State", WORD),
    column("Registered", Utc),
    column("Modified", Utc),
    column("Stamp", exact(255)),
    column("Verified", sa.Boolean),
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
    sa.Index("RequestsByTransformation", "TransformationID", "Finished", "ParcelID"),
)


def _recount(se: str) -> Sequence[Query]:
    query = sa.select(Replicas.c.StorageElement, sa.func.count(), sa.func.sum(Files.c.Size))
    query = query.join_from(Replicas, Files, Replicas.c.LFN == Files.c.LFN).group_by(Replicas.c.StorageElement)
    return [query.where(Replicas.c.StorageElement == se, Replicas.c.State != ReplicaState.LOST.value)]


StorageUsage = Counter(metadata, "StorageUsage", {"StorageElement": NAME}, ["Count", "Size"], _recount)
