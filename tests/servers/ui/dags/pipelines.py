import os
from pathlib import Path

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

from airflow_provider_drift import DriftGateOperator, Files, SchemaDriftOperator, recheck_dag

DATA = Path(os.environ["AIRFLOW_HOME"]) / "data"
ID = {"id": "bigint not null"}

with DAG("orders"):
    gate = SchemaDriftOperator(
        task_id="gate", source=Files(DATA / "orders.csv", name="orders", contract="orders")
    )
    gate >> EmptyOperator(task_id="load")

with DAG("shipments"):
    parts = [Files(DATA / f"{name}.csv", name=name, contract=ID) for name in ("north", "south")]
    SchemaDriftOperator.partial(task_id="mapped").expand(source=parts) >> EmptyOperator(task_id="load")
    DriftGateOperator(task_id="unstored", sources=parts[1:], persist=False)
    SchemaDriftOperator(task_id="misdeclared", source=Files(DATA / "north.csv", contract="no_such_contract"))

with DAG("returns"):
    DriftGateOperator(task_id="gate", sources=[Files(DATA / "returns.csv", name="returns", contract=ID)])

recheck = recheck_dag()
own_recheck = recheck_dag(for_dag="shipments")
