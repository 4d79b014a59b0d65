"""S3 (SeaweedFS), WebDAV (WsgiDAV) and XRootD. Each also has a way in that may not write or delete."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from parcelflow.model.elements import Credentials
from parcelflow.sandbox.launcher import free_port
from tests.servers.process import INSTALLED, Server, is_listening, program

_BIN = INSTALLED / "conda/bin"


@dataclass
class StorageServer:
    server: Server
    url: str
    writer: Credentials
    reader: Credentials

    def new_url(self):
        return f"{self.url}/{uuid.uuid4().hex[:8]}"

    def read_only(self, url):
        return url.replace("//rw/", "//ro/"), self.reader

    def connection(self):
        fields = {"login": self.writer.login, "password": self.writer.password, "extra": self.writer.extra}
        return json.dumps({"conn_type": "generic", **fields})


@contextmanager
def s3(folder):
    import boto3

    services = ("master", "volume", "filer", "s3")
    ports = {f"{service}.port{kind}": free_port() for service in services for kind in ("", ".grpc")}
    rights = {"writer": ["Admin", "Read", "Write", "List"], "reader": ["Read", "List"]}
    identities = [
        {"name": name, "credentials": [{"accessKey": name, "secretKey": "secret"}], "actions": actions}
        for name, actions in rights.items()
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    extra = {"endpoint_url": f"http://127.0.0.1:{ports['s3.port']}", "region_name": "us-east-1"}
    client = boto3.client("s3", aws_access_key_id="writer", aws_secret_access_key="secret", **extra)

    def takes_objects():
        with suppress(Exception):
            if is_listening(ports["s3.port"]):
                if not client.list_buckets()["Buckets"]:
                    client.create_bucket(Bucket="tests")
                return client.put_object(Bucket="tests", Key="ready", Body=b"x")

    command = [program("weed", _BIN), "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    command += [f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0", "-master.telemetry=false", "-volume.max=50"]
    command += ["-master.volumeSizeLimitMB=1000", "-volume.minFreeSpace=0"]
    with Server(command, folder / "log", takes_objects, cwd=folder) as server:
        yield StorageServer(
            server, "s3://tests", *(Credentials(n, login=n, password="secret", extra=extra) for n in rights)
        )


_DAV = """
import subprocess
import sys
from cheroot import wsgi
from wsgidav.wsgidav_app import WsgiDAVApp

folder, port = sys.argv[1:]
users = {name: {"password": "secret"} for name in ("writer", "reader")}
dav = WsgiDAVApp({"provider_mapping": {"/": folder}, "simple_dc": {"user_mapping": {"*": users}}, "verbose": 1})

def app(environ, respond):
    is_reader = environ.get("HTTP_AUTHORIZATION") == "Basic cmVhZGVyOnNlY3JldA=="
    if is_reader and environ["REQUEST_METHOD"] not in ("GET", "HEAD", "PROPFIND"):
        respond("403 Forbidden", [("Content-Length", "0")])
        return []
    return dav(environ, respond)

wsgi.Server(("127.0.0.1", int(port)), app, numthreads=20, request_queue_size=64).start()
"""


@contextmanager
def webdav(folder):
    port = free_port()
    (folder / "data").mkdir()
    with Server(
        [sys.executable, "-c", _DAV, folder / "data", port], folder / "log", lambda: is_listening(port)
    ) as server:
        logins = (Credentials(name, login=name, password="secret") for name in ("writer", "reader"))
        yield StorageServer(server, f"dav://127.0.0.1:{port}", *logins)


# XRootD has no option for the address to listen on.
_BIND_TO_LOOPBACK = """
#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>
int bind(int socket, const struct sockaddr *address, socklen_t size) {
    if (address->sa_family == AF_INET) ((struct sockaddr_in *)address)->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (address->sa_family == AF_INET6) ((struct sockaddr_in6 *)address)->sin6_addr = in6addr_loopback;
    return syscall(SYS_bind, socket, address, size);
}
"""


@contextmanager
def xrootd(build):
    compiler = [program("gcc"), "-shared", "-fPIC", "-xc", "-", "-o", build / "loopback.so"]
    subprocess.run(compiler, input=_BIND_TO_LOOPBACK, text=True, check=True)
    with tempfile.TemporaryDirectory(prefix="xrootd") as name:
        folder, port = Path(name), free_port()
        (folder / "rw").mkdir()
        (folder / "ro").symlink_to("rw")
        lines = ["all.export /rw", "all.export /ro r/o", f"oss.localroot {folder}", "xrootd.chksum adler32"]
        (folder / "config").write_text("\n".join([*lines, f"all.adminpath {folder}", f"all.pidpath {folder}", ""]))
        command = [program("xrootd", _BIN), "-I", "v4", "-p", port, "-c", folder / "config"]
        if os.geteuid() == 0:  # which it refuses to run as
            command += ["-R", "nobody"]
            for path in (folder, folder / "rw"):
                shutil.chown(path, "nobody")
        log, environment = build / "log", {"LD_PRELOAD": str(build / "loopback.so")}
        with Server(
            command,
            log,
            lambda: "initialization completed" in log.read_text() and is_listening(port),
            env=environment,
            cwd=folder,
        ) as server:
            yield StorageServer(server, f"root://127.0.0.1:{port}//rw", Credentials(""), Credentials(""))
