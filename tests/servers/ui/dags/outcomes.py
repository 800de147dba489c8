import os
from pathlib import Path

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, task

from airflow_provider_drift import Files, SchemaDriftOperator

DATA = Path(os.environ["AIRFLOW_HOME"]) / "data"
OPTIONS = {
    "source": Files(DATA / "south.csv", name="outcome", contract={"id": "int not null"}),
    "persist": False,
}

with DAG("silent"):

    @task
    def fetch():
        raise OSError("The download failed.")

    @task
    def nothing():
        return []

    @task.branch
    def choose():
        return None

    fetch() >> SchemaDriftOperator(task_id="orphaned", **OPTIONS) >> EmptyOperator(task_id="load")
    SchemaDriftOperator.partial(task_id="unfed").expand(source=nothing())
    choose() >> SchemaDriftOperator(task_id="bypassed", **OPTIONS)
    SchemaDriftOperator(task_id="killed", pre_execute=lambda context: os._exit(1), **OPTIONS)
    SchemaDriftOperator(task_id="quiet", on_block="skip", **OPTIONS)

with DAG("overruled"):
    gate = SchemaDriftOperator(task_id="gate", let_through=["notify"], **OPTIONS)
    gate >> [EmptyOperator(task_id="load"), EmptyOperator(task_id="notify", trigger_rule="all_done")]
