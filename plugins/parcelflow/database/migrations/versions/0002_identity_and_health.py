"""The ids of storage elements, damaged copies, the alarms of steps, and what a retry checks again.

MySQL commits each change of the schema by itself, and `env.py` passes over those that a killed upgrade has made.
The rows are changed last, and so commit together with the new revision.
"""

from collections import defaultdict
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

from parcelflow.database.types import TABLE_OPTIONS, JsonText, Prose, Utc, binary16, exact, serial

revision = "0002"
down_revision = "0001"

ID, NAME, LFN, WORD = binary16(), exact(100), exact(1000), exact(32)


def _table(name: str, key: dict[str, Any], required: dict[str, Any], *rest: sa.schema.SchemaItem) -> None:
    keys = [sa.Column(column, kind, primary_key=True) for column, kind in key.items()]
    others = [sa.Column(column, kind, nullable=False) for column, kind in required.items()]
    op.create_table(name, *keys, *others, *rest, **TABLE_OPTIONS)


def _existing(name: str, **columns: Any) -> sa.TableClause:
    return sa.table(name, *(sa.column(column, kind) for column, kind in columns.items()))


def upgrade() -> None:
    op.add_column("Inputs", sa.Column("Checksum", sa.BigInteger))
    op.add_column("Inputs", sa.Column("Refused", sa.Boolean))
    op.add_column("Parcels", sa.Column("Partial", sa.Boolean))
    _table(
        "StepAlarms",
        {"TransformationID": ID, "Step": exact(255), "Number": sa.Integer},
        {"Reason": Prose, "FirstSeen": Utc},
    )
    _table(
        "StorageElements",
        {"StorageElement": NAME},
        {"Witnesses": JsonText, "Outage": Prose},
        sa.Column("ElementID", NAME),
        sa.Column("Prefix", LFN),
        sa.Column("Since", Utc),
        sa.UniqueConstraint("ElementID", name="StorageElementsByID"),
    )
    _table("DamagedCopies", {"StorageElement": NAME, "LFN": LFN}, {"State": WORD})
    _table("Reviews", {"ReviewID": serial()}, {"LFN": LFN, "Loss": sa.Boolean})
    _table("UnmetGoals", {"LFN": LFN, "TransformationID": ID}, {"Problem": Prose})
    _table("Cleanups", {"StorageElement": NAME, "Kind": WORD, "Name": exact(1500)}, {"At": Utc})
    op.create_index("CleanupsByAge", "Cleanups", ["StorageElement", "Kind", "At"])
    _list_damaged_copies()
    _mark_refused_inputs()
    _count_rounds()


def _list_damaged_copies() -> None:
    """List the damaged copies.

    Revision 0001 called any file corrupt that differed from the first one seen, even the only whole copy.

    A corrupt copy may now be set aside, so those become conflicts for a person.
    """
    replicas = _existing("Replicas", StorageElement=NAME, LFN=LFN, State=WORD)
    op.execute(replicas.update().where(replicas.c.State == "Corrupt").values(State="Conflicting"))
    damaged = sa.select(replicas).where(replicas.c.State.in_(["Conflicting", "Lost"]))
    listed = _existing("DamagedCopies", StorageElement=NAME, LFN=LFN, State=WORD)
    op.execute(listed.insert().from_select(list(listed.c), damaged))
    reviews = _existing("Reviews", LFN=LFN, Loss=sa.Boolean)
    op.execute(reviews.insert().from_select(list(reviews.c), sa.select(listed.c.LFN, sa.true())))


def _mark_refused_inputs() -> None:
    """Mark the inputs that a feeder refused. In revision 0001, only the wording of their remedy shows it."""
    inputs = _existing("Inputs", Status=sa.Text, Remedy=sa.Text, Refused=sa.Boolean)
    refused = (inputs.c.Status == "Problematic", inputs.c.Remedy.like("%; skip this input"))
    op.execute(inputs.update().where(*refused).values(Refused=True))


def _count_rounds() -> None:
    connection, tallies = op.get_bind(), defaultdict[bytes, Any](lambda: {"fed": [0, 0], "restored": {}})
    i = _existing(
        "Inputs", TransformationID=ID, InputID=ID, Status=sa.Text, LFNSize=sa.BigInteger, Descriptor=sa.Text
    ).c
    in_round = i.Descriptor.like('%"round":%')
    query = sa.select(i.TransformationID, i.Status, sa.func.count(), sa.func.sum(i.LFNSize)).where(in_round)
    for tid, status, files, size in connection.execute(query.group_by(i.TransformationID, i.Status)):
        tally = tallies[bytes(tid)]
        tally["fed"] = [tally["fed"][0] + files, tally["fed"][1] + int(size)]
        if status == "Processed":
            tally["processed"] = [files, int(size)]

    p = _existing("Parcels", ParcelID=ID, TransformationID=ID, Status=sa.Text, Since=Utc).c
    link = _existing("ParcelInputs", TransformationID=ID, ParcelID=ID, InputID=ID).c
    d = _existing(
        "DataParcelDeltas", ParcelID=ID, StorageElement=NAME, LFNCountAdded=sa.BigInteger, LFNSizeAdded=sa.BigInteger
    ).c
    of_rounds = sa.select(link.ParcelID).where(
        link.TransformationID == i.TransformationID, link.InputID == i.InputID, in_round
    )
    added = sa.select(p.TransformationID, p.Since, d.StorageElement, d.LFNCountAdded, d.LFNSizeAdded)
    added = added.where(p.ParcelID == d.ParcelID, p.Status == "Done", d.LFNCountAdded > 0, p.ParcelID.in_(of_rounds))
    moment: datetime
    for tid, moment, se, files, size in connection.execute(added):
        day = tallies[bytes(tid)]["restored"].setdefault(moment.date().isoformat(), {})
        day[se] = [sum(pair) for pair in zip(day.get(se, (0, 0)), (files, size), strict=True)]

    state = _existing("PluginState", TransformationID=ID, StateKey=exact(1500), Value=JsonText)
    for tid, tally in tallies.items():
        connection.execute(state.insert().values(TransformationID=tid, StateKey="parcelflow:rounds", Value=tally))
