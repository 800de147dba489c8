"""Cells over Arrow columns, typed or text."""

from __future__ import annotations

import binascii
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.contracts.arrow import field_from_arrow, type_to_arrow
from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.limits import MAX_COLUMNS, MAX_DEPTH
from airflow_provider_drift.model.types import (
    CONTAINERS,
    INSTANTS,
    MAX_PRECISION,
    STRING,
    TEMPORAL,
    DataType,
    Field,
    Kind,
)
from airflow_provider_drift.sources.cells.base import (
    NOWHERE,
    Cells,
    Lists,
    Positions,
    Run,
    Scalars,
    Structs,
    Typing,
    pick,
    python_value,
    where,
)

# The last day that microseconds can count, and how DuckDB and PostgreSQL write an infinite date.
_LAST_DAY, _INFINITE_DAY = 106_751_990, 2**31 - 1


def fields_of(schema: pa.Schema) -> tuple[Field, ...]:
    """Translate a file's schema, refusing one that is ambiguous or over a limit."""
    _check_nesting(list(schema), 1)
    return tuple(map(field_from_arrow, schema))


def _check_nesting(fields: list[pa.Field], depth: int) -> None:
    if fields and depth > MAX_DEPTH:
        raise UnreadableError(f"its fields nest deeper than the limit of {MAX_DEPTH} levels")
    check_names([field.name for field in fields])
    for field in fields:
        _check_nesting([field.type.field(i) for i in range(field.type.num_fields)], depth + 1)


def check_names(names: Collection[str]) -> None:
    if len(names) > MAX_COLUMNS:
        raise UnreadableError(f"it has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}")
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise UnreadableError(f"duplicate column name: {name!r} appears {count} times")


def check_values(columns: Mapping[str, Any]) -> None:
    """Refuse what a type cannot hold. Parquet's reader lets it through, and later steps trust the type."""
    for name, column in columns.items():
        try:
            column.validate(full=True)
            for array in getattr(column, "chunks", [column]):
                _check_instants(array)
        except pa.ArrowInvalid as error:
            what = "text that is not UTF-8" if "UTF8" in str(error) else "a value out of range for its type"
            raise UnreadableError(f"the column {name!r} has {what}") from None


def _check_instants(array: pa.Array) -> None:
    if pa.types.is_timestamp(array.type) and array.type.unit in ("s", "ms"):
        array.cast(pa.timestamp("us", array.type.tz))
    elif pa.types.is_date32(array.type):
        days = pc.abs(array.view(pa.int32()).cast(pa.int64()))
        if pc.any(pc.and_(pc.greater(days, _LAST_DAY), pc.not_equal(days, _INFINITE_DAY))).as_py():
            raise pa.ArrowInvalid
    elif pa.types.is_nested(array.type):
        for below in array.flatten() if pa.types.is_struct(array.type) else [array.values]:
            _check_instants(below)


class Columns(Structs):
    """Columns of one length. A field that has no array was not read, and shows its type alone."""

    ordered = True

    def __init__(
        self,
        fields: Iterable[Field],
        arrays: Mapping[str, pa.Array | pa.ChunkedArray],
        size: int,
        typing: Typing = Typing.TYPED,
    ) -> None:
        self.fields = {field.name: field for field in fields}
        self.arrays, self.size, self.typing = arrays, size, typing

    @classmethod
    def of_text(cls, names: Iterable[str], arrays: Mapping[str, Any], size: int) -> Columns:
        return cls((Field(name, STRING) for name in names), arrays, size, Typing.TEXT)

    @property
    def names(self) -> Collection[str]:
        return self.fields

    def stated_type(self, name: str) -> str | None:
        return str(self.fields[name].type) if self.typing is Typing.TYPED else None

    def _member(self, name: str) -> Cells:
        return arrow_cells(self.fields[name], self.arrays.get(name), self.size, self.rows, self.typing)


def arrow_cells(field: Field, array: Any, size: int, rows: Positions | None, typing: Typing) -> Cells:
    type_ = field.type
    nullable = typing is Typing.TYPED and not field.required
    if array is None and type_.kind not in CONTAINERS:
        return Cells(size, rows, [Scalars(type_, typing, size, None, rows)], nullable=nullable)
    if array is None:
        array, size, rows = pa.array([], type_to_arrow(type_)), 0, NOWHERE
    array = _plain(array)
    nulls = where(array.is_null()) if array.null_count else NOWHERE
    runs: list[Run] = []
    if type_.kind in CONTAINERS:
        slots = where(array.is_valid()) if array.null_count else None
        present = array if slots is None else array.take(slots)
        run: Run
        if type_.kind is Kind.STRUCT:
            members = zip((member.name for member in type_.fields), present.flatten(), strict=True)
            run = Columns(type_.fields, dict(members), len(present))
            run.ordered = False
        else:
            run = _ArrowLists(type_, present)
        run.type, run.slots, run.rows = type_, slots, rows if slots is None else pick(rows, slots)
        runs.append(run)
    elif type_.kind is not Kind.NULL:
        finer = array if getattr(array.type, "unit", None) == "ns" and type_.kind in TEMPORAL else None
        runs.append(Scalars(type_, typing, size, _standard(array, type_), rows, nanoseconds=finer))
    container = array if type_.kind in CONTAINERS else None
    return Cells(size, rows, runs, nulls, nullable=nullable, container=container)


def _plain(array: Any) -> pa.Array:
    """Undo chunking and encodings, which change no value."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if isinstance(array, pa.ExtensionArray):
        return _plain(array.storage)
    if isinstance(array, pa.DictionaryArray):
        return _plain(array.dictionary_decode())
    return _plain(pc.run_end_decode(array)) if isinstance(array, pa.RunEndEncodedArray) else array


def is_kept_as_text(type_: DataType) -> bool:
    """Whether values of this type travel as text, because SQL has no type for them."""
    return type_.kind is Kind.ANY or (type_.kind is Kind.DECIMAL and sum(type_.digits) > MAX_PRECISION)


def storage_type(type_: DataType) -> pa.DataType:
    """The Arrow type in which the engine holds values. Instants are in UTC, with no zone attached."""
    if type_.kind in INSTANTS:
        return pa.timestamp("us")
    return pa.string() if is_kept_as_text(type_) else type_to_arrow(type_)


def _standard(array: pa.Array, type_: DataType) -> pa.Array:
    if array.type == (target := storage_type(type_)):
        return array
    if type_.kind is Kind.UUID and pa.types.is_fixed_size_binary(array.type):
        data = memoryview(array.buffers()[1] or b"")[array.offset * 16 :][: len(array) * 16]
        return pc.if_else(array.is_valid(), uuid_texts(bytes(data)), None)
    if is_kept_as_text(type_):
        return pa.array([str(python_value(value)) if value.is_valid else None for value in array], target)
    return pc.cast(array, options=pc.CastOptions(target, allow_time_truncate=True))


def uuid_texts(data: bytes) -> pa.Array:
    """:param data: 16 bytes for each."""
    digits = np.frombuffer(binascii.hexlify(data), np.uint8).reshape(-1, 32)
    # In Arrow's memory, which goes back to the system once the keys have spilled.
    texts = np.frombuffer(buffer := pa.allocate_buffer(36 * len(digits)), np.uint8).reshape(-1, 36)
    texts.fill(ord("-"))
    for hyphens, (start, end) in enumerate(pairwise((0, 8, 12, 16, 20, 32))):
        # As one item a row, a group is copied in one step.
        group = f"V{end - start}"
        texts[:, start + hyphens : end + hyphens].view(group)[:] = digits[:, start:end].view(group)
    ends = np.arange(0, texts.size + 1, 36, dtype=np.int32)
    return pa.Array.from_buffers(pa.string(), len(texts), [None, pa.py_buffer(ends), buffer])


class _ArrowLists(Lists):
    typing = Typing.TYPED

    def __init__(self, type_: DataType, array: pa.Array) -> None:
        if pa.types.is_map(array.type):
            array = array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))
        self.type, self.size, self._array = type_, len(array), array
        self.lengths = pc.list_value_length(array).to_numpy().astype(np.int64)

    @cached_property
    def _children(self) -> list[Cells]:
        items = self._array.flatten()
        arrays = items.flatten() if self.type.kind is Kind.MAP else [items]
        return [
            arrow_cells(field, array, len(items), self.child_rows, self.typing)
            for field, array in zip(self.type.fields, arrays, strict=True)
        ]

    def children(self) -> list[Cells]:
        return self._children

    def raw(self, position: int) -> Any:
        items = python_value(self._array[position])
        return dict(entry.values() for entry in items) if self.type.kind is Kind.MAP else items
