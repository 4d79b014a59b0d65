"""Bundles and their members, and files that are links or folders."""

import sqlalchemy as sa
from alembic import op

from parcelflow.database.types import TABLE_OPTIONS, Utc, binary16, exact

revision = "0012"
down_revision = "0011"
ID, NAME, WORD, LOCATION = binary16(), exact(100), exact(32), exact(1500)


def upgrade() -> None:
    op.add_column("Files", sa.Column("Type", WORD))
    op.add_column("Files", sa.Column("Nanoseconds", sa.Integer))
    op.add_column("Requests", sa.Column("Bundle", exact(255)))
    op.add_column("Requests", sa.Column("BundleFiles", sa.Integer))
    op.add_column("Requests", sa.Column("BundleSize", sa.BigInteger))
    op.add_column("Recalls", sa.Column("Bundle", LOCATION))
    op.create_index("RecallsByBundle", "Recalls", ["StorageElement", "Bundle"])
    op.create_table(
        "Bundles",
        sa.Column("StorageElement", NAME, primary_key=True),
        sa.Column("BundleID", ID, primary_key=True),
        sa.Column("Name", LOCATION, nullable=False),
        sa.Column("State", WORD, nullable=False),
        sa.Column("Size", sa.BigInteger, nullable=False),
        sa.Column("Checksum", sa.BigInteger),
        sa.Column("Modified", Utc),
        sa.Column("Replaces", ID),
        sa.Column("LiveFiles", sa.Integer, nullable=False),
        sa.Column("LiveSize", sa.BigInteger, nullable=False),
        sa.Column("FreedFiles", sa.Integer, nullable=False),
        sa.Column("FreedSize", sa.BigInteger, nullable=False),
        sa.Column("Flaw", WORD),
        sa.Column("Due", Utc),
        sa.Column("SetAside", Utc),
        **TABLE_OPTIONS,
    )
    op.create_index("BundlesByDue", "Bundles", ["Due"])
    op.create_index("BundlesByFlaw", "Bundles", ["Flaw"])
    op.create_table(
        "BundleMembers",
        sa.Column("StorageElement", NAME, primary_key=True),
        sa.Column("BundleID", ID, primary_key=True),
        sa.Column("Start", sa.BigInteger, primary_key=True),
        sa.Column("LFN", exact(1000), nullable=False),
        sa.Column("Version", WORD, nullable=False),
        sa.Column("Size", sa.BigInteger, nullable=False),
        sa.Column("SHA256", exact(64)),
        sa.Column("State", WORD, nullable=False),
        **TABLE_OPTIONS,
    )
    op.create_index("BundleMembersByLFN", "BundleMembers", ["LFN"])
