"""The errors that tape systems give for single files."""

import sqlalchemy as sa
from alembic import op

from parcelflow.database.types import TABLE_OPTIONS, Prose, exact

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "TapeErrors",
        sa.Column("StorageElement", exact(100), primary_key=True),
        sa.Column("LFN", exact(1000), primary_key=True),
        sa.Column("Message", Prose, nullable=False),
        **TABLE_OPTIONS,
    )
