"""Drop what revision 0007 has replaced."""

from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.drop_table("Alarms")
    op.drop_table("StepAlarms")
    op.drop_index("InputsByLane", "Inputs")
    op.drop_column("Replicas", "Verified")
    op.drop_column("Transformations", "Stirred")
