"""S3 (SeaweedFS), WebDAV (WsgiDAV and rclone) and SFTP (OpenSSH). Most also have a way in that may only read."""

import getpass
import json
import os
import pwd
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from parcelflow.model.elements import Credentials
from parcelflow.sandbox.launcher import free_port
from tests.servers.process import INSTALLED, Server, is_listening, program

CONDA = INSTALLED / "conda/bin"


@dataclass
class StorageServer:
    server: Server
    url: str
    writer: Credentials
    reader: Credentials
    folder: Path | None = None  # where it keeps its files, if it keeps them as files
    parts: Sequence = ()  # the further servers that it consists of
    creator: Credentials | None = None  # who may add files, and not change or delete them
    habits: object = None  # the front that it is behind

    @property
    def port(self):
        return urlsplit(self.writer.extra.get("endpoint_url", self.url)).port

    def with_extras(self, **extras):
        return replace(self, writer=replace(self.writer, extra={**self.writer.extra, **extras}))

    def path(self, url, lfn=""):
        """Where the file of the storage element at `url` lies on disk."""
        return self.folder / url.rpartition("/")[2] / lfn.lstrip("/")

    def through(self, relay):
        """The same server, at the relay's port."""
        old, new = f":{self.port}", f":{relay.port}"

        def moved(login):
            address = {key: value.replace(old, new) for key, value in login.extra.items() if key == "endpoint_url"}
            return replace(login, extra={**login.extra, **address})

        return replace(self, url=self.url.replace(old, new), writer=moved(self.writer), reader=moved(self.reader))

    def new_url(self):
        return f"{self.url}/{uuid.uuid4().hex[:8]}"

    def read_only(self, url):
        return url.replace("/rw/", "/ro/") if self.reader == self.writer else url, self.reader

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

    command = [program("weed", CONDA), "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    command += [f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0", "-master.telemetry=false", "-volume.max=50"]
    command += ["-master.volumeSizeLimitMB=1000", "-volume.minFreeSpace=0"]
    with Server(command, folder / "log", takes_objects, cwd=folder) as server:
        yield StorageServer(
            server, "s3://tests", *(Credentials(n, login=n, password="secret", extra=extra) for n in rights)
        )


@contextmanager
def moto(folder):
    """An emulator of S3, which has Glacier's storage classes."""
    import boto3

    port = free_port()
    extra = {"endpoint_url": f"http://127.0.0.1:{port}", "region_name": "us-east-1"}
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    with Server(command, folder / "log", lambda: is_listening(port)) as server:
        boto3.client("s3", aws_access_key_id="a", aws_secret_access_key="b", **extra).create_bucket(Bucket="tests")
        yield StorageServer(server, "s3://tests", *[Credentials("a", login="a", password="b", extra=extra)] * 2)


_DAV = """
import sys
from cheroot import wsgi
from wsgidav.wsgidav_app import WsgiDAVApp

folder, port = sys.argv[1:]
users = {name: {"password": "secret"} for name in ("writer", "reader")}
settings = {"simple_dc": {"user_mapping": {"*": users}}, "fs_dav_provider": {"follow_symlinks": True}, "verbose": 1}
dav = WsgiDAVApp({"provider_mapping": {"/": folder}, **settings})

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
        yield StorageServer(server, f"dav://127.0.0.1:{port}", *logins, folder / "data")


@contextmanager
def rclone_webdav(folder):
    """A second kind of WebDAV server. It wants no login and offers no checksums."""
    port, data = free_port(), folder / "data"
    data.mkdir(parents=True)
    command = [program("rclone", CONDA), "--config=/dev/null", "serve", "webdav", data, f"--addr=127.0.0.1:{port}"]
    with Server(command, folder / "log", lambda: is_listening(port)) as server:
        yield StorageServer(server, f"dav://127.0.0.1:{port}", Credentials(""), Credentials(""), data)


_SSHD = """
ListenAddress 127.0.0.1:{port}
HostKey {home}/host
AuthorizedKeysFile {home}/authorized
PidFile none
StrictModes no
PasswordAuthentication no
PerSourcePenalties no
Subsystem sftp internal-sftp
"""


@contextmanager
def sftp(folder):
    """OpenSSH, which lets in only the user that it runs as. The key says whether it may write."""
    with tempfile.TemporaryDirectory(prefix="sftp") as name:
        home, port = Path(name), free_port()
        (home / "data").mkdir()
        for key in ("host", "writer", "reader"):
            subprocess.run([program("ssh-keygen", CONDA), "-q", "-ted25519", "-N", "", "-f", home / key], check=True)
        host, writer, reader = ((home / f"{key}.pub").read_text() for key in ("host", "writer", "reader"))
        (home / "authorized").write_text(f'{writer}command="internal-sftp -R" {reader}')
        (home / "known_hosts").write_text(f"[127.0.0.1]:{port} {host}")
        (home / "config").write_text(_SSHD.format(home=home, port=port))
        hand_over(home)
        extra = {"known_hosts": str(home / "known_hosts"), "look_for_keys": False, "allow_agent": False}
        user = "daemon" if os.geteuid() == 0 else getpass.getuser()
        logins = (
            Credentials("", login=user, extra=extra | {"key_filename": f"{name}/{key}"}) for key in ("writer", "reader")
        )
        command = unprivileged(program("sshd", CONDA), "-D", "-e", "-f", home / "config")
        with Server(command, folder / "log", lambda: is_listening(port)) as server:
            yield StorageServer(server, f"sftp://127.0.0.1:{port}{home}/data", *logins, home / "data")


def unprivileged(*command):
    """XRootD refuses to run as root, and OpenSSH would then need an account of its own."""
    return [
        *([program("setpriv"), "--reuid=daemon", "--regid=nogroup", "--clear-groups"] if os.geteuid() == 0 else ()),
        *command,
    ]


def hand_over(folder):
    for path in (folder, *folder.rglob("*")) if os.geteuid() == 0 else ():
        os.lchown(path, pwd.getpwnam("daemon").pw_uid, -1)
