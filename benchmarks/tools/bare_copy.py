"""A bare ``COPY`` of the file, which checks nothing."""

import os
from pathlib import Path

import psycopg

from benchmarks.timed import main

URL = os.environ["AIRFLOW_CONN_BENCH"]


def bare_copy(folder: Path) -> dict[str, object]:
    with (
        psycopg.connect(URL) as connection,
        connection.cursor().copy("COPY bench.orders FROM STDIN (FORMAT csv, HEADER)") as copy,
        (folder / "orders.csv").open("rb") as file,
    ):
        while block := file.read(1 << 20):
            copy.write(block)
    return {}


if __name__ == "__main__":
    main(load=bare_copy)
