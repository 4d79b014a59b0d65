"""What the core needs from whatever keeps staged copies in place. `parcelflow.staging.queries` provides it."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Protocol

import sqlalchemy as sa

from parcelflow.contracts.packer import DataParcel
from parcelflow.database.tx import Tx
from parcelflow.model.clock import Id
from parcelflow.model.files import Copy
from parcelflow.model.records import StagingRequest


class Holds(Protocol):
    TABLES: Sequence[sa.Table]
    """Their rows are deleted together with their transformation's."""

    def note_packed(self, tx: Tx, tid: Id, parcels: Sequence[DataParcel]) -> None: ...

    def note_settled(self, tx: Tx, temporary: Collection[Copy], lasting: Collection[Copy]) -> None: ...

    def requests(self, tx: Tx, tid: Id) -> list[StagingRequest]: ...

    def files(self, tx: Tx, tid: Id, name: str, after: str) -> list[str]: ...

    def live_holds(self, tx: Tx, lfns: Collection[str], now: datetime) -> dict[Copy, str]: ...

    def temporary(self, tx: Tx, lfns: Collection[str]) -> set[Copy]: ...
