"""Private database servers for tests, and a fresh database with an Airflow connection for each test.

Ask for ``sqlite``, ``postgres`` or ``mariadb``, or for ``database`` to run on all three.
"""

import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
import sqlalchemy as sa

LOGIN = "drift"
# With characters that a URL must escape, so that a leak shows in either spelling.
PASSWORD = "s3cret/p@ss word"


@dataclass(frozen=True)
class Database:
    """An empty database, known to Airflow as ``conn_id`` in this process and its children."""

    kind: str
    conn_id: str
    url: sa.URL

    @property
    def engine(self):
        return sa.create_engine(self.url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")

    def execute(self, *statements):
        """Run the statements and return the rows of the last."""
        with self.engine.connect() as connection:
            for statement in statements:
                result = connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
            return [tuple(row) for row in result] if result.returns_rows else []

    def connection_json(self, **changes):
        """The value of an ``AIRFLOW_CONN_*`` variable for this database."""
        if self.kind == "sqlite":
            return json.dumps({"conn_type": "sqlite", "host": self.url.database} | changes)
        fields = {
            "conn_type": "mysql" if self.kind == "mariadb" else "postgres",
            "host": self.url.host,
            "port": self.url.port,
            "login": self.url.username,
            "password": self.url.password,
            "schema": self.url.database,
        }
        return json.dumps(fields | changes)


class NotInstalledError(Exception):
    pass


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _program(name):
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
    folders = [os.environ.get("PATH", ""), *map(str, versions), "/usr/sbin"]
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return found
    raise NotInstalledError(f"{name} is not installed")


def _require_driver(scheme):
    try:
        sa.create_engine(f"{scheme}://")
    except ImportError as error:
        raise NotInstalledError(f"{error.name} is not installed") from None


@contextmanager
def _server_home():
    """Yield a folder and the options that run a program in it. Neither server will run as root."""
    # pytest's own temporary folder is closed to other users.
    with tempfile.TemporaryDirectory(prefix="drift-db-") as folder:
        options = {"cwd": folder, "stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        yield Path(folder), options


def _prepare(command, options):
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}")


def _answers(server, process):
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        try:
            return bool(server.execute("SELECT 1"))
        except sa.exc.DBAPIError:
            time.sleep(0.1)
    return False


@contextmanager
def _serving(kind, url, command_for, options, stop):
    log = Path(options["cwd"], "server.log")
    # Another process may take the port between our probe and the server's start.
    for _ in range(3):
        port = free_port()
        with log.open("ab") as output:
            process = subprocess.Popen(command_for(port), stdout=output, **options)
        try:
            server = Database(kind, "", url.set(host="127.0.0.1", port=port))
            if _answers(server, process):
                yield server
                return
        finally:
            process.send_signal(stop)
            process.wait()
    raise RuntimeError(f"{kind} did not start:\n{log.read_text()}")


@contextmanager
def running_postgres():
    _require_driver("postgresql+psycopg")
    initdb, postgres = _program("initdb"), _program("postgres")
    with _server_home() as (home, options):
        (home / "password").write_text(PASSWORD)
        (home / "password").chmod(0o644)
        setup = [initdb, "-D", "data", "-U", LOGIN, "--pwfile=password", "--auth=scram-sha-256"]
        _prepare([*setup, "--encoding=UTF8", "--locale=C", "--no-sync"], options)
        command = [postgres, "-D", "data", "-h", "127.0.0.1", "-k", "", "-F", "-p"]
        url = sa.URL.create("postgresql+psycopg", LOGIN, PASSWORD, database="postgres")
        with _serving("postgres", url, lambda port: [*command, str(port)], options, signal.SIGQUIT) as server:
            yield server


@contextmanager
def running_mariadb():
    _require_driver("mysql+pymysql")
    install, mariadbd = _program("mariadb-install-db"), _program("mariadbd")
    with _server_home() as (home, options):
        common = ["--no-defaults", f"--datadir={home}/data", f"--tmpdir={home}", "--innodb-log-file-size=32M"]
        _prepare([install, *common, "--skip-test-db", "--skip-name-resolve"], options)
        account = f"'{LOGIN}'@'127.0.0.1'"
        (home / "init.sql").write_text(
            f"CREATE USER IF NOT EXISTS {account} IDENTIFIED BY '{PASSWORD}';\n"
            f"GRANT ALL ON *.* TO {account} WITH GRANT OPTION;\n"
        )
        (home / "init.sql").chmod(0o644)
        command = [
            mariadbd,
            *common,
            f"--socket={home}/socket",
            f"--init-file={home}/init.sql",
            "--bind-address=127.0.0.1",
            "--skip-name-resolve",
            "--character-set-server=utf8mb4",
            "--innodb-flush-log-at-trx-commit=0",
            "--debug-no-sync",
            "--port",
        ]
        url = sa.URL.create("mysql+pymysql", LOGIN, PASSWORD)
        with _serving("mariadb", url, lambda port: [*command, str(port)], options, signal.SIGKILL) as server:
            yield server


def _session_server(running):
    try:
        with running() as server:
            yield server
    except NotInstalledError as missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(missing))


@pytest.fixture(scope="session")
def postgres_server():
    yield from _session_server(running_postgres)


@pytest.fixture(scope="session")
def mariadb_server():
    yield from _session_server(running_mariadb)


def _connected(kind, url, monkeypatch):
    # Airflow caches filesystems and secrets by connection id.
    database = Database(kind, f"{kind}_{uuid.uuid4().hex[:12]}", url)
    monkeypatch.setenv(f"AIRFLOW_CONN_{database.conn_id.upper()}", database.connection_json())
    return database


def _fresh(server, monkeypatch):
    name = f"test_{uuid.uuid4().hex[:12]}"
    server.execute(f"CREATE DATABASE {name}")
    return _connected(server.kind, server.url.set(database=name), monkeypatch)


@pytest.fixture
def sqlite(tmp_path_factory, monkeypatch):
    path = tmp_path_factory.mktemp("sqlite") / "database.db"
    return _connected("sqlite", sa.URL.create("sqlite", database=str(path)), monkeypatch)


@pytest.fixture
def postgres(postgres_server, monkeypatch):
    return _fresh(postgres_server, monkeypatch)


@pytest.fixture
def mariadb(mariadb_server, monkeypatch):
    return _fresh(mariadb_server, monkeypatch)


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def database(request):
    return request.getfixturevalue(request.param)
