"""Warns when the API server reads another store than the one that gates write to."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from airflow_provider_drift import store
from airflow_provider_drift.model.errors import StoreError
from airflow_provider_drift.model.run import STORED_KEY, RunRef
from airflow_provider_drift.store import clock
from airflow_provider_drift.ui import airflow_api
from airflow_provider_drift.ui.access import Caller, CallerDep
from airflow_provider_drift.ui.airflow_api import AirflowRefusal

# Older runs may have been pruned, or have used a store that was since replaced.
RECENT = timedelta(days=7)
ADVICE = (
    f"Gates and the API server must share one store. Define the connection {store.DEFAULT_CONN_ID} for a "
    "PostgreSQL or MySQL database that both can reach, or name the gates' store_conn_id in "
    "[drift] ui_store_conn_id."
)


@dataclass(frozen=True)
class StoreNotice:
    message: str
    # False for a store that no gate is known to have created yet.
    is_fault: bool


def note_store(caller: CallerDep) -> None:
    """A dependency of the routes. It leaves a notice for the page, or for the JSON, in the request."""
    request = caller.request
    route = request.scope["route"].name
    if request.method != "GET" or route in ("static", "openapi"):
        return
    scope = [request.query_params.get(name, "") if route == "run" else "~" for name in ("dag_id", "run_id")]
    try:
        request.state.store_notice = _notice(caller, *scope)
    except StoreError as error:
        # These have something to show without a store.
        if route not in ("run", "docs"):
            raise
        request.state.store_notice = StoreNotice(f"The store cannot be reached. {error} {ADVICE}", True)


def _notice(caller: Caller, dag_id: str, run_id: str) -> StoreNotice | None:
    absent = store.why_absent(conn_id=caller.conn_id)
    recorded = _recorded(caller, dag_id, run_id)
    if absent and recorded:
        raise StoreError(f"The gate {recorded[0]} has reported to a store that the API server does not see.")
    if absent:
        # Not every reader may see XComs, so this cannot claim that no gate has run.
        return StoreNotice(f"There is no store here yet; the first gate creates it. {ADVICE}", False)
    if recorded and (lacking := store.unrecorded(recorded, conn_id=caller.conn_id)):
        return StoreNotice(
            f"This store lacks the report of {lacking[0]}, so issues may be missing here. That gate used "
            f"another store, unless its report was pruned. {ADVICE}",
            True,
        )
    return None


def _recorded(caller: Caller, dag_id: str, run_id: str) -> list[RunRef]:
    """The last report of each gate that lately told Airflow that it had stored one, newest first."""
    path = ("dags", dag_id, "dagRuns", run_id, "taskInstances", "~", "xcomEntries")
    asked: dict[str, Any] = {"xcom_key": STORED_KEY, "order_by": "-timestamp", "limit": 100}
    if run_id == "~":
        asked["run_after_gte"] = clock.ago(RECENT).isoformat()
    latest: dict[tuple[str, str], RunRef] = {}
    with suppress(AirflowRefusal):
        entries = airflow_api.call(caller.request, "GET", *path, params=asked)["xcom_entries"]
        # Airflow 3.2 ignores the order that was asked for.
        for entry in sorted(entries, key=lambda entry: entry["timestamp"], reverse=True):
            run = RunRef(entry["dag_id"], entry["run_id"], entry["task_id"], entry["map_index"])
            latest.setdefault((run.dag_id, run.task_id), run)
    return list(latest.values())
