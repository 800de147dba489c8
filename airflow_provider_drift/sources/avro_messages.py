"""Avro messages: bare ones under a given schema, or ones that name theirs in a registry."""

from __future__ import annotations

import io
import json
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from airflow_provider_drift.model.errors import ConfigError, UnreadableError, missing_extra
from airflow_provider_drift.model.topics import Topic
from airflow_provider_drift.model.types import Field
from airflow_provider_drift.sources.avro_message_types import message_columns, message_fields
from airflow_provider_drift.sources.base import Block
from airflow_provider_drift.sources.json_text import records_block
from airflow_provider_drift.sources.message_values import FRAME_BYTES, MAGIC
from airflow_provider_drift.sources.schema_registry import SchemaRegistry

try:
    import fastavro
except ImportError:
    raise missing_extra("Avro", "avro") from None


class _Schema(NamedTuple):
    parsed: Any
    fields: tuple[Field, ...]


class AvroMessages:
    def __init__(self, source: Topic) -> None:
        # By the bytes that a message starts with.
        self._schemas: dict[bytes, _Schema | UnreadableError] = {}
        self._registry, self._frame = None, 0
        if source.registry_conn_id is not None:
            self._registry, self._frame = SchemaRegistry(source.registry_conn_id, source.timeout), FRAME_BYTES
            return
        given = source.avro_schema
        try:
            if not isinstance(given, dict):
                given = json.loads(given if str(given).lstrip().startswith("{") else Path(given).read_bytes())
            self._schemas[b""] = _parsed([given])
        except (OSError, ValueError, UnreadableError) as error:
            raise ConfigError(f"The avro_schema of {source.name} cannot be used: {error}.") from None

    def blocks(self, values: list[bytes], part: int) -> list[Block]:
        """One for each run of messages that have the same schema."""
        blocks = []
        for frame, alike in groupby(values, lambda value: value[: self._frame]):
            schema = self._schema(frame)
            if isinstance(schema, UnreadableError):
                errors = [schema for _ in alike]
                blocks.append(records_block(errors, [part], [len(errors)]))
                continue
            records = [_decoded(value[self._frame :], schema) for value in alike]
            # This numbers the records that did not decode, and reports them.
            block = records_block([{} if type(r) is dict else r for r in records], [part], [len(records)])
            try:
                block.records = message_columns(schema.fields, [r for r in records if type(r) is dict])
            except pa.ArrowException:
                raise UnreadableError("a value does not fit the type that its Avro schema states") from None
            blocks.append(block)
        return blocks

    def _schema(self, frame: bytes) -> _Schema | UnreadableError:
        if frame not in self._schemas and self._registry is not None:
            if len(frame) < FRAME_BYTES or not frame.startswith(MAGIC):
                return UnreadableError("it does not start with the id of a schema")
            try:
                self._schemas[frame] = _parsed(self._registry.schemas(int.from_bytes(frame[1:])))
            except UnreadableError as error:
                self._schemas[frame] = error
        return self._schemas[frame]


def _parsed(schemas: list[Any]) -> _Schema:
    """The last of some schemas, which may use the names that the others define."""
    named: dict[str, Any] = {}
    try:
        *_, parsed = (fastavro.parse_schema(schema, named) for schema in schemas)
    except Exception as error:
        raise UnreadableError(f"the schema is not valid Avro ({type(error).__name__}: {error})") from None
    return _Schema(parsed, message_fields(parsed, named))


def _decoded(payload: bytes, schema: _Schema) -> Any:
    stream = io.BytesIO(payload)
    try:
        record = fastavro.schemaless_reader(stream, schema.parsed)
    # Bytes of another schema can fail in any way, and the error may quote them.
    except Exception as error:
        return UnreadableError(f"it does not decode with its Avro schema ({type(error).__name__})")
    if stream.tell() < len(payload):
        return UnreadableError("it is longer than its Avro schema allows, so another schema wrote it")
    return record
