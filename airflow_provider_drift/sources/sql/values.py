"""What a driver gave for a column, in the type that the database holds it in."""

from __future__ import annotations

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.model.types import CALENDAR, CONTAINERS, STRING, DataType, Kind
from airflow_provider_drift.sources.arrow_cells import storage_type

_JSON = msgspec.json.Encoder(enc_hook=str, decimal_format="number")
# Later years than these would not fit a count of microseconds.
_FAR_DATE = r"^-?infinity$|^(?:1?\d{5}|2[0-8]\d{4})-| BC$"


def typed(array: pa.Array, held: DataType) -> tuple[pa.Array, DataType]:
    """A batch with a value that its type has no room for stays text, so that the value is judged."""
    if held.kind not in CONTAINERS and not pa.types.is_nested(array.type):
        try:
            return _cast(array, held), held
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            pass
    return _text(array), STRING


def _cast(array: pa.Array, held: DataType) -> pa.Array:
    target = storage_type(held)
    if array.type != pa.string():
        return _text(array) if target == pa.string() else array.cast(target)
    if held.kind is Kind.BINARY:
        return _from_hex(array)
    if held.kind is Kind.TIME:
        return pc.binary_join_element_wise("1970-01-01", array, " ").cast(pa.timestamp("us")).cast(target)
    try:
        return array.cast(target)
    except pa.ArrowInvalid:
        if held.kind not in CALENDAR:
            raise
    return _with_far_dates(array, target)


def _with_far_dates(array: pa.Array, target: pa.DataType) -> pa.Array:
    """PostgreSQL's calendar goes beyond the years that Arrow parses."""
    is_far = pc.match_substring_regex(array, _FAR_DATE)
    far = pc.unique(array.filter(is_far))
    ticks = pa.array([_ticks(text, target) for text in far.to_pylist()], f"int{target.bit_width}")
    near = pc.if_else(is_far, None, array).cast(target)
    return pc.coalesce(ticks.cast(target).take(pc.index_in(array, far)), near)


def _ticks(text: str, target: pa.DataType) -> int:
    if text.endswith("infinity"):
        # DuckDB takes the greatest number and its negative for these.
        most: int = 2 ** (target.bit_width - 1) - 1
        return -most if text.startswith("-") else most
    year, _, rest = text.removesuffix(" BC").partition("-")
    # NumPy has a year 0, which is 1 BC.
    number = 1 - int(year) if text.endswith(" BC") else int(year)
    moment = np.datetime64(f"{number:04}-{rest}", "D" if pa.types.is_date(target) else target.unit)
    return int(moment.astype(np.int64))


def _from_hex(array: pa.Array) -> pa.Array:
    filled = array.fill_null("")
    ends = np.concatenate(([0], np.cumsum(pc.binary_length(filled).to_numpy() // 2))).astype(np.int32)
    digits = pc.binary_join(pa.ListArray.from_arrays([0, len(filled)], filled), "")[0].as_py()
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(bytes.fromhex(digits))]
    return pc.if_else(array.is_valid(), pa.Array.from_buffers(pa.binary(), len(array), buffers), None)


def _text(array: pa.Array) -> pa.Array:
    if pa.types.is_nested(array.type):
        return pa.array([None if v is None else _JSON.encode(v) for v in array.to_pylist()], pa.string())
    if isinstance(array, pa.ExtensionArray) or pa.types.is_duration(array.type):
        return pa.array([None if v is None else str(v) for v in array.to_pylist()], pa.string())
    if pa.types.is_binary(array.type):
        return pa.array([v and v.decode(errors="backslashreplace") for v in array.to_pylist()], pa.string())
    return array.cast(pa.string())
