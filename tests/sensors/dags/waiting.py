from airflow.sdk import DAG

from airflow_provider_drift import (
    ContractAcceptedSensor,
    Files,
    NoOpenIssuesSensor,
    SchemaChangedSensor,
    SchemaMatchesSensor,
)

MODES = {"poke": {}, "reschedule": {"mode": "reschedule"}, "deferrable": {"deferrable": True}}

with DAG("waiting", params={"folder": "", "contract": ""}):
    late = Files("{{ params.folder }}/late.csv", contract={"id": "int"})
    for mode, options in MODES.items():
        # Each rescheduled poke starts a process.
        options = options | {"poke_interval": 15 if mode == "reschedule" else 1}
        SchemaMatchesSensor(task_id=f"matches_{mode}", source=late, **options)
        SchemaChangedSensor(task_id=f"changed_{mode}", source=late, **options)
        NoOpenIssuesSensor(task_id=f"clean_{mode}", contract="{{ params.contract }}", **options)
        ContractAcceptedSensor(task_id=f"accepted_{mode}", contract="{{ params.contract }}", **options)
