"""Values that we read without a fault, and that a strict reader such as PostgreSQL's COPY refuses."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.engines.embedded.proofs import offsets, text_bytes
from airflow_provider_drift.model.types import CALENDAR, INTEGERS, NUMBERS, TEMPORAL, Field, Kind
from airflow_provider_drift.sources.cells import Positions, where

_PARSED = NUMBERS | TEMPORAL | {Kind.BOOLEAN, Kind.UUID}


def loose_values(text: pa.Array, typed: pa.Array, field: Field) -> Iterator[tuple[str, Positions]]:
    """Yield what is loose, and the valid values that have it."""
    for what, pattern in _suspected(text, field):
        yield what, where(pc.and_(pc.match_substring_regex(text, pattern), typed.is_valid()))


def _suspected(text: pa.Array, field: Field) -> Iterator[tuple[str, str]]:
    """A look at the bytes clears a plain column, much faster than a pattern would."""
    kind = field.type.kind
    if kind not in _PARSED or not len(data := text_bytes(text)):
        return
    count = len(text) - text.null_count
    if data.max() > 127:
        yield "values padded with no-break spaces", "^[ \t]*\u00a0|\u00a0[ \t]*$"
    if kind in INTEGERS and field.decimal_mark is None and (data == ord(".")).any():
        yield "whole numbers with a decimal point, such as 3.0", "[.]"
    if kind is Kind.UUID and len(data) != 36 * count:
        yield "UUIDs after urn:uuid:", "urn:"
        yield "UUIDs padded with spaces", "^[ \t]|[ \t]$"
    if kind in CALENDAR and field.format is None and len(data) != 10 * count:
        lengths, starts = np.diff(offsets(text)), offsets(text)[:-1] - offsets(text)[0]
        is_even = lengths.min() == lengths.max() > 13
        after_hour = data[13 :: lengths[0]] if is_even else data.take(starts[lengths > 12] + 13, mode="clip")
        if (after_hour != ord(":")).any():
            yield "times that give only the hour", "-[0-9]{2}[Tt ][0-9]{2}(?:[^:]|$)"
