"""Inputs that a later one has superseded, kinds of rounds, and when each scrub last ran.

The rows are changed last, and so commit together with the new revision. The next revision drops what this replaces.
"""

from collections import Counter
from itertools import pairwise

import sqlalchemy as sa
from alembic import op

from parcelflow.database.types import Utc, binary16, exact

revision = "0009"
down_revision = "0008"

ID, LFN, WORD = binary16(), exact(1000), exact(32)

_PAGE = 2000

_inputs = sa.table(
    "Inputs",
    sa.column("TransformationID", ID),
    sa.column("InputID", ID),
    sa.column("LFN", LFN),
    sa.column("LFNSize", sa.BigInteger),
    sa.column("Status", sa.String),
    sa.column("Superseded", sa.Boolean),
)
_journal = sa.table(
    "TransformationCountersJournal",
    sa.column("TransformationID", ID),
    *(sa.column(name, WORD) for name in ("Entity", "Status", "Cause", "StorageElements")),
    sa.column("Count", sa.BigInteger),
    sa.column("Size", sa.BigInteger),
)


def upgrade() -> None:
    op.add_column("Inputs", sa.Column("Superseded", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("Rounds", sa.Column("Kind", WORD, nullable=False, server_default="Check"))
    op.add_column("Scrubs", sa.Column("Ran", Utc))
    op.create_index("UnmetGoalsByTransformation", "UnmetGoals", ["TransformationID", "LFN"])
    op.create_index("HoldsByRequest", "Holds", ["TransformationID", "Request", "LFN"])
    connection = op.get_bind()
    rounds = sa.table("Rounds", sa.column("ByPolicy", sa.Boolean), sa.column("Kind", WORD))
    connection.execute(rounds.update().where(rounds.c.ByPolicy).values(Kind="Goals"))
    transformations = sa.table("Transformations", sa.column("TransformationID", ID))
    for tid in connection.scalars(sa.select(transformations.c.TransformationID)).all():
        _mark_superseded(connection, tid)


def _mark_superseded(connection: sa.Connection, tid: bytes) -> None:
    i, files, sizes, after = _inputs.c, Counter[str](), Counter[str](), ""
    own = i.TransformationID == tid
    repeated = sa.select(i.LFN).where(own).group_by(i.LFN).having(sa.func.count() > 1).order_by(i.LFN).limit(_PAGE)
    while lfns := connection.scalars(repeated.where(after < i.LFN)).all():
        query = sa.select(i.LFN, i.InputID, i.Status, i.LFNSize).where(own, i.LFN.in_(lfns)).order_by(i.LFN, i.InputID)
        earlier = [row for row, following in pairwise(connection.execute(query)) if row.LFN == following.LFN]
        update = _inputs.update().where(own, i.InputID == sa.bindparam("id", type_=ID)).values(Superseded=True)
        connection.execute(update, [{"id": row.InputID} for row in earlier])
        for row in earlier:
            files[row.Status] += 1
            sizes[row.Status] += row.LFNSize
        after = lfns[-1]
    for status, count in files.items():
        connection.execute(_journal.insert().values((tid, "Superseded", status, "", "", count, sizes[status])))
