"""Load a vendor's files through changes of their schema. People accept each change in the UI."""

from pathlib import Path

from airflow.sdk import DAG

from airflow_provider_drift import DriftLoadOperator, Files, Table

INBOX = Path(__file__).parent / "inbox"

with DAG("schema_change", params={"day": "monday"}):
    DriftLoadOperator(
        task_id="load",
        source=Files(INBOX / "{{ params.day }}.csv", name="orders", contract="orders"),
        target=Table("orders", conn_id="shop"),
        evolve=True,
        severities={"extra_field": "critical"},
    )
