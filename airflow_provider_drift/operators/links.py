"""The button that leads from a gate to its report."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote, urlsplit

from airflow.sdk import BaseOperatorLink

RUN_TAB = "drift-run"
TASK_TAB = "drift-task"


def airflow_path(dag_id: str, run_id: str, task_id: str | None = None, map_index: int = -1) -> str:
    """Where Airflow's UI shows a run or a task instance, below its base URL."""
    path = f"/dags/{quote(dag_id, safe='')}/runs/{quote(run_id, safe='')}"
    if task_id is not None:
        path += f"/tasks/{quote(task_id, safe='')}" + (f"/mapped/{map_index}" if map_index >= 0 else "")
    return path


class ReportLink(BaseOperatorLink):
    name = "Drift report"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        from airflow.sdk.configuration import conf

        # Only the prefix: a worker may know the server by another host name than a browser does.
        prefix = urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")
        index = -1 if ti_key.map_index is None else ti_key.map_index
        return (
            f"{prefix}{airflow_path(ti_key.dag_id, ti_key.run_id, ti_key.task_id, index)}/plugin/{TASK_TAB}"
        )
