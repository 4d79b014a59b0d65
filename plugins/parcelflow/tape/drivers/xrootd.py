"""A tape system behind XRootD's `prepare` request, as EOS and CTA offer it."""

import errno
import json
from collections.abc import Mapping, Sequence
from typing import Any

from XRootD.client.flags import PrepareFlags, QueryCode

from parcelflow.contracts.tape import Location, TapeSystem
from parcelflow.model.files import Place
from parcelflow.protocols.xrootd import XRootD

_PLACES = {(True, False): Place.DISK, (False, True): Place.TAPE, (True, True): Place.BOTH}
"""By whether a file is online, and whether it is on tape. One that is neither may be lost, or only out of reach."""
_MOST_BYTES = 1 << 20
"""Each path carries the token, and a server drops a connection that sends a request of over 2 MiB."""
_NO_TICKET = "none"  # a query must name a request, though it need not be a real one


class Prepare(TapeSystem):
    """It does not use the flags of `stat`: OFFLINE does not prove a tape copy, and few servers set BACKUP_EXISTS."""

    counts_releases = True  # EOS does

    def __init__(self, storage: XRootD) -> None:
        self._storage = storage

    def locate(self, paths: Sequence[str], ticket: str = "") -> dict[str, Location]:
        question = "\n".join([ticket or _NO_TICKET, *self._addresses(paths)])
        reply = self._storage._ask(self._storage._fs.query, QueryCode.PREPARE, question)
        found = {}
        for entry in json.loads(_text(reply))["responses"]:
            path, place = entry["path"].partition("?")[0], _PLACES.get((entry["online"], entry["on_tape"]))
            if entry.get("error_text") and place in (None, Place.DISK):
                found[path] = Location(place, failure=entry["error_text"])
            elif place:
                found[path] = _location(place, entry) if ticket else Location(place)
        return found

    def recall(self, paths: Sequence[str]) -> str:
        return _text(self._prepare(self._addresses(paths), PrepareFlags.STAGE))

    def release(self, paths: Sequence[str], ticket: str) -> None:
        found = self.locate(paths, ticket)
        if waiting := [path for path, location in found.items() if location.recalling]:
            self._prepare([ticket, *self._addresses(waiting)], PrepareFlags.CANCEL)
        if online := [path for path, location in found.items() if location.place is Place.BOTH]:
            self._prepare(self._addresses(online), PrepareFlags.EVICT)

    def _prepare(self, arguments: Sequence[str], flags: int) -> Any:
        return self._storage._ask(self._storage._fs.prepare, arguments, flags)

    def _addresses(self, paths: Sequence[str]) -> list[str]:
        """Leave out the names that the protocol cannot carry, so that they hold back no other."""
        addresses = [self._storage._address(path) for path in paths if "?" not in path]
        if sum(len(address.encode()) for address in addresses) > _MOST_BYTES:
            raise OSError(errno.E2BIG, "the request is too long")
        return addresses


def _text(reply: bytes) -> str:
    """A reply is a C string, and stray bytes may follow its end."""
    return reply.partition(b"\0")[0].decode()


def _location(place: Place, entry: Mapping[str, Any]) -> Location:
    recalling = bool(entry["requested"] and entry["has_reqid"])
    return Location(place, recalling, "" if recalling or place.is_online else entry["error_text"])
