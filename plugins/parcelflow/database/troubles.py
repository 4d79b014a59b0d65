"""Which transformations have any trouble on record. The others can be judged from their counters alone."""

from collections.abc import Collection

import sqlalchemy as sa

from parcelflow.database.bulk import IsIn
from parcelflow.database.schema import Alarms, Reviews, Rounds, StepAlarms, UnmetGoals
from parcelflow.database.tx import Tx
from parcelflow.model.clock import Id


def among(tx: Tx, tids: Collection[Id]) -> set[Id]:
    """Return those with an alarm, an open round or an unmet goal. A loss that is not reviewed yet may be anyone's."""
    if tx.execute(sa.select(Reviews.c.ReviewID).where(Reviews.c.Loss).limit(1)).first():
        return set(tids)
    records = {Alarms: sa.true(), StepAlarms: sa.true(), UnmetGoals: sa.true(), Rounds: ~Rounds.c.Finished}
    queries = (
        sa.select(table.c.TransformationID).where(IsIn(table.c.TransformationID, tids), condition).distinct()
        for table, condition in records.items()
    )
    return {tid for query in queries for tid in tx.execute(query).scalars()}
