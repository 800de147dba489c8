"""Avro messages: bare ones under a given schema, or ones that name theirs in a registry."""

from __future__ import annotations

import io
import json
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

from airflow_provider_drift.model.errors import ConfigError, UnreadableError
from airflow_provider_drift.model.topics import Topic
from airflow_provider_drift.sources.avro_records import RecordType
from airflow_provider_drift.sources.base import Block
from airflow_provider_drift.sources.bulk import in_bulk
from airflow_provider_drift.sources.json_text import records_block
from airflow_provider_drift.sources.message_values import Decode, frame_size
from airflow_provider_drift.sources.schema_registry import SchemaRegistry

# Messages of another format may each seem to name another schema.
MOST_UNUSABLE_IDS = 100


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


@in_bulk()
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
