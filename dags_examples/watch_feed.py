"""Stop a delivery that is half its usual size, a day old, or the same as an earlier one."""

from datetime import timedelta

from airflow.sdk import DAG, task

from airflow_provider_drift import BatchHealth, Contract, DriftGateOperator, Files

ORDERS = Contract("feed", {"order_id": "bigint not null", "ordered": "date not null", "email": "string"})


@task
def load():
    print("loading")  # Put your load here.


with DAG("watch_feed") as dag:
    feed = Files(f"{dag.folder}/data/feed/{{{{ ds }}}}.csv", name="feed", contract=ORDERS)
    health = BatchHealth(feed, fresh={"ordered": timedelta(days=1)})
    DriftGateOperator(task_id="gate", sources=[feed], checks=[health]) >> load()
