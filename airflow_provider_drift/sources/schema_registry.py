"""Schemas by id, from a registry with Confluent's REST interface."""

from __future__ import annotations

import json
from typing import Any
from urllib.parse import quote
from uuid import UUID

import httpx

from airflow_provider_drift import connections
from airflow_provider_drift.model.errors import UnreachableError, UnreadableError

_SCHEMA_NOT_FOUND = 40403


class SchemaRegistry:
    def __init__(self, conn_id: str, timeout: float) -> None:
        self._conn_id, self._timeout = conn_id, timeout

    def schemas(self, schema_id: int | UUID) -> list[Any]:
        """The Avro schema of an id, after those that it refers to."""
        path = f"schemas/{'guids' if isinstance(schema_id, UUID) else 'ids'}/{schema_id}"
        try:
            return list(map(json.loads, dict.fromkeys(self._texts(path))))
        except (AttributeError, KeyError, TypeError, ValueError):
            raise UnreachableError(f"the connection {self._conn_id!r} leads to no schema registry") from None

    def _texts(self, path: str) -> list[str]:
        entry = self._get(path)
        if (kind := entry.get("schemaType", "AVRO")) != "AVRO":
            raise UnreadableError(f"its schema is {kind}, not Avro")
        paths = [
            f"subjects/{quote(other['subject'], safe='')}/versions/{other['version']}"
            for other in entry.get("references") or ()
        ]
        return [*(text for path in paths for text in self._texts(path)), entry["schema"]]

    def _get(self, path: str) -> dict[str, Any]:
        found = connections.require_connection(self._conn_id)
        host = found.host or ""
        try:
            base = httpx.URL(host if "://" in host else f"{found.schema or 'http'}://{host}")
            base = base.copy_with(port=found.port) if found.port else base
            login = (found.login, found.password or "") if found.login else None
            reply = httpx.get(f"{str(base).rstrip('/')}/{path}", auth=login, timeout=self._timeout)
            if reply.status_code == 404 and reply.json().get("error_code") == _SCHEMA_NOT_FOUND:
                raise UnreadableError(f"the registry has no schema {path.rpartition('/')[2]}")
            if not reply.is_success:
                raise UnreachableError(
                    f"the schema registry answered {reply.status_code} {reply.reason_phrase}"
                )
            entry: dict[str, Any] = reply.json()
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            cause = connections.without_secrets(str(error), self._conn_id)
            raise UnreachableError(f"the schema registry failed: {type(error).__name__}: {cause}") from None
        return entry
