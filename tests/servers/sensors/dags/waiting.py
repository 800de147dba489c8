from airflow.sdk import DAG

from airflow_provider_drift import (
    ContractAcceptedSensor,
    Files,
    NoOpenIssuesSensor,
    SchemaChangedSensor,
    SchemaMatchesSensor,
)

DEFERRED = {"deferrable": True, "poke_interval": 1}

with DAG("waiting", params={"folder": "", "contract": ""}):
    late = Files("{{ params.folder }}/late.csv", contract={"id": "int"})
    SchemaMatchesSensor(task_id="matches_reschedule", source=late, mode="reschedule", poke_interval=10)
    SchemaChangedSensor(task_id="changed_deferrable", source=late, **DEFERRED)
    NoOpenIssuesSensor(task_id="clean_poke", contract="{{ params.contract }}", poke_interval=1)
    ContractAcceptedSensor(task_id="accepted_deferrable", contract="{{ params.contract }}", **DEFERRED)

with DAG("impatient"):
    ContractAcceptedSensor(task_id="wait", contract="never", timeout=1, soft_fail=True, **DEFERRED)
