"""Compare one day of a table with its replica, row by row, before anything is built on the replica."""

from airflow.sdk import DAG, task

from airflow_provider_drift import CrossSourceConsistencyOperator, Table


@task
def publish():
    print("publishing")  # Put the tasks that read the replica here.


with DAG("check_replica", params={"day": "2026-03-02"}):
    one_day = {"where": "ordered = :day", "parameters": {"day": "{{ params.day }}"}}
    gate = CrossSourceConsistencyOperator(
        task_id="gate",
        source=Table("orders", conn_id="replica", name="replica", **one_day),
        reference=Table("orders", conn_id="primary", name="primary", **one_day),
        on="order_id",
        columns=["customer_id", "amount"],
        complete=True,
    )
    gate >> publish()
