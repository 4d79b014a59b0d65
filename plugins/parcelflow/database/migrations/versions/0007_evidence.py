"""The evidence for each copy, SHA-256 and permissions, priorities of inputs, and one table of alarms.

The rows are changed last, and so commit together with the new revision. The next revision drops what this replaces.
"""

import json
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from alembic import op

from parcelflow.database.types import TABLE_OPTIONS, JsonText, Prose, Utc, binary16, exact
from parcelflow.model import clock

revision = "0007"
down_revision = "0006"

ID, LFN, NAME, WORD, DIGEST = binary16(), exact(1000), exact(100), exact(32), exact(64)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_TURN = datetime(7000, 1, 1, tzinfo=UTC)  # the due dates from here on stood for turns
_BY_POLICY = "maintain:"  # began the key of a round that no person had started
_COARSEST_CLOCK = timedelta(seconds=2)


def upgrade() -> None:
    _change_tables()
    connection = op.get_bind()
    transformations = _rows("Transformations", Stirred=sa.Boolean, HasWork=sa.Boolean)
    connection.execute(transformations.update().values(HasWork=transformations.c.Stirred))
    _name_evidence(connection)
    _reopen_corrupt_copies(connection)
    _give_priorities(connection)
    _mark_rounds_of_policies(connection)
    _merge_alarms(connection)


def _change_tables() -> None:
    def permissions() -> list[sa.Column[Any]]:
        return [sa.Column("Mode", sa.Integer), sa.Column("OwnerID", sa.BigInteger), sa.Column("GroupID", sa.BigInteger)]

    def digests() -> list[sa.Column[Any]]:
        return [sa.Column("SHA256", DIGEST), sa.Column("MD5", DIGEST)]

    with op.batch_alter_table("Replicas") as replicas:
        replicas.alter_column("Stamp", existing_type=exact(255), nullable=True)
    added: dict[str, list[sa.Column[Any]]] = {
        "Transformations": [sa.Column("HasWork", sa.Boolean, nullable=False, server_default=sa.false())],
        "Rounds": [sa.Column("ByPolicy", sa.Boolean, nullable=False, server_default=sa.false())],
        "Inputs": [*digests(), sa.Column("Priority", sa.BigInteger, nullable=False, server_default="0")],
        "StorageElements": [sa.Column("Mounts", JsonText)],
        "Files": [*digests(), sa.Column("Modified", Utc), *permissions()],
        "Replicas": [
            sa.Column("Evidence", WORD, nullable=False, server_default="seen"),
            sa.Column("Checked", Utc),
            sa.Column("Location", exact(1500)),
        ],
    }
    for table, columns in added.items():
        for column in columns:
            op.add_column(table, column)
    order = ["TransformationID", "Status", "Cause", "StorageElements", "Priority", "Due", "InputID"]
    op.create_index("InputsInOrder", "Inputs", order)
    op.create_table("Folders", sa.Column("LFN", LFN, primary_key=True), *permissions(), **TABLE_OPTIONS)
    op.create_table(
        "StandingAlarms",
        sa.Column("TransformationID", ID, primary_key=True),
        sa.Column("AlarmID", ID, primary_key=True),
        sa.Column("ParcelID", ID),
        sa.Column("Step", exact(255)),
        sa.Column("Kind", WORD, nullable=False),
        sa.Column("StorageElement", NAME, nullable=False),
        sa.Column("Outage", sa.Boolean, nullable=False),
        sa.Column("Reason", Prose, nullable=False),
        sa.Column("FirstSeen", Utc, nullable=False),
        sa.Column("LastSeen", Utc, nullable=False),
        sa.Column("Count", sa.Integer, nullable=False),
        **TABLE_OPTIONS,
    )
    op.create_index("StandingAlarmsByParcel", "StandingAlarms", ["TransformationID", "ParcelID"])


def _rows(table: str, **columns: Any) -> sa.TableClause:
    return sa.table(table, *(sa.column(name, kind) for name, kind in columns.items()))


def _replicas() -> sa.TableClause:
    keys = {"LFN": LFN, "StorageElement": NAME, "State": WORD, "Stamp": exact(255), "Evidence": WORD}
    return _rows("Replicas", **keys, Verified=sa.Boolean, Registered=Utc, Modified=Utc, Checked=Utc)


def _name_evidence(connection: sa.Connection) -> None:
    """Nothing says when a copy was last read, so its evidence dates from when it was registered."""
    replicas = _replicas()
    r, update = replicas.c, replicas.update()
    connection.execute(update.where(r.Stamp == "").values(Stamp=None, Evidence="listed"))
    connection.execute(update.where(r.Stamp.is_not(None)).values(Checked=r.Registered))
    connection.execute(update.where(r.Verified, r.Stamp.is_not(None)).values(Evidence="verified"))
    connection.execute(update.where(r.Verified, r.State == "Corrupt").values(Evidence="rejected"))
    for se, unreadable in connection.execute(
        sa.select(_rows("Scrubs", StorageElement=NAME, Unreadable=JsonText))
    ).all():
        failed = r.StorageElement == se, r.LFN.in_(unreadable), r.Evidence == "verified"
        connection.execute(update.where(*failed).values(Evidence="failed"))


def _reopen_corrupt_copies(connection: sa.Connection) -> None:
    """An edited copy was called corrupt too. So one without the file's own date now waits for a person."""
    replicas, files = _replicas(), _rows("Files", LFN=LFN, Created=Utc)
    r = replicas.c
    query = sa.select(r.LFN, r.StorageElement, r.Modified, files.c.Created).join_from(
        replicas, files, r.LFN == files.c.LFN
    )
    for lfn, se, modified, created in connection.execute(query.where(r.State == "Corrupt", r.Evidence == "seen")).all():
        if abs(modified - created) <= _COARSEST_CLOCK:
            connection.execute(replicas.update().where(lfn == r.LFN, r.StorageElement == se).values(Evidence="failed"))
            continue
        for table in (replicas, _rows("DamagedCopies", LFN=LFN, StorageElement=NAME, State=WORD)):
            chosen = lfn == table.c.LFN, table.c.StorageElement == se
            connection.execute(table.update().where(*chosen).values(State="Conflicting"))


def _inputs() -> sa.TableClause:
    keys = {"TransformationID": ID, "InputID": ID, "Status": sa.Text, "Cause": exact(255)}
    return _rows("Inputs", **keys, Descriptor=sa.Text, Due=Utc, Priority=sa.BigInteger)


def _update_inputs(connection: sa.Connection, rows: list[dict[str, Any]]) -> None:
    inputs = _inputs()
    chosen = inputs.c.TransformationID == sa.bindparam("tid"), inputs.c.InputID == sa.bindparam("id")
    if rows:
        connection.execute(inputs.update().where(*chosen), rows)


def _give_priorities(connection: sa.Connection) -> None:
    inputs = _inputs()
    i = inputs.c
    connection.execute(inputs.update().where(i.Cause == "LAST_COPY_FIRST").values(Priority=-1))
    turns = connection.execute(sa.select(i.TransformationID, i.InputID, i.Due).where(i.Due >= _FIRST_TURN))
    rows = [
        {"tid": tid, "id": id_, "Due": _EPOCH, "Priority": max((due - _FIRST_TURN) // timedelta(microseconds=1), 1)}
        for tid, id_, due in turns
    ]
    _update_inputs(connection, rows)


def _mark_rounds_of_policies(connection: sa.Connection) -> None:
    rounds = _rows("Rounds", RoundKey=exact(255), ByPolicy=sa.Boolean)
    for key in connection.execute(sa.select(rounds.c.RoundKey)).scalars().all():
        if key.startswith(_BY_POLICY):
            connection.execute(rounds.update().where(rounds.c.RoundKey == key).values(ByPolicy=True))
    i = _inputs().c
    query = sa.select(i.TransformationID, i.InputID, i.Descriptor).where(
        i.Descriptor.contains(f'"round":"{_BY_POLICY}')
    )
    rows = [
        {"tid": tid, "id": id_, "Descriptor": _canonical(json.loads(text) | {"by_policy": True})}
        for tid, id_, text in connection.execute(query)
    ]
    _update_inputs(connection, rows)


def _canonical(descriptor: object) -> str:
    return json.dumps(descriptor, sort_keys=True, separators=(",", ":"))


def _merge_alarms(connection: sa.Connection) -> None:
    common = {"TransformationID": ID, "ParcelID": ID, "Kind": WORD, "StorageElement": NAME, "Outage": sa.Boolean}
    common |= {"FirstSeen": Utc, "LastSeen": Utc, "Count": sa.Integer}
    of_parcels = _rows("Alarms", **common, Message=sa.Text)
    of_steps = _rows(
        "StepAlarms", TransformationID=ID, Step=exact(255), Number=sa.Integer, Reason=sa.Text, FirstSeen=Utc
    )
    rows: list[dict[str, Any]] = [
        {name: row[name] for name in common} | {"Step": None, "Reason": row["Message"]}
        for row in connection.execute(sa.select(of_parcels)).mappings()
    ]
    for tid, step, number, reason, seen in connection.execute(sa.select(of_steps).order_by(of_steps.c.Number)):
        values = tid, None, "finding" if number else "failure", "", False, seen, seen, 1
        rows.append({**dict(zip(common, values, strict=True)), "Step": step, "Reason": reason})
    if rows:
        merged = _rows("StandingAlarms", **common, AlarmID=ID, Step=exact(255), Reason=sa.Text)
        ids = clock.new_ids(len(rows))
        connection.execute(merged.insert(), [row | {"AlarmID": id_} for row, id_ in zip(rows, ids, strict=True)])
