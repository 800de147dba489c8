"""Parquet. The footer gives the schema, and only columns that must be tested are read."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.types import CONTAINERS, NULL, Field
from airflow_provider_drift.sources.arrow_cells import Columns, check_values, fields_of
from airflow_provider_drift.sources.base import BLOCK_BYTES, BLOCK_ROWS, Block, Job, Need
from airflow_provider_drift.sources.parquet_footer import Footer, footer_of, footer_size
from airflow_provider_drift.sources.reading import SMALL_FILE_BYTES, Reading, compression_of, done
from airflow_provider_drift.sources.text_table import merged

# A larger row group is streamed, instead of being read whole on a thread of its own.
GROUP_BYTES = 8 * BLOCK_BYTES
_TAIL_BYTES = 16 << 10
# Spark wraps far INT96 timestamps around, and Arrow then reads them as instants outside these microseconds.
_INT96_RANGE = range(-2_440_588 * 86_400_000_000, 10**18)


@dataclass(frozen=True)
class _Shape:
    """What follows from a schema alone, kept while file after file has the same."""

    schema: bytes
    # Arrow's own types for the columns, and whether DuckDB wrote them.
    origin: tuple[bytes | None, bool]
    fields: tuple[Field, ...]
    # The leaf columns of each field.
    leaves: dict[str, list[int]]
    # The fields whose null counts change what is reported, by their place.
    doubtful: list[int]
    # The fields that hold an INT96 timestamp.
    with_int96: frozenset[str]


def stated_fields(reading: Reading, part: int) -> tuple[Field, ...]:
    with _open(reading, part) as (reader, _):
        return fields_of(reader.schema_arrow)


def jobs(reading: Reading) -> Iterator[Job]:
    if reading.need.head is not None:
        step, known = 4 if reading.storage.is_remote else 125, list[_Shape]()
        for start in range(0, len(reading.parts), step):
            yield partial(_footers, reading, list(reading.parts[start : start + step]), known)
        return
    for group in reading.groups(most=250):
        if reading.weight(group[0]) <= SMALL_FILE_BYTES:
            yield partial(_small_files, reading, group)
        else:
            yield from reading.guarded(group[0], _file(reading, group[0], []))


@contextmanager
def _open(reading: Reading, part: int, metadata: pq.FileMetaData | None = None) -> Iterator[tuple[Any, Any]]:
    """A ``ParquetReader``, and the stream below it."""
    file = reading.files[part]
    # A name such as "x.parquet.gzip" usually tells only how the pages inside are compressed.
    is_packed = compression_of(file.path) and not _starts_as_parquet(reading, part)
    with (
        pa.BufferReader(reading.document(part))
        if is_packed
        else reading.storage.open_for_arrow(file) as stream
    ):
        yield _reader(stream, metadata), stream
    # For a small object, another request would double the time.
    if not reading.storage.is_remote or file.size > SMALL_FILE_BYTES:
        reading.check_unchanged(part)


def _reader(stream: Any, metadata: pq.FileMetaData | None = None) -> pq.ParquetReader:
    reader = pq.ParquetReader()
    # Spark's INT96 timestamps overflow as nanoseconds outside the years 1677 to 2262.
    reader.open(
        stream,
        metadata=metadata,
        buffer_size=1 << 20,
        coerce_int96_timestamp_unit="us",
        arrow_extensions_enabled=True,
        page_checksum_verification=True,
    )
    return reader


def _only_footer(reading: Reading, part: int, tail: bytes | None) -> tuple[pq.ParquetReader, bytes]:
    if tail and tail.endswith(b"PAR1") and (size := footer_size(tail)) <= len(tail):
        return _reader(pa.BufferReader(tail)), tail[-size:]
    with _open(reading, part) as (reader, stream):
        return reader, footer_of(stream)


def _starts_as_parquet(reading: Reading, part: int) -> bool:
    with reading.storage.open(reading.files[part]) as stream:
        return stream.read(4) == b"PAR1"


def _shape(reader: pq.ParquetReader, data: bytes, need: Need, known: list[_Shape]) -> tuple[_Shape, Footer]:
    metadata = reader.metadata
    footer = Footer(data, metadata, [shape.schema for shape in known])
    origin = (metadata.metadata or {}).get(b"ARROW:schema"), "DuckDB" in metadata.created_by
    for shape in tuple(known):
        # ``ParquetSchema.equals`` would take a list for a struct, and a duration for an integer.
        if shape.schema == footer.schema and shape.origin == origin:
            return shape, footer
    schema, fields = metadata.schema, fields_of(reader.schema_arrow)
    # Most writers mark every column nullable, which then says nothing about the data.
    # DuckDB marks what its optimiser happens to know, such as a constant.
    is_marked = any(field.required for field in fields) and not origin[1]
    leaves: dict[str, list[int]] = {field.name: [] for field in fields}
    for leaf, path in enumerate(reader.column_paths):
        leaves[path[0]].append(leaf)
    doubtful = [
        place
        for place, field in enumerate(fields)
        if (expected := need.by_name.get(field.name))
        and field.type.kind not in CONTAINERS
        and (expected.type != field.type or (expected.required and not is_marked))
    ]
    with_int96 = frozenset(
        name for name, own in leaves.items() if any(schema.column(n).physical_type == "INT96" for n in own)
    )
    fields = fields if is_marked else tuple(map(as_required, fields))
    shape = _Shape(footer.schema, origin, fields, leaves, doubtful, with_int96)
    known[:] = [*known[-3:], shape]
    return shape, footer


def as_required(field: Field) -> Field:
    return replace(
        field, required=True, type=replace(field.type, fields=tuple(map(as_required, field.type.fields)))
    )


def _fields(shape: _Shape, footer: Footer) -> tuple[Field, ...]:
    """The schema as the null counts correct it. The type of an all-null column is its writer's guess."""
    fields = shape.fields
    for place in shape.doubtful:
        field = fields[place]
        if nulls := footer.nulls(shape.leaves[field.name][0]):
            field = Field(field.name, NULL if nulls == footer.metadata.num_rows else field.type)
            fields = (*fields[:place], field, *fields[place + 1 :])
    return fields


def _footers(reading: Reading, parts: list[int], known: list[_Shape]) -> list[Block]:
    alike: list[tuple[tuple[Field, ...], list[int]]] = []
    failures = []
    # All the reading comes first: between parses, each system call would wait for Python's lock.
    files = reading.files.take(parts)
    tails = [None if compression_of(f.path) else reading.storage.tail(f, _TAIL_BYTES) for f in files]
    for part, tail in zip(parts, tails, strict=True):
        try:
            fields = _fields(*_shape(*_only_footer(reading, part, tail), reading.need, known))
        except Exception as error:
            failures.append(reading.failure(part, error))
            continue
        if not alike or (alike[-1][0] is not fields and alike[-1][0] != fields):
            alike.append((fields, []))
        alike[-1][1].append(part)
    return [Block(Columns(fields, {}, 0), same, [0] * len(same)) for fields, same in alike] + failures


def _small_files(reading: Reading, parts: list[int]) -> list[Block]:
    known: list[_Shape] = []
    return list(merged(b for part in parts for b in done(reading.guarded(part, _file(reading, part, known)))))


def _file(reading: Reading, part: int, known: list[_Shape]) -> Iterator[Job]:
    need = reading.need
    with _open(reading, part) as (reader, stream):
        shape, footer = _shape(reader, footer_of(stream), need, known)
        metadata, fields = reader.metadata, _fields(shape, footer)
        block = partial(_block, part, fields, shape.with_int96)
        wanted = [
            field.name
            for field in fields
            if need.reads(field)
            or (field.name in need.required and footer.nulls(shape.leaves[field.name][0]) != 0)
        ]
        leaves = [leaf for name in wanted for leaf in shape.leaves[name]]
        is_small = reading.weight(part) <= SMALL_FILE_BYTES and metadata.num_rows <= BLOCK_ROWS
        if is_small or not metadata.num_rows:
            table = reader.read_all(column_indices=leaves, use_threads=False)
            yield [block(table, metadata.num_rows, whole=True)]
            return
        for group in range(metadata.num_row_groups):
            facts = metadata.row_group(group)
            size = footer.uncompressed_size(group, leaves)
            if size <= GROUP_BYTES and facts.num_rows <= 2 * BLOCK_ROWS:
                yield partial(_group, reading, part, metadata, group, leaves, block)
                continue
            rows = max(1, min(BLOCK_ROWS, facts.num_rows * BLOCK_BYTES // max(size, 1)))
            for batch in reader.iter_batches(rows, [group], column_indices=leaves, use_threads=False):
                yield partial(list, [block(batch, batch.num_rows)])


def _group(
    reading: Reading, part: int, metadata: Any, group: int, leaves: list[int], block: Callable[..., Block]
) -> list[Block]:
    with _open(reading, part, metadata) as (reader, _):
        table = reader.read_row_group(group, column_indices=leaves, use_threads=False)
    return [block(table, metadata.row_group(group).num_rows)]


def _block(
    part: int,
    fields: tuple[Field, ...],
    with_int96: frozenset[str],
    table: Any,
    rows: int,
    *,
    whole: bool = False,
) -> Block:
    # Some writers leave the footer's total at zero.
    rows = table.num_rows if table.num_columns else rows
    arrays = dict(zip(table.schema.names, table.columns, strict=True))
    check_values(arrays)
    for name in with_int96.intersection(arrays):
        if any(map(_is_too_far, getattr(arrays[name], "chunks", [arrays[name]]))):
            raise UnreadableError(
                f"the column {name!r} has an INT96 timestamp before 4713 BC or after the year 33,000, "
                "on which readers disagree. Write it as TIMESTAMP_MICROS"
            )
    return Block(Columns(fields, arrays, rows), [part], [rows], whole=whole)


def _is_too_far(array: pa.Array) -> bool:
    if pa.types.is_nested(array.type):
        return any(map(_is_too_far, array.flatten() if pa.types.is_struct(array.type) else [array.values]))
    if not pa.types.is_timestamp(array.type) or array.type.unit != "us":
        return False
    return any(end.is_valid and end.value not in _INT96_RANGE for end in pc.min_max(array).values())
