"""Avro container files. The header gives the schema."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from airflow_provider_drift.model.errors import UnreadableError, missing_extra
from airflow_provider_drift.model.types import Field
from airflow_provider_drift.sources.arrow_cells import Columns, check_names
from airflow_provider_drift.sources.avro_message_types import message_columns, message_fields
from airflow_provider_drift.sources.base import Block, Job
from airflow_provider_drift.sources.reading import Reading

try:
    import fastavro

    from airflow_provider_drift.sources.avro_blocks import Container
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
        container = Container(stream)
        named: dict[str, Any] = {}
        schema = fastavro.parse_schema(json.loads(container.schema_text), named)
        fields = message_fields(schema, named)
        check_names([field.name for field in fields])
        yield _batches(container, schema), fields


def _batches(container: Container, schema: Any) -> Iterator[list[Any]]:
    records: list[Any] = []
    start = 0
    for count, content in container.blocks():
        block = io.BytesIO(content)
        for _ in range(count):
            if len(records) == CHUNK_ROWS or block.tell() - start > CHUNK_BYTES:
                yield records
                records, start = [], block.tell()
            records.append(fastavro.schemaless_reader(block, schema))
        if block.tell() < len(content):
            raise UnreadableError("it is damaged: a block holds more records than it says")
        start -= len(content)
    yield records


def _file(reading: Reading, part: int) -> Iterator[Job]:
    with _open(reading, part) as (batches, fields):
        if reading.need.head is not None:
            yield [Block(Columns(fields, {}, 0), [part], [0])]
            return
        for records in batches:
            block = Block(message_columns(fields, records), [part], [len(records)], whole=False)
            yield partial(list, [block])
