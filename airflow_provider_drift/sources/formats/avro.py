"""Avro container files. The header gives the schema."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.types import Field
from airflow_provider_drift.sources.arrow_cells import Columns
from airflow_provider_drift.sources.avro_blocks import Container
from airflow_provider_drift.sources.avro_records import RecordType
from airflow_provider_drift.sources.base import Block, Job
from airflow_provider_drift.sources.reading import Reading

# Decoded records take many times the room of their bytes.
CHUNK_BYTES = 1 << 20
CHUNK_ROWS = 16 << 10


def stated_fields(reading: Reading, part: int) -> tuple[Field, ...]:
    with _open(reading, part) as (_, type_):
        return type_.fields


def jobs(reading: Reading) -> Iterator[Job]:
    for part in reading.parts:
        yield from reading.guarded(part, _file(reading, part))


@contextmanager
def _open(reading: Reading, part: int) -> Iterator[tuple[Container, RecordType]]:
    with reading.stream(part) as stream, reading.decoding():
        container = Container(stream)
        yield container, RecordType([json.loads(container.schema_text)])


def _batches(container: Container, type_: RecordType) -> Iterator[list[Any]]:
    records: list[Any] = []
    start = 0
    for count, block in container.blocks():
        for _ in range(count):
            if len(records) == CHUNK_ROWS or block.tell() - start > CHUNK_BYTES:
                yield records
                records, start = [], block.tell()
            records.append(type_.read(block))
        start -= block.tell()
        if block.read(1):
            raise UnreadableError("it is damaged: a block holds more records than it says")
    yield records


def _file(reading: Reading, part: int) -> Iterator[Job]:
    with _open(reading, part) as (container, type_):
        if reading.need.head is not None:
            yield [Block(Columns(type_.fields, {}, 0), [part], [0])]
            return
        for records in _batches(container, type_):
            block = replace(type_.block(records, part), whole=False)
            yield partial(list, [block])
