"""Drop what revision 0009 has replaced."""

from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.drop_column("Rounds", "ByPolicy")
