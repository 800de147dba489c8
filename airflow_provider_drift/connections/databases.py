"""A connection as a database's hook or driver."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from airflow_provider_drift.connections.lookup import require_connection, without_secrets
from airflow_provider_drift.model.errors import ConfigError, missing_extra

if TYPE_CHECKING:
    from airflow.providers.common.sql.hooks.sql import DbApiHook

CONNECT_SECONDS = 15


def db_hook(conn_id: str) -> DbApiHook:
    """Return the hook of any database that has a provider built on common.sql."""
    from airflow.providers.common.sql.hooks.sql import DbApiHook

    connection = require_connection(conn_id)
    try:
        hook = connection.get_hook()
    except Exception as error:
        raise ConfigError(
            f"The connection {conn_id!r} gives no hook: {without_secrets(str(error), conn_id).rstrip('.')}. "
            f"Is the Airflow provider for {connection.conn_type!r} installed?"
        ) from None
    if not isinstance(hook, DbApiHook):
        raise ConfigError(f"The connection {conn_id!r} is of type {connection.conn_type!r}, not a database.")
    return hook


def server_driver(connection: Any) -> tuple[str, Callable[[], Any]]:
    """Return SQLAlchemy's scheme for a PostgreSQL or MySQL connection, and a function that connects.

    A hook's own SQLAlchemy engine will not do: it drops extras such as ``sslmode``.
    """
    if connection.conn_type == "postgres":
        return _postgres_driver(connection)
    if connection.conn_type == "mysql":
        return _mysql_driver(connection)
    raise ConfigError(
        f"The connection {connection.conn_id!r} is of type {connection.conn_type!r}, "
        "where postgres, mysql or sqlite is needed."
    )


def _postgres_driver(connection: Any) -> tuple[str, Callable[[], Any]]:
    try:
        from airflow.providers.postgres.hooks.postgres import USE_PSYCOPG3, PostgresHook
    except ImportError:
        raise missing_extra("PostgreSQL", "postgres") from None
    extra = {"connect_timeout": CONNECT_SECONDS, **connection.extra_dejson}
    # SQLAlchemy needs rows as tuples.
    extra.pop("cursor", None)
    adapted = copy.copy(connection)
    adapted.extra = json.dumps(extra)
    hook = PostgresHook(postgres_conn_id=connection.conn_id, connection=adapted)
    return "postgresql+psycopg" if USE_PSYCOPG3 else "postgresql+psycopg2", hook.get_conn


def _mysql_driver(connection: Any) -> tuple[str, Callable[[], Any]]:
    try:
        import pymysql
    except ImportError:
        raise missing_extra("MySQL", "mysql") from None
    extra = connection.extra_dejson
    if extra.get("iam"):
        raise ConfigError(f"The connection {connection.conn_id!r} needs a password: IAM is not supported.")
    options = {
        "host": connection.host or "localhost",
        "port": int(connection.port or 3306),
        "user": connection.login,
        # PyMySQL would encode text as Latin-1.
        "password": (connection.password or "").encode(),
        "database": connection.schema or None,
        "unix_socket": extra.get("unix_socket"),
        "ssl": _mysql_tls(extra),
        "charset": "utf8mb4",
        "connect_timeout": CONNECT_SECONDS,
        # The first covers only opening the socket. This one is for the login, and is lifted after it.
        "read_timeout": CONNECT_SECONDS,
        "client_flag": pymysql.constants.CLIENT.FOUND_ROWS,
    }

    def connect() -> Any:
        opened: Any = pymysql.connect(**options)
        # PyMySQL has no public way to change it, and resets the socket's own timeout at each read.
        opened._read_timeout = None
        # PyMySQL goes on in the clear when the server offers no TLS.
        if options["ssl"] and not opened.server_capabilities & pymysql.constants.CLIENT.SSL:
            opened.close()
            raise pymysql.OperationalError("The connection asks for TLS, which the server does not offer.")
        return opened

    return "mysql+pymysql", connect


def _mysql_tls(extra: dict[str, Any]) -> dict[str, Any] | None:
    """Translate the TLS extras of the MySQL provider's two drivers."""
    given = extra.get("ssl") or {}
    tls = dict(json.loads(given) if isinstance(given, str) else given)
    tls |= {name: extra[f"ssl_{name}"] for name in ("ca", "cert", "key") if f"ssl_{name}" in extra}
    mode = str(extra.get("ssl_mode", "")).upper()
    if mode == "DISABLED" or (not tls and mode in ("", "PREFERRED")):
        return None
    by_name = mode == "VERIFY_IDENTITY" or str(extra.get("ssl_verify_identity")).lower() == "true"
    verified = by_name or mode == "VERIFY_CA" or "ca" in tls
    if verified and not tls.keys() & {"ca", "capath"}:
        raise ConfigError('To verify a MySQL server, name its authority in the extra: {"ssl": {"ca": PATH}}.')
    return {"check_hostname": by_name, "verify_mode": verified} | tls
