"""Old versions of files, and the copies that are to become new ones."""

import sqlalchemy as sa
from alembic import op

from parcelflow.database.types import TABLE_OPTIONS, Utc, binary16, exact

revision = "0013"
down_revision = "0012"
LFN, NAME = exact(1000), exact(100)


def upgrade() -> None:
    op.add_column("Files", sa.Column("FirstCreated", Utc))
    op.add_column("Replicas", sa.Column("Versioned", sa.Boolean))
    op.create_table(
        "Versions",
        sa.Column("Name", LFN, primary_key=True),
        sa.Column("LFN", LFN, nullable=False),
        sa.Column("Until", Utc, nullable=False),
        sa.Column("TransformationID", binary16()),
        sa.Column("StorageElement", NAME),
        sa.Column("Taken", Utc, nullable=False),
        sa.Column("Superseded", Utc),
        **TABLE_OPTIONS,
    )
    op.create_index("StagingFilesByLFN", "StagingFiles", ["LFN"])
    op.create_index("VersionsByLFN", "Versions", ["LFN"])
    op.create_index("VersionsToExpire", "Versions", ["TransformationID", "Superseded"])
    op.create_index("VersionsByAge", "Versions", ["StorageElement", "Taken"])
    op.create_table(
        "ChangedCopies",
        sa.Column("StorageElement", NAME, primary_key=True),
        sa.Column("LFN", LFN, primary_key=True),
        sa.Column("Since", Utc, nullable=False),
        **TABLE_OPTIONS,
    )
