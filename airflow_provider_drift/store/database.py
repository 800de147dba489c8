"""Finding the store and running transactions in it.

Writers take turns under one lock. A write lasts milliseconds, and in turn none can double an issue,
deadlock with another or meet half a migration. The database frees the lock of a writer that dies.
"""

from __future__ import annotations

import copy
import json
import logging
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa

from airflow_provider_drift import connections
from airflow_provider_drift.model.errors import ConfigError, DriftError, StoreError
from airflow_provider_drift.store import tables

VERSION_TABLE = "drift_version"
# Oldest first. With these at hand, a store that is up to date needs no import of Alembic.
REVISIONS = ("0001", "0002", "0003", "0004", "0005")
MIGRATIONS = Path(__file__).with_name("migrations")
# Alembic keeps the running migration in module globals.
_migrating = threading.Lock()
DEFAULT_CONN_ID = "drift_default"
LOCAL_FILE = "drift.db"
LOCK_SECONDS = 120
# A writer whose machine vanished closes no connection, and must not hold the lock for hours.
_SILENT_SECONDS = 60
_POSTGRES_LOCK = int.from_bytes(b"drift")
T = TypeVar("T")


def is_current(connection: sa.Connection) -> bool:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return False
    revision = connection.scalar(sa.select(sa.column("version_num")).select_from(sa.table(VERSION_TABLE)))
    if revision is not None and revision not in REVISIONS:
        raise StoreError(
            f"The store is at version {revision}, written by a newer release; this one knows up to "
            f"{REVISIONS[-1]}. Upgrade airflow-provider-drift here. Nothing was changed."
        )
    return bool(revision == REVISIONS[-1])


def migrate(connection: sa.Connection) -> None:
    """Apply what is missing. The caller holds the store's write lock."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    # Airflow logs to standard output, where Alembic's chatter would land amid a command's JSON.
    chatter = logging.getLogger("alembic.runtime.migration")
    with _migrating:
        level = chatter.level
        chatter.setLevel(logging.WARNING)
        try:
            command.upgrade(config, "head")
        finally:
            chatter.setLevel(level)


class StoreConfigError(StoreError, ConfigError):
    """The store's connection is missing or of no use, which no waiting mends."""


class NoStoreError(StoreError):
    """The store is a SQLite file that nothing has created yet, or that lies on another machine."""


@contextmanager
def reading(conn_id: str | None) -> Iterator[sa.Connection]:
    """Yield a connection that sees one moment of an up-to-date store.

    A SQLite file that does not exist reads as empty and is not created: it may be on another machine.
    """
    with ExitStack() as stack:
        try:
            engine = stack.enter_context(_opened(conn_id, create=False))
        except NoStoreError:
            empty = stack.enter_context(_engine("sqlite", lambda: _connect_sqlite(":memory:")).connect())
            tables.metadata.create_all(empty, checkfirst=False)
            yield empty
            return
        with _transaction(engine, write=False) as connection:
            if is_current(connection):
                yield connection
                return
        with _transaction(engine, write=True):
            pass
        with _transaction(engine, write=False) as connection:
            yield connection


@contextmanager
def writing(conn_id: str | None, *, create: bool = False) -> Iterator[sa.Connection]:
    """Yield the only writing connection to an up-to-date store. All of its work is kept, or none.

    :param create: make the SQLite file if there is none. For those who add to the store.
    """
    with _opened(conn_id, create=create) as engine, _transaction(engine, write=True) as connection:
        yield connection


def upgrade(*, conn_id: str | None = None) -> str:
    """Create or upgrade the store, as the first gate also does, and return its version."""
    with writing(conn_id, create=True):
        return REVISIONS[-1]


def why_absent(*, conn_id: str | None = None) -> str | None:
    """Explain that the store's SQLite file does not exist, for those who must not take that for no issue."""
    try:
        with _opened(conn_id, create=False):
            return None
    except NoStoreError as error:
        return str(error)


def chunks(values: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    """Cut a list for ``IN``, since a statement takes only so many parameters."""
    remaining = iter(values)
    while chunk := list(islice(remaining, size)):
        yield chunk


def rows_among(
    connection: sa.Connection, query: Any, column: sa.ColumnElement[Any], values: Iterable[Any]
) -> list[Any]:
    return [row for chunk in chunks(values) for row in connection.execute(query.where(column.in_(chunk)))]


def change_among(
    connection: sa.Connection, change: sa.Update | sa.Delete, column: sa.Column[Any], values: Iterable[Any]
) -> int:
    return sum(connection.execute(change.where(column.in_(chunk))).rowcount for chunk in chunks(values))


def insert_all(connection: sa.Connection, table: sa.Table, rows: Iterable[dict[str, Any]]) -> None:
    if listed := list(rows):
        connection.execute(table.insert(), listed)


@contextmanager
def _opened(conn_id: str | None, *, create: bool) -> Iterator[sa.Engine]:
    conn_id = conn_id or DEFAULT_CONN_ID
    where, engine = f"the connection {conn_id!r}", None
    try:
        found = connections.find_connection(conn_id, ask_metadata_database=True)
        found = found and _as_database(found)
        if found is not None and found.conn_type != "sqlite":
            engine = _engine(*connections.server_driver(found))
        else:
            path = _local_file(conn_id) if found is None else _sqlite_file(found)
            where = str(path)
            if create and found is None:
                path.parent.mkdir(parents=True, exist_ok=True)
            # A connection that names a missing folder is broken, and fails as it connects.
            elif not create and not path.exists() and (found is None or path.parent.is_dir()):
                raise NoStoreError(
                    f"There is no store at {path} yet. The first gate creates it, as does `airflow-drift db "
                    f"upgrade`. If gates run on another machine or in another container, define the "
                    f"connection {conn_id!r} for a PostgreSQL or MySQL database that all can reach."
                )
            engine = _engine("sqlite", lambda: _connect_sqlite(path))
        yield engine
    except NoStoreError:
        raise
    except Exception as error:
        if engine is not None and not isinstance(error, sa.exc.SQLAlchemyError | OSError):
            raise
        cause = str(getattr(error, "orig", None) or error).strip()
        text = cause if isinstance(error, DriftError) else f"The store at {where} failed: {cause}"
        # A traceback would show the cause unmasked.
        kind = StoreConfigError if isinstance(error, ConfigError) else StoreError
        raise kind(connections.without_secrets(text, conn_id)) from None


def _as_database(connection: Any) -> Any:
    """A connection of our own type names its database system in an extra."""
    if connection.conn_type != "drift":
        return connection
    plain, extra = copy.copy(connection), dict(connection.extra_dejson)
    plain.conn_type = extra.pop("backend", None) or "postgres"
    plain.extra = json.dumps(extra)
    return plain


def _local_file(conn_id: str) -> Path:
    if conn_id != DEFAULT_CONN_ID:
        raise connections.not_defined(conn_id)
    if executor := connections.remote_executor():
        raise ConfigError(
            f"Tasks run under {executor}, where a SQLite file on each worker would lose issues. Define the "
            f"connection {DEFAULT_CONN_ID!r} for a PostgreSQL or MySQL database, or pass store_conn_id."
        )
    return connections.airflow_home() / LOCAL_FILE


def _sqlite_file(connection: Any) -> Path:
    # Read from a URI, the path arrives as the schema, without its first slash.
    path = (connection.host or "") + (f"/{connection.schema}" if connection.schema else "")
    if not path.strip("/") or ":memory:" in path:
        raise ConfigError(f"The connection {connection.conn_id!r} needs the path of a file as its host.")
    return Path(path).expanduser()


def _connect_sqlite(path: Path | str) -> sqlite3.Connection:
    # We begin transactions ourselves: the driver would leave reads and DDL outside them.
    opened = sqlite3.connect(path, timeout=LOCK_SECONDS, isolation_level=None)
    opened.execute("PRAGMA foreign_keys = ON")
    return opened


def _engine(scheme: str, connect: Any) -> sa.Engine:
    # Without a pool nothing outlives a fork or a changed password, and closing frees MySQL's lock.
    return sa.create_engine(f"{scheme}://", creator=connect, poolclass=sa.NullPool, hide_parameters=True)


@contextmanager
def _transaction(engine: sa.Engine, *, write: bool) -> Iterator[sa.Connection]:
    with engine.connect() as connection:
        if engine.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
        elif write:
            _lock(connection)
        else:
            connection.execution_options(isolation_level="REPEATABLE READ")
        if write and not is_current(connection):
            migrate(connection)
        yield connection
        connection.commit()


def _lock(connection: sa.Connection) -> None:
    if connection.dialect.name == "postgresql":
        # Under a stricter level we would go on seeing the store as it was before we waited.
        connection.execution_options(isolation_level="READ COMMITTED")
        connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'")
        connection.exec_driver_sql(f"SET LOCAL idle_in_transaction_session_timeout = '{_SILENT_SECONDS}s'")
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_POSTGRES_LOCK)))
        return
    connection.exec_driver_sql(f"SET SESSION wait_timeout = {_SILENT_SECONDS}, sql_mode = 'TRADITIONAL'")
    # MySQL's locks span the server, and their names hold 64 characters.
    name = sa.func.left(sa.func.concat("drift.", sa.func.coalesce(sa.func.database(), "")), 64)
    if not connection.scalar(sa.select(sa.func.get_lock(name, LOCK_SECONDS))):
        raise TimeoutError(f"another writer has held it for {LOCK_SECONDS} seconds")
    connection.commit()
