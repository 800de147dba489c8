"""What ``BatchHealth`` catches on a series of counts, and what a profile costs.

python -m benchmarks.health replay COUNTS.csv ...   each file has the columns date and rows
python -m benchmarks.health cost
"""

import csv
import os
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from airflow_provider_drift import BatchHealth, Files
from airflow_provider_drift.checks.health.volume import WEEK, Count, band_of, relevant
from airflow_provider_drift.gate.options import Options
from airflow_provider_drift.gate.run import run_gate
from airflow_provider_drift.scan import scanner

ROWS = 1_000_000
FIELDS = {"id": "bigint not null unique", "day": "date", "amount": "double", "email": "string", "qty": "int"}


def replay(path):
    """Nobody waives anything, so a blocked batch is lost to the history."""
    with Path(path).open() as file:
        series = {datetime.fromisoformat(row["date"]): int(row["rows"]) for row in csv.DictReader(file)}
    passed, judged, alarms, ordinary, halved, doubled = [], 0, 0, 0, 0, 0
    for date, rows in series.items():
        recent = passed[-1500:]
        band = band_of([recent[place] for place in relevant([one.date for one in recent], date)], date)
        if band is None or band.low <= rows <= band.high:
            passed.append(Count(date, rows))
        else:
            alarms += 1
        judged += band is not None
        around = [series[other] for weeks in (-2, -1, 1, 2) if (other := date + weeks * WEEK) in series]
        if (
            date - next(iter(series)) > 3 * WEEK
            and around
            and abs(rows - median(around)) < 0.15 * median(around)
        ):
            ordinary += 1
            halved += band is not None and rows // 2 < band.low
            doubled += band is not None and rows * 2 > band.high
    print(
        f"{Path(path).stem}: {judged} judged, {alarms / judged:.2%} blocked; "
        f"of {ordinary} ordinary, caught {halved} halved and {doubled} doubled"
    )


def cost(folder):
    """The share of a gate's processor time that goes into the profile, measured inside one run."""
    os.environ["AIRFLOW_HOME"] = folder
    ids, spent, measure = np.arange(ROWS), [], scanner.measure
    days = pa.array((ids % 30 + 20_000).astype("int32"), pa.date32())
    emails = [f"user{number}@example.org" for number in range(ROWS)]
    rows = pa.table([ids, days, ids % 9973 / 100, emails, ids % 7], list(FIELDS))
    arrow_csv.write_csv(rows, f"{folder}/rows.csv")
    parquet.write_table(rows, f"{folder}/rows.parquet")

    def timed(*arguments):
        started = time.thread_time()
        measures = measure(*arguments)
        spent.append(time.thread_time() - started)
        return measures

    scanner.measure = timed
    for name in ("rows.csv", "rows.parquet"):
        source = Files(f"{folder}/{name}", contract=FIELDS)
        for label, checks in (("any recorded gate", []), ("with BatchHealth", [BatchHealth(source)])):
            runs = []
            for _ in range(5):
                spent.clear()
                started = time.process_time()
                assert not run_gate(checks, [source], Options(persist=True)).report.blocked
                runs.append((sum(spent), time.process_time() - started))
            own, whole = map(median, zip(*runs, strict=True))
            print(f"{name}, {label}: {own * 1000:.0f} of {whole * 1000:.0f} ms, {own / whole:.1%}")


if __name__ == "__main__":
    if sys.argv[1:] == ["cost"]:
        with tempfile.TemporaryDirectory() as temporary:
            cost(temporary)
    else:
        for given in sys.argv[2:]:
            replay(given)
