"""Each copy's place at a tape system, the copies that wait for migration, and the recalls."""

import sqlalchemy as sa
from alembic import op

from parcelflow.database.types import TABLE_OPTIONS, Prose, ReasonText, Utc, binary16, exact

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("Replicas", sa.Column("Place", exact(32)))
    op.create_table(
        "UnmigratedCopies",
        sa.Column("StorageElement", exact(100), primary_key=True),
        sa.Column("LFN", exact(1000), primary_key=True),
        sa.Column("Size", sa.BigInteger, nullable=False),
        sa.Column("Since", Utc, nullable=False),
        **TABLE_OPTIONS,
    )
    op.create_table(
        "Recalls",
        sa.Column("StorageElement", exact(100), primary_key=True),
        sa.Column("LFN", exact(1000), primary_key=True),
        sa.Column("TransformationID", binary16(), nullable=False),
        sa.Column("Size", sa.BigInteger, nullable=False),
        sa.Column("Since", Utc, nullable=False),
        sa.Column("Asked", Utc),
        sa.Column("Ticket", Prose, nullable=False),
        sa.Column("Online", sa.Boolean, nullable=False),
        sa.Column("Failures", sa.Integer, nullable=False),
        **TABLE_OPTIONS,
    )
    op.create_table(
        "TapeSystems",
        sa.Column("StorageElement", exact(100), primary_key=True),
        sa.Column("Polled", Utc, nullable=False),
        sa.Column("Bookmark", exact(1000), nullable=False),
        sa.Column("Outage", ReasonText, nullable=False),
        sa.Column("Since", Utc),
        **TABLE_OPTIONS,
    )
