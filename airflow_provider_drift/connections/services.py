"""A connection as what the client of an object store, Kafka or Spark takes."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from airflow_provider_drift.connections.lookup import require_connection, without_secrets
from airflow_provider_drift.model.errors import ConfigError, UnreachableError, missing_extra
from airflow_provider_drift.model.urls import ObjectUrl

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem


def named_in(url: str) -> str | None:
    """As in Airflow, ``s3://lake@bucket/key`` names the connection ``lake``."""
    return parsed.conn_id if (parsed := ObjectUrl.parse(url)) else None


def filesystem(url: str, conn_id: str | None = None) -> AbstractFileSystem:
    from airflow.sdk import ObjectStoragePath

    # Some providers answer an unknown connection by trying the machine's own credentials.
    if conn_id := conn_id or named_in(url):
        require_connection(conn_id)
    parsed = ObjectUrl.parse(url)
    try:
        if parsed and parsed.protocol == "abfs":
            return _azure_filesystem(parsed, conn_id)
        return ObjectStoragePath(url, conn_id=conn_id).fs
    except ConfigError:
        raise
    except (ImportError, ValueError) as error:
        advice = f"No filesystem opens {url}: {error}. Is the Airflow provider for it installed?"
        raise ConfigError(without_secrets(advice, conn_id)) from None
    except Exception as error:
        raise UnreachableError(without_secrets(f"{url} cannot be reached: {error}", conn_id)) from None


def _azure_filesystem(url: ObjectUrl, conn_id: str | None) -> AbstractFileSystem:
    from adlfs import AzureBlobFileSystem  # type: ignore[import-not-found]
    from airflow.sdk import ObjectStoragePath

    if url.host and not conn_id:
        # adlfs speaks to the Blob endpoint, which Data Lake accounts have too.
        fs = AzureBlobFileSystem(account_name=url.account, account_host=url.host.replace(".dfs.", ".blob."))
    else:
        # Airflow knows only some of Azure's schemes, and would take a container for a connection.
        fs = ObjectStoragePath(f"abfs://{url.bucket}", conn_id=conn_id).fs
    # Another account may well have a container of that name.
    if url.account not in (None, account := fs.service_client.account_name):
        whose = f"the connection {conn_id!r}" if conn_id else "the worker's environment"
        raise ConfigError(
            f"{url.of(url.key)} is in the account {url.account!r}, but {whose} leads to {account!r}."
        )
    return fs


def text_extras(connection: Any) -> dict[str, str]:
    """A connection's extra, for a library that takes its options as text."""
    extra = connection.extra_dejson
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in extra.items()}


def storage_options(conn_id: str) -> dict[str, str]:
    """A connection as options of the ``object_store`` library, through which deltalake reads."""
    connection = require_connection(conn_id)
    if connection.conn_type == "aws":
        return _s3_options(conn_id)
    extra, options = text_extras(connection), {}
    if connection.conn_type in ("wasb", "adls", "azure_data_lake"):
        options = _azure_options(connection, extra)
    elif connection.conn_type == "google_cloud_platform":
        options = {"service_account": extra.get("key_path"), "service_account_key": extra.get("keyfile_dict")}
    return {name: value for name, value in (*options.items(), *extra.items()) if value}


def _azure_options(connection: Any, extra: dict[str, str]) -> dict[str, str | None]:
    """The extras ``account_name``, ``account_key``, ``sas_token`` and ``tenant_id`` need no translation."""
    if text := extra.get("connection_string"):
        parts = dict(part.partition("=")[::2] for part in text.split(";"))
        endpoint = parts.get("BlobEndpoint", "")
        return {
            "account_name": parts.get("AccountName"),
            "account_key": parts.get("AccountKey"),
            "sas_token": parts.get("SharedAccessSignature"),
            "endpoint": endpoint,
            "allow_http": "true" if endpoint.startswith("http://") else None,
        }
    account = (connection.host or "").rpartition("://")[2].partition(".")[0]
    if extra.get("tenant_id"):
        return {"account_name": account, "client_id": connection.login, "client_secret": connection.password}
    return {"account_name": account or connection.login, "account_key": connection.password}


def _s3_options(conn_id: str) -> dict[str, str]:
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
