"""Measures one block for its batch's profile. Unless a check asks for more, only what was read anyway."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_drift.checks.health.profile import LEAST_SECRETS, Measures
from airflow_provider_drift.checks.plan import SourcePlan
from airflow_provider_drift.model.types import CALENDAR, Field
from airflow_provider_drift.scan import hashes
from airflow_provider_drift.scan.fast_values import offsets
from airflow_provider_drift.sources.cells.base import Cells, Scalars, Structs, python_value

# So many values take about a millisecond to hash. A column counts as at least so many rows.
_CHEAP_VALUES, _LEAST_ROWS = 50_000, 1000


def measure(records: Structs, plan: SourcePlan, rows_before: int) -> Measures:
    measures = Measures()
    if not records.size:
        return measures
    is_cheap = max(rows_before + records.size, _LEAST_ROWS) * len(records.names) <= _CHEAP_VALUES
    _count(measures, records, "", reads=is_cheap or plan.compares_columns)
    if (is_cheap or plan.compares_content) and not measures.unread:
        _hash(measures, records, plan)
    return measures


def _count(measures: Measures, run: Structs, prefix: str, *, reads: bool) -> None:
    if not hashes.has_columns(run):
        measures.unlisted.add(prefix)
        return
    for name in run.names:
        path, cells = prefix + name, run.member(name) if reads else run.member_if_read(name)
        if cells is None or cells.size != run.size or _lacks_values(cells):
            measures.unread.add(path)
            continue
        measures.filled[path] += 0
        for one in cells.runs:
            if isinstance(one, Scalars):
                measures.filled[path] += _filled(one.values)
                _add_times(measures, path, one)
                continue
            measures.filled[path] += one.size
            if isinstance(one, Structs):
                _count(measures, one, f"{path}.", reads=reads)


def _lacks_values(cells: Cells) -> bool:
    return any(isinstance(run, Scalars) and run.values is None for run in cells.runs)


def _filled(values: pa.Array) -> int:
    """Empty text is no value, as in a CSV file."""
    if values.type != pa.string() or not len(values):
        return int(len(values) - values.null_count)
    ends = offsets(values)
    has_text = ends[1:] != ends[:-1]
    if values.null_count:
        has_text &= values.is_valid().to_numpy(zero_copy_only=False)
    return int(np.count_nonzero(has_text))


def _add_times(measures: Measures, path: str, run: Scalars) -> None:
    # A pydantic model's further spellings are read from a copy of the run.
    runs = [run, *(one for one in run.readings.values() if isinstance(one, Scalars))]
    read = (one.typed for own in runs for field, one in own.readings.items() if isinstance(field, Field))
    times = run.values if run.type.kind in CALENDAR else next(filter(_is_time, read), None)
    if times is not None:
        first, last = map(python_value, pc.min_max(times).values())
        if isinstance(first, date) and isinstance(last, date):
            measures.add_times(path, first.isoformat(), last.isoformat())


def _is_time(values: pa.Array) -> bool:
    return bool(pa.types.is_timestamp(values.type) or pa.types.is_date(values.type))


def _hash(measures: Measures, records: Structs, plan: SourcePlan) -> None:
    public, secret = np.zeros((2, records.size), np.uint64)
    if hashes.has_columns(records):
        members = {name: cells for name in records.names if (cells := records.member(name))}
        _add_members(members, plan, public, secret)
    else:
        (secret if plan.sensitive else public)[:] = hashes.of_run(records)
    measures.hashed = records.size
    measures.public = measures.whole = int(hashes.mixed(public.copy()).sum())
    if secret.any():
        measures.whole = int(hashes.mixed(public + secret).sum())
        measures.secrets = set(pc.unique(secret[secret != 0])[:LEAST_SECRETS].to_pylist())


def _add_members(
    members: Mapping[str, Cells], plan: SourcePlan, public: hashes.Hashes, secret: hashes.Hashes
) -> None:
    for name, cells in members.items():
        # A file that comes twice lies in the folder of another date.
        if name not in plan.folder_columns:
            is_secret = plan.sensitive and (plan.hides(name) or plan.shown_name(name) != name)
            total = secret if is_secret else public
            total += hashes.of_member(name, cells)
