"""Fronts that play the habits of dCache, EOS and Amazon's S3 before servers that we can run.

None of the three can be installed here. Each habit names the source or the manual that shows it.
"""

import hashlib
import re
import uuid
import zlib
from collections import Counter
from contextlib import ExitStack, contextmanager
from urllib.parse import parse_qs, unquote, urlsplit

from tests.servers.front import Answer, Front
from tests.servers.tape_rest import TapeRest, as_json, problem


class _Door:
    """A name server that sends reads and writes on to a disk server, with a key in place of the credentials."""

    def __init__(self, webdav):
        self.webdav, self.keys, self.api = webdav, {}, None
        self.door, self.pool = Front(webdav.port, self._at_door, self._early), Front(webdav.port, self._at_pool)

    @contextmanager
    def running(self):
        with ExitStack() as stack:
            stack.enter_context(self.pool.running())
            server = self.webdav.through(stack.enter_context(self.door.running()))
            server.habits = self
            yield server

    def _at_door(self, request, pass_on):
        answer = self.api(request, lambda: self._serve(request, pass_on)) if self.api else self._serve(request, pass_on)
        return answer and self._signed(answer, is_door=True)

    def _serve(self, request, pass_on):
        if self._is_redirected(request):
            return self._to_pool(request)
        answer, file = pass_on(), self.webdav.folder / (path := unquote(request.path)).lstrip("/")
        if self.api and self.api.library.place(path) == "tape":  # the checksum dates from the write
            file = self.api.library._at("tape", path)
        if request.method == "HEAD" and "Want-Digest" in request.headers and file.is_file():
            answer.headers["Digest"] = f"adler32={zlib.adler32(file.read_bytes()):08x}"
        return answer

    def _early(self, request):
        return self._signed(self._to_pool(request), is_door=True)

    def _to_pool(self, request):
        self.keys[key := uuid.uuid4().hex] = request.headers.get("Authorization", "")
        status = 307 if request.method == "PUT" else 302
        return Answer(status, {"Location": f"http://localhost:{self.pool.port}{request.path}?key={key}"})

    def _at_pool(self, request, pass_on):
        path, _, key = request.path.partition("?key=")
        if key not in self.keys or "Authorization" in request.headers:
            return Answer(400)
        headers = request.headers | {"Authorization": self.keys.pop(key)}
        return self._signed(pass_on(request._replace(path=path, headers=headers)), is_door=False)


class DCache(_Door):
    """Its door takes a PUT itself unless that expects a 100 (the User Guide's WebDAV chapter, "Redirection")."""

    def _is_redirected(self, request):
        return request.method == "GET"

    def _signed(self, answer, is_door):
        return answer._replace(headers=answer.headers | {"Server": "dCache/10.2"})


class DCacheTape(TapeRest):
    """It takes 500 paths a request (`bulk.limits.max.targets-per-flat-request` in bulk.properties)."""

    most_paths = 500

    def _answer(self, method, resource, body):
        if len(body.get("paths") or body.get("files", ())) > self.most_paths:
            return problem(413)
        return super()._answer(method, resource, body)


class Eos(_Door):
    """It runs inside XRootD and has its name, but encodes listings (mgm/http/webdav/PropFindResponse.cc).

    Only its name server adds `X-Eos-Mgm-Version` (mgm/http/xrdhttp/EosMgmHttpHandler.cc).
    """

    def _is_redirected(self, request):
        return request.method in ("GET", "PUT")

    def _serve(self, request, pass_on):
        answer = super()._serve(request, pass_on)
        if request.method != "PROPFIND":
            return answer
        # WsgiDAV leaves some characters as they are.
        encoded = re.sub(rb"(?<=href>)[^<]+", lambda href: re.sub(rb"[+=]", _encoded, href[0]), answer.body)
        return answer._replace(body=encoded)

    def _signed(self, answer, is_door):
        own = {"Server": "XrootD/5.8.2"} | ({"X-Eos-Mgm-Version": "5.3.9"} if is_door else {})
        return answer._replace(headers=answer.headers | own)


def _encoded(character):
    return b"%%%02X" % ord(character[0])


class EosTape(TapeRest):
    """It says `onDisk`, and counts a file's recalls and releases (`sys.retrieve.evict_counter` in common/Constants.hh).

    A failed migration shows as an error without a locality (`sys.archive.error`, in the same file).
    """

    def __init__(self, library):
        super().__init__(library)
        self.gives_states, self.pins, self.errors = False, Counter(), {}

    def _answer(self, method, resource, body):
        if resource == ["stage"]:
            self.pins.update(file["path"] for file in body["files"])
        if resource[0] == "release":
            self.pins.subtract(body["paths"])
            if not (last := [path for path in body["paths"] if self.pins[path] <= 0]):
                return as_json(200, None)
            body = {"paths": last}
        return super()._answer(method, resource, body)

    def _progress(self, path):
        is_forgotten = self.library.recall_state(path) == "forgotten"
        return {"path": "/another"} if is_forgotten else super()._progress(path)

    def _info(self, path):
        return {"path": path, "error": self.errors[path]} if path in self.errors else super()._info(path)


class Cloud:
    """What of a `Library` can be had from a front to S3. Each kind supplies `_meddle` and `finish_recalls`."""

    def __init__(self, front):
        self.front, self._is_down, front.meddle = front, False, self._meddle

    def migrate(self, _directory):
        """Do nothing, because an object is cold from the start."""

    evict = migrate

    def go_down(self):
        self._is_down = True

    def come_up(self):
        self._is_down = False

    def calls(self, verb):
        assert verb == "recall"
        return [[_key(request.path)] for request in self.front.requests if request.path.endswith("?restore")]


class Amazon(Cloud):
    """What moto and SeaweedFS lack. The sources are pages of the S3 API Reference.

    - Under KMS, an ETag is no digest of the bytes (Object, "ETag").
    - A listing gives `RestoreStatus` if it is asked to (ListObjectsV2, "x-amz-optional-object-attributes").
    - An archived Intelligent-Tiering object has `x-amz-archive-status` (HeadObject), and cannot be read (GetObject).
    - Its restore must not give `Days`, and a second restore gets `RestoreAlreadyInProgress` (RestoreObject).
    """

    def __init__(self, server, kms=True):
        super().__init__(Front(server.port))
        self.server, self.kms = server, kms
        self.archived, self.restoring, self.restored = set(), set(), set()

    @contextmanager
    def running(self):
        with self.front.running():
            server = self.server.through(self.front)
            server.habits = self
            yield server

    def finish_recalls(self):
        self.restored |= self.restoring - self.archived
        self.archived -= self.restoring
        self.restoring.clear()

    def _meddle(self, request, pass_on):
        key, query = _key(request.path), parse_qs(urlsplit(request.path).query, keep_blank_values=True)
        if self._is_down:
            return Answer(507)
        if "encryption" in query:
            default = f"<SSEAlgorithm>{'aws:kms' if self.kms else 'AES256'}</SSEAlgorithm>"
            rule = f"<Rule><ApplyServerSideEncryptionByDefault>{default}</ApplyServerSideEncryptionByDefault></Rule>"
            return Answer(200, body=f"<Configuration>{rule}</Configuration>".encode())
        if "restore" in query:
            return self._restore(key, request, pass_on)
        if request.method == "GET" and key in self.archived | self.restoring:
            return _error(403, "InvalidObjectState")
        status, headers, body = pass_on()
        headers = {"etag" if name.lower() == "etag" else name: value for name, value in headers.items()}
        if key in self.archived:
            headers["x-amz-archive-status"] = "ARCHIVE_ACCESS"
        if key in self.restoring:
            headers["x-amz-restore"] = 'ongoing-request="true"'
        if "RestoreStatus" in str(request.headers):
            body = re.sub(rb"<Key>(.*?)</Key>", self._with_restore_status, body)
        if self.kms and "partNumber" not in query:
            headers["x-amz-server-side-encryption"] = "aws:kms"
            headers |= {"etag": _DIGEST.sub(_scrambled, headers["etag"].encode()).decode()} if "etag" in headers else {}
            if "list-type" in query or request.method != "GET":
                body = re.sub(rb"<ETag>.*?</ETag>", lambda tag: _DIGEST.sub(_scrambled, tag[0]), body)
        return Answer(status, headers, body)

    def _restore(self, key, request, pass_on):
        if key in self.restoring:
            return _error(409, "RestoreAlreadyInProgress")
        if key in self.archived and b"<Days>" in request.body:
            return _error(400, "InvalidArgument")
        answer = Answer(202) if key in self.archived else pass_on()
        self.restoring.update([key] if answer.status < 300 and key not in self.restored else [])
        return answer

    def _with_restore_status(self, match):
        if (key := f"/{unquote(match[1].decode())}") not in self.restoring | self.restored:
            return match[0]
        status = f"<IsRestoreInProgress>{str(key in self.restoring).lower()}</IsRestoreInProgress>"
        return match[0] + f"<RestoreStatus>{status}</RestoreStatus>".encode()


_DIGEST = re.compile(rb"[0-9a-f]{32}")


def _scrambled(digest):
    return hashlib.md5(digest[0]).hexdigest().encode()


def _key(path):
    return "/" + unquote(urlsplit(path).path).removeprefix("/tests").lstrip("/")


def _error(status, code):
    return Answer(status, body=f"<Error><Code>{code}</Code></Error>".encode())
