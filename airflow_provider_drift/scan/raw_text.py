"""Values as the source spelled them, for evidence."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.model.types import Kind
from airflow_provider_drift.sources.cells.base import NOWHERE, Cells, Positions, Run, Scalars, Typing
from airflow_provider_drift.sources.cells.json import plain

_JSON = msgspec.json.Encoder(enc_hook=str, decimal_format="number")


def run_text(run: Run, positions: Positions | None = None) -> pa.Array:
    size = run.size if positions is None else len(positions)
    if not isinstance(run, Scalars):
        chosen = range(size) if positions is None else positions.tolist()
        return pa.array([_json(run.raw(position), run.typing) for position in chosen], pa.string())
    if run.values is None:
        return pa.nulls(size, pa.string())
    values = run.values if run.nanoseconds is None else run.nanoseconds
    values = values if positions is None else values.take(positions)
    if run.type.kind is Kind.BINARY:
        return pa.array([v and v.decode(errors="backslashreplace") for v in values.to_pylist()], pa.string())
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp(values.type.unit))
    text = values.cast(pa.string())
    if pa.types.is_timestamp(values.type) or pa.types.is_time(values.type):
        text = pc.replace_substring_regex(text, r"\.0+$|(\.[0-9]{6})000$", r"\1")
    return pc.binary_join_element_wise(text, "Z", "") if run.type.kind is Kind.TIMESTAMPTZ else text


def finer_than_microseconds(run: Scalars) -> Positions:
    if run.nanoseconds is None:
        return NOWHERE
    return np.flatnonzero(run.nanoseconds.cast(pa.int64()).fill_null(0).to_numpy() % 1000)


def _json(value: Any, typing: Typing) -> bytes:
    return _JSON.encode(plain(value, msgspec.Raw) if typing is Typing.JSON_OTHER else value)


def cells_text(cells: Cells) -> pa.Array:
    return scattered([(run.slots, run_text(run)) for run in cells.runs], cells.size, pa.string())


def joined(parts: Sequence[pa.Array]) -> pa.Array:
    """The parts of a key as one text."""
    texts = [part.cast(pa.string()) for part in parts]
    return pc.binary_join_element_wise(*texts, ",", null_handling="replace") if texts[1:] else texts[0]


def scattered(pieces: Sequence[tuple[Positions | None, pa.Array]], size: int, type_: pa.DataType) -> pa.Array:
    """Put the values of runs back in their slots. The other slots are null."""
    if len(pieces) == 1 and pieces[0][0] is None:
        return pieces[0][1]
    if not pieces:
        return pa.nulls(size, type_)
    source, start = np.full(size, -1), 0
    for slots, values in pieces:
        source[slice(None) if slots is None else slots] = np.arange(start, start + len(values))
        start += len(values)
    return pa.concat_arrays([values for _, values in pieces]).take(pa.array(source, mask=source < 0))
