"""Will this file fit that table? The table `customers` behind the connection `warehouse` is the contract."""

from pathlib import Path

from airflow.sdk import DAG, task

from airflow_provider_drift import DatatypeValidationOperator, Files, Table


@task
def load():
    print("loading")


with DAG("fit_table"):
    customers = Files(Path(__file__).parent / "data" / "customers.csv")
    target = Table("customers", conn_id="warehouse")
    DatatypeValidationOperator(task_id="fits", source=customers, inherit=target) >> load()
