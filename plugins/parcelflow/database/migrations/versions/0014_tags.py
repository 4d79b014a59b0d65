"""Tags, and finding a copy by its name on storage."""

import sqlalchemy as sa
from alembic import op

from parcelflow.database.types import TABLE_OPTIONS, Utc, exact

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.create_table(
        "Tags",
        sa.Column("Path", exact(1001), primary_key=True),
        sa.Column("Name", exact(64), primary_key=True),
        sa.Column("OnFolder", sa.Integer, nullable=False),
        sa.Column("Number", sa.Double),
        sa.Column("Value", exact(255), nullable=False),
        sqlite_with_rowid=False,
        **TABLE_OPTIONS,
    )
    op.create_index("TagsByValue", "Tags", ["Name", "OnFolder", "Number", "Value"])
    op.create_table(
        "TaggedFiles",
        sa.Column("LFN", exact(1000), primary_key=True),
        sa.Column("At", Utc, nullable=False),
        **TABLE_OPTIONS,
    )
    op.create_index("TaggedFilesByAge", "TaggedFiles", ["At"])
    has_one = sa.text('"Location" IS NOT NULL')
    op.create_index("ReplicasByLocation", "Replicas", ["Location"], sqlite_where=has_one, postgresql_where=has_one)
