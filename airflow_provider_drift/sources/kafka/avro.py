"""Avro messages: bare ones under a given schema, or ones that name theirs in a registry."""

from __future__ import annotations

import io
import json
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote
from uuid import UUID

import httpx

from airflow_provider_drift import connections
from airflow_provider_drift.model.errors import ConfigError, UnreachableError, UnreadableError
from airflow_provider_drift.model.sources import Topic
from airflow_provider_drift.sources.base import Block
from airflow_provider_drift.sources.formats.avro.records import RecordType
from airflow_provider_drift.sources.formats.json.decoding import records_block
from airflow_provider_drift.sources.kafka.values import Decode, frame_size

_SCHEMA_NOT_FOUND = 40403
# Messages of another format may each seem to name another schema.
MOST_UNUSABLE_IDS = 100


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


def bare(source: Topic) -> Decode:
    given = source.avro_schema
    try:
        if not isinstance(given, dict):
            given = json.loads(given if str(given).lstrip().startswith("{") else Path(given).read_bytes())
        return partial(_block, RecordType([given]), 0)
    except (OSError, ValueError, UnreadableError) as error:
        raise ConfigError(f"The avro_schema of {source.name} cannot be used: {error}.") from None


class Registered:
    """Finds what decodes a message, by the bytes that it starts with."""

    def __init__(self, conn_id: str, timeout: float) -> None:
        self._registry = SchemaRegistry(conn_id, timeout)
        self._known: dict[bytes, Decode] = {}
        self._unusable = 0

    def __call__(self, value: bytes) -> Decode:
        return self._known.get(frame := value[: frame_size(value)]) or self._look_up(frame)

    def _look_up(self, frame: bytes) -> Decode:
        if not 0 < frame_size(frame) == len(frame):
            return _NO_ID
        if self._unusable >= MOST_UNUSABLE_IDS:
            return _NOT_ASKED
        try:
            type_ = RecordType(
                self._registry.schemas(UUID(bytes=frame[1:]) if frame[0] else int.from_bytes(frame[1:]))
            )
            self._known[frame] = partial(_block, type_, len(frame))
        except UnreadableError as error:
            self._known[frame], self._unusable = partial(_refused, str(error)), self._unusable + 1
        return self._known[frame]


def _refused(cause: str, values: list[bytes], part: int) -> Block:
    return records_block([UnreadableError(cause)] * len(values), [part], [len(values)])


_NO_ID = partial(_refused, "it has no schema's id at its start or in its header")


_NOT_ASKED = partial(_refused, f"its schema was not looked up, after {MOST_UNUSABLE_IDS} that were of no use")


def _block(type_: RecordType, start: int, values: list[bytes], part: int) -> Block:
    return type_.block([_decoded(value[start:], type_) for value in values], part)


def _decoded(payload: bytes, type_: RecordType) -> Any:
    stream = io.BytesIO(payload)
    try:
        record = type_.read(stream)
    # Bytes of another schema can fail in any way, and the error may quote them.
    except Exception as error:
        return UnreadableError(f"it does not decode with its Avro schema ({type(error).__name__})")
    if stream.tell() < len(payload):
        return UnreadableError("it is longer than its Avro schema allows, so another schema wrote it")
    return record
