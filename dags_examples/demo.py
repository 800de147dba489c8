"""Run the example DAGs in a throw-away Airflow on SQLite, and print what each gate found."""

import os
import shutil
import subprocess
import sys
import traceback
from functools import partial
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent
RUNS = [
    ("A clean batch loads", "load_orders", {"batch": "clean"}, "success"),
    ("A bad batch is blocked", "load_orders", {"batch": "bad"}, "failed"),
    ("The same batch, with its bad rows set aside", "keep_rejects", {}, "success"),
]


def divert_output(path):
    """Send Airflow's log, which would bury the findings, to a file. Return a print for the terminal."""
    terminal = os.fdopen(os.dup(1), "w", buffering=1)
    with open(path, "a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    sys.excepthook = lambda *error: traceback.print_exception(*error, file=terminal)
    return partial(print, file=terminal)


def run(dag_id, conf):
    from airflow.dag_processing.dagbag import DagBag

    dag_run = DagBag(EXAMPLES).dags[dag_id].test(run_conf=conf, logical_date=None)
    tasks = {ti.task_id: ti for ti in dag_run.get_task_instances()}
    report = tasks["gate"].xcom_pull(task_ids="gate", key="report")
    return dag_run.state, tasks, report, tasks["load"].xcom_pull(task_ids="load")


def main(home):
    # None of the caller's own Airflow settings may point the demo at a real database.
    for name in [name for name in os.environ if name.startswith("AIRFLOW")]:
        del os.environ[name]
    os.environ["AIRFLOW_HOME"] = str(home)
    os.environ["AIRFLOW__CORE__DAGS_FOLDER"] = str(EXAMPLES)
    os.environ["AIRFLOW__CORE__LOAD_EXAMPLES"] = "False"
    log = home / "demo.log"
    if log.exists():
        shutil.rmtree(home)
    home.mkdir(parents=True)

    show = divert_output(log)
    show(f"Setting up Airflow. Its own output goes to {log}")
    subprocess.run([sys.executable, "-m", "airflow", "db", "migrate"], check=True)

    from airflow_provider_drift import Report

    for title, dag_id, conf, expected in RUNS:
        show(f"\n== {title} ({dag_id}.py)\n")
        state, tasks, report, loaded = run(dag_id, conf)
        show(report.get("error") or Report.from_dict(report))
        show(f"\ngate: {tasks['gate'].state}, load: {tasks['load'].state}, run: {state}. {loaded or ''}")
        if state != expected or "error" in report:
            raise RuntimeError(f"That is not how this run should end. See {log}")
    for rejected in home.glob("orders/*/rejected.csv"):
        show(f"\n{rejected}:\n{rejected.read_text()}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve() if sys.argv[1:] else EXAMPLES.parent / ".demo")
