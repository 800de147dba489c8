"""A block must be freed as soon as it is checked, and not when Python next looks for cycles."""

import gc

import pyarrow as pa
import pytest

from airflow_provider_drift import CrossSourceConsistency, run_checks
from tests.support.gates import found, source

ROWS = 20_000


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_no_cycle_keeps_a_block(tmp_path, suffix, no_collector):
    records = [{"id": n, "day": "2026-01-05" if n else "soon", "note": "n" * 50} for n in range(ROWS)]
    content = {
        "csv": "id,day,note\n" + "".join("{id},{day},{note}\n".format(**record) for record in records),
        "jsonl": records,
        "parquet": pa.Table.from_pylist(records),
    }[suffix]
    rows = source(tmp_path / f"rows.{suffix}", content, {"id": "int unique", "day": "date", "note": "string"})
    check = CrossSourceConsistency(rows, rows, on="id", columns="note")
    run_checks(check, sources=[rows])
    before = pa.total_allocated_bytes()
    assert ("invalid_value", "day", 1) in found(run_checks(check, sources=[rows]))
    assert pa.total_allocated_bytes() - before < ROWS
