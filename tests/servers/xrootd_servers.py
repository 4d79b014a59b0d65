"""XRootD: a plain server, a redirector with two data servers, and a server that wants TLS and a token.

Each speaks root:// and HTTP on one port, and makes third-party copies in both.
"""

import base64
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from parcelflow.model.elements import Credentials
from parcelflow.sandbox.launcher import free_port
from tests.servers.process import Server, is_listening, program
from tests.servers.robot import Library
from tests.servers.storage_servers import CONDA, StorageServer, hand_over, unprivileged
from tests.world import wait_for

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
_CONFIG = """
all.export /rw
all.export /ro r/o
oss.localroot {home}
all.adminpath {home}
all.pidpath {home}
xrootd.chksum max 32 adler32
if exec xrootd
  xrd.port {port}
  xrd.protocol http:{port} libXrdHttp.so
else
  xrd.port {cluster_port}
fi
http.exthandler xrdtpc +notls libXrdHttpTPC.so
tpc.allow local
ofs.tpc autorm xfr 32 pgm {xrdcp} --server
"""
_ISSUER = "https://issuer.invalid"
_ANYONE = Credentials("")


@contextmanager
def _home():
    """A folder that another user can reach, with a path short enough for XRootD's sockets."""
    with tempfile.TemporaryDirectory(prefix="xrootd") as name:
        (Path(name) / "rw").mkdir()
        (Path(name) / "ro").symlink_to("rw")
        compiler = [program("gcc"), "-shared", "-fPIC", "-xc", "-", "-o", f"{name}/loopback.so"]
        subprocess.run(compiler, input=_BIND_TO_LOOPBACK, text=True, check=True)
        yield Path(name)


def _configure(home, more="", cluster_port=None):
    port = free_port()
    places = {"home": home, "port": port, "cluster_port": cluster_port or free_port(), "xrdcp": program("xrdcp", CONDA)}
    (home / "config").write_text(_CONFIG.format(**places) + more)
    hand_over(home)
    return port


def _daemon(name, home, ready):
    log, command = (
        home / f"{name}.log",
        unprivileged(program(name, CONDA), "-n", home.name, "-I", "v4", "-c", home / "config"),
    )
    environment = {"LD_PRELOAD": str(home / "loopback.so"), "XDG_CACHE_HOME": str(home)}
    return Server(command, log, lambda: ready(log.read_text()), env=environment, cwd=home)


def _xrootd(home, port):
    return _daemon("xrootd", home, lambda log: f":{port} initialization completed" in log and is_listening(port))


@contextmanager
def xrootd(_folder):
    with _home() as home, _xrootd(home, port := _configure(home)) as server:
        yield StorageServer(server, f"root://127.0.0.1:{port}//rw", _ANYONE, _ANYONE, home / "rw")


@contextmanager
def xrootd_with_tape():
    """Yield a server whose disk is the cache of a tape library, and the library."""
    with _home() as home:
        library = Library.create(home / "library", home, stubs=False)
        command = " ".join([program("python3", CONDA), *library.command[1:]])  # a Python that the server's user can run
        (robot := home / "robot").write_text(f'#!/bin/sh\nexec {command} xrootd "$@"\n')
        robot.chmod(0o755)
        more = f"""
            all.export /rw stage dread check
            oss.rsscmd {robot} rss
            oss.stagecmd sync {robot} open
            oss.xfr 2 1G 1
            ofs.preplib libXrdOfsPrepGPI.so -admit all -maxreq 64 -maxfiles 1024 -maxresp 1m -run {robot}
        """
        with _xrootd(home, port := _configure(home, more)) as server:
            yield StorageServer(server, f"root://127.0.0.1:{port}//rw", _ANYONE, _ANYONE, home / "rw"), library


def http_door(of):
    """The same server, through HTTP."""
    return replace(of, url=of.url.replace("root", "dav", 1).replace("//rw", "/rw"))


@contextmanager
def xrootd_cluster(_folder):
    manager_port, members = free_port(), []
    common = (
        f"all.manager 127.0.0.1:{manager_port}\ncms.delay startup 1 servers 1 lookup 1 qdl 1\ncms.space min 1m 2m\n"
    )
    with ExitStack() as stack:
        for role in ("manager", "server", "server"):
            home = stack.enter_context(_home())
            if role == "manager":
                (home / "rw").rmdir()
            port = _configure(home, f"all.role {role}\n{common}", manager_port if role == "manager" else None)
            cmsd = stack.enter_context(_daemon("cmsd", home, lambda _: True))
            server = stack.enter_context(_xrootd(home, port))
            members.append(StorageServer(server, f"root://127.0.0.1:{port}//rw", _ANYONE, _ANYONE, home / "rw", [cmsd]))
        wait_for_data_servers(members[0])
        yield replace(members[0], parts=members[1:])


def wait_for_data_servers(redirector):
    locate = [program("xrdfs", CONDA), f"127.0.0.1:{redirector.port}", "locate", "-r", "*"]
    wait_for(lambda: subprocess.run(locate, capture_output=True, text=True).stdout.count("Server") == 2)


@contextmanager
def xrootd_with_tokens(authority):
    """It checks SciTokens. Their issuer's key is put in its cache, so it never looks for the issuer."""
    with _home() as home:
        key = ec.generate_private_key(ec.SECP256R1())
        shutil.copytree(authority.directory, home / "certificates")
        authority.issue("localhost").save(home / "host.pem")
        _cache_issuer_key(home, key)
        (home / "issuers").write_text(f"[Issuer tests]\nissuer = {_ISSUER}\nbase_path = /\n")
        (home / "rights").touch()
        more = f"""
            xrd.tls {home}/host.pem
            xrd.tlsca certdir {home}/certificates crlcheck external
            xrootd.tls all
            xrootd.seclib libXrdSec.so
            sec.protocol ztn
            ofs.authorize
            ofs.authlib ++ libXrdAccSciTokens.so config={home}/issuers
            acc.authdb {home}/rights
            http.header2cgi Authorization authz
        """
        with _xrootd(home, port := _configure(home, more)) as server:
            scopes = ("storage.read:/ storage.modify:/", "storage.read:/", "storage.read:/ storage.create:/")
            writer, reader, creator = (Credentials("", password=_token(key, scope)) for scope in scopes)
            yield StorageServer(server, f"roots://localhost:{port}//rw", writer, reader, home / "rw", creator=creator)


def _token(key, scope):
    now = int(time.time())
    claims = {"iss": _ISSUER, "sub": "tests", "aud": "https://wlcg.cern.ch/jwt/v1/any", "wlcg.ver": "1.0"}
    claims |= {"scope": scope, "iat": now - 60, "nbf": now - 60, "exp": now + 86400, "jti": os.urandom(8).hex()}
    return jwt.encode(claims, key, "ES256", {"kid": "key"})


def _cache_issuer_key(home, key):
    point, later = key.public_key().public_numbers(), int(time.time()) + 86400
    x, y = (base64.urlsafe_b64encode(number.to_bytes(32)).decode().rstrip("=") for number in (point.x, point.y))
    keys = {"keys": [{"kid": "key", "kty": "EC", "alg": "ES256", "crv": "P-256", "use": "sig", "x": x, "y": y}]}
    (home / "scitokens").mkdir()
    with closing(sqlite3.connect(home / "scitokens/scitokens_cpp.sqllite")) as cache, cache:
        cache.execute("CREATE TABLE keycache (issuer text UNIQUE PRIMARY KEY NOT NULL, keys text NOT NULL)")
        entry = json.dumps({"jwks": keys, "expires": later, "next_update": later})
        cache.execute("INSERT INTO keycache VALUES (?, ?)", [_ISSUER, entry])
