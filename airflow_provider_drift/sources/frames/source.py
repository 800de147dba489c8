"""Opens a ``Frame``: takes its data as Arrow columns or JSON records, and cuts that into blocks."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any
from uuid import uuid4

import pyarrow as pa

from airflow_provider_drift.model.errors import ConfigError, UnreadableError
from airflow_provider_drift.model.frames import Frame, FrameData, is_frame
from airflow_provider_drift.model.issue import IssueKind
from airflow_provider_drift.model.report import Pinned
from airflow_provider_drift.model.types import (
    ANY,
    CONTAINERS,
    FREEFORM,
    NULL,
    NUMBERS,
    STRING,
    Field,
    Kind,
)
from airflow_provider_drift.sources.base import BLOCK_ROWS, Block, Job, Opened, Problem, ReadRequest
from airflow_provider_drift.sources.cells.arrow import Columns, arrow_cells, fields_of
from airflow_provider_drift.sources.cells.base import Cells, Typing
from airflow_provider_drift.sources.cells.json import DECODER, json_cells
from airflow_provider_drift.sources.formats.json.reader import element_blocks
from airflow_provider_drift.sources.formats.parquet.reader import as_required
from airflow_provider_drift.sources.frames.tables import FrameTable, is_pandas, is_polars, table_of
from airflow_provider_drift.sources.frames.values import json_texts

# Decoded JSON takes ten times the room of its text.
_BLOCK_RECORDS = 16 << 10
# A table, or the JSON of each record.
Piece = FrameTable | list[bytes]


class OpenedFrame(Opened):
    source: Frame
    unit = "frame"

    def __init__(self, source: Frame) -> None:
        self.source, self.parts = source, [source.name]
        self._pieces: list[Piece] = []
        self._fields: list[tuple[Field, ...]] = []
        if not isinstance(source.data, FrameData):
            raise ConfigError(f"{source.name} is a task's output, which only an operator can fetch.")
        try:
            pieces = _pieces(_repeatable(source.data))
            self._fields = [_fields(piece) if isinstance(piece, FrameTable) else () for piece in pieces]
            self._pieces = pieces
        except MemoryError:
            raise
        except Exception as error:
            # The message of another library may quote the data.
            cause = (
                str(error)
                if isinstance(error, UnreadableError)
                else f"reading it raised {type(error).__name__}"
            )
            self.problems = [Problem(IssueKind.UNREADABLE, 0, cause)]

    def pinned(self) -> Pinned:
        return {"kind": "frame", "conn_id": None, "location": [*self.parts], "digest": self._digest}

    @cached_property
    def _digest(self) -> str:
        digest = hashlib.sha256()
        for piece in self._pieces:
            for name, column in piece.columns.items() if isinstance(piece, FrameTable) else [("", piece)]:
                digest.update(ascii((name, len(column))).encode())
                for start in range(0, len(column), BLOCK_ROWS):
                    some = column[start : start + BLOCK_ROWS]
                    if isinstance(some, list):
                        digest.update(b"\n".join([*some, b""]))
                    else:
                        digest.update(_serialized(some.combine_chunks()))
        # Data that could not be read is like no other.
        return digest.hexdigest()[:32] if self._pieces else uuid4().hex

    def stated_fields(self) -> tuple[Field, ...] | None:
        return (self._fields[0] or None) if len(set(self._fields)) == 1 else None

    def jobs(self, request: ReadRequest) -> Iterator[Job]:
        for piece, fields in zip(self._pieces, self._fields, strict=True):
            is_table = isinstance(piece, FrameTable)
            size = piece.size if isinstance(piece, FrameTable) else len(piece)
            step = BLOCK_ROWS if is_table else _BLOCK_RECORDS
            whole = size <= step and len(self._pieces) == 1
            for rows in (slice(start, min(start + step, size)) for start in range(0, size or 1, step)):
                if isinstance(piece, FrameTable):
                    yield partial(_table_blocks, piece, fields, rows, request.by_name, whole=whole)
                else:
                    yield partial(element_blocks, 0, piece[rows], None, whole=whole)


def _repeatable(data: FrameData) -> Any:
    """The data as it is now, or for a stream, what it gave when it was first read."""
    given = data.given
    if type(given).__name__ == "LazyFrame":
        return given.collect()
    if isinstance(given, Sequence | pa.Table | pa.RecordBatch) or is_pandas(given) or is_polars(given):
        return given
    if data.drained is None:
        # Stays if the stream breaks off, since its rest must not pass for all of it.
        data.drained = UnreadableError("its stream broke off when it was first read")
        data.drained = pa.table(given) if is_frame(given) else list(given)
    if isinstance(data.drained, UnreadableError):
        raise data.drained
    return data.drained


def _pieces(data: Any) -> list[Piece]:
    if is_frame(data):
        return [table_of(data)]
    items = list(data)
    if items and all(map(is_frame, items)):
        tables: list[Piece] = [table for table in map(table_of, items) if table.size]
        # An empty page has no columns either, and that is no drift.
        return tables or [table_of(items[0])]
    is_paged = all(isinstance(item, list) for item in items)
    return [json_texts((record for page in items for record in page) if is_paged else items)]


def _serialized(array: pa.Array) -> pa.Buffer:
    batch, sink = pa.record_batch([array], [""]), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def _fields(table: FrameTable) -> tuple[Field, ...]:
    typed = [(name, column.type) for name, column in table.columns.items() if not isinstance(column, list)]
    stated = {field.name: field for field in fields_of(pa.schema(typed))}
    return tuple(stated.get(name, Field(name, ANY)) for name in table.columns)


def _table_blocks(
    table: FrameTable, fields: tuple[Field, ...], rows: slice, expected: Mapping[str, Field], *, whole: bool
) -> list[Block]:
    size = rows.stop - rows.start
    shown = []
    for field in fields:
        # Every column of a frame allows nulls, and one of nothing else has a guess for a type.
        nulls = getattr(table.columns[field.name], "null_count", 0)
        is_blank = nulls == table.size and (nulls or table.has_loose_types)
        shown.append(
            Field(field.name, NULL, required=not nulls)
            if is_blank
            else replace(as_required(field), required=not nulls)
        )
    arrays = {name: column[rows] for name, column in table.columns.items()}
    records = _FrameColumns(shown, arrays, size)
    records.loosely = expected if table.has_loose_types else {}
    return [Block(records, [0], [size], whole=whole)]


class _FrameColumns(Columns):
    # Whatever takes a frame goes by the names of its columns.
    ordered = False
    # The fields whose columns are judged by their values alone, as JSON's numbers and strings are.
    loosely: Mapping[str, Field]

    def _member(self, name: str) -> Cells:
        field, column = self.fields[name], self.arrays[name]
        if isinstance(column, list):
            return json_cells(list(map(DECODER.decode, column)), self.rows)
        if name not in self.loosely or (wanted := self.loosely[name].type) == field.type:
            return super()._member(name)
        if field.type.kind is Kind.TIMESTAMP and wanted.kind is Kind.DATE:
            with suppress(pa.ArrowInvalid):
                if (days := column.cast(pa.date32())).cast(column.type).equals(column):
                    return arrow_cells(replace(field, type=wanted), days, self.size, self.rows, self.typing)
        if {field.type.kind, wanted.kind} <= NUMBERS:
            typing = Typing.JSON_NUMBER
        elif field.type == STRING and wanted.kind not in NUMBERS | CONTAINERS | FREEFORM | {Kind.BOOLEAN}:
            typing = Typing.JSON_STRING
        else:
            return super()._member(name)
        return arrow_cells(Field(name, STRING), column.cast(pa.string()), self.size, self.rows, typing)
