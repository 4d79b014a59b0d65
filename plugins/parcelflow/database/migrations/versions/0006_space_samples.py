"""Each storage element's space over time."""

import sqlalchemy as sa
from alembic import op

from parcelflow.database.types import TABLE_OPTIONS, Utc, exact

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "SpaceSamples",
        sa.Column("StorageElement", exact(100), primary_key=True),
        sa.Column("At", Utc, primary_key=True),
        sa.Column("Files", sa.BigInteger, nullable=False),
        sa.Column("Size", sa.BigInteger, nullable=False),
        sa.Column("Free", sa.BigInteger),
        sa.Column("Total", sa.BigInteger),
        **TABLE_OPTIONS,
    )
