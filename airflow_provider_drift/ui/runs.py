"""The gates of a DAG run, from the store and from what Airflow knows of their last try."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from airflow_provider_drift import store
from airflow_provider_drift.model.errors import StoreError
from airflow_provider_drift.model.report import Report
from airflow_provider_drift.model.run import RunRef
from airflow_provider_drift.operators.base import REPORT_KEY
from airflow_provider_drift.ui import airflow_api
from airflow_provider_drift.ui.access import Caller
from airflow_provider_drift.ui.airflow_api import AirflowRefusal
from airflow_provider_drift.ui.inputs import RunQuery, RunScope
from airflow_provider_drift.ui.plugin import GATES
from airflow_provider_drift.ui.remedies import proposals_for

GATES_PER_PAGE = 10
ISSUES_PER_GATE = 200
_ENDED = ("success", "failed", "skipped", "upstream_failed", "removed")


@dataclass
class Gate:
    run: RunRef
    report: Report | None = None
    # None where the report comes from XCom: the gate does not persist, or failed before it could.
    report_id: int | None = None
    issue_ids: list[int | None] = field(default_factory=list)
    # The present state of those of its issues that are no longer open.
    handled: dict[int, store.State] = field(default_factory=dict)
    # Why the checks did not run.
    error: str | None = None
    # The task instance's. None where Airflow no longer has the run, or does not tell this user.
    state: str | None = None
    # Whether the task has been cleared or tried again since this report.
    is_outdated: bool = False

    @property
    def is_running(self) -> bool:
        return self.state is not None and self.state not in _ENDED

    @property
    def is_stopped(self) -> bool:
        return self.state == "failed" or (self.report is not None and self.report.blocked)


def stored_gate(stored: store.StoredReport) -> Gate:
    return Gate(stored.run or RunRef("", "", ""), stored.report, stored.id, stored.issue_ids)


class RunGates:
    """A store that is down leaves ``store_error`` and the reports in XCom."""

    def __init__(self, caller: Caller, scope: RunScope) -> None:
        caller.require_read(scope.dag_id)
        self._request, self._scope = caller.request, scope
        self._path = ("dags", scope.dag_id, "dagRuns", scope.run_id)
        self.state: str | None = None
        self.store_error: str | None = None
        # Gates whose report is not in the store, and of which XCom holds only a reference.
        self.unreadable: list[RunRef] = []
        stored = []
        try:
            stored = store.run_reports(
                scope.dag_id, scope.run_id, scope.task_id, scope.map_index, conn_id=caller.conn_id
            )
        except StoreError as error:
            self.store_error = str(error)
        self._gates = {(gate.run.task_id, gate.run.map_index): gate for gate in map(stored_gate, stored)}
        # The store outlives Airflow's runs, and a reader of a DAG may lack access to its tasks or XComs.
        with suppress(AirflowRefusal):
            self.state = airflow_api.call(self._request, "GET", *self._path)["state"]
            self._follow_airflow()

    @property
    def gates(self) -> list[Gate]:
        """Those that stopped their loads come first."""
        return sorted(self._gates.values(), key=lambda g: (not g.is_stopped, g.run.task_id, g.run.map_index))

    def _follow_airflow(self) -> None:
        scope, instances = self._scope, (*self._path, "taskInstances")
        pushed = set()
        with suppress(AirflowRefusal):
            path = (*instances, scope.task_id or "~", "xcomEntries")
            entries = airflow_api.every(self._request, "xcom_entries", *path, xcom_key=REPORT_KEY)
            pushed = {(entry["task_id"], entry["map_index"]) for entry in entries}
        for task_id in {task_id for task_id, _ in pushed | self._gates.keys()}:
            for ti in airflow_api.every(self._request, "task_instances", *instances, task_id=task_id):
                key = (ti["task_id"], ti["map_index"])
                if scope.map_index not in (None, ti["map_index"]):
                    continue
                run, gate = RunRef(scope.dag_id, scope.run_id, *key, ti["try_number"]), self._gates.get(key)
                if key in pushed and (gate is None or gate.run != run):
                    gate = self._from_xcom(run) or gate
                    if gate is None and ti.get("operator_name") in GATES:
                        self.unreadable.append(run)
                if gate is not None:
                    gate.state = ti["state"] or "waiting"
                    gate.is_outdated = gate.run != run or gate.is_running
                    self._gates[key] = gate

    def _from_xcom(self, run: RunRef) -> Gate | None:
        path = (*self._path, "taskInstances", run.task_id, "xcomEntries", REPORT_KEY)
        value = airflow_api.call(self._request, "GET", *path, params={"map_index": run.map_index})["value"]
        try:
            return Gate(run, Report.from_dict(value), error=value.get("error"))
        except (KeyError, TypeError, ValueError):
            # Any other task may use this key too.
            return None


def run_report(caller: Caller, query: RunQuery) -> dict[str, Any]:
    found = RunGates(caller, query)
    gates = found.gates
    shown = gates[query.offset : query.offset + GATES_PER_PAGE]
    issues = [issue for gate in shown if gate.report for issue in gate.report.issues]
    _note_handled(caller, shown)
    return {
        "state": found.state,
        "store_error": found.store_error,
        "unreadable": found.unreadable,
        "gates": shown,
        "total": len(gates),
        "may_rerun": caller.may_edit_dag(query.dag_id) and bool(to_rerun(gates)),
        "proposals": [] if found.store_error else proposals_for(caller, issues),
    }


def _note_handled(caller: Caller, gates: list[Gate]) -> None:
    if ids := [id_ for gate in gates for id_ in gate.issue_ids[:ISSUES_PER_GATE] if id_]:
        states = [state for state in store.State if state is not store.State.OPEN]
        found = store.fetch_issues(ids=ids, state=states, limit=None, **caller.reading)
        for gate in gates:
            gate.handled = {issue.id: issue.state for issue in found if issue.id in gate.issue_ids}


def to_rerun(gates: list[Gate]) -> list[RunRef]:
    """A gate that passed is left alone, or its load would run twice."""
    return [gate.run for gate in gates if gate.is_stopped and gate.state in _ENDED]
