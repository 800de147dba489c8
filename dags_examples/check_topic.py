"""Check the newest messages of a Kafka topic, then hand exactly those offsets to the load.

It needs the `kafka` extra and the connection `kafka_default`.
"""

from airflow.sdk import DAG, task

from airflow_provider_drift import Contract, DriftGateOperator, Topic

EVENT = Contract("event", {"event_id": "bigint not null unique", "kind": "enum('view','order') not null"})


@task
def load(report):
    for partition, (start, end) in report["manifest"]["events"]["details"]["offsets"].items():
        print(f"partition {partition}: loading {end - start} offsets from {start}")


with DAG("check_topic", params={"latest": 1000}):
    events = Topic("events", conn_id="kafka_default", contract=EVENT, latest="{{ params.latest }}")
    load(DriftGateOperator(task_id="gate", sources=[events]).output)
