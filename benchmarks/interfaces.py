"""Time one gate through the function, the operator and the command line, each in a new process.

python -m benchmarks.interfaces [--rows 100 2000000]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.shapes import CONTRACT, written

DECLARED = """
from airflow_provider_drift import CrossSourceConsistency, Files, ReferentialIntegrity
rows = Files(HERE + "/rows.csv", contract=HERE + "/rows.odcs.yaml")
other = Files(HERE + "/reference.csv")
checks = [ReferentialIntegrity(rows, other, on="id")]
checks += [CrossSourceConsistency(rows, other, on="id", columns="day")]
"""
FUNCTION = f"""
import os
HERE = os.getcwd()
{DECLARED}
from airflow_provider_drift import run_checks
assert not run_checks(checks, sources=[rows]).blocked
"""
DAG = f"""
import os
HERE = os.path.dirname(os.path.abspath(__file__))
{DECLARED}
from airflow.sdk import DAG, task
from airflow_provider_drift import DriftGateOperator
with DAG("bench") as dag:
    # The first task of a test run also pays for starting Airflow's API.
    task(lambda: None, task_id="first")() >> DriftGateOperator(task_id="gate", checks=checks, sources=[rows])
if __name__ == "__main__":
    run = dag.test(logical_date=None)
    assert run.state == "success"
    gate = run.get_task_instance("gate")
    with open("seconds", "w") as file:
        print((gate.end_date - gate.start_date).total_seconds(), file=file)
"""
COMMAND = "check rows.csv --contract rows.odcs.yaml --reference reference.csv --on id --compare day"


def seconds(folder: Path, *command: str | Path) -> float:
    """The whole process's time, unless it states its own."""
    env = os.environ | {
        "AIRFLOW_HOME": str(folder / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(folder),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
    }
    (stated := folder / "seconds").unlink(missing_ok=True)
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
    return float(stated.read_text()) if stated.exists() else time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 2_000_000])
    commands = {
        "function": [sys.executable, "-c", FUNCTION],
        "command line": [Path(sys.executable).with_name("airflow-drift"), *COMMAND.split()],
        "operator": [sys.executable, "dag.py"],
    }
    print("| Rows |", *(f"{name}, s |" for name in commands))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "dag.py").write_text(DAG)
        (folder / "rows.odcs.yaml").write_text(CONTRACT.to_odcs())
        seconds(folder, sys.executable, "-m", "airflow", "db", "migrate")
        for rows in parser.parse_args().rows:
            for file, order in (("rows.csv", "i"), ("reference.csv", "hash(i)")):
                (folder / file).unlink(missing_ok=True)
                written(folder / file, rows, order=order)
            times = (statistics.median(seconds(folder, *one) for _ in range(3)) for one in commands.values())
            print(f"| {rows:,} |", *(f"{time_:.2f} |" for time_ in times), flush=True)


if __name__ == "__main__":
    main()
