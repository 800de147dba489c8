import os
from pathlib import Path

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

from airflow_provider_drift import Files, SchemaDriftOperator

with DAG("daily"):
    path = Path(os.environ["AIRFLOW_HOME"]) / "data" / "orders.csv"
    source = Files(path, name="daily", contract="daily@{{ logical_date }}")
    SchemaDriftOperator(task_id="gate", source=source) >> EmptyOperator(task_id="load")
