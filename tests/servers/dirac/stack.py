"""A real DIRAC Request Management System and File Catalog, and a project that uses them."""

import itertools
import json
import os
import subprocess
import time
import uuid
import zlib
from contextlib import closing, contextmanager
from pathlib import Path

from parcelflow.catalogues.dirac.client import Client, Endpoint
from parcelflow.sandbox.launcher import free_port
from tests.servers.dirac.configuration import SERVICES, VO, as_cfg, options, service_url
from tests.servers.pki import Authority
from tests.servers.process import INSTALLED, Server, is_listening, program
from tests.world import SITES, World, wait_for


class Dirac:
    def __init__(self, folder, mariadb):
        self.folder, self.mariadb, self.port = folder, mariadb, free_port()
        self.authority = Authority(folder)
        self.authority.issue("localhost").save(folder / "host.pem")
        self.manager = self.authority.issue("manager")
        self.extras = {
            "rms_url": service_url(self.port, "RequestManagement"),
            "catalogue_url": service_url(self.port, "DataManagement"),
            "cert": str(self.manager.save(folder / "manager.pem")),
            "ca": str(self.authority.file),
        }
        self.client = Client(lambda: Endpoint(**self.extras), timeout=60)
        self._environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "DIRACSYSCONFIG": str(folder / "dirac.cfg"),
            "X509_CERT_DIR": str(self.authority.directory),
            "REQUESTS_CA_BUNDLE": str(self.authority.file),
            "SSL_CERT_FILE": str(self.authority.file),  # or every call first loads all the system's authorities
            "DIRAC_FAST_PROCESS_POOL": "yes",
            "PYTHONUNBUFFERED": "1",
        }
        self._component = [program("python", INSTALLED / "dirac/bin"), Path(__file__).with_name("component.py")]
        self.server = self._server("server", lambda: is_listening(self.port), DIRAC_USE_TORNADO_IOLOOP="yes")
        self.agent = self._server("agent", lambda: "execute: ask for" in self.agent.log.read_text())

    def _server(self, name, ready, **environment):
        log = self.folder / f"{name}.log"
        return Server([*self._component, name], log, ready, env=self._environment | environment, cwd=self.folder)

    @contextmanager
    def running(self):
        self._create_databases()
        database = {"Host": "127.0.0.1", "Port": self.mariadb.port, "User": "dirac", "Password": "dirac"}
        (self.folder / "dirac.cfg").write_text(as_cfg(options(self.folder, self.port, database, list(SITES))))
        with self.server, closing(self.client):
            self.client.whoami()  # each service makes its tables at its first call
            proxy = {"X509_USER_PROXY": str(self.manager.proxy(hours=240).save(self.folder / "proxy.pem"))}
            subprocess.run([*self._component, "prepare", *SITES], env=self._environment | proxy, check=True)
            self._fill_elements()
            with self.agent:
                yield self

    def _fill_elements(self):
        """Like real ones, the storage elements hold catalogued files before parcelflow first meets them."""
        lfns = [f"/{VO}/0/{number}" for number in range(3)]
        for se, lfn in itertools.product(SITES, lfns):
            (path := self.folder / se / lfn[1:]).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"old")
            self.register(se, [lfn])

    def register(self, se, lfns):
        call = self.client.catalogue
        known = [lfn for lfn, exists in call("exists", lfns)["Successful"].items() if exists]
        for method, entries in (
            ("addReplica", {lfn: {"SE": se, "PFN": lfn} for lfn in known}),
            ("addFile", {lfn: self._entry(se, lfn) for lfn in lfns if lfn not in known}),
        ):
            assert not entries or not call(method, entries)["Failed"]

    def _entry(self, se, lfn):
        content = (self.folder / se / lfn[1:]).read_bytes()
        checksum, guid = f"{zlib.adler32(content):08x}", str(uuid.uuid4()).upper()
        return {"SE": se, "PFN": lfn, "Size": len(content), "Checksum": checksum, "GUID": guid}

    def _create_databases(self):
        self.mariadb.sql("CREATE USER dirac@'127.0.0.1' IDENTIFIED BY 'dirac'", "GRANT ALL ON *.* TO dirac@'127.0.0.1'")
        self.mariadb.sql(*(f"CREATE DATABASE {db} CHARACTER SET utf8mb4" for _, db in SERVICES.values()))
        (schema,) = INSTALLED.glob("dirac/lib/*/site-packages/DIRAC/DataManagementSystem/DB/FileCatalogDB.sql")
        self.mariadb.run_script(schema)

    @contextmanager
    def agent_frozen(self):
        try:
            wait_for(self._freeze_agent)
            yield
        finally:
            self.agent.process.resume()

    def _freeze_agent(self):
        """Freeze the agent, unless it is caught holding a lock, which would block every new request."""
        self.agent.process.suspend()
        time.sleep(0.2)  # its last statement may be on its way, and MariaDB caches INNODB_TRX for 0.1 s
        if locks := self.mariadb.sql("SELECT 1 FROM information_schema.INNODB_TRX WHERE trx_rows_locked > 0"):
            self.agent.process.resume()
        return not locks

    def requests_for(self, lfn):
        """The id and status of each, straight from DIRAC's database."""
        tables = "ReqDB.Request JOIN ReqDB.Operation USING (RequestID) JOIN ReqDB.File USING (OperationID)"
        return self.mariadb.sql(f"SELECT DISTINCT RequestID, Request.Status FROM {tables} WHERE LFN = '{lfn}'")


class DiracWorld(World):
    """Each has a directory of its own in the one catalogue."""

    def __init__(self, folder, dirac):
        self.dirac, self.vo = dirac, f"/{VO}/{uuid.uuid4().hex[:8]}"
        super().__init__(folder)
        self.configure(backend={"type": "dirac", "grace": "3s"})

    def connection(self, **extras):
        return json.dumps({"conn_type": "dirac", "extra": self.dirac.extras | extras})

    def root(self, se):
        return self.dirac.folder / se

    def register(self, se, lfns):
        self.dirac.register(se, lfns)
