import os
from datetime import timedelta

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

from airflow_provider_drift import BatchHealthOperator, Files

with DAG("feed"):
    source = Files(os.environ["AIRFLOW_HOME"] + "/data/feed.csv", name="feed")
    gate = BatchHealthOperator(task_id="gate", source=source, fresh={"day": timedelta(days=2)})
    gate >> EmptyOperator(task_id="load")
