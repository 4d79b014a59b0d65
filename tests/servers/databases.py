"""MariaDB, MySQL and PostgreSQL, each with TLS and a user whose password is awkward."""

import getpass
import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from parcelflow.sandbox.launcher import free_port
from tests.servers.pki import Authority
from tests.servers.process import INSTALLED, Server, program

USER, PASSWORD = "manager", "p@ss w/o+rd:%41#?"


class DatabaseServer:
    def __init__(self, kind, folder):
        self.kind, self.folder, self.port = kind, folder, free_port()
        self.authority = Authority(folder)
        self.certificate = self.authority.issue("localhost").save(folder / "server.pem")
        self._numbers = itertools.count()

    def sql(self, *statements):
        """As the administrator. Gives the last statement's rows."""
        engine = sa.create_engine(self.admin_url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
        with engine.connect() as connection:
            for statement in statements:
                result = connection.execute(sa.text(statement.replace(":", r"\:")))
            return result.all() if result.returns_rows else []

    def run_script(self, path):
        client = [program("mariadb"), "--no-defaults", "--user=root", f"--socket={self.folder}/socket"]
        subprocess.run(client, input=path.read_bytes(), check=True)

    def restored(self, url):
        """Back a database up and restore it into a new one, as the manual says. Gives the new one's url."""
        old, new = sa.make_url(url).database, sa.make_url(new_url := self.new_database()).database
        if self.kind == "postgresql":
            dump, load, options = "pg_dump", "psql", []
            login = ["--username=admin", f"--host={self.folder}", f"--port={self.port}"]
        else:
            dump, load, options = "mysqldump", "mysql", ["--single-transaction", "--hex-blob", "--no-tablespaces"]
            login = ["--no-defaults", "--user=root", f"--socket={self.folder}/socket"]
        backup = subprocess.run([program(dump), *login, *options, old], check=True, stdout=subprocess.PIPE).stdout
        subprocess.run([program(load), *login, new], input=backup, check=True, stdout=subprocess.DEVNULL)
        return new_url

    def answers(self):
        with suppress(sa.exc.OperationalError):
            return self.sql("SELECT 1")

    def new_database(self):
        name = f"test{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name}" + (f" OWNER {USER}" if self.kind == "postgresql" else ""))
        scheme = "postgresql" if self.kind == "postgresql" else "mysql"
        return sa.URL.create(scheme, USER, PASSWORD, "127.0.0.1", self.port, name).render_as_string(False)

    def drop_connections(self):
        if self.kind == "postgresql":
            self.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{USER}'")
        else:
            for (number,) in self.sql(f"SELECT id FROM information_schema.processlist WHERE user = '{USER}'"):
                with suppress(sa.exc.OperationalError):  # it may have ended since
                    self.sql(f"KILL {number}")


@contextmanager
def running(kind, inside=None):
    # Not under pytest's own folder: a socket's path must be short, and PostgreSQL's user must get in.
    with tempfile.TemporaryDirectory(prefix=kind, dir=inside) as folder:
        database = DatabaseServer(kind, Path(folder))
        with (_postgresql if kind == "postgresql" else _mysql)(database):
            yield database


@contextmanager
def _mysql(database):
    folder, pem = database.folder, database.certificate
    shared = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
    scratch = tempfile.TemporaryDirectory()  # a server that starts deletes the temporary tables that it finds there
    shared.append(f"--tmpdir={scratch.name}")
    if database.kind == "mysql":
        daemon, own = program("mysqld", INSTALLED / "conda/bin"), ["--mysqlx=OFF", "--skip-log-bin"]
        install = [daemon, *shared, "--initialize-insecure"]
    else:
        daemon, own = program("mariadbd"), []
        install = [program("mariadb-install-db"), *shared, "--skip-test-db", "--auth-root-authentication-method=normal"]
    subprocess.run(install, check=True, capture_output=True)
    database.admin_url = f"mysql://root@localhost/?unix_socket={folder}/socket"
    network = ["--bind-address=127.0.0.1", f"--port={database.port}", f"--socket={folder}/socket"]
    tls = [f"--ssl-cert={pem}", f"--ssl-key={pem}"]
    command = [daemon, *shared, *network, *tls, *own, "--skip-name-resolve"]
    with scratch, Server(command, folder / "log", database.answers) as database.server:
        database.sql(
            f"CREATE USER {USER}@'127.0.0.1' IDENTIFIED BY '{PASSWORD}'", f"GRANT ALL ON *.* TO {USER}@'127.0.0.1'"
        )
        yield


@contextmanager
def _postgresql(database):
    folder, pem, binaries = database.folder, database.certificate, Path("/usr/lib/postgresql").glob("*/bin")
    initdb = Path(program("initdb", *binaries))
    options = {"cwd": folder}
    if os.geteuid() == 0:  # which PostgreSQL refuses to run as
        options["user"] = "postgres"
        for path in (folder, pem):
            shutil.chown(path, "postgres")
    authentication = ["--username=admin", "--auth-local=trust", "--auth-host=scram-sha-256"]
    subprocess.run(
        [initdb, "--no-sync", "--encoding=UTF8", *authentication, "data"], check=True, capture_output=True, **options
    )
    database.admin_url = f"postgresql+psycopg://admin@/postgres?host={folder}&port={database.port}"
    network = ["-h", "127.0.0.1", "-p", database.port, "-k", folder]
    tls = ["--ssl=on", f"--ssl-cert-file={pem}", f"--ssl-key-file={pem}"]
    with Server(
        [initdb.with_name("postgres"), "-D", "data", *network, *tls], folder / "log", database.answers, **options
    ):
        database.sql(f"CREATE USER {USER} PASSWORD '{PASSWORD}'")
        yield
