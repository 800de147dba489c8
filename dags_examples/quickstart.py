"""Check a day's orders against their contract and the table of customers, then copy them into PostgreSQL."""

from pathlib import Path

from airflow.sdk import DAG, task

from airflow_provider_drift import DriftGateOperator, Files, ReferentialIntegrity, Table

INBOX = Path(__file__).parent / "inbox"


@task
def load(report):
    from airflow.providers.postgres.hooks.postgres import PostgresHook

    from airflow_provider_drift import changed_files, checked_files

    if changed := changed_files(report, "orders"):
        raise RuntimeError(f"Changed since the gate checked them: {changed}")
    for path in checked_files(report, "orders"):
        PostgresHook("warehouse").copy_expert("COPY orders FROM STDIN (FORMAT csv, HEADER)", path)


with DAG("quickstart", params={"day": "monday"}):
    orders = Files(INBOX / "{{ params.day }}.csv", name="orders", contract="orders")
    customers = Table("customers", conn_id="warehouse")
    gate = DriftGateOperator(
        task_id="gate",
        sources=[orders],
        checks=[ReferentialIntegrity(orders, customers, on="customer_id")],
        # COPY goes by position, so a new column or another order must stop it too.
        fail_on="low",
    )
    load(gate.output)
