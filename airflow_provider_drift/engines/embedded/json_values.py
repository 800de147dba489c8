"""Values as JSON text, for fields that have no declared shape."""

from __future__ import annotations

import math
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.engines.embedded.raw_text import run_text
from airflow_provider_drift.model.types import FLOATS, FREEFORM, NUMBERS, TEXTS, Kind, descendants
from airflow_provider_drift.sources.cells import NOWHERE, Origin, Positions, Run, Scalars, where
from airflow_provider_drift.sources.json_cells import DECODER


def is_text(run: Run) -> bool:
    """Whether a run may spell JSON. A string inside JSON is a value already."""
    return run.origin in (Origin.TEXT, Origin.TYPED) and run.type.kind in TEXTS | FREEFORM | {Kind.BINARY}


def broken_json(run: Scalars) -> Positions:
    return NOWHERE if run.values is None else np.flatnonzero(list(map(_is_broken, run.values.to_pylist())))


def _is_broken(text: str | bytes | None) -> bool:
    try:
        DECODER.decode("null" if text is None else text)
    except (ValueError, RecursionError):
        return True
    return False


def not_finite(run: Run) -> Positions:
    """The values that are or hold NaN or infinity, which JSON has no spelling for."""
    if isinstance(run, Scalars):
        is_float = run.type.kind in FLOATS and run.values is not None
        return where(pc.invert(pc.is_finite(run.values))) if is_float else NOWHERE
    if not any(chain[-1].type.kind in FLOATS for _, chain in descendants(run.type)):
        return NOWHERE
    return np.flatnonzero([not _is_finite(run.raw(position)) for position in range(run.size)])


def _is_finite(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float) or math.isfinite(value)


def with_nul(text: pa.Array, *, is_json: bool) -> Positions:
    pattern = r"(?:^|[^\\])(?:\\\\)*\\u0000" if is_json else r"\x00"
    return where(pc.match_substring_regex(text, pattern))


def as_json(run: Run) -> pa.Array:
    text = run_text(run)
    is_bare = run.origin is Origin.JSON_NUMBER or run.type.kind in NUMBERS | {Kind.BOOLEAN, Kind.JSON}
    if is_bare or not isinstance(run, Scalars):
        return text
    return pa.array([None if v is None else msgspec.json.encode(v) for v in text.to_pylist()], pa.string())
