"""The tasks that a gate adds to its DAG, to act where its own process cannot."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator
from airflow.sdk.bases.skipmixin import XCOM_SKIPMIXIN_FOLLOWED, XCOM_SKIPMIXIN_KEY, XCOM_SKIPMIXIN_SKIPPED
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from airflow_provider_drift.model.declaration import listed
from airflow_provider_drift.operators.downstream import (
    FAILURE_RULES,
    SKIP_FOLLOWING_RULES,
    Downstream,
    is_heedless,
    verdict_id,
)
from airflow_provider_drift.operators.skipping import skip_now, skip_when_done

if TYPE_CHECKING:
    from airflow.sdk import Context
    from airflow.sdk.types import Operator

# An index that blocks and ends green leaves its number here.
BLOCKED_INDEX_KEY = "blocked_index"


class Escort(BaseOperator):
    is_escort = True

    def __init__(self, *, gate_id: str, let_through: Collection[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.gate_id = gate_id
        self.let_through = let_through

    def _below(self) -> Downstream:
        return Downstream(self.dag.task_dict[self.gate_id], self.let_through)


class DriftGuard(Escort):
    """Skips its children after a gate that was killed or never started, or of which an index blocked."""

    inherits_from_skipmixin = True

    def execute(self, context: Context) -> None:
        ti: Any = context["ti"]
        below = self._below()
        states = _states(ti, below.gate)
        ends = set(states.values())
        if ti.map_index < 0 and below.gate.get_needs_expansion() and self._is_blocked(ti, below, states):
            stopped = list(self.downstream_list)
        elif ends == {"skipped"}:
            # A success would count as the one that a child may need.
            raise AirflowSkipException(f"{self.gate_id} was skipped.")
        elif ends & {"failed", "upstream_failed"} or "success" not in ends:
            # The others end as upstream_failed, which is what failure handlers react to.
            stopped = [task for task in self.downstream_list if is_heedless(task)]
        else:
            return
        self.log.info("%s did not pass. Skipping %s.", self.gate_id, sorted(t.task_id for t in stopped))
        skip_when_done(ti, stopped)
        skip_now(ti, stopped, below)

    def _is_blocked(self, ti: Any, below: Downstream, states: dict[str, str | None]) -> bool:
        if states == {self.gate_id: "skipped"}:
            return _was_mapped_over_nothing(ti, below.gate)
        # An index that a shorter list has removed keeps its XComs.
        indexes = listed(ti.xcom_pull(task_ids=self.gate_id, key=BLOCKED_INDEX_KEY))
        return any(states.get(f"{self.gate_id}_{index}") in ("success", "skipped") for index in indexes)


class DriftEmpty(Escort):
    """Blocks in place of a gate that was mapped over an empty list, which Airflow skips.

    It never succeeds, so on other days it changes nothing for its children. It leaves no XCom, which would
    outlive it: once the list has items, the scheduler skips this task without running it.
    """

    def execute(self, context: Context) -> None:
        ti: Any = context["ti"]
        below = self._below()
        if not _was_mapped_over_nothing(ti, below.gate):
            raise AirflowSkipException(f"{self.gate_id} was not mapped over an empty list.")
        message = f"The batch is blocked. {self.gate_id} was mapped over an empty list."
        if below.on_block == "skip":
            skip_now(ti, below.outside(below.stoppable), below)
            raise AirflowSkipException(message)
        skip_now(ti, below.outside(below.loads), below)
        raise AirflowFailException(
            f"{message} If an empty delivery is no fault, have the task that lists it raise "
            'AirflowSkipException, or set on_block="skip".'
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
    if any(_turned_away(ti, parent, task) for parent in task.upstream_list):
        return False
    mapping: Any = task if task.is_mapped else task.get_closest_mapped_task_group()
    heeded = [*mapping.iter_mapped_dependencies()]
    if task.trigger_rule in SKIP_FOLLOWING_RULES:
        heeded += task.upstream_list
    # A list may be empty because the one that it was made from is. A gate up there answers for itself.
    return all(
        verdict_id(parent) not in ti.task.dag.task_dict and _was_mapped_over_nothing(ti, parent)
        for parent in {parent.task_id: parent for parent in heeded}.values()
        if "skipped" in _states(ti, parent).values()
    )


def _turned_away(ti: Any, parent: Operator, task: Operator) -> bool:
    """Whether a branch, a short circuit or another gate chose to skip the task."""
    if not parent.inherits_from_skipmixin:
        return False
    return any(
        task.task_id in choice.get(XCOM_SKIPMIXIN_SKIPPED, ())
        or task.task_id not in choice.get(XCOM_SKIPMIXIN_FOLLOWED, [task.task_id])
        for choice in listed(ti.xcom_pull(task_ids=parent.task_id, key=XCOM_SKIPMIXIN_KEY))
        if choice
    )
