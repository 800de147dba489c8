"""Turns a ``conn_id`` into a hook, a filesystem or a database connection.

No other package below the entry points imports Airflow, and this one does so only when called.
A connection that is missing or of the wrong kind is a ``ConfigError``. One that could not be looked up
is an ``UnreachableError``, because a retry may find it.
"""

from airflow_provider_drift.connections.databases import db_hook, server_driver
from airflow_provider_drift.connections.lookup import (
    airflow_home,
    find_connection,
    not_defined,
    remote_executor,
    require_connection,
    without_secrets,
)
from airflow_provider_drift.connections.services import (
    filesystem,
    kafka_consumer,
    named_in,
    spark_url,
    storage_options,
    text_extras,
)

__all__ = [
    "airflow_home",
    "db_hook",
    "filesystem",
    "find_connection",
    "kafka_consumer",
    "named_in",
    "not_defined",
    "remote_executor",
    "require_connection",
    "server_driver",
    "spark_url",
    "storage_options",
    "text_extras",
    "without_secrets",
]
