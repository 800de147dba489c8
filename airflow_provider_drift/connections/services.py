"""A connection as what the client of an object store, Kafka or Spark takes."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING, Any

from airflow_provider_drift.connections.lookup import require_connection, without_secrets
from airflow_provider_drift.model.errors import ConfigError, UnreachableError, missing_extra

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem


def named_in(url: str) -> str | None:
    """As in Airflow, ``s3://lake@bucket/key`` names the connection ``lake``."""
    return found[1] if (found := re.match(r"[\w+.-]+://([^/:@]+)@", url)) else None


def filesystem(url: str, conn_id: str | None = None) -> AbstractFileSystem:
    from airflow.sdk import ObjectStoragePath

    # Some providers answer an unknown connection by trying the machine's own credentials.
    if conn_id := conn_id or named_in(url):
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
