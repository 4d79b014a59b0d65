"""The storage elements as one batch of work may use them."""

import threading
from collections import defaultdict

from parcelflow.core.identity import Identities
from parcelflow.database import bans
from parcelflow.model.elements import Access, why_closed
from parcelflow.model.errors import StorageError
from parcelflow.protocols.base import Storage


class CheckedStorages:
    """Gives out a storage element only if it is not banned and answers as itself. Each is asked at its first use."""

    def __init__(self, identities: Identities) -> None:
        self.elements = identities.storages.elements
        self._identities = identities
        self._bans = identities.db.read(bans.current)
        self._outages: dict[str, StorageError | None] = {}
        self._asking: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def allows(self, se: str, access: Access | None = None) -> bool:
        return not why_closed(se, access, self.elements, self._bans)

    def __getitem__(self, se: str) -> Storage:
        if se not in self._outages:
            with self._asking[se]:
                if se not in self._outages:
                    self._outages[se] = self._ask(se)
        if outage := self._outages[se]:
            raise StorageError(se, outage.reason, outage=True)
        return self._identities.storages[se]

    def ask_again(self) -> dict[str, StorageError]:
        """Check the storage elements that were used, and return those that no longer answer as themselves."""
        answers = {se: self._ask(se) for se, outage in list(self._outages.items()) if not outage}
        self._outages |= answers
        return {se: outage for se, outage in answers.items() if outage}

    def _ask(self, se: str) -> StorageError | None:
        if reason := why_closed(se, None, self.elements, self._bans):
            return StorageError(se, reason, outage=True)
        try:
            self._identities.confirm(se)
        except StorageError as error:
            return error
        return None
