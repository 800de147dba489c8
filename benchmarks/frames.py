"""Time drift and validation on data in memory, and on the same records inside a JSON envelope.

python -m benchmarks.frames [--rows 1000000]
"""

import argparse
import statistics
import tempfile
from datetime import date
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa

from airflow_provider_drift import Contract, Files, Frame, run_checks

FIELDS = {"id": "bigint not null unique", "quantity": "int > 0", "price": "double", "day": "date"}
CONTRACT = Contract("orders", FIELDS | {"status": "enum('open','paid') not null"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    ids = np.arange(parser.parse_args().rows)
    table = pa.table(
        {
            "id": ids,
            "quantity": pa.array(ids % 9 + 1, pa.int32(), mask=ids % 50 == 0),
            "price": ids % 10_000 / 100,
            "day": pa.repeat(date(2026, 1, 5), len(ids)),
            "status": pa.array(["open", "paid"]).take(ids % 2),
        }
    )
    records = table.to_pylist()
    frames = {"Arrow": table, "Polars": pl.DataFrame(table), "pandas": table.to_pandas(), "dicts": records}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "a.json")).write_bytes(msgspec.json.encode({"data": {"items": records}}))
        sources = {name: Frame(data, contract=CONTRACT) for name, data in frames.items()}
        for name, source in {
            **sources,
            "envelope": Files(path, records="data.items", contract=CONTRACT),
        }.items():
            reports = [run_checks(sources=source) for _ in range(3)]
            assert not reports[0].issues, reports[0]
            print(f"{name}: {statistics.median(report.seconds for report in reports):.2f} s")


if __name__ == "__main__":
    main()
