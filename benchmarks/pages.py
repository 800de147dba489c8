"""Time the web pages of a real API server over 100,000 open issues with 1,000,000 occurrences.

Run from the checkout: python -m benchmarks.pages [sqlite] [postgres] [mariadb]
"""

import argparse
import json
import os
import tempfile
from functools import partial
from pathlib import Path

import httpx

from airflow_provider_drift import Contract, registry
from benchmarks.store import DAGS, ISSUES, SOURCES, empty_database, fill, milliseconds
from tests.support.airflow import running_airflow

DAG_FILE = f"""
from airflow.sdk import DAG
from airflow_provider_drift import DriftGateOperator, Files

for number in range({DAGS}):
    with DAG(f"dag_{{number}}") as globals()[f"dag_{{number}}"]:
        DriftGateOperator(task_id="gate", sources=[Files(f"{{__file__}}.csv", contract="contract_0")])
"""
FIELDS = {f"column_{number}": "int" for number in range(30)}
LOGIN = {"username": "reader", "password": "benchmark"}
PAGES = {
    "overview": "/",
    "issues": "/issues",
    "issues, last page": f"/issues?offset={ISSUES - 50}",
    "issues by severity": "/issues?sort=-severity",
    "issues of 5 DAGs": "/issues?" + "&".join(f"dag_id=dag_{number}" for number in range(5)),
    "issues, counted by severity and field": "/issues?group=severity,field",
    "search, one match": "/issues?search=key-77777",
    "search, all match": "/issues?search=master",
    "one issue": "/issues/77777",
    "the report of a run": "/run?dag_id=dag_0&run_id={run_id}",
    "contracts": "/contracts",
    "one contract": "/contract?name=contract_0",
    "one proposal": "/proposals/1",
}


def measure(kind: str, home: Path) -> dict[str, float]:
    (home / "dags").mkdir()
    (home / "dags" / "many.py").write_text(DAG_FILE)
    (home / "dags" / "many.py.csv").write_text(",".join([*FIELDS, "new"]) + "\nx" + ",1" * len(FIELDS) + "\n")
    (home / "passwords.json").write_text(json.dumps({LOGIN["username"]: LOGIN["password"]}))
    with empty_database(kind) as database:
        settings = {
            "AIRFLOW_CONN_DRIFT_DEFAULT": database.connection_json(),
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "False",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": f"{LOGIN['username']}:user",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home / "passwords.json"),
        }
        os.environ["AIRFLOW_CONN_DRIFT_DEFAULT"] = database.connection_json()
        fill(database)
        for number in range(SOURCES):
            registry.register(Contract(f"contract_{number}", FIELDS), by="benchmark")
        registry.derive("copy", "contract_0", by="benchmark")
        with running_airflow(home, home / "dags", login=LOGIN, **settings) as airflow:
            run = airflow.trigger("dag_0")
            run.wait()

            def get(url: str) -> httpx.Response:
                return airflow.client.get(url).raise_for_status()

            base = f"{airflow.env['AIRFLOW__API__BASE_URL']}/drift"
            return {
                name: milliseconds(partial(get, base + path.format(run_id=run.run_id)))
                for name, path in PAGES.items()
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=["sqlite", "postgres", "mariadb"])
    kinds, results = parser.parse_args().kinds, []
    for kind in kinds:
        with tempfile.TemporaryDirectory() as home:
            results.append(measure(kind, Path(home)))
    print(f"| Median of 7, in ms | {' | '.join(kinds)} |\n|---|{'--:|' * len(kinds)}")
    for name in PAGES:
        print(f"| {name} | {' | '.join(f'{times[name]:.0f}' for times in results)} |")


if __name__ == "__main__":
    main()
