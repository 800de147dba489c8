"""dlt on its quickest path: Arrow batches, written as Parquet and loaded through ADBC."""

import os
import tempfile
from pathlib import Path

import adbc_driver_postgresql.dbapi  # noqa: F401
import dlt
import pyarrow as pa
from pyarrow import csv

from benchmarks.timed import main

TYPES = {"at": pa.timestamp("us"), "qty": pa.int16(), "amount": pa.decimal128(12, 2)}


def load(folder: Path) -> dict[str, object]:
    batches = csv.open_csv(
        folder / "orders.csv",
        csv.ReadOptions(block_size=16 << 20),
        None,
        csv.ConvertOptions(column_types=TYPES),
    )
    with tempfile.TemporaryDirectory() as home:
        destination = dlt.destinations.postgres(os.environ["AIRFLOW_CONN_BENCH"])
        pipeline = dlt.pipeline("bench", home, destination=destination, dataset_name="bench")
        pipeline.run(iter(batches), table_name="orders", loader_file_format="parquet")
    return {}


if __name__ == "__main__":
    main(load=load)
