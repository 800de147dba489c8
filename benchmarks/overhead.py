"""Time what every DAG pays: declaring a gate, and a gate of 100 rows.

python -m benchmarks.overhead
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

DECLARING = """
import time
started = time.perf_counter()
from airflow.sdk import DAG, BaseOperator
with DAG("plain"):
    BaseOperator(task_id="load")
airflow = time.perf_counter()
from airflow_provider_drift import Contract, DriftGateOperator, Files
with DAG("gated"):
    DriftGateOperator(task_id="gate", sources=Files("a.csv", contract=Contract("a", {"id": "int not null"})))
print(airflow - started, time.perf_counter() - airflow)
"""
SMALL_GATE = """
import sys, time
from benchmarks.tools.drift import CrossSourceConsistency, Files, ReferentialIntegrity, run_checks
rows = Files(sys.argv[1], contract={"id": "int not null unique", "code": "string", "day": "date"})
checks = [
    ReferentialIntegrity(rows, sys.argv[2], on="code"),
    CrossSourceConsistency(rows, sys.argv[2], on="code", columns="day"),
]
for _ in range(2):
    started = time.perf_counter()
    run_checks(checks, sources=[rows])
    print(time.perf_counter() - started)
"""


def medians(script: str, *arguments: Path) -> list[float]:
    runs = [subprocess.check_output([sys.executable, "-c", script, *arguments]).split() for _ in range(7)]
    return [1000 * statistics.median(map(float, column)) for column in zip(*runs, strict=True)]


def main() -> None:
    print("Importing Airflow: {:.0f} ms. Declaring a gate adds {:.0f} ms.".format(*medians(DECLARING)))
    clean = "id,code,day\n" + "".join(f"{n},c{n},2026-01-05\n" for n in range(100))
    faulty = clean.replace("7,c7,", "x,ghost,", 1).replace("c9,2026-01-05", "c9,2026-01-06")
    with tempfile.TemporaryDirectory() as folder:
        rows, reference = Path(folder, "rows.csv"), Path(folder, "reference.csv")
        reference.write_text(clean)
        for name, text in {"clean": clean, "with three faults": faulty}.items():
            rows.write_text(text)
            first, again = medians(SMALL_GATE, rows, reference)
            print(f"100 rows, {name}: {first:.0f} ms the first time in a process, then {again:.0f} ms.")


if __name__ == "__main__":
    main()
