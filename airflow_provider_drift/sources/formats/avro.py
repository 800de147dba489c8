"""Avro container files. The header gives the schema."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from airflow_provider_drift.model.errors import UnreadableError, missing_extra
from airflow_provider_drift.model.limits import MAX_DOCUMENT_BYTES
from airflow_provider_drift.model.types import Field
from airflow_provider_drift.sources.arrow_cells import Columns, check_names
from airflow_provider_drift.sources.avro_message_types import message_columns, message_fields
from airflow_provider_drift.sources.base import Block, Job
from airflow_provider_drift.sources.reading import Reading

try:
    import fastavro
except ImportError:
    raise missing_extra("Avro", "avro") from None

# Decoded records take many times the room of their bytes.
CHUNK_BYTES = 1 << 20
CHUNK_ROWS = 16 << 10


def stated_fields(reading: Reading, part: int) -> tuple[Field, ...]:
    with _open(reading, part) as (_, fields):
        return fields


def jobs(reading: Reading) -> Iterator[Job]:
    for part in reading.parts:
        yield from reading.guarded(part, _file(reading, part))


@contextmanager
def _open(reading: Reading, part: int) -> Iterator[tuple[Any, tuple[Field, ...]]]:
    with reading.stream(part) as stream, reading.decoding():
        counted: Any = _Counted(stream)
        reader = fastavro.reader(counted)
        named: dict[str, Any] = {}
        schema = fastavro.parse_schema(json.loads(reader.metadata["avro.schema"]), named)
        fields = message_fields(schema, named)
        check_names([field.name for field in fields])
        yield _batches(reader, counted), fields


class _Counted:
    """A stream that knows how far it was read, and refuses a length that only damage explains."""

    def __init__(self, stream: Any) -> None:
        self._stream, self.position = stream, 0

    def read(self, size: int) -> bytes:
        if not 0 <= size <= MAX_DOCUMENT_BYTES:
            raise UnreadableError(f"it is no Avro file, or has a block over {MAX_DOCUMENT_BYTES >> 20} MiB")
        content: bytes = self._stream.read(size)
        self.position += len(content)
        return content


def _batches(reader: Any, stream: _Counted) -> Iterator[list[Any]]:
    records: list[Any] = []
    start = stream.position
    for record in reader:
        if len(records) == CHUNK_ROWS or (records and stream.position - start > CHUNK_BYTES):
            yield records
            records, start = [], stream.position
        records.append(record)
    yield records


def _file(reading: Reading, part: int) -> Iterator[Job]:
    with _open(reading, part) as (batches, fields):
        if reading.need.head is not None:
            yield [Block(Columns(fields, {}, 0), [part], [0])]
            return
        for records in batches:
            block = Block(message_columns(fields, records), [part], [len(records)], whole=False)
            yield partial(list, [block])
