"""Lists the gates of a DAG run, combining stored reports with Airflow's state of their last try."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import cached_property
from typing import Any

from airflow_provider_drift import store
from airflow_provider_drift.model.errors import StoreError
from airflow_provider_drift.model.report import Report
from airflow_provider_drift.model.run import RunRef
from airflow_provider_drift.operators.base import REPORT_KEY
from airflow_provider_drift.operators.blocking.tasks import BLOCKED_INDEX_KEY
from airflow_provider_drift.ui.access import Caller
from airflow_provider_drift.ui.airflow_api import AirflowRefusal
from airflow_provider_drift.ui.inputs import RunQuery, RunScope
from airflow_provider_drift.ui.remedies import proposals_for
from airflow_provider_drift.ui.run_tasks import Instance, RunTasks, name_of

GATES_PER_PAGE = 10
ISSUES_PER_GATE = 200


class GateStatus(StrEnum):
    """What has become of a gate."""

    PASSED = auto()
    BLOCKED = auto()
    # It did not pass, and a person has marked it as a success.
    OVERRIDDEN = auto()
    ERROR = auto()
    FAILED_AFTER_CHECKS = auto()
    KILLED = auto()
    # It has ended, and its report is neither in the store nor in an XCom that we can read.
    UNREADABLE = auto()
    UPSTREAM_FAILED = auto()
    MAPPED_OVER_NOTHING = auto()
    SKIPPED = auto()
    REMOVED = auto()
    WAITING = auto()
    RETRYING = auto()
    RUNNING = auto()


_UNFINISHED = (GateStatus.WAITING, GateStatus.RETRYING, GateStatus.RUNNING)
# By the state of a task instance that has no verdict of its own. In any other, it is on its way to a worker.
_WITHOUT_VERDICT = {
    "upstream_failed": GateStatus.UPSTREAM_FAILED,
    "skipped": GateStatus.SKIPPED,
    "removed": GateStatus.REMOVED,
    "waiting": GateStatus.WAITING,
    "up_for_retry": GateStatus.RETRYING,
}


@dataclass
class Gate:
    # The try that the report is of, or without a report the last one.
    run: RunRef
    status: GateStatus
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
    # Unless it passed: its loads that have not run, and those that have all the same.
    held: list[str] = field(default_factory=list)
    ran: list[str] = field(default_factory=list)
    failed_above: list[str] = field(default_factory=list)

    @property
    def is_unfinished(self) -> bool:
        return self.status in _UNFINISHED

    @property
    def is_stopped(self) -> bool:
        return self.state == "failed" or self.status in (GateStatus.BLOCKED, GateStatus.OVERRIDDEN)

    @property
    def can_rerun(self) -> bool:
        """A gate that passed is left alone, or its load would run twice."""
        return self.is_stopped and self.state is not None


def stored_gate(stored: store.StoredReport) -> Gate:
    status = GateStatus.BLOCKED if stored.report.blocked else GateStatus.PASSED
    return Gate(stored.run or RunRef("", "", ""), status, stored.report, stored.id, stored.issue_ids)


class RunGates:
    """A store that is down leaves ``store_error`` and the reports in XCom."""

    def __init__(self, caller: Caller, scope: RunScope) -> None:
        caller.require_read(scope.dag_id)
        self.store_error: str | None = None
        stored = []
        try:
            stored = store.run_reports(
                scope.dag_id, scope.run_id, scope.task_id, scope.map_index, conn_id=caller.conn_id
            )
        except StoreError as error:
            self.store_error = str(error)
        gates = {(gate.run.task_id, gate.run.map_index): gate for gate in map(stored_gate, stored)}
        self.tasks = RunTasks(caller.request, scope.dag_id, scope.run_id)
        self._gate_ids = self.tasks.gate_ids
        known = self._gate_ids | {task_id for task_id, _ in gates}
        for ti in self.tasks.instances(known | {scope.task_id} if scope.task_id else known):
            if scope.task_id in (None, ti["task_id"]) and scope.map_index in (None, ti["map_index"]):
                key = (ti["task_id"], ti["map_index"])
                run = RunRef(scope.dag_id, scope.run_id, *key, ti["try_number"])
                gate = self._as_it_stands(run, ti, gates.get(key))
                # A sensor is no gate, and may have a report all the same.
                if gate.report or run.task_id in known:
                    gates[key] = gate
        self.gates = sorted(
            gates.values(),
            key=lambda g: (not g.is_stopped, g.status is GateStatus.PASSED, g.run.task_id, g.run.map_index),
        )

    @cached_property
    def _reported(self) -> set[tuple[str, int]] | None:
        return self.tasks.pushed(REPORT_KEY)

    @cached_property
    def _skipping(self) -> set[tuple[str, int]] | None:
        return self.tasks.pushed(BLOCKED_INDEX_KEY)

    def _as_it_stands(self, run: RunRef, ti: Instance, gate: Gate | None) -> Gate:
        if gate is None or gate.run != run:
            gate = self._from_xcom(run) or gate or Gate(run, GateStatus.WAITING)
        gate.state = ti["state"] or "waiting"
        has_ended = gate.state in ("success", "failed")
        gate.is_outdated = gate.report is not None and (gate.run != run or not has_ended)
        gate.status = (
            self._verdict(gate) if has_ended else _WITHOUT_VERDICT.get(gate.state, GateStatus.RUNNING)
        )
        if gate.status is GateStatus.SKIPPED and self.tasks.was_mapped_over_nothing(run.task_id):
            gate.status = GateStatus.MAPPED_OVER_NOTHING
        if gate.status is GateStatus.UPSTREAM_FAILED:
            gate.failed_above = self.tasks.failed_above(run.task_id)
        if gate.status is not GateStatus.PASSED:
            gate.held, gate.ran = self.tasks.loads(run)
        return gate

    def _verdict(self, gate: Gate) -> GateStatus:
        key, has_failed = (gate.run.task_id, gate.run.map_index), gate.state == "failed"
        if gate.report is None or gate.is_outdated:
            if self._reported is None or key in self._reported:
                return GateStatus.UNREADABLE
            return GateStatus.KILLED if has_failed else GateStatus.OVERRIDDEN
        if not gate.report.blocked:
            return GateStatus.FAILED_AFTER_CHECKS if has_failed else GateStatus.PASSED
        if has_failed:
            return GateStatus.ERROR if gate.error else GateStatus.BLOCKED
        if gate.run.task_id not in self._gate_ids:
            # A task that only looks succeeds whatever it finds.
            return GateStatus.BLOCKED
        # With on_block="skip" a gate that blocks is a success too, and says so in an XCom.
        return (
            GateStatus.BLOCKED if self._skipping is None or key in self._skipping else GateStatus.OVERRIDDEN
        )

    def _from_xcom(self, run: RunRef) -> Gate | None:
        if (run.task_id, run.map_index) in (self._reported or ()):
            # With an XCom backend, the value may be only a reference.
            with suppress(AirflowRefusal, KeyError, TypeError, ValueError):
                value = self.tasks.xcom(run, REPORT_KEY)
                return Gate(run, GateStatus.WAITING, Report.from_dict(value), error=value.get("error"))
        return None


def run_report(caller: Caller, query: RunQuery) -> dict[str, Any]:
    found = RunGates(caller, query)
    shown = found.gates[query.offset : query.offset + GATES_PER_PAGE]
    issues = [issue for gate in shown if gate.report for issue in gate.report.issues]
    _note_handled(caller, shown)
    stopped = [vars(gate.run) for gate in found.gates if gate.can_rerun]
    return {
        "state": found.tasks.state,
        "store_error": found.store_error,
        "gates": shown,
        "total": len(found.gates),
        "may_rerun": caller.may_edit_dag(query.dag_id) and bool(stopped),
        "rerun_clears": {
            "gates": [*map(name_of, stopped)],
            "below": found.tasks.below(ti["task_id"] for ti in stopped),
        },
        "proposals": [] if found.store_error else proposals_for(caller, issues),
    }


def _note_handled(caller: Caller, gates: list[Gate]) -> None:
    if ids := [id_ for gate in gates for id_ in gate.issue_ids[:ISSUES_PER_GATE] if id_]:
        states = [state for state in store.State if state is not store.State.OPEN]
        found = store.fetch_issues(ids=ids, state=states, limit=None, **caller.reading)
        for gate in gates:
            gate.handled = {issue.id: issue.state for issue in found if issue.id in gate.issue_ids}
