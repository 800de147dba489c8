"""The tasks that a gate adds to its DAG."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from airflow_provider_drift import compat
from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.operators.blocking.graph import FAILURE_RULES, is_added

if TYPE_CHECKING:
    from airflow.sdk import Context
    from airflow.sdk.types import Operator

# A gate that blocks and ends as a success leaves its map index here.
BLOCKED_INDEX_KEY = "blocked_index"
# With these, one skipped parent is enough for a task to be skipped.
_SKIP_FOLLOWING_RULES = ("all_success", "none_skipped", "all_done_min_one_success")


class AddedTask(BaseOperator):
    def __init__(self, *, gate_id: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.gate_id = gate_id


class DriftMarker(AddedTask, EmptyOperator):
    """The scheduler settles it by its trigger rule, without a worker."""


class DriftPassed(AddedTask):
    """For ``on_block="skip"``, where the state of the gate does not tell whether the batch passed."""

    def execute(self, context: Context) -> None:
        ti: Any = context["ti"]
        gate = self.dag.task_dict[self.gate_id]
        states, own = _states(ti, gate), {"map_indexes": ti.map_index} if ti.map_index >= 0 else {}
        for index in listed(ti.xcom_pull(task_ids=self.gate_id, key=BLOCKED_INDEX_KEY, **own)):
            # An instance that has since been skipped or removed keeps the XComs of its last try.
            if states.get(self.gate_id if index < 0 else f"{self.gate_id}_{index}") == "success":
                raise AirflowSkipException(f"{self.gate_id} has blocked the batch.")
        if _was_mapped_over_nothing(ti, gate):
            raise AirflowSkipException(f"The batch is blocked. {self.gate_id} was mapped over an empty list.")


class DriftEmpty(AddedTask):
    """Fails in place of a gate that was mapped over an empty list, which Airflow skips.

    It never succeeds, so on other days it changes nothing for its children.
    """

    def execute(self, context: Context) -> None:
        if not _was_mapped_over_nothing(context["ti"], self.dag.task_dict[self.gate_id]):
            raise AirflowSkipException(f"{self.gate_id} was not mapped over an empty list.")
        raise AirflowFailException(
            f"The batch is blocked. {self.gate_id} was mapped over an empty list. If an empty delivery is no "
            'fault, have the task that lists it raise AirflowSkipException, or set on_block="skip".'
        )


def _states(ti: Any, task: Operator) -> dict[str, str | None]:
    """Of the task's instances, under its id with any index appended. In a mapped group, of ours."""
    index = ti.map_index if ti.map_index >= 0 else None
    found = ti.get_task_states(ti.dag_id, map_index=index, task_ids=[task.task_id], run_ids=[ti.run_id])
    return dict(found.get(ti.run_id, {}))


def _was_mapped_over_nothing(ti: Any, task: Operator) -> bool:
    """Airflow does not record why it skipped a mapped task, so every other cause has to be ruled out."""
    if not task.get_needs_expansion() or _states(ti, task) != {task.task_id: "skipped"}:
        return False
    if task.trigger_rule in (*FAILURE_RULES, "all_skipped"):
        return False
    if any(compat.turned_away(ti, parent, task.task_id) for parent in task.upstream_list):
        return False
    mapping: Any = task if task.is_mapped else task.get_closest_mapped_task_group()
    heeded = [*mapping.iter_mapped_dependencies()]
    if task.trigger_rule in _SKIP_FOLLOWING_RULES:
        heeded += task.upstream_list
    # A list may be empty because the one that it was made from is. A gate up there answers for itself.
    return all(
        not any(map(is_added, parent.downstream_list)) and _was_mapped_over_nothing(ti, parent)
        for parent in {parent.task_id: parent for parent in heeded}.values()
        if "skipped" in _states(ti, parent).values()
    )
