"""The workers on each link, a request's notice for a person, and the id in the names of its drafts."""

import sqlalchemy as sa
from alembic import op

from parcelflow.database.types import TABLE_OPTIONS, JsonText, Prose, Utc, binary16

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("Requests", sa.Column("Notice", Prose))
    op.add_column("Requests", sa.Column("DraftID", binary16()))
    op.create_table(
        "LinkUsers",
        sa.Column("Lease", binary16(), primary_key=True),
        sa.Column("TransformationID", binary16(), nullable=False),
        sa.Column("Seen", Utc, nullable=False),
        sa.Column("Links", JsonText, nullable=False),
        **TABLE_OPTIONS,
    )
