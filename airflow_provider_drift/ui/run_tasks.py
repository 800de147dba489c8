"""Reads the tasks of one DAG run through Airflow's API, as the logged-in user."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from fastapi import Request

from airflow_provider_drift.model.run import RunRef
from airflow_provider_drift.operators.blocking.wiring import LOADS_PARAM, VERDICT_SUFFIX
from airflow_provider_drift.ui import airflow_api
from airflow_provider_drift.ui.airflow_api import AirflowRefusal

# A task instance, as Airflow's REST API describes it.
Instance = dict[str, Any]
_NOT_RUN = (None, "skipped", "upstream_failed")
_ADDED = ("DriftVerdict", "DriftMarker", "DriftPassed", "DriftEmpty")


def name_of(ti: Instance) -> str:
    return f"{ti['task_id']}[{ti['map_index']}]" if ti["map_index"] >= 0 else str(ti["task_id"])


def is_added(ti: Instance) -> bool:
    return ti["operator"] in _ADDED


class RunTasks:
    """Empty where Airflow refuses: the store outlives its runs, and a DAG's reader may not see the tasks."""

    def __init__(self, request: Request, dag_id: str, run_id: str) -> None:
        self._request, self._path = request, ("dags", dag_id, "dagRuns", run_id)
        self.state: str | None = None
        self._instances = defaultdict[str, list[Instance]](list)
        # Airflow describes only the DAG's latest version.
        self._tasks: dict[str, Any] = {}
        with suppress(AirflowRefusal):
            self.state = airflow_api.call(request, "GET", *self._path)["state"]
            for ti in airflow_api.every(request, "task_instances", *self._path, "taskInstances"):
                self._instances[ti["task_id"]].append(ti)
            tasks = airflow_api.call(request, "GET", "dags", dag_id, "tasks")["tasks"]
            self._tasks = {task["task_id"]: task for task in tasks}
        self._children, self._parents = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
        for task_id, task in self._tasks.items():
            for child in task["downstream_task_ids"]:
                self._children[task_id].append(child)
                self._parents[child].append(task_id)

    @property
    def gate_ids(self) -> set[str]:
        verdicts = (name for name in self._instances if name.endswith(VERDICT_SUFFIX))
        return {ti["task_id"].removesuffix(VERDICT_SUFFIX) for ti in self.instances(verdicts) if is_added(ti)}

    def instances(self, task_ids: Iterable[str]) -> list[Instance]:
        return [ti for task_id in sorted(task_ids) for ti in self._instances.get(task_id, ())]

    def pushed(self, key: str) -> set[tuple[str, int]] | None:
        """The instances whose last try has left this XCom. None if the user may not know."""
        starts = {
            (ti["task_id"], ti["map_index"]): ti["scheduled_when"] for ti in self.instances(self._instances)
        }
        path = (*self._path, "taskInstances", "~", "xcomEntries")
        with suppress(AirflowRefusal):
            entries = airflow_api.every(self._request, "xcom_entries", *path, xcom_key=key)
            times = {(entry["task_id"], entry["map_index"]): entry["timestamp"] for entry in entries}
            # Those of an earlier try stay until the next one has begun on a worker.
            return {one for one, time in times.items() if not _is_before(time, starts.get(one))}
        return None

    def xcom(self, run: RunRef, key: str) -> Any:
        path = (*self._path, "taskInstances", run.task_id, "xcomEntries", key)
        return airflow_api.call(self._request, "GET", *path, params={"map_index": run.map_index})["value"]

    def below(self, task_ids: Iterable[str]) -> list[str]:
        """Without the tasks that gates add."""
        found = self.instances(_reached(task_ids, self._children))
        return list(dict.fromkeys(ti["task_id"] for ti in found if not is_added(ti)))

    def failed_above(self, task_id: str) -> list[str]:
        return [
            name_of(ti)
            for ti in self.instances(_reached([task_id], self._parents))
            if ti["state"] == "failed"
        ]

    def was_mapped_over_nothing(self, gate_id: str) -> bool:
        """For a skipped gate. One of the tasks that it adds has found out."""
        return any(
            (ti["operator"], ti["state"]) in (("DriftEmpty", "failed"), ("DriftPassed", "skipped"))
            and ti["try_number"] > 0
            for ti in self.instances(self._children[gate_id])
        )

    def _load_ids(self, gate_id: str) -> list[str] | None:
        params = self._tasks.get(gate_id + VERDICT_SUFFIX, {}).get("params") or {}
        return params[LOADS_PARAM]["value"] if LOADS_PARAM in params else None

    def is_load(self, task_id: str, gate_id: str) -> bool:
        """For a task below the gate. In doubt it is one."""
        loads = self._load_ids(gate_id)
        return loads is None or task_id in loads or task_id not in self._tasks

    def loads(self, gate: RunRef) -> tuple[list[str], list[str]]:
        """The ids of the gate's loads that have not run, and of those that have."""
        found = [ti for ti in self.instances(self._load_ids(gate.task_id) or ()) if ti["state"] != "removed"]
        if gate.map_index >= 0 and not self._tasks.get(gate.task_id, {}).get("is_mapped"):
            # In a mapped group, the other indexes have gates of their own.
            found = [ti for ti in found if ti["map_index"] in (-1, gate.map_index)]
        ran = {ti["task_id"] for ti in found if ti["state"] not in _NOT_RUN}
        return sorted({ti["task_id"] for ti in found} - ran), sorted(ran)


def _is_before(time: str, other: str | None) -> bool:
    return other is not None and datetime.fromisoformat(time) < datetime.fromisoformat(other)


def _reached(starts: Iterable[str], edges: Mapping[str, list[str]]) -> set[str]:
    found, waiting = set[str](), list(starts)
    while waiting:
        fresh = set(edges.get(waiting.pop(), ())) - found
        found |= fresh
        waiting += fresh
    return found
