"""Who acts: a run, or a person."""

from dataclasses import dataclass

from airflow_provider_drift.model.errors import ConfigError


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


def actor_of(run: RunRef | None) -> str:
    return str(run or "a run outside any DAG")


def require_person(by: object) -> None:
    if not isinstance(by, str) or not by.strip():
        raise ConfigError("by names the person who acts, and cannot be empty.")
