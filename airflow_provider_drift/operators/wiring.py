"""What a gate adds to its DAG, so that blocking also holds where the gate's own process cannot act."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import BaseOperator, TriggerRule

from airflow_provider_drift.operators.downstream import HEEDLESS_RULES, LENIENT_RULES, Downstream
from airflow_provider_drift.operators.skipping import skip_now, skip_when_done

if TYPE_CHECKING:
    from airflow.sdk import Context
    from airflow.sdk.types import Operator

# The DAG's default_args are meant for its author's tasks.
_PLAIN: dict[str, Any] = {
    "depends_on_past": False,
    "wait_for_downstream": False,
    **dict.fromkeys(["inlets", "outlets", "pre_execute", "post_execute", "map_index_template"]),
    **dict.fromkeys(["on_execute_callback", "on_success_callback", "on_skipped_callback"]),
}


def verdict_id(gate: Operator) -> str:
    return f"{gate.task_id}__verdict"


class DriftVerdict(EmptyOperator):
    """A leaf that fails with its gate. Only leaves decide the state of a run, and skipped ones are green."""

    def __init__(self, *, gate_id: str, let_through: Collection[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.gate_id = gate_id
        self.let_through = let_through

    def prepare_template(self) -> None:
        # The one call that Airflow makes on a task once its DAG is complete. A mapped gate does not get it.
        gate = self.dag.task_dict[self.gate_id]
        # Wiring by `dag.leaves` or by a setup's `with` block takes this task in, and it must stay a leaf.
        for child in self.downstream_list:
            child.upstream_task_ids.remove(self.task_id)
            gate.set_downstream(child)
        self.downstream_task_ids.clear()
        if self.gate_id not in self.upstream_task_ids:
            # An edge out of a loop is moved to the loop's last task, which a blocked gate may skip.
            gate.downstream_task_ids.add(self.task_id)
            self.upstream_task_ids.add(self.gate_id)
            self.trigger_rule = TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS
        below = Downstream(gate, self.let_through)
        below.validate()
        # The scheduler itself holds back everything below a setup.
        if not gate.is_setup:
            _tie(below)
            _add_guard(below)


class DriftGuard(BaseOperator):
    """Skips the loads that would run after a gate that was killed, or that never started."""

    inherits_from_skipmixin = True

    def __init__(self, *, gate_id: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.gate_id = gate_id

    def execute(self, context: Context) -> None:
        ti: Any = context["ti"]
        failures = ti.get_ti_count(
            dag_id=ti.dag_id,
            run_ids=[ti.run_id],
            task_ids=[self.gate_id],
            map_index=ti.map_index if ti.map_index >= 0 else None,
            states=["failed", "upstream_failed"],
        )
        if failures:
            self.log.info("%s did not pass. Skipping %s.", self.gate_id, sorted(self.downstream_task_ids))
            skip_when_done(ti, self.downstream_list)
            skip_now(ti, self.downstream_list, Downstream(self.dag.task_dict[self.gate_id], ()))


def add_verdict(gate: Operator, let_through: Collection[str]) -> DriftVerdict:
    dag: Any = gate.dag
    is_mapped = gate.is_mapped or gate.get_closest_mapped_task_group() is not None
    verdict = DriftVerdict(
        task_id=verdict_id(gate),
        gate_id=gate.task_id,
        let_through=let_through,
        dag=dag,
        # In the gate's own group it would take the gate's place in `group >> load`.
        task_group=dag.task_group,
        # One skipped index may not hide the failure of another.
        trigger_rule="none_failed_min_one_success" if is_mapped and not dag.fail_fast else "all_success",
        **_PLAIN,
    )
    if dag.fail_fast:
        # At the first failure such a DAG skips all tasks but teardowns.
        verdict.is_teardown = verdict.on_failure_fail_dagrun = True
    gate.set_downstream(verdict)
    return verdict


def _tie(below: Downstream) -> None:
    gate = below.gate
    # The scheduler reads a gate's list of skipped tasks only for its children.
    gate.set_downstream([task for task in below.loads if task.trigger_rule in LENIENT_RULES])
    # These follow a teardown, or a task that is let through.
    gate.set_downstream([task for task in below.to_skip_on_failure() if task.trigger_rule == "all_success"])
    # A handler behind a skipped load would see no failure.
    failing = below.failing()
    handlers = [task for task in below.stoppable if task.trigger_rule == "one_failed"]
    gate.set_downstream([task for task in handlers if not task.upstream_task_ids & failing])


def _add_guard(below: Downstream) -> None:
    gate = below.gate

    def is_heedless(task: Operator) -> bool:
        # The guard's own success would count as the one success, which only the gate's children have anyway.
        if task.trigger_rule == "all_done_min_one_success":
            return gate.task_id in task.upstream_task_ids
        return task.trigger_rule in HEEDLESS_RULES and not isinstance(task, DriftGuard)

    heedless = list(filter(is_heedless, below.loads))
    if heedless and not any(isinstance(t, DriftGuard) and t.gate_id == gate.task_id for t in below.tasks):
        group: Any = gate.task_group
        guard = DriftGuard(
            task_id=f"{gate.task_id.removeprefix(group.child_id(''))}__guard",
            gate_id=gate.task_id,
            dag=gate.dag,
            task_group=group,
            trigger_rule="all_done",
            retries=2,
            retry_delay=10,
            **_PLAIN,
        )
        gate.set_downstream(guard)
        guard.set_downstream(heedless)
