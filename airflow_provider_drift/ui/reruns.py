"""Clearing the blocked gates of a run."""

from __future__ import annotations

from typing import Any

from airflow_provider_drift import store
from airflow_provider_drift.ui import airflow_api, inputs
from airflow_provider_drift.ui.access import Caller, forbidden
from airflow_provider_drift.ui.runs import RunGates, to_rerun


def rerun(caller: Caller, given: inputs.RunScope) -> dict[str, list[str]]:
    caller.require_read(given.dag_id)
    if not caller.may_edit_dag(given.dag_id):
        raise forbidden()
    if not (gates := to_rerun(RunGates(caller, given).gates)):
        raise store.RefusedError("Airflow shows no gate of this run that has ended blocked.")
    body: dict[str, Any] = {
        "dag_run_id": given.run_id,
        "task_ids": [[run.task_id, run.map_index] if run.map_index >= 0 else run.task_id for run in gates],
        "include_downstream": True,
        "only_failed": False,
        "dry_run": False,
    }
    done = airflow_api.call(caller.request, "POST", "dags", given.dag_id, "clearTaskInstances", json=body)
    return {"cleared": sorted({ti["task_id"] for ti in done["task_instances"]})}
