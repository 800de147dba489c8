"""The button that leads from a gate to its report."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote, urlsplit

from airflow.sdk import BaseOperatorLink
from airflow.sdk.configuration import conf

RUN_TAB = "drift-run"
TASK_TAB = "drift-task"


def url_prefix() -> str:
    """Only the path of the base URL: a worker may know the server by another name than a browser does."""
    return urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")


def airflow_path(dag_id: str, run_id: str, task_id: str | None = None, map_index: int = -1) -> str:
    """Where Airflow's UI shows a run or a task instance, below its base URL."""
    path = f"/dags/{quote(dag_id, safe='')}/runs/{quote(run_id, safe='')}"
    if task_id is not None:
        path += f"/tasks/{quote(task_id, safe='')}" + (f"/mapped/{map_index}" if map_index >= 0 else "")
    return path


class ReportLink(BaseOperatorLink):
    name = "Drift report"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        index = -1 if ti_key.map_index is None else ti_key.map_index
        task = airflow_path(ti_key.dag_id, ti_key.run_id, ti_key.task_id, index)
        return f"{url_prefix()}{task}/plugin/{TASK_TAB}"
