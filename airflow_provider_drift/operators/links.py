"""The buttons that lead from a task to the provider's pages."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote, urlencode, urljoin, urlsplit

from airflow.sdk import BaseOperatorLink
from airflow.sdk.configuration import conf

MOUNT = "/drift"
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


def _page(path: str, **query: Any) -> str:
    stated = urlencode({name: value for name, value in query.items() if value}, doseq=True)
    return f"{url_prefix()}{MOUNT}/{path}" + (f"?{stated}" if stated else "")


def page_url(path: str, **query: Any) -> str:
    """For a log or a mail, where a path alone cannot be followed. Without a base URL it is only that."""
    return urljoin(conf.get("api", "base_url", fallback="") or "", _page(path, **query))


class ReportLink(BaseOperatorLink):
    name = "Drift report"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        index = -1 if ti_key.map_index is None else ti_key.map_index
        task = airflow_path(ti_key.dag_id, ti_key.run_id, ti_key.task_id, index)
        return f"{url_prefix()}{task}/plugin/{TASK_TAB}"


class IssuesLink(BaseOperatorLink):
    """For an operator with ``issue_filters()``."""

    name = "Drift issues"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        filters = operator.issue_filters()
        if len(ids := filters.pop("ids", None) or []) == 1:
            return _page(f"issues/{quote(str(ids[0]), safe='')}")
        return _page("issues", **filters)


class ContractLink(BaseOperatorLink):
    """For an operator with a ``contract`` or a ``proposal_id``."""

    name = "Drift contract"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        if proposal_id := getattr(operator, "proposal_id", None):
            return _page(f"proposals/{quote(str(proposal_id), safe='')}")
        return _page("contract", name=operator.contract) if operator.contract else _page("contracts")
