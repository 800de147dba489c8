"""Turns a ``conn_id`` into a hook, a filesystem or a database connection.

No other module below the entry points imports Airflow, and this one does so only when called.
A connection that is missing or of the wrong kind is a ``ConfigError``. One that could not be looked up
is an ``UnreachableError``, because a retry may find it.
"""

from __future__ import annotations

import copy
import json
import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, quote_plus

from airflow_provider_drift.model.errors import ConfigError, DriftError, UnreachableError, missing_extra
from airflow_provider_drift.model.issue import MASK

if TYPE_CHECKING:
    from airflow.providers.common.sql.hooks.sql import DbApiHook
    from fsspec import AbstractFileSystem

CONNECT_SECONDS = 15

_SECRET_NAME = re.compile(r"pass|pwd|secret|token|key|credential|signature|auth|connection_string|dsn", re.I)
# Kept from earlier lookups: the outage that a message reports may also have taken the secrets backend.
_secrets: defaultdict[str, set[str]] = defaultdict(set)


def find_connection(conn_id: str, *, ask_metadata_database: bool = False) -> Any | None:
    """Return Airflow's connection, or None if it is certain that there is none.

    :param ask_metadata_database: also look where only Airflow's own servers do, so that a script beside
        them finds what was entered in the UI.
    """
    from airflow.sdk import Connection
    from airflow.sdk.exceptions import AirflowNotFoundException

    try:
        try:
            found = Connection.get(conn_id)
        except AirflowNotFoundException:
            found = _ask_each_backend(conn_id)
        if found is None and ask_metadata_database and _supervisor() is None:
            found = _ask_metadata_database(conn_id)
    except Exception as error:
        # The text of the error may quote the connection, whose secrets we then cannot know.
        raise UnreachableError(
            f"The connection {conn_id!r} could not be looked up ({type(error).__name__}). "
            "Check that it is well formed, and that Airflow's API server and secrets backend answer."
        ) from None
    if found is not None:
        _secrets[conn_id].update(_secret_values({"password": found.password, "extra": found.extra}))
    return found


def require_connection(conn_id: str) -> Any:
    if (found := find_connection(conn_id)) is None:
        raise not_defined(conn_id)
    return found


def not_defined(conn_id: str) -> ConfigError:
    return ConfigError(
        f"The connection {conn_id!r} is not defined. Add it, or set AIRFLOW_CONN_{conn_id.upper()}."
    )


def _supervisor() -> Any | None:
    """The channel through which a task, a trigger or a DAG file reaches Airflow."""
    return getattr(sys.modules.get("airflow.sdk.execution_time.task_runner"), "SUPERVISOR_COMMS", None)


def _ask_each_backend(conn_id: str) -> Any | None:
    """Look again and let errors through, for Airflow also says "isn't defined" when a backend fails."""
    from airflow.sdk.execution_time.secrets.execution_api import ExecutionAPISecretsBackend
    from airflow.sdk.execution_time.supervisor import ensure_secrets_backend_loaded

    for backend in ensure_secrets_backend_loaded():
        ask = _ask_api_server if isinstance(backend, ExecutionAPISecretsBackend) else backend.get_connection
        if found := ask(conn_id):
            return found
    return None


def _ask_api_server(conn_id: str) -> Any | None:
    from airflow.sdk import Connection
    from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
    from airflow.sdk.execution_time.comms import ErrorResponse, GetConnection

    if (supervisor := _supervisor()) is None:
        return None
    try:
        answer = supervisor.send(GetConnection(conn_id=conn_id))
    except AirflowRuntimeError as error:
        answer = error.error
    if not isinstance(answer, ErrorResponse):
        return Connection.get(conn_id)
    if answer.error is not ErrorType.CONNECTION_NOT_FOUND:
        raise AirflowRuntimeError(answer)
    return None


def _ask_metadata_database(conn_id: str) -> Any | None:
    import sqlalchemy
    from airflow import settings
    from airflow.secrets.metastore import MetastoreBackend

    if (engine := settings.engine) is None:
        return None
    # Connecting would create the file.
    if engine.dialect.name == "sqlite" and not Path(engine.url.database or "").is_file():
        return None
    if not sqlalchemy.inspect(engine).has_table("connection"):
        return None
    return MetastoreBackend().get_connection(conn_id)


def without_secrets(text: str, conn_id: str | None) -> str:
    """Mask a connection's password and secret extras, and the password of any URL, in a message."""
    if conn_id and conn_id not in _secrets:
        with suppress(DriftError):
            find_connection(conn_id)
    spellings = {
        spelling
        for secret in _secrets.get(conn_id or "", ())
        for spelling in (
            secret,
            repr(secret)[1:-1],
            json.dumps(secret)[1:-1],
            quote(secret, safe="", errors="replace"),
            quote_plus(secret, errors="replace"),
        )
    }
    for spelling in sorted(spellings, key=len, reverse=True):
        # A secret of a few letters also occurs inside ordinary words.
        pattern = re.escape(spelling) if len(spelling) > 4 else rf"(?<!\w){re.escape(spelling)}(?!\w)"
        text = re.sub(pattern, MASK, text)
    return re.sub(r"(?<=://)([^/:@\s]*):[^/\s]*@", rf"\1:{MASK}@", text)


def _secret_values(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for inner_name, inner in value.items():
            yield from _secret_values(inner, str(inner_name))
    elif isinstance(value, list):
        for inner in value:
            yield from _secret_values(inner, name)
    elif value and not isinstance(value, bool):
        if _SECRET_NAME.search(name):
            yield str(value)
        if str(value).lstrip().startswith("{"):
            with suppress(ValueError):
                yield from _secret_values(json.loads(value))


def db_hook(conn_id: str) -> DbApiHook:
    """Return the hook of any database that has a provider built on common.sql."""
    from airflow.providers.common.sql.hooks.sql import DbApiHook

    connection = require_connection(conn_id)
    if connection.conn_type == "mysql" and find_spec("airflow.providers.mysql") is None:
        return _pymysql_hook(connection)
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


def _pymysql_hook(connection: Any) -> DbApiHook:
    """Stand in for the MySQL provider, which cannot be installed without a C compiler."""
    import sqlalchemy
    from airflow.providers.common.sql.hooks.sql import DbApiHook

    scheme, connect = _mysql_driver(connection)

    class PyMySqlHook(DbApiHook):
        conn_name_attr = "mysql_conn_id"

        def get_conn(self) -> Any:
            return connect()

        @property
        def sqlalchemy_url(self) -> sqlalchemy.URL:
            return sqlalchemy.URL.create(
                scheme, connection.login, None, connection.host, connection.port, connection.schema
            )

        def get_sqlalchemy_engine(self, engine_kwargs: Any = None) -> sqlalchemy.Engine:
            return sqlalchemy.create_engine(self.sqlalchemy_url, creator=connect, **engine_kwargs or {})

    return PyMySqlHook(connection.conn_id, connection=connection, escape_word_format="`{}`")


def filesystem(url: str, conn_id: str | None = None) -> AbstractFileSystem:
    """Return the filesystem of a URL. As in Airflow, ``s3://lake@bucket/key`` names the connection too."""
    from airflow.sdk import ObjectStoragePath

    # Some providers answer an unknown connection by trying the machine's own credentials.
    named = re.match(r"[\w+.-]+://([^/:@]+)@", url)
    if conn_id := conn_id or (named[1] if named else None):
        require_connection(conn_id)
    try:
        return ObjectStoragePath(url, conn_id=conn_id).fs
    except (ImportError, ValueError) as error:
        advice = f"No filesystem opens {url}: {error}. Is the Airflow provider for it installed?"
        raise ConfigError(without_secrets(advice, conn_id)) from None
    except Exception as error:
        raise UnreachableError(without_secrets(f"{url} cannot be reached: {error}", conn_id)) from None


def text_extras(connection: Any) -> dict[str, str]:
    """A connection's extra, for a library that takes its options as text."""
    extra = connection.extra_dejson
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in extra.items()}


def storage_options(conn_id: str) -> dict[str, str]:
    """A connection as options of the ``object_store`` library, through which deltalake reads."""
    connection = require_connection(conn_id)
    if connection.conn_type != "aws":
        return text_extras(connection)
    try:
        from airflow.providers.amazon.aws.hooks.s3 import S3Hook
    except ImportError:
        raise missing_extra("S3", "s3") from None
    hook = S3Hook(aws_conn_id=conn_id)
    keys, endpoint = hook.get_credentials(), hook.conn_config.get_service_endpoint_url("s3")
    options = {
        "aws_access_key_id": keys.access_key,
        "aws_secret_access_key": keys.secret_key,
        "aws_session_token": keys.token,
        "aws_region": hook.conn_config.region_name,
        "aws_endpoint_url": endpoint,
        "aws_allow_http": "true" if endpoint and endpoint.startswith("http://") else None,
    }
    return {name: value for name, value in options.items() if value}


def kafka_consumer(conn_id: str, defaults: dict[str, Any], enforced: dict[str, Any]) -> Any:
    """Return a consumer that has subscribed to nothing, set up as the Kafka provider would."""
    try:
        from airflow.providers.apache.kafka.hooks.base import KafkaBaseHook
        from confluent_kafka import Consumer
    except ImportError:
        raise missing_extra("A topic", "kafka") from None

    class ConsumerHook(KafkaBaseHook):
        def _get_client(self, config: dict[str, Any]) -> Any:
            return Consumer(defaults | config | enforced)

    require_connection(conn_id)
    try:
        return ConsumerHook(conn_id).get_conn  # type: ignore[no-untyped-call]
    except Exception as error:
        advice = f"The connection {conn_id!r} gives no Kafka client: {error}"
        raise ConfigError(without_secrets(advice, conn_id)) from None


def spark_url(conn_id: str) -> str:
    """The address of a Spark Connect server, with the connection's token in it."""
    try:
        from airflow.providers.apache.spark.hooks.spark_connect import SparkConnectHook
    except ImportError:
        raise missing_extra("Spark", "spark") from None
    connection = require_connection(conn_id)
    if connection.conn_type not in ("spark_connect", "spark-connect") or not connection.host:
        raise ConfigError(f"The connection {conn_id!r} needs the type spark_connect, and a host.")
    try:
        server, mark, options = SparkConnectHook(conn_id).get_connection_url().partition("/;")
    except ValueError:
        raise ConfigError(f"The host of the connection {conn_id!r} must be a name without a path.") from None
    # The hook leaves a slash in a token as it is, and pyspark then refuses the address and quotes it.
    return server + mark + options.replace("/", "%2F")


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
        from airflow.providers.postgres.hooks.postgres import PostgresHook
    except ImportError:
        raise missing_extra("PostgreSQL", "postgres") from None
    extra = {"connect_timeout": CONNECT_SECONDS, **connection.extra_dejson}
    # SQLAlchemy needs rows as tuples.
    extra.pop("cursor", None)
    adapted = copy.copy(connection)
    adapted.extra = json.dumps(extra)
    hook = PostgresHook(postgres_conn_id=connection.conn_id, connection=adapted)
    return hook.sqlalchemy_scheme, hook.get_conn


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
        "client_flag": pymysql.constants.CLIENT.FOUND_ROWS,
    }

    def connect() -> Any:
        opened: Any = pymysql.connect(**options)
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


def airflow_home() -> Path:
    return Path(os.path.expandvars(os.environ.get("AIRFLOW_HOME", "~/airflow"))).expanduser()


def remote_executor() -> str | None:
    """Name a configured executor that runs tasks on other machines."""
    from airflow.sdk.configuration import conf

    # These executors tell their own workers that the executor is the local one.
    if os.environ.get("AIRFLOW_IS_K8S_EXECUTOR_POD"):
        return "KubernetesExecutor"
    if os.environ.get("AIRFLOW_IS_EXECUTOR_CONTAINER"):
        return "a container executor"
    # An entry may carry a team, an alias and a module: "team=alias:module.Class".
    entries = re.split(r"[,;]", conf.get("core", "executor", fallback="") or "")
    names = (re.split(r"[=:.]", entry)[-1].strip() for entry in entries)
    return next((name for name in names if name not in ("", "LocalExecutor")), None)
