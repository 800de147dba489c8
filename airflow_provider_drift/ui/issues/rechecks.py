"""Starting a recheck on a worker, and following it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from fastapi import HTTPException

from airflow_provider_drift import store
from airflow_provider_drift.operators.recheck import RECHECK_DAG_ID, recheck_dag_id
from airflow_provider_drift.ui import airflow_api
from airflow_provider_drift.ui.access import Caller
from airflow_provider_drift.ui.airflow_api import AirflowRefusal
from airflow_provider_drift.ui.issues import inputs


@dataclass
class RecheckRun:
    dag_id: str
    run_id: str
    # None where Airflow does not tell this user.
    state: str | None = None


def start(caller: Caller, issue_ids: list[int], key: str | None) -> RecheckRun:
    """The caller is known to be allowed. A second request with the same key finds the run of the first."""
    groups = store.summary("dag_id", ids=issue_ids, state=None, **caller.reading)
    reporters = [group["dag_id"] for group in groups]
    dag_id = _choose_dag(caller, reporters[0] if len(reporters) == 1 else None)
    dag_ids = None if caller.editable is None else sorted(filter(None, reporters))
    body = {"logical_date": None, "conf": {"issue_ids": issue_ids, "dag_ids": dag_ids}}
    named = {"dag_run_id": f"recheck__{key}"} if key else {}
    try:
        run = airflow_api.call(caller.request, "POST", "dags", dag_id, "dagRuns", json=body | named)
    except AirflowRefusal as refusal:
        if not named or refusal.status_code != 409:
            raise
        return _state_of(caller, dag_id, named["dag_run_id"])
    return RecheckRun(dag_id, run["dag_run_id"], run["state"])


def follow(caller: Caller, query: inputs.Following) -> RecheckRun | None:
    return _state_of(caller, query.recheck_dag, query.recheck) if query.recheck else None


def _state_of(caller: Caller, dag_id: str, run_id: str) -> RecheckRun:
    run = RecheckRun(dag_id, run_id)
    with suppress(AirflowRefusal):
        run.state = airflow_api.call(caller.request, "GET", "dags", dag_id, "dagRuns", run_id)["state"]
    return run


def _choose_dag(caller: Caller, reporter: str | None) -> str:
    """The reporter's own recheck DAG if the caller has one, and else the common one."""
    status = 404
    for dag_id in dict.fromkeys([recheck_dag_id(reporter or None), RECHECK_DAG_ID]):
        try:
            dag = airflow_api.call(caller.request, "GET", "dags", dag_id)
        except AirflowRefusal as refusal:
            if (status := refusal.status_code) not in (403, 404):
                raise
            continue
        # Airflow keeps a DAG whose file is gone.
        if dag["is_stale"]:
            status = 404
        elif dag["is_paused"]:
            raise store.RefusedError(f"The DAG {dag_id} is paused, so the recheck would not start.")
        else:
            return dag_id
    names = f"{recheck_dag_id(reporter)} or {RECHECK_DAG_ID}" if reporter else RECHECK_DAG_ID
    advice = "It must exist, and you need permission to read and trigger it."
    if status == 404:
        advice = "Add a DAG file that calls recheck_dag()."
    raise HTTPException(status, f"Rechecks run in the DAG {names}. {advice}")
