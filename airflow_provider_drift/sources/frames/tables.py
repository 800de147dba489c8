"""Takes the columns out of a frame of pandas, Polars or Arrow. It imports neither pandas nor Polars."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any, TypeAlias

import pyarrow as pa

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.sources.cells.arrow import check_names, check_values
from airflow_provider_drift.sources.frames.values import json_texts

# Arrow keeps these exactly. Given others, or several, it may cut off a time or assume a zone.
_EXACT: tuple[set[type], ...] = ({str}, {bool}, {int}, {float}, {bytes}, {date}, {Decimal}, set())
_NO_ARROW_TYPE = (pa.ArrowException, TypeError, ValueError, OverflowError)
# An Arrow column, or the JSON of each value where they share no type.
Column: TypeAlias = pa.ChunkedArray | list[bytes]


@dataclass(frozen=True)
class FrameTable:
    columns: dict[str, Column]
    size: int
    # pandas has no usual type for dates, decimals or integers with nulls, so its types say little.
    has_loose_types: bool = False


def is_pandas(frame: Any) -> bool:
    return hasattr(type(frame), "iloc")


def is_polars(frame: Any) -> bool:
    return hasattr(type(frame), "get_columns")


def table_of(frame: Any) -> FrameTable:
    if is_pandas(frame):
        if frame.ndim != 2:
            raise UnreadableError("it is a single column. Call to_frame() on it")
        named, convert = list(_pandas_columns(frame)), _from_pandas
    elif is_polars(frame):
        named, convert = [(column.name, column) for column in frame.get_columns()], _from_polars
    else:
        frame = pa.table(frame)
        named, convert = list(zip(frame.column_names, frame.columns, strict=True)), _from_arrow
    check_names([name for name, _ in named])
    columns = {}
    for name, column in named:
        try:
            columns[name] = convert(column)
        except UnreadableError as error:
            raise UnreadableError(f"the column {name!r}, {error}") from None
    check_values({name: column for name, column in columns.items() if not isinstance(column, list)})
    return FrameTable(columns, len(frame), is_pandas(frame))


def _pandas_columns(frame: Any) -> Iterator[tuple[str, Any]]:
    names = [_name(label) for label in frame.columns]
    for level, label in enumerate(frame.index.names):
        # An index without a name is only the order of the rows.
        if label is not None and _name(label) not in names:
            yield _name(label), frame.index.get_level_values(level).to_series()
    yield from zip(names, (column for _, column in frame.items()), strict=True)


def _name(label: Any) -> str:
    return ".".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)


def _from_pandas(column: Any) -> Column:
    kind = getattr(column.dtype, "categories", column).dtype
    # Arrow would give the numbers that stand for them.
    if kind.name.startswith(("period", "interval")):
        return _from_arrow(pa.array(map(str, column), pa.string(), mask=column.isna().to_numpy()))
    if kind.name != "object":
        with suppress(*_NO_ARROW_TYPE):
            return _from_arrow(pa.array(column, from_pandas=True))
    values = column.to_numpy(dtype=object, copy=True)
    values[column.isna().to_numpy()] = None
    return _from_values(values.tolist())


def _from_polars(column: Any) -> Column:
    # Of objects, Arrow would get the addresses.
    if str(column.dtype) != "Object":
        with suppress(*_NO_ARROW_TYPE):
            return _from_arrow(column.to_arrow())
    return _from_values(column.to_list())


def _from_values(values: list[Any]) -> Column:
    if set(map(type, values)) - {type(None)} in _EXACT:
        with suppress(*_NO_ARROW_TYPE):
            return _from_arrow(pa.array(values))
    return json_texts(values)


def _from_arrow(column: Any) -> Column:
    column = column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
    if pa.types.is_dictionary(column.type):
        # The dictionary may hold nulls, and values that no row has.
        plain = _without_views(column.type.value_type)
        return pa.chunked_array([c.dictionary.cast(plain).take(c.indices) for c in column.chunks], plain)
    return column.cast(_without_views(column.type))


def _without_views(type_: pa.DataType) -> pa.DataType:
    """Few of Arrow's kernels take the views in which Polars and DuckDB hand over text."""
    if pa.types.is_struct(type_):
        return pa.struct([field.with_type(_without_views(field.type)) for field in type_])
    if pa.types.is_list(type_) or pa.types.is_large_list(type_) or pa.types.is_fixed_size_list(type_):
        item = _without_views(type_.value_type)
        return type_ if item == type_.value_type else pa.large_list(item)
    if pa.types.is_string_view(type_):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(type_) else type_
