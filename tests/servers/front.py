"""A front to an HTTP server, which passes requests on unless a test has it answer them wrongly."""

import http.client
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class Answer(NamedTuple):
    status: int
    headers: dict = {}
    body: bytes = b""


@dataclass
class Front:
    target: int
    meddle: object = lambda request, pass_on: pass_on()
    """Is given each request and a function that gets the real answer, and returns an `Answer`, or None to hang up."""
    early: object = lambda request: None
    """Is given each request that expects a 100, without its body. It may return an `Answer` instead."""
    port: int = 0
    requests: list = field(default_factory=list)

    @contextmanager
    def running(self):
        front = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def __getattr__(self, name):
                if not name.startswith("do_"):
                    raise AttributeError(name)
                return lambda: front._answer(self)

            def handle_expect_100(self):
                request = Request(self.command, self.path, dict(self.headers), b"")
                if not (answer := front.early(request)):
                    return super().handle_expect_100()
                front.requests.append(request)
                front._send(self, answer)
                self.close_connection = True
                return False

            def handle(self):
                with suppress(ConnectionError):
                    super().handle()

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 512

        with Server(("127.0.0.1", 0), Handler) as server:
            self.port = server.server_port
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            try:
                yield self
            finally:
                server.shutdown()

    def _answer(self, handler):
        body = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
        request = Request(handler.command, handler.path, dict(handler.headers), body)
        self.requests.append(request)
        if answer := self.meddle(request, lambda changed=request: self._pass_on(changed)):
            self._send(handler, answer)
        else:
            handler.close_connection = True

    def _send(self, handler, answer):
        status, headers, content = answer
        handler.send_response_only(status)
        length = {} if handler.command == "HEAD" and "Content-Length" in headers else {"Content-Length": len(content)}
        for name, value in (headers | length).items():
            if name.lower() not in ("transfer-encoding", "connection"):
                handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(content)

    def _pass_on(self, request):
        with closing(http.client.HTTPConnection("127.0.0.1", self.target)) as connection:
            connection.request(request.method, request.path, request.body, request.headers)
            reply = connection.getresponse()
            return Answer(reply.status, dict(reply.headers), reply.read())
