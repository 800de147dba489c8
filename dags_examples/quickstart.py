"""Check a day's orders against their contract and their table, and load them into PostgreSQL."""

from pathlib import Path

from airflow.sdk import DAG

from airflow_provider_drift import DriftLoadOperator, Files, Table

INBOX = Path(__file__).parent / "inbox"

with DAG("quickstart", params={"day": "monday"}):
    DriftLoadOperator(
        task_id="load",
        source=Files(INBOX / "{{ params.day }}.csv", name="orders", contract="orders"),
        target=Table("orders", conn_id="warehouse"),
        evolve=True,
    )
