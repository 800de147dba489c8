"""Check a vendor's daily CSV file, and hand the load a clean, typed copy of it."""

import os
from pathlib import Path

from airflow.sdk import DAG, task

from airflow_provider_drift import (
    Contract,
    DatatypeValidation,
    DriftGateOperator,
    Files,
    ReferentialIntegrity,
    Split,
)

DATA = Path(__file__).parent / "data"
OUTPUT = Path(os.environ.get("AIRFLOW_HOME", "~/airflow")).expanduser() / "shipments" / "{{ run_id }}"
SHIPMENTS = Contract(
    "shipments",
    {
        "shipment_id": "bigint not null unique",
        "customer_id": "int not null",
        "shipped": "date not null format '%d.%m.%Y'",
        "weight_kg": "decimal(8,2) > 0 decimal_mark ','",
    },
)


@task
def load(report):
    from airflow_provider_drift import checked_files

    for path in checked_files(report, "shipments"):
        print(Path(path).read_text())  # Put your load here.


with DAG("vendor_file", params={"day": "2026-03-02"}):
    shipments = Files(DATA / "vendor" / "{{ params.day }}.csv", name="shipments", contract=SHIPMENTS)
    customers = Files(DATA / "customers.csv", name="customers")
    split = Split(OUTPUT / "good.csv", OUTPUT / "rejected.csv", max_rejected_rows=0)
    gate = DriftGateOperator(
        task_id="gate",
        sources=[shipments],
        checks=[
            DatatypeValidation(shipments, split=split),
            ReferentialIntegrity(shipments, customers, on="customer_id"),
        ],
    )
    load(gate.output)
