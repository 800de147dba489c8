"""Parquet. The footer gives the schema, and every page of a column that is needed is decoded."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.types import CONTAINERS, NULL, Field
from airflow_provider_drift.sources.base import BLOCK_BYTES, BLOCK_ROWS, Block, Job, ReadRequest
from airflow_provider_drift.sources.cells.arrow import Columns, check_values, fields_of
from airflow_provider_drift.sources.files.reading import SMALL_FILE_BYTES, FilePass, compression_of
from airflow_provider_drift.sources.formats.parquet.batches import (
    GROUP_BYTES,
    ParquetFile,
    gathered,
    open_reader,
)
from airflow_provider_drift.sources.formats.parquet.footer import Footer, footer_of, footer_size
from airflow_provider_drift.sources.formats.text_table import merged
from airflow_provider_drift.sources.threads import ahead

_TAIL_BYTES = 16 << 10
# Spark wraps far INT96 timestamps around, and Arrow then reads them as instants outside these microseconds.
_INT96_RANGE = range(-2_440_588 * 86_400_000_000, 10**18)


@dataclass(frozen=True)
class _Shape:
    """What follows from a schema alone, kept while file after file has the same."""

    schema: bytes
    # Arrow's own types for the columns, and whether DuckDB wrote them.
    typing: tuple[bytes | None, bool]
    fields: tuple[Field, ...]
    # The leaf columns of each field.
    leaves: dict[str, list[int]]
    # The fields whose null counts change what is reported, by their place.
    doubtful: list[int]
    # The fields that hold an INT96 timestamp.
    with_int96: frozenset[str]


def stated_fields(file_pass: FilePass, part: int) -> tuple[Field, ...]:
    with _open(file_pass, part) as stream:
        return fields_of(open_reader(stream).schema_arrow)


def jobs(file_pass: FilePass) -> Iterator[Job]:
    if file_pass.request.head is not None:
        step, known = 4 if file_pass.storage.is_remote else 125, list[_Shape]()
        for start in range(0, len(file_pass.parts), step):
            yield partial(_footers, file_pass, list(file_pass.parts[start : start + step]), known)
        return
    shapes: list[_Shape] = []
    for is_small, groups in groupby(
        file_pass.groups(most=250), lambda g: file_pass.weight(g[0]) <= SMALL_FILE_BYTES
    ):
        # Only its footer tells whether a small file also decodes to little, and a job cannot stream.
        threads = (32 if file_pass.storage.is_remote else 2) if is_small else 1
        for blocks, left in ahead(partial(_small_files, file_pass, shapes), groups, threads):
            yield partial(list, blocks)
            for part in left:
                yield from file_pass.guarded(part, _file(file_pass, part, shapes))


@contextmanager
def _open(file_pass: FilePass, part: int) -> Iterator[Any]:
    file = file_pass.files[part]
    # A name such as "x.parquet.gzip" usually tells only how the pages inside are compressed.
    is_packed = compression_of(file.path) and not _starts_as_parquet(file_pass, part)
    with (
        pa.BufferReader(file_pass.document(part))
        if is_packed
        else file_pass.storage.open_for_arrow(file) as stream
    ):
        yield stream
    # For a small object, another request would double the time.
    if not file_pass.storage.is_remote or file.size > SMALL_FILE_BYTES:
        file_pass.check_unchanged(part)


def _only_footer(file_pass: FilePass, part: int, tail: bytes | None) -> tuple[pq.ParquetReader, bytes]:
    if tail and tail.endswith(b"PAR1") and (size := footer_size(tail)) <= len(tail):
        return open_reader(pa.BufferReader(tail)), tail[-size:]
    with _open(file_pass, part) as stream:
        return open_reader(stream), footer_of(stream)


def _starts_as_parquet(file_pass: FilePass, part: int) -> bool:
    with file_pass.storage.open(file_pass.files[part]) as stream:
        return stream.read(4) == b"PAR1"


def _shape(reader: pq.ParquetReader, footer: Footer, request: ReadRequest, known: list[_Shape]) -> _Shape:
    metadata = footer.metadata
    typing = (metadata.metadata or {}).get(b"ARROW:schema"), "DuckDB" in metadata.created_by
    for shape in tuple(known):
        # ``ParquetSchema.equals`` would take a list for a struct, and a duration for an integer.
        if shape.schema == footer.schema and shape.typing == typing:
            return shape
    schema, fields = metadata.schema, fields_of(reader.schema_arrow)
    # Most writers mark every column nullable, which then says nothing about the data.
    # DuckDB marks what its optimiser happens to know, such as a constant.
    is_marked = any(field.required for field in fields) and not typing[1]
    leaves: dict[str, list[int]] = {field.name: [] for field in fields}
    for leaf, path in enumerate(reader.column_paths):
        leaves[path[0]].append(leaf)
    doubtful = [
        place
        for place, field in enumerate(fields)
        if (expected := request.by_name.get(field.name))
        and field.type.kind not in CONTAINERS
        and (expected.type != field.type or (expected.required and not is_marked))
    ]
    with_int96 = frozenset(
        name for name, own in leaves.items() if any(schema.column(n).physical_type == "INT96" for n in own)
    )
    fields = fields if is_marked else tuple(map(as_required, fields))
    shape = _Shape(footer.schema, typing, fields, leaves, doubtful, with_int96)
    known[:] = [*known[-3:], shape]
    return shape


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


def _footers(file_pass: FilePass, parts: list[int], known: list[_Shape]) -> list[Block]:
    alike: list[tuple[tuple[Field, ...], list[int]]] = []
    failures = []
    # All the reading comes first: between parses, each system call would wait for Python's lock.
    files = file_pass.files.take(parts)
    tails = [None if compression_of(f.path) else file_pass.storage.tail(f, _TAIL_BYTES) for f in files]
    for part, tail in zip(parts, tails, strict=True):
        try:
            reader, data = _only_footer(file_pass, part, tail)
            footer = Footer(data, reader.metadata, [shape.schema for shape in known])
            fields = _fields(_shape(reader, footer, file_pass.request, known), footer)
        except Exception as error:
            failures.append(file_pass.failure(part, error))
            continue
        if not alike or (alike[-1][0] is not fields and alike[-1][0] != fields):
            alike.append((fields, []))
        alike[-1][1].append(part)
    return [Block(Columns(fields, {}, 0), same, [0] * len(same)) for fields, same in alike] + failures


def _small_files(file_pass: FilePass, known: list[_Shape], parts: list[int]) -> tuple[list[Block], list[int]]:
    """The blocks of the first files, as far as there is room, and the files that are left to be streamed."""
    blocks: list[Block] = []
    room = BLOCK_BYTES if file_pass.storage.is_remote else GROUP_BYTES // 2
    for part in parts if file_pass.weight(parts[0]) <= SMALL_FILE_BYTES else ():
        try:
            with _open(file_pass, part) as stream:
                file, block_of = _prepared(file_pass, part, stream, known)
                room, rows = room - file.size(file.groups), sum(map(file.rows, file.groups))
                if room < 0 or rows > BLOCK_ROWS:
                    break
                block = block_of(file.whole(file.groups), rows, whole=True)
        except Exception as error:
            block = file_pass.failure(part, error)
        blocks.append(block)
    return list(merged(blocks)), parts[len(blocks) :]


def _prepared(
    file_pass: FilePass, part: int, stream: Any, known: list[_Shape]
) -> tuple[ParquetFile, Callable[..., Block]]:
    """The file with its columns chosen, and what makes a block of its rows."""
    file = ParquetFile(stream, [shape.schema for shape in known])
    shape = _shape(file.reader, file.footer, file_pass.request, known)
    request, fields = file_pass.request, _fields(shape, file.footer)
    # With both types, since only reading it shows that a column is as empty as the footer says.
    either = [*shape.fields, *(fields[place] for place in shape.doubtful)]
    file.choose({field.name for field in either if request.reads(field) or field.name in request.required})
    return file, partial(_block, part, shape, fields)


def _file(file_pass: FilePass, part: int, known: list[_Shape]) -> Iterator[Job]:
    with _open(file_pass, part) as stream:
        file, block = _prepared(file_pass, part, stream, known)
        if not file.leaves or not file.groups:
            rows = sum(map(file.rows, file.groups))
            for start in range(0, max(rows, 1), BLOCK_ROWS):
                yield [block(file.whole([]), min(BLOCK_ROWS, rows - start), whole=rows <= BLOCK_ROWS)]
            return
        for group in file.groups:
            if file.rows(group) <= 2 * BLOCK_ROWS and file.size([group]) <= GROUP_BYTES:
                yield partial(_group, file_pass, part, file, group, block)
                continue
            for table in gathered(file.batches(group)):
                yield partial(_streamed, table, block)


def _group(
    file_pass: FilePass, part: int, file: ParquetFile, group: int, block: Callable[..., Block]
) -> list[Block]:
    with _open(file_pass, part) as stream:
        table = file.whole([group], open_reader(stream, file.metadata))
    return [block(table, table.num_rows)]


def _streamed(table: pa.Table, block: Callable[..., Block]) -> list[Block]:
    return [block(table.combine_chunks(), table.num_rows)]


def _block(
    part: int, shape: _Shape, fields: tuple[Field, ...], table: pa.Table, rows: int, *, whole: bool = False
) -> Block:
    arrays = dict(zip(table.schema.names, table.columns, strict=True))
    # The values have the last word over the footer's null counts.
    for place in shape.doubtful:
        own, array = shape.fields[place], arrays.get(shape.fields[place].name)
        if array is not None and array.null_count < rows and (array.null_count or fields[place] != own):
            fields = (*fields[:place], Field(own.name, own.type), *fields[place + 1 :])
    check_values(arrays)
    for name in shape.with_int96.intersection(arrays):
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
