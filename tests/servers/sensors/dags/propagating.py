from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

from airflow_provider_drift import SchemaPropagationOperator

with DAG("propagating", params={"contract": ""}):
    verify = SchemaPropagationOperator(task_id="verify", contract="{{ params.contract }}", retries=1)
    verify >> EmptyOperator(task_id="publish")
