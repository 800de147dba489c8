"""The further spellings that pydantic reads without loss, turned into standard ones."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.engines.embedded.proofs import offsets, text_bytes
from airflow_provider_drift.model.types import CALENDAR, Field, Kind
from airflow_provider_drift.sources.cells import Cells, Origin, Run, Scalars

_EPOCH = r"^(?P<sign>-?)(?P<whole>[0-9]{1,14})(?:[.](?P<fraction>[0-9]{1,6})0*)?$"
# In text, a year, a spreadsheet's count of days and a date without hyphens are numbers too.
_NO_EPOCH = r"^-?0*[1-9][0-9]{0,7}(?:[.][0-9]*)?$|^(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])[0-9]{6}(?:[0-9]{2})?$"
# pydantic takes a larger number for milliseconds.
_MOST_SECONDS = 20_000_000_000


def in_standard_spelling(cells: Cells, field: Field) -> Cells:
    if not field.lax or field.format:
        return cells
    return replace(cells, runs=[_standard(run, field.type.kind) for run in cells.runs])


def _standard(run: Run, kind: Kind) -> Run:
    if not isinstance(run, Scalars) or run.origin in (Origin.TYPED, Origin.JSON_OTHER) or run.values is None:
        return run
    # Every check gets the same run, and so shares its readings.
    if (key := ("lax", kind)) not in run.readings:
        run.readings[key] = _respelled(run, run.values, kind)
    return run.readings[key] or run


def _respelled(run: Scalars, text: pa.Array, kind: Kind) -> Scalars | None:
    is_number = run.origin is Origin.JSON_NUMBER
    standard = _instants(text, is_number=is_number) if kind in CALENDAR else _switches(text)
    if standard is text:
        return None
    origin = Origin.JSON_STRING if is_number and kind in CALENDAR else run.origin
    return replace(run, values=standard, origin=origin, readings={})


def _switches(text: pa.Array) -> pa.Array:
    if not ((text_bytes(text) | 0x20) == ord("o")).any():
        return text
    words = pa.array(["on", "On", "ON", "off", "Off", "OFF"])
    found = pc.index_in(text, words)
    if found.null_count == len(text):
        return text
    return pc.coalesce(pa.array(["true"] * 3 + ["false"] * 3).take(found), text)


def _instants(text: pa.Array, *, is_number: bool) -> pa.Array:
    ends = offsets(text) - offsets(text)[0]
    starts, lengths = ends[:-1], np.diff(ends)
    # Most columns are ISO throughout, which the hyphen after each year shows sooner than a pattern.
    if np.count_nonzero(text_bytes(text)[starts[lengths > 4] + 4] == ord("-")) == np.count_nonzero(lengths):
        return text
    is_epoch = pc.match_substring_regex(text, _EPOCH).fill_null(False)
    if not is_number and is_epoch.true_count:
        is_epoch = pc.and_not(is_epoch, pc.match_substring_regex(text, _NO_EPOCH).fill_null(False))
    if not is_epoch.true_count:
        return text
    numbers = text.filter(is_epoch)
    sign, whole, fraction = pc.extract_regex(numbers, _EPOCH).flatten()
    whole, fraction = (part.cast(pa.int64()).to_numpy() for part in (whole, pc.ascii_rpad(fraction, 6, "0")))
    in_seconds = whole <= _MOST_SECONDS
    microseconds = whole * np.where(in_seconds, 10**6, 1000) + np.where(
        in_seconds, fraction, fraction // 1000
    )
    microseconds *= 1 - 2 * pc.binary_length(sign).to_numpy()
    instants = pa.array(microseconds, pa.timestamp("us"), mask=~in_seconds & (fraction % 1000 > 0))
    spelled = pc.binary_join_element_wise(instants.cast(pa.string()), "Z", "")
    return pc.replace_with_mask(text, is_epoch, pc.coalesce(spelled, numbers))
