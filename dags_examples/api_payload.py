"""Save what an API returns, and check its records, nested fields included, before they load."""

import json
import os
from pathlib import Path

from airflow.sdk import DAG, task

from airflow_provider_drift import Contract, DriftGateOperator, Files

SAMPLES = Path(__file__).parent / "data" / "api"
LANDING = Path(os.environ.get("AIRFLOW_HOME", "~/airflow")).expanduser() / "invoices"
INVOICES = Contract(
    "invoices",
    {
        "id": "bigint not null unique",
        "status": "enum('open','paid') not null",
        "created": "timestamptz not null",
        "customer.id": "int not null",
        "customer.email": "string",
        "lines[].sku": "string not null",
        "lines[].quantity": "int not null > 0",
    },
)


@task
def fetch(params=None, run_id=None):
    response = (SAMPLES / f"{params['sample']}.json").read_bytes()  # Call your API here.
    path = LANDING / f"{run_id}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(response)
    return str(path)


@task
def load(report):
    from airflow_provider_drift import checked_files

    for path in checked_files(report, "invoices"):
        invoices = json.loads(Path(path).read_bytes())["results"]
        print("loading", len(invoices), "invoices")  # Put your load here.


with DAG("api_payload", params={"sample": "good"}):
    invoices = Files(fetch(), records="results", name="invoices", contract=INVOICES)
    gate = DriftGateOperator(task_id="gate", sources=[invoices])
    load(gate.output)
