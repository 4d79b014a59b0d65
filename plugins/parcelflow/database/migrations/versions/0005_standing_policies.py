"""What maintaining, scrubbing, watermarks and cheap watching keep."""

import sqlalchemy as sa
from alembic import op

from parcelflow.database.types import TABLE_OPTIONS, JsonText, Utc, exact

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("Transformations", sa.Column("Maintains", sa.Boolean))
    op.add_column("UnmetGoals", sa.Column("Copies", sa.Integer))
    op.add_column("UnmetGoals", sa.Column("Since", Utc))
    op.add_column("UnmetGoals", sa.Column("Fed", sa.Boolean))
    op.add_column("Replicas", sa.Column("Found", sa.Boolean))
    op.create_index("ReplicasByAge", "Replicas", ["Registered"])
    op.create_table(
        "Losses",
        sa.Column("LFN", exact(1000), primary_key=True),
        sa.Column("StorageElement", exact(100), primary_key=True),
        sa.Column("State", exact(32), nullable=False),
        sa.Column("At", Utc, nullable=False),
        sa.Column("Logged", sa.Boolean, nullable=False),
        **TABLE_OPTIONS,
    )
    op.create_index("LossesToLog", "Losses", ["Logged"])
    op.create_table(
        "Scrubs",
        sa.Column("StorageElement", exact(100), primary_key=True),
        sa.Column("Started", Utc, nullable=False),
        sa.Column("Bookmark", exact(1000), nullable=False),
        sa.Column("Size", sa.BigInteger, nullable=False),
        sa.Column("Finished", Utc),
        sa.Column("Unreadable", JsonText, nullable=False),
        **TABLE_OPTIONS,
    )
