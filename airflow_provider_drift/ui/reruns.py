"""Clearing the blocked gates of a run, with the tasks below them."""

from __future__ import annotations

from threading import Lock

from airflow_provider_drift.model.phrases import some
from airflow_provider_drift.store import RefusedError
from airflow_provider_drift.ui import airflow_api
from airflow_provider_drift.ui.access import Caller, forbidden
from airflow_provider_drift.ui.inputs import RerunRequest, RunScope
from airflow_provider_drift.ui.run_tasks import Instance, is_added, name_of
from airflow_provider_drift.ui.runs import RunGates

# The second request of a double-click must see what the first has done.
_ONE_AT_A_TIME = Lock()


class RepeatedLoadError(RefusedError):
    def __init__(self, plan: dict[str, list[str]]) -> None:
        loads = some(plan["repeated"], len(plan["repeated"]))
        super().__init__(f"A rerun may load the batch a second time, since {loads} already ran in this run.")
        self.plan = plan


def rerun(caller: Caller, scope: RunScope) -> dict[str, list[str]]:
    """Return the ids of the tasks that are cleared, and the instances of loads among them that had run."""
    given = RerunRequest(**scope.model_dump())
    caller.require_read(given.dag_id)
    if not caller.may_edit_dag(given.dag_id):
        raise forbidden()
    with _ONE_AT_A_TIME:
        found = RunGates(caller, given)
        if not (gates := [gate.run for gate in found.gates if gate.can_rerun]):
            if any(gate.is_unfinished and gate.run.try_number for gate in found.gates):
                return {"cleared": [], "repeated": []}
            raise RefusedError("Airflow shows no gate of this run that has ended blocked.")

        def clear(*, dry_run: bool) -> list[Instance]:
            body = {
                "dag_run_id": given.run_id,
                "task_ids": [
                    [one.task_id, one.map_index] if one.map_index >= 0 else one.task_id for one in gates
                ],
                "include_downstream": True,
                "only_failed": False,
                "dry_run": dry_run,
            }
            path = ("dags", given.dag_id, "clearTaskInstances")
            return list(airflow_api.call(caller.request, "POST", *path, json=body)["task_instances"])

        reached, gate_ids = clear(dry_run=True), {one.task_id for one in gates}
        # Not by their state: a load that ran, and was cleared and held since, has still loaded the batch.
        started = (
            ti for ti in reached if ti["try_number"] and not is_added(ti) and ti["task_id"] not in gate_ids
        )
        plan = {
            "cleared": sorted({ti["task_id"] for ti in reached}),
            "repeated": sorted(
                name_of(ti)
                for ti in started
                if any(found.tasks.is_load(ti["task_id"], id_) for id_ in gate_ids)
            ),
        }
        if not given.dry_run:
            if plan["repeated"] and not given.confirm_repeat:
                raise RepeatedLoadError(plan)
            clear(dry_run=False)
        return plan
