"""A stand-in for version 1 of the WLCG Tape REST API, in front of a WebDAV server. No real one can be installed."""

import json
import re
from urllib.parse import unquote

from tests.servers.front import Answer

_LOCALITIES = {"disk": "DISK", "tape": "TAPE", "disk+tape": "DISK_AND_TAPE", "lost": "LOST"}
_STATES = {"requests": "STARTED", "failed": "FAILED", "forgotten": "CANCELLED", None: "COMPLETED"}


class TapeRest:
    """Give it to a `Front` as its `meddle`."""

    def __init__(self, library):
        self.library, self.requests = library, {}
        self.gives_states = True  # a server may say `onDisk` instead

    def __call__(self, request, pass_on):
        if request.path == "/.well-known/wlcg-tape-rest-api":
            endpoints = [{"uri": f"http://{request.headers['Host']}/api/{v}", "version": v} for v in ("v0", "v1")]
            return as_json(200, {"sitename": "tests", "endpoints": endpoints})
        if request.method == "GET" and self.library.place(path := unquote(request.path)) == "tape":
            self.library.log("open", [path])
            return Answer(403)
        if not request.path.startswith("/api/v1/"):
            return pass_on()
        if "Authorization" not in request.headers:
            return problem(401)
        try:
            return self._answer(request.method, request.path.split("/")[3:], json.loads(request.body or "{}"))
        except ConnectionError:
            return problem(500)

    def _answer(self, method, resource, body):
        paths = [re.sub("/+", "/", path) for path in body.get("paths") or [f["path"] for f in body.get("files", ())]]
        match method, *resource:
            case "POST", "archiveinfo":
                self.library.log("state", paths)
                return as_json(200, [self._info(path) for path in reversed(paths)])
            case "POST", "stage":
                self.library.log("recall", paths)
                self.library.recall(paths)
                self.requests[ticket := f"request-{len(self.library.calls('recall'))}"] = paths
                return as_json(201, {"requestId": ticket})
            case _, _, ticket, *_ if ticket not in self.requests:
                return problem(404)
            case _, _, ticket, *_ if not set(paths) <= set(self.requests[ticket]):
                return problem(400)
            case "GET", "stage", ticket:
                files = [self._progress(path) for path in self.requests[ticket]]
                return as_json(200, {"id": ticket, "createdAt": 0, "startedAt": 0, "files": files})
            case "POST", "stage", _, "cancel":
                self.library.cancel(paths)
            case "POST", "release", _:
                self.library.log("release", paths)
                self.library.release(paths)
        return Answer(200)

    def _info(self, path):
        if not (place := self.library.place(path)):
            return {"path": path, "error": "no such file"}
        return {"path": path, "locality": _LOCALITIES[place] if self.library._on_disk(path).stat().st_size else "NONE"}

    def _progress(self, path):
        state = _STATES[self.library.recall_state(path)]
        progress = {"state": state} if self.gives_states else {"onDisk": state == "COMPLETED"}
        return {"path": path, **progress} | ({"error": "the tape is stuck"} if state == "FAILED" else {})


def as_json(status, body):
    return Answer(status, {"Content-Type": "application/json"}, json.dumps(body).encode())


def problem(status):
    return Answer(status, {"Content-Type": "application/problem+json"}, json.dumps({"status": status}).encode())
