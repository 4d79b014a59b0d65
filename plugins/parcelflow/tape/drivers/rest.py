"""A tape system behind version 1 of the WLCG Tape REST API, as dCache, EOS and StoRM offer it."""

import json
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import cached_property
from typing import Any
from urllib.parse import quote

from parcelflow.contracts.tape import Location, TapeSystem
from parcelflow.model.files import Place
from parcelflow.protocols.webdav import WebDav

_PLACES = {
    "DISK": Place.DISK,
    "TAPE": Place.TAPE,
    "DISK_AND_TAPE": Place.BOTH,
    "LOST": Place.LOST,
    "NONE": Place.DISK,  # an empty file
}
_DISCOVERY = "/.well-known/wlcg-tape-rest-api"

Entry = Mapping[str, Any]


class TapeRestApi(TapeSystem):
    counts_releases = True  # EOS does

    def __init__(self, storage: WebDav, endpoint: str | None, disk_lifetime: timedelta | None) -> None:
        self._http, self._origin, self._given_endpoint = storage._http, storage._origin, endpoint
        self._options = {"diskLifetime": f"PT{disk_lifetime.total_seconds():.0f}S"} if disk_lifetime else {}

    def locate(self, paths: Sequence[str], ticket: str = "") -> dict[str, Location]:
        # The request comes first. A recall that ends between the two calls would otherwise seem to be forgotten.
        requested = self._request(ticket) if ticket else None
        found = {}
        for entry in self._call("POST", "archiveinfo", {"paths": paths}):
            path, place = entry["path"], _PLACES.get(entry.get("locality"))
            if entry.get("error") and place in (None, Place.DISK):
                found[path] = Location(place, failure=entry["error"])
            elif place:
                found[path] = Location(place) if requested is None else _location(place, requested.get(path))
        return found

    def recall(self, paths: Sequence[str]) -> str:
        files = [{"path": path} | self._options for path in paths]
        return str(self._call("POST", "stage", {"files": files}, repeatable=False)["requestId"])

    def release(self, paths: Sequence[str], ticket: str) -> None:
        requested, name = self._request(ticket), quote(ticket, safe="")
        ours = [path for path in paths if path in requested]  # one other path would have the whole call refused
        if waiting := [path for path in ours if _is_under_way(requested[path])]:
            self._call("POST", f"stage/{name}/cancel", {"paths": waiting})
        if pinned := [path for path in ours if path in waiting or _has_arrived(requested[path])]:
            self._call("POST", f"release/{name}", {"paths": pinned}, repeatable=False)

    def _request(self, ticket: str) -> dict[str, Entry]:
        """Return a request's files by their paths. One that the server has forgotten has none."""
        try:
            return {entry["path"]: entry for entry in self._call("GET", f"stage/{quote(ticket, safe='')}")["files"]}
        except FileNotFoundError:
            return {}

    def _call(self, method: str, resource: str, body: object = None, *, repeatable: bool = True) -> Any:
        content, headers = None if body is None else json.dumps(body).encode(), {"Content-Type": "application/json"}
        reply = self._http.call(method, f"{self._endpoint}/{resource}", headers, content, repeatable=repeatable)
        return json.loads(reply.response.data or "null")

    @cached_property
    def _endpoint(self) -> str:
        return (self._given_endpoint or self._discover()).rstrip("/")

    def _discover(self) -> str:
        try:
            endpoints = self._http.call("GET", self._origin + _DISCOVERY).response.json()["endpoints"]
        except FileNotFoundError:
            endpoints = []
        for endpoint in endpoints:
            if endpoint["version"] == "v1":
                return str(endpoint["uri"])
        raise OSError(f"the server names no version 1 in {_DISCOVERY}; give the API's address as `endpoint`")


def _is_under_way(entry: Entry) -> bool:
    """A server gives either `state` or `onDisk`."""
    if "state" in entry:
        return entry["state"] in ("SUBMITTED", "STARTED")
    return not (entry.get("onDisk") or entry.get("error"))


def _has_arrived(entry: Entry) -> bool:
    return entry.get("state") == "COMPLETED" or bool(entry.get("onDisk"))


def _location(place: Place, entry: Entry | None) -> Location:
    if not entry or place.is_online:
        return Location(place, recalling=False)
    has_failed = entry.get("state") == "FAILED" or ("state" not in entry and entry.get("error"))
    return Location(place, _is_under_way(entry), (entry.get("error") or "no reason given") if has_failed else "")
