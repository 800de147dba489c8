"""Where a report came from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RunRef:
    """One try of an Airflow task instance."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int = -1
    try_number: int = 1

    def __str__(self) -> str:
        index = f"[{self.map_index}]" if self.map_index >= 0 else ""
        return f"{self.dag_id}.{self.task_id}{index} in {self.run_id}"
