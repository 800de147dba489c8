"""A stand-in for the task instance, for running an operator without Airflow's runner."""

from dataclasses import dataclass, field
from datetime import datetime


@dataclass
class TaskInstance:
    dag_id: str = "dag"
    run_id: str = "run"
    task_id: str = "task"
    map_index: int = -1
    try_number: int = 1
    max_tries: int = 0
    first_rescheduled: datetime | None = None
    xcom: dict = field(default_factory=dict)

    def xcom_push(self, key, value):
        self.xcom[key] = value

    def get_first_reschedule_date(self, context):
        return self.first_rescheduled
