"""Check a day's orders against their contract and the table of customers, then copy them into PostgreSQL."""

import os
from pathlib import Path

from airflow.sdk import DAG, task

from airflow_provider_drift import (
    DatatypeValidation,
    DriftGateOperator,
    Files,
    ReferentialIntegrity,
    Split,
    Table,
)

INBOX = Path(__file__).parent / "inbox"
OUTPUT = Path(os.environ.get("AIRFLOW_HOME", "~/airflow")).expanduser() / "quickstart" / "{{ run_id }}"


@task
def load(report):
    from airflow.providers.postgres.hooks.postgres import PostgresHook

    from airflow_provider_drift import checked_files

    (path,) = checked_files(report, "orders")
    with open(path, encoding="utf-8") as file:
        # The gate's header has each name in double quotes, as SQL wants it.
        columns = file.readline()
    PostgresHook("warehouse").copy_expert(f"COPY orders ({columns}) FROM STDIN (FORMAT csv, HEADER)", path)


with DAG("quickstart", params={"day": "monday"}):
    orders = Files(INBOX / "{{ params.day }}.csv", name="orders", contract="orders")
    customers = Table("customers", conn_id="warehouse")
    split = Split(OUTPUT / "orders.csv", OUTPUT / "rejected.csv", max_rejected_rows=0)
    gate = DriftGateOperator(
        task_id="gate",
        sources=[orders],
        checks=[
            DatatypeValidation(orders, split=split),
            ReferentialIntegrity(orders, customers, on="customer_id"),
        ],
    )
    load(gate.output)
